"""What a multilayer perceptron does alike in floating and in fixed point."""

import math
from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.networks import backprop, files
from nnedge.networks.backprop import Learner, Rows
from nnedge.networks.network import Fit, Floats, Scaling, as_rows, as_samples, result_array

Core = TypeVar("Core", bound=Learner)

UNSCALED = 8.0  # first rows within this of zero are taken to be in network units already
SCALING_ROWS = 500


class Feedforward(files.Saved, Generic[Core]):
    """Takes and gives engineering units. Threads may share one: a lock guards the core."""

    _scaling: tuple[Scaling, Scaling]
    _first_rows: Floats | None = None  # inputs beside targets, while `partial_fit` chooses the scaling

    def __init__(self, core: Core, seed: int) -> None:
        self.shape = core.shape
        self.inputs, self.outputs = self.shape.sizes[0], self.shape.sizes[-1]
        self.seed = seed
        self.last_fit: Fit | None = None
        self._core = core

    @property
    def _lock(self) -> AbstractContextManager[Any]:
        return self._core.lock

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape}>"

    @property
    def scaling(self) -> tuple[Scaling, Scaling]:
        """Between engineering and network units, for the inputs and for the outputs."""
        return self._scaling

    @scaling.setter
    def scaling(self, pair: tuple[Scaling, Scaling]) -> None:
        if [len(scaling.scale) for scaling in pair] != [self.inputs, self.outputs]:
            raise InputError(f"{self.shape} takes scalings of {self.inputs} and {self.outputs} columns")
        with self._lock:
            self._rescale(*pair)
            self._first_rows = None

    def _rescale(self, inputs: Scaling, outputs: Scaling) -> None:
        self._scaling = inputs, outputs

    def predict(self, x: ArrayLike, out: Floats | None = None) -> Floats:
        """The outputs for one row or a batch: in float32 if `x` is, and otherwise in float64."""
        rows = as_rows(x, self.inputs, "x")
        y = result_array(rows, self.outputs, out)
        with self._lock:
            self._forward(rows, y)
        if out is None or y is out:
            return y
        out[...] = y
        return out

    def partial_fit(
        self, x: ArrayLike, y: ArrayLike, *, rate: float | None = None, momentum: float = backprop.MOMENTUM
    ) -> Self:
        """One step of backpropagation with momentum for each row, in order. An error changes no weight."""
        self.shape.require_derivatives()
        rate, momentum = backprop.settings(self.shape, rate, momentum)
        x, y = as_samples(x, y, self.inputs, self.outputs)
        with self._lock:
            if self._first_rows is not None and len(x):
                self._find_scaling(np.vstack([self._first_rows, np.hstack([x, y])]))
            before = self._core.get_weights()
            if math.isnan(self._core.learn(*self._samples(x, y), None, rate, momentum)):
                self._core.set_weights(before)
                self._core.velocity[:] = 0
                raise backprop.diverged(rate)
        return self

    def _find_scaling(self, rows: Floats) -> None:
        """A new network scales itself to its first rows, as engineering values would saturate its units."""
        raw = np.abs(rows).max() > UNSCALED
        if raw:
            x, y = np.hsplit(rows, [self.inputs])
            self._rescale(Scaling.spanning(x), Scaling.spanning(y, *self.shape.output_range))
        self._first_rows = rows if raw and len(rows) < SCALING_ROWS else None

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        with self._lock:
            twin.__dict__ = self.__dict__ | {"_core": self._core.copy()}
        return twin

    @abstractmethod
    def _forward(self, x: Floats, y: Floats) -> None: ...

    @abstractmethod
    def _samples(self, x: Floats, y: Floats) -> tuple[Rows, Rows]:
        """Finite inputs and targets as the core takes them."""

    def _training_rows(self, x: ArrayLike, y: ArrayLike, iterations: int | None) -> tuple[Floats, Floats]:
        self.shape.require_derivatives()
        x, y = as_samples(x, y, self.inputs, self.outputs)
        if not len(x):
            raise InputError("x and y have no rows")
        if iterations is not None and iterations < 1:
            raise InputError(f"iterations must be at least 1, not {iterations}")
        return x, y

    def _scaling_state(self) -> State:
        return {"inputs": self._scaling[0].state(), "outputs": self._scaling[1].state()}

    @staticmethod
    def _scaling_from(state: State) -> tuple[Scaling, Scaling]:
        return Scaling(**state["inputs"]), Scaling(**state["outputs"])
