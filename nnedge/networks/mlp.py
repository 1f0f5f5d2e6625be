"""The multilayer perceptron in floating point."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.networks import formats, marquardt
from nnedge.networks.arrays import Rows, Singles, as_batch, checked_count, column_ranges
from nnedge.networks.backprop import MOMENTUM, Backprop, hold_out
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.float_core import FloatCore
from nnedge.networks.layered import Layered
from nnedge.networks.network import Fit
from nnedge.networks.shape import Activation, Shape
from nnedge.records import Array

MARQUARDT_WEIGHTS = 700  # a step of Levenberg-Marquardt costs the cube of this
MAX_MARQUARDT_WEIGHTS = 3000  # when a penalty asks for it
NARROW_TARGETS, NARROW_STEPS = 24_000, 100  # the most that it spends on behalf of a larger network
NARROW_WEIGHT_SIZE = 0.5  # tighter than usual, as `quantize` cannot make up for rounding so many weights


class MLP(Layered):
    """A multilayer perceptron that takes and gives engineering units. Threads may share one.

    `layers` counts the inputs and then each layer's units. `activation` is that of every hidden layer, or a
    list of them, and `output` that of the last layer. With `linear_path`, the last also reads the inputs.
    """

    def __init__(
        self,
        layers: Sequence[int],
        activation: str | Activation | Sequence[str | Activation] = "sigmoid",
        seed: int = 0,
        *,
        output: str | Activation = "linear",
        linear_path: bool = False,
    ) -> None:
        super().__init__(FloatCore(Shape.of(layers, activation, output, linear_path)), seed)
        self._core.set_weights(self.shape.random_weights(seed))
        self._reach = formats.usual_reach(self.inputs)  # of the training rows, for `quantize`

    def matrices(self) -> list[Array]:
        """Each layer's weights, as `shape.split` gives them, with its slope and centre folded in."""
        matrices = self.shape.split(self.weights)
        for matrix, activation in zip(matrices, self.shape.activations, strict=True):
            matrix[-1] -= activation.centre
            matrix *= activation.slope
        return matrices

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        resume: bool = False,
        goal: float = 0.0,
        iterations: int | None = None,
        penalty: ArrayLike | None = None,
        rate: float | None = None,
        momentum: float = MOMENTUM,
    ) -> Self:
        """Learn from the seed's weights and a new scaling or, with `resume`, from the present ones.

        It stops at the mean squared error `goal`, in network units. A `rate` asks for plain backpropagation.
        A `penalty` on each squared weight asks for Levenberg-Marquardt, which else sets it from the data.
        """
        backprop, iterations = Backprop(self.shape, rate, momentum), checked_count(iterations, "iterations")
        count, resume = self.shape.weight_count, self._resumes(resume, goal)
        if penalty is not None and (rate is not None or count > MAX_MARQUARDT_WEIGHTS):
            raise InputError(f"a penalty goes with no rate, and at most {MAX_MARQUARDT_WEIGHTS} weights")
        draft, rows, targets = self._draft(x, y, resume)
        if not resume:
            draft.weights = self.shape.start_for(rows, targets, self.seed)
            draft._reach = formats.usual_reach(self.inputs)
        draft._reach = draft._reach_with(rows)
        draft._core.restore(draft._core.snapshot())  # no momentum is left from online learning
        if penalty is not None:
            report = marquardt.train(draft._core, rows, targets, _penalties(penalty, count), goal, iterations)
        elif rate is None and count <= MARQUARDT_WEIGHTS:
            report = marquardt.train_by_evidence(draft._core, rows, targets, goal, iterations)
        else:
            report = backprop.train(draft._core, rows, targets, goal, iterations, self.seed)
            if rate is None and not resume and report.error > goal:
                report = draft._try_narrower(rows, targets, goal, iterations) or report
        return self._adopt(draft, report)

    def partial_fit(
        self, x: ArrayLike, y: ArrayLike, *, rate: float | None = None, momentum: float = MOMENTUM
    ) -> Self:
        """One step of backpropagation with momentum for each row, in order. An error changes no weight."""
        backprop = Backprop(self.shape, rate, momentum)
        with self._core.lock:
            rows, targets = self._online_rows(x, y)
            backprop.limit_rate(self._core, rows)
            backprop.step(self._core, rows, targets)
            self._reach = self._reach_with(rows)
        return self

    def quantize(self, x: ArrayLike | None = None) -> FixedMLP:
        """A fixed-point copy, whose formats leave headroom past the training rows and any rows `x`."""
        with self._core.lock:
            reach = self._reach
            if x is not None:
                reach = self._reach_with(self._scaling[0].to_network(as_batch(x, self.inputs)))
            fixed = FixedMLP(formats.quantize(self.shape, self.matrices(), reach), self._scaling, self.seed)
            fixed._first_rows = self._first_rows
            return fixed

    @classmethod
    def from_fixed(cls, fixed: FixedMLP) -> Self:
        """A floating-point network with the same weights."""
        net = cls(fixed.shape.sizes, fixed.shape.activations, fixed.seed, linear_path=fixed.shape.linear_path)
        net.weights, net.scaling = fixed.weights, fixed.scaling
        return net

    def state(self) -> State:
        with self._core.lock:
            return self._state(kind="mlp", shape=self.shape.state(), reach=self._reach)

    @classmethod
    def from_state(cls, state: State) -> Self:
        shape = Shape.from_state(state["shape"])
        net = cls(shape.sizes, shape.activations, linear_path=shape.linear_path)._restored(state)
        net._reach = net._reach_with(as_batch(state["reach"], net.inputs, "reach"))
        return net

    def _try_narrower(self, x: Singles, y: Singles, goal: float, iterations: int | None) -> Fit | None:
        """Fit as wide a network as Levenberg-Marquardt can afford, and take it if held-out rows prefer it.

        They mostly do, as it is far more exact than backpropagation, and learns less noise.
        """
        if not (shape := self.shape.narrowed(MARQUARDT_WEIGHTS)):
            return None
        narrow, (kept, held) = FloatCore(shape), hold_out(len(x), self.seed)
        kept, steps = kept[: NARROW_TARGETS // self.outputs], min(iterations or NARROW_STEPS, NARROW_STEPS)
        narrow.set_weights(shape.start_for(x, y, self.seed))
        report = marquardt.train_by_evidence(narrow, x[kept], y[kept], goal, steps, NARROW_WEIGHT_SIZE)
        if narrow.errors(x[held], y[held]).sum() >= self._core.errors(x[held], y[held]).sum():
            return None
        self.weights = self.shape.widened_from(shape, narrow.get_weights())
        return replace(report, error=float(self._core.errors(x, y).sum() / y.size))

    def _reach_with(self, rows: Rows) -> Array:
        return column_ranges(np.concatenate([self._reach, rows]))


def _penalties(penalty: ArrayLike, count: int) -> Array:
    values = np.asarray(penalty)
    fits = values.dtype.kind in "iuf" and values.shape in ((), (count,))
    if not (fits and ((values >= 0) & (values < math.inf)).all()):
        raise InputError(f"penalty must be one number from 0 up, or {count} of them")
    return np.full(count, values, np.float64)
