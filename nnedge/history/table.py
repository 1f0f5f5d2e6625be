"""A table's headings, a sample of its columns, and its rows in blocks."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from typing import TextIO

import pandas as pd

from nnedge.errors import InputError
from nnedge.history.files import HEAD
from nnedge.history.findings import NOT_A_NUMBER, Request
from nnedge.history.names import likeness, tidy
from nnedge.history.numbers import decimal_mark
from nnedge.history.shapes import DIALECTS, MAX_COLUMNS, Shape

_BLOCK = 1 << 22  # characters parsed at a time, which bounds the memory that text takes
_MORE_LINES = 30
_WORD = re.compile(r"[^\d\s][^\d]{0,40}")


def mostly(test: Callable[[str], object], cells: Collection[str]) -> bool:
    """Whether most cells pass, among those that hold a digit. Words such as Bad say nothing either way."""
    verdicts = [bool(test(cell)) for cell in cells if re.search(r"\d", cell)]
    return 2 * sum(verdicts) > len(verdicts)


class Table:
    def __init__(self, text: TextIO, request: Request) -> None:
        self._text = text
        head = self._block(HEAD, _MORE_LINES).removeprefix("\ufeff")  # a very wide table needs the lines
        if not head.strip():
            raise InputError("the file is empty")
        self._lines = io.StringIO(head).readlines()
        wanted = {likeness(name) for name in request.columns}
        try:
            shapes = [Shape(dialect, self._lines, wanted) for dialect in DIALECTS]
        except csv.Error as error:
            raise InputError(f"this is not a table ({error})") from None
        shape = max(shapes, key=lambda shape: shape.score)
        if shape.score <= 0:
            raise InputError(
                f"no table found: a history needs a row of 2 to {MAX_COLUMNS:,} column names, then rows of "
                f"numbers. It starts with {tidy(head[:60])!r}"
            )
        self.dialect, self.heading_line, self._skip = shape.dialect, shape.heading_line, shape.skip
        self.headings, self.units = shape.headings, shape.units
        self.sample = shape.columns[: len(self.headings)]  # the first cells of each column
        self.sample += [()] * (len(self.headings) - len(self.sample))
        self.decimal = request.settings.decimal or decimal_mark(self.sample, self.dialect.separator == ";")

    def blocks(self, numeric: Collection[int], as_text: Collection[int]) -> Iterator[pd.DataFrame]:
        """The rows, indexed by line number. One more column catches cells that have no heading."""
        width, line = len(self.headings), self._skip + 1
        heading = self.dialect.separator.join(map(str, range(width + 1))) + "\n"
        used, numeric = {0, *numeric, *as_text, width - 1, width}, set(numeric) - set(as_text)
        # Told the words that stand in for numbers, such as Bad, pandas parses three times as fast.
        words: set[str] = set()
        for block in chain(["".join(self._lines[self._skip :])], iter(lambda: self._block(_BLOCK), "")):
            told = numeric if words else set()
            try:
                rows = pd.read_csv(
                    io.BytesIO((heading + self.dialect.rewrite(block)).encode(errors="replace")),
                    sep=self.dialect.separator,
                    usecols=sorted(used),
                    dtype={str(column): object for column in as_text},
                    decimal=self.decimal or ".",
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values={str(column): [*words] if column in told else [""] for column in used},
                    low_memory=False,
                ).rename(columns=int)
            except pd.errors.ParserError:
                raise InputError(f'a quotation mark (") after line {line - 1} is never closed') from None
            for column in numeric:
                cells = rows[column]
                if cells.dtype.kind == "O":
                    cells = cells.astype(object)
                    distinct = list(map(str, cells.dropna().unique()))
                    words.update(islice(filter(_WORD.fullmatch, distinct), 20))
                    for stray in (set(distinct) & set(self.headings)) - {"", self.headings[column]}:
                        raise InputError(
                            f"line {line + cells.eq(stray).argmax()} heads the columns in another order; "
                            "make it the first line of a second file"
                        )
                if column in told:
                    rows[column] = cells.mask(cells.isna(), NOT_A_NUMBER).mask(cells == "")
            yield rows.set_axis(pd.RangeIndex(line, line + len(rows)))
            line += block.count("\n")

    def _block(self, size: int, lines: int = 1) -> str:
        block = self._text.read(size) + "".join(self._text.readline(HEAD) for _ in range(lines))
        if block.count('"') % 2:  # a quoted note may go on over a few lines
            for line in islice(iter(lambda: self._text.readline(HEAD), ""), _MORE_LINES):
                block += line
                if line.count('"') % 2:
                    break
        # A power cut leaves NULs, at which pandas would end a number early.
        return block.replace("\0", "\x7f").replace("\xa0", " ").replace("\u202f", " ")
