import numpy as np
import pytest

from nnedge import Adaline, InputError, Perceptron
from nnedge.networks.network import Scaling
from nnedge.networks.rules import delta, differential_hebb, hebb
from tests.networks.reference import differences, rebar

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_hebb_multiplies_the_two_ends():
    assert hebb(0.5, [1, -2], 3).tolist() == [1.5, -3]
    assert differential_hebb(0.5, [1, -2], [3, -1]).tolist() == [[1.5, -0.5], [-3, 1]]


def test_the_delta_rule_descends_the_squared_error():
    x, weights, target = np.array([0.3, -1.2]), np.array([0.7, 0.2]), 0.5
    y = np.tanh(x @ weights)
    gradient = differences(lambda at: (target - np.tanh(x @ at)) ** 2 / 2, weights)
    assert delta(0.1, x, target - y, 1 - y**2) == pytest.approx(-0.1 * gradient)


@pytest.mark.parametrize(
    ("kind", "unit"), [(Adaline, lambda s: s), (Perceptron, lambda s: np.where(s >= 0, 1, -1))]
)
def test_online_learning_matches_the_reference(kind, unit):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(60, 5)), random.choice([-1, 1], (60, 19))
    weights = np.zeros((6, 19))
    for row, target in zip(np.column_stack([x, np.ones(60)]), y, strict=True):
        weights += delta(0.2 / (row @ row), row, target - unit(row @ weights))
    net = kind([5, 19])
    net.scaling = Scaling.none(5), Scaling.none(19)
    assert net.partial_fit(x, y, rate=0.2).weights == pytest.approx(weights.ravel(), abs=1e-5)


def test_adaline_finds_the_gains_and_follows_a_shift():
    x, y = rebar(500, 0)
    net = Adaline([6, 1]).fit(x, y)
    assert net.jacobian(x[0])[0] == pytest.approx(
        np.array([-156.8, -4.6, 29.3, 0.21, 50, -1]) / 4.1, rel=1e-3
    )
    assert net.partial_fit(x, y + 20).predict(x) == pytest.approx(y + 20, abs=0.01)


def test_a_perceptron_gives_back_the_labels_that_it_was_given():
    labels = [[0, 5], [0, 9], [0, 9], [1, 9]]
    assert Perceptron([2, 2]).fit(CORNERS, labels).predict(CORNERS).tolist() == labels


def test_a_perceptron_separates_a_narrow_gap_given_the_passes():
    x = np.random.default_rng(0).exponential(size=(300, 3))
    y = np.sign(x @ [[1], [-2], [0.5]] - 2)
    assert np.array_equal(Perceptron([3, 1]).fit(x, y, passes=2000).predict(x), y)


def test_a_perceptron_keeps_its_best_weights_when_no_plane_separates():
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 4)) * [1, 10, 100, 1] + 500
    truth = np.sign((x - 500) @ [1, -0.1, 0.02, 0])
    net = Perceptron([4, 1]).fit(x, np.where(random.random(1000) < 0.05, -truth, truth))
    assert np.mean(net.predict(x)[:, 0] == truth) > 0.97


def test_a_perceptron_refuses_a_third_class():
    with pytest.raises(InputError, match="holds 1 in row 1, column 0, which is neither class"):
        Perceptron([2, 1]).fit(CORNERS, [0, 1, 2, 2])
