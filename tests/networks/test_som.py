import numpy as np
import pytest

from nnedge import SOM, InputError
from nnedge.networks.competitive import SPAN, RadialLayer
from tests.networks.reference import every_width, on_width


@every_width
@pytest.mark.parametrize("radius", [0, 0.5, 1.7, 9])
def test_competition_matches_the_reference(width, radius):
    random = np.random.default_rng(0)
    centres, x = random.normal(size=(35, 3)), random.normal(size=(50, 3)).astype(np.float32)
    with on_width(width):
        layer = RadialLayer(centres)
    layer.compete(x, np.arange(50), 0.3, 7, radius)
    places = np.indices((5, 7)).reshape(2, -1).T
    for row in x:
        gaps = np.abs(places - places[((row - centres) ** 2).sum(axis=1).argmin()])
        pull = np.exp(-(gaps**2).sum(axis=1) / (2 * radius**2 or 1)) * (gaps.max(axis=1) <= SPAN * radius)
        centres += 0.3 * pull[:, None] * (row - centres)
    assert layer.centres == pytest.approx(centres, abs=1e-5)
    squares = ((x[:, None] - centres) ** 2).sum(axis=2)
    units, least = np.empty(50, np.int64), np.empty(50, np.float32)
    assert layer.nearest(x.astype(float), units, least) == units[-1]
    assert units.tolist() == squares.argmin(axis=1).tolist()
    assert least == pytest.approx(squares.min(axis=1), abs=1e-4)


def test_operating_regions_share_no_cell_and_a_new_one_is_far():
    random = np.random.default_rng(0)
    region = random.choice(3, 2000, p=[0.8, 0.15, 0.05])
    middles = np.array([[900, 0.2, 7], [1100, 0.2, 7], [1000, 0.5, 7]])
    x = random.normal(middles[region], [5, 0.005, 0])
    som = SOM([3, 4, 4]).fit(x)
    cells = som.predict(x)
    assert len(set(zip(cells, region, strict=True))) == len(set(cells))
    assert som.centres[som.predict(middles)] == pytest.approx(middles, rel=0.05)
    assert som.distance([1300, 0.5, 7]) > 5 * som.distance(x).max()
    assert som.partial_fit([[1300, 0.5, 7]] * 200).distance([1300, 0.5, 7]) < 0.01


def test_a_new_map_must_be_fitted_before_it_learns_online():
    with pytest.raises(InputError, match="call fit"):
        SOM([2, 2, 2]).partial_fit([900, 0.2])


def test_neighbouring_cells_are_alike():
    angle = np.random.default_rng(0).uniform(0, 4, 2000)
    centres = SOM([2, 1, 12]).fit(np.column_stack([np.cos(angle), np.sin(angle)])).centres
    steps = np.diff(np.unwrap(np.arctan2(centres[:, 1], centres[:, 0])))
    assert (steps > 0).all() or (steps < 0).all()


@pytest.mark.parametrize("x", [[5.0], [5.0] * 9, [1.0, 5.0]])
def test_one_input_and_few_rows(x):
    som = SOM([1, 3, 3]).fit(x)
    assert som.centres[som.predict([5.0])] == pytest.approx([5], abs=0.05)
