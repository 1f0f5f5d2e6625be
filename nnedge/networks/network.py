"""What all networks share: their protocol, their scaling, and the checks on the arrays that users pass."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.records import Array

Floats = NDArray[np.floating[Any]]


class Network(Protocol):
    """Values are in engineering units. `x` is one row or a batch, and results follow suit."""

    def predict(self, x: ArrayLike, out: Floats | None = None) -> Floats: ...

    def jacobian(self, x: ArrayLike) -> Array:
        """The outputs' derivatives by the inputs: (outputs, inputs) for each row."""

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self: ...

    def partial_fit(self, x: ArrayLike, y: ArrayLike) -> Self: ...

    def copy(self) -> Self: ...

    def state(self) -> State:
        """Its "kind" names the class in files.KINDS whose `from_state` reads it."""

    def save(self, path: str | PathLike[str]) -> None: ...


def as_rows(values: ArrayLike, width: int, name: str) -> Floats:
    """One row or a batch, contiguous, in float32 if it came so and otherwise in float64.

    For a width of one, a longer flat list is a batch.
    """
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        array = np.asarray(array, np.float32 if array.dtype == np.float32 else np.float64, "C")
        array = array if array.flags.aligned else array.copy()
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be rows of real numbers ({error})") from None
    if width == 1 and array.ndim < 2:
        array = array.reshape(1) if array.size == 1 else array.reshape(-1, 1)
    if array.ndim not in (1, 2) or array.shape[-1] != width:
        raise InputError(f"{name} must have shape ({width},) or (rows, {width}), not {array.shape}")
    return array


def require_finite(rows: Floats, name: str) -> None:
    finite = np.isfinite(np.atleast_2d(rows))
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(f"{name} holds {np.atleast_2d(rows)[row, column]} in row {row}, column {column}")


def as_samples(x: ArrayLike, y: ArrayLike, inputs: int, outputs: int) -> tuple[Floats, Floats]:
    """Inputs and targets as two finite batches of one length."""
    x, y = as_rows(x, inputs, "x").reshape(-1, inputs), as_rows(y, outputs, "y").reshape(-1, outputs)
    if len(x) != len(y):
        raise InputError(f"x has {len(x)} rows but y has {len(y)}")
    require_finite(x, "x")
    require_finite(y, "y")
    return x, y


def result_array(rows: Floats, outputs: int, out: Floats | None) -> Floats:
    """Where the kernel may write the outputs for `rows`: in `out` if that is safe, or else in a new array."""
    shape = (*rows.shape[:-1], outputs)
    if out is not None:
        if not (isinstance(out, np.ndarray) and out.shape == shape and out.dtype.kind == "f"):
            raise InputError(f"out must be a floating-point array of shape {shape}")
        if not out.flags.writeable:
            raise InputError("out is read-only")
        if out.dtype == rows.dtype and out.flags.carray and not np.may_share_memory(out, rows):
            return out
    return np.empty(shape, rows.dtype)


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
    def spanning(cls, rows: Floats, low: float = -1.0, high: float = 1.0) -> Self:
        """Maps each column's range to low..high, and a constant column to the middle of that."""
        if not len(rows):
            raise InputError("there are no rows to learn from")
        rows = np.asfortranarray(rows)  # NumPy is several times quicker along contiguous columns
        least, most = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
        middle, span = least / 2 + most / 2, most - least
        constant = span <= 4 * np.finfo(rows.dtype).eps * np.abs(middle)
        scale = np.where(constant, np.maximum(np.abs(middle), 1.0), span / (high - low))
        return cls(middle - scale * (low + high) / 2, scale)

    def to_network(self, values: Floats) -> Array:
        return (values - self.offset) / self.scale

    def from_network(self, values: NDArray[Any]) -> Array:
        return np.asarray(values * self.scale + self.offset)

    def state(self) -> State:
        return {"offset": self.offset, "scale": self.scale}


@dataclass(frozen=True)
class Fit:
    """How a fit went."""

    trainer: str
    iterations: int  # Levenberg-Marquardt's steps, or passes of backpropagation
    error: float  # mean square over the training rows, in network units
    penalty: Array | None = None  # Levenberg-Marquardt's, for each weight
