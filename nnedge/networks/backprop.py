"""Passes of backpropagation with momentum, in either arithmetic."""

import math
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from nnedge.errors import Failure, InputError
from nnedge.networks.network import Fit
from nnedge.networks.shape import Shape
from nnedge.records import Array

MOMENTUM = 0.8
STEPS = 2_000_000  # a fit's default effort, in whole passes and never fewer than MIN_PASSES
MIN_PASSES, MAX_PASSES = 100, 7000
STAGES = 50  # how often a fit revises its rate and looks at its held-out rows

Rows = NDArray[Any]


class Learner(Protocol):
    shape: Shape
    velocity: Rows

    @property
    def lock(self) -> AbstractContextManager[Any]: ...

    def copy(self) -> Self: ...

    def get_weights(self) -> Rows: ...

    def set_weights(self, flat: Rows) -> None: ...

    def errors(self, x: Rows, y: Rows) -> Array: ...

    def learn(self, x: Rows, y: Rows, order: Rows | None, rate: float, momentum: float) -> float: ...


def settings(shape: Shape, rate: float | None, momentum: float) -> tuple[float, float]:
    """Check them, and choose a rate that is stable for this shape if none is given."""
    if rate is None:
        rate = 0.5 if shape.activations[-1].name == "sigmoid" else min(0.05, 0.5 / max(shape.fan_ins))
        rate /= max(1.0, *(a.slope**2 for a in shape.activations))
    if not (0 < rate <= 10 and 0 <= momentum < 1):
        raise InputError(
            f"rate must be above 0 and at most 10, and momentum from 0 to below 1: {rate}, {momentum}"
        )
    return rate, momentum


def diverged(rate: float) -> Failure:
    return Failure(
        f"learning diverged at a rate of {rate:g}: lower it, or scale the data with fit or scale_to"
    )


def train(
    core: Learner,
    x: Rows,
    y: Rows,
    goal: float,
    passes: int | None,
    rate: float | None,
    momentum: float,
    seed: int,
) -> Fit:
    """With a rate, plain passes over all rows. Without, the rate decays and the best weights are kept."""
    random = np.random.default_rng(seed)
    passes = passes or min(max(STEPS // len(x), MIN_PASSES), MAX_PASSES)
    if rate is None:
        done = _anneal(core, x, y, goal, passes, momentum, random)
    else:
        done, error = _passes(core, x, y, goal, passes, *settings(core.shape, rate, momentum), random)
        if math.isnan(error):
            raise diverged(rate)
    core.velocity[:] = 0
    return Fit("backpropagation", done, float(core.errors(x, y).sum() / y.size))


def _passes(
    core: Learner,
    x: Rows,
    y: Rows,
    goal: float,
    passes: int,
    rate: float,
    momentum: float,
    random: np.random.Generator,
) -> tuple[int, float]:
    done, error = 0, math.inf
    while done < passes and error > goal:
        error = core.learn(x, y, random.permutation(len(x)), rate, momentum) / y.size
        done += 1
    return done, error


def _anneal(
    core: Learner, x: Rows, y: Rows, goal: float, passes: int, momentum: float, random: np.random.Generator
) -> int:
    order = random.permutation(len(x))
    held, kept = (order[: len(x) // 8], order[len(x) // 8 :]) if len(x) >= 80 else (order, order)
    check, x, y = (x[held], y[held]), x[kept], y[kept]
    rate, momentum = settings(core.shape, None, momentum)
    # Bolder than a lone step may be, since a stage that diverges is undone. But a jolt can kill ReLU units.
    rate = min(0.9, rate * (2 if any(a.name == "relu" for a in core.shape.activations) else 4))
    best, least, done = core.get_weights(), core.errors(*check).sum(), 0
    while done < passes:
        decayed = rate * min(1.0, 2.02 - 2 * done / passes)
        count, error = _passes(
            core, x, y, goal, min(-(-passes // STAGES), passes - done), decayed, momentum, random
        )
        done += count
        if math.isnan(error):
            core.set_weights(best)
            core.velocity[:] = 0
            rate /= 3
        elif error <= goal:
            return done
        elif (held_out := core.errors(*check).sum()) < least:
            best, least = core.get_weights(), held_out
    core.set_weights(best)
    return done
