"""Which part the plant's own move belongs to, when it changes together with the trigger."""

import numpy as np

from nnedge.control.cycle import finite
from nnedge.control.engine import Engine
from nnedge.records import Array, Recording

EVIDENCE = 4  # parts
MEMORY = 0.9


class MoveTiming:
    """Some PLCs still show the last part's move at the trigger, and some the next part's already.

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
        return before if self._jitter[1] < 0.7 * self._jitter[0] else now
