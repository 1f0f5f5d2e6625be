"""The multilayer perceptron in floating point."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.networks import backprop, formats, marquardt
from nnedge.networks.float_core import FloatCore, Singles
from nnedge.networks.layered import Layered
from nnedge.networks.network import Floats, Scaling, as_rows, as_samples, require_finite
from nnedge.networks.shape import Activation, Shape
from nnedge.records import Array

if TYPE_CHECKING:
    from nnedge.networks.fixed import FixedMLP

MARQUARDT_WEIGHTS = 700  # its steps cost the cube of this, so larger networks use backpropagation
MAX_MARQUARDT_WEIGHTS = 3000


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
        self._first_rows = np.empty((0, self.inputs + self.outputs))
        # Each input's least and greatest training value, in network units.
        self._reach = np.array([[-1.0], [1.0]]).repeat(self.inputs, axis=1)

    def matrices(self) -> list[Array]:
        """Each layer's weights, as `shape.split` gives them, with its slope and centre folded in."""
        matrices = self.shape.split(self.weights)
        for matrix, activation in zip(matrices, self.shape.activations, strict=True):
            matrix[-1] -= activation.centre
            matrix *= activation.slope
        return matrices

    def scale_to(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Map the ranges of these rows to -1..1, or to the middle 80% of a bounded output's range."""
        x, y = as_samples(x, y, self.inputs, self.outputs)
        if not len(x):
            raise InputError("x and y have no rows")
        with self._lock:
            self.scaling = Scaling.spanning(x), Scaling.spanning(y, *self.shape.output_range)
            self._reach = self._reach.clip(-1, 1)
        return self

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
        momentum: float = backprop.MOMENTUM,
    ) -> Self:
        """Learn from the seed's weights and a new scaling or, with `resume`, from the present ones.

        It stops at the mean squared error `goal`, in network units. A `rate` asks for plain backpropagation.
        A `penalty` on each squared weight asks for Levenberg-Marquardt, which else sets it from the data.
        """
        x, y = self._training_rows(x, y, iterations)
        large = self.shape.weight_count > MARQUARDT_WEIGHTS
        if penalty is not None and (rate is not None or self.shape.weight_count > MAX_MARQUARDT_WEIGHTS):
            raise InputError(f"a penalty goes with no rate, and at most {MAX_MARQUARDT_WEIGHTS} weights")
        draft = self.copy()  # so that an interrupted fit changes nothing, and other threads need not wait
        core, samples = draft._core, draft._samples(x, y) if resume else draft._start(x, y)
        if rate is not None or (large and penalty is None):
            report = backprop.train(core, *samples, goal, iterations, rate, momentum, self.seed)
        else:
            report = marquardt.train(core, *samples, goal, iterations, self._penalty(penalty))
        with self._lock:
            self.weights, self.scaling, self._reach = draft.weights, draft.scaling, draft._reach
            self._core.velocity[:] = 0
            self.last_fit = report
        return self

    def quantize(self, x: ArrayLike | None = None) -> "FixedMLP":
        """A fixed-point copy, whose formats leave headroom past the training rows and any rows `x`."""
        from nnedge.networks.fixed import FixedMLP

        with self._lock:
            reach = self._reach
            if x is not None:
                require_finite(rows := as_rows(x, self.inputs, "x"), "x")
                reach = _widened(reach, self._scaling[0].to_network(rows))
            fixed = FixedMLP(formats.quantize(self.shape, self.matrices(), reach), self._scaling, self.seed)
            fixed._first_rows = self._first_rows
            return fixed

    def state(self) -> State:
        with self._lock:
            weights = self.weights.astype(np.float32)
            saved = {"kind": "mlp", "shape": self.shape.state(), "weights": weights, "reach": self._reach}
            return saved | self._scaling_state()

    @classmethod
    def from_state(cls, state: State) -> Self:
        shape = Shape.from_state(state["shape"])
        net = cls(shape.sizes, shape.activations, linear_path=shape.linear_path)
        net.weights, net.scaling = state["weights"], cls._scaling_from(state)
        net._reach = _widened(net._reach, state["reach"].astype(np.float64, casting="equiv"))
        return net

    def _start(self, x: Floats, y: Floats) -> tuple[Singles, Singles]:
        """Take the scaling and the first weights for these rows, and return them in network units."""
        samples = self.scale_to(x, y)._samples(x, y)
        self.weights = self.shape.start_for(*samples, self.seed)
        return samples

    def _penalty(self, penalty: ArrayLike | None) -> Array | None:
        if penalty is None:
            return None
        values, count = np.asarray(penalty, np.float64), self.shape.weight_count
        if values.shape not in ((), (count,)) or not ((values >= 0) & (values < math.inf)).all():
            raise InputError(f"penalty must be one number from 0 up, or {count} of them")
        return np.full(count, values)

    def _samples(self, x: Floats, y: Floats) -> tuple[Singles, Singles]:
        samples = super()._samples(x, y)
        self._reach = _widened(self._reach, samples[0])
        return samples


def _widened(reach: Array, rows: Floats) -> Array:
    both = np.asfortranarray(np.vstack([reach, rows]))
    return np.array([both.min(axis=0), both.max(axis=0)])
