"""The reference trajectory: the setpoints, approached gently after a transfer or a long saturation."""

from math import exp

import numpy as np

from nnedge.control.limits import Limits
from nnedge.records import Array, Situation

PACE = 3  # the reference has two lags, each the process's over this
LONGEST, ON_COURSE = 40, 3  # after a transfer, the most by which each exceeds the dead time; and on a course
YIELD = 0.85  # of the error: how far the reference gives way to a load that saturates the MVs
CLOSING = 0.9  # of its lagged value: an error below this is closing
SPENT = 1e-3  # of its first size: an offset that is dropped


class Reference:
    """A change of setpoint uses up as much of its offset, and so is not slowed. Times are in periods."""

    def __init__(self, limits: Limits, acting: list[int], delay: float, lag: float) -> None:
        self._stops = [(i, *limits.stops[i]) for i in acting]
        self._delay, self._lag, self._patience = delay, max(lag / PACE, 2), delay + lag / 2 + 3
        self._rate = 1.0
        self._offsets: Array | None = None  # from the setpoints: after the first lag, and after both
        self._setpoints = self._spent = self._lagged_errors = np.zeros(0)
        self.saturated_for = 0

    def start(self, situation: Situation, share: float = 1.0) -> None:
        """Begin this share of the way from the setpoints to the readings.

        A kiln's lag is hours, which neither an operator nor a program can wait.
        """
        longest = LONGEST if situation.preview is None else ON_COURSE
        self._begin(situation, share, min(self._lag, self._delay + longest))

    def _begin(self, situation: Situation, share: float, lag: float) -> None:
        self._rate = 1 - exp(-1 / lag)
        offset = -share * situation.errors()
        self._offsets, self._spent = np.array([offset, offset]), SPENT * abs(offset)
        self._setpoints = situation.setpoints

    def shape(self, situation: Situation, periods: int) -> None:
        """Put the trajectory in place of its setpoints and its preview."""
        self._yield_to_load(situation, periods)
        if (offsets := self._offsets) is None:
            return
        rate, first, second = min(periods * self._rate, 1), offsets[0], offsets[1]
        first -= rate * first
        second += rate * (first - second)
        if situation.setpoints is not self._setpoints:
            offsets[...] = _used_up(offsets, situation.setpoints - self._setpoints)
        self._setpoints, preview = situation.setpoints, situation.preview
        if all(abs(second) <= self._spent):
            self._offsets = None
        if preview is not None:
            situation.preview = preview + _used_up(second, preview - situation.setpoints)
        situation.setpoints = situation.setpoints + second

    def _yield_to_load(self, situation: Situation, periods: int) -> None:
        """While the MVs can do no more, the reference waits near the reading.

        When the load lets go, the reading passes it at once, so the law backs off long before the setpoint.
        """
        mvs = situation.applied.tolist()
        for i, low, high in self._stops:
            if low < mvs[i] < high:
                self.saturated_for = 0
                return
        errors = situation.errors()
        before = self._lagged_errors if self.saturated_for else errors
        self._lagged_errors = lagged = before + min(periods / self._patience, 1) * (errors - before)
        self.saturated_for += periods
        if (
            self.saturated_for > self._patience
            and all(errors * lagged > CLOSING * lagged**2)
            and np.array_equal(situation.setpoints, self._setpoints, equal_nan=True)
        ):
            self._begin(situation, YIELD, self._lag)
        elif self._offsets is None:
            self._setpoints = situation.setpoints


def _used_up(offsets: Array, changes: Array) -> Array:
    left: Array = np.copysign(np.fmax(abs(offsets) - abs(changes), 0), offsets)
    return left
