"""A reading that does not answer its actuators, or answers the wrong way.

A frozen sensor, a weak heater, a valve that sticks and a load that grows all look alike while the MVs push.
So the MVs make a test, which any healthy reading follows. They move toward their safe values, and never
another way. Where there is no room for that, the law pushes on until the true value could be near a trip
limit, and then the MVs hold: a load that grows moves the reading, and a dead sensor stays.
"""

from math import copysign, inf, nan

import numpy as np

from nnedge.control.guards.probe import CLEAR_ANSWER, Probe
from nnedge.control.guards.stalls import WIDE, Stall, Stalls
from nnedge.control.guards.trend import CLEAR, Trend
from nnedge.control.limits import Limits
from nnedge.records import Array

# Pushes, as shares of the MVs' full effect. Of a pair, the first holds where a trip limit is near.
FAR = 0.03, 0.1  # unanswered, it calls for a test
SURE = 0.15, 0.3  # more than any stiction or dead zone that is usual
STICKS = 0.05, 0.1  # what a worn valve may swallow
WORST_GAIN = 3  # times the gain that is known
LIVE = 2.5  # times as far if the reading shows life, since a drifting load looks the same
FELT = 0.4  # of a far travel: what must be overdue
FIRST = 0.01, 0.05  # what a test begins with, unless it is urgent
DEEPEST_EASE = 0.5  # of each MV's range
OWED = 6  # grains, for a reaction time: an error that any law turns into a change that shows
OFF = 1.5  # grains: an error that no rounding explains, and that is owed an answer in half the time
LONGEST_GAP = 10  # periods beyond the reaction time: after a longer one, a test has shown nothing
RETEST = 8  # settling times between tests of a reading that sits where it last passed one


