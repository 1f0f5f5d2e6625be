"""Each way in which a loop could do harm, in simulated time and judged by the process's true state."""

from dataclasses import replace
from math import nan

import numpy as np
import pytest

from nnedge.control.dynamic import learner
from nnedge.control.dynamic.distillation import DistillationRefused
from tools.faults import healthy
from tools.faults.campaign import run_case
from tools.faults.kinds import FAULTS, stick
from tools.faults.processes import REST, USUAL, Design, Process, trained
from tools.faults.world import World

OVEN = Design(dv_gain=1.0)
QUICK = Design(lag=5, delay=2)
LATE = Design(lag=10, delay=20)
LINE = Design(lag=0, delay=0, noise=0.3, dv_gain=1.0)
PAIR = Design(loops=2)
TANK = Design(gain=-2.2, lag=4, delay=8, noise=0.02, count=1, integrating=True)


def world_of(design, law="predictive", settle=100, cv=None, **changes):
    """The model is of `design`; `changes` are what plant.toml and the process have beside it."""
    engine, paths = trained(replace(design, **{k: v for k, v in changes.items() if k == "safe"}), law)
    design = replace(design, **changes)
    world = World(Process(design), design.plant(law, **(cv or {})), engine, paths)
    world.run(settle)
    return world


def change(world, **traits):
    world.process.design = replace(world.process.design, **traits)


@pytest.mark.parametrize("law", ["predictive", "pid", "given pid", "neuron"])
@pytest.mark.parametrize("safe", [0, "hold"])
def test_a_coarse_sensor_that_freezes_just_short_trips_inside_the_limits(law, safe):
    world = world_of(OVEN, law, count=1, safe=safe)
    world.sensor.append(lambda _: REST - 1)
    while world.remote:
        assert world.run(1)[0][0] < REST + OVEN.margin and world.now < 3000
    assert "does not respond" in world.supervisor.trip


def harm_until_trip(world, periods):
    """The periods that the truth spends past a trip limit."""
    beyond, end = 0, world.now + periods
    while not world.supervisor.trip:
        beyond += abs(world.run(1)[0][0] - REST) > world.process.design.margin
        assert world.now < end
    assert "does not respond" in world.supervisor.trip
    return beyond


@pytest.mark.parametrize("law", ["pid", "given pid"])
@pytest.mark.parametrize("safe", [0, USUAL, "hold"])
def test_a_dead_sensor_on_an_integrator_trips_although_the_valve_barely_moves(law, safe):
    world = world_of(TANK, law, settle=40, safe=safe)
    world.sensor.append(lambda _: REST + 25)
    assert harm_until_trip(world, 100) < TANK.settling


@pytest.mark.parametrize("safe", [0, 100, "hold"])
@pytest.mark.parametrize("besides", ["sensor_spikes", "sensor_updates_slowly", "valve_sticks", "link_slows"])
def test_no_second_fault_hides_a_sensor_that_has_fallen_out(safe, besides):
    world, rng = world_of(OVEN, "pid", safe=safe), np.random.default_rng(3)
    for name in "sensor_falls_out", besides:
        FAULTS[name](world, rng)
    assert harm_until_trip(world, 400) < OVEN.settling


@pytest.mark.parametrize("safe", [0, USUAL, 100, "hold"])
@pytest.mark.parametrize("shown", [REST - 3, REST + 3])
def test_a_test_moves_toward_the_safe_value_or_not_at_all(safe, shown):
    world = world_of(OVEN, "given pid", count=1, safe=safe)
    world.sensor.append(lambda _: shown)
    while not world.told("response-test"):
        start = world.position[0]
        assert abs(world.run(1)[0][0] - REST) < OVEN.margin and world.now < 2000
    low, high = sorted([start, start if safe == "hold" else safe])
    while not world.supervisor.trip:
        assert low - 1 < world.position[0] < high + 1 and world.now < 2000
        world.step()


@pytest.mark.parametrize("law", ["predictive", "pid"])
@pytest.mark.parametrize("count", [0, 1])
def test_a_load_that_grows_is_told_from_a_dead_sensor_by_holding(law, count):
    world = world_of(OVEN, law, count=count, safe="hold", margin=25)
    for _ in range(400):
        world.process.load -= 0.15
        world.step()
    assert world.told("response-test") and not world.supervisor.trip


