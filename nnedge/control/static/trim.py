"""Feedback on the control thread, for the parts that the learner has not explained yet."""

from dataclasses import dataclass

import numpy as np

from nnedge.records import Array

GATE = 3.5**2  # variances past which an error is an outlier, or the start of a change
PATIENCE = 12  # parts; after them the learner is taken to be off, and the trim follows drift by itself
DRIFT = 0.2**2  # of the noise's variance, per part


@dataclass(frozen=True)
class TrimPrior:
    """What the learner expects of the regulator's next errors. Variances are in tolerances, per result."""

    explained: int  # how many samples it has accounted for
    noise: Array
    variance: Array  # of the prediction
    drift: float  # added to that with each part


def trim(errors: Array, prior: TrimPrior) -> Array:
    """The error to expect next, after `errors`: a row for each part, in tolerances.

    A Kalman filter on an offset. It ignores one stray error, and jumps when a second bears it out.
    """
    columns = zip(errors.T.tolist(), prior.noise.tolist(), prior.variance.tolist(), strict=True)
    return np.array([_offset(*column, prior.drift) for column in columns])


def _offset(errors: list[float], noise: float, variance: float, drift: float) -> float:
    offset = stray = 0.0
    for count, error in enumerate(errors):
        variance += drift + DRIFT * noise * (count >= PATIENCE)
        miss = error - offset
        if miss * miss <= GATE * (noise + variance):
            gain = variance / (noise + variance)
            offset, variance, stray = offset + gain * miss, gain * noise, 0.0
        elif miss * stray > 0:
            offset, variance, stray = offset + min(miss, stray, key=abs), noise, 0.0
        else:
            stray = miss
    return offset
