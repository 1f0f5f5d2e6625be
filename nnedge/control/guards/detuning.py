"""The ladder down which a failing law is sent, a rung at a time, and up which it creeps back."""

from math import floor, hypot, inf, nan, pi
from typing import NamedTuple

from nnedge.control.guards.strokes import alike
from nnedge.control.guards.trend import Trend

FALLBACK, GENTLEST = 2, 6  # rungs; see DynamicEngine
WIDE, VIOLENT = 0.04, 0.4  # the MVs' swing that calls for detuning, and for a trip, as pushes
TRAVEL = 0.8  # of the MVs over all its strokes, as a push: the narrower a swing, the longer it must last
SAME_PERIOD = 1.25  # a load keeps its period when the law changes; a loop's own swing does not
CANCELLED = 0.55  # a CV that swings less than this share of what its MVs would cause is held against a load
LONE, CALM = 8, 20  # settling times in which one rung is climbed: after a lone swing, and after more
UNMOVED = 1.5  # times as large beside the MVs': a swing that has not fallen with theirs is a load's
SAME_RUNG, CLEARANCE = 0.25, 0.4  # of a rung: a climb that does not count, and the margin kept from a relapse


class Swing(NamedTuple):
    """From end to end. A single overshoot has no `mv` or `period` yet, so neither can excuse it."""

    trend: Trend
    cv: float
    mv: float = nan  # as a push
    period: float = nan
    strokes: int = 1
    steady: bool = False  # it no longer grows

    @property
    def gain(self) -> float:
        """The CV's swing over what the MVs' should cause, through the process's lag."""
        trend = self.trend
        passed = 1 / hypot(trend.leak, 2 * pi * trend.lag / self.period)
        return self.cv / (self.mv * trend.effect * passed or 1e-9) if trend.modelled else nan

    def outlasts(self, before: "Swing") -> bool:
        """Whether it is the same swing, although the MVs now do far less for it."""
        same = self.steady and self.trend is before.trend and alike(self.period, before.period, SAME_PERIOD)
        return same and self.cv > before.cv / 2 and self.cv * before.mv > UNMOVED * before.cv * self.mv


class Detuning:
    """Creeping back, a law meets the next swing while that is small, and then stays clear of that height.

    A load that cycles looks just like a loop that swings, until the law changes. So each rung is on trial.
    """

    def __init__(self, settling: float) -> None:
        self._settling = settling
        self.reset()

    def reset(self) -> None:
        self.depth = self._least = 0.0
        self._calm_for, self._pace = inf, LONE  # settling times: since the climb ended, and for each rung
        self._trial: tuple[Swing, float, float] | None = None  # with the depth and the least before it
        self._loads: dict[Trend, float] = {}  # swings that detuning did not lessen

    def forgive(self) -> None:
        """New weights predict better, but must still show that they control better."""
        self.depth, self._least, self._pace, self._trial = min(self.depth, 1), 0.0, LONE, None

    def fall_back(self, trend: Trend) -> None:
        if abs(trend.error) > self._loads.get(trend, 0):
            self._descend(FALLBACK)

    def swings(self, swing: Swing, in_fallback: bool) -> bool:
        """Returns whether even the gentlest law keeps the loop swinging."""
        if self._trial and swing.outlasts(self._trial[0]):
            _, depth, self._least = self._trial
            self.depth, self._calm_for, self._trial = min(self.depth, depth), inf, None
            self._loads[swing.trend] = 2 * swing.cv
        narrow = swing.mv < max(WIDE, TRAVEL / swing.strokes)
        if narrow or swing.gain < CANCELLED or swing.cv < self._loads.get(swing.trend, 0):
            return False
        rung = max(floor(self.depth + SAME_RUNG), FALLBACK * in_fallback) + 1
        if rung > GENTLEST:
            return swing.mv > VIOLENT
        same = self._trial and alike(swing.period, self._trial[0].period, SAME_PERIOD)
        self._trial = swing, *(self._trial[1:] if self._trial and same else (self.depth, self._least))
        self._descend(rung, swing.mv > VIOLENT)
        return False

    def recover(self, periods: int, in_fallback: bool) -> None:
        if in_fallback and self.depth <= 1:
            return  # the law is not on trial while the PID stands in for it
        if self.depth > self._least:
            self.depth = max(self.depth - periods / self._settling / self._pace, self._least)
        else:
            self._calm_for += periods / self._settling

    def _descend(self, rung: int, violent: bool = False) -> None:
        relapse = self._calm_for < 2 * CALM
        if relapse and self._pace == CALM and self.depth % 1 < 1 - SAME_RUNG:
            self._least = min(self.depth + CLEARANCE, rung)
        self.depth, self._pace, self._calm_for = (
            max(self.depth, rung),
            CALM if relapse or violent else LONE,
            0.0,
        )
