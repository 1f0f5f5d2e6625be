"""Feedback on the control thread, for the parts that the learner has not explained yet."""

from dataclasses import dataclass

import numpy as np

from nnedge.records import Array

GATE = 3.5**2  # variances past which an error is a wild result, or the start of a change
PATIENCE = 12  # parts; after them the learner is taken to be off, and the trim follows drift by itself
DRIFT = 0.2**2  # of the noise's variance, per part


@dataclass(frozen=True)
class Outlook:
    """What the learner expects of the regulator's next errors. Variances are in tolerances, per result."""

    explained: int  # how many samples it has accounted for
    noise: Array
    doubt: Array  # of the prediction
    wander: float  # added to the doubt with each part


def trim(errors: Array, outlook: Outlook) -> Array:
    """The error to expect next, after `errors`: a row for each part, in tolerances.

    A Kalman filter on an offset. It ignores one stray error, and jumps when a second bears it out.
    """
    levels = []
    for column, noise, doubt in zip(
        errors.T.tolist(), outlook.noise.tolist(), outlook.doubt.tolist(), strict=True
    ):
        level = stray = 0.0
        for count, error in enumerate(column):
            doubt += outlook.wander + DRIFT * noise * (count >= PATIENCE)
            miss = error - level
            if miss * miss <= GATE * (noise + doubt):
                gain = doubt / (noise + doubt)
                level, doubt, stray = level + gain * miss, gain * noise, 0.0
            elif miss * stray > 0:
                level, doubt, stray = level + min(miss, stray, key=abs), noise, 0.0
            else:
                stray = miss
        levels.append(level)
    return np.array(levels)
