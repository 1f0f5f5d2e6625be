from itertools import pairwise, product
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnedge.control.alarms import Alarms
from nnedge.control.modes import mode_of
from nnedge.control.pipeline import Pipeline
from nnedge.errors import Failure
from nnedge.records import Decision, Mvs, Target
from tests.control.bench import Bench, plant_of

KINDS = pytest.mark.parametrize("kind", ["static", "dynamic"])


def test_every_mode_from_every_set_of_facts():
    for tripped, blind, failing in product([False, True], repeat=3):
        fault = tripped or blind
        assert mode_of("shadow", tripped, blind, failing) == "shadow"
        assert mode_of("manual", tripped, blind, failing) == ("fault" if fault else "manual")
        assert mode_of("auto", tripped, blind, failing) == (
            "fault" if fault else "fallback" if failing else "auto"
        )


def test_shadow_writes_nothing_and_learns_the_plants_own_moves():
    bench = Bench("shadow", y={"trip": [100, 120]})
    bench.register = 30.0
    for y in (None, None, nan, 300, None):
        orders = bench.scan(y=y, unanswered=True)
        assert (orders.moves, orders.ack, orders.heartbeat) == (None, False, False)
    assert not bench.supervisor.owes_safe and not bench.supervisor.trip and "trip-limit" in bench.kinds
    assert {(s.manipulated[0], s.ours) for s in bench.law.samples} == {(30, False)}


@KINDS
def test_auto_starts_from_the_present_move_and_keeps_max_step(kind):
    bench = Bench(kind=kind, u={"max_step": 4})
    bench.register, bench.y = 70.0, 150.0
    orders = bench.run(3)
    assert bench.writes == [66, 62, 58] and orders.ack and orders.heartbeat


@pytest.mark.parametrize(("start", "end"), list(product(["shadow", "manual", "auto"], repeat=2)))
def test_transfers(start, end):
    bench = Bench(start, u={"max_step": 1})
    bench.run(3)
    bench.supervisor.request = end
    bench.writes.clear()
    bench.run(2)
    expected = [50, 50] if end != "shadow" else [] if start == "shadow" else [20]
    assert bench.writes == expected and bench.mode == end


def test_a_manual_move_is_ramped_to_and_counts_as_a_persons():
    bench = Bench("manual", u={"max_step": 4})
    bench.supervisor.manual_moves = np.array([60.0])
    bench.run(4)
    assert bench.writes == [54, 58, 60, 60] and not any(sample.ours for sample in bench.law.samples)


def test_fallback_comes_and_goes_with_the_law():
    bench = Bench(kind="dynamic")
    bench.law.fallback = True
    assert bench.scan().heartbeat and bench.mode == "fallback" and bench.kinds == ["fallback"]
    bench.law.fallback = False
    bench.scan()
    assert bench.mode == "auto"


@KINDS
@pytest.mark.parametrize("bad", [{"y": nan}, {"y": 401}, {"y": -inf}, {"d": nan}, {"d": -1}])
def test_a_bad_reading_holds_the_move_then_goes_safe_then_clears(kind, bad):
    bench = Bench(kind=kind)
    bench.run(3)
    bench.d, decided = 20.0, len(bench.law.situations)
    orders = bench.run(9, **bad)
    assert set(bench.writes) == {50} and orders.heartbeat and orders.ack and bench.mode == "auto"
    orders = bench.run(3, **bad, unanswered=True)
    assert bench.writes[-2:] == [50, 20] and not orders.heartbeat and orders.ack and bench.mode == "fault"
    assert len(bench.law.situations) == decided and len(bench.law.samples) <= decided
    bench.y = 110.0
    bench.scan()
    assert bench.mode == "auto" and bench.writes[-1] == 45
    assert {"bad-reading", "blind", "safe-values", "bad-reading-ended"} <= set(bench.kinds)


