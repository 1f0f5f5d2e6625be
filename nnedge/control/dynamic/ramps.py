"""Setpoints that move: a ramp that has no preview is carried on, and any course is followed with no lag."""

from collections import deque
from itertools import pairwise

import numpy as np

from nnedge.config import Plant
from nnedge.control.dynamic.scales import Scales
from nnedge.records import Situation, clipped

CHANGES = 6  # in a row, one way and at one pace, that make a ramp. Fewer are steps
EVEN = 2.5  # the quickest of them over the slowest: rounding alone makes that 2
SLOW_PACE, QUICK_PACE = 2, 1.5  # a lag is made up in so many response times or, with a horizon, dead times
MOST_LAG, MOST_LEAD = 0.003, 0.01  # of a span, with a horizon: a larger error is not that of a drifting model


class Ramps:
    """Times are in periods. `response` is the process's dead time and lag together."""

    def __init__(self, plant: Plant, response: float) -> None:
        self._response = response
        self._bounds = tuple(np.transpose([tag.setpoint_limits for tag in plant.controlled.values()]))
        self._changes: list[deque[tuple[int, float]]] = [deque(maxlen=CHANGES) for _ in plant.controlled]
        self._ahead = np.arange(1, 3 * response + 12)[:, None]
        self._slopes, self._ends = [0.0] * len(self._changes), [0.0] * len(self._changes)
        self._lead, self._leading = np.zeros(len(self._changes)), False

    def carry_on(self, situation: Situation) -> None:
        """Give it a preview of each ramp, unless it has one of its own."""
        number, slopes = situation.number, self._slopes
        for i, setpoint in enumerate(situation.setpoints.tolist()):
            changes = self._changes[i]
            if not changes or abs(setpoint - changes[-1][1]) > 0.0:
                changes.append((number, setpoint))
                slopes[i], self._ends[i] = self._ramp(changes)
            elif number >= self._ends[i]:
                slopes[i] = 0.0
        if any(slopes) and situation.preview is None:
            situation.preview = clipped(situation.setpoints + self._ahead * slopes, *self._bounds)

    def lead(self, situation: Situation, free: bool, scales: Scales | None) -> None:
        """Lead its course by the integral of the lag behind it, for as long as the MVs are `free`.

        A law with a horizon, whose `scales` are given, lags only because its model's error drifts.
        """
        if situation.preview is None:
            self._leading = False
            return
        if scales:
            most_lag, most_lead = MOST_LAG * scales.span, MOST_LEAD * scales.span
            periods = QUICK_PACE * scales.unanswered
        else:
            most_lag = self._response * np.nan_to_num(abs(situation.preview[0] - situation.setpoints))
            most_lead, periods = 3 * most_lag, SLOW_PACE * self._response + 3
        lead, lag = self._lead * self._leading, situation.errors()
        lead += (clipped(lag, -most_lag, most_lag) if free else -lead) / periods
        self._lead, self._leading = clipped(lead, -most_lead, most_lead), True
        situation.setpoints = clipped(situation.setpoints + self._lead, *self._bounds)
        situation.preview = clipped(situation.preview + self._lead, *self._bounds)

    def _ramp(self, changes: deque[tuple[int, float]]) -> tuple[float, float]:
        """The slope, and the row by which the next change must have come."""
        steps = [(after - before, new - old) for (before, old), (after, new) in pairwise(changes)]
        if len(changes) < CHANGES or not all(0 < gap <= self._response / 2 + 1 for gap, _ in steps):
            return 0.0, 0.0
        (first, start), (last, end) = changes[0], changes[-1]
        slope = (end - start) / (last - first)
        paces = [change / gap * slope for gap, change in steps]
        if not 0 < max(paces) <= EVEN * min(paces):
            return 0.0, 0.0
        longest = max(gap for gap, _ in steps)
        return slope, last + longest + (longest > 1)
