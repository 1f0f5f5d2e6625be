"""What the feedforward networks in floating point share, however they learn: weights and derivatives."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.kernel import predict_row
from nnedge.networks.arrays import Floats, as_rows
from nnedge.networks.float_core import FloatCore
from nnedge.networks.network import Network, Scaling
from nnedge.records import Array


class Layered(Network[FloatCore]):
    @property
    def weights(self) -> Array:
        """A flat copy, in network units. `shape.split` tells the order."""
        with self._core.lock:
            return self._core.get_weights()

    @weights.setter
    def weights(self, flat: ArrayLike) -> None:
        with self._core.lock:
            self._core.load_weights(flat)
            self._first_rows = None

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
        with self._core.lock:
            return self._core.linearise(as_rows(x, self.inputs), by_weights)

    def _rescale(self, inputs: Scaling, outputs: Scaling) -> None:
        super()._rescale(inputs, outputs)
        self._core.set_scaling(inputs, outputs)

    def _forward(self, x: Floats, y: Floats) -> None:
        self._core.predict(x, y)

    def _state(self, **design: object) -> State:
        with self._core.lock:
            return {**design, "weights": self.weights.astype(np.float32), **self._scaling_state()}

    def _restored(self, state: State) -> Self:
        self.weights, self.scaling = state["weights"], self._scaling_from(state)
        return self
