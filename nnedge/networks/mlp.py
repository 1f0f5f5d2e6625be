"""The multilayer perceptron, in floating point."""

import math
import threading
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.kernel import lib, pointer
from nnedge.networks import backprop, files, marquardt
from nnedge.networks.float_core import FloatCore, Singles
from nnedge.networks.network import Fit, Floats, Scaling, as_rows, as_samples, require_finite, result_array
from nnedge.networks.shape import Activation, Shape
from nnedge.records import Array

MARQUARDT_WEIGHTS = 700  # its steps cost the cube of this, so larger networks use backpropagation
MAX_MARQUARDT_WEIGHTS = 3000
LARGEST = 1e12  # of weights, and of training values in network units: their products stay finite


class MLP:
    """A multilayer perceptron that takes and gives engineering units. Threads may share one.

    `layers` counts the inputs and then each layer's units. `activation` is that of every hidden layer, or a
    list of them, and `output` that of the last layer. With `linear_path`, the last layer also reads the inputs.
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
        self.shape = Shape.of(layers, activation, output, linear_path)
        self.seed = seed
        self.last_fit: Fit | None = None
        self._lock = threading.RLock()
        self._core = FloatCore(self.shape)
        self._core.set_weights(self.shape.random_weights(seed))
        self._scaling = Scaling(np.zeros(self.inputs), 1), Scaling(np.zeros(self.outputs), 1)

    def __repr__(self) -> str:
        return f"<MLP {self.shape}>"

    @property
    def inputs(self) -> int:
        return self.shape.sizes[0]

    @property
    def outputs(self) -> int:
        return self.shape.sizes[-1]

    @property
    def c(self) -> Any:
        """The nn_mlp pointer, for inner loops in C. It is valid while this network lives, and takes no lock."""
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

    @property
    def scaling(self) -> tuple[Scaling, Scaling]:
        """That of the inputs, and that of the outputs."""
        return self._scaling

    @scaling.setter
    def scaling(self, pair: tuple[Scaling, Scaling]) -> None:
        if [len(scaling.scale) for scaling in pair] != [self.inputs, self.outputs]:
            raise InputError(f"{self.shape} takes scalings of {self.inputs} and {self.outputs} columns")
        with self._lock:
            self._core.set_scaling(*pair)
            self._scaling = pair[0], pair[1]

    def scale_to(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Map the ranges of these rows to -1..1, or to the middle 80% of a bounded output's range."""
        x, y = as_samples(x, y, self.inputs, self.outputs)
        if not len(x):
            raise InputError("x and y have no rows")
        last = self.shape.activations[-1]
        low, high = last.bounds or ((0.0, 2.0) if last.name == "relu" else (-1.25, 1.25))
        margin = 0.1 * (high - low)
        self.scaling = Scaling.spanning(x), Scaling.spanning(y, low + margin, high - margin)
        return self

    def predict(self, x: ArrayLike, out: Floats | None = None) -> Floats:
        """The outputs for one row or a batch: in float32 if `x` is, and otherwise in float64."""
        rows = as_rows(x, self.inputs, "x")
        y = result_array(rows, self.outputs, out)
        run = lib.nn_mlp_predict_floats if rows.dtype == np.float32 else lib.nn_mlp_predict_doubles
        with self._lock:
            finite = run(self._core.c, pointer(rows), pointer(y), rows.size // self.inputs, self._core.work)
        if not finite:
            _refuse(rows)
        if out is None or y is out:
            return y
        out[...] = y
        return out

    def jacobian(self, x: ArrayLike) -> Array:
        """The outputs' derivatives by the inputs: (outputs, inputs) for each row."""
        return self.linearise(x, by_weights=False)[1]

    def linearise(self, x: ArrayLike, by_weights: bool = True) -> tuple[Array, Array, Array]:
        """The outputs, and their derivatives by the inputs and by the flat weights, for one row or a batch."""
        self.shape.require_derivatives()
        rows = as_rows(x, self.inputs, "x").astype(np.float64, copy=False)
        shape = (*rows.shape[:-1], self.outputs)
        y, inputs = np.empty(shape), np.empty((*shape, self.inputs))
        weights = np.empty((*shape, self.shape.weight_count if by_weights else 0))
        arrays = pointer(rows), pointer(y), pointer(inputs), pointer(weights if by_weights else None)
        with self._lock:
            finite = lib.nn_mlp_jacobians(self._core.c, *arrays, rows.size // self.inputs, self._core.work)
        if not finite:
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
        self.shape.require_derivatives()
        x, y = as_samples(x, y, self.inputs, self.outputs)
        if not len(x):
            raise InputError("x and y have no rows")
        if iterations is not None and iterations < 1:
            raise InputError(f"iterations must be at least 1, not {iterations}")
        draft = self.copy()  # so that an interrupted fit changes nothing, and other threads need not wait
        if not resume:
            draft.scale_to(x, y).weights = self.shape.random_weights(self.seed)
        core, samples = draft._core, draft._in_network_units(x, y)
        core.velocity[:] = 0
        if self._trainer(trainer, penalty, rate) == "backpropagation":
            report = backprop.train(core, *samples, goal, iterations, rate, momentum, self.seed)
        else:
            report = marquardt.train(
                core, *samples, goal, iterations or marquardt.ITERATIONS, self._penalty(penalty)
            )
        with self._lock:
            self.weights, self.scaling, self.last_fit = draft.weights, draft.scaling, report
            self._core.velocity[:] = 0
        return self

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
        values = np.asarray(penalty, np.float64)
        if (
            values.shape not in ((), (self.shape.weight_count,))
            or not ((values >= 0) & (values < math.inf)).all()
        ):
            raise InputError(f"penalty must be one number from 0 up, or {self.shape.weight_count} of them")
        return np.full(self.shape.weight_count, values)

    def partial_fit(
        self, x: ArrayLike, y: ArrayLike, *, rate: float | None = None, momentum: float = backprop.MOMENTUM
    ) -> Self:
        """One step of backpropagation with momentum for each row, in order."""
        self.shape.require_derivatives()
        rate, momentum = backprop.settings(self.shape, rate, momentum)
        x, y = as_samples(x, y, self.inputs, self.outputs)
        with self._lock:
            before = self._core.get_weights()
            error = self._core.learn(*self._in_network_units(x, y), None, rate, momentum)
            if math.isnan(error) or not np.abs(self._core.get_weights()).max() < LARGEST:
                self._core.set_weights(before)
                self._core.velocity[:] = 0
                raise backprop.diverged(rate)
        return self

    def _in_network_units(self, x: Floats, y: Floats) -> tuple[Singles, Singles]:
        x, y = self._scaling[0].to_network(x), self._scaling[1].to_network(y)
        if not max(np.abs(x).max(initial=0), np.abs(y).max(initial=0)) < LARGEST:
            raise InputError("x or y is far outside the network's scaling")
        return x.astype(np.float32), y.astype(np.float32)

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        with self._lock:
            twin.__dict__ = self.__dict__ | {"_core": self._core.copy(), "_lock": threading.RLock()}
        return twin

    def state(self) -> State:
        with self._lock:
            return {
                "kind": "mlp",
                "shape": self.shape.state(),
                "weights": self.weights.astype(np.float32),
                "inputs": self._scaling[0].state(),
                "outputs": self._scaling[1].state(),
            }

    @classmethod
    def from_state(cls, state: State) -> Self:
        shape = Shape.from_state(state["shape"])
        net = cls(shape.sizes, shape.activations, linear_path=shape.linear_path)
        net.weights = state["weights"]
        net.scaling = Scaling(**state["inputs"]), Scaling(**state["outputs"])
        return net

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.state(),)

    def save(self, path: str | PathLike[str]) -> None:
        files.save(self.state(), path)


def _refuse(rows: Floats) -> None:
    require_finite(rows, "x")
    raise InputError("x is far outside the network's scaling")
