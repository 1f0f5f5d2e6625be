"""What goes over the wire, seen from the side of libmodbus."""

import struct
import subprocess
from contextlib import closing

import pytest

from nnedge.io.port import PortError
from tests.io import servers


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with servers.modbus_tcp(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def port(rig):
    with closing(rig.port()) as port:
        port.open()
        rig.wire.requests.clear()
        yield port
    rig.wire.intercept = lambda request: None


def asked(rig):
    return [struct.unpack(">BHH", request[7:12]) for request in rig.wire.requests]


def reply(request, body):
    return request[:4] + (1 + len(body)).to_bytes(2) + request[6:7] + body


def test_neighbours_share_a_request_and_gaps_are_left_alone(rig, port):
    port.read(["holding:2:int16", "holding:0:float32", "holding:4:int16", "input:3:int16", "discrete:1"])
    assert sorted(asked(rig)) == [(2, 1, 1), (3, 0, 3), (3, 4, 1), (4, 3, 1)]
    rig.wire.requests.clear()
    port.write({"holding:2:int16": 1, "holding:0:float32": 2, "holding:4:int16": 3, "coil:0": 1, "coil:1": 0})
    assert sorted(asked(rig)) == [(15, 0, 2), (16, 0, 3), (16, 4, 1)]


def test_long_runs_split_between_values(rig, port):
    values = {f"holding:{2 * i}:float32": i / 2 for i in range(140)}
    port.write(values)
    assert asked(rig) == [(16, 0, 122), (16, 122, 122), (16, 244, 36)]
    assert port.read([address.replace("holding", "input") for address in values]) == list(values.values())


def test_mbpoll_reads_what_we_wrote(rig, port):
    port.write({"holding:0:float32:CDAB": 620.25})
    command = ["mbpoll", "-1", "-0", "-r", "0", "-t", "4:float", "-o", "10", "-p", str(rig.wire.port)]
    assert "620.25" in subprocess.run([*command, "127.0.0.1"], capture_output=True, text=True).stdout


def test_a_device_without_function_16_gets_single_writes_that_tear_nothing(rig, port):
    rig.wire.intercept = lambda request: reply(request, b"\x90\x01") if request[7] == 16 else None
    port.write({"holding:20:int16": -5, "holding:21:uint16": 7})
    assert port.read(["holding:20:int16", "holding:21:uint16"]) == [-5, 7]
    with pytest.raises(PortError, match="refused to write holding:20 to 21"):
        port.write({"holding:20:float32": 1.5})


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: reply(b"\x77\x77" + request[2:], b"\x03\x04\0\0\0\0"),
        lambda request: reply(request, b"\x03\x02\0\0"),
        lambda request: reply(request, b"\x04\x04\0\0\0\0"),
        lambda request: reply(request, b"\x63\x04\0\0\0\0"),
        lambda request: b"HTTP/1.1 400 Bad Request\r\n" * 20,
    ],
    ids=["number", "length", "function", "unknown function", "not Modbus"],
)
def test_an_answer_to_something_else_is_an_error(rig, port, answer):
    rig.wire.intercept = answer
    with pytest.raises(PortError, match=r"another request|not Modbus"):
        port.read(["holding:0:float32"])
