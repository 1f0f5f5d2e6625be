"""Teach a network the predictive law's moves, by letting that law control the model."""

import numpy as np

from nnedge.config import Plant
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.horizon import Horizon
from nnedge.control.dynamic.inverse import STAGES, feature_tags, stage_rates
from nnedge.control.dynamic.pace import Pace
from nnedge.models.dynamic import ProcessModel
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP
from nnedge.networks.network import Scaling
from nnedge.records import Array, Situation

ROWS = 6000
UNITS = 10
WIDEST = 16  # spans either side of the history that a reading's word covers, if its range is wider still
SHAKE = 0.02  # of a stroke: moves that the teacher did not choose show how it recovers from them
WEAR = 0.3  # of a stroke: the largest offset on a move
PENALTY = 1e-3  # on the part of each gain that depends on the operating point
SHARP = 1.5


def teach(plant: Plant, model: ProcessModel, pace: Pace, seed: int) -> MLP | FixedMLP:
    """A network that gives the gains of csrc/core/nn_inverse.h. Only its last layer needs fitting."""
    rng = np.random.default_rng(seed)
    tags, changes, free = _rehearse(plant, model, pace, rng)
    outputs = len(pace.span)
    features = _features(tags, outputs, stage_rates(pace))[free]
    middle, spread = tags.mean(axis=0), np.ptp(tags, axis=0) / 2
    first = rng.normal(size=(len(middle), UNITS)) * SHARP / np.sqrt(len(middle))
    first /= np.where(spread > 0, spread, np.inf)[:, None]
    biases = -np.sum(rng.choice(tags, UNITS).T * first, axis=0)  # each unit turns at a visited point
    hidden = np.c_[np.tanh(tags[free] @ first + biases), np.ones(len(features))]
    last = _regress(hidden, features, changes[free])

    inputs = _cover(plant, middle, spread)
    # Each gain's scale is a power of two in words, so that the integer step needs only a shift.
    per_word = np.outer(
        inputs.scale[outputs:][: len(pace.stroke)], 1 / inputs.scale[feature_tags(outputs, len(middle))]
    ).ravel()
    scale = per_word * 2 ** np.ceil(np.log2(np.abs(last).sum(axis=0) / per_word + 1e-4))
    network = MLP([len(middle), UNITS, len(scale)], "tanh", seed)
    network.scaling = inputs, Scaling(np.zeros(len(scale)), scale)
    first_layer = np.vstack([first * inputs.scale[:, None], biases + inputs.offset @ first])
    network.weights = np.r_[first_layer.ravel(), (last / scale).ravel()]
    return network.quantize() if plant.model.precision == "fixed" else network


def _rehearse(
    plant: Plant, model: ProcessModel, pace: Pace, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Per period: the tags, the teacher's change of each move, and whether its plan was clear of the limits."""
    process, estimator = Estimator(model, pace, steady=True), Estimator(model, pace, steady=True)
    teacher = Horizon(plant, estimator, pace, smooth=True)
    outputs, moves = model.signs.shape
    low, high = plant.ranges(plant.manipulated.values())
    hold = int(min(2 * pace.trial + pace.settling.max() // 2, ROWS // 100))
    shakes = rng.normal(size=(ROWS, moves)) * SHAKE * pace.stroke
    noises = rng.normal(size=(ROWS, outputs)) * pace.noise
    row, setpoints = estimator.row, model.seen[:, -outputs:].mean(axis=0)
    process.start(setpoints)
    estimator.start(setpoints)
    tags, changes, free = (
        np.empty((ROWS, 2 * outputs + len(row))),
        np.empty((ROWS, moves)),
        np.empty(ROWS, bool),
    )
    for k in range(ROWS):
        if k % hold == 0:
            point = rng.uniform(*model.seen)
            settled = model.run(model.rest(point[:-outputs]), point[None, :-outputs])[0]
            setpoints = np.where(model.integrating, point[-outputs:], settled)
        elif k % hold == hold // 2:
            row[moves:] = point[moves:-outputs]
        elif k % hold == hold // 4:
            process.move_offsets[:] = (
                0.7 * process.move_offsets + rng.uniform(-WEAR, WEAR, moves) * pace.stroke / 2
            )
        readings, applied = process.output + noises[k], row[:moves].copy()
        estimator.correct(readings)
        tags[k] = np.concatenate((readings, row, setpoints))
        situation = Situation(k, readings, row[moves:], applied, setpoints)
        if not k:
            teacher.start(situation)
        solved = teacher.move(situation) is not None
        changes[k] = teacher.plan[0] - applied
        free[k] = (
            solved
            and k > hold
            and ((teacher.plan > low + 1e-5 * pace.stroke) & (teacher.plan < high - 1e-5 * pace.stroke)).all()
        )
        row[:moves] = np.minimum(np.maximum(teacher.plan[0] + shakes[k], low), high)
        process.row[:] = row
        process.advance()
        estimator.advance()
    return tags, changes, free


def _features(tags: Array, outputs: int, rates: Array) -> Array:
    chains = np.repeat(tags[0, :-outputs, None], 1 + STAGES, axis=1)
    changes = np.empty((len(tags), len(chains), STAGES))
    for row, change in zip(tags[:, :-outputs], changes, strict=True):
        chains[:, 0] = row
        chains[:, 1:] += rates * np.subtract(chains[:, :-1], chains[:, 1:], out=change)
    return np.hstack([tags[:, -outputs:] - tags[:, :outputs], changes.reshape(len(tags), -1)])


def _regress(hidden: Array, features: Array, changes: Array) -> Array:
    """(hidden units and a bias, moves × features): the last layer whose gains best give these changes."""
    sizes = np.sqrt(np.mean(features**2, axis=0))
    sizes[sizes == 0] = np.inf
    table = (hidden[:, :, None] * (features / sizes)[:, None]).reshape(len(hidden), -1)
    penalty = np.r_[np.full(UNITS, PENALTY), 1e-7].repeat(len(sizes)) * len(table)
    weights = np.linalg.solve(table.T @ table + np.diag(penalty), table.T @ changes)
    return (weights.reshape(UNITS + 1, len(sizes), -1).transpose(0, 2, 1) / sizes).reshape(UNITS + 1, -1)


def _cover(plant: Plant, middle: Array, spread: Array) -> Scaling:
    """The scaling under which each tag's word covers all that it may need to."""
    outputs = len(plant.controlled)
    low, high = plant.ranges([*plant.tags.values(), *plant.controlled.values()])
    reach = np.where(spread > 0, 2 * WIDEST * spread, np.inf)
    reach[outputs : outputs + len(plant.manipulated)] = np.inf
    ends = np.array([np.maximum(low, middle - reach), np.minimum(high, middle + reach)])
    ends[:, -outputs:] = ends[:, :outputs]  # a setpoint's word is compared with its reading's
    return Scaling(ends.mean(axis=0), np.ptp(ends, axis=0) / 2)
