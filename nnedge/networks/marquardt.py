"""Levenberg-Marquardt, with a penalty on the weights that MacKay's evidence sets from the data."""

import math

import numpy as np
from numpy.typing import NDArray

from nnedge.networks.cholesky import Cholesky
from nnedge.networks.float_core import FloatCore, Singles, squared
from nnedge.networks.network import Fit
from nnedge.networks.shape import Shape
from nnedge.records import Array

ITERATIONS = 150
RESOLUTION = 1e-13  # the mean squared error of single precision
WARM_UPS = 3, 40  # steps before the evidence may speak, in a first and in a second attempt
TABLE_ROWS = 32  # so few rows with no trend, such as XOR's, are a table to learn rather than noise
BENDS, WORTH = 4, 0.5  # at most so many, while each saves this share of the cost that is left
FIRST_DAMPING = 1e-4  # for each row
REVISION = 3  # steps between revisions of the penalty
# Hidden units choose their own directions, so they fit more noise than their linearisation counts.
FREEDOM = 1.5
# In units of the activation's spread. Larger weights only cancel each other, which fixed point does badly.
MAX_PRIOR_DEVIATION = 1.5
MAX_EMPHASIS = 30.0  # of the cleanest output over the noisiest


@np.errstate(over="ignore", invalid="ignore")  # a wild trial step is simply rejected
def train(
    core: FloatCore, x: Singles, y: Singles, goal: float, iterations: int | None, penalty: Array | None
) -> Fit:
    """Minimise the sum of squared errors plus penalty · weights², in network units."""
    if penalty is not None:
        return _descend(core, x, y, goal, iterations or ITERATIONS, _Prior(penalty, y.shape[1]))
    start, early = core.get_weights(), _Evidence(core.shape, y, WARM_UPS[0])
    if y.size < len(start):  # or it would pass through every row before the evidence could speak
        early.penalty[early.groups > 0] = 3e-3
    first = _descend(core, x, y, goal, iterations or ITERATIONS, early)
    variance = float(y.var(axis=0).mean())
    if iterations or len(core.shape.sizes) == 2 or first.error <= max(goal, 1e-4 * variance):
        return first
    # Evidence that speaks early takes a fine pattern for noise, and evidence that speaks late may keep noise.
    weights, late = core.get_weights(), _Evidence(core.shape, y, WARM_UPS[1])
    core.set_weights(start)
    second = _descend(core, x, y, goal, ITERATIONS, late)
    table = len(x) <= TABLE_ROWS and first.error > variance / 2
    if table or late.expected_error(second) < 0.8 * early.expected_error(first):
        return second
    core.set_weights(weights)
    return first


class _Prior:
    """A penalty on each weight and an emphasis on each output, which stay as they are."""

    warm_up = 0

    def __init__(self, penalty: Array, outputs: int) -> None:
        self.penalty = penalty
        self.emphasis = np.ones(outputs)

    def cost(self, weights: Array, squares: Array) -> float:
        return float(self.emphasis**2 @ squares + self.penalty @ weights**2)

    def revise(self, system: Cholesky, curvature: Array, weights: Array, squares: Array) -> bool:
        """Returns whether the penalty is still on the move."""
        return False


def _descend(core: FloatCore, x: Singles, y: Singles, goal: float, iterations: int, prior: _Prior) -> Fit:
    weights, squares = core.get_weights(), core.errors(x, y)
    system = Cholesky(len(weights))
    damping, stalls, done, moving = FIRST_DAMPING * len(x), 0, 0, prior.warm_up > 0
    while done < iterations and stalls < 5 and squares.sum() / y.size > max(goal, RESOLUTION):
        curvature, gradient = core.normal_equations(x, y, prior.emphasis, system.space)
        gradient -= prior.penalty * weights
        cost = prior.cost(weights, squares)
        for attempt in range(12):
            if system.factor(curvature, prior.penalty + damping):
                step = system.solve(gradient)
                trial, trial_squares = _bend(core, x, y, prior, system, damping, weights, step)
                if (saving := cost - prior.cost(trial, trial_squares)) > 0:
                    break
            damping *= 3 + attempt
        else:
            break
        weights, squares, done = trial, trial_squares, done + 1
        core.set_weights(weights)
        kept_promise = saving / float(step @ (gradient + damping * step))
        damping = max(damping * max(0.2, 1 - (2 * kept_promise - 1) ** 3), 1e-12 * len(x))
        if (
            done >= prior.warm_up and done % REVISION == 0 and saving < cost / 2
        ):  # until then, no error is noise
            moving = prior.revise(system, curvature, weights, squares)
        stalls = stalls + 1 if saving < 0.1 * cost / y.size and not moving else 0  # far within the noise
    core.set_weights(weights)
    return Fit("levenberg-marquardt", done, float(squares.sum() / y.size), prior.penalty)