@KINDS
@pytest.mark.parametrize("reading", [{"y": 121}, {"y": 99}, {"d": 16}])
def test_a_trip_latches_until_reset(kind, reading):
    bench = Bench(kind=kind, y={"trip": [100, 120]}, d={"trip": [5, 15]})
    bench.run(3)
    learnt = len(bench.law.samples)
    orders = bench.scan(**reading)
    assert bench.writes[-1] == 20 and not orders.heartbeat and "trip limits" in bench.supervisor.trip
    bench.writes.clear()
    bench.run(5, y=110)
    assert bench.mode == "fault" and not bench.writes and len(bench.law.samples) == learnt
    bench.supervisor.reset()
    bench.scan(y=None if kind == "static" else 110)  # a line's last part was made at the safe value
    assert bench.mode == "auto" and bench.writes == [50]
    bench.scan(y=130)
    assert bench.mode == "fault"


def test_after_a_reset_no_late_result_of_the_safe_values_trips_again():
    bench = Bench(y={"trip": [80, 200]})
    bench.law.observe = bench.law.samples.append
    results = [110.0] * 3

    def scan(y=None):
        bench.scan(y=y or results[-3], result_age=3)
        results.append(bench.y)

    for y in (None, None, 300, None, None, None):
        scan(y)
    assert bench.mode == "fault" and results[-3:] == [50] * 3
    bench.supervisor.reset()
    for _ in range(3):
        scan()
    assert bench.mode == "auto" and results[-3:] == [110] * 3
    scan(50)
    assert bench.mode == "fault"


@pytest.mark.parametrize(("scale", "read"), [(1.0, float(np.float32(0.2))), (7.234e-6, 27648 * 7.234e-6)])
def test_a_reading_that_passes_a_limit_by_rounding_is_at_the_limit(scale, read):
    limits = [0.0, 0.2]
    setpoint = {"setpoint": 0.1, "setpoint_address": "x", "setpoint_range": limits, "scale": scale}
    bench = Bench(y={"range": [0, 1], "trip": limits} | setpoint, d={"range": limits, "scale": scale})
    bench.scan(y=read, d=read, setpoint=read)
    seen = bench.law.situations[-1]
    assert read > 0.2 and not bench.kinds and seen.disturbances[0] == seen.setpoints[0] == 0.2
    bench.scan(y=0.1, d=0.2001, setpoint=0.2001)
    assert bench.kinds == ["bad-setpoint", "bad-reading"]


@pytest.mark.parametrize(("trip", "trips"), [([0, 400], True), ([0, 390], False), ([20, 400], False)])
def test_a_reading_outside_its_range_trips_only_limits_that_nothing_else_could(trip, trips):
    bench = Bench(kind="dynamic", y={"trip": trip})
    bench.run(3)
    bench.run(3, y=420)
    assert bool(bench.supervisor.trip) == trips


def test_a_trip_that_the_device_tells_of_latches():
    bench = Bench()
    bench.run(3)
    bench.scan(tripped="the board saw y pass its limit")
    bench.run(3)
    assert bench.supervisor.trip == "the board saw y pass its limit" and bench.writes[-1] == 20


def test_readings_at_the_limits_are_good():
    bench = Bench(y={"trip": [100, 120]}, d={"trip": [0, 50]})
    for y, d in ((100, 0), (120, 50)):
        bench.scan(y=y, d=d)
    assert not bench.kinds


def test_a_dynamic_process_trips_between_triggers():
    bench = Bench(kind="dynamic", y={"trip": [100, 120]})
    bench.scan(advance=0, y=130)
    assert bench.writes == [20]


def test_hold_writes_nothing_on_a_trip():
    bench = Bench(y={"trip": [100, 120]}, u={"safe": "hold"})
    bench.scan()
    assert not bench.scan(y=130).heartbeat and bench.writes == [50]


def test_the_safe_values_go_out_again_after_a_lost_link():
    bench = Bench(y={"trip": [100, 120]})
    bench.run(2, y=130)
    bench.supervisor.lost()
    bench.run(2)
    assert bench.writes == [20, 20]


def test_writes_that_keep_failing_end_at_the_safe_values():
    bench = Bench()
    for _ in range(10):
        assert bench.mode == "auto"
        bench.supervisor.lost(writing=True)
    bench.run(2)
    assert bench.writes == [20, 50] and bench.mode == "auto"


