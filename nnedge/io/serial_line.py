"""A serial port with deadlines, for Modbus RTU and for instruments that speak text."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import serial

from nnedge.io.port import PortError
from nnedge.io.url import Url

if sys.platform == "win32":
    _FAULTS = (OSError, ValueError)
else:
    import termios

    _FAULTS = (OSError, ValueError, termios.error)

OPTIONS = ("baud", "bits", "parity", "stop")
BOOT_TIME = 2.5  # an Arduino restarts when its port opens, and is deaf for up to 2 s
_CAUSES = {
    errno.EAGAIN: "another program, perhaps `nnedge run`, is using it",
    errno.EACCES: "permission denied; on Linux, join the group dialout",
}
_POLL = 0.01
_QUIET = 0.05  # longer than a USB adapter holds bytes back


class SerialLine:
    def __init__(self, url: Url, timeout: float, default_baud: int) -> None:
        self.name = url.device
        self.timeout = timeout
        parities = ("n", "e", "o", "none", "even", "odd")
        self._serial = serial.Serial(
            baudrate=url.number("baud", default_baud, 50, 4_000_000),
            bytesize=url.number("bits", 8, 7, 8),
            parity=url.choice("parity", "n", parities)[0].upper(),
            stopbits=url.number("stop", 1, 1, 2),
            timeout=_POLL,
            write_timeout=timeout,
            exclusive=True,
        )
        self._serial.port = self.name
        self.echoes = False  # set by the protocol above, when it hears its own question
        self.character_time = 11 / self._serial.baudrate

    def open(self, answers: Callable[[], bool]) -> None:
        self.close()
        self.echoes = False
        with self._guarded():
            self._serial.open()
            if sys.platform != "win32":
                # Keep DTR up on close, so that reconnecting does not restart an Arduino.
                settings = termios.tcgetattr(self._serial)
                settings[2] &= ~termios.HUPCL
                termios.tcsetattr(self._serial, termios.TCSANOW, settings)
        self.synchronise(answers)

    def synchronise(self, answers: Callable[[], bool]) -> None:
        """Ask until two questions in a row are answered, then discard any replies that are still to come.

        Either answer may be a late one to an earlier question. If so, the device is working off a
        backlog at the pace of the second, and a silence of twice that means that it has finished.
        """
        give_up = time.monotonic() + BOOT_TIME
        in_a_row, asked = 0, 0.0
        while in_a_row < 2:
            asked = time.monotonic()
            in_a_row = in_a_row + 1 if answers() else 0
            if not in_a_row and asked > give_up:
                raise self.failure("no answer; check the wiring and the options in io.url")
        silence = _QUIET + 2 * min(time.monotonic() - asked, self.timeout)
        give_up = time.monotonic() + BOOT_TIME
        while next(self.arrivals(silence), None):
            if time.monotonic() > give_up:
                raise self.failure("it keeps sending, unasked")

    def send(self, data: bytes) -> None:
        if not self._serial.is_open:
            raise self.failure("not open")
        with self._guarded():
            self._serial.reset_input_buffer()
            self._serial.write(data)

    def arrivals(self, seconds: float) -> Iterator[bytes]:
        """Bytes as they come, until the time is up."""
        deadline = time.monotonic() + seconds
        in_time = True
        while in_time:
            # One more look after the deadline: it may be we who were held up.
            in_time = time.monotonic() < deadline
            with self._guarded():
                data = self._serial.read(self._serial.in_waiting or in_time)
            if data:
                yield data

    def failure(self, problem: str) -> PortError:
        self.close()
        return PortError(f"{self.name}: {problem}")

    def close(self) -> None:
        with suppress(*_FAULTS):
            self._serial.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            code = getattr(error, "errno", None)
            cause = _CAUSES.get(code) or os.strerror(code) if code else str(error.args[-1])
            raise self.failure(cause) from None
