"""Serial devices that front the simulated PLC, so that one plant serves every kind of link."""

import socket
from contextlib import closing, suppress

from pymodbus import ModbusException
from pymodbus.framer.base import FramerRTU, FramerSocket

from nnedge.config.io import Io
from nnedge.io.drivers import make_port
from nnedge.io.port import PortError


def serve_rtu(line: socket.socket, plc_port: int) -> None:
    requests, replies = FramerRTU(True, None), FramerSocket(False, None)
    with line, socket.create_connection(("127.0.0.1", plc_port)) as plc, suppress(OSError):
        while data := line.recv(4096):
            with suppress(ModbusException):
                if request := requests.handleFrame(data, 0, 0)[1]:
                    plc.sendall(replies.buildFrame(request))
                    if reply := replies.handleFrame(plc.recv(4096), 0, 0)[1]:
                        line.sendall(requests.buildFrame(reply))


def serve_text(line: socket.socket, plc_port: int) -> None:
    """`ADDRESS` reads, and `ADDRESS VALUE` writes."""
    plc = make_port(Io(url=f"modbus-tcp://127.0.0.1:{plc_port}", timeout=30), {})
    with line, closing(plc), suppress(OSError, PortError):
        plc.open()
        for request in line.makefile("r"):
            address, *value = request.split()
            if value:
                plc.write({address: float(value[0])})
            line.sendall(f"{plc.read([address])[0]}\r\n".encode())
