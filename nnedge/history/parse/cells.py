"""Plain CSV as columns of cells. A column holds text, or floats if every cell in it was a plain number."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, islice, zip_longest
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nnedge.history.types import Mask
from nnedge.records import Array

Cells = NDArray[Any]
Columns = dict[int, Cells]


class UnclosedQuote(Exception):
    pass


@dataclass(frozen=True)
class Block:
    """Some rows of a table."""

    lines: NDArray[np.int32]
    columns: Columns

    def take(self, rows: Mask | slice) -> Self:
        return type(self)(self.lines[rows], {i: cells[rows] for i, cells in self.columns.items()})


def read_columns(
    text: str, separator: str, used: Set[int], numeric: Set[int], respell: Callable[[str], str] = str
) -> Columns:
    """A row for each line, even a blank one. `respell` makes plain numbers of as many cells as it can."""
    text = text.removesuffix("\n") + "\n" * bool(text)
    # NumPy is several times as fast as `csv`, but needs rows of one length, and no space before a quote.
    if text.strip() and ('"' not in text or (text.count('"') % 2 == 0 and ' "' not in text)):
        width = re.sub(r'"[^"]*"', "", text[: text.find("\n")]).count(separator) + 1
        read = partial(_even_rows, separator, width)
        with suppress(ValueError):
            if (plain := respell(text)) == text:
                return read(text, used, numeric)
            return read(plain, numeric, numeric) | read(text, used - numeric, ())
        with suppress(ValueError):
            return read(text, used, ())
    limit = csv.field_size_limit(len(text) + 1)  # a damaged disk leaves long runs of one byte
    try:
        lines = io.StringIO(text + "\r", newline="")
        *rows, end = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    finally:
        csv.field_size_limit(limit)
    if end:
        raise UnclosedQuote
    columns = dict(enumerate(islice(zip_longest(*rows, fillvalue=""), max(used) + 1)))
    return {i: texts(columns.get(i) or [""] * len(rows)) for i in used}


def _even_rows(separator: str, width: int, text: str, used: Set[int], numeric: Container[int]) -> Columns:
    kinds = [(f"{i}", "f8" if i in numeric else "O" if i in used else "U1") for i in range(width)]
    rows = np.loadtxt(io.StringIO(text), kinds, delimiter=separator, quotechar='"', comments=None, ndmin=1)
    if len(rows) != text.count("\n"):
        raise ValueError("a blank line was skipped")
    columns = {i: rows[f"{i}"] if i < width else np.full(len(rows), "", object) for i in used}
    if text[0] == " " or "\n " in text or f"{separator} " in text:
        columns |= {i: texts(map(str.lstrip, cells)) for i, cells in columns.items() if cells.dtype == object}
    return columns


def texts(cells: Iterable[str | None]) -> Cells:
    return np.fromiter(cells, object)


def filled(cells: Cells) -> Mask:
    return cells != "" if cells.dtype == object else np.ones(len(cells), bool)


def among(cells: Cells, wanted: set[str]) -> Mask:
    return np.fromiter(map(wanted.__contains__, cells), bool, len(cells))


def factorize(cells: Iterable[str]) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's place among the distinct ones, and those in order of appearance."""
    places = defaultdict[str, int](count().__next__)
    return np.fromiter(map(places.__getitem__, cells), np.intp), list(places)


def plain_numbers(cells: Iterable[str]) -> Array:
    """NaN for any other text."""
    values, parsed = list[float](), map(float, cells)
    while True:
        try:
            values.extend(parsed)
            return np.array(values)
        except ValueError:
            values.append(np.nan)
