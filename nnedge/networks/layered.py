"""What the networks that run on the floating-point layers share, however they learn."""

from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.errors import InputError
from nnedge.kernel import lib, pointer, predict_row
from nnedge.networks.feedforward import Feedforward
from nnedge.networks.float_core import LARGEST, FloatCore, Singles
from nnedge.networks.network import Floats, Scaling, as_rows, as_samples, require_finite
from nnedge.records import Array


class Layered(Feedforward[FloatCore]):
    def __init__(self, core: FloatCore, seed: int) -> None:
        super().__init__(core, seed)
        self._scaling = Scaling(np.zeros(self.inputs), 1), Scaling(np.zeros(self.outputs), 1)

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
        flat = np.array(flat, np.float64)
        with self._lock:
            if flat.shape != (self.shape.weight_count,) or not np.abs(flat).max() < LARGEST:
                raise InputError(
                    f"{self.shape} takes {self.shape.weight_count} finite weights in a flat array"
                )
            self._core.set_weights(flat)
            self._first_rows = None

    def scale_to(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Map the ranges of these rows to -1..1."""
        x, y = as_samples(x, y, self.inputs, self.outputs)
        self.scaling = Scaling.spanning(x), Scaling.spanning(y)
        return self

    def predict(self, x: ArrayLike, out: Floats | None = None) -> Floats:
        """The outputs for one row or a batch: in float32 if `x` is, and otherwise in float64."""
        y = predict_row(self._core.address, x, out)
        return super().predict(x, out) if y is None else y

    def jacobian(self, x: ArrayLike) -> Array:
        """The outputs' derivatives by the inputs: (outputs, inputs) for each row."""
        return self.linearise(x, by_weights=False)[1]

    def linearise(self, x: ArrayLike, by_weights: bool = True) -> tuple[Array, Array, Array]:
        """The outputs, and their derivatives by the inputs and by the flat weights, for a row or a batch."""
        self.shape.require_derivatives()
        rows = as_rows(x, self.inputs, "x").astype(np.float64, copy=False)
        shape = (*rows.shape[:-1], self.outputs)
        y, inputs = np.empty(shape), np.empty((*shape, self.inputs))
        with self._lock:
            weights = np.empty((*shape, self.shape.weight_count if by_weights else 0))
            arrays = pointer(rows), pointer(y), pointer(inputs), pointer(weights if by_weights else None)
            if not lib.nn_mlp_jacobians(self._core.c, *arrays, rows.size // self.inputs, self._core.work):
                _refuse(rows)
        return y, inputs, weights

    def _rescale(self, inputs: Scaling, outputs: Scaling) -> None:
        super()._rescale(inputs, outputs)
        self._core.set_scaling(inputs, outputs)

    def _forward(self, x: Floats, y: Floats) -> None:
        if not self._core.predict(x, y):
            _refuse(x)

    def _samples(self, x: Floats, y: Floats) -> tuple[Singles, Singles]:
        return in_network_units(x, self._scaling[0], "x"), in_network_units(y, self._scaling[1], "y")


def in_network_units(rows: Floats, scaling: Scaling, name: str) -> Singles:
    """A batch that the kernel can take."""
    scaled = np.atleast_2d(scaling.to_network(rows))
    if not np.abs(scaled).max(initial=0) < LARGEST:
        _refuse(rows, name)
    return scaled.astype(np.float32)


def _refuse(rows: Floats, name: str = "x") -> NoReturn:
    require_finite(rows, name)
    raise InputError(f"{name} is far outside the network's scaling")
