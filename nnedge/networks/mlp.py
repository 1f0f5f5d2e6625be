"""The multilayer perceptron in floating point."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.kernel import lib, pointer
from nnedge.networks import backprop, formats, marquardt
from nnedge.networks.feedforward import Feedforward
from nnedge.networks.float_core import LARGEST, FloatCore, Singles
from nnedge.networks.network import Floats, Scaling, as_rows, as_samples, require_finite
from nnedge.networks.shape import Activation, Shape
from nnedge.records import Array

if TYPE_CHECKING:
    from nnedge.networks.fixed import FixedMLP

MARQUARDT_WEIGHTS = 700  # its steps cost the cube of this, so larger networks use backpropagation
MAX_MARQUARDT_WEIGHTS = 3000


class MLP(Feedforward[FloatCore]):
    """A multilayer perceptron that takes and gives engineering units. Threads may share one.

    `layers` counts the inputs and then each layer's units. `activation` is that of every hidden layer, or a
    list of them, and `output` that of the last layer. With `linear_path`, the last layer reads the inputs too.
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
        self._scaling = Scaling(np.zeros(self.inputs), 1), Scaling(np.zeros(self.outputs), 1)
        # Each input's least and greatest training value, in network units.
        self._reach = np.array([[-1.0], [1.0]]).repeat(self.inputs, axis=1)

    @property
    def c(self) -> Any:
        """The nn_mlp pointer, for inner loops in C. It is valid while this network lives, and has no lock."""
        return self._core.c

    def new_work(self) -> Singles:
        """Scratch space for one thread's calls on `c`."""
        return self._core.new_work()

    @property
    def weights(self) -> Array:
        """A flat copy, in network units. `shape.split` tells the order."""
        with self._lock:
            return self._core.get_weights()

    @weights.setter
    def weights(self, flat: ArrayLike) -> None:
        flat = np.require(flat, np.float64, "CA")
        if flat.shape != (self.shape.weight_count,) or not np.abs(flat).max() < LARGEST:
            raise InputError(f"{self.shape} takes {self.shape.weight_count} finite weights in a flat array")
        with self._lock:
            self._core.set_weights(flat)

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
        last = self.shape.activations[-1]
        low, high = last.bounds or ((0.0, 2.0) if last.name == "relu" else (-1.25, 1.25))
        margin = 0.1 * (high - low)
        with self._lock:
            self.scaling = Scaling.spanning(x), Scaling.spanning(y, low + margin, high - margin)
            self._reach = self._reach.clip(-1, 1)
        return self

    def jacobian(self, x: ArrayLike) -> Array:
        """The outputs' derivatives by the inputs: (outputs, inputs) for each row."""
        return self.linearise(x, by_weights=False)[1]

    def linearise(self, x: ArrayLike, by_weights: bool = True) -> tuple[Array, Array, Array]:
        """The outputs, and their derivatives by the inputs and by the flat weights, for a row or a batch."""
        self.shape.require_derivatives()
        rows = as_rows(x, self.inputs, "x").astype(np.float64, copy=False)
        shape = (*rows.shape[:-1], self.outputs)
        y, inputs = np.empty(shape), np.empty((*shape, self.inputs))
        weights = np.empty((*shape, self.shape.weight_count if by_weights else 0))
        arrays = pointer(rows), pointer(y), pointer(inputs), pointer(weights if by_weights else None)
        with self._lock:
            if not lib.nn_mlp_jacobians(self._core.c, *arrays, rows.size // self.inputs, self._core.work):
                _refuse(rows)
        return y, inputs, weights

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        resume: bool = False,
        goal: float = 0.0,
        iterations: int | None = None,
        trainer: Literal["levenberg-marquardt", "backpropagation"] | None = None,
        penalty: ArrayLike | None = None,
        rate: float | None = None,
        momentum: float = backprop.MOMENTUM,
    ) -> Self:
        """Learn from the seed's weights and a new scaling or, with `resume`, from the present ones.

        It stops at the mean squared error `goal`, in network units. `penalty` multiplies each squared weight
        in Levenberg-Marquardt, and is otherwise set from the data. `rate` and `momentum` are backpropagation's.
        """
        x, y = self._training_rows(x, y, iterations)
        draft = self.copy()  # so that an interrupted fit changes nothing, and other threads need not wait
        if not resume:
            draft.scale_to(x, y).weights = self.shape.random_weights(self.seed)
        core, samples = draft._core, draft._samples(x, y)
        if self._trainer(trainer, penalty, rate) == "backpropagation":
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
            return FixedMLP(formats.quantize(self.shape, self.matrices(), reach), self._scaling, self.seed)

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
        net._reach = _widened(net._reach, state["reach"])
        return net

    def _trainer(self, trainer: str | None, penalty: ArrayLike | None, rate: float | None) -> str:
        small = self.shape.weight_count <= MARQUARDT_WEIGHTS and rate is None
        trainer = trainer or ("levenberg-marquardt" if small or penalty is not None else "backpropagation")
        if trainer not in ("levenberg-marquardt", "backpropagation"):
            raise InputError(f'trainer must be "levenberg-marquardt" or "backpropagation", not {trainer!r}')
        if (penalty if trainer == "backpropagation" else rate) is not None:
            raise InputError("penalty belongs to Levenberg-Marquardt, and rate to backpropagation")
        if trainer == "levenberg-marquardt" and self.shape.weight_count > MAX_MARQUARDT_WEIGHTS:
            raise InputError(f"Levenberg-Marquardt takes at most {MAX_MARQUARDT_WEIGHTS} weights")
        return trainer

    def _penalty(self, penalty: ArrayLike | None) -> Array | None:
        if penalty is None:
            return None
        values, count = np.asarray(penalty, np.float64), self.shape.weight_count
        if values.shape not in ((), (count,)) or not ((values >= 0) & (values < math.inf)).all():
            raise InputError(f"penalty must be one number from 0 up, or {count} of them")
        return np.full(count, values)

    def _rescale(self, inputs: Scaling, outputs: Scaling) -> None:
        super()._rescale(inputs, outputs)
        self._core.set_scaling(inputs, outputs)

    def _forward(self, x: Floats, y: Floats) -> None:
        if not self._core.predict(x, y):
            _refuse(x)

    def _samples(self, x: Floats, y: Floats) -> tuple[Singles, Singles]:
        x, y = self._scaling[0].to_network(x), self._scaling[1].to_network(y)
        if not max(np.abs(x).max(initial=0), np.abs(y).max(initial=0)) < LARGEST:
            raise InputError("x or y is far outside the network's scaling")
        self._reach = _widened(self._reach, x)
        return x.astype(np.float32), y.astype(np.float32)


def _widened(reach: Array, rows: Floats) -> Array:
    both = np.vstack([reach, rows])
    return np.array([both.min(axis=0), both.max(axis=0)])


def _refuse(rows: Floats) -> NoReturn:
    require_finite(rows, "x")
    raise InputError("x is far outside the network's scaling")
