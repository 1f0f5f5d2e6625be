"""Histories as plants have them: logged late, with readings missing, and with tags that do not belong."""

from dataclasses import replace

import numpy as np
import pytest

from nnedge import archive
from nnedge.errors import InputError
from nnedge.models import workers
from nnedge.models.dynamic import ProcessModel, causality
from nnedge.models.dynamic.signs import turns_a_sign
from tools.bench import trust
from tools.bench.loops import PLANTS
from tools.bench.recordings import fit, free_run_error, lagged, recording, steps, under_pi
from tools.random_plants import random_plant


def noise(rows, size=0.02, seed=9):
    return size * np.random.default_rng(seed).normal(size=rows)


def moves(rows=800, holds=(8, 40), seed=0):
    return steps(np.random.default_rng(seed), rows, *holds)


def told(training, words):
    return any(words in note for note in training.notes)


@pytest.mark.parametrize("holds", [(1, 1), (1, 6), (8, 40)])
@pytest.mark.parametrize("averaged", [False, True])
def test_rows_logged_after_the_move_has_acted_are_not_feedback(holds, averaged):
    def logged(seed):
        u = moves(801, holds, seed)
        y = 2 * lagged(u, 6)
        return recording(u[:-1], (y[1:] + y[:-1]) / 2 + noise(800) if averaged else y[1:] + noise(800))

    model, training = fit(logged(0))
    (path,) = training.paths
    assert told(training, "late logging") and not told(training, "answered the readings")
    assert (path.gain, path.time_constant) == pytest.approx((2, 6), rel=0.04)
    assert path.dead_time == pytest.approx(0.5 * averaged, abs=0.15)
    again = ProcessModel.restore(archive.unpack(archive.pack(model.state()), "test"))
    assert free_run_error(again, logged(1)) < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_feedback_is_not_late_logging(seed):
    training = fit(under_pi(seed, setpoint_steps=True)[0], hidden=[])[1]
    assert told(training, "answered the readings") and not told(training, "late logging")


def test_a_proportional_controller_is_not_a_process():
    load = lagged(noise(1000, 1), 30) + noise(1000, seed=1)
    with pytest.raises(InputError, match="record setpoint steps"):
        fit(recording(-3 * load, load))


@pytest.mark.parametrize("every", [3, 15])
def test_a_reading_that_comes_seldom_is_fitted_beside_one_that_comes_often(every):
    u = moves(1500, (20, 90))
    readings = np.column_stack([lagged(u, 5, 2), -2 * lagged(u, 25, 8)]) + noise((1500, 2))
    readings[np.arange(1500) % every > 0, 1] = readings[:40, 0] = readings[-5:] = np.nan
    model, training = fit(recording(u, readings))
    assert [path.gain for path in training.paths] == pytest.approx([1, -2], rel=0.03)
    assert training.error == pytest.approx([0.02, 0.02], rel=0.4)
    assert np.isfinite(model.forecast(recording(u, readings))).all()


@pytest.mark.parametrize("idle", [moves(seed=1), np.full(800, 0.3)], ids=["no effect", "never moves"])
def test_an_actuator_with_no_sure_effect_is_named_and_the_rest_is_trained(idle):
    model, training = fit(recording(np.column_stack([moves(), idle]), lagged(moves(), 10, 3) + noise(800)))
    assert model.usable.tolist() == [True, False] and told(training, "u1 is left still")
    assert training.paths[0].gain == pytest.approx(1, rel=0.02)


def test_a_disturbance_that_the_actuator_drives_does_not_reverse_its_gain():
    u, load = moves(3000, (40, 200)), lagged(noise(3000, 6), 200)
    exhaust = lagged(u - load, 8) + noise(3000, seed=1)
    _, training = fit(recording(u, lagged(load - 0.7 * u, 25, 5) + noise(3000, seed=2), exhaust))
    assert [path.gain for path in training.paths] == pytest.approx([-0.7, 0], rel=0.15)
    assert told(training, "d0 follows the actuators")


