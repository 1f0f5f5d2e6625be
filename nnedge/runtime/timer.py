"""Scans on a fixed grid of the monotonic clock, with first call on the interpreter."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue

SWITCH_INTERVAL = 2e-4  # seconds that another thread may keep the GIL once the scan wants it
EARLY = 2e-4  # the others stop this long before a scan, so that a call under way can end
TURN = 2e-3  # a scan that takes longer is waiting for its device, and the others may go on
LONGEST_WAIT = 1.0

Job = Callable[[], None]


class Timer:
    def __init__(self, period: float) -> None:
        self.period = period
        self.lateness = 0.0
        self._jobs: SimpleQueue[Job] = SimpleQueue()  # the one queue that a signal handler may use
        self._next = time.monotonic()
        self._turn = -inf, threading.Lock()  # when the next scan is due, and a lock held until it is done
        self._turn[1].acquire()

    def start(self) -> None:
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._next = time.monotonic()

    def submit(self, job: Job) -> None:
        """Have the scan thread do a job at once."""
        self._jobs.put(job)

    def give_way(self, *_: object) -> None:
        """The other threads' profile hook: near a scan, they stand still at their next call until it is done.

        A thread that keeps dropping and retaking the GIL, as NumPy does, can starve the scan of it.
        """
        due, unfinished = self._turn
        late = time.monotonic() - due
        if -EARLY < late < TURN and unfinished.acquire(timeout=TURN - late):
            unfinished.release()

    def wait(self, longest: float = LONGEST_WAIT) -> tuple[int, bool]:
        """Wait for a scan, a job or `longest` seconds. Returns the periods passed, and if a job ran."""
        finished, unfinished = self._turn[1], threading.Lock()
        unfinished.acquire()
        self._turn = self._next, unfinished
        finished.release()
        with suppress(Empty):
            self._jobs.get(timeout=max(0, min(longest, self._next - time.monotonic())))()
            return 0, True
        if (late := time.monotonic() - self._next) < 0:
            return 0, False
        self.lateness, periods = late, 1 + int(late / self.period)
        self._next += periods * self.period
        return periods, False
