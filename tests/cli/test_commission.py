"""`nnedge commission`, against the simulated PLC."""

import re
import signal

import numpy as np
import pytest

from nnedge.cli.commissioning import set_up
from nnedge.errors import InputError
from nnedge.sim.loop import Loop, Signal, Tuning
from nnedge.sim.plc import Plc
from tests.running import PATIENCE, Site, eventually

MOVE, SETPOINT = "manipulated.heater.address", "controlled.oven.setpoint_address"


class Oven(Loop):
    title, wear = "An oven", ""
    period, hold, delay = 1.0, 2, 2
    outputs = (Signal("oven", "°C", (0, 300), (100, 100), 0.05),)
    moves = (Signal("heater", "%", (0, 100), (30, 70)),)
    start = (100.0,)
    tuning = (Tuning(1, 14),)

    def slopes(self, x, moves, loads):
        return ((2 * moves[0] - x[0]) / 14,)

    def output(self):
        return self.x


@pytest.fixture
def oven(tmp_path):
    with Plc(Oven(10**6), period=0.01) as plc:
        yield Site(plc, tmp_path)


def run(site, process, most=10**6):
    assert site.plc.await_controller(PATIENCE)
    made, watchdog = [], site.plc.watchdog
    site.plc.watchdog = PATIENCE  # or its own PID would overwrite what a slow exit has left
    while process.poll() is None and len(made) < most:
        if (step := site.plc.step(0.2)).ours:
            made.append((step.moves[0], step.truth[0]))
    site.plc.watchdog = watchdog
    return np.transpose(made)


def test_it_keeps_its_rows_when_stopped_and_carries_on_to_a_good_model(oven):
    plan = "--bounds", "heater=20:80", "--bounds", "oven=70:130", "--yes"
    with oven.started("commission", *plan) as process:
        moves, _ = run(oven, process, 70)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 1 and oven.plc[MOVE] == 50
    assert 0 < abs(moves[:15] - moves[0]).max() < 4 and "carries on" in oven.log
    for _ in range(60):
        oven.plc.step(0)
    with oven.started("commission", *plan) as process:
        _, truth = run(oven, process)
    assert process.returncode == 0 and oven.plc[MOVE] == 50 and 70 < min(truth) < max(truth) < 130
    assert re.search(r"carries on from [67]\d rows", oven.log) and "A good model" in oven.log
    assert "is now the active one" in oven.log and len(list(oven.state.glob("commission-*.csv"))) == 1
    assert float(re.search(r"heater → oven +\+([\d.]+)", oven.log)[1]) == pytest.approx(2, rel=0.1)


def under_its_pid(site, process):
    """The setpoint at each step."""
    plc = site.plc
    eventually(lambda: "Started" in site.log)
    while process.poll() is None:
        read = plc["io.alive"] + 3  # it counts requests, and a scan makes three at most
        eventually(lambda read=read: plc["io.alive"] >= read or process.poll() is not None)
        with plc._server.changed:
            plc.process.setpoints = np.array([setpoint := plc[SETPOINT]])
            assert not plc.step(0).ours
        yield setpoint


@pytest.mark.parametrize("operators", [None, 60.0])
def test_a_setpoint_is_put_back_after_ctrl_c_unless_an_operator_has_moved_it(oven, operators):
    with oven.started("commission", "--bounds", "oven=85:115", "--yes") as process:
        setpoints = under_its_pid(oven, process)
        assert any(setpoint != 100 for setpoint in setpoints)
        if operators:
            oven.plc[SETPOINT] = operators
            list(setpoints)
        else:
            process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 1 and oven.plc[SETPOINT] == (operators or 100)
    assert ("has put oven setpoint at 60" in oven.log) == bool(operators)


def test_a_setpoint_is_put_back_after_a_kill(oven):
    with oven.started("commission", "--bounds", "oven=85:115", "--yes") as process:
        assert any(setpoint != 100 for setpoint in under_its_pid(oven, process))
        process.kill()
        eventually(lambda: "nnedge has died" in oven.log)
    assert oven.plc[SETPOINT] == 100


def test_it_steps_the_setpoint_of_a_pid_that_keeps_its_valve(oven):
    plc = oven.plc
    with oven.started("commission", "--bounds", "oven=85:115", "--yes") as process:
        setpoints = list(under_its_pid(oven, process))
    assert process.returncode == 0 and plc["io.heartbeat"] == 0 and plc[SETPOINT] == 100
    assert 85 <= min(setpoints) < 95 and 105 < max(setpoints) <= 115
    assert "is now the active one" in oven.log
    assert float(re.search(r"heater → oven +\+([\d.]+)", oven.log)[1]) == pytest.approx(2, rel=0.1)


def test_a_step_test_keeps_within_limits(oven):
    oven.edit("setpoint_range = [0.0, 300.0]", "setpoint_range = [0, 300]\nlimits = [70, 130]")
    with oven.started("steptest", "--bounds", "heater=0:100", "--settling", "0.1", "--yes") as process:
        _, truth = run(oven, process)
    assert process.returncode == 0 and 70 < min(truth) < 96 and 104 < max(truth) < 130


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        (["heter=1:2"], "did you mean 'heater'"),
        (["oven=90:110"], "heater needs --bounds"),
        (["heater=20:80", "oven=110:120"], "must see the setpoint"),
        (["heater=20:80", "oven=nan:120"], "LOW below HIGH"),
        (["heater=20:80,oven=90:110"], "each tag its own --bounds"),
        (["heater=20:180"], "from 0 to 100"),
    ],
)
def test_bad_bounds_are_explained(bounds, words):
    with pytest.raises(InputError, match=words):
        set_up(Oven().plant, bounds)


@pytest.mark.parametrize("ending", ["done", "ctrl-c"])
def test_an_actuator_that_holds_ends_where_it_started(oven, ending):
    oven.edit("safe = 50.0", 'safe = "hold"\nmax_step = 2')
    start, plan = oven.plc[MOVE], ("--bounds", "heater=10:90", "--settling", "1", "--steps", "45", "--yes")
    with oven.started("steptest", *plan) as process:
        moves, _ = run(oven, process, 10**6 if ending == "done" else 40)
        process.send_signal(signal.SIGINT)
        process.wait(PATIENCE)
    assert abs(moves - start).max() > 8 and oven.plc[MOVE] == pytest.approx(start)
    assert ending != "done" or abs(np.diff([*moves, start])).max() <= 2.001


def test_with_nobody_to_answer_nothing_moves_and_the_way_on_is_named(oven):
    done = oven.nnedge("commission", "--bounds", "heater=20:80")
    assert done.returncode == 1 and "--yes" in done.stderr and oven.plc["io.heartbeat"] == 0
    assert "Start?" not in oven.nnedge("commission", "--bounds", "heater=70:80").stderr
