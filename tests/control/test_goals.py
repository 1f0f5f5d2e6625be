"""Limits, priorities, costs, split range, courses and parts out of service, in closed loop."""

import json
from functools import cache

import numpy as np
import pytest

import nnedge
from nnedge import archive
from nnedge.config import Plant, parse_plant
from nnedge.control.build import build_engine
from nnedge.control.supervisor import Supervisor
from nnedge.history.read import read_recording
from nnedge.history.write import write_recording
from nnedge.records import Reading, Recording

INF = float("inf")
GAINS = np.array([[1.0, -0.6], [0.8, 0.5]])  # from a and b, to y and z


def plant(kind="dynamic", law="predictive", y=None, z=None, a=None, b=None, pid=None):
    return Plant.model_validate(
        {
            "process": {"kind": kind, "period": 1.0},
            "controlled": {
                "y": {"range": [-200, 200], **({"setpoint": 20} if y is None else y)},
                "z": {"range": [-200, 200], **(z or {"limits": [-INF, 190]})},
            },
            "manipulated": {
                "a": {"range": [0, 100], "safe": 0, **(a or {})},
                "b": {"range": [0, 100], "safe": 0, **(b or {})},
            },
            "control": {"law": law, "pid": pid or {}},
        }
    )


def history(kind):
    random = np.random.default_rng(0)
    moves = np.column_stack([random.uniform(5, 70, 60).repeat(hold)[:900] for hold in (15, 19)])
    moves, values, rows = random.permutation(moves)[:200] if kind == "static" else moves, np.zeros(2), []
    for move in moves:
        rows.append(GAINS @ move if kind == "static" else values)
        values = values + (GAINS @ move - values) / 8
    return Recording(rows + random.normal(0, 0.1, (len(rows), 2)), moves, np.empty((len(rows), 0)))


@cache
def fitted(kind):
    engine = build_engine(plant(kind))
    paths = engine.fit(history(kind), lambda done: None).paths
    return archive.pack(engine.state()), paths


def engine_of(described):
    state, paths = fitted(described.process.kind)
    engine = build_engine(described)
    engine.restore(archive.unpack(state, "the test's model"))
    return engine, paths


class Unit:
    def __init__(self, kind="dynamic", **tags):
        self.controller = nnedge.Controller(plant(kind, **tags))
        self.controller._pipeline.use(*engine_of(self.controller.plant))
        self.lag, self.random = 1 if kind == "static" else 8, np.random.default_rng(1)
        self.values, self.moves, self.load, self.events = np.zeros(2), np.zeros(2), np.zeros(2), {}

    def run(self, steps, shown=None, by_hand=None, setpoint=None):
        """Rows of y, z, a and b."""
        rows, by_hand = [], by_hand or {}
        for k in range(steps):
            readings = dict(zip("yzab", [*self.random.normal(self.values, 0.1), *self.moves], strict=True))
            asked = self.controller.step(
                readings | by_hand | (shown or {}), setpoint and {"y": setpoint(k)}, unavailable=list(by_hand)
            )
            assert all(asked[name] == position for name, position in by_hand.items())
            self.moves = np.array(list(asked.values()))
            rows.append([*self.values, *self.moves])
            self.values = self.values + (GAINS @ self.moves + self.load - self.values) / self.lag
            self.events |= {event.kind: event.message for event in self.controller.events()}
        return np.array(rows)


kinds = pytest.mark.parametrize("kind", ["dynamic", "static"])


@kinds
def test_a_cost_takes_the_unit_to_its_limit_with_a_margin_from_its_scatter(kind):
    unit = Unit(kind, z={"limits": [40, INF]}, a={"cost": 2})
    y, z, _, _ = unit.run(500)[200:].T
    assert y.mean() == pytest.approx(20, abs=0.1) and 40 < z.mean() < 40.6 and np.mean(z < 40) < 0.03
    assert unit.controller.decision.target.binds.tolist() == [False, True]


def test_the_margin_widens_when_the_loop_is_shaken():
    unit, rows = Unit(z={"limits": [40, INF]}, a={"cost": 2}), []
    for _ in range(1500):
        unit.load = 0.9 * unit.load + unit.random.normal(0, 0.7, 2)
        rows.append(unit.run(1)[0, 1])
    assert np.mean(np.array(rows[700:]) < 40) < 0.05 and 40.3 < np.mean(rows[700:]) < 42


@kinds
@pytest.mark.parametrize(
    ("z", "kept", "event", "named"),
    [
        ({"limits": [-INF, 10]}, False, "unreachable", "setpoint of y gives way"),
        ({"limits": [-INF, 10], "priority": 2}, True, "limit-gives-way", "limits of z"),
    ],
)
def test_the_lesser_goal_gives_way_and_is_named(kind, z, kept, event, named):
    unit = Unit(kind, z=z)
    y, z, _, _ = unit.run(300)[200:].mean(axis=0)
    assert (abs(y - 20) < 0.2, z > 10) == (kept, kept) and z > 9
    assert named in unit.events[event] and not unit.events.keys() & {"trip", "fallback"}