def test_a_disturbance_that_a_controller_answers_is_kept():
    load = moves(1000, (30, 90), seed=3)
    u = moves(1000) - 0.5 * np.roll(load, 2)
    _, training = fit(recording(u, lagged(u + 0.8 * load, 10, 3) + noise(1000), load + noise(1000, 0.01, 4)))
    assert [path.gain for path in training.paths] == pytest.approx([1, 0.8], rel=0.05)


def test_a_disturbance_whose_gain_is_unsure_gets_no_feedforward():
    model, training = fit(PLANTS["exchanger"]().history(200))
    valve, flow, inlet = (path.gain for path in training.paths)
    assert valve > 0 >= flow and 0 <= inlet < 3
    unrelated = fit(recording(moves(), lagged(moves(), 10, 3) + noise(800), moves(seed=5)))
    assert unrelated[0].gains()[0, 1] == 0 and told(unrelated[1], "d0 has no sure effect")
    assert model.usable.all()


@pytest.mark.parametrize(
    ("load", "words"),
    [
        (0.4 * np.sin(np.arange(2000) * 2 * np.pi / 120), "cycles every 120 s"),
        (lagged(noise(2000, 6, seed=3), 150), "drifts"),
        (moves(2000, (100, 300), seed=4), "steps"),
    ],
)
def test_the_load_is_identified_with_the_process(load, words):
    _, training = fit(recording(moves(2000), 2 * lagged(moves(2000), 10, 3) + load + noise(2000)))
    assert told(training, words) and training.paths[0].gain == pytest.approx(2, rel=0.08)


def test_a_noisy_reading_borrows_the_dynamics_of_a_clear_one():
    u = moves(400)
    response = lagged(lagged(u, 14, 5), 6)
    model, _ = fit(
        recording(u, np.column_stack([response + noise(400, 0.005), response + noise(400, 0.6, 2)]))
    )
    clear, noisy = model.parts
    assert np.array_equal(clear.delay, noisy.delay) and clear.lag == noisy.lag


def test_intervals_mostly_hold_the_truth_and_narrow_with_more_rows():
    held = []
    for case in map(trust.case, range(100, 112)):
        paths = zip(fit(case.history, hidden=[])[1].paths, case.gains.T.ravel(), strict=True)
        held += [path.gain_interval[0] <= gain <= path.gain_interval[1] for path, gain in paths if path.gain]
    assert len(held) > 20 and np.mean(held) > 0.75
    short, long = (
        fit(recording(moves(n), lagged(moves(n), 10, 3) + noise(n, 0.2)))[1].paths[0] for n in (200, 3200)
    )
    for name, truth in ("gain_interval", 1), ("time_constant_interval", 10), ("dead_time_interval", 3):
        (low, high), (lower, higher) = getattr(long, name), getattr(short, name)
        assert low - 0.5 * (high - low) < truth < high + 0.5 * (high - low) and high - low < 0.6 * (
            higher - lower
        )


