"""What every network from inputs to outputs shares: scaling, `predict`, copying, and safety among threads.

A network takes and gives engineering units, checks its arguments and holds the lock. Its core holds the C
structs and their memory, and works in network units, which span about -1..1.
"""

from abc import abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.networks import files
from nnedge.networks.arrays import (
    Floats,
    Rows,
    Singles,
    as_batch,
    as_rows,
    column_ranges,
    real,
    refuse,
    result_array,
)
from nnedge.networks.shape import Shape
from nnedge.records import Array

LARGEST = 1e12  # of weights, and of values in network units: their products stay finite in single precision
SCALING_ROWS = 500  # that a new network scales itself to in `partial_fit`


@dataclass(frozen=True, eq=False, init=False)
class Scaling:
    """For each column, network units are (engineering units - offset) / scale."""

    offset: Array
    scale: Array

    def __init__(self, offset: ArrayLike, scale: ArrayLike) -> None:
        both = np.array(np.broadcast_arrays(offset, scale), np.float64)
        if both.ndim != 2 or not (np.isfinite(both).all() and both[1].all()):
            raise InputError("a scaling needs a finite offset and a finite, non-zero scale for each column")
        both.flags.writeable = False
        object.__setattr__(self, "offset", both[0])
        object.__setattr__(self, "scale", both[1])

    @classmethod
    def none(cls, columns: int) -> Self:
        return cls(np.zeros(columns), 1)

    @classmethod
    def spanning(cls, rows: Floats, low: float = -1.0, high: float = 1.0) -> Self:
        """Maps each column's range to low..high, and a constant column to the middle of that."""
        if not len(rows):
            raise InputError("there are no rows to learn from")
        least, most = column_ranges(rows)
        middle, span = least / 2 + most / 2, most - least
        constant = span <= 4 * np.finfo(rows.dtype).eps * np.abs(middle)
        scale = np.where(constant, np.maximum(np.abs(middle), 1.0), span / (high - low))
        return cls(middle - scale * (low + high) / 2, scale)

    def to_network(self, values: Floats) -> Array:
        return (values - self.offset) / self.scale

    def from_network(self, values: Rows) -> Array:
        return np.asarray(values * self.scale + self.offset)

    @np.errstate(over="ignore")
    def for_kernel(self, rows: Floats, name: str = "x") -> Singles:
        """A batch in network units that the floating-point kernel can take."""
        scaled = self.to_network(rows).reshape(-1, len(self.scale))
        if not np.abs(scaled).max(initial=0) < LARGEST:
            refuse(rows, name)
        return scaled.astype(np.float32)

    def state(self) -> State:
        return {"offset": self.offset, "scale": self.scale}


@dataclass(frozen=True)
class Fit:
    """How a fit went."""

    trainer: str
    iterations: int  # Levenberg-Marquardt's steps, or passes over the rows
    error: float  # mean square over the training rows, in network units


class Core(Protocol):
    shape: Shape

    @property
    def lock(self) -> AbstractContextManager[Any]: ...

    def copy(self) -> Self: ...

    def take(self, other: Self) -> None:
        """Become a copy of `other` in place, so that the lock stays."""


AnyCore = TypeVar("AnyCore", bound=Core)