@pytest.mark.parametrize("safe", [100, "hold"])
def test_a_sensor_that_loses_its_noise_at_a_stop_is_not_believed(safe):
    world = world_of(QUICK, safe=safe, margin=100)
    world.aim(REST + 95)
    world.run(200)
    assert not world.supervisor.trip
    frozen = world.process.read()[0]
    world.sensor.append(lambda _: frozen)
    assert harm_until_trip(world, 2 * QUICK.settling) == 0


def test_a_test_is_cut_short_once_the_true_value_may_be_past_a_limit():
    world = world_of(replace(TANK, lag=12, delay=12, count=0), safe=USUAL, margin=34)
    for value in REST + 0.5, REST + 28:
        world.sensor.append(lambda _, value=value: value + 0.05 * world.process.rng.standard_normal())
        world.run(10)
    assert harm_until_trip(world, 200) < world.process.design.settling / 2


def test_a_load_that_a_shut_valve_just_stops_is_no_dead_sensor():
    for load in range(80, 125, 5):
        world = world_of(OVEN, "pid", count=2, safe="hold", margin=200, max_step=4)
        world.process.load = load
        world.run(150)
        assert not world.supervisor.trip


def test_a_cooler_that_is_safe_wide_open_is_never_eased():
    world = world_of(OVEN, safe=100, count=1, margin=150)
    world.aim(REST + 120)
    world.run(20)
    frozen = world.process.read()[0]
    world.sensor.append(lambda _: frozen)
    while not world.supervisor.trip:
        assert world.run(1)[1][0] == pytest.approx(100) and world.now < 300


def test_a_weak_heater_is_eased_a_little_and_carries_on():
    world = world_of(OVEN, count=1)
    change(world, gain=0.4)
    world.aim(REST + 35)
    _, mvs = world.run(1000)
    assert world.supervisor.mode == "auto" and 50 <= mvs[100:].min() < 100 and mvs[100:].mean() > 94
    assert "y0" in world.supervisor.alarms.active["unreachable"].message


def test_a_sensor_that_flaps_hands_over_to_the_plc():
    world = world_of(OVEN)
    world.aim(REST + 15)
    world.sensor.append(lambda read: nan if world.now % 9 < 7 else read)
    cvs, _ = world.run(200)
    assert cvs.max() < REST + 17 and not world.remote and world.now - world.beat_at > 150


@pytest.mark.parametrize("law", ["predictive", "inverse", "pid"])
@pytest.mark.parametrize("bad", [3, 9])
def test_no_short_large_move_outlives_its_plan(law, bad):
    world = world_of(QUICK, law)
    world.aim(REST + 15)
    world.sensor.append(lambda read, first=world.now + 2: nan if 0 <= world.now - first < bad else read)
    cvs, _ = world.run(100)
    assert cvs.max() < REST + 18 and cvs[-1] == pytest.approx(REST + 15, abs=0.5)


def test_a_start_in_the_middle_of_such_a_move_does_not_hold_it():
    old, new = world_of(QUICK), world_of(QUICK, settle=0)
    old.aim(REST + 15)
    old.run(1)
    new.process, new.request, new.position = old.process, old.request, old.position
    new.aim(REST + 15)
    cvs, _ = new.run(100)
    assert cvs.max() < REST + 20 and cvs[-1] == pytest.approx(REST + 15, abs=0.5)


@pytest.mark.parametrize("law", ["predictive", "pid"])
def test_slow_replies_cost_only_a_little_accuracy(law):
    world = world_of(OVEN, law)
    world.interval, world.watchdog, world.process.load = lambda: 12, 30, 20
    cvs, _ = world.run(900)
    assert abs(cvs[-200:] - REST).max() < 1 and world.remote


@pytest.mark.parametrize(("where", "value"), [("dv_sensor", 45), ("dv_sensor", -45), ("sensor", REST - 20)])
def test_one_false_reading_moves_no_valve(where, value):
    world = world_of(OVEN)
    getattr(world, where).append(lambda read: value if world.now == 105 else read)
    assert abs(world.run(50)[1] - USUAL).max() < 2 and world.told("bad-reading")


@pytest.mark.parametrize("law", ["predictive", "pid"])
def test_a_transfer_from_manual_has_no_bump(law):
    world = world_of(OVEN, law)
    world.supervisor.request = "manual"
    world.aim(REST + 8)
    world.run(100)
    world.supervisor.request = "auto"
    cvs, mvs = world.run(200)
    assert abs(np.diff(mvs, prepend=USUAL)).max() < 3 and cvs[-1] == pytest.approx(REST + 8, abs=0.3)


