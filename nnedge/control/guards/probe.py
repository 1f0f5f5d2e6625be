"""One bounded test of a reading that has not answered its MVs."""

from math import copysign, inf, log

import numpy as np

from nnedge.control.guards.stalls import Stall
from nnedge.control.guards.trend import LATE, LOOP_GAIN, Trend
from nnedge.records import Array

GROWTH = 4  # in each reaction time
ENOUGH = 0.3  # of the effect: a push that need not be waited for beyond this
CLEAR_ANSWER = 0.04  # of the effect: such a change is an answer, however noisy the reading
SHOWS = 3  # grains
FAINT = 0.6  # of a grain: answer enough from a live reading, to a test that takes nothing back
BEYOND_CHANCE = 5  # standard deviations: more than a band, since the level that it starts from is noisy too
BEARABLE = 0.5  # settling times that the reckoned value may stay past a trip limit


class Probe:
    """It begins with a `first` push and grows to the whole `way`. Every other MV holds meanwhile.

    With no way to go, it only holds: a load that was being met then moves the reading.
    """

    def __init__(
        self, trend: Trend, stall: Stall, row: int, start: Array, way: Array, first: float, max_step: Array
    ) -> None:
        self.trend, self._stall, self.row, self.elapsed = trend, stall, row, 0.0
        push = float(np.dot(trend.mv_weights, way))
        self._side = copysign(1, push or trend.error)  # where the reading should go
        self.level, self.push, self._error, self._load = trend.median, trend.push, trend.error, trend.load
        self.eases = self._side * trend.error < 0
        self._leaves_stop = trend.pinned and self.eases
        self._threshold = trend.band / 10 if stall.exact else min(trend.grain, CLEAR_ANSWER * trend.effect)
        if stall.abrupt and not (stall.exact or trend.pinned):  # a pass by chance would let the law push on
            self._threshold = max(self._threshold, BEYOND_CHANCE * trend.sensor.noise)
        if not (stall.dead or self.eases or trend.by_part):
            self._threshold *= FAINT
        self.passed = self.stirred = False
        self.wrong_way = 0.0  # how far the reading has gone against the test
        self._overtime = 0
        self._deadline = inf  # set once the true value may have passed a trip limit
        self._start, self._way, self._first = start, way, min(first / abs(push), 1) if push else 1
        grown = -log(self._first, GROWTH) * trend.reaction
        ramp = (abs(way) / max_step).max() * ENOUGH / max(abs(push), ENOUGH)
        rise = trend.lag / 2 if first == inf and not self._leaves_stop else trend.lag + trend.delay / 2
        self.length = max(grown, ramp) + LATE * trend.delay + rise + 2
        if not stall.abrupt and 2 * abs(push) < (travel := abs(stall.travel)):
            # A load that grows at the law's pace needs this long to show. With no model, gains are overrated.
            shows = SHOWS * trend.grain / trend.effect * (1 if trend.modelled else LOOP_GAIN)
            self.length += stall.length * min(shows / travel, 1)

    @property
    def moves(self) -> Array:
        share: float = self._first * GROWTH ** min(self.elapsed / self.trend.reaction, 10)
        return self._start + min(share, 1) * self._way

    def ends(self, row: int) -> bool:
        """Take that row's reading."""
        trend, least = self.trend, self._threshold
        self.elapsed = row + 1 - self.row
        seen = self._side * trend.beyond(self.level)
        own = seen - self._side * (trend.load - self._load) * trend.effect * trend.by_part
        self.stirred |= abs(seen) > least
        self.wrong_way = -own if own < -least else 0.0
        # Away from a stop, any movement shows that the sensor lives, and the law can see to the rest.
        self.passed = min(seen, own) > least if self._leaves_stop else abs(seen) > least
        if self.passed or (trend.error * self._error < 0 and -seen > least and self.elapsed > trend.reaction):
            return True
        if self._deadline == inf and self._stall.past_a_limit:
            self._deadline = self.elapsed + max(BEARABLE * trend.settling, trend.reaction)
        if self.elapsed < min(self.length, self._deadline):
            return False
        self._overtime += 1  # a reading that has just moved is given a window to bear that out
        return abs(trend.sensor.value - self.level) <= least or self._overtime >= trend.window
