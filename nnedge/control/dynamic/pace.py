"""The sizes and times of a model's process, from which every setting of the laws follows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nnedge.models.dynamic import ProcessModel
from nnedge.records import Array

LEAST_NOISE = 2e-4  # of a span
LONGEST = 10_000  # periods of a step response


@dataclass(frozen=True)
class Pace:
    """Times are in periods, and sizes in engineering units."""

    span: Array  # what each output covered in the history
    stroke: Array  # the same for each move
    noise: Array  # of each sensor
    rises: Array  # (periods, outputs, moves): the response to a step of one stroke, from the usual moves
    local_rises: Array  # several of those, from low moves to high ones
    dead_time: int  # the longest, from any move
    reaction: Array  # when each output clearly answers the moves
    settling: Array  # when it is most of the way there

    @classmethod
    def of(cls, model: ProcessModel) -> Self:
        outputs, moves = model.signs.shape
        span, stroke = np.ptp(model.seen[:, -outputs:], axis=0), 2 * model.scale[:moves]
        periods = min(max(part.settling for part in model.parts), LONGEST)
        # Only at the usual moves does an integrating process stay where the model has seen it.
        shares = [] if model.integrating.any() else [0.1, 0.3, 0.5, 0.7, 0.9]
        points = [np.r_[model.seen[0, :moves] + share * stroke, model.centre[moves:]] for share in shares]
        rises = np.array(
            [model.responses(periods, at)[..., :moves] * stroke for at in [model.centre, *points]]
        )
        together = (rises[0] * np.sign(rises[0, -1])).sum(axis=2)
        goal = np.minimum(together[-1], np.where(model.integrating, span, np.inf))
        reaction, settling = (np.argmax(together >= share * goal, axis=0).clip(1) for share in (0.1, 0.63))
        noise = np.maximum(model.noise, LEAST_NOISE * span)
        dead_time = int(
            np.argmax(np.abs(rises[0]) >= 0.02 * np.abs(rises[0]).max(axis=(0, 2))[:, None], axis=0).max()
        )
        return cls(span, stroke, noise, rises[0], rises, dead_time, reaction, settling)

    @property
    def trial(self) -> int:
        """How far ahead the model is asked to predict, when it is judged."""
        return int(2 * self.reaction.max() + 4)

    @property
    def refill(self) -> int:
        """How long a law holds after a start, for moves that it did not see to show their effect."""
        return int(self.reaction.max() + 2)