def _bend(
    core: FloatCore,
    x: Singles,
    y: Singles,
    prior: _Prior,
    system: Cholesky,
    damping: float,
    start: Array,
    step: Array,
) -> tuple[Array, Array]:
    """The weights after a step, and their squared errors.

    A straight step leaves a curved valley. Solving the same system again, for the errors that the step really
    left, bends it back for a fraction of its cost.
    """
    core.set_weights(weights := start + step)
    squares = squared(residuals := core.residuals(x, y))
    cost, weighting = prior.cost(weights, squares), (prior.emphasis**2).astype(np.float32)
    for _ in range(BENDS):
        core.set_weights(start)
        pull = core.descent(x, residuals * weighting) - prior.penalty * weights - damping * (weights - start)
        core.set_weights(bent := weights + system.solve(pull))
        bent_squares = squared(residuals := core.residuals(x, y))
        if not (gain := cost - prior.cost(bent, bent_squares)) > 0:
            break
        weights, squares, cost = bent, bent_squares, cost - gain
        if gain < WORTH * cost:
            break
    return weights, squares


class _Evidence(_Prior):
    """Sets each group's penalty to the noise's variance over that of the weights that the data determine."""

    def __init__(self, shape: Shape, y: Singles, warm_up: int) -> None:
        super().__init__(np.full(shape.weight_count, 1e-9), y.shape[1])
        self.warm_up = warm_up
        self.values = y.size
        self.groups = _groups(shape)
        self.least_precision = (MAX_PRIOR_DEVIATION * shape.activations[0].spread) ** -2
        self.spent = math.inf  # degrees of freedom

    def revise(self, system: Cholesky, curvature: Array, weights: Array, squares: Array) -> bool:
        diagonal = self.penalty + 3e-6 * curvature.diagonal()  # above the rounding of single precision
        if not system.factor(curvature, diagonal):
            return False
        determined = FREEDOM * np.bincount(self.groups, np.clip(1 - diagonal * system.variances(), 0, 1))
        before, self.spent = self.spent, float(determined.sum())
        noise = self.emphasis**2 @ squares / max(self.values - self.spent, 0.02 * self.values)
        precision = np.maximum(
            determined / (np.bincount(self.groups, weights**2) + 1e-12), self.least_precision
        )
        precision[0] = 0
        most = np.minimum(4 * self.penalty + 0.1 * noise, self.values)  # a unit once crushed does not return
        self.penalty = np.clip(noise * precision[self.groups], 1e-12, most)
        floor = squares.max() / MAX_EMPHASIS**2 + RESOLUTION
        self.emphasis = np.sqrt((squares.max() + floor) / (squares + floor))
        return abs(self.spent - before) > 0.02 * self.spent

    def expected_error(self, fit: Fit) -> float:
        """On fresh rows, by generalised cross-validation."""
        return fit.error / (1 - self.spent / self.values) ** 2 if self.spent < self.values else math.inf


def _groups(shape: Shape) -> NDArray[np.intp]:
    """Which weights share a penalty: a layer's, but each input's apart, so that an idle input is ignored.

    Group 0 has none: it is the output biases and the linear path.
    """
    groups = np.zeros(shape.weight_count, np.intp)
    matrices = shape.split(groups)
    for number, matrix in enumerate(matrices, 1):
        matrix[:] = number
    matrices[0][:-1] = len(matrices) + 1 + np.arange(shape.sizes[0])[:, None]
    matrices[-1][shape.sizes[-2] if len(matrices) > 1 else 0 :] = 0
    return groups
