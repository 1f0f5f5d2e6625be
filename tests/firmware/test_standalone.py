from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest

from nnedge.deploy.flash import flash
from nnedge.io.board.registers import CHANNELS, STATE, State
from nnedge.io.board.wiring import FULL_SCALE, NO_READING
from nnedge.io.port import PortError
from nnedge.sim.lines import Coater, Rebar
from nnedge.sim.loops import Exchanger
from tests.firmware.plants import connected
from tools.bench.boards import sizes
from tools.bench.lines import altered
from tools.emulators import Microbit
from tools.emulators.emulator import make_firmware
from tools.emulators.standalone import Master, image_of, misses, trained, wired

REBAR = wired(Rebar.plant, hidden=(12, 12))
SAFE = [8000]


@cache
def regulator(kind):
    return trained(REBAR if kind is Rebar else wired(kind().plant), kind())


def controlling(registers, plant=REBAR, kind=Rebar):
    flash(registers, image_of(plant, regulator(kind)), lambda done: None)
    return Master(plant, registers)


def readings(master, line):
    return master.counts(line.controlled, line.disturbances, line.setpoints)


def patient(plant):
    """So that no pause of a busy machine counts as a missed period."""
    return altered(plant, {"process": {"period": 1000}})


class Twins:
    """Gives two boards the same readings, and requires the same moves."""

    def __init__(self, *masters):
        self.masters = masters

    def law(self, *tags):
        first, second = (master.law(*tags) for master in self.masters)
        assert first.tolist() == second.tolist()
        return first


def test_the_emulated_cortex_m_holds_the_rebar_line_exactly_as_the_desktop_does(microbit, desktop):
    with connected(microbit) as registers:
        twins = Twins(controlling(registers), controlling(desktop.registers))
        off = misses(twins, Rebar(steps=300), 300) > 1
        assert microbit.duty(8) * FULL_SCALE == pytest.approx(registers.read(CHANNELS, 1)[0], abs=2)
    assert not off[:100].any()
    assert off[100:].sum() <= 30  # through a jump of 25 °C, and then 15% less cooling
    assert not off[-20:].any()


def test_the_paper_s_network_and_its_learning_fit_16_kb_and_4_kb_beyond_the_bridge(microbit, built, tmp_path):
    with connected(microbit) as registers:
        misses(controlling(registers), Rebar(steps=12), 12)
        assert registers.status().changes
        image = registers.facts().image_size
    flash_size, ram = np.subtract(
        sizes(built(Microbit)), sizes(make_firmware("microbit", tmp_path, "STANDALONE=0"))
    )
    assert flash_size + image <= 16384
    assert ram + microbit.stack_used() <= 4096


def test_before_it_learns_its_moves_are_those_of_predict(desktop):
    master, line = (
        controlling(desktop.registers, altered(REBAR, {"control": {"learning": False}})),
        Rebar(steps=30),
    )
    low, high = REBAR.ranges([*REBAR.disturbances.values(), *REBAR.controlled.values()])
    for _ in range(300):
        counts = readings(master, line)
        moves = master.step(counts)
        expected = regulator(Rebar).network.predict(low + (high - low) * counts[1:] / FULL_SCALE)
        assert moves == [round((expected[0] - 20) / 500 * FULL_SCALE)]
        line.advance(master.moves(moves))


@pytest.mark.parametrize("kind", [Rebar, Coater])
def test_thousands_of_parts_of_one_product_cost_it_nothing(desktop, kind):
    master, line = controlling(desktop.registers, REBAR if kind is Rebar else wired(kind.plant), kind), kind()
    line.noise = 0.3
    misses(master, line, 1000)  # it wears twice
    product = line.disturbances[:-1].copy()
    for _ in range(2000):
        line.disturbances[:-1] = product
        misses(master, line, 1)
    assert (misses(master, line, 200) > 1).sum() <= 4


def test_it_still_knows_the_gain_after_learning_at_one_setpoint(desktop):
    master, line = controlling(desktop.registers), Rebar(steps=10**6)
    line.noise = 2
    misses(master, line, 2000)
    line.noise, line.setpoints = 0, line.setpoints + 40
    assert misses(master, line, 1) < 2


