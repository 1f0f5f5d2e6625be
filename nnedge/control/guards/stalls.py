"""The times in which a reading does not move, and the push that it has therefore not answered."""

from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise
from math import copysign, inf, nan

from nnedge.control.guards.trend import CLEAR, LATE, Trend

ERROR_BAND = 0.03  # of a large error: a change that is no answer to it
WIDEST_BAND = 0.02  # of the effect
WIDE = 6  # grains: an error that no healthy loop leaves for long
LEAST_ROOM = 0.1  # of the effect: less may be lost in a valve
LURCH = 1.25  # times the speed that a load could explain: the sensor may have fallen out


@dataclass(slots=True)
class Moment:
    """One reading, and the moves that led to it."""

    time: float
    value: float
    push: float
    load: float
    felt_push: float
    felt_load: float
    mvs: list[float]


class Stall:
    def __init__(self, trend: Trend, level: float, start: Moment, length: float = 0) -> None:
        self._trend, self.level, self.start, self.length = trend, level, start, length
        self.error = trend.setpoint - level
        self.exact = False  # at one very value
        self.abrupt: bool | None = None  # it began as no process would; judged once it has lasted
        self.before_gap = nan  # where the true value may still be, if the sensor fell out during an outage
        self.owed = 0.0  # the error, summed since an answer to it was due
        self._integral = 0.0

    @property
    def dead(self) -> bool:
        """It looks like a dead sensor: it gives one value, or has lurched."""
        return bool(self.exact or self.abrupt)

    @property
    def doubted(self) -> bool:
        """It looks dead, or came to its level in a gap, where no lurch could be seen."""
        return self.dead or abs(self.before_gap - self.level) > WIDE * self._trend.grain

    @property
    def travel(self) -> float:
        return self._unexplained(self._trend.push, self._trend.load)

    @property
    def overdue(self) -> float:
        """The part of the travel whose answer should have come by now."""
        felt = self._trend.felt_push
        due = _lesser(self._unexplained(felt, self._trend.felt_load), self.travel)
        due = _lesser(due, felt - self.start.felt_push)  # what lingers of an earlier push is no part of it
        return self._integral if abs(self._integral) > abs(due) else due

    @property
    def past_a_limit(self) -> bool:
        """By dead reckoning. A live reading near its setpoint is more likely to be meeting a load."""
        trend, overdue = self._trend, self.overdue
        suspect = self.dead or abs(trend.error) > WIDE * trend.grain
        return suspect and abs(overdue) > max(self.room(overdue), LEAST_ROOM)

    def room(self, side: float) -> float:
        """The push that would take the true value to its trip limit on that side."""
        low, high = self._trend.tag.trip or (-inf, inf)
        origins = self.start.value, self.before_gap  # a NaN in second place is passed over
        return (high - max(origins) if side > 0 else min(origins) - low) / self._trend.effect

    def last(self, periods: int) -> None:
        trend = self._trend
        self.length += periods
        if self.length > trend.delay:
            self.owed = self.owed + periods * trend.error if trend.since_step > trend.delay else 0
        if trend.leak < 1:
            due = self._unexplained(*trend.in_transit[0]) - trend.leak * self._integral
            self._integral += min(periods * trend.lag_rate, 1) * due

    def _unexplained(self, push: float, load: float) -> float:
        """The push since it began, less any that only met a DV."""
        pushed = push - self.start.push
        return _lesser(pushed, pushed + load - self.start.load)


