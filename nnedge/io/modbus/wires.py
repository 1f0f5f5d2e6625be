"""One request and its reply, over TCP or a serial line. A wire that fails closes itself."""

import socket
import time
from typing import Protocol

from pymodbus import ModbusException, ModbusPdu
from pymodbus.framer.base import FramerRTU, FramerSocket
from pymodbus.pdu.data_message import PDUreadHoldingRegisters, PDUreadInputRegisters

from nnedge.io import tcp
from nnedge.io.place import Place
from nnedge.io.port import PortError
from nnedge.io.serial_line import SerialLine

_LONGEST_FRAME = 260


class Wire(Protocol):
    name: str

    def open(self) -> None: ...

    def exchange(self, request: ModbusPdu) -> ModbusPdu:
        """The reply to this very request, which may be an exception code."""

    def close(self) -> None: ...


def _expected(request: ModbusPdu) -> tuple[bytes, int]:
    """How the reply begins, and its length without framing."""
    if request.function_code > 4:
        return request.to_bytes()[:6], 6
    size = 2 * request.count if request.function_code > 2 else (request.count + 7) // 8
    return request.preamble() + bytes([size]), 3 + size


class Tcp:
    """A late reply dies with its connection, and every reply must bear its request's number."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self.name = f"{host}:{port}"
        self._server = host, port
        self._timeout = timeout
        self._framer = FramerSocket(False, None)
        self._socket: socket.socket | None = None
        self._number = 0

    def open(self) -> None:
        self.close()
        try:
            self._socket = socket.create_connection(self._server, self._timeout)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            raise self._failure(f"cannot connect: {error.strerror or error}") from None

    def exchange(self, request: ModbusPdu) -> ModbusPdu:
        request.transaction_id = self._number = self._framer.next_transaction_id(self._number)
        try:
            reply, frame = self._converse(request)
        except TimeoutError:
            raise self._failure(f"no answer within {self._timeout:g} s") from None
        except OSError as error:
            raise self._failure(str(error.strerror or error)) from None
        except ModbusException:
            raise self._failure("the answer is not Modbus") from None
        # Some servers do not copy the unit into the reply, so it is left out of the comparison.
        answers = frame[7:].startswith((_expected(request)[0][1:], bytes([request.function_code | 0x80])))
        if reply.transaction_id != self._number or not answers:
            raise self._failure("the answer belongs to another request")
        return reply

    def _converse(self, request: ModbusPdu) -> tuple[ModbusPdu, bytes]:
        if not self._socket:
            raise OSError("not connected")
        deadline = time.monotonic() + self._timeout
        self._socket.settimeout(self._timeout)
        self._socket.sendall(self._framer.buildFrame(request))
        received = b""
        while len(received) <= _LONGEST_FRAME:
            received += tcp.receive(self._socket, deadline)
            if reply := self._framer.handleFrame(received, 0, 0)[1]:
                return reply, received
        raise OSError("the answer is not Modbus")

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _failure(self, problem: str) -> PortError:
        tcp.discard_unsent(self._socket)
        self.close()
        return PortError(f"{self.name}: {problem}")


class Rtu:
    """RTU replies bear no number, so after a lost one the line must be brought back into step.

    Opening repeats a marker, a read of a length that no real request has had, until it is answered.
    A device answers in order, so by then any late reply has come and gone.
    """

    def __init__(self, line: SerialLine, unit: int, register: Place) -> None:
        self.name = line.name
        self._line = line
        self._unit = unit
        self._register = register
        self._framer = FramerRTU(False, None)
        self._lengths: set[int] = set()
        self._echoes = False

    def open(self) -> None:
        read = PDUreadInputRegisters if self._register.area == "input" else PDUreadHoldingRegisters
        length = min(set(range(1, 126)) - self._lengths, default=125)
        marker = read(True, self._unit, address=self._register.start, count=length)
        self._echoes = False
        self._line.open(lambda: self._converse(marker) is not None)

    def exchange(self, request: ModbusPdu) -> ModbusPdu:
        if request.function_code in (3, 4):
            self._lengths.add(request.count)
        if reply := self._converse(request):
            return reply
        raise self._line.failure(f"no sound answer within {self._line.timeout:g} s")

    def _converse(self, request: ModbusPdu) -> ModbusPdu | None:
        sent = self._framer.buildFrame(request)
        shapes = _expected(request), (bytes([self._unit, request.function_code | 0x80]), 3)
        time.sleep(max(3.5 * self._line.character_time, 0.00175))  # the silence that parts two frames
        self._line.send(sent)
        received = b""
        for data in self._line.arrivals(self._line.timeout):
            received = received[-2 * _LONGEST_FRAME :] + data
            # Some RS-485 adapters echo. A read tells us so; a write's echo can look just like its reply.
            self._echoes |= request.function_code <= 4 and received.find(sent) in range(8)
            answer = received.partition(sent)[2] if self._echoes else received
            for head, size in shapes:
                if frame := _find_frame(answer, head, size):
                    return self._framer.handleFrame(frame, 0, 0)[1]
        return None

    def close(self) -> None:
        self._line.close()


def _find_frame(data: bytes, head: bytes, size: int) -> bytes | None:
    """A frame of the right shape and checksum, amid any noise."""
    start = -1
    while 0 <= (start := data.find(head, start + 1)) <= len(data) - size - 2:
        frame = data[start : start + size + 2]
        if FramerRTU.check_CRC(frame[:size], int.from_bytes(frame[size:])):
            return frame
    return None
