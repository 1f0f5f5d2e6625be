"""One device's use of a serial line, with deadlines: for Modbus RTU and for instruments that speak text."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nnedge.io.media import FAULTS, Medium, cause_of
from nnedge.io.port import PortError, Silence

BOOT_TIME = 2.5  # an Arduino restarts when its port opens, and is deaf for up to 2 s
QUIET = 0.05  # longer than a USB adapter holds bytes back


class Line:
    def __init__(self, medium: Medium, timeout: float, patient: bool = True) -> None:
        self.name, self.character_time = medium.name, medium.character_time
        self.timeout = timeout
        self.echoes = False  # set by the protocol above, when it hears its own question
        self.medium, self._patient = medium, patient

    def open(self, answers: Callable[[], bool]) -> None:
        self.close()
        self.echoes = False
        if not self.medium.users:
            with self._guarded():
                self.medium.open()
        self.medium.users.add(self)
        self.synchronise(answers)

    def synchronise(self, answers: Callable[[], bool], slowest: float = 0) -> bool:
        """Ask until two questions in a row are answered, then discard any replies that are still to come.

        Either answer may be a late one to an earlier question. If so, the device is working off a
        backlog at the pace of the second, or of the `slowest` answer that it is known to give. A silence
        of twice that means that it has finished. Returns whether it had no backlog.
        """
        alone = len(self.medium.units) < 2  # or the others would wait too
        give_up = time.monotonic() + BOOT_TIME * (self._patient and alone)
        in_a_row, asked = 0, 0.0
        while in_a_row < 2:
            asked = time.monotonic()
            in_a_row = in_a_row + 1 if answers() else 0
            if not in_a_row and asked >= give_up:
                raise self.failure("no answer; check the wiring and the url's options")
        silence = QUIET + 2 * min(max(time.monotonic() - asked, slowest), self.timeout)
        give_up, in_step = time.monotonic() + BOOT_TIME, True
        while next(self.arrivals(silence), None):
            in_step = False
            if time.monotonic() > give_up:
                raise self.failure("it keeps sending, unasked")
        return in_step

    def send(self, data: bytes) -> None:
        if self not in self.medium.users:
            raise PortError(f"{self.name}: not open")
        with self._guarded():
            self.medium.send(data)

    def arrivals(self, seconds: float) -> Iterator[bytes]:
        """Bytes as they come, until the time is up."""
        deadline = time.monotonic() + seconds
        in_time = True
        while in_time:
            # One more look after the deadline: it may be we who were held up.
            in_time = time.monotonic() < deadline
            with self._guarded():
                data = self.medium.receive(in_time)
            if data:
                yield data

    def failure(self, problem: str) -> PortError:
        self.close()
        return Silence(f"{self.name}: {problem}")

    def close(self) -> None:
        self.medium.users.discard(self)
        if not self.medium.users:
            self.medium.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except FAULTS as fault:
            self.medium.users.clear()
            self.close()
            raise PortError(f"{self.name}: {cause_of(fault)}") from None