class Stalls:
    """Of one CV. A stall ends only when the whole window has left it, so that spikes end none."""

    def __init__(self, trend: Trend) -> None:
        self._trend, self._time = trend, 0.0
        self._shortest = trend.lag / 4 + trend.window  # a briefer one is a turning point
        self._past: deque[Moment] = deque(maxlen=round(trend.reaction + self._shortest) + 2 * trend.window)
        self._last = Moment(0, nan, nan, nan, nan, nan, [])
        self._none = Stall(trend, nan, self._last)
        self.flat = self._none  # within its noise, and on one side of its setpoint
        self.still = self._none  # at one very value
        self._width = inf  # of a flat one

    @property
    def is_flat(self) -> bool:
        """It has lasted, and the latest reading is no start of an answer."""
        trend = self._trend
        return self.flat.length > self._shortest and abs(trend.sensor.value - self.flat.level) <= self._width

    @property
    def is_still(self) -> bool:
        return self.still.length > self._shortest + 1 and self._trend.sensor.value == self.still.level

    def start_over(self) -> None:
        self.flat = self.still = self._none
        self._last = self._none.start

    @property
    def oldest(self) -> Moment:
        """A reaction time ago, or a little more."""
        return self._past[0]

    def follow(self, value: float, periods: int) -> None:
        trend, flat, still, last = self._trend, self.flat, self.still, self._last
        self._time += periods
        self._last = now = Moment(
            self._time, value, trend.push, trend.load, trend.felt_push, trend.felt_load, trend.mvs
        )
        self._past.append(now)
        if still is self._none and value == last.value:
            self.still = still = Stall(trend, value, last)
            still.exact = True
        if still is not self._none:
            spike = abs(value - still.level) > 1.5 * trend.grain and not trend.beyond(still.level)
            if value == still.level or (spike and still.length > 2):
                still.last(periods)
                if still.abrupt is None and still.length > self._shortest:
                    still.abrupt, still.before_gap = self._stopped_dead(still), self._before_gap()
            else:
                self.still = self._none

        error = trend.error
        if not flat.abrupt and abs(error) <= trend.sensor.noise:
            self.flat = self._none
            return
        self._width = max(1.01 * trend.grain, min(ERROR_BAND * abs(error), WIDEST_BAND * trend.effect))
        # It may be following a slow ramp.
        follows = abs(trend.setpoint - flat.level - flat.error) > abs(error) + trend.sensor.noise
        if not flat.abrupt and (follows or not trend.since_step):
            self.flat = Stall(trend, trend.median, now)
        elif not (flat.abrupt or error * flat.error > 0) or abs(trend.beyond(flat.level)) > self._width:
            self.flat = self._backdated(self._width)
        else:
            flat.last(periods)
            if flat.abrupt is None and flat.length > self._shortest:
                flat.abrupt, flat.before_gap = self._lurched(flat), self._before_gap()
            if flat.abrupt is False and error * (now.push - flat.start.push) < 0:
                flat.start = now  # the push counts from where it turned

    def _backdated(self, width: float) -> Stall:
        """From the first reading at the new level, which the law had not yet answered."""
        trend, past = self._trend, self._past
        for back in range(min(trend.window, len(past)), 0, -1):
            if abs(past[-back].value - trend.median) <= width:
                break
        return Stall(trend, trend.median, past[-back], self._time - past[-back].time)

    def _lurched(self, stall: Stall) -> bool:
        """Whether it left its setpoint too fast for any load that would leave it where it is.

        If so, the stall is dated from then, and the push that was on its way must show in it too.
        """
        trend, side, earlier = self._trend, copysign(1, self._trend.error), self._before(stall)
        load, at = 0.0, 0  # what the quickest fall would need, and where that began
        for i, (old, new) in enumerate(pairwise(earlier)):
            fall = side * (old.value - new.value) - trend.grain
            needed = fall / min((new.time - old.time) * trend.lag_rate, 1)
            if needed > load and all(
                side * (m.value - new.value) <= 2 * self._width for m in earlier[i + 2 :]
            ):
                load, at = needed, i
        came_back = sum(side * (stall.level - m.value) > 1.5 * self._width for m in earlier[at:]) > 2
        if not load or came_back or abs(trend.error) < 2 * trend.grain:
            return False
        start = earlier[at]
        # The least of three readings, so that a spike's end is no fall.
        moved = min(side * (m.value - stall.level) for m in earlier[max(at - 2, 0) : at + 1])
        since, until = start.time - LATE * trend.delay - 3, stall.start.time - trend.delay / 2
        # Our own push may have driven it, or have held a load back.
        driven = max(side * (m.felt_push - m.push) for m in earlier[: at + 2] if m.time >= since)
        held = max((side * (m.push - start.felt_push) for m in earlier if m.time <= until), default=0)
        # At a stop, a quick fall is suspect even if the push could just have stopped it.
        quick = all(
            side * (m.value - stall.level) < moved / 4
            for m in earlier
            if m.time > start.time + trend.lag / 5 + 2
        )
        ours = (max(driven, 0) + max(held, 0) * (not (trend.pinned and quick))) * trend.effect
        if moved <= CLEAR * trend.grain or load <= (moved / 2 if trend.by_part else LURCH * (moved + ours)):
            return False
        stall.start = replace(start, push=start.felt_push, load=start.felt_load)
        stall.length = self._time - start.time
        return True

    def _stopped_dead(self, stall: Stall) -> bool:
        """Whether it was on a brisk way to its setpoint, and showed no sign of levelling off."""
        trend, side = self._trend, 1 if self._trend.error > 0 else -1
        since = stall.start.time - trend.lag / 4 - 1
        rises = [
            side * (stall.level - moment.value) for moment in self._before(stall) if moment.time >= since
        ]
        if trend.by_part or len(rises) < 2 or stall.level in trend.tag.range:
            return False
        return rises[0] > CLEAR * trend.grain and rises[(len(rises) - 1) // 2] > rises[0] / 3

    def _before_gap(self) -> float:
        """The last reading before a recent outage. Many gaps are slow scans, through which it was seen."""
        values = [old.value for old, new in pairwise(self._past) if new.time - old.time > 1]
        return values[0] if len(values) == 1 else nan

    def _before(self, stall: Stall) -> list[Moment]:
        return [moment for moment in self._past if moment.time <= stall.start.time]


def _lesser(a: float, b: float) -> float:
    """The one nearer to zero, or zero if their signs differ."""
    if a * b > 0:
        return b if abs(b) < abs(a) else a
    return 0.0
