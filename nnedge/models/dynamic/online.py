"""Following wear: a candidate from recent rows, and the tests that it must pass to replace the regulator."""

from dataclasses import replace

import numpy as np

from nnedge.models.dynamic.data import Data, Fit, ahead_error, evaluate, independent_rows, rms
from nnedge.models.dynamic.feedback import setpoints_change
from nnedge.models.dynamic.fitting import Posterior, Prior
from nnedge.models.dynamic.model import ProcessModel
from nnedge.models.dynamic.priors import E, smoothness
from nnedge.models.dynamic.response import BIAS, DAMPING, STIFFNESS, Response
from nnedge.models.dynamic.search import VALVE_KNOTS
from nnedge.records import Array, Recording

ROUNDS = 12
SHORTEST_STRETCH = 20


def refit(model: ProcessModel, recording: Recording) -> ProcessModel:
    """The model nearest this one that explains the recording. Its states mean the same."""
    parts = []
    for part, data in zip(model.parts, _data(model, recording), strict=True):
        part = part if part.valves.size else replace(part, valves=np.zeros((part.moves, VALVE_KNOTS)))
        fit = _started(part, data)
        for rounds in (4, ROUNDS - 4):
            rows = max(20, independent_rows(fit.surprise[data.used]) * E("ORM", 0.3))
            fit = Posterior(fit, data, _wear_prior(part, model.memory), rows).improve(rounds)
        parts.append(fit.response)
    return replace(model, parts=tuple(parts))


def errors(model: ProcessModel, recording: Recording) -> Array:
    """Per output, the root mean square error of predicting about one lag ahead."""
    sizes = []
    for part, data in zip(model.parts, _data(model, recording), strict=True):
        error = ahead_error(_started(part, data).error, data, 2 * part.pace + 2)
        sizes.append(rms(error[data.used]) * part.scale)
    return np.array(sizes)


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


def _data(model: ProcessModel, recording: Recording) -> list[Data]:
    inputs = np.hstack([recording.manipulated, recording.disturbances])
    longest = max(rows.stop - rows.start for rows in recording.stretches)
    shortest = min(longest, SHORTEST_STRETCH + model.memory)
    stretches = [rows for rows in recording.stretches if rows.stop - rows.start >= shortest]
    data = Data(inputs, inputs[:, 0], stretches, model.memory, np.zeros(0, bool), whiten=bool(E("OW", 1)), own_loads=True)
    return [replace(data, output=output.copy(), used=data.covered) for output in recording.controlled.T]


def _started(part: Response, data: Data) -> Fit:
    """The response as it is, from the best first states and loads."""
    size, data = len(part.weights), replace(data, whiten=False)
    fixed = Prior(part.weights, np.zeros((size, size)), np.zeros(size, bool), part.memory)
    return Posterior(evaluate(part, data), data, fixed, 50).improve(3)


def _wear_prior(part: Response, memory: int) -> Prior:
    """Wear changes gains and lags readily, the shape of curves less so, and the units least."""
    at, size = part.spans, np.abs(part.gain).max()
    spread = np.full(len(part.weights), E("ON", 0.03))
    spread[[BIAS, STIFFNESS, DAMPING]] = 0.5 * size, 0.3, 0.1
    spread[at["delay"]] = 0.2 + 0.1 * part.delay
    spread[at["rate"]] = 0.1
    spread[at["gain"]] = 0.3 * np.abs(part.gain) + 0.01 * size
    spread[at["lead"]] = 0.2 * np.abs(part.lead) + 0.01 * size
    spread[at["valves"]] = spread[at["sensor"]] = 1
    precision = np.diag(spread**-2) + smoothness(part) / E("OC", 0.5)**2
    free = np.ones(len(spread), bool)
    free[at["network"]] = part.network.ravel() != 0
    return Prior(part.weights, precision, free, memory - 1e-6)