def test_it_is_least_sure_where_the_history_is_thin():
    u = np.where(np.arange(1500) // 30 == 20, 1, moves(1500) * 0.5 - 0.5) * (np.arange(1500) != 630)
    u[630:660] = 0.35
    model, _ = fit(recording(u, lagged(np.exp(1.5 * u), 8, 2) + noise(1500, 0.03)))
    assert model.doubt[0, -1] > 2 * model.doubt[0, 1]


@pytest.mark.parametrize("name", ["exchanger", "cone"])
def test_no_gain_turns_round_however_far_outside_the_history(name):
    history = PLANTS[name]().history(1200)
    model, _ = fit(history)
    assert model.parts[0].network.size
    for way in np.random.default_rng(0).uniform(-6, 6, (200, len(model.centre))):
        assert model.gains(model.centre + way * model.scale)[0, 0] > 0


def test_units_that_would_turn_a_gain_round_are_seen():
    history = PLANTS["exchanger"]().history(1200)
    (part,) = fit(history)[0].parts
    inputs = np.hstack([history.manipulated, history.disturbances])
    narrow = inputs.mean(axis=0) + (inputs - inputs.mean(axis=0)) * (np.arange(1200)[:, None] < 2)
    narrow[:2] = inputs.min(axis=0), inputs.max(axis=0)
    network = part.network.copy()
    network[0] = 0
    network[0, [2, -4, -3]] = 4, -4 * part.bounds[2, 1] * 0.7, -5  # it bites only near the valve's top
    assert turns_a_sign(replace(part, network=network), narrow) and not turns_a_sign(part, narrow)


def test_more_threads_give_the_same_model():
    history = PLANTS["column"]().history(500)
    with workers.using(3):
        together = fit(history)[0]
    assert archive.pack(together.state()) == archive.pack(fit(history)[0].state())


def test_a_test_that_begins_at_rest_is_not_explained_by_what_came_before():
    u = np.transpose(
        [
            np.repeat([0, 1, 0.05, 0.7], [10, 190, 200, 200]),
            np.repeat([0, 0.5, 0.8, 0.1], [100, 200, 200, 100]),
        ]
    )
    readings = lagged(lagged(0.2 * u[:, 0], 180), 60) + lagged(lagged(0.3 * u[:, 1], 150), 15)
    model, training = fit(recording(u, readings + 0.05 * readings**2 + noise(600, 0.002)))
    assert [path.gain for path in training.paths] == pytest.approx([0.2, 0.3], rel=0.25)
    assert model.parts[0].settled(np.zeros(2)) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("lag", [0.3, 5])
def test_a_forecast_before_its_first_reading_follows_the_inputs(lag):
    u = moves(400) - moves(400)[0]
    y = lagged(u, lag)
    model, _ = fit(recording(u, y + noise(400)))
    shown = np.where((np.arange(400) >= 45) & (np.arange(400) < 60), y + noise(400), np.nan)
    assert np.abs(model.forecast(recording(u, shown))[:, 0] - y).max() < 0.15


def test_a_bare_integrator_without_noise_is_one():
    u = moves(400) - moves(400)[0]
    (path,) = fit(recording(u, 0.02 * np.cumsum(np.r_[0, 0, 0, u[:-3]])))[1].paths
    assert path.integrating and path.gain == pytest.approx(0.02, rel=0.01)


def test_more_inputs_need_more_readings():
    y = np.where(np.arange(200) % 8, np.nan, lagged(moves(200), 5))
    with pytest.raises(InputError, match="25 usable readings of y0"):
        fit(recording(moves(200), y, np.transpose([moves(200, seed=seed) for seed in range(1, 7)])))


@pytest.mark.parametrize(("lag", "own"), [(1, 0.3), (5, 0.3), (15, 1)])
def test_a_driven_disturbance_with_steps_of_its_own_does_not_reverse_a_gain(lag, own):
    u = moves(500, (10, 40))
    flow = lagged(u, lag) + own * moves(500, (10, 40), seed=7) + noise(500, 0.01, 1)
    history = recording(u, lagged(2 * flow - u, 10, 1) + noise(500, seed=2), flow)
    assert causality.driven_disturbances(causality.Past(history)).all()
    unmoved = replace(history, disturbances=history.disturbances - lagged(u, lag)[:, None])
    assert not causality.driven_disturbances(causality.Past(unmoved)).any()


@pytest.mark.parametrize("seed", [29, 103])
def test_an_integrator_behind_a_curved_valve_is_not_a_long_lag(seed):
    kind = random_plant(seed)
    (part,) = fit(kind().history())[0].parts
    assert part.integrating
    low, high = (part.gains(np.array([move, 50, 50]), np.ones(1))[0] for move in (40.0, 60.0))
    assert high / low == pytest.approx(np.exp(kind.design.valve_curve), rel=0.1)
