import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnedge import RBF
from nnedge.networks.competitive import place_units
from nnedge.networks.network import Scaling
from tests.networks.reference import differences, every_width, on_width, rebar


def reference(net, x, weights):
    inputs, outputs = net.scaling
    (first, second), x = net.shape.split(weights), inputs.to_network(x)
    units = np.exp(-((x[..., None] - first[:-1]) ** 2).sum(axis=-2) * first[-1] ** 2)
    signals = np.concatenate([units, x], axis=-1) if net.shape.linear_path else units
    return outputs.from_network(signals @ second[:-1] + second[-1])


def wave(x):
    return np.sin(3 * x[:, :1]) * np.cos(2 * x[:, 1:])


def square(rows, seed, low=(-1, -1), high=(1, 1)):
    return np.random.default_rng(seed).uniform(low, high, (rows, 2))


def rmse(net, x, y):
    return np.sqrt(np.mean((net.predict(x) - y) ** 2))


@every_width
@settings(max_examples=15)
@given(st.integers(1, 18), st.integers(1, 35), st.integers(1, 5), st.booleans(), st.integers(1, 70))
def test_outputs_and_derivatives_match_the_reference(width, inputs, units, outputs, linear_path, rows):
    with on_width(width):
        net = RBF([inputs, units, outputs], linear_path=linear_path)
    random = np.random.default_rng(units)
    net.weights = random.normal(0, 0.5, net.shape.weight_count)
    net.scaling = [Scaling(random.normal(0, 1, n), random.uniform(0.5, 2, n)) for n in (inputs, outputs)]
    x, weights = net.scaling[0].from_network(random.normal(0, 0.5, (rows, inputs))), net.weights
    for dtype in (np.float32, np.float64):
        assert net.predict(x.astype(dtype)) == pytest.approx(reference(net, x, weights), abs=2e-5)
    y, by_inputs, by_weights = net.linearise(x[0])
    assert y == pytest.approx(reference(net, x[0], weights), abs=2e-5)
    assert by_inputs == pytest.approx(differences(lambda at: reference(net, at, weights), x[0]), abs=1e-4)
    assert np.abs(by_weights - differences(lambda at: reference(net, x[0], at), weights)).max() < 1e-4


@pytest.mark.parametrize("seed", range(5))
def test_forty_units_fit_the_wave(seed):
    x, fresh = square(500, seed), square(2000, 99)
    assert rmse(RBF([2, 40, 1], seed).fit(x, wave(x)), fresh, wave(fresh)) < 0.02


def test_noise_is_not_fitted():
    x, fresh = square(300, 0), square(2000, 99)
    y = wave(x) + np.random.default_rng(1).normal(0, 0.2, (300, 1))
    assert rmse(RBF([2, 150, 1]).fit(x, y), fresh, wave(fresh)) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_learning_in_one_region_leaves_the_rest_alone(seed):
    x, here, elsewhere = square(1000, seed), square(1500, 1, low=(0.5, -1)), square(2000, 2, high=(0, 1))
    net = RBF([2, 40, 1], seed).fit(x, wave(x))
    before = rmse(net, elsewhere, wave(elsewhere))
    net.partial_fit(here[:1000], wave(here[:1000]) + 0.5)
    assert rmse(net, here[1000:], wave(here[1000:]) + 0.5) < 0.06
    assert rmse(net, elsewhere, wave(elsewhere)) == pytest.approx(before, rel=0.05)
    assert net.fit(x, wave(x)).shape.sizes == (2, 40, 1)


def test_learning_goes_on_when_every_unit_is_in_use():
    net = RBF([1, 10, 1])
    net.partial_fit(np.arange(500.0), np.ones(500))
    net.partial_fit(np.full(20, -50.0), np.full(20, 3.0))
    assert net.predict([-50.0]) == pytest.approx([3], abs=1e-3)


def test_the_linear_path_carries_a_linear_process_past_its_history():
    x, y = rebar(300, 0)
    wider = [
        2 * (part - old.mean(axis=0)) + old.mean(axis=0)
        for part, old in zip(rebar(100, 1), (x, y), strict=True)
    ]
    assert rmse(RBF([6, 25, 1]).fit(x, y), *wider) < 0.01


def test_competitive_learning_finds_even_a_rare_cluster():
    random = np.random.default_rng(0)
    middles = np.array([[-1, -1], [0, 1], [1, -1]])
    centres, _ = place_units(random.normal(middles.repeat([900, 80, 20], axis=0), 0.02), 3, seed=0)
    assert centres[centres[:, 0].argsort()] == pytest.approx(middles, abs=0.02)


@pytest.mark.parametrize("rows", [1, 2, 50])
@pytest.mark.parametrize("units", [1, 30])
def test_rows_that_are_all_alike(rows, units):
    net = RBF([2, units, 1]).fit([[3, 4]] * rows, [7] * rows)
    assert net.predict([3, 4]) == pytest.approx([7])
    assert net.partial_fit([3, 4], [8], rate=1).predict([3, 4]) == pytest.approx([8], abs=1e-4)
