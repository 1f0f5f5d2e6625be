"""An MV that moves only in jumps, because it sticks or counts in whole numbers. Feedback would make it hunt.

Where the nearest jump leaves an offset, the MVs rest until the error is larger than a jump could mend.
"""

from collections.abc import Sequence
from itertools import compress
from math import inf, nan

from nnedge.config import Plant
from nnedge.control.alarms import Alarms
from nnedge.control.guards.hunting import Hunt
from nnedge.control.guards.trend import Trend
from nnedge.records import Array, Event, Mvs

QUIET = 1 / 3  # of the swing: what a rest may leave of it
RETRY = 100  # settling times of rest, after which the valve may have been mended
SLIP, TURNS = (0.01, 0.15), 3  # of an MV's range; and how many such jumps are a hunt
MISS, STILL = 0.005, 0.002  # of an MV's range: a position that misses its command, and one that stands


class Rest:
    """It lasts while every CV stays within its gap, and neither a setpoint nor a DV disturbs one."""

    def __init__(self, trends: Sequence[Trend], gaps: list[float], mvs: Array, hunt: Hunt | None) -> None:
        self.gaps, self.mvs, self.hunt, self.length = gaps, mvs, hunt, 0.0
        self.on_trial, self.least, self.most = bool(hunt), inf, -inf  # the hunting CV's levels, once settled
        self._marks = [(trend, trend.setpoint, trend.load) for trend in trends]

    @property
    def disturbed(self) -> bool:
        return any(
            abs(trend.setpoint - setpoint) + abs(trend.load - load) * trend.effect > gap / 2
            for (trend, setpoint, load), gap in zip(self._marks, self.gaps, strict=True)
        )


