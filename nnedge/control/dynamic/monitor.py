"""Decides when the model has stopped predicting, and when it may be trusted again."""

from math import inf, isnan

import numpy as np

from nnedge.control.dynamic.scales import Scales
from nnedge.records import Array

LEAST_MISS = 0.03  # of a span: smaller misses never matter
WORSE = 4  # times the miss in training
USELESS = 0.5  # of the miss of a forecast that says "no change"
MOST = 10  # times the limit: what one period may count for, even if it is not a number
MAX_DOUBLINGS = 6
BETTER = 0.75  # of the law's error: the most that the PID may leave, if it is to stay
EXCUSED = 2  # times the misses of a law that the PID did not better
FADING = 16  # times the patience: how long that excuse outlasts the misses


class ModelMonitor:
    """A load that cycles spoils forecasts as a wrong model does. So the PID must do better, or hand back."""

    def __init__(self, scales: Scales, usual_miss: Array) -> None:
        self._limits = np.maximum(LEAST_MISS * scales.span, WORSE * usual_miss).tolist()
        self._patience = 6 * scales.lookahead  # the estimator has long absorbed a sudden load by then
        self._rate = 1 / scales.lookahead
        self.probation = 0  # good periods that the model owes before it is trusted again
        self._excused = [0.0] * len(self._limits)
        self._error = self._periods = 0.0  # the mean since doubt began, or since the PID took over
        self._law_error = inf
        self.forgive()

    def forgive(self) -> None:
        """A new model starts with a clean record, but must still earn control back from the PID."""
        self._misses, self._changes = [0.0] * len(self._limits), [0.0] * len(self._limits)
        self.probation = min(self.probation, self._patience)
        self._doubt = self._good = self._failures = 0

    def fail(self, law_error: float = inf) -> None:
        """Each relapse doubles the time for which the model must then predict well."""
        if not self.probation:
            self._failures = self._failures + 1 if self._good < self._patience << MAX_DOUBLINGS else 1
            self._periods = -self._patience / 3  # the PID first has to clear up what it inherits
        self.probation = self._patience << min(max(self._failures - 1, 0), MAX_DOUBLINGS)
        self._doubt, self._good, self._law_error = 0, 0, law_error

    def trusts(self, misses: Array, readings: Array, goals: Array, swung: bool) -> bool:
        """Call it each period with the estimator's `misses`. A missing reading is left out.

        Nothing is excused while the law is detuned because it has `swung`.
        """
        bad = self._misses_badly(misses, readings, swung)
        self._good += 1
        self._doubt = self._doubt + 1 if bad else max(self._doubt - 1, 0)
        self._periods = self._periods + 1 if self._doubt or self.probation else 0
        if self._periods >= 1:
            error = np.nansum(abs(goals - readings) / self._limits)
            self._error += (error - self._error) / int(self._periods)
        if not self.probation:
            if self._doubt > self._patience:
                self.fail(self._error)
        elif not bad:
            self.probation -= 1
        elif not swung and self._periods > self._patience / 2 and self._error > BETTER * self._law_error:
            self._excused, self.probation, self._doubt = [EXCUSED * miss for miss in self._misses], 0, 0
        else:
            self.fail(self._law_error)
        return not self.probation

    def _misses_badly(self, misses: Array, readings: Array, swung: bool) -> bool:
        bad = False
        for i, limit in enumerate(self._limits):
            if not isnan(readings.item(i)):
                miss, change, most = misses.item(0, i), misses.item(1, i), MOST * (limit + self._excused[i])
                self._misses[i] += self._rate * ((miss if miss < most else most) - self._misses[i])
                self._changes[i] += self._rate * ((change if change < most else most) - self._changes[i])
            if self._misses[i] < limit:
                self._excused[i] -= self._excused[i] / (FADING * self._patience)
            else:
                bad |= self._misses[i] > max(USELESS * self._changes[i], 0 if swung else self._excused[i])
        return bad
