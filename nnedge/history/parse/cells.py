"""Plain CSV as columns of cells. A column holds text, or floats with NaN for an empty cell."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nnedge.history.types import Mask
from nnedge.kernel import lib, pointer
from nnedge.records import Array

Cells = NDArray[Any]


class UnclosedQuote(Exception):
    pass


@dataclass(frozen=True)
class Block:
    """Some rows of a table."""

    lines: NDArray[np.int32]
    columns: dict[int, Cells]

    def take(self, rows: Mask | slice) -> Self:
        return type(self)(self.lines[rows], {i: cells[rows] for i, cells in self.columns.items()})


class Packed:
    """A column's cells as `csrc/host/nn_cells.h` passes them on."""

    def __init__(self, data: NDArray[np.uint8], length: int) -> None:
        self._data, self._length = data, length

    @classmethod
    def of(cls, cells: list[str]) -> Self:
        return cls(_encoded("\0".join([*cells, ""])), len(cells))

    def texts(self) -> list[str]:
        return str(self._data.data, "utf-8").split("\0")[:-1]

    def numbers(self, decimal: str) -> Array:
        """Infinite where a cell is neither empty nor a plain number."""
        values = np.empty(self._length)
        lib.nn_plain_numbers(pointer(self._data), len(values), decimal.encode(), pointer(values))
        return values

    def cut_times(self) -> Array:
        """Each cell's hour, minute, second and millisecond. A line end takes their place in the cell."""
        fields = np.empty((self._length, 4))
        self._data = self._data[: lib.nn_cut_times(pointer(self._data), len(fields), pointer(fields))]
        return fields.T


class Grid:
    """A row for each line, even a blank one."""

    def __init__(self, text: str, separator: str) -> None:
        data = _encoded(text.removesuffix("\n") + "\n" * bool(text))
        self._text, self._size = pointer(data), len(data)
        self._places = [pointer(np.empty(len(data) + 1, np.int32)) for _ in ("cells", "rows")]
        self.rows: int = lib.nn_split_cells(self._text, len(data), separator.encode(), *self._places)
        if self.rows < 0:
            raise UnclosedQuote

    def column(self, place: int) -> Packed:
        data = np.empty(self._size, np.uint8)
        size = lib.nn_copy_column(self._text, *self._places, self.rows, place, pointer(data))
        return Packed(data[:size], self.rows)


def _encoded(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray(text, "utf-8", "replace"), np.uint8)


def texts(cells: Iterable[str | None]) -> Cells:
    return np.fromiter(cells, object)


def filled(cells: Cells) -> Mask:
    return cells != "" if cells.dtype == object else ~np.isnan(cells)


def among(cells: Cells, wanted: set[str]) -> Mask:
    return np.fromiter(map(wanted.__contains__, cells), bool, len(cells))


def factorize(cells: Iterable[str]) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's place among the distinct ones, and those in order of appearance."""
    places = defaultdict[str, int](count().__next__)
    return np.fromiter(map(places.__getitem__, cells), np.intp), list(places)
