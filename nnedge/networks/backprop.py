"""Backpropagation with momentum, in floating or fixed point: online steps, and whole fits."""

import math
from typing import Protocol

import numpy as np

from nnedge.errors import Failure, InputError
from nnedge.networks.arrays import Rows, Singles, real
from nnedge.networks.float_core import FloatCore
from nnedge.networks.network import Fit
from nnedge.networks.shape import Shape
from nnedge.records import Array

MOMENTUM = 0.8
STEPS = 2_000_000  # a fit's default effort, in whole passes within the next limits
MIN_PASSES, MAX_PASSES = 100, 7000
STAGES = 50  # how often a fit revises its rate and looks at its held-out rows
PROBES = 12  # rows of a batch, beside its farthest, whose slopes limit the online rate
GROUPS = 8  # of outputs, whose slopes are found apart


class Learner(Protocol):
    """FloatCore or FixedCore."""

    shape: Shape

    def snapshot(self) -> Rows: ...

    def restore(self, snapshot: Rows) -> None: ...

    def errors(self, x: Rows, y: Rows) -> Array: ...

    def learn(self, x: Rows, y: Rows, order: Rows | None, rate: float, momentum: float) -> float: ...


class Backprop:
    """Checked settings. With no rate, it chooses one that is stable for the shape."""

    def __init__(self, shape: Shape, rate: float | None, momentum: float) -> None:
        shape.require_derivatives()
        self._rate_given = rate is not None
        if rate is None:
            rate = 0.5 if shape.activations[-1].name == "sigmoid" else min(0.05, 0.5 / max(shape.fan_ins))
            rate /= max(1.0, *(a.slope**2 for a in shape.activations))
        if not 0 < real(rate, "rate") <= 10:
            raise InputError(f"rate must be above 0 and at most 10, not {rate!r}")
        if not 0 <= real(momentum, "momentum") < 1:
            raise InputError(f"momentum must be from 0 to below 1, not {momentum!r}")
        self._rate, self._momentum = rate, momentum

    def limit_rate(self, floating: FloatCore, x: Singles) -> None:
        """Lower a default rate until a step, with its momentum, removes no more than its row's error.

        The default suits random weights. A fitted network is far steeper, and would be thrown off by it.
        """
        if self._rate_given or not len(x):
            return
        probes = {*range(0, len(x), math.ceil(len(x) / PROBES)), int(np.abs(x).argmax()) // x.shape[1]}
        # Outputs are taken apart, as the slopes of two that oppose each other would cancel in a sum.
        outputs = np.arange(floating.c.outputs)
        groups = (outputs % GROUPS == outputs[:GROUPS, None, None]).astype(np.float32)
        slopes = ((floating.descent(x[row : row + 1], group) for group in groups) for row in probes)
        steepest = max(sum(float(np.square(slope, dtype=float).sum()) for slope in row) for row in slopes)
        self._rate /= max(1.0, self._rate * steepest / (1 - self._momentum))

    def step(self, core: Learner, x: Rows, y: Rows, order: Rows | None = None) -> float:
        """One step for each row. Returns the sum of squared errors. If it diverges, no weight changes."""
        before = core.snapshot()
        if math.isnan(squares := core.learn(x, y, order, self._rate, self._momentum)):
            core.restore(before)
            raise Failure(f"learning diverged at a rate of {self._rate:g}: lower it, or call scale_to")
        return squares

    def train(self, core: Learner, x: Rows, y: Rows, goal: float, passes: int | None, seed: int) -> Fit:
        """With a given rate, plain passes over all rows. Without, it falls and the best weights stay."""
        passes = passes or min(max(STEPS // len(x), MIN_PASSES), MAX_PASSES)
        done = (self._plain if self._rate_given else self._annealed)(core, x, y, goal, passes, seed)
        core.restore(core.snapshot())  # online learning starts with no momentum
        return Fit("backpropagation", done, float(core.errors(x, y).sum() / y.size))

    def _plain(self, core: Learner, x: Rows, y: Rows, goal: float, passes: int, seed: int) -> int:
        random = np.random.default_rng(seed)
        for done in range(1, passes + 1):
            if self.step(core, x, y, random.permutation(len(x))) <= goal * y.size:
                return done
        return passes

    def _annealed(self, core: Learner, x: Rows, y: Rows, goal: float, passes: int, seed: int) -> int:
        random, (kept, held) = np.random.default_rng(seed), hold_out(len(x), seed)
        check, x, y = (x[held], y[held]), x[kept], y[kept]
        # Bolder than a lone step may be, as a pass that diverges is undone. But a jolt can kill ReLU units.
        rate = min(0.9, self._rate * (2 if any(a.name == "relu" for a in core.shape.activations) else 4))
        best, least = core.snapshot(), core.errors(*check).sum()
        for left in reversed(range(passes)):
            falling = rate * min(1.0, 0.02 + 2 * left / passes)
            squares = core.learn(x, y, random.permutation(len(x)), falling, self._momentum)
            if squares <= goal * y.size:
                return passes - left
            if math.isnan(squares):
                core.restore(best)
                rate /= 3
            elif left % math.ceil(passes / STAGES) == 0 and (error := core.errors(*check).sum()) < least:
                best, least = core.snapshot(), error
        core.restore(best)
        return passes


def hold_out(rows: int, seed: int) -> tuple[Rows, Rows]:
    """The rows to learn from, in random order, and the eighth that judges. A small table serves as both."""
    order = np.random.default_rng(seed).permutation(rows)
    return (order[rows // 8 :], order[: rows // 8]) if rows >= 80 else (order, order)