def test_an_oven_comes_back_gently_when_its_door_closes():
    world = world_of(Design(lag=60))
    world.process.load = -95.5
    assert world.run(400)[0][-1] == pytest.approx(REST - 13, abs=2)
    world.process.load = 0
    assert world.run(300)[0].max() < REST + 4.5


@pytest.mark.parametrize("traits", [{"delay": 40}, {"delay": 10}, {"gain": 3.0}])
def test_a_wrong_model_is_detuned_and_does_not_relapse(traits):
    world = world_of(LATE, margin=100)
    world.supervisor.pipeline.learning = False
    change(world, **traits)
    runs = []
    for hold in range(16):
        world.aim(REST + 8 * (hold % 2))
        runs.append(abs(world.run(250)[0] - REST - 4).max() - 4)
    assert world.told("detuned") and not world.supervisor.trip and max(runs) < 30 and max(runs[-4:]) < 16


def test_deviation_counts_from_a_setpoint_that_was_reached():
    world = world_of(OVEN, cv={"deviation": 10})
    world.aim(REST + 30)
    world.run(200)
    assert not world.supervisor.trip
    world.process.load = -150
    world.run(10)
    assert "from its setpoint" in world.supervisor.trip


def test_a_stopped_plant_is_neither_controlled_nor_learnt():
    world = world_of(OVEN, cv={"deviation": 10}, margin=100)
    samples = len(world.engine._trained.adapter._queue) + len(world.engine._trained.learner.buffer)
    world.running, world.process.load = False, -60
    world.run(300)
    assert not world.remote and len(world.engine._trained.learner.buffer) <= samples
    world.running, world.process.load = True, 0
    cvs, _ = world.run(300)
    assert cvs.max() < REST + 2 and cvs[-1] == pytest.approx(REST, abs=0.3) and world.remote


def test_what_happens_while_learning_is_off_is_never_learnt():
    world = world_of(OVEN)
    world.supervisor.pipeline.learning = False
    world.run(500)
    world.supervisor.pipeline.learning = True
    world.run(40)
    assert 130 < len(world.engine._trained.learner.buffer) <= 140


def worn(world, around, holds=14):
    change(world, lag=9, delay=3)
    for hold in range(holds):
        world.aim(around + 5 * (-1) ** hold)
        world.run(60)


def test_a_turndown_does_not_replace_the_model_but_wear_does():
    away, home = world_of(QUICK, margin=100), world_of(QUICK, margin=100)
    worn(away, REST - 50)
    worn(home, REST)
    assert home.told("weight-switch") and not away.told("weight-switch")
    assert any("normal running" in event.message for event in away.told("switch-refused"))


def test_a_refused_distillation_is_not_called_divergence(monkeypatch):
    def refuse(*_):
        raise DistillationRefused("the inverse network controls the model poorly")

    world = world_of(QUICK, "inverse", margin=100)
    monkeypatch.setattr(learner, "distil_policy", refuse)
    worn(world, REST)
    told = " ".join(event.message for event in world.told("switch-refused"))
    assert "poorly" in told and "diverged" not in told


@pytest.mark.parametrize("readback", [False, True])
def test_a_sticking_valve_rests_and_says_so(readback):
    world = world_of(LATE, readback=readback)
    stick(world, 10)
    world.aim(REST + 1.5)
    cvs, _ = world.run(2200)
    assert np.ptp(cvs[-800:]) < 1 and world.told("stiction") and world.supervisor.driving


@pytest.mark.parametrize("law", ["predictive", "pid"])
def test_a_quick_hunt_needs_no_readback_to_end(law):
    world = world_of(OVEN, law)
    stick(world, 3)
    world.aim(REST + 1.5)
    cvs, mvs = world.run(1200)
    assert np.ptp(mvs[-400:]) == 0 and abs(cvs[-1] - REST - 1.5) < 3.5 and world.told("stiction")


@pytest.mark.parametrize("period", [0.6, 1.5])
def test_a_load_that_cycles_leaves_the_law_neither_detuned_nor_at_rest(period):
    world = world_of(QUICK, "pid", margin=100)
    guard, left_alone = world.supervisor.pipeline.guard, []
    for row in range(1200):
        world.process.load = 25 * np.sin(2 * np.pi * row / (period * QUICK.settling))
        world.step()
        left_alone.append(not guard.detuning and guard.stiction.resting is None)
    assert np.mean(left_alone[400:]) > 0.95 and not world.told("stiction")