def test_without_enable_it_tracks_the_actuator_and_never_trips():
    bench = Bench(u={"max_step": 2}, y={"trip": [100, 120]})
    bench.register = 80.0
    orders = bench.run(3, enabled=False, unanswered=True)
    assert not bench.writes and orders.heartbeat and not orders.ack and "not-enabled" in bench.kinds
    bench.scan(y=110)
    assert bench.writes == [78]


def test_leaving_auto_without_enable_writes_nothing_later():
    bench = Bench()
    bench.scan()
    bench.supervisor.request = "shadow"
    assert not bench.scan(enabled=False).heartbeat
    bench.scan()
    assert bench.writes == [50]


def test_the_request_is_brought_to_the_valve_before_the_first_heartbeat():
    bench = Bench(kind="dynamic", u={"readback": "x"})
    orders = bench.scan(periods=0, u=61)
    assert bench.writes == [61] and orders.heartbeat and not orders.ack
    assert bench.scan(periods=0).moves is None


@pytest.mark.parametrize(
    ("u", "writes"),
    [({}, [50]), ({"max_step": 5}, [20]), ({"safe": "hold"}, [50]), ({"safe": "hold", "max_step": 5}, [])],
)
@pytest.mark.parametrize("readback", [None, "x"])
def test_starting_from_a_position_outside_the_range(u, writes, readback):
    bench = Bench(u=u | {"readback": readback})
    orders = bench.scan(u=0)
    assert bench.writes == writes and orders.ack == orders.heartbeat == bool(writes)


def test_a_manual_move_does_not_outlast_the_plcs_taking_over():
    bench = Bench("manual")
    bench.supervisor.manual_moves = np.array([80.0])
    bench.scan()
    bench.register = 30.0
    bench.scan(enabled=False)
    bench.scan()
    assert bench.writes == [80, 30]


def test_max_step_holds_on_the_way_into_a_step_tests_bounds():
    bench = Bench("manual", u={"max_step": 2})
    bench.supervisor.limits.bounds = np.array([[30.0], [45.0]])
    bench.supervisor.script = lambda: np.array([10.0])
    bench.scan(enabled=False)
    bench.run(12)
    assert bench.writes[:3] == [48, 46, 44] and bench.writes[-1] == 30


def test_a_part_that_came_while_the_plc_was_stale_gets_its_own_move():
    bench = Bench()
    bench.scan(advance=1, alive=0)
    bench.run(3, advance=0, alive=0)
    assert not bench.scan(advance=1, alive=0, d=40, unanswered=True).ack
    assert bench.scan(advance=0, alive=1, d=40, unanswered=True).ack and bench.writes == [50, 35]


@pytest.mark.parametrize(("readback", "periods", "learnt"), [(None, 5, 2), (None, 6, 1), ("x", 6, 2)])
def test_a_part_whose_ack_was_late_is_learnt_only_with_a_readback(readback, periods, learnt):
    bench = Bench(u={"readback": readback})
    for late in (1, periods, 1):
        bench.scan(periods=late, advance=1, unanswered=True)
    assert len(bench.law.samples) == learnt


def test_the_first_part_after_an_outage_is_not_learnt_from():
    bench = Bench()
    bench.scan()
    bench.supervisor.lost()
    bench.run(3)
    assert [sample.number for sample in bench.law.samples] == [3]


def test_a_result_that_stays_at_zero_is_believed_in_the_end():
    bench = Bench(y={"trip": [100, 120]})
    bench.scan()
    bench.scan(advance=500, y=0)
    bench.run(9, y=0)
    assert bench.mode == "auto" and not bench.law.samples
    bench.scan(y=0)
    assert bench.mode == "fault"


def test_an_idle_line_keeps_the_heartbeat_and_moves_nothing():
    bench = Bench()
    orders = bench.run(100, advance=0, y=nan)
    assert orders.heartbeat and not orders.ack and not bench.writes and not bench.kinds


def test_a_plc_that_is_already_waiting_is_answered():
    bench = Bench()
    assert bench.scan(advance=0, unanswered=True).ack and bench.writes == [50]
    bench.scan(advance=1)
    assert not bench.law.samples  # that part may have been under way


