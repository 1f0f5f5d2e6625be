"""Levenberg-Marquardt, with a penalty on the weights that MacKay's evidence sets from the data."""

import numpy as np
from numpy.typing import NDArray

from nnedge.kernel import lib, pointer
from nnedge.networks.float_core import FloatCore, Singles
from nnedge.networks.network import Fit
from nnedge.networks.shape import Shape
from nnedge.records import Array

ITERATIONS = 200
RESOLUTION = 1e-13  # the mean squared error of single precision
WARM_UP = 10  # steps before the evidence may speak: sooner, it takes what is not yet learnt for noise
MAX_EMPHASIS = 30.0  # of the cleanest output over the noisiest


def train(
    core: FloatCore, x: Singles, y: Singles, goal: float, iterations: int | None, penalty: Array | None
) -> Fit:
    """Minimise the sum of squared errors plus penalty · weights², in network units."""
    weights = core.get_weights()
    evidence = _Evidence(core.shape, len(x)) if penalty is None else None
    penalty = np.full(len(weights), 1e-9) if penalty is None else penalty
    emphasis = np.ones(y.shape[1])
    squares = core.errors(x, y)
    damping, stalls, done = 1e-3 * len(x), 0, 0
    factor = np.empty((len(weights),) * 2)
    while done < (iterations or ITERATIONS) and stalls < 5 and squares.sum() / y.size > max(goal, RESOLUTION):
        curvature, gradient = core.normal_equations(x, y, emphasis)
        gradient -= penalty * weights
        cost = emphasis**2 @ squares + penalty @ weights**2
        for attempt in range(12):
            step = _solve(curvature, penalty + damping, gradient, factor)
            if step is not None:
                core.set_weights(trial := weights + step)
                trial_squares = core.errors(x, y)
                saving = cost - emphasis**2 @ trial_squares - penalty @ trial**2
                if saving > 0:
                    break
            damping *= 3 + attempt
        else:
            break
        weights, squares, done = trial, trial_squares, done + 1
        promised = step @ (gradient + damping * step)
        if evidence and done > WARM_UP:
            penalty, emphasis = evidence.revise(factor, damping, penalty, weights, squares, emphasis)
        damping = max(damping * max(0.1, 1 - (2 * saving / promised - 1) ** 3), 1e-12 * len(x))
        settled = saving < max(1e-6, 0.02 / y.size) * cost and (not evidence or done > WARM_UP + 5)
        stalls = stalls + 1 if settled else 0
    core.set_weights(weights)
    return Fit("levenberg-marquardt", done, float(squares.sum() / y.size), penalty)


def _solve(curvature: Array, diagonal: Array, gradient: Array, factor: Array) -> Array | None:
    """The step, leaving the system's Cholesky factor in `factor`; None if rounding has made it singular."""
    count = len(gradient)
    factor[:] = curvature
    factor.flat[:: count + 1] += diagonal
    if not lib.nn_cholesky(pointer(factor), count):
        return None
    step = gradient.copy()
    lib.nn_cholesky_solve(pointer(factor), count, pointer(step))
    return step


class _Evidence:
    """Sets each group's penalty to the noise's variance over that of the weights that the data determine."""

    def __init__(self, shape: Shape, rows: int) -> None:
        self.rows = rows
        self.groups = _groups(shape)
        self.scratch = np.empty(shape.weight_count**2)

    def revise(
        self, factor: Array, damping: float, penalty: Array, weights: Array, squares: Array, emphasis: Array
    ) -> tuple[Array, Array]:
        variances = np.empty(len(weights))
        lib.nn_cholesky_variances(pointer(factor), len(weights), pointer(variances), pointer(self.scratch))
        determined = np.bincount(self.groups, np.clip(1 - (penalty + damping) * variances, 0, 1))
        values = self.rows * len(squares)
        noise = emphasis**2 @ squares / max(values - determined.sum(), 0.02 * values)
        wanted = noise * determined / (np.bincount(self.groups, weights**2) + 1e-12)
        wanted[0] = 0
        penalty = np.clip(wanted[self.groups], 1e-12, np.minimum(4 * penalty + 1e-3 * noise, self.rows))
        floor = squares.max() / MAX_EMPHASIS**2 + RESOLUTION
        return penalty, np.sqrt((squares.max() + floor) / (squares + floor))


def _groups(shape: Shape) -> NDArray[np.intp]:
    """Which weights share a penalty. Group 0 has none: it is the output biases and the linear path."""
    groups = np.zeros(shape.weight_count, np.intp)
    matrices = shape.split(groups)
    for number, matrix in enumerate(matrices):
        matrix[:-1], matrix[-1] = 2 * number + 1, 2 * number + 2
    matrices[-1][shape.sizes[-2] :] = 0
    return groups