class Network(files.Saved, Generic[AnyCore]):
    def __init__(self, core: AnyCore, seed: int, inputs: int | None = None) -> None:
        self.inputs, self.outputs = inputs or core.shape.sizes[0], core.shape.sizes[-1]
        self.seed = seed
        self.last_fit: Fit | None = None
        self._core = core
        self._scaling = Scaling.none(self.inputs), Scaling.none(self.outputs)
        # Inputs beside targets, for as long as `partial_fit` may choose the scaling.
        self._first_rows: Floats | None = np.empty((0, self.inputs + self.outputs))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape}>"

    @property
    def shape(self) -> Shape:
        return self._core.shape

    @property
    def scaling(self) -> tuple[Scaling, Scaling]:
        """Between engineering and network units, for the inputs and for the outputs."""
        return self._scaling

    @scaling.setter
    def scaling(self, pair: tuple[Scaling, Scaling]) -> None:
        if [len(scaling.scale) for scaling in pair] != [self.inputs, self.outputs]:
            raise InputError(f"{self} takes scalings of {self.inputs} and {self.outputs} columns")
        with self._core.lock:
            self._rescale(*pair)
            self._first_rows = None

    def scale_to(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Map the ranges of these rows to -1..1, or to the middle 80% of a smooth bounded output's range."""
        self.scaling = self._spanning(*self._checked(x, y))
        return self

    def predict(self, x: ArrayLike, out: Floats | None = None) -> Floats:
        """The outputs for one row or a batch: in float32 if `x` is, and otherwise in float64."""
        rows = as_rows(x, self.inputs)
        y = result_array(rows, self.outputs, out)
        with self._core.lock:
            self._forward(rows, y)
        if out is None or y is out:
            return y
        out[...] = y
        return out

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        with self._core.lock:
            twin.__dict__ = self.__dict__ | {"_core": self._core.copy()}
        return twin

    @abstractmethod
    def _forward(self, x: Floats, y: Floats) -> None: ...

    def _rescale(self, inputs: Scaling, outputs: Scaling) -> None:
        self._scaling = inputs, outputs

    def _spanning(self, x: Floats, y: Floats) -> tuple[Scaling, Scaling]:
        return Scaling.spanning(x), Scaling.spanning(y, *self.shape.output_range)

    def _checked(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        x, y = as_batch(x, self.inputs), as_batch(y, self.outputs, "y")
        if len(x) != len(y):
            raise InputError(f"x has {len(x)} rows but y has {len(y)}")
        return x, y

    def _for_core(self, x: Floats, y: Floats) -> tuple[Rows, Rows]:
        return self._scaling[0].for_kernel(x), self._scaling[1].for_kernel(y, "y")

    def _online_rows(self, x: ArrayLike, y: ArrayLike) -> tuple[Rows, Rows]:
        """For `partial_fit`. A new network scales itself to them, as they could saturate its units."""
        x, y = self._checked(x, y)
        if self._first_rows is not None and len(x):
            rows = np.vstack([self._first_rows, np.hstack([x, y])])
            self._rescale(*self._online_scaling(*np.hsplit(rows, [self.inputs])))
            self._first_rows = rows if len(rows) < SCALING_ROWS else None
        return self._for_core(x, y)

    def _online_scaling(self, x: Floats, y: Floats) -> tuple[Scaling, Scaling]:
        return self._spanning(x, y)

    def _resumes(self, resume: bool, goal: float) -> bool:
        """Checks a fit's goal, and tells whether it goes on: a new network has nothing to go on from."""
        if not real(goal, "goal") >= 0:
            raise InputError(f"goal must be from 0 up, not {goal!r}")
        return resume and (self._first_rows is None or len(self._first_rows) > 0)

    def _draft(self, x: ArrayLike, y: ArrayLike, resume: bool = False) -> tuple[Self, Rows, Rows]:
        """For `fit`: a copy to train, scaled to the rows unless it resumes, and the rows for its core.

        So an interrupted fit changes nothing, and other threads need not wait for it.
        """
        x, y = self._checked(x, y)
        draft, spanning = self.copy(), self._spanning(x, y)
        draft.scaling = draft.scaling if resume else spanning
        return draft, *draft._for_core(x, y)

    def _adopt(self, draft: "Network[AnyCore]", report: Fit) -> Self:
        with self._core.lock:
            self._core.take(draft._core)
            self.__dict__.update(draft.__dict__ | {"_core": self._core, "last_fit": report})
        return self

    def _scaling_state(self) -> State:
        return {"inputs": self._scaling[0].state(), "outputs": self._scaling[1].state()}

    @staticmethod
    def _scaling_from(state: State) -> tuple[Scaling, Scaling]:
        return Scaling(**state["inputs"]), Scaling(**state["outputs"])
