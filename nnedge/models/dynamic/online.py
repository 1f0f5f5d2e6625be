"""Following wear: a candidate from recent rows, and the tests that it must pass to replace the regulator."""

from dataclasses import replace

import numpy as np

from nnedge.models.dynamic import priors
from nnedge.models.dynamic.data import Data, evaluate, independent_rows
from nnedge.models.dynamic.feedback import setpoints_change
from nnedge.models.dynamic.fitting import Posterior
from nnedge.models.dynamic.model import ProcessModel
from nnedge.models.dynamic.prepare import SHORTEST_STRETCH
from nnedge.models.dynamic.response import VALVE_KNOTS, Response
from nnedge.records import Recording

ROUNDS = 12


def refit(model: ProcessModel, recording: Recording) -> ProcessModel:
    """The model nearest this one that explains the recording. Its states mean the same."""
    inputs = np.hstack([recording.manipulated, recording.disturbances])
    longest = max(rows.stop - rows.start for rows in recording.stretches)
    shortest = min(longest, SHORTEST_STRETCH + model.memory)
    stretches = [rows for rows in recording.stretches if rows.stop - rows.start >= shortest]
    parts = []
    for part, output in zip(model.parts, recording.controlled.T.copy(), strict=True):
        data = Data(inputs, output, stretches, model.memory, np.zeros(0, bool), own_loads=True)
        parts.append(_refit(part.with_curves(VALVE_KNOTS, 0), replace(data, used=data.covered)))
    return replace(model, parts=tuple(parts))


def _refit(part: Response, data: Data) -> Response:
    start = Posterior(evaluate(part, data), data, priors.settled(part), 50).improve(3)
    rows = max(20, independent_rows(start.error[data.used]) / 2)
    prior = priors.worn(part, data.lead_in - 1e-6)  # no dead time may outgrow the estimator's memory
    return Posterior(start, replace(data, whiten=True), prior, rows).improve(ROUNDS).response


def lacks_excitation(model: ProcessModel, recording: Recording) -> str | None:
    """Why these rows have nothing to teach, if so."""
    moves = recording.manipulated
    if np.all(np.ptp(moves, axis=0) < 0.1 * model.scale[: moves.shape[1]]):
        return "the actuators have hardly moved"
    by_hand = np.mean(np.diff(moves, axis=0).any(axis=1)) < 0.1
    if not (by_hand or setpoints_change(recording)):
        return "the setpoints have not changed, and feedback alone does not show the process"
    return None


def keeps_signs(model: ProcessModel, candidate: ProcessModel) -> bool:
    """Whether each sure gain keeps its sign, at the middle and near both ends of the moves that were seen."""
    moves = model.signs.shape[1]
    for share in 0.15, 0.5, 0.85:
        at = model.centre.copy()
        at[:moves] = model.seen[0, :moves] + share * 2 * model.scale[:moves]
        before, after = (m.gains(at)[:, :moves] * model.signs for m in (model, candidate))
        if np.any((before > 0) & ~(after > 0)):
            return False
    return True