def test_one_wild_result_throws_no_part_off(desktop):
    master, line = controlling(desktop.registers), Rebar()
    misses(master, line, 30)
    line.controlled = line.controlled + 80
    assert misses(master, line, 30).max() < 1


def test_a_result_is_not_learnt_from_after_a_skipped_count(desktop):
    master, line = controlling(desktop.registers), Rebar()
    for _ in range(5):
        misses(master, line, 1)
        master.count += 1
        line.controlled = line.controlled + 80
    assert misses(master, line, 1) < 1


def test_bad_readings_hold_the_move_and_then_bring_the_safe_value(desktop):
    master, line = controlling(desktop.registers), Rebar()
    good = readings(master, line)
    held = master.step(good)
    bad = [*good[:2], NO_READING, *good[3:]]
    assert [master.step(bad) for _ in range(11)] == [held] * 9 + [SAFE] * 2
    assert master.step(good) == held != SAFE


def test_a_master_that_stops_writing_results_gets_the_safe_value(desktop):
    master = controlling(desktop.registers, altered(REBAR, {"io": {"trigger": None}}))
    desktop.registers.write(CHANNELS + 1, readings(master, Rebar()))
    desktop.run(10_500)
    assert desktop.duties[8] != SAFE[0]
    desktop.run(1000)
    assert desktop.duties[8] == SAFE[0]
    assert desktop.registers.status().steps == 11


def test_moves_keep_max_step(desktop):
    master, line = (
        controlling(desktop.registers, altered(REBAR, {"manipulated": {"Qy": {"max_step": 7.01}}})),
        Rebar(),
    )
    moves = [220.0]
    for _ in range(100):
        moves.extend(master.moves(master.step(readings(master, line))))
        line.advance(np.array(moves[-1:]))
    assert np.abs(np.diff(moves)).max() == pytest.approx(7)


def test_a_trip_stops_it_until_it_is_reset(desktop):
    master = controlling(desktop.registers, altered(REBAR, {"controlled": {"Ts": {"trip": (400, 900)}}}))
    good = readings(master, Rebar())
    assert master.step([19000, *good[1:]]) == master.step(good) == SAFE
    assert desktop.registers.status().state == State.TRIPPED
    desktop.registers.write(STATE, [State.WAITING])
    assert master.step(good) != SAFE


@pytest.mark.parametrize("kind", ["desktop", "microbit"])
@pytest.mark.parametrize("way_out", ["reset", "flash"])
def test_a_trip_outlasts_a_restart(request, kind, way_out):
    board, plant = request.getfixturevalue(kind), altered(REBAR, {"controlled": {"Ts": {"trip": (400, 900)}}})
    with nullcontext(board.registers) if kind == "desktop" else connected(board) as registers:

        def restarted():
            registers.status()  # an answer shows that the turn which stored the trip is over
            board.restart()
            return registers.status()

        master = controlling(registers, plant)
        good = readings(master, Rebar())
        master.step([19000, *good[1:]])
        status = restarted()
        assert (status.state, status.tripped_reading) == (State.TRIPPED, 19000)
        assert master.step(good) == SAFE
        if way_out == "reset":
            registers.write(STATE, [State.WAITING])
        else:
            controlling(registers, plant)
        assert master.step(good) != SAFE and restarted().state == State.WAITING


def test_it_honours_enable_and_takes_no_move_from_a_host(desktop):
    master = controlling(desktop.registers, altered(REBAR, {"io": {"enable": "digital:2", "trigger": None}}))
    for enabled in (0, 1, 0):
        desktop.inputs[2] = enabled
        desktop.registers.write(CHANNELS + 1, readings(master, Rebar()))
        desktop.run(1100)
        assert (desktop.duties[8] != SAFE[0]) == enabled
    with pytest.raises(PortError, match="exception 6"):
        desktop.registers.write(CHANNELS, [9000])


def test_a_dynamic_loop_settles_exactly_as_on_the_desktop(microbit, desktop):
    process = Exchanger(steps=10**6)
    plant = patient(wired(process.plant))
    with connected(microbit) as registers:
        twins = Twins(*(controlling(board, plant, Exchanger) for board in (registers, desktop.registers)))
        misses(twins, process, process.hold)
    assert misses(twins.masters[1], process, 2 * process.hold - 1)[-15:].mean() < 0.5