@kinds
@pytest.mark.parametrize("priority", [1, 2])
def test_no_setpoint_is_met_by_crossing_a_trip(kind, priority):
    y, z = {"setpoint": 60, "tolerance": 0.1}, {"setpoint": 0, "trip": [-50, 25], "tolerance": 3}
    unit = Unit(kind, y=y, z=z | {"priority": priority})
    assert 19 < unit.run(300)[:, 1].max() < 25 and "trip" not in unit.events


def test_tolerance_weighs_the_readings():
    def miss(tolerance):
        unit = Unit(y={"setpoint": 60, "tolerance": tolerance}, z={"setpoint": 0, "tolerance": 1})
        return 60 - unit.run(200)[-1, 0]

    assert miss(0.1) < 1 and miss(10) > 30


@pytest.mark.parametrize("law", ["predictive", "pid"])
def test_opposed_actuators_are_never_both_open(law):
    pid = {"a": {"controls": "y", "gain": 1, "integral_time": 8}}
    unit = Unit(law=law, pid=pid, z={"setpoint": 0, "tolerance": 100}, b={"opposes": "a", "max_step": 8})
    for setpoint in 20, -15, 10:
        rows = unit.run(200, setpoint=lambda k: setpoint)  # noqa: B023
        assert not rows[:, 2:].min(axis=1).any() and abs(np.diff(rows[:, 3])).max() < 8.001
        assert rows[-20:, 0].mean() == pytest.approx(setpoint, abs=0.3)


@pytest.mark.parametrize("law", ["predictive", "pid"])
@pytest.mark.parametrize("counts", [1000, 4])
def test_a_ramp_with_no_preview_leaves_no_lag(law, counts):
    unit = Unit(law=law, z={"setpoint": 60})
    unit.run(150)
    y = unit.run(200, setpoint=lambda k: 20 + round(0.15 * k * counts) / counts)[:, 0]
    assert abs((y - 20 - 0.15 * np.arange(200))[120:].mean()) < 0.05


def test_with_a_preview_it_moves_before_the_corner():
    course, errors = np.interp(np.arange(200), [40, 50, 90, 100], [20, 40, 40, 20]), []
    for setpoint in (lambda k: course[k], lambda k: course[k:].tolist()):
        unit = Unit(a={"max_step": 3}, b={"max_step": 3})
        unit.run(100)
        errors.append(abs(unit.run(150, setpoint=setpoint)[:, 0] - course[:150]).mean())
    assert errors[1] < errors[0] / 3


@pytest.mark.parametrize("course", [[], [20, float("nan")], [20, 900], [[20]], ["20"], [True], [20, None]])
def test_a_bad_course_is_refused(course):
    with pytest.raises(nnedge.InputError, match="setpoint of y"):
        Unit().run(1, setpoint=lambda k: course)


def test_a_tag_with_only_limits_takes_no_setpoint():
    with pytest.raises(nnedge.InputError, match="z has limits and no setpoint"):
        Unit().controller.step({"y": 0, "z": 0}, {"z": 5})


def test_a_sensor_that_is_not_required_may_fail_and_return():
    unit = Unit(z={"setpoint": 60, "required": False})
    unit.run(100, {"z": None})
    unit.run(100)
    assert np.ptp(unit.run(30, {"z": None})[:, 2:], axis=0).max() < 2
    unit.load[0] = 5
    assert unit.run(150, {"z": None})[-20:, 0].mean() == pytest.approx(20, abs=0.2)
    assert "z has no valid value" in unit.events["sensor-out"]
    assert unit.run(100)[-1, :2] == pytest.approx([20, 60], abs=0.3)
    assert not unit.run(30, {"y": None, "z": None})[-1, 2:].any()


SPARE = {"setpoint": 35, "required": False, "trip": [-10, 45]}


@pytest.mark.parametrize(("position", "top"), [(None, 200), (100, 200), (100, 45)])
def test_a_sensor_that_has_failed_trips_by_its_estimate(position, top):
    unit = Unit(z=SPARE | {"range": [-200, top]}, b={"safe": "hold"})
    unit.run(100)
    for _ in range(60):
        unit.run(1, {"z": None}, position and {"b": position})
        if trip := unit.controller.decision.trip:
            assert "by the model's estimate" in trip and 44 < unit.values[1] < 50
            break
    assert bool(trip) == bool(position)


def test_the_inverse_law_trips_by_an_estimate_too():
    unit = Unit(law="inverse", z=SPARE)
    unit.run(100)
    unit.run(30, {"z": None})
    assert not unit.controller.decision.trip
    rows = unit.run(100, {"z": None}, setpoint=lambda _: 90)
    assert rows[:, 1].max() < 50 and "by the model's estimate" in unit.controller.decision.trip


