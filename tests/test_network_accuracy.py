"""How well the networks fit. Apart from tests/networks, as sanitizers would take minutes on them."""

import tracemalloc

import numpy as np
import pytest

from nnedge import MLP, Elman
from nnedge.networks.shape import Activation
from tests.networks.reference import free_run_error, lag, rebar

X, Y = rebar(200, 0)


def curved(x):
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]


def test_fit_is_exact_on_clean_data():
    x, y = rebar(1000, 1)
    assert np.abs(MLP([6, 12, 12, 1]).fit(X, Y).predict(x) - y).max() < 0.002 * np.ptp(y)
    assert np.abs(MLP([6, 1]).fit(X, Y).predict(x) - y).max() < 1e-5 * np.ptp(y)


def test_fit_does_not_learn_noise_even_with_as_many_weights_as_rows():
    """The tight bound is on the median of several seeds, as rounding steers each one's path."""
    errors = []
    for seed in range(7):
        random = np.random.default_rng(seed)
        x, fresh = random.random((300, 6)), random.random((1000, 6))
        net = MLP([6, 12, 12, 1], seed=seed).fit(x, curved(x) + random.normal(0, 1, 300))
        errors.append(np.std(net.predict(fresh)[:, 0] - curved(fresh)))
    assert np.median(errors) < 0.55 and max(errors) < 1


@pytest.mark.parametrize("seed", range(4))
def test_fit_does_not_take_a_fine_pattern_for_noise(seed):
    x = np.linspace(0, 20, 200)
    noisy = np.sin(x) + np.random.default_rng(seed).normal(0, 0.2, 200)
    assert np.std(MLP([1, 16, 1], seed=seed).fit(x, noisy).predict(x)[:, 0] - np.sin(x)) < 0.1


def test_fit_does_not_take_a_table_for_noise():
    corners, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    answers = [MLP([2, 4, 1], seed=seed).fit(corners, xor).predict(corners)[:, 0] for seed in range(15)]
    assert np.median(np.abs(np.array(answers) - xor).max(axis=1)) < 0.01


def test_a_steep_activation_does_not_crush_the_output_layer():
    x = np.linspace(0, 6, 200)
    noisy = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 200)
    net = MLP([1, 6, 1], Activation("tanh", slope=200)).fit(x, noisy)
    assert np.std(net.predict(x)[:, 0] - np.sin(x)) < 0.15


def test_a_noisy_output_does_not_spoil_a_clean_one():
    random = np.random.default_rng(0)
    x = random.random((300, 4))
    net = MLP([4, 12, 2]).fit(x, np.column_stack([curved(x), x[:, 0] + random.normal(0, 1, 300)]))
    assert np.std(net.predict(x)[:, 0] - curved(x)) < 0.1


def test_a_large_network_fits_in_little_memory():
    x = np.random.default_rng(0).random((2000, 32))
    y = np.column_stack([curved(x[:, k:]) for k in range(4)])
    tracemalloc.start()
    net = MLP([32, 128, 128, 4], "tanh").fit(x, y, iterations=60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert (np.std(net.predict(x) - y, axis=0) < 0.3 * y.std(axis=0)).all()


@pytest.mark.parametrize(("noise", "bound"), [(0, 0.005), (0.2, 0.1)])
def test_a_large_network_fits_as_exactly_as_a_small_one(noise, bound):
    random = np.random.default_rng(0)
    x, fresh = random.random((2, 600, 6))
    y = curved(x)
    net = MLP([6, 40, 40, 1]).fit(x, random.normal(y, noise * y.std()), iterations=60)
    assert np.std(net.predict(fresh)[:, 0] - curved(fresh)) < bound * y.std()


def test_a_large_network_keeps_backpropagations_weights_where_a_narrow_one_would_do_worse():
    x = np.random.default_rng(0).random((400, 20))
    net = MLP([20, 40, 20], "tanh").fit(x, x, iterations=200)  # 16 units could not carry 20 signals
    assert net.last_fit.trainer == "backpropagation"
    assert np.std(net.predict(x) - x) < 0.2 * x.std()


def test_backpropagation_stops_at_its_goal_and_recovers_from_a_rate_that_diverges():
    for rate in None, 0.005:
        report = MLP([6, 100, 1], "tanh").fit(X, Y, goal=1e-3, rate=rate).last_fit
        assert report.iterations < 100 and report.error < 3e-3
    net = MLP([6, 100, 1], "linear").scale_to(X, Y)
    net.weights = 6 * net.weights
    assert net.fit(X, Y, resume=True, iterations=100).last_fit.error < 1e-3


def wavy(rows, seed, inputs, outputs):
    x = np.random.default_rng(seed).uniform(100, 300, (rows, inputs))
    return x, 50 * np.sin(x @ np.random.default_rng(0).normal(0, 0.02 / inputs**0.5, (inputs, outputs)))


@pytest.mark.parametrize("sizes", [[6, 1], [6, 12, 12, 1], [16, 32, 32, 2], [32, 128, 128, 4]])
@pytest.mark.parametrize("activation", ["sigmoid", "relu", Activation("gaussian", 0.5, 0.2)])
def test_predictions_are_within_a_thousandth_of_the_span_even_past_the_training_range(sizes, activation):
    x, y = wavy(400, 1, sizes[0], sizes[-1])
    net = MLP(sizes, activation).fit(x, y + np.random.default_rng(2).normal(0, 1, y.shape), iterations=40)
    fresh = np.random.default_rng(3).uniform(80, 320, (3000, sizes[0]))
    assert (np.abs(net.quantize().predict(fresh) - net.predict(fresh)) <= 1e-3 * np.ptp(y, axis=0)).all()


@pytest.mark.parametrize(("units", "alpha", "seed"), [(8, 0, 0), (8, 0, 1), (8, 0.6, 0), (24, 0, 0)])
def test_it_learns_a_lag_behind_a_tanh(units, alpha, seed):
    net = Elman([1, units, 1], seed, alpha=alpha).fit(*lag(1500, seed))
    assert free_run_error(net, *lag(1000, 9)) < 0.05


def test_a_large_network_learns_a_slow_lag_too():
    nets = [Elman([1, 24, 1], seed).fit(*lag(2000, seed, pole=0.98)) for seed in range(3)]
    assert np.median([free_run_error(net, *lag(1000, 9, pole=0.98)) for net in nets]) < 0.1


def test_a_process_with_more_lags_than_a_narrow_network_has_units_is_learnt_by_adam():
    random = np.random.default_rng(0)
    x, states = random.uniform(-1, 1, (400, 12)).repeat(5, axis=0), np.zeros((2000, 12))
    for row in range(1, 2000):
        states[row] = 0.7 * states[row - 1] + 0.3 * x[row]
    net = Elman([12, 32, 12]).fit(x, states)
    assert net.last_fit.trainer == "backpropagation through time"
    assert free_run_error(net, x, states) < 0.2
