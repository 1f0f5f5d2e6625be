"""One request and its reply, over TCP or a serial line. A wire that fails closes itself.

pymodbus builds every request, frame and checksum. The waiting is ours, since in pymodbus 3.17:

- The serial client times out by the wall clock, must be told beforehand of an echo, and takes a late
  reply for the next request's if both have the same function.
- The TCP client passes each request to another thread, cannot say why it failed to connect, and closes
  a dead connection politely, so that the system may still deliver an old move.
- The framers take transaction 0 as anybody's reply, and do not compare its length or address with the
  request's. Decoding 60 floats also takes them twice as long as our whole read.
"""

import socket
import time
from typing import Protocol

from pymodbus import ModbusPdu
from pymodbus.framer.base import FramerRTU, FramerSocket
from pymodbus.pdu import PDUexception
from pymodbus.pdu.data_message import PDUreadHoldingRegisters, PDUreadInputRegisters

from nnedge.config.io import Io
from nnedge.io import tcp
from nnedge.io.line import Line
from nnedge.io.modbus.quirks import Quirks
from nnedge.io.place import Place
from nnedge.io.port import PortError, Silence

_LONGEST_FRAME = 260
_TCP_HEADER = 6  # two bytes each: the request's number, 0, and the length of the rest
_BIT_READS, _REGISTER_READS = (1, 2), (3, 4)  # functions


class Request:
    """A message, and how each of its two possible replies begins and how long it is."""

    def __init__(self, pdu: ModbusPdu) -> None:
        self.pdu = pdu
        self.is_read = pdu.function_code in _BIT_READS + _REGISTER_READS
        if self.is_read:
            size = (pdu.count + 7) // 8 if pdu.function_code in _BIT_READS else 2 * pdu.count
            accepted = pdu.preamble() + bytes([size]), 3 + size
        else:
            accepted = pdu.to_bytes()[:6], 6  # a write is confirmed by its own beginning
        self.replies = accepted, (PDUexception(pdu.dev_id, pdu.function_code, 0).preamble(), 3)


class Wire(Protocol):
    name: str

    def open(self) -> None: ...

    def exchange(self, request: Request) -> bytes:
        """The reply to this very request, without its framing."""

    def echoes(self) -> bool:
        return False

    def medium(self) -> object | None:
        return None

    def close(self) -> None: ...


class Tcp(Wire):
    """A late reply dies with its connection, and every reply must bear its request's number."""

    def __init__(self, server: tuple[str, int], io: Io, quirks: Quirks) -> None:
        self.name = "{}:{}".format(*server)
        self._server, self._io, self._quirks = server, io, quirks
        self._socket: socket.socket | None = None
        self._framer = FramerSocket(False, None)
        self._number = 0

    def open(self) -> None:
        self.close()
        try:
            self._socket = tcp.connect(self._server, self._io)
        except OSError as error:
            raise self._failure(f"cannot connect: {error.strerror or error}") from None
        time.sleep(self._quirks.settle)

    def exchange(self, request: Request) -> bytes:
        if not self._socket:
            raise self._failure("not connected")
        if self._quirks.pause:
            time.sleep(self._quirks.pause)
        self._number = request.pdu.transaction_id = self._framer.next_transaction_id(self._number)
        sent, received = self._framer.buildFrame(request.pdu), b""
        deadline = time.monotonic() + self._io.timeout
        try:
            self._socket.sendall(sent)
            while len(received) < _TCP_HEADER or len(received) < _TCP_HEADER + received[5]:
                received += tcp.receive(self._socket, deadline)
        except TimeoutError:
            raise self._failure(f"no answer within {self._io.timeout:g} s", Silence) from None
        except OSError as error:
            raise self._failure(str(error.strerror or error)) from None
        header, reply = received[:_TCP_HEADER], received[_TCP_HEADER:]
        for head, size in request.replies:
            # Some servers do not copy the unit into the reply, so it is left out of the comparison.
            if header == sent[:4] + size.to_bytes(2) and len(reply) == size and reply.startswith(head[1:], 1):
                return reply
        raise self._failure("the answer is not Modbus, or belongs to another request")

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _failure(self, problem: str, kind: type[PortError] = PortError) -> PortError:
        tcp.discard_unsent(self._socket)
        self.close()
        return kind(f"{self.name}: {problem}")


class Rtu(Wire):
    """RTU replies bear no number, so after a lost one the line must be brought back into step.

    Opening repeats a marker, a read of a length that no real request has had, until it is answered.
    A device answers in order, so by then any late reply has come and gone.
    """

    def __init__(self, line: Line, unit: int, register: Place, quirks: Quirks) -> None:
        self.name = line.name
        self._line = line
        self._unit = unit
        self._register = register
        self._quirks = quirks
        self._lengths: set[int] = set()
        self._framer = FramerRTU(False, None)

    def open(self) -> None:
        read = PDUreadInputRegisters if self._register.area == "input" else PDUreadHoldingRegisters
        length = min(set(range(1, self._quirks.max_registers + 1)) - self._lengths, default=1)
        marker = Request(read(True, self._unit, address=self._register.start, count=length))
        waits = iter([self._quirks.settle])

        def answers() -> bool:
            time.sleep(next(waits, 0))
            return self._converse(marker) is not None

        self._line.open(answers)

    def exchange(self, request: Request) -> bytes:
        if request.pdu.function_code in _REGISTER_READS:
            self._lengths.add(request.pdu.count)
        if reply := self._converse(request):
            return reply
        raise self._line.failure(f"no sound answer within {self._line.timeout:g} s")

    def _converse(self, request: Request) -> bytes | None:
        sent = self._framer.buildFrame(request.pdu)
        # The silence that parts two frames.
        time.sleep(max(3.5 * self._line.character_time, 0.00175, self._quirks.pause))
        self._line.send(sent)
        received = b""
        for data in self._line.arrivals(self._line.timeout):
            received = received[-2 * _LONGEST_FRAME :] + data
            # Some RS-485 adapters echo. A read tells us so; a write's echo can look just like its reply.
            self._line.echoes |= request.is_read and received.find(sent) in range(8)
            answer = received.partition(sent)[2] if self._line.echoes else received
            for head, size in request.replies:
                if reply := _find_reply(answer, head, size):
                    return reply
        return None

    def echoes(self) -> bool:
        return self._line.echoes

    def medium(self) -> object | None:
        return self._line.medium

    def close(self) -> None:
        self._line.close()


def _find_reply(data: bytes, head: bytes, size: int) -> bytes | None:
    """A reply of the right shape and checksum, amid any noise."""
    start = -1
    while 0 <= (start := data.find(head, start + 1)) <= len(data) - size - 2:
        frame = data[start : start + size + 2]
        if FramerRTU.check_CRC(frame[:size], int.from_bytes(frame[size:])):
            return frame[:size]
    return None
