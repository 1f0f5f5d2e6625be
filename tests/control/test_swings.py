"""A loop that swings by itself is calmed. One that a load drives is left to its law."""

import numpy as np
import pytest

from nnedge import Controller
from nnedge.control.guards.sensors import CvSensor
from nnedge.control.guards.stability import Oscillation
from nnedge.control.guards.strokes import Strokes
from nnedge.control.guards.trend import Trend
from nnedge.records import Path
from tools.bench.units import Unit
from tools.faults.kinds import stick
from tools.faults.processes import REST, Design, Process, trained
from tools.faults.world import World

OVEN = Design(dv_gain=1.0, margin=100)


def strokes_of(values):
    strokes = Strokes(10)
    for value in values:
        strokes.follow(value, 0.1, 1, 2 * value)
    return strokes


@pytest.mark.parametrize(("growth", "count", "growing"), [(0.5, 2, False), (1, 6, False), (3, 6, True)])
def test_strokes_count_while_they_hold_up(growth, count, growing):
    cycles = np.arange(61) / 20
    strokes = strokes_of(growth**cycles * np.cos(2 * np.pi * cycles))
    assert (strokes.sustained(), strokes.growing) == (count, growing)
    assert strokes.period == pytest.approx(20, abs=1)


def test_pulses_with_a_calm_between_them_are_no_swing():
    assert strokes_of(np.tile(np.r_[1, 2, 1, np.zeros(30)], 6)).sustained() == 2


def world_of(design):
    world = World(Process(design), design.plant(), *trained(design))
    world.supervisor.pipeline.learning = False
    return world


def test_the_pid_hands_back_under_a_cycling_load_that_the_law_meets_better():
    world, errors, modes = world_of(OVEN), [], []
    for row in range(1800):
        world.process.load = 20 * np.sin(2 * np.pi * row / 200)
        errors.append(world.run(1)[0].item() - REST)
        modes.append(world.supervisor.mode)
    errors, fallback = np.abs(errors), np.array(modes) == "fallback"
    assert fallback.any() and not fallback[900:].any() and errors[900:].mean() < errors[fallback].mean()


def test_loads_that_come_and_go_detune_nothing():
    world, random = world_of(OVEN), np.random.default_rng(0)
    for world.process.load in random.uniform(-25, 25, 12):
        world.run(random.uniform(30, 150))
    assert not world.told("detuned")


def test_a_small_step_that_a_larger_one_overruns_is_no_overshoot():
    world = world_of(Design(loops=2, margin=100))
    world.run(50)
    world.supervisor.setpoints = np.array([REST + 40, REST + 4])
    world.process.load = 30
    world.run(100)
    assert not world.told("detuned")


@pytest.mark.parametrize("band", [0, 6])
def test_a_valve_that_sticks_on_an_integrator_is_told_of_once(band):
    world = world_of(Design(integrating=True, readback=True, margin=100))
    stick(world, band)
    world.process.load = 4
    assert abs(world.run(900)[0][-300:] - REST).max() < 3 and len(world.told("stiction")) == bool(band)


def test_a_valve_that_sticks_is_nothing_to_a_cv_that_it_does_not_move():
    design = Design(loops=2, readback=True, margin=100)
    engine, paths = trained(design)
    own = [path for path in paths if path.source[1:] == path.target[1:]]
    world = World(Process(design), design.plant(), engine, own)
    stick(world, 6)
    world.process.load = 4
    hunts = world.supervisor.pipeline.guard.stiction._hunts
    for _ in range(1500):
        world.step()
        assert all(hunt.swing != 0 for hunt in hunts)
    assert world.told("stiction")


@pytest.mark.parametrize("seed", [10013, 10019])
def test_a_cv_on_its_way_to_a_limit_is_no_overshoot(seed):
    unit = Unit(seed)
    controller = Controller(unit.plant)
    controller.fit(unit.history())
    for _ in range(60):
        moves = controller.step(dict(zip(unit.plant.controlled, unit.read().tolist(), strict=True)))
        unit.advance(np.array(list(moves.values())))
    assert not [event for event in controller.events() if event.kind == "detuned"]


def swings_in(rows):
    """What the guard finds in rows of MV, reading and setpoint, with a dead time of 15 and a lag of 20."""
    plant = OVEN.plant()
    trend = Trend(plant, [Path("u0", "y0", 1.5, 15, 20)], CvSensor(plant, "y0", 1))
    oscillation, swings = Oscillation(trend), []
    for mv, value, setpoint in rows:
        trend.sensor.accept(value, np.array([mv]))
        trend.follow_mvs([mv])
        trend.follow_dvs([0], 1)
        trend.follow_reading(value, setpoint, 1)
        swings.append(oscillation.found(1))
    return [swing for swing in swings if swing]


@pytest.mark.parametrize("slope", [3, -3])
def test_a_steep_ramp_that_is_closely_followed_is_no_overshoot(slope):
    setpoints = REST + slope * np.arange(-20, 25).clip(0)
    readings = np.random.default_rng(0).normal(setpoints, 0.05)
    assert not swings_in((45, *row) for row in zip(readings, setpoints, strict=True))


def test_the_strokes_of_a_plan_for_a_step_are_no_swing():
    plan = np.interp(
        np.arange(28), [0, 2, 4, 7, 10, 15, 17, 22, 24, 27], [100, 100, 0, 0, 70, 54, 70, 45, 91, 60]
    )
    rise = REST + 15 * np.clip((np.arange(28) - 15) / 8, 0, 1)
    assert not swings_in(
        [(45, REST, REST)] * 20 + [(*row, REST + 15) for row in zip(plan, rise, strict=True)]
    )