def test_going_to_auto_answers_the_part_that_waits():
    bench = Bench("shadow")
    bench.scan(advance=1, d=20, unanswered=True)
    bench.supervisor.request = "auto"
    assert bench.scan(advance=0, unanswered=True).ack and bench.writes == [45]
    bench.scan(advance=1)
    assert not bench.law.samples


@pytest.mark.parametrize("first", [0, nan])
def test_a_line_that_has_made_nothing_has_no_result_yet(first):
    bench = Bench(y={"trip": [100, 120]})
    bench.scan(advance=1, y=first, d=20)
    assert bench.writes == [45] and not bench.kinds


def test_a_skipped_count_is_controlled_but_not_learnt_from():
    bench = Bench()
    bench.run(2, advance=1)
    bench.scan(advance=2, d=20)
    assert len(bench.law.samples) == 1 and bench.writes[-1] == 45 and "skipped-count" in bench.kinds
    bench.scan(advance=1)
    assert len(bench.law.samples) == 2


def test_a_restart_that_zeroes_the_registers_is_no_part():
    bench = Bench(y={"trip": [100, 120]}, u={"max_step": 5})
    bench.run(3, advance=1)
    bench.register = 0.0
    assert bench.scan(advance=65533, y=0, d=0).moves is None
    bench.scan(advance=1, y=0)
    bench.scan(advance=1, y=110)
    assert bench.writes[3:] == [20, 25] and bench.mode == "auto"


def test_late_results_meet_their_own_parts():
    bench = Bench()
    for d in (10, 12, 14):
        bench.scan(advance=1, d=d, y=nan, result_age=int(d / 2))  # still the same old part
    bench.scan(advance=1, y=111, result_age=2)
    bench.scan(advance=1, y=nan, result_age=3)
    bench.scan(advance=1, y=109, result_age=5)
    pairs = [(s.disturbances[0], s.manipulated[0], s.controlled[0]) for s in bench.law.samples]
    assert pairs == [(12, 49, 111), (10, 50, 109)] and not bench.kinds


def test_results_that_never_come_take_no_memory():
    bench = Bench()
    for age in range(1, 1100):
        bench.scan(advance=1, result_age=age)
    bench.scan(advance=1, result_age=1050)
    assert not bench.law.samples
    bench.scan(advance=1, result_age=900)
    assert len(bench.law.samples) == 1


@pytest.mark.parametrize("early", [False, True])
def test_the_plants_own_move_is_paired_with_its_part_whenever_it_shows(early):
    bench, random = Bench("shadow"), np.random.default_rng(0)
    moves, loads = random.uniform(30, 70, 40), random.uniform(0, 50, 40)
    for part in range(1, 40):
        shown = {
            "y": 2 * moves[part - 1] + loads[part - 1] + 25,
            "u": moves[part - (not early)],
            "d": loads[part],
        }
        bench.scan(advance=1, **shown)
        bench.scan(advance=0, **shown)
    assert len(bench.law.samples) > 30
    for sample in bench.law.samples:
        assert sample.controlled == pytest.approx(2 * sample.manipulated + sample.disturbances + 25)


def test_a_setpoint_from_the_plc_counts_only_within_its_bounds():
    bench = Bench(y={"setpoint_address": "x", "setpoint_range": [90, 130]})
    for setpoint in (120, 0, nan, 131):
        bench.scan(setpoint=setpoint)
    assert bench.writes == [55] * 4 and "bad-setpoint" in bench.kinds


def test_late_orders_are_dropped():
    bench = Bench()
    bench.scan(advance=1)
    bench.supervisor._due = True
    bench.supervisor.discard()
    assert bench.scan(advance=0).moves is None


def test_a_law_that_gives_nan_stops_the_loop():
    bench = Bench()
    bench.law.decide = lambda situation: Decision(np.array([nan]))
    with pytest.raises(Failure):
        bench.scan()


VALUES = st.none() | st.floats(0, 120) | st.floats()


