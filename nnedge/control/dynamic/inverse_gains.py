"""The features of csrc/core/nn_inverse.h in floating point, and the constant gains of its steady move."""

import numpy as np
from numpy.typing import NDArray

from nnedge.control.dynamic.scales import Scales
from nnedge.kernel import lib
from nnedge.records import Array

STAGES = lib.NN_INVERSE_STAGES
ROWS = 3000  # of the linear simulation that the steady move is fitted to
LOAD = 0.3  # the size of its unmeasured loads, beside that of its moves
WEAKEST = 0.03  # of the strongest direction of the gains: a weaker one is not worth a blind move


def feature_tags(outputs: int, tags: int) -> NDArray[np.intp]:
    """The tag whose units each feature has: the errors, then the stages of every tag but the setpoints."""
    return np.concatenate([np.arange(outputs), np.arange(tags - outputs).repeat(STAGES)])


def recent_changes(tags: Array, rates: Array) -> Array:
    """The features after the errors, for each row of readings, applied moves and disturbances."""
    chains = np.repeat(tags[0, :, None], 1 + STAGES, axis=1)
    changes = np.empty((len(tags), len(chains), STAGES))
    for row, change in zip(tags, changes, strict=True):
        chains[:, 0] = row
        chains[:, 1:] += rates * np.subtract(chains[:, :-1], chains[:, 1:], out=change)
    return changes.reshape(len(tags), -1)


def steady_gains(scales: Scales, rates: Array) -> Array:
    """(moves, features): from the applied moves to those that, if held, would end at the setpoints."""
    inverse = _inverse_gains(scales)
    return np.hstack([inverse * ~scales.model.integrating, -inverse @ _still_to_come(scales, rates)])


def model_moves(scales: Scales) -> tuple[Array, Array]:
    """The model's steady moves near its centre: a constant, and gains on the disturbances and setpoints."""
    model, inverse = scales.model, _inverse_gains(scales)
    moves = len(inverse)
    gains = np.hstack([-inverse @ model.gains()[:, moves:], inverse * ~model.integrating])
    return model.centre[:moves] - gains @ np.r_[model.centre[moves:], model.settled(model.centre)], gains


def _inverse_gains(scales: Scales) -> Array:
    """(moves, outputs): per unit of an output's final value, or of its slope where it integrates."""
    model = scales.model
    gains = model.gains()[:, : len(scales.stroke)] * scales.stroke * model.usable
    reach = np.abs(gains).sum(axis=1, keepdims=True)
    reach[reach == 0] = np.inf
    inverse: Array = scales.stroke[:, None] * np.linalg.pinv(gains / reach, WEAKEST) / reach.T
    return np.where(gains.any(axis=0, keepdims=True).T, inverse, 0)


def _still_to_come(scales: Scales, rates: Array) -> Array:
    """(outputs, changes): how far each output will yet go if the inputs stand, or the slope it will keep."""
    model, moves, rng = scales.model, len(scales.stroke), np.random.default_rng(0)
    gains = model.gains()
    sizes = model.scale * gains.any(axis=0)

    def levels(hold: int) -> Array:
        return np.repeat(rng.uniform(-1, 1, (ROWS // hold + 1, len(sizes))), hold, axis=0)[:ROWS] * sizes

    inputs, loads = levels(1) / 2 + levels(scales.refill + 1), LOAD * levels(4 * scales.lookahead + 1)
    loads[:, moves:] = 0
    acting = np.fft.rfft(np.diff(inputs + loads, axis=0, prepend=0), 2 * ROWS, axis=0)
    responses = np.fft.rfft(model.responses(ROWS), 2 * ROWS, axis=0)
    readings = np.fft.irfft(np.einsum("foi,fi->fo", responses, acting), axis=0)[:ROWS]
    for table in (inputs, loads):  # a row's applied moves are those chosen in the row before
        table[:, :moves] = np.roll(table[:, :moves], 1, axis=0)
    to_come = (inputs + loads) @ gains.T - readings * ~model.integrating
    readings += rng.normal(size=readings.shape) * scales.noise
    changes = recent_changes(np.hstack([readings, inputs]), rates)
    norms = np.linalg.norm(changes, axis=0)
    norms[norms == 0] = np.inf
    return np.asarray(np.linalg.lstsq(changes[1:] / norms, to_come[1:], rcond=1e-4)[0].T / norms)
