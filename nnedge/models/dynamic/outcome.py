"""What a finished search says about its CV."""

from functools import cached_property

import numpy as np

from nnedge.models.dynamic.data import Mask, rms, whitened
from nnedge.models.dynamic.loads import cycling
from nnedge.models.dynamic.noise import Noise
from nnedge.models.dynamic.search import Search
from nnedge.models.dynamic.uncertainty import Interval, Uncertainty
from nnedge.records import Array

NOTABLE = 0.005  # of a CV's half span
SKILL = 0.03  # the share of the error that a model must save over one in which nothing acts


class Outcome:
    """Steps are of the sizes `nudges`, from rest at the inputs `at`."""

    def __init__(self, search: Search, at: Array, nudges: Array, seed: int) -> None:
        """Drops each DV whose effect is unsure, for it would get feedforward, and fits again without it."""
        self.dropped: dict[int, Interval] = {}  # what the gain of each may be
        while True:
            self.trials, self.best = search.trials, search.best
            self.response, self.noise = self.best.fit.response, search.pair.exact.noise
            self.uncertainty = Uncertainty(search, seed)
            self.gains = self.response.gains(at, nudges)
            columns = np.unique(self.response.columns).tolist()
            self.rises = {column: self.uncertainty.rise(at, column, nudges[column]) for column in columns}
            unsure = [column for column in columns[self.response.moves :] if not self.rises[column].is_known]
            if not (unsure and search.drop(unsure)):
                break
            self.dropped |= {
                column: self.rises[column].gain_interval(self.gains[column]) for column in unsure
            }
        self._reading = (self.trials.data.output - np.nanmean(self.trials.data.output)) / self.response.scale

    @cached_property
    def innovations(self) -> Array:
        """In the CV's units, and scaled to the white noise."""
        innovation, inflation = whitened(self.noise, self.best.fit.error, self.trials.data)
        return innovation[self.trials.data.used] * (self.response.scale / inflation)

    @property
    def notable(self) -> Mask:
        """Which sources of the noise model are large beside both the white noise and the CV's span."""
        variances, errors = self.noise.variances, self.best.fit.error[self.trials.data.used]
        return np.asarray((variances > 1) & (errors.var() * variances / (1 + variances.sum()) > NOTABLE**2))

    @property
    def cycling(self) -> Mask:
        return self.notable & cycling(self.noise, len(self.trials.data.output))

    @property
    def sensor_noise(self) -> float:
        """The standard deviation of what is new in each error."""
        return (
            max(rms(np.diff(self.best.fit.error[self.trials.data.used])) / 2**0.5, 1e-6) * self.response.scale
        )

    @property
    def predicts(self) -> bool:
        gains = self.trials.scores(self._reading) - self.best.scores
        return bool(gains.mean(axis=1).max() > SKILL)

    @property
    def explains(self) -> bool:
        """Whether its free run follows the reading. Under feedback alone it follows the loads instead."""
        data = self.trials.data
        # An integrator's free run wanders off with any load, so only the recent past counts.
        weighting = Noise.drift(25 if self.response.integrating else len(data.output))
        error, reading = (
            whitened(weighting, signal, data)[0] for signal in (self.best.fit.error, self._reading)
        )
        return bool(error @ reading < 0.75 * (reading @ reading))