class StictionGuard:
    def __init__(self, plant: Plant, trends: Sequence[Trend], alarms: Alarms) -> None:
        self.resting: Array | None = None  # the moves, while they rest
        self._trends = [trend for trend in trends if trend.effect]
        self._hunts = [Hunt(trend) for trend in self._trends if trend.leak == 1]  # an integrator cannot rest
        self._untold = [trend for trend in self._trends if trend.leak < 1]
        self._setpoints = {trend: nan for trend in self._trends if trend.tag.setpoint is not None}
        self._names, self._alarms = list(plant.manipulated), alarms
        self._spans = [tag.span for tag in plant.manipulated.values()]
        self._reaction = max(trend.reaction for trend in trends)
        self._settling = max(trend.settling for trend in trends)
        self._rate = min(1 / max(trend.lag for trend in trends), 0.2)
        self._resolution: Array | None = None
        self._count_gaps: list[float] = []
        self._positions, self._stuck_for = [nan] * len(self._names), [0] * len(self._names)
        self._last_jumps, self._turns = [0.0] * len(self._names), [0] * len(self._names)
        self._stood = [False] * len(self._names)  # still, and away from its command
        self._rest: Rest | None = None

    def forget(self) -> None:
        self.resting = self._rest = None
        for hunt in self._hunts:
            hunt.forget()

    def watch(self, mvs: Array, periods: int) -> None:
        if self.resting is None:
            for trend, setpoint in self._setpoints.items():
                if not abs(trend.setpoint - setpoint) <= trend.band:
                    self._setpoints[trend] = trend.setpoint
                    for hunt in self._hunts:
                        hunt.forget()
            for hunt in self._hunts:
                due = hunt.may_rest(periods) and self._keeps_limits(hunt.middle - mvs)
                if due and self._within(gaps := self._slip_gaps(hunt)):
                    self._rest, self.resting = Rest(self._trends, gaps, mvs, hunt), hunt.middle
        if not self._rest and self._count_gaps and self._within(self._count_gaps):
            self._rest = Rest(self._trends, self._count_gaps, mvs, None)
        if not (rest := self._rest):
            return
        rest.length += periods
        if rest.disturbed or not self._keeps_limits(0 * mvs):
            self._wake()
        elif not self._within(rest.gaps) or rest.most - rest.least > QUIET * (
            rest.hunt.swing if rest.hunt else 0
        ):
            if rest.hunt and rest.on_trial:
                rest.hunt.judge(borne_out=False)
            self._wake()
        elif rest.hunt:
            self._try(rest, rest.hunt)
        elif self.resting is None:  # whole counts first dither about the best one
            rest.mvs = rest.mvs + self._rate * (mvs - rest.mvs)
            self.resting = rest.mvs if rest.length > 2 * self._reaction else None

    def watch_position(self, mvs: Mvs, acting: bool) -> None:
        """Tell of an MV that is seen to stand away from its command, while that leaves an offset."""
        if mvs.resolution is not self._resolution and mvs.resolution is not None:
            self._count(mvs.resolution)
        if mvs.position is mvs.command:
            return
        stood = self._stood.copy()
        for i, (position, command) in enumerate(
            zip(mvs.position.tolist(), mvs.command.tolist(), strict=True)
        ):
            if not (acting and abs(position - self._positions[i]) <= STILL * self._spans[i]):
                self._seen_to_move(i, position - self._positions[i] if acting and self._stood[i] else 0)
                self._positions[i], self._stuck_for[i], self._stood[i] = position, 0, False
            elif abs(command - position) > MISS * self._spans[i]:
                self._stood[i], offset = True, self._leaves_offset(i)
                self._stuck_for[i] += offset
                if offset and self._stuck_for[i] == round(3 * self._settling):
                    stands = f"{self._names[i]} stays at {position:.4g} although told {command:.4g}"
                    self._tell(f"{stands}: it sticks, or someone else has it")
        for trend in self._trends if stood != self._stood else ():
            trend.held_up = any(compress(trend.mv_weights, self._stood))

    def _seen_to_move(self, mv: int, jump: float) -> None:
        """A valve that jumps to and fro, each time after standing off its command, hunts."""
        last, self._last_jumps[mv] = self._last_jumps[mv], jump
        slipped = jump * last < 0 and SLIP[0] < abs(jump) / self._spans[mv] < SLIP[1]
        self._turns[mv] = self._turns[mv] + 1 if slipped else 0
        if self._turns[mv] == TURNS:
            self._turns[mv] = 0
            for hunt in self._hunts:
                if weight := hunt.trend.mv_weights[mv]:
                    hunt.seen(abs(jump * weight))
            for trend in [trend for trend in self._untold if trend.mv_weights[mv]]:
                self._untold.remove(trend)
                self._tell(f"{self._names[mv]} sticks, and must cycle: {trend.name} would drift if it rested")

    def _wake(self) -> None:
        if self.resting is None:
            self._rest = None
        else:
            self.forget()

    def _try(self, rest: Rest, hunt: Hunt) -> None:
        """The CV must go quiet for as long as a cycle took."""
        trend, settled = hunt.trend, rest.length - self._reaction - self._settling
        if rest.on_trial and settled > 0:
            rest.least, rest.most = min(rest.least, trend.level), max(rest.most, trend.level)
            if settled > min(hunt.period, 5 * self._settling):
                rest.on_trial = False
                rest.gaps[self._trends.index(trend)] = min(
                    hunt.gap, max(1.5 * abs(trend.error), hunt.swing / 2)
                )
                hunt.judge(borne_out=True)
                why = f"The actuator of {trend.name} sticks, so it rests rather than hunt"
                self._tell(f"{why}; the offset is {-trend.error:+.3g}")
        elif settled > RETRY * self._settling:
            self.forget()

    def _slip_gaps(self, hunt: Hunt) -> list[float]:
        """A rest may not cost a tolerance that the hunting kept."""
        share = hunt.gap / hunt.trend.effect
        return [
            min(share * trend.effect, max(trend.tag.tolerance or inf, hunt.swing * (trend is hunt.trend)))
            for trend in self._trends
        ]

    def _keeps_limits(self, shift: Array) -> bool:
        """Whether each CV that has limits would be inside them, after this change of the MVs."""
        return all(
            limits[0] <= trend.level + trend.effect * (shift @ trend.mv_weights) <= limits[1]
            for trend in self._trends
            if (limits := trend.tag.limits)
        )

    def _within(self, gaps: list[float]) -> bool:
        for trend, gap in zip(self._trends, gaps, strict=True):
            if gap <= trend.sensor.noise or abs(trend.error) > gap + trend.sensor.noise:
                return False
        return True

    def _tell(self, message: str) -> None:
        self._alarms.tell(Event("stiction", message, "warning"))

    def _leaves_offset(self, mv: int) -> bool:
        return any(
            t.mv_weights[mv] and abs(t.error) > max(2 * t.sensor.noise, t.band / 4) for t in self._trends
        )

    def _count(self, resolution: Array) -> None:
        """The offset that whole counts may leave. With MVs to spare, the finest of them decides."""
        self._resolution, combine = resolution, min if len(self._names) > len(self._trends) else sum
        gaps = [
            combine([abs(w) * count for w, count in zip(t.mv_weights, resolution, strict=True) if w])
            * t.effect
            for t in self._trends
        ]
        self._count_gaps = gaps if all(gaps) else []
