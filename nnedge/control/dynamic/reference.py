"""The reference trajectory: the setpoints, approached gently after a transfer or a long saturation."""

from dataclasses import replace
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
        self._setpoints = self._spent = self._lagged_error = np.zeros(0)
        self.saturated_for = 0

    def start(self, situation: Situation, share: float = 1.0) -> None:
        """Begin this share of the way from the setpoints to the readings.

        A kiln's lag is hours, which neither an operator nor a program can wait.
        """
        longest = LONGEST if situation.preview is None else ON_COURSE
        self._begin(situation, share, min(self._lag, self._delay + longest))

    def _begin(self, situation: Situation, share: float, lag: float) -> None:
        self._rate = 1 - exp(-1 / lag)
        offset = np.nan_to_num(share * (situation.controlled - situation.setpoints))
        self._offsets, self._spent = np.array([offset, offset]), SPENT * abs(offset)
        self._setpoints = situation.setpoints

    def shape(self, situation: Situation, periods: int) -> Situation:
        self._yield_to_load(situation, periods)
        if (offsets := self._offsets) is None:
            return situation
        rate = min(periods * self._rate, 1)
        offsets[0] -= rate * offsets[0]
        offsets[1] += rate * (offsets[0] - offsets[1])
        change, self._setpoints = (
            np.nan_to_num(abs(situation.setpoints - self._setpoints)),
            situation.setpoints,
        )
        offsets[:] = np.sign(offsets) * np.maximum(abs(offsets) - change, 0)
        if (abs(offsets[1]) <= self._spent).all():
            self._offsets = None
        preview = situation.preview
        if preview is not None:  # the coming changes will use it up likewise
            coming = np.nan_to_num(abs(preview - situation.setpoints))
            preview = preview + np.sign(offsets[1]) * np.maximum(abs(offsets[1]) - coming, 0)
        return replace(situation, setpoints=situation.setpoints + offsets[1], preview=preview)

    def _yield_to_load(self, situation: Situation, periods: int) -> None:
        """While the MVs can do no more, the reference waits near the reading.

        When the load lets go, the reading passes it at once, so the law backs off long before the setpoint.
        """
        mvs = situation.applied.tolist()
        for i, low, high in self._stops:
            if low < mvs[i] < high:
                self.saturated_for = 0
                return
        error = np.nan_to_num(situation.controlled - situation.setpoints)
        if not self.saturated_for:
            self._lagged_error = error
        self.saturated_for += periods
        self._lagged_error = self._lagged_error + min(periods / self._patience, 1) * (
            error - self._lagged_error
        )
        stalled = error * self._lagged_error > CLOSING * self._lagged_error**2
        if (
            self.saturated_for > self._patience
            and stalled.all()
            and np.array_equal(situation.setpoints, self._setpoints, equal_nan=True)
        ):
            self._begin(situation, YIELD, self._lag)
        elif self._offsets is None:
            self._setpoints = situation.setpoints
