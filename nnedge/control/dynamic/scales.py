"""The sizes and times of a model's process, from which every setting of the laws follows."""

import numpy as np

from nnedge.config import Plant
from nnedge.models.dynamic import ProcessModel
from nnedge.records import Array, filled

LEAST_NOISE = 2e-4  # of a span
TOLERANCE = 0.02  # of a span, for a tag that states none
FAR_END = 2.5  # spans, for one stroke of one MV
LONGEST = 10_000  # periods of a step response
DEVIATION_PER_MISS = 1.25  # a normal error's standard deviation over its mean size


class Scales:
    """Times are in periods, and sizes in engineering units."""

    def __init__(self, model: ProcessModel) -> None:
        self.model = model
        outputs, moves = model.signs.shape
        self.span = np.ptp(model.seen[:, -outputs:], axis=0)  # what each output covered in the history
        self.stroke = 2 * model.scale[:moves]  # the same for each move
        self.noise = np.maximum(model.noise, LEAST_NOISE * self.span)

        # A lag whose end lies far beyond all that was recorded acts as an integrator does.
        reach = abs(model.gains()[:, :moves] * self.stroke * model.usable).max(axis=1)
        self.ramps = ramps = model.integrating | (reach > FAR_END * self.span)
        # Only at the usual moves does such a process stay where the model has seen it.
        shares = [] if ramps.any() else [0.1, 0.3, 0.5, 0.7, 0.9]
        lowest, loads = model.seen[0, :moves], model.centre[moves:]
        points = [np.r_[lowest + share * self.stroke, loads] for share in shares]
        periods = min(max(part.settling for part in model.parts), LONGEST)
        responses = np.array([model.responses(periods, at) for at in [model.centre, *points]])
        # (operating points, periods, outputs, moves): the response to a step of one stroke
        self.local_rises = responses[..., :moves] * self.stroke * model.usable
        self.rises = rises = self.local_rises[0]

        together = (rises * np.sign(rises[-1])).sum(axis=2)
        goal = np.minimum(together[-1], np.where(ramps, self.span, np.inf))
        self.reaction = np.argmax(together >= 0.1 * goal, axis=0).clip(1)  # when each output clearly answers
        self.settling = np.argmax(together >= 0.63 * goal, axis=0).clip(1)  # when it is most of the way there
        onsets = np.argmax(np.abs(rises) >= 0.02 * goal[:, None], axis=0)
        self.dead_time = int(min(onsets.max(), 2 * self.settling.max()))  # the longest that matters
        wrong_way = np.flatnonzero((together < -0.01 * goal).any(axis=1)).max(initial=0)
        self.unanswered = max(self.dead_time, 2 * int(wrong_way)) + 3  # until then a move does no good
        # A law holds this long after a start, for moves that it did not see to show their effect.
        self.refill = int(self.reaction.max()) + 2
        self.lookahead = 2 * self.refill  # how far ahead a model must predict, when it is judged

        early = np.abs(self.local_rises[:, : self.refill] / self.span[:, None]).max(axis=(1, 2))
        # Each move's strongest early effect over its weakest, among the operating points.
        self.gain_spread = (early.max(axis=0) / early.min(axis=0).clip(1e-9)).clip(1, 10)

    def tolerances(self, plant: Plant) -> Array:
        """Misses that matter equally."""
        stated = np.array([tag.tolerance for tag in plant.controlled.values()], np.float64)
        return filled(stated, TOLERANCE * self.span)
