"""Benchmark: reading a block of floats from libmodbus on loopback. Needs tools/install_rigs.sh modbus."""

import socket
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pymodbus.client import ModbusTcpClient

from nnedge.config.io import Io
from nnedge.io.drivers import make_port
from tools.bench.peers import peer
from tools.bench.timing import calls, compare, duration, race
from tools.faults.libmodbus import free_port, serving


def _by_pymodbus(client: Any, count: int) -> Any:
    registers = client.read_holding_registers(0, count=2 * count).registers
    return client.convert_from_registers(registers, client.DATATYPE.FLOAT32)


def _by_pymodbustcp(client: Any, utils: Any, count: int) -> list[float]:
    registers = client.read_holding_registers(0, 2 * count)
    return [utils.decode_ieee(bits) for bits in utils.word_list_to_long(registers)]


def main() -> None:
    number = free_port()
    port = make_port(Io(url=f"modbus-tcp://127.0.0.1:{number}"), {})
    heavy = ModbusTcpClient("127.0.0.1", port=number)
    light = peer("pyModbusTCP.client").ModbusClient("127.0.0.1", number)
    with TemporaryDirectory() as folder, serving(Path(folder), "tcp", number), closing(port), heavy:
        port.open()
        with socket.create_connection(("127.0.0.1", number)) as bare:
            request = bytes.fromhex("0001 0000 0006 01 03 0000 000e")
            floor = race(
                {"bare": calls("bare.send(request); bare.recv(99)", bare=bare, request=request)}, 2.0
            )
        print(f"a bare round trip, with no time-out, checks or decoding: {duration(floor['bare'])}")
        for count in (7, 60):
            values = {f"holding:{2 * i}:float32": i / 4 for i in range(count)}
            port.write(values)
            readers = {
                "nnedge": partial(port.read, list(values)),
                "pymodbus": partial(_by_pymodbus, heavy, count),
                "pyModbusTCP": partial(_by_pymodbustcp, light, peer("pyModbusTCP.utils"), count),
            }
            assert all(read() == list(values.values()) for read in readers.values())
            seconds = race({name: calls(read) for name, read in readers.items()}, 2.0)
            ours = seconds.pop("nnedge")
            for name, theirs in seconds.items():
                compare(f"read {count} floats over Modbus TCP", ours, name, theirs, 2)


if __name__ == "__main__":
    main()
