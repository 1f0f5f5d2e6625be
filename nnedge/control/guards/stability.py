"""A law that makes things worse: it pushes a reading that is past its setpoint, or keeps it swinging."""

from collections.abc import Sequence
from math import copysign, hypot, isnan, nan, pi

from nnedge.config import Plant
from nnedge.control.alarms import Alarms
from nnedge.control.guards.detuning import FALLBACK, Detuning, Swing
from nnedge.control.guards.sensors import JUMP_COUNTS
from nnedge.control.guards.strokes import SUSTAINED, Strokes
from nnedge.control.guards.trend import Trend
from nnedge.records import Decision

WELL_PAST = 0.03  # of the effect, or of the range if that is less, for a CV with no tolerance
WRONG_PUSH = 0.02  # of the effect
FEWEST, KEPT = 4, 10  # strokes that make a swing; those of one that grows count double
CHATTER, STROKE = 8, 0.12  # the MVs' strokes that make one which the reading hides, and the least, as a push
SLOWEST = 4  # settling times: the longest cycle that a loop makes by itself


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


class Oscillation:
    """Finds a swing that no setpoint or DV explains."""

    def __init__(self, trend: Trend) -> None:
        self._trend, self._errors, self._pushes = trend, Strokes(KEPT), Strokes(CHATTER)
        self._setpoint = self._load = nan  # as the last stroke began
        self._push = nan  # through the process's lag, which leaves out the noise
        self.forget()

    def forget(self) -> None:
        self._errors.clear()
        self._pushes.clear()
        self._step = self._near = 0.0  # the error that a setpoint's step made, and the time spent near it

    def found(self, periods: int) -> Swing | None:
        trend = self._trend
        error = trend.setpoint - trend.sensor.value
        least = max(2 * trend.band, JUMP_COUNTS * trend.sensor.count)
        asked = abs(trend.setpoint - self._setpoint) + abs(trend.load - self._load) * trend.effect
        if not asked <= max(least, self._errors.size / 4):
            step = 0 if trend.since_step else copysign(max(abs(error), asked), error)
            if (trend.setpoint - self._setpoint) * self._step > 0:  # a staircase counts as one step
                step = max(step, self._step, key=abs)
            self.forget()
            self._setpoint, self._load, self._step = trend.setpoint, trend.load, step
        return (
            self._overshoot(error, periods)
            or self._in_reading(error, least, periods)
            or self._in_moves(error, periods)
        )

    def _overshoot(self, error: float, periods: int) -> Swing | None:
        """A step that is answered with as large an error the other way needs no further cycle."""
        trend, step = self._trend, self._step
        if not step:
            return None
        self._near += periods * (abs(trend.error) < abs(step) / 4)
        if self._near > max(trend.since_step, trend.reaction) / 2:
            self._step = 0.0  # it has come to rest, so what follows is a load's doing
        # The level lags on a ramp, and one reading may be a spike, so both must say so.
        elif min(-trend.error / step, -error / step) > SUSTAINED and abs(trend.error) > 2 * trend.unusual:
            return Swing(trend, abs(error - step))
        return None

    def _in_reading(self, error: float, least: float, periods: int) -> Swing | None:
        trend, errors = self._trend, self._errors
        rate = min(periods * trend.lag_rate, 1)
        self._push = trend.push if isnan(self._push) else self._push + rate * (trend.push - self._push)
        if not errors.follow(error, least, periods, self._push):
            return None
        if not errors.run or not errors.run[-1].length:
            self._setpoint, self._load = trend.setpoint, trend.load
        count = errors.sustained()
        if count > 2 and errors.growing and errors.size > 3 * trend.unusual:
            count *= 2
        if count < FEWEST or errors.period > SLOWEST * trend.settling:
            return None
        mv = errors.other * hypot(1, 2 * pi * trend.lag / errors.period)
        return Swing(trend, errors.size, mv, errors.period, count, errors.steady)

    def _in_moves(self, error: float, periods: int) -> Swing | None:
        """A quick swing passes for noise in the reading, long after it shows in the MVs."""
        trend, pushes = self._trend, self._pushes
        if not pushes.follow(trend.push, STROKE, periods, error) or len(pushes.run) < FEWEST:
            return None
        if pushes.period >= 2 * trend.reaction or pushes.other <= JUMP_COUNTS * trend.sensor.count:
            return None
        # Two swings at once keep no time, but give the MVs no rest either.
        restless = sum(stroke.length for stroke in pushes.run) < CHATTER * trend.reaction
        widest = pushes.run[-1].size > SUSTAINED * max(stroke.size for stroke in pushes.run)
        grows = pushes.growing and not pushes.steady  # three strokes may rise by chance, after larger ones
        grows &= trend.since_step > 2 * trend.reaction  # and a plan for a step has strokes of its own
        wild = grows or (restless and widest and len(pushes.run) == CHATTER)
        if pushes.sustained() == CHATTER or (wild and pushes.other > 2 * trend.unusual):
            return Swing(trend, pushes.other, pushes.size, pushes.period, len(pushes.run), pushes.steady)
        return None


class StabilityGuard:
    def __init__(self, plant: Plant, trends: Sequence[Trend], alarms: Alarms) -> None:
        self.ladder = Detuning(max(trend.settling for trend in trends))
        self._overruns = {trend: Overrun(trend, plant.guards.bad_steps) for trend in trends}
        self._oscillations = {trend: Oscillation(trend) for trend in trends}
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
        self._oscillations[trend].forget()

    def note(self, decision: Decision) -> None:
        self._in_fallback = decision.fallback
        if decision.weights != self._weights:
            self._weights = decision.weights
            self.ladder.forgive()

    def recover(self, periods: int) -> None:
        """Each step, with the periods for which the MVs have been ours."""
        if stepped := [trend for trend in self._oscillations if not trend.since_step and trend.effect]:
            # One CV's step is a load to the others, and to those with smaller steps too.
            self._forget_swings(but=max(stepped, key=lambda trend: abs(trend.error) / trend.effect))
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
        if swing := self._oscillations[trend].found(periods):
            depth = ladder.depth
            if ladder.swings(swing, self._in_fallback):
                return f"{trend.name} keeps swinging, even under the gentlest PID"
            if ladder.depth != depth:
                self.forget()  # one swing shows in every CV, and must count once
                taken = self._has_fallback and ladder.depth >= FALLBACK
                done = "a gentle PID takes over" if taken else "the law is detuned"
                self._cause = f"{trend.name} swings by itself, so {done}"
        return None

    def _forget_swings(self, but: Trend | None = None) -> None:
        for trend, oscillation in self._oscillations.items():
            if trend is not but:
                oscillation.forget()
