"""Scans on a fixed grid of the monotonic clock."""

import ctypes
import os
import sys
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

SWITCH_INTERVAL = 1e-4  # seconds that another thread may keep the GIL once the scan wants it
EARLY = 4e-4  # time to win the GIL back before the deadline
LONGEST_WAIT = 1.0

Job = Callable[[], None]


class Timer:
    def __init__(self, period: float) -> None:
        self.period = period
        self.lateness = 0.0
        self._jobs: SimpleQueue[Job] = SimpleQueue()  # the one queue that a signal handler may use
        self._next = time.monotonic()
        # PyDLL keeps the GIL through the call, so the learner cannot take it in the last moments.
        self._doze = (
            ctypes.PyDLL(None).usleep if os.name == "posix" else lambda micros: time.sleep(micros / 1e6)
        )

    def start(self) -> None:
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._next = time.monotonic()

    def submit(self, job: Job) -> None:
        """Have the scan thread do a job at once."""
        self._jobs.put(job)

    def wait(self, longest: float = LONGEST_WAIT) -> tuple[int, bool]:
        """Wait for a scan, a job or `longest` seconds. Returns the periods passed, and if a job ran."""
        try:
            self._jobs.get(timeout=max(0, min(longest, self._next - EARLY - time.monotonic())))()
        except Empty:
            pass
        else:
            return 0, True
        left = self._next - time.monotonic()
        if left > EARLY:
            return 0, False
        if left > 0:
            self._doze(int(left * 1e6))
        self.lateness = max(0, time.monotonic() - self._next)
        periods = 1 + int(self.lateness / self.period)
        self._next += periods * self.period
        return periods, False
