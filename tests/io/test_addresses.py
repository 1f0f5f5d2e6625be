"""URLs and addresses as people type them."""

import struct
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io.drivers import make_port
from nnedge.io.modbus.address import ORDERS, TYPES, locate
from nnedge.io.place import Place, neighbours
from nnedge.io.port import PortError
from nnedge.io.raw import fitted

TCP, S7, UA, LOGIX = (f"{scheme}://127.0.0.1" for scheme in ("modbus-tcp", "s7", "opc.tcp", "logix"))
TEXT = "serial:///nowhere"
READING, MOVE, READBACK = "controlled.Ts.address", "manipulated.Qy.address", "manipulated.Qy.readback"


@pytest.mark.parametrize(
    ("address", "value", "registers"),
    [
        ("holding:0:float32", 123456.0, "47f12000"),
        ("holding:0:float32:CDAB", 123456.0, "200047f1"),
        ("holding:0:float32:BADC", 123456.0, "f1470020"),
        (" Holding : 0 : FLOAT32 : dcba ", 123456.0, "0020f147"),
        ("input:0:int16", -2, "fffe"),
        ("input:0:uint16:BA", 0x1234, "3412"),
        ("input:0:int32:CDAB", -2, "fffeffff"),
        ("input:0:uint64:GHEFCDAB", 0x0001020304050607, "0607040502030001"),
        ("input:0:float64", 1.5, "3ff8000000000000"),
    ],
)
def test_byte_orders(address, value, registers):
    words = [word for (word,) in struct.iter_unpack(">H", bytes.fromhex(registers))]
    assert locate(address).decode(words) == value
    assert list(locate(address).encode(value)) == words


@settings(max_examples=300)
@given(st.sampled_from(TYPES), st.sampled_from(ORDERS), st.floats() | st.integers(-(2**65), 2**65).map(float))
def test_a_value_is_kept_or_refused_but_never_wrapped(kind, order, value):
    place = locate(f"holding:0:{kind}:{order}")
    with suppress(PortError):
        back = place.decode(place.encode(fitted(value, place.dtype, "here")))
        assert np.isfinite(back)
        assert back == (np.float32(value) if kind == "float32" else value)


@given(st.lists(st.builds(Place, st.sampled_from("ab"), st.integers(0, 30), st.integers(1, 4))))
def test_runs_cover_their_places_and_no_gap(places):
    runs = neighbours(places, 8)
    assert sum(len(members) for _, members in runs) == len(places)
    for run, members in runs:
        assert run.size <= 8
        wanted = {(place.area, cell) for place in members for cell in range(place.start, place.end)}
        assert wanted == {(run.area, cell) for cell in range(run.start, run.end)}


@pytest.mark.parametrize(
    ("url", "addresses", "message"),
    [
        ("192.168.0.1", {}, "io.url: unknown protocol"),
        ("modbus://127.0.0.1", {}, "did you mean modbus-"),
        ("modbus-tcp://", {}, "HOST:PORT"),
        (TCP + ":70000", {}, "HOST:PORT"),
        (TCP + "/1", {}, "HOST:PORT"),
        (TCP + "?units=1", {}, "did you mean 'unit'"),
        (TCP + "?unit=256", {}, "from 0 to 255"),
        (TCP + "?unit=1&unit=2", {}, "twice"),
        ("modbus-rtu://dev/ttyUSB0", {}, "modbus-rtu:///dev/ttyUSB0"),
        ("modbus-rtu:///nowhere?unit=0", {}, "from 1 to 247"),
        ("modbus-rtu:///nowhere?parity=x", {}, "choose from"),
        (TCP, {READING: "40001"}, "controlled.Ts.address = '40001': write table:offset:type"),
        (TCP, {READING: "holding:0"}, "needs a type"),
        (TCP, {READING: "holding:0:float"}, "did you mean 'float"),
        (TCP, {READING: "holding:-1:int16"}, "whole number"),
        (TCP, {READING: "holding:65535:float32"}, "past offset 65535"),
        (TCP, {READING: "holding:0:float32:BA"}, "order is one of"),
        (TCP, {READING: "coil:0:int16"}, "no type"),
        (TCP, {MOVE: "input:0:int16"}, "manipulated.Qy.address .* only be read"),
        (TCP, {"io.ack": "discrete:0"}, "io.ack .* only be read"),
        (TCP, {READING: "holding:0:float32", MOVE: "holding:1:float32"}, "Qy.address .* overlaps .*Ts"),
        (TCP, {"io.trigger": "holding:5:uint16", "io.ack": "holding:5:uint16"}, "io.ack .* overlaps"),
        (TCP, {MOVE: "holding:0:float32", READBACK: "holding:1:float32"}, "overlaps"),
        (S7, {READING: "DB1.DBD0"}, "place:type"),
        (S7, {READING: "DB1.DBD0:REAL[2]"}, "place:type"),
        (S7, {READING: "DB1.DBX0.9:BOOL"}, "place:type"),
        (S7, {MOVE: "DB1.DBW0:REAL"}, "a REAL goes with D"),
        (S7, {MOVE: "db1.dbd0:int"}, "goes with W"),
        (S7, {MOVE: "%MB20:INT"}, "goes with W"),
        (S7, {MOVE: "DB1.DBX4.0:REAL"}, "goes with D"),
        (S7, {MOVE: "DB1.DBD4:BOOL"}, "goes with X"),
        (S7, {MOVE: "IW64:INT"}, "only be read"),
        (S7, {MOVE: "DB1.DBD0:REAL", "io.enable": "DB1.DBX3.7:BOOL"}, "overlaps"),
        (UA, {READING: "Flow"}, "node id"),
        (UA, {MOVE: "ns=2;i=5", READING: "i=5;ns=2"}, "overlaps"),
        (f"{TCP}#unit=2", {}, "would be ignored"),
        (LOGIX, {READING: "N7:0/3"}, "tag's name"),
        (LOGIX, {MOVE: "flags", "io.enable": "Flags.3"}, "overlaps"),
        (TEXT, {MOVE: "Q1", READBACK: "R1"}, "where the value goes"),
        (TEXT, {MOVE: "Q1 {}"}, "readback"),
        (TEXT, {READING: "Q1 {}"}, "is a command"),
        (TEXT, {READING: "T1\nQ1 100"}, "one line"),
        (TEXT, {READING: "T1 -> OK"}, "one {}"),
    ],
)
def test_mistakes_are_named(url, addresses, message):
    with pytest.raises(InputError, match=message):
        make_port(Io(url=url), addresses)


def test_a_password_in_the_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="login") as refusal:
        make_port(Io(url="opc.tcp://anna:secret@127.0.0.1"), {})
    assert "secret" not in str(refusal.value)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "nnedge.io.logix", raising=False)
    monkeypatch.setitem(sys.modules, "pylogix", None)
    with pytest.raises(InputError, match=r"pip install 'nnedge\[logix\]'"):
        make_port(Io(url=LOGIX), {})
