import itertools
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from nnedge.config.io import Io
from nnedge.io.drivers import make_port
from nnedge.io.layout import require_time_outs
from nnedge.io.port import PortError, Refusal
from nnedge.io.text import locate
from tests.io import servers
from tests.io.plants import linked, moves, plant


@contextmanager
def talking_to(folder, answer, timeout=1.5):
    with servers.instrument(folder, answer) as cable:
        addresses = {"controlled.a.address": "A?", "controlled.b.address": "B?"}
        with closing(make_port(Io(url=f"serial://{cable.path}", timeout=timeout), addresses)) as port:
            port.open()
            yield port, cable


def test_forms_of_answer_and_command(tmp_path):
    answers = {
        "A?": "+1.50E+01",
        "B?": "Ready\r\n -.5 ",
        "T?": "T = 23.5 °C",
        "SET 0.00001": "OK",
        "N 7": "ERR",
    }
    with talking_to(tmp_path, answers.get) as (port, cable):
        assert port.read(["A?", "B?", "T? -> T ={} °C"]) == [15, -0.5, 23.5]
        cable.requests.clear()
        port.write({"VOLT {} ->": 12.0, "SET {} -> OK": 1e-5})
        assert b"".join(cable.requests) == b"VOLT 12\r\nSET 0.00001\r\n"
        with pytest.raises(PortError, match="N 7 was not confirmed: it said 'ERR'"):
            port.write({"N {int}": 7})


@pytest.mark.parametrize("echoes", [False, True])
def test_an_instrument_may_confirm_a_command_by_repeating_it(tmp_path, echoes):
    with talking_to(tmp_path, lambda line: {"A?": "1"}.get(line, line), timeout=10) as (port, cable):
        cable.echoes = echoes
        for value in (1.5e-9, 33.123456789012):
            assert port.read(["A?"]) == [1]
            port.write({"I {} -> I {}": value})
        assert b"".join(cable.requests).endswith(b"I 0.0000000015\r\nA?\r\nI 33.12345679\r\n")
        assert port.echoes() == echoes


def test_reading_a_command_sends_nothing(tmp_path):
    with talking_to(tmp_path, lambda line: "1") as (port, cable):
        cable.requests.clear()
        assert math.isnan(port.read(["Q1 {}"])[0])
        assert not cable.requests


@pytest.mark.parametrize("answer", ["OVER", "2#3.5", "23,5", "1_0", "x" * 300 + "5", "9" * 300])
def test_a_broken_sensor_is_a_bad_reading_and_spares_the_link(tmp_path, answer):
    with talking_to(tmp_path, {"A?": answer, "B?": "2"}.get, timeout=0.8) as (port, _):
        bad, good = port.read(["A?", "B?"])
        assert math.isnan(bad)
        assert good == 2


def test_opening_waits_for_an_arduino_to_boot(tmp_path):
    unheard = iter([None, None])
    with talking_to(tmp_path, lambda line: next(unheard, "4"), timeout=0.8) as (port, cable):
        assert b"".join(cable.requests).count(b"?") >= 4
        assert port.read(["A?"]) == [4]


def test_a_slow_instrument_with_a_backlog_stays_in_step(tmp_path):
    def slowly(line):
        time.sleep(0.15)
        return {"A?": "1", "B?": "2"}[line]

    with talking_to(tmp_path, slowly, timeout=1.0) as (port, cable):
        cable.flowing.clear()
        with pytest.raises(PortError):
            port.read(["A?"])
        port.close()
        threading.Timer(0.05, cable.flowing.set).start()
        port.open()
        assert port.read(["B?", "A?"]) == [2, 1]


def test_a_port_that_is_taken_or_absent_says_so(tmp_path):
    with talking_to(tmp_path, lambda line: "1") as (_, cable):
        for path, cause in ((cable.path, "another program"), (tmp_path / "absent", "absent: No such file")):
            with pytest.raises(PortError, match=cause):
                make_port(Io(url=f"serial://{path}"), {}).open()


@pytest.mark.parametrize(
    ("reply", "forms", "values"),
    [
        ("1.5,-2e1, 3", ["{},{_},{_}", "{_},{},{_}", "{_},{_},{}"], [1.5, -20, 3]),
        ("12  34\t56", ["{} {_} {_}", "{_} {} {_}", "{_} {_} {}"], [12, 34, 56]),
        ("T=21.5C;H=40%", ["T={}C;H={_}%", "T={_}C;H={}%"], [21.5, 40]),
        ("OVER,7", ["{_},{}"], [7]),
    ],
)
def test_the_numbers_of_one_reply_come_from_one_question(tmp_path, reply, forms, values):
    with talking_to(tmp_path, {"A?": "1", "B?": "2", "ALL?": reply}.get, timeout=10) as (port, cable):
        assert port.read([f"ALL? -> {form}" for form in forms]) == values
        assert b"".join(cable.requests).count(b"ALL?") == 1


@pytest.mark.parametrize("reply", [b"1,2,3", b"1", b"1 2", b"1,"])
def test_a_reply_with_other_fields_than_stated_is_no_answer(reply):
    assert not locate("ALL? -> {_},{}").match(reply)


def test_a_complaint_is_not_waited_out(tmp_path):
    """With this time-out, the test would itself time out if any wait were for it."""
    errors = itertools.count()
    answers = {"A?": "1", "B?": "2", "Q 0": "0"}
    with talking_to(tmp_path, lambda line: answers.get(line, f"ERR {next(errors)}"), 3600) as (port, cable):
        del answers["A?"]
        for _ in range(3):
            cable.requests.clear()
            assert port.read(["A?", "B?"]) == pytest.approx([math.nan, 2], nan_ok=True)
        assert b"".join(cable.requests).split() == [b"A?", b"B?"]
        assert port.doubt("A?").startswith("it said 'ERR ")
        with pytest.raises(Refusal, match="not confirmed"):
            port.write({"Q {}": 101})
        port.write({"Q {}": 0})
        answers["A?"] = "5"
        assert port.read(["A?"]) == [5]


def test_a_lone_instrument_with_no_time_out_is_warned_of_once_it_is_moved(tmp_path):
    with servers.tclab(tmp_path) as rig:
        tables = rig.url, {"y": "T1"}, {"u": {"address": "Q1 {}", "readback": "R1"}}
        require_time_outs(plant(*tables))
        with linked(*tables) as link:
            link.read()
            assert not link.take_events()
            link.write(moves(5))
            assert [event.kind for event in link.take_events()] == ["no-time-out"]


def test_chatter_before_a_slow_answer_shifts_no_value(tmp_path):
    def readings(delay):
        def answer(line):
            if line == "B?":
                yield "Measuring"
                time.sleep(delay / 1000)
            yield {"A?": "1", "B?": "2"}[line]

        (folder := tmp_path / str(delay)).mkdir()
        with talking_to(folder, answer, timeout=10) as (port, _):
            return [port.read(["B?", "A?"]) for _ in range(3)]

    delays = range(50, 200, 5)  # where an answer falls among the questions is a race
    with ThreadPoolExecutor(len(delays)) as pool:
        assert list(pool.map(readings, delays)) == [[[2, 1]] * 3] * len(delays)
