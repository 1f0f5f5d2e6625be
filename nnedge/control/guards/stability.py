"""A law that makes things worse: it pushes a reading that is past its setpoint, or keeps it swinging."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan, nan

from nnedge.config import Plant
from nnedge.control.alarms import Alarms
from nnedge.control.guards.detuning import FALLBACK, Detuning, Swing
from nnedge.control.guards.trend import CLEAR, Trend
from nnedge.records import Decision

WELL_PAST = 0.03  # of the effect, or of the range if that is less, for a CV with no tolerance
WRONG_PUSH = 0.02  # of the effect
SUSTAINED, GROWING = 0.75, 0.8  # of the peak one cycle before, and half a cycle before
CANCELLED = 0.4  # a CV that swings less than this share of what its MVs would cause is held against a load
STROKE, STROKES = 0.12, 3  # a step of a setpoint or a load is answered with two, out and back
ARRIVED = 0.5  # of a setpoint's step: while it settles, a smaller error shows that the strokes are working


class Overrun:
    """Times how long a CV has been well off its setpoint, not closing, while the MVs have not given way."""

    def __init__(self, trend: Trend, least: int) -> None:
        self._trend, self._patience = trend, least + 2 * trend.delay + trend.lag / 8
        tag = trend.tag
        self._well = 3 * tag.tolerance if tag.tolerance else WELL_PAST * min(trend.effect, tag.span)
        self.forget()

    def forget(self) -> None:
        """The law may come gently from a transfer or a stop, so it then has a lag's grace."""
        self.side, self._time, self._grace = 0, 0.0, self._trend.lag
        self._push = self._first_push = self._load = self._level = self._worst = self.wrong_push = nan

    def lasts(self, periods: int) -> bool:
        trend = self._trend
        size, side = abs(trend.error), 1 if trend.error > 0 else -1
        self._grace = trend.lag if trend.pinned else self._grace - periods
        near = size < self._well or size < 3 * trend.band or size < min(trend.unusual, 3 * self._well)
        if near or self._grace > 0:
            self.side = 0
            return False
        closing = side * (trend.level - self._level) > trend.band or size < self._worst / 2
        self._worst = max(size, self._worst)
        if side != self.side or closing:
            self.side, self._time, self._worst = side, 0.0, size
            self._push, self._load, self._level = trend.felt_push, trend.load, trend.level
            self._first_push = trend.push
        wrong = side * (self._push - trend.push)
        self.wrong_push = min(wrong, wrong + side * (self._load - trend.load))
        if side * (trend.push - self._first_push) > WRONG_PUSH:  # it is giving way, however slowly
            self.wrong_push = min(self.wrong_push, 0)
        self._time = self._time + periods if self.wrong_push >= 0 else 0
        return self._time > self._patience


@dataclass(slots=True)
class Lobe:
    """One excursion of the error to one side, up to the start of the next."""

    side: int
    setpoint: float
    load: float
    stepped: bool  # a change of setpoint began it
    peak: float = 0.0
    length: float = 0.0
    quiet: float = 0.0
    least_push: float = inf
    most_push: float = -inf
    felt_push: float = 0.0  # as it ended


class Oscillation:
    """Finds three lobes in a row, evenly spaced and not dying away, that no setpoint or DV explains."""

    def __init__(self, trend: Trend) -> None:
        self._trend = trend
        self.lobes: list[Lobe] = []
        self._time = 0.0
        self._disturbed_at = self._rang_at = -inf

    def sustained(self, periods: int, hasty: bool) -> Swing | None:
        """If `hasty`, two wide lobes are enough, if the second is hardly smaller."""
        trend, lobes = self._trend, self.lobes
        size, side = abs(trend.error), 1 if trend.error > 0 else -1
        self._time += periods
        clear = size > 2 * trend.band
        if clear and not (lobes and lobes[-1].side == side):
            if lobes and lobes[-1].quiet > lobes[-1].length / 2 + 1:
                lobes.clear()
            lobes.append(Lobe(side, trend.setpoint, trend.load, trend.since_step < 3))
            del lobes[:-3]
        if not lobes:
            return None
        hasty &= not trend.ramping and self._time - self._disturbed_at > trend.settling
        last = lobes[-1]
        last.length += periods
        if not clear:
            last.quiet += periods
        elif size > last.peak:
            last.peak = size
        if not last.least_push <= trend.push <= last.most_push:
            last.least_push = min(last.least_push, trend.push)
            last.most_push = max(last.most_push, trend.push)
        last.felt_push = trend.felt_push
        by_dvs = abs(trend.load - lobes[0].load) * trend.effect
        if by_dvs > last.peak / 2:
            self._disturbed_at = self._time
        if (
            2 * abs(trend.setpoint - lobes[0].setpoint) + by_dvs > last.peak / 2
            or last.length > 3 * trend.settling
        ):
            lobes.clear()
        if len(lobes) < 2:
            return None
        first, before = lobes[0], lobes[-2]
        # Two lobes could be a load that came and went, unless a setpoint began the first.
        hasty &= len(lobes) == 3 or first.stepped
        growing = hasty and last.peak > max(GROWING * first.peak, GROWING * before.peak, CLEAR * trend.band)
        even = first.length < 2.5 * before.length + 1 and before.length < 2.5 * first.length + 1
        steady = len(lobes) == 3 and even and min(last.peak, before.peak) >= SUSTAINED * first.peak
        if not (growing or steady):
            return None
        caused = max(lobe.felt_push for lobe in lobes) - min(lobe.felt_push for lobe in lobes)
        if (gain := (before.peak + last.peak) / (caused * trend.effect or inf)) < CANCELLED:
            return None
        travel = max(lobe.most_push for lobe in lobes) - min(lobe.least_push for lobe in lobes)
        gain = gain if len(lobes) == 3 and not first.stepped else nan
        lobes.clear()
        rang_at, self._rang_at = self._rang_at, self._time
        if not growing and self._time - rang_at > 4 * max(first.length + before.length, trend.reaction):
            return None  # a little ringing may die out by itself
        return Swing(trend, max(before.peak, last.peak), travel, True, growing, gain)