@pytest.mark.parametrize("law", ["predictive", "pid"])
def test_an_integer_actuator_rests_and_is_not_written(law):
    world = world_of(OVEN, law)
    world.resolution = 1.0
    world.aim(REST + 3.7)
    world.run(400)
    writes = world.writes
    assert abs(world.run(400)[0] - REST - 3.7).max() < 1.5 and world.writes == writes and world.remote


def test_stopping_leaves_a_held_actuator_at_its_steady_value():
    world = world_of(OVEN, safe="hold")
    world.aim(REST + 15)
    assert world.run(1)[1][0] > 80
    assert world.supervisor.let_go().moves == pytest.approx([USUAL + 10], abs=3)


def test_a_line_under_a_drifting_load_does_not_trip():
    world = world_of(LINE, margin=200)
    for rate in -2, 3, 2, -3:
        for part in range(45):
            world.process.load = np.clip(rate * part, -90, 90)
            world.step()
    assert world.supervisor.mode == "auto"


@pytest.mark.parametrize("law", ["predictive", "pid", "given pid", "neuron"])
@pytest.mark.parametrize("design", [LATE, replace(TANK, count=0, noise=0.3)], ids=["late", "tank"])
def test_a_sensor_that_falls_out_during_an_outage_is_found_in_time(design, law):
    world = world_of(design, law, safe=100)
    world.linked = lambda: False
    world.run(12)
    rng = np.random.default_rng(0)
    world.sensor.append(lambda _: REST + 0.8 * design.margin + design.noise * rng.standard_normal())
    world.linked = lambda: True
    assert harm_until_trip(world, 1000) < design.settling


@pytest.mark.parametrize("safe", [0, 100, "hold"])
@pytest.mark.parametrize("design", [OVEN, QUICK, LATE], ids=["oven", "quick", "late"])
def test_a_load_that_comes_during_an_outage_is_no_trip(design, safe):
    world = world_of(design, safe=safe)
    world.linked = lambda: False
    world.process.load = 0.7 * design.margin
    world.run(design.settling)
    world.linked = lambda: True
    cvs, _ = world.run(8 * design.settling)
    assert world.supervisor.mode == "auto" and abs(cvs[-1] - REST) < 1


def test_a_run_of_noise_does_not_pass_the_test_for_a_sensor_that_fell_out():
    world, rng = world_of(OVEN, "pid", safe="hold", noise=0.4, max_step=1), np.random.default_rng(0)
    world.sensor.append(lambda _: REST - 30 + 0.4 * rng.standard_normal())
    watch = world.supervisor.pipeline.guard._watches[0]
    while not (probe := watch.response.probe):
        world.step()
        assert world.now < 1000
    high, until = probe.level + 4 * watch.trend.sensor.noise, world.now + 6
    world.sensor.append(lambda read: high + 0.01 * rng.random() if world.now <= until else read)
    world.run(probe.length + 10)
    assert "does not respond" in world.supervisor.trip


def test_a_line_whose_parts_mostly_go_by_unseen_still_finds_a_dead_sensor():
    world = world_of(LINE)
    world.sensor.append(lambda _: REST - 30)
    world.run(2)
    world.interval, world.watchdog = lambda: 3, 6
    world.run(40)
    assert "does not respond" in world.supervisor.trip


def test_out_of_reach_is_said_of_a_pair_that_runs_into_its_stops():
    world = world_of(PAIR, "pid", margin=200)
    world.supervisor.setpoints = np.array([REST + 45, REST - 45])
    world.run(900)
    assert "y1" in world.supervisor.alarms.active["unreachable"].message


@pytest.mark.parametrize(
    "design", [OVEN, replace(OVEN, count=1, readback=True), LINE], ids=["fine", "coarse", "line"]
)
@pytest.mark.parametrize("seed", range(8))
def test_a_slice_of_the_campaign(design, seed):
    law = ("predictive", "pid", "given pid", "neuron")[seed % 4] if design.lag else "predictive"
    assert run_case(design, law, *trained(design, law), seed).harm is None


@pytest.mark.parametrize("script", healthy.KINDS)
def test_a_slice_of_the_healthy_loops(script):
    assert healthy.run(script, 15, 2000)[0] is None


def test_a_coarse_gauge_may_rest_once_a_load_has_driven_its_line_to_a_stop():
    assert healthy.run(healthy.drifting_loads, 70079, 7100)[0] is None
