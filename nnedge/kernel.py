"""The door to the C kernel, and the only file that sees cffi.

`lib` holds every function and constant of the headers in csrc/core and csrc/host. Each call releases the GIL.
"""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnedge.errors import InputError

_module: Any = import_module("nnedge._kernel")
_ffi = _module.ffi
lib = _module.lib
NULL = _ffi.NULL
new = _ffi.new
predict_row: Callable[..., NDArray[Any] | None] = import_module("nnedge._row").predict  # csrc/python/row.c
CORE_SOURCES = Path(_module.__file__).with_name("csrc")  # a copy of csrc/core

_ADDRESS = _ffi.typeof("uintptr_t")
_CACHE_LINE = 64
_C_TYPES: dict[np.dtype[Any], Any] = {
    np.dtype(np.bool_): _ffi.typeof("uint8_t[]"),
    np.dtype(np.float32): _ffi.typeof("float[]"),
    np.dtype(np.float64): _ffi.typeof("double[]"),
    **{np.dtype(f"{u}int{n}"): _ffi.typeof(f"{u}int{n}_t[]") for u in ("", "u") for n in (8, 16, 32, 64)},
}


@cache
def widths() -> dict[str, Any]:
    """The kernels that this processor runs, by name, fastest first."""
    found: dict[str, Any] = {}
    while kernels := lib.nn_width(len(found)):
        found[_ffi.string(lib.nn_width_name(kernels)).decode()] = kernels
    return found


def chosen_width() -> Any:
    """The kernels for a new network: the fastest, unless NNEDGE_WIDTH names others."""
    name = os.environ.get("NNEDGE_WIDTH") or next(iter(widths()))
    if name not in widths():
        raise InputError(f"NNEDGE_WIDTH is {name!r}, but this processor runs {', '.join(widths())}")
    return widths()[name]


def pointer(array: NDArray[Any] | None) -> Any:
    """A C-contiguous array as a pointer that keeps it alive. A call refuses one of the wrong type."""
    return NULL if array is None else _ffi.from_buffer(_C_TYPES[array.dtype], array)


def address(c_pointer: Any) -> int:
    return int(_ffi.cast(_ADDRESS, c_pointer))


def aligned(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -address(pointer(raw)) % _CACHE_LINE
    return raw[start : start + size].view(dtype)


class Struct:
    """A zeroed C struct that keeps alive what its fields point to. Pass, and read, `.c`."""

    def __init__(self, c_type: str, **fields: Any) -> None:
        self.c = _ffi.new(f"{c_type} *")
        self._kept: dict[str, Any] = {}
        self.set(**fields)

    def set(self, **fields: Any) -> None:
        """Arrays and other structs become pointers, and None becomes NULL."""
        for name, value in fields.items():
            if value is None or isinstance(value, np.ndarray):
                value = pointer(value)
            setattr(self.c, name, value.c if isinstance(value, Struct) else value)
            self._kept[name] = value
