"""On a static line: which part a result belongs to, and which move made that part."""

import numpy as np

from nnedge.control.cycle import finite
from nnedge.control.engine import Engine
from nnedge.records import Array, Reading, Recording

EVIDENCE = 4  # parts
MEMORY = 0.9  # per part
STEADIER = 0.7  # the unusual pairing must beat the usual one by this much


class Results:
    """The result registers may show the same part twice, or nothing yet on a line that has just started."""

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._last_part: int | None = None
        self._unset_steps = 0

    def restart(self) -> None:
        self._unset_steps = 0

    def new_part(self, number: int, reading: Reading, zeroed: bool) -> int | None:
        """At the start of row `number`, the row that the controlled readings belong to, if they are news."""
        part, last = number - reading.result_age, self._last_part
        self._last_part = part
        unset = zeroed or (last is None and np.isnan(reading.controlled).all())
        # Once a result has come, a zero is a reading like any other.
        self._unset_steps = self._unset_steps + 1 if unset else self._patience
        return None if part == last or (unset and self._unset_steps <= self._patience) else part


class MoveTiming:
    """At the trigger, some PLCs still show their own move for the last part, and some that for the next.

    The wrong pairing would teach nonsense. The right one is that whose prediction errors are steady.
    """

    def __init__(self) -> None:
        self._misses: Array | None = None
        self._jitter = np.zeros(2)
        self._votes = 0

    def move_made(self, engine: Engine, conditions: Array, result: Array, now: Array, before: Array) -> Array:
        """Choose between the move seen `now` and the one seen a scan `before`; NaN while it is too early."""
        if np.array_equal(now, before) or not finite(np.concatenate([conditions, result, now, before])):
            return now
        both = Recording(
            np.array([result, result]), np.array([now, before]), np.array([conditions, conditions])
        )
        misses = result - engine.forecast(both)
        if self._misses is not None:
            jumps = abs(misses - self._misses)
            self._jitter = MEMORY * self._jitter + (jumps / (jumps.sum(axis=0) + 1e-30)).sum(axis=1)
        self._misses = misses
        self._votes += 1
        if self._votes < EVIDENCE:
            return np.full_like(now, np.nan)
        return before if self._jitter[1] < STEADIER * self._jitter[0] else now