@KINDS
@given(st.lists(st.tuples(VALUES, VALUES, st.integers(0, 2), st.booleans()), max_size=40))
def test_no_readings_make_a_move_leave_its_limits_or_poison_a_sample(kind, scans):
    bench = Bench(kind=kind, u={"max_step": 3})
    for y, d, advance, enabled in scans:
        bench.scan(y=y, d=d, advance=advance, enabled=enabled)
    for before, after in pairwise([50, *bench.writes]):
        assert 10 <= after <= 90 and (abs(after - before) <= 3 + 1e-9 or after == 20)
    for sample in bench.law.samples:
        assert 0 <= sample.controlled[0] <= 400 and 0 <= sample.disturbances[0] <= 50


def test_the_law_is_told_of_a_transfer_once():
    bench = Bench("shadow", kind="dynamic")
    bench.run(3)
    bench.supervisor.request = "auto"
    bench.run(4)
    assert [situation.transfer for situation in bench.law.situations] == [False] * 3 + [True] + [False] * 3


def test_the_alarm_of_a_lost_limit_ends_once_the_law_has_no_target():
    bench, moves, yes = Bench(kind="dynamic"), np.array([50.0]), np.array([True])
    target = Target(moves, np.array([110.0]), np.array([[0], [100]]), yes, yes, ~yes, np.array([yes, ~yes]))
    bench.law.decide = lambda situation: Decision(moves, target=target)
    bench.run(30)
    assert "limit-gives-way" in bench.supervisor.alarms.active
    bench.law.decide = lambda situation: Decision(moves)
    bench.run(30)
    assert "limit-gives-way" not in bench.supervisor.alarms.active


def test_an_actuator_in_manual_is_left_alone_and_taken_back_from_where_it_stands():
    bench = Bench(kind="dynamic", u={"max_step": 2})
    bench.run(3)
    bench.register, bench.sent = 54.0, []
    bench.run(3, held=np.array([True]))
    assert not bench.sent and "actuator-out" in bench.supervisor.alarms.active
    bench.scan()
    assert bench.sent == [52]


@pytest.mark.parametrize(("request_", "interrupted"), [("auto", False), ("manual", True), ("shadow", True)])
def test_a_program_is_interrupted_only_out_of_auto(request_, interrupted):
    bench, calls = Bench(request_, kind="dynamic"), []
    bench.supervisor.programmer.interrupt = lambda: calls.append(bench.now)
    bench.run(3)
    assert bool(calls) == interrupted


@pytest.mark.parametrize(("kind", "bad"), [("static", True), ("dynamic", False)])
def test_only_a_line_can_fall_too_far_behind_with_its_results(kind, bad):
    bench = Bench(kind=kind)
    bench.run(2, result_age=1001)
    assert ("no result" in bench.supervisor.bad_tags.get("y", "")) == bad


class Forecaster:
    """Holds its move, and expects its three CVs at `estimate`."""

    ready, estimate = True, 50.0

    def observe(self, sample):
        pass

    def decide(self, situation):
        return Decision(situation.applied, estimates=np.full(3, self.estimate))


@pytest.mark.parametrize("failed", ["y", "z"])
def test_only_a_spare_sensor_is_replaced_by_its_estimate_and_trips_by_it(failed):
    tag = {"range": [0, 400], "setpoint": 50, "trip": [0, 100]}
    spare = tag | {"required": False}
    plant = plant_of("dynamic", controlled={"y": tag, "z": spare, "w": spare})
    law, alarms, move = Forecaster(), Alarms(), np.array([50.0])
    pipeline = Pipeline(plant, law, (), alarms)

    def step(number):
        values = [nan if name == failed else 50.0 for name in plant.controlled]
        mvs = Mvs(move, move, move, True, {})
        return pipeline.step(number, number, [*values, 10.0], number, mvs, plant.setpoints, "auto").mode

    assert step(0) == "auto"
    told = {event.kind: event.message for event in alarms.take()}
    assert list(told) == ["sensor-out" if failed == "z" else "bad-reading"]
    assert f"{failed} has no valid value" in told.popitem()[1]
    law.estimate = 120.0
    assert step(1) == ("fault" if failed == "z" else "auto")
    assert failed == "y" or pipeline.trip.startswith("z ")