@kinds
def test_an_actuator_may_go_to_manual_outside_its_range_and_return(kind):
    unit = Unit(kind, z={"setpoint": 60, "priority": 2}, b={"range": [0, 60], "max_step": 2})
    unit.run(150)
    assert unit.run(200, by_hand={"b": 75.0})[-20:, 0].mean() == pytest.approx(20, abs=0.2)
    assert "b" in unit.events["actuator-out"] and "z gives way" in unit.events["unreachable"]
    rows = unit.run(200)
    assert abs(np.diff(rows[:, 3], prepend=75)).max() < 2.001
    assert rows[-20:, :2].mean(axis=0) == pytest.approx([20, 60], abs=0.3)
    assert not unit.events.keys() & {"trip", "bad-reading", "fallback"}


@pytest.mark.parametrize("readback", [None, "holding:9"])
def test_under_the_supervisor_an_actuator_in_manual_is_left_alone(readback):
    b = {"range": [0, 60], "max_step": 2, "enable": "coil:1", "readback": readback}
    described = plant(z={"setpoint": 60, "priority": 2}, b=b)
    supervisor = Supervisor(described, *engine_of(described), "auto")
    values, moves, random, rows = np.zeros(2), np.zeros(2), np.random.default_rng(0), []
    for k in range(600):
        held = np.array([False, True]) if 150 <= k < 400 else None
        moves[1] = moves[1] if held is None else 75
        reading = Reading(
            random.normal(values, 0.1), moves.copy(), np.empty(0), np.full(2, np.nan), held=held
        )
        orders = supervisor.scan(k, 1, reading)
        supervisor.wrote(orders, orders.moves)
        assert supervisor.mode == "auto"
        if held is not None:
            assert orders.moves[1] == 75 if readback else np.isnan(orders.moves[1])
        moves = np.where(np.isnan(orders.moves), moves, orders.moves)
        values += (GAINS @ moves - values) / 8
        rows.append([*values, moves[1]])
    assert rows[399][0] == pytest.approx(20, abs=0.3) and rows[-1][:2] == pytest.approx([20, 60], abs=0.3)
    assert abs(np.diff(np.array(rows)[399:, 2])).max() < 2.001


def test_a_frozen_sensor_on_a_limit_trips():
    unit = Unit(z={"limits": [40, INF]}, a={"cost": 2})
    unit.run(300)
    assert unit.run(400, {"z": 45.0})[-1, 2:].tolist() == [0, 0]


def test_a_history_has_no_setpoint_column_for_a_tag_with_only_limits(tmp_path):
    whole, path = history("dynamic"), tmp_path / "history.csv"
    setpoints = np.tile(plant().setpoints, (len(whole), 1))
    write_recording(
        plant(), Recording(whole.controlled, whole.manipulated, whole.disturbances, (0,), setpoints), path
    )
    assert "z setpoint" not in path.read_text()
    np.testing.assert_array_equal(read_recording(plant(), [path]).setpoints, setpoints)


@pytest.mark.parametrize(
    ("y", "a", "more", "told"),
    [
        ("", "", "", "controlled.y: it has no goal"),
        ("limits = [5, 1]", "", "", "low below high"),
        ("limits = [nan, 1]", "", "", "low below high"),
        ("limits = 5", "", "", r"limits = \[-inf, 90\]"),
        ("limits = [-inf, inf]", "", "", "limits nothing"),
        ("limits = [-inf, 500]", "", "", "outside range"),
        ("limits = [60, 70]\ntrip = [0, 50]", "", "", "both limits and trip"),
        ("limits = [1, 5]\nsetpoint = 9", "", "", "outside limits"),
        ("limits = [1, 5]\ndeviation = 9", "", "", "deviation needs a setpoint"),
        ("setpoint = 1\npriority = 0", "", "", "higher numbers give way first"),
        ("setpoint = 1\nband = 2", "", "", "did you mean 'limits' or 'tolerance'"),
        ("setpoint = 1\nMax = 2", "", "", "did you mean 'limits' or 'range'"),
        ("setpoint = 1", "low = 2", "", "did you mean 'range'"),
        ("setpoint = 1", "cost = 1\ntarget = 2", "", "keep one"),
        ("setpoint = 1", "target = 200", "", "outside range"),
        ("setpoint = 1", 'opposes = "B"', "", "did you mean 'b'"),
        ("setpoint = 1", 'opposes = "b"', "", "both a and b open"),
        ("limits = [1, 5]", "", "inverse", 'controlled.y.limits: law = "inverse"'),
        ("setpoint = 1", "cost = 1", "pid", 'manipulated.a.cost: law = "pid"'),
        ("setpoint = 1", 'enable = "coil:1"', "inverse", 'manipulated.a.enable: law = "inverse"'),
    ],
)
def test_a_goal_that_cannot_be_honoured_is_refused_by_name(y, a, more, told):
    text = f'[process]\nkind = "dynamic"\nperiod = 1\n[controlled.y]\nrange = [0, 100]\n{y}\n'
    text += f"[manipulated.a]\nrange = [0, 100]\nsafe = 5\n{a}\n[manipulated.b]\nrange = [0, 100]\nsafe = 5\n"
    with pytest.raises(nnedge.InputError, match=told):
        parse_plant(text + f"[control]\nlaw = {json.dumps(more or 'predictive')}\n")
