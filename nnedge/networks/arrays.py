"""The checks on what users pass to a network. Nothing reaches the kernel without them."""

from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnedge.errors import InputError

Floats = NDArray[np.floating[Any]]
Singles = NDArray[np.float32]
Rows = NDArray[Any]  # as a core takes them: float32 in network units, or fixed-point words


def as_rows(values: ArrayLike, width: int, name: str = "x") -> Floats:
    """One row or a batch, contiguous, in float32 if it came so and otherwise in float64.

    For a width of one, a longer flat list is a batch.
    """
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        array = np.asarray(array, np.float32 if array.dtype == np.float32 else np.float64, "C")
        if hasattr(values, "mask") and np.ma.is_masked(values):  # np.ma is slow to import
            array = np.where(values.mask, np.nan, array)
        array = array if array.flags.aligned else array.copy()
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be rows of real numbers ({error})") from None
    if width == 1 and array.ndim < 2:
        array = array.reshape(1) if array.size == 1 else array.reshape(-1, 1)
    if array.ndim not in (1, 2) or array.shape[-1] != width:
        raise InputError(f"{name} must have shape ({width},) or (rows, {width}), not {array.shape}")
    return array


def as_batch(values: ArrayLike, width: int, name: str = "x") -> Floats:
    """Any number of finite rows."""
    return finite(as_rows(values, width, name).reshape(-1, width), name)


def finite(rows: Floats, name: str = "x") -> Floats:
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(table := np.atleast_2d(rows)))[0]
        raise InputError(f"{name} holds {table[row, column]} in row {row}, column {column}")
    return rows


def refuse(rows: Floats, name: str = "x") -> NoReturn:
    """Say why the kernel cannot take these rows."""
    finite(rows, name)
    raise InputError(f"{name} is far outside the network's scaling")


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


def column_ranges(rows: Rows) -> NDArray[np.float64]:
    """Each column's least value, and below it each column's greatest."""
    rows = np.asfortranarray(rows)  # NumPy is several times quicker along contiguous columns
    return np.array([rows.min(axis=0), rows.max(axis=0)], np.float64)


def real(value: float, name: str) -> float:
    """A setting that is about to be compared with its limits."""
    if not isinstance(value, Real):
        raise InputError(f"{name} must be a number, not {value!r}")
    return float(value)


def checked_rate(rate: float) -> float:
    """For the rules whose rate is a share of the error."""
    if not 0 < real(rate, "rate") <= 1:
        raise InputError(f"rate must be above 0 and at most 1, not {rate!r}")
    return float(rate)


def checked_count(count: int | None, name: str) -> int | None:
    if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
        raise InputError(f"{name} must be a whole number from 1 up, not {count!r}")
    return count


def seeded(seed: int) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}") from None
