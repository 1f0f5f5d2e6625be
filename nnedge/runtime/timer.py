"""Scans on a fixed grid of the monotonic clock, with first call on the interpreter."""

import sys
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

SWITCH_INTERVAL = 5e-5  # seconds that another thread may keep the GIL once the scan wants it
EARLY = 2.5e-4  # time to win the GIL back before the deadline
TURN = 2e-3  # a scan that takes longer is waiting for its device, and the others may go on
LONGEST_WAIT = 1.0

Job = Callable[[], None]


class Timer:
    def __init__(self, period: float) -> None:
        self.period = period
        self.lateness = 0.0
        self._jobs: SimpleQueue[Job] = SimpleQueue()  # the one queue that a signal handler may use
        self._next = self._turn_ends = time.monotonic()
        self._turn = threading.Lock()
        self._our_turn = False

    def start(self) -> None:
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._next = time.monotonic()

    def submit(self, job: Job) -> None:
        """Have the scan thread do a job at once."""
        self._jobs.put(job)

    def give_way(self, *_: object) -> None:
        """The other threads' profile hook: at their next call they stand still until the scan is done.

        Otherwise they would take the GIL at each of the scan's system calls, and make it wait to get it back.
        """
        if self._our_turn and self._turn.acquire(timeout=max(0, self._turn_ends - time.monotonic())):
            self._turn.release()

    def wait(self, longest: float = LONGEST_WAIT) -> tuple[int, bool]:
        """Wait for a scan, a job or `longest` seconds. Returns the periods passed, and if a job ran."""
        if self._our_turn:
            self._our_turn = False
            self._turn.release()
        try:
            self._jobs.get(timeout=max(0, min(longest, self._next - EARLY - time.monotonic())))()
        except Empty:
            pass
        else:
            return 0, True
        left = self._next - time.monotonic()
        if left > EARLY:
            return 0, False
        self._turn_ends = self._next + TURN
        self._our_turn = self._turn.acquire(blocking=False)
        time.sleep(max(0, left))
        self.lateness = max(0, time.monotonic() - self._next)
        periods = 1 + int(self.lateness / self.period)
        self._next += periods * self.period
        return periods, False
