from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnedge.config import Manipulated, Plant
from nnedge.errors import InputError
from nnedge.io.board import BoardPort
from nnedge.io.layout import ports_of
from nnedge.io.link import Link
from nnedge.io.port import PortError
from nnedge.io.raw import of_move
from nnedge.records import Orders
from nnedge.sim.server import Server
from tests.io import servers

TRIGGER, ACK, BEAT = "holding:10:uint16", "holding:11:int16", "holding:12:uint16"
MOVE = "holding:2:int16"


@pytest.fixture
def server():
    server = Server(0, 20, 1, lambda: None)
    server.start()
    yield server
    server.stop()


def link_to(server, u=None, **io):
    plant = {
        "process": {"kind": "static", "period": 1},
        "controlled": {
            "y": {"range": [0, 99], "setpoint": 5, "address": "holding:0:int16", "scale": 0.1, "offset": 2}
        },
        "manipulated": {"u": {"range": [0, 10], "safe": 0, "address": MOVE, "scale": 0.1} | (u or {})},
        "io": {
            "url": f"modbus-tcp://127.0.0.1:{server.port}",
            "timeout": 30,
            "trigger": TRIGGER,
            "ack": ACK,
            **io,
        },
    }
    return Link(Plant.model_validate(plant))


def test_values_are_scaled_both_ways(server):
    server["holding:0:int16"] = 123
    link = link_to(server, heartbeat=BEAT)
    assert link.read().controlled[0] == pytest.approx(14.3)
    assert link.write(Orders(np.array([4.26]), heartbeat=True))[0] == pytest.approx(4.3)
    assert (server[MOVE], server[BEAT]) == (43, 1)


def test_the_trigger_wraps_and_the_ack_follows_it_in_its_own_type(server):
    link, seen = link_to(server, result_part="holding:13:uint16"), []
    server["holding:13:uint16"] = 65533
    for count in (65534, 65535, 0, 0, 3):
        server[TRIGGER] = count
        reading = link.read()
        seen.append((reading.advance, reading.unanswered, reading.result_age))
        link.write(Orders(ack=True))
        assert server[ACK] % 65536 == count
    assert seen == [(0, True, 1), (1, True, 2), (1, True, 3), (0, False, 3), (3, True, 6)]


def test_tags_that_changed_under_the_read_are_read_again(server):
    link = link_to(server)
    link.read()
    port = link._devices[0]._port
    read, parts = port.read, iter([2])

    def read_while_the_plc_moves_on(addresses):
        values = read(addresses)
        if addresses == [TRIGGER] and (part := next(parts, None)):
            server[TRIGGER] = server["holding:0:int16"] = part
        return values

    server[TRIGGER], port.read = 1, read_while_the_plc_moves_on
    reading = link.read()
    assert (reading.advance, reading.controlled[0]) == (2, pytest.approx(2.2))


@pytest.mark.parametrize("u", [{"range": [0, 4000]}, {"max_step": 0.05}])
def test_a_register_that_cannot_hold_the_moves_is_refused(server, u):
    with pytest.raises(InputError, match=r"manipulated\.u"):
        link_to(server, u).read()


def test_the_call_after_a_failure_reconnects():
    first = Server(0, 20, 1, lambda: None)
    first.start()
    link, port = link_to(first), first.port
    link.read()
    first.stop()
    with pytest.raises(PortError):
        link.read()
    second = Server(port, 20, 1, lambda: None)
    second.start()
    assert link.read().advance == 0
    second.stop()


@given(
    st.sampled_from(["int16", "int32", "float32", "float64"]),
    st.sampled_from([0.01, 0.1, 1 / 3, -0.25]),
    st.lists(st.floats(-50, 50), min_size=2, max_size=10),
)
def test_rounding_never_leaves_the_range_or_exceeds_max_step(kind, scale, wishes):
    tag = Manipulated(range=(0.1, 20.3), safe=1, scale=scale, offset=0.7)
    moves = [0.7]
    for wish in wishes:
        low, high = max(0.1, moves[-1] - 1.17), min(20.3, moves[-1] + 1.17)
        moves.append(
            float(np.dtype(kind).type(of_move(tag, np.dtype(kind), wish, (low, high)))) * scale + 0.7
        )
    for before, after in pairwise(moves):
        assert 0.1 - 1e-12 <= after <= 20.3 + 1e-12 and abs(after - before) <= 1.17 + 1e-12


@pytest.mark.parametrize("kind", ["int16", "float32"])
@pytest.mark.parametrize("end", [0.15, 20.35])
def test_the_range_holds_where_the_window_has_no_room(kind, end):
    tag = Manipulated(range=(0.15, 20.35), safe=1, scale=0.1 if kind == "int16" else 1)
    written = of_move(tag, np.dtype(kind), end, (end, end)) * tag.scale
    assert 0.15 <= written <= 20.35
    assert written == pytest.approx(end, abs=0.1)


def plant_on(url, reading, moves, **io):
    return Plant.model_validate(
        {
            "process": {"kind": "static", "period": 1},
            "controlled": {"y": {"range": [0, 99], "setpoint": 5, "address": reading}},
            "manipulated": {
                f"u{n}": {"range": [0, 10], "safe": 0, "address": at} for n, at in enumerate(moves)
            },
            "io": {"url": url, **io},
        }
    )


@pytest.mark.parametrize("url", ["board:///nowhere", " Board:///nowhere "])
def test_a_board_is_a_board_however_its_url_is_typed(url):
    plant = plant_on(url, "analog:A0", ["pwm:9"])
    assert isinstance(ports_of(plant)["io"], BoardPort)
    assert (plant.io.is_plc, plant.io.is_serial) == (False, True)


def test_only_the_heartbeat_may_be_none(server):
    link_to(server, heartbeat="none").write(Orders(heartbeat=True))
    for key, wrong in (("readback", {"u": {"readback": "none"}}), ("enable", {"enable": "none"})):
        with pytest.raises(InputError, match=f"{key} = 'none'"):
            link_to(server, **wrong)


def test_an_echo_is_told_once(tmp_path):
    with (
        servers.modbus_rtu(tmp_path) as rig,
        closing(Link(plant_on(rig.url, TRIGGER, [MOVE], timeout=10))) as link,
    ):
        told = []
        for rig.wire.echoes in (False, True, True):
            link.read()
            told.append([event.kind for event in link.take_events()])
    assert told == [[], ["serial-echo"], []]


def test_safe_values_on_a_silent_link_cost_no_time_out_for_each_output(tmp_path):
    moves = [f"holding:{20 + n}:int16" for n in range(8)]
    with servers.modbus_tcp(tmp_path) as rig:
        rig.wire.flowing.clear()
        with pytest.raises(PortError):
            Link(plant_on(rig.url, TRIGGER, moves, timeout=0.1)).write(Orders(np.zeros(8)))
        assert len(rig.wire.requests) <= 2