class Chatter:
    """Counts the MVs' wide strokes to and fro. A quick swing shows there long before it does in the CV."""

    def __init__(self, trend: Trend) -> None:
        self._trend, self._step = trend, 0.0
        self.forget()

    def forget(self) -> None:
        self._extreme = self._turn = self._setpoint = self._load = self._before = nan
        self._direction, self._strokes, self._since, self._peak = 0, 0, 0.0, 0.0

    def sustained(self, periods: int) -> Swing | None:
        trend = self._trend
        self._since += periods
        asked = abs(trend.setpoint - self._setpoint) + abs(trend.load - self._load) * trend.effect
        self._load = trend.load
        if not asked <= trend.band:  # a ramp asks too, by little and little
            self._setpoint, self._strokes, self._since = trend.setpoint, -STROKES, 0.0
        if self._since > 1.5 * trend.reaction or isnan(self._extreme):
            self._extreme, self._direction, self._strokes, self._since = trend.push, 0, 0, 0.0
        error = trend.setpoint - trend.sensor.value
        size = abs(error)
        if not trend.since_step:
            self._step = error
        elif error * self._step < -ARRIVED * self._step**2:
            self._step = 0.0  # it has overshot too far to excuse any more strokes
        if self._strokes <= 0:
            self._peak = self._before = size
        elif size > self._peak:
            self._peak = size
        change = trend.push - self._extreme
        if change * self._direction > 0:
            self._extreme = trend.push
        elif abs(change) > STROKE:
            stroke, self._turn = abs(self._extreme - self._turn), self._extreme
            self._extreme, self._direction, self._since = trend.push, 1 if change > 0 else -1, 0.0
            self._strokes += 1
            if self._strokes >= STROKES:
                self._strokes = 0
                if trend.since_step < 1.5 * trend.settling and size < ARRIVED * abs(self._step):
                    return None
                strayed = self._peak - self._before  # the rest was there already, as after a step
                return Swing(trend, self._peak, stroke, lasting=strayed > CLEAR * trend.band)
        return None


class StabilityGuard:
    def __init__(self, plant: Plant, trends: Sequence[Trend], alarms: Alarms) -> None:
        self.ladder = Detuning(max(trend.settling for trend in trends))
        self._overruns = {trend: Overrun(trend, plant.guards.bad_steps) for trend in trends}
        self._oscillations = {trend: Oscillation(trend) for trend in trends}
        self._chatters = {trend: Chatter(trend) for trend in trends}
        self._has_fallback = plant.control.law in ("predictive", "inverse")
        self._alarms, self._cause = alarms, ""
        self._in_fallback, self._weights = False, 0

    def forget(self) -> None:
        """The law has not chosen the MVs for this step."""
        self._forget_swings()
        for overrun in self._overruns.values():
            overrun.forget()

    def interrupt(self, trend: Trend) -> None:
        """A guard's test has the MVs for this step."""
        self._overruns[trend].side = 0
        self._oscillations[trend].lobes.clear()
        self._chatters[trend].forget()

    def note(self, decision: Decision) -> None:
        self._in_fallback = decision.fallback
        if decision.weights != self._weights:
            self._weights = decision.weights
            self.ladder.forgive()

    def recover(self, periods: int) -> None:
        """Each step, with the periods for which the MVs have been ours."""
        self.ladder.recover(periods, self._in_fallback)
        if self.ladder.depth or "detuned" in self._alarms.active:
            self._alarms.update("detuned", self._cause if self.ladder.depth else None)

    def check(self, trend: Trend, periods: int, free: bool) -> str | None:
        """Why to trip. The law is `free` if it has the MVs that it needs to reach every setpoint."""
        tag, ladder, overrun = trend.tag, self.ladder, self._overruns[trend]
        if not free or (
            tag.setpoint is None and tag.limits and tag.limits[0] <= trend.level <= tag.limits[1]
        ):
            overrun.forget()
        elif overrun.lasts(periods):
            pushes = f"{trend.name} is well past its setpoint, and the law still pushes"
            if self._has_fallback and not self._in_fallback:
                ladder.fall_back(trend)
                overrun.forget()
                self._cause = f"{pushes}, so a PID takes over"
            elif overrun.wrong_push > WRONG_PUSH and len(self._overruns) == 1:
                return pushes
        for other in self._overruns:  # another CV's step is a load to this one
            if other.since_step < 3 and other is not trend:
                self._oscillations[trend].lobes.clear()
        swing = self._oscillations[trend].sustained(periods, hasty=ladder.depth < 0.75)
        if swing := swing or self._chatters[trend].sustained(periods):
            self._forget_swings()  # one swing shows in every CV, and must count once
            if ladder.swings(swing, self._in_fallback):
                return f"{trend.name} keeps swinging, even under the gentlest PID"
            taken = self._has_fallback and ladder.depth >= FALLBACK
            done = "a gentle PID takes over" if taken else "the law is detuned"
            self._cause = f"{trend.name} swings by itself, so {done}"
        return None

    def _forget_swings(self) -> None:
        for trend, oscillation in self._oscillations.items():
            oscillation.lobes.clear()
            self._chatters[trend].forget()