class ResponseGuard:
    """Of one CV."""

    def __init__(self, trend: Trend, stalls: Stalls, limits: Limits) -> None:
        self.probe: Probe | None = None
        self.held: list[int] = []  # the MVs that are out of service
        self._trend, self._stalls, self._limits = trend, stalls, limits
        self._passed: Probe | None = None  # the latest test, if the reading passed it
        self._wrong_at, self._since_test = nan, inf  # the former: the level that it last left the wrong way
        self._pinned_for = 0.0

    @property
    def doubtful(self) -> bool:
        return bool(self.probe or self._pinned_for or abs(self._stalls.flat.travel) > FAR[0])

    def forget(self) -> None:
        self.probe, self._wrong_at, self._pinned_for = None, nan, 0.0

    def check(self, row: int, mvs: Array, periods: int, may_probe: bool) -> str | None:
        """Returns why to trip."""
        trend, stalls = self._trend, self._stalls
        if self.probe:
            return self._judge(self.probe, row) if row >= self.probe.row else None
        self._since_test += periods
        self._pinned_for = min(self._pinned_for + periods, stalls.flat.length) if trend.pinned else 0
        if may_probe and stalls.still.length and stalls.is_still:
            self.probe = self._suspect(stalls.still, row, mvs)
        if may_probe and stalls.flat.length > trend.reaction and not self.probe and stalls.is_flat:
            self.probe = self._suspect(stalls.flat, row, mvs)
        return None

    def _suspect(self, stall: Stall, row: int, mvs: Array) -> Probe | None:
        """The test that a stall calls for, if any."""
        trend, stopped = self._trend, self._has_stopped(stall)
        if not (stopped or stall.length > trend.reaction):
            return None
        overdue = stall.overdue
        pushed = stall.exact and abs(overdue) > FAR[0] and not trend.pinned
        side = copysign(1, overdue if pushed else trend.error)
        overdue, travel = side * overdue, max(side * stall.travel, 0)
        if not stall.dead and abs(trend.error) < CLEAR * trend.band:
            overdue = min(overdue, travel)  # an integrator that is held against a drifting load
        room = inf if trend.held_up else stall.room(side)  # a valve seen to stand explains a small push
        far = self._far(stall, room)
        owing = stall.doubted and room < 1 and self._owes_an_answer(stall, side)
        far_out = owing or overdue >= far or FELT * far <= FELT * travel <= overdue
        waiting = self._pinned_for >= trend.reaction + (0 if stall.exact else trend.lag / 2)
        if not (stopped or ((far_out or waiting) and self._test_is_due(far))):
            return None

        sure = _within(room * 2 / 3, SURE if stall.dead else (SURE[0], DEEPEST_EASE))
        way = self._toward_safe(mvs, -side)
        if (eased := self._push_of(way)) >= 0.8 * sure:  # the push can be taken back
            if not trend.pinned:
                way *= min((travel + _within(stall.room(-side) * 2 / 3, SURE)) / eased, 1)
        elif not (stopped or far_out):
            return None
        elif travel + (further := self._push_of(onward := self._toward_safe(mvs, side))) >= sure > travel:
            way = onward * (sure - travel) / further  # the law is on its way to the safe values
        elif not (stopped or max(travel, overdue) >= self._proof(stall, room, sure)):
            return None
        first = inf if stopped else self._first_push(stall, travel, overdue, room, owing)
        return Probe(trend, stall, row + 1, mvs.copy(), way, first, self._limits.max_step)

    def _is_off(self, grains: float) -> bool:
        return abs(self._trend.error) > grains * self._trend.grain

    def _has_stopped(self, stall: Stall) -> bool:
        """It gives one value while the MVs are at a stop, and a live sensor would not."""
        trend = self._trend
        if not (stall.exact and trend.pinned):
            return False
        # On a line the law's own moves pass for noise, and they end at a stop.
        lost_its_noise = not trend.by_part and trend.sensor.stuck and stall.length > trend.settling / 2
        return bool(stall.abrupt or (trend.tag.trip and lost_its_noise))

    def _owes_an_answer(self, stall: Stall, side: float) -> bool:
        """An error has stood so long that any law would have turned it into a change that shows."""
        trend = self._trend
        owed = OWED / 2 if self._is_off(OFF) else OWED
        if side * stall.owed <= owed * trend.grain * trend.reaction or trend.since_step <= trend.reaction:
            return False
        return side * (trend.push - self._stalls.oldest.push) > 0

    def _first_push(self, stall: Stall, travel: float, overdue: float, room: float, owing: bool) -> float:
        """A test begins gently, but takes back at once what could do harm."""
        trend = self._trend
        wide = self._is_off(WIDE)
        alarming = overdue > room / 2 or (wide and (self._stalls.flat.abrupt or travel > FAR[0]))
        if room < 1 and (alarming if stall.dead else wide and overdue > room):
            return inf
        first = _within(max(travel, CLEAR * trend.grain / trend.effect), FIRST)
        if trend.pinned or (owing and self._is_off(OFF)):
            first = FIRST[1]
        return max(first, travel if stall.dead else travel - room / 2)

    def _far(self, stall: Stall, room: float) -> float:
        """The travel that calls for a test."""
        trend, grain = self._trend, self._trend.grain / self._trend.effect
        if stall.doubted:  # on an integrator, a small push is enough if it lasts
            lasting = room < 1 and stall.length > 2 * trend.settling
            return _within(2 * grain if lasting else room / 2, FAR)
        if trend.by_part and room >= 1:  # one part eased is one part spoilt
            return inf
        return max(LIVE * _within(room / 2 / LIVE, FAR), CLEAR * grain)

    def _proof(self, stall: Stall, room: float, sure: float) -> float:
        """The travel that the law must have made by itself, where a test can add little to it."""
        trend = self._trend
        if not stall.dead:
            return _within(room, (sure, DEEPEST_EASE))
        if room >= 1:
            return STICKS[1] if trend.pinned else sure
        if trend.by_part or not self._is_off(OFF):
            return STICKS[1]
        if stall.abrupt:  # no sticking valve explains that
            return min(CLEAR * trend.grain / trend.effect, STICKS[1])
        return _within(max(room / WORST_GAIN, OWED * trend.grain / trend.effect), STICKS)

    def _toward_safe(self, mvs: Array, side: float) -> Array:
        """The way toward the safe values, of those MVs that then push the reading to that side."""
        limits = self._limits
        deepest = DEEPEST_EASE * (limits.high - limits.low)
        way = np.clip(np.nan_to_num(limits.safe - mvs), -deepest, deepest)
        way[self.held] = 0
        return np.where(side * way * self._trend.mv_weights > 0, way, 0)

    def _push_of(self, way: Array) -> float:
        return float(abs(np.dot(self._trend.mv_weights, way)))

    def _test_is_due(self, far: float) -> bool:
        """A sensor that gives one value may freeze unseen, so it is tested often if a trip relies on it."""
        trend, passed = self._trend, self._passed
        pause = trend.settling * (1 if self._stalls.is_still and trend.tag.trip else RETEST)
        if not passed or self._since_test >= pause:
            return True
        same_place = abs(trend.level - passed.level) <= max(2 * trend.band, CLEAR_ANSWER * trend.effect)
        return not same_place or (trend.push - passed.push) * copysign(1, trend.error) >= far

    def _judge(self, probe: Probe, row: int) -> str | None:
        trend = self._trend
        if row + 1 - probe.row - probe.elapsed > trend.reaction + LONGEST_GAP:
            self.probe = None
            return None
        if not probe.ends(row):
            return None
        wrong_at, recent = self._wrong_at, self._since_test < 3 * trend.settling + 20
        self.forget()
        self._since_test, self._passed = 0, probe if probe.passed else None
        self._stalls.start_over()
        trend.sensor.forget()  # the test's own turns are no noise
        if not probe.stirred:
            stays = f"{trend.name} does not respond: it stays at {trend.level:.4g}, although its actuators"
            return f"{stays} {'were eased toward their safe values' if probe.eases else 'have travelled far'}"
        if probe.wrong_way and not probe.passed:
            # A load that lets go looks the same, but does not come back with the push and go again.
            if recent and abs(probe.level - wrong_at) < probe.wrong_way / 2:
                return f"{trend.name} responds the wrong way: it went toward its setpoint when eased, twice"
            self._wrong_at = probe.level
        return None


def _within(value: float, bounds: tuple[float, float]) -> float:
    return min(max(value, bounds[0]), bounds[1])
