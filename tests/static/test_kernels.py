"""The Kalman update and the inversion, against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from nnedge import MLP
from nnedge.control.static.causes import Cause
from nnedge.control.static.hypotheses import Change, Drift, Hypothesis
from nnedge.control.static.smoother import Smoother
from nnedge.control.static.solver import Solver
from nnedge.kernel import Struct, lib, pointer
from nnedge.models.static import StaticModel

seeds, counts = st.integers(0, 10_000), st.integers(1, 4)


def kalman(covariance, slopes, errors, noise, added):
    step, covariance = np.zeros(len(covariance)), covariance.copy()
    arrays = {"step": step, "covariance": covariance, "work": step.copy()}
    state = Struct("nn_kalman", weights=len(step), results=errors.shape[1], **arrays)
    sound = lib.nn_kalman_update(state.c, len(errors), *map(pointer, (slopes, errors, noise, added)))
    return sound, step, covariance


@given(seeds, counts)
def test_the_kalman_update_is_bayesian_regression(seed, results):
    random = np.random.default_rng(seed)
    slopes, errors = random.normal(size=(9, results, 7)), random.normal(size=(9, results))
    noise = random.uniform(0.1, 2, errors.shape)
    sound, step, covariance = kalman(3 * np.eye(7), slopes, errors, noise, np.zeros((9, 7)))
    weighted = slopes.reshape(-1, 7).T / noise.ravel()
    expected = np.linalg.inv(np.eye(7) / 3 + weighted @ slopes.reshape(-1, 7))
    assert sound
    assert covariance == pytest.approx(expected)
    assert step == pytest.approx(expected @ weighted @ errors.ravel())


@pytest.mark.parametrize(("variance", "error"), [(-5.0, 0.0), (np.inf, 0.0), (1.0, np.nan)])
def test_the_kalman_update_reports_a_broken_filter(variance, error):
    one = np.ones((1, 1))
    assert not kalman(variance * one, one[None], error * one, one, 0 * one)[0]


@given(seeds, counts)
def test_the_window_ends_where_the_filter_would(seed, results):
    random = np.random.default_rng(seed)
    slopes, errors = random.normal(size=(12, results, 6)), random.normal(size=(12, results))
    process_noise = random.uniform(size=(6, 6))
    changes = Change(2, Cause.OUTLIER, 9.0), Change(5, Cause.SLOPES, 2.0), Change(8, Cause.NOISE, 1.0)
    hypothesis = Hypothesis(changes, Drift(Cause.EFFECT, 0.3), inflation=6.0)
    smoother = Smoother(errors, slopes, np.full(results, 0.2), np.eye(6), process_noise)
    _, step, _ = kalman(
        6 * np.eye(6),
        slopes,
        errors,
        smoother.noise(hypothesis),
        hypothesis.plant_variances(12) @ process_noise,
    )
    assert smoother.steps(hypothesis)[0][-1] == pytest.approx(step)


@given(seeds, counts, counts)
def test_the_solver_finds_the_nearest_result_within_the_limits(seed, results, moves):
    random = np.random.default_rng(seed)
    gains, setpoints = 10 * random.normal(size=(results, moves)), 15 * random.normal(size=results)
    low, high = -random.uniform(0.1, 4, moves), random.uniform(0.1, 4, moves)
    solver = Solver(1, StaticModel.unworn(MLP([moves, 1, results]), moves), np.ones(results))
    (found,), (forecast,) = solver.solve(
        lambda rows: (rows @ gains.T, gains[None]), np.empty(0), setpoints, np.zeros(moves), low, high
    )
    best = lsq_linear(gains, setpoints, (low, high), method="bvls").x
    assert ((low <= found) & (found <= high)).all()
    assert forecast == pytest.approx(gains @ found)
    assert np.sum((forecast - setpoints) ** 2) < np.sum((gains @ best - setpoints) ** 2) + 0.05


def test_a_worn_model_is_one_network_with_the_stated_slopes():
    random = np.random.default_rng(0)
    rows = random.uniform(1, 2, (5, 3))
    network = MLP([3, 4, 2], "tanh", linear_path=True).scale_to(rows, rows[:, :2])
    model = StaticModel(network, np.array([0.8, 1.1]), np.array([0.1, -0.2, 0.05]))
    results, slopes = model.linearised(rows)
    assert model.merged().predict(rows) == pytest.approx(results, abs=1e-5)
    for index, step in enumerate(1e-2 * np.eye(len(model.parameters))):
        up, down = (model.with_parameters(model.parameters + sign * step).predict(rows) for sign in (1, -1))
        assert slopes[..., index] == pytest.approx((up - down) / 2e-2, abs=5e-3)
