"""The ladder down which a failing law is sent, a rung at a time, and up which it creeps back."""

from dataclasses import dataclass
from math import floor, inf, isnan, nan

from nnedge.control.guards.trend import UNUSUAL, Trend

FALLBACK, GENTLEST = 2, 6  # rungs; see DynamicEngine
WIDE, VIOLENT = 0.08, 0.4  # the MVs' swing that calls for detuning, and for a trip, as pushes
HASTY_CALM, CALM = 2, 20  # settling times in which one rung is climbed: after a lone swing, and after more
TRIAL, BETTER = 3, 0.8  # settling times after which a rung must have left this share of the error
UNMOVED = 1.5  # times its former gain: a swing that has not fallen with the MVs' is none of their making
SAME_RUNG, CLEARANCE = 0.25, 0.4  # of a rung: a climb that does not count, and the margin kept from a relapse


@dataclass(frozen=True, slots=True)
class Swing:
    trend: Trend
    peak: float  # of the error
    mv: float  # from end to end, as a push
    lasting: bool  # it showed in the CV, and not only in the MVs
    hasty: bool = False  # it has not yet gone on for cycles
    gain: float = nan  # the CV's swing over what the MVs' should cause


@dataclass(slots=True)
class Trial:
    """How things stood before a run of rungs was taken, and how they have gone since the last."""

    trend: Trend
    depth: float
    least: float
    peak: float = 0.0
    gain: float = nan
    error_before: float = 0.0
    periods: float = 0.0
    error: float = 0.0  # summed
    least_push: float = inf
    most_push: float = -inf

    def add(self, periods: int) -> None:
        push = self.trend.push
        self.periods, self.error = self.periods + periods, self.error + periods * abs(self.trend.error)
        self.least_push, self.most_push = min(self.least_push, push), max(self.most_push, push)

    @property
    def in_vain(self) -> bool:
        calm = self.most_push - self.least_push < VIOLENT
        return calm and self.error > self.periods * max(BETTER * self.error_before, self.trend.band)


class Detuning:
    """Creeping back, a law meets the next swing while that is small, and then stays clear of that height.

    A load that cycles looks just like a loop that swings, until the law changes. So each rung is on trial.
    """

    def __init__(self, settling: float) -> None:
        self._settling = settling
        self.reset()

    def reset(self) -> None:
        self.depth = self._least = 0.0
        self._calm_for, self._rate = inf, 0.0  # in settling times, since the latest failure
        self._trial: Trial | None = None
        self._loads: dict[Trend, float] = {}  # errors that detuning did not lessen

    @property
    def _troubled(self) -> bool:
        return self._rate == 1 / CALM and self._calm_for < 2 * CALM

    def forgive(self) -> None:
        """New weights predict better, but must still show that they control better."""
        self.depth, self._least, self._trial = float(self._troubled), 0.0, None

    def fall_back(self, trend: Trend) -> None:
        if abs(trend.error) > self._loads.get(trend, 0):
            self._descend(FALLBACK, Swing(trend, abs(trend.error), 0, lasting=True))

    def swings(self, swing: Swing, in_fallback: bool) -> bool:
        """Returns whether even the gentlest law keeps the loop swinging."""
        trend, trial = swing.trend, self._trial
        if (
            trial
            and trial.trend is trend
            and swing.gain > UNMOVED * trial.gain
            and swing.peak > trial.peak / 3
        ):
            trial.peak = max(trial.peak, swing.peak)
            self._undo(trial)
            return False
        # A loop that has swung from the start must not pass for one with large loads.
        usual = UNUSUAL * trend.scatter * (1 if swing.hasty else trend.experience)
        violent = swing.mv > VIOLENT
        if self.depth or self._troubled or (violent and swing.lasting):
            usual = 0  # the swing itself may have widened the scatter, and a quick one the noise
        noise = max(trend.band if violent else 2 * trend.band, 2 * trend.least_band)
        if swing.mv < WIDE or swing.peak < max(usual, noise, self._loads.get(trend, 0)):
            return False
        rung = max(floor(self.depth + SAME_RUNG), FALLBACK * in_fallback) + 1
        if rung > GENTLEST:
            return violent
        self._descend(rung, swing)
        return False

    def recover(self, periods: int, in_fallback: bool) -> None:
        if in_fallback and self.depth <= 1:
            return  # the law is not on trial while the PID stands in for it
        self._calm_for += periods / self._settling
        if self.depth != self._least:
            self.depth = max(self.depth - self._rate * periods / self._settling, self._least)
        if not (trial := self._trial):
            return
        if trial.trend.ramping and abs(trial.trend.error) > 2 * trial.peak:
            self._undo(trial)  # a calmer law only falls behind
        elif self._calm_for > CALM or not self.depth:
            self._trial = None
        elif self._calm_for > TRIAL / 2 and trial.trend.since_step > TRIAL * self._settling:
            trial.add(periods)
            if trial.periods > TRIAL / 2 * self._settling:
                self._trial = None
                if trial.in_vain:
                    self._undo(trial)

    def _undo(self, trial: Trial) -> None:
        self.depth, self._least = min(self.depth, trial.depth), min(self._least, trial.least)
        self._loads[trial.trend], self._rate, self._trial = 2 * trial.peak, 1 / HASTY_CALM, None

    def _descend(self, rung: int, swing: Swing) -> None:
        """MVs that chatter once may only have met a sudden change, so that wears off soon."""
        trend, before = swing.trend, self._trial
        self._trial = Trial(
            *(trend, before.depth if before else self.depth, before.least if before else self._least),
            *(
                swing.peak,
                before.gain if before and not isnan(before.gain) else swing.gain,
                max(trend.recent_error, swing.peak / 2),
            ),
        )
        if self._rate == 1 / CALM and SAME_RUNG < self._calm_for / CALM < GENTLEST:  # a relapse
            self._least = min(self.depth + CLEARANCE, rung)
        self._rate = 1 / (CALM if swing.lasting or self._calm_for < 5 * HASTY_CALM else HASTY_CALM)
        self.depth, self._calm_for = max(self.depth, rung), 0.0
