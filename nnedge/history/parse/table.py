"""A table's headings, a sample of its columns, and its rows in blocks."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from nnedge.errors import InputError
from nnedge.history.names import likeness
from nnedge.history.parse.cells import Block, Cells, Grid, UnclosedQuote, texts
from nnedge.history.parse.header import find_header
from nnedge.history.parse.numbers import decimal_mark, is_numeral, numbers
from nnedge.history.parse.text import WORKBOOK, Text
from nnedge.history.types import NOT_A_NUMBER, Request, is_number
from nnedge.records import Array

_HEAD = 1 << 17  # characters that the layout is judged by
_BLOCK = 1 << 20  # characters parsed at a time, which bounds the memory that text takes
_MORE_LINES = 30
_LAST_LINES = 1000
_LOST = "\x7f"  # stands for characters that were never written
_STEP = re.compile(
    r"(?i)\W*(?:(?P<in_seconds>delta.?[xt]|dt|ts)|sampl\w+\W?time|[a-z ]*interval"
    r"|(?:sampl|log|scan)\w*\W?(?:rate|freq\w*|period))\W*?(?P<unit>[a-z]*)\W+"
    r"(?P<number>\d*[.,]?\d+(?:e[-+]?\d+)?)(?![\d:]) ?(?P<after>[a-z]*)"
)
_STEP_UNITS = {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "seconds": 1, "min": 60, "minutes": 60}


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """Whether most cells pass, among those that hold a digit. Words such as Bad say nothing either way."""
    telling = list(filter(re.compile(r"\d").search, cells))
    verdicts = [bool(test(cell)) for cell in telling[:: 1 + len(telling) // 40]]
    return 2 * sum(verdicts) > len(verdicts)


class Table:
    def __init__(self, text: Text, request: Request) -> None:
        self._text = text.lines
        head = self._block(_HEAD, _MORE_LINES).removeprefix("\ufeff")  # a very wide table needs the lines
        if not head.strip():
            raise InputError("the file is empty")
        self._head = io.StringIO(head).readlines()
        tags = {likeness(name) for name in request.columns}
        self.workbook = text.encoding == WORKBOOK
        self.header = header = find_header(self._head, tags, self.workbook)
        self.headings, self.units, self.sample = header.headings, header.units, header.sample
        for name in {*request.columns, request.settings.time_column or ""} - {*self.headings}:
            if (place := re.fullmatch(r"column ([1-9]\d*)", name)) and int(place[1]) <= len(self.headings):
                self.headings[int(place[1]) - 1] = name
        self._takes_rows = request.settings.time_unit == "rows"
        mark = request.settings.decimal or decimal_mark(self.sample, header.dialect.separator == ";")
        self.decimal = "." if mark == "both" else mark
        self.open_end: list[list[str]] = []  # the last rows, once a block has ended with no line end

    def sample_values(self, column: int) -> Array:
        values = numbers(texts(self.sample[column]), self.decimal)[0]
        return values[is_number(values)].clip(-1e30, 1e30)

    def stated_step(self, column: int) -> float | None:
        """The seconds between a column's samples, where the header says, or a column of one cell does."""
        columns = zip(self.headings, self.sample, strict=True)
        lone = [[heading, *cells[:1]] for heading, cells in columns if not any(cells[1:])]
        for label, *cells in [] if self._takes_rows else self.header.details + lone:
            cells = cells[column - 1 :] if label == "Delta_X" else cells  # which each channel has for itself
            if found := _STEP.match(" ".join([label, *cells])[:200]):
                unit = (found["unit"] or found["after"] or "s" * bool(found["in_seconds"])).lower()
                number = float(found["number"].replace(",", "."))
                if number and (unit == "hz" or unit in _STEP_UNITS):
                    return 1 / number if unit == "hz" else number * _STEP_UNITS[unit]
        return None

    def blocks(self, numeric: set[int], as_text: set[int]) -> Iterator[Block]:
        """These columns of the rows. One more column catches cells that have no heading."""
        dialect, width, line = self.header.dialect, len(self.headings), self.header.lines_above_rows + 1
        used, numeric = {0, *numeric, *as_text, width - 1, width}, numeric - as_text
        earlier = ""
        for block in chain(["".join(self._head[line - 1 :])], iter(lambda: self._block(_BLOCK), "")):
            if block and not block.endswith("\n"):
                if block.count('"') % 2 and block.rpartition("\n")[2].count('"') % 2:  # inside a quoted cell
                    block += f'{_LOST}"'
                last_lines = io.StringIO(earlier + block).readlines()[-_LAST_LINES:]
                if any(dialect.rows(last_lines[-1:])):
                    self.open_end = [row for _, row in dialect.rows(last_lines)]
            try:
                grid = Grid(dialect.rewrite(block), dialect.separator)
            except UnclosedQuote:
                raise InputError(f'a quotation mark (") after line {line - 1} is never closed') from None
            columns = {i: texts(grid.column(i).texts()) for i in used - numeric}
            columns |= {i: self._values(grid, i, line) for i in numeric}
            yield Block(np.arange(line, line + grid.rows, dtype=np.int32), columns)
            line, earlier = line + block.count("\n"), block

    def _values(self, grid: Grid, column: int, first_line: int) -> Cells:
        """Floats, unless some cell's text says more than that it is no number, as a row's label may."""
        packed = grid.column(column)
        values = packed.numbers(self.decimal)
        if not len(odd := np.flatnonzero(np.isinf(values))):
            return values
        cells = texts(packed.texts())
        words = set(cells[odd])
        for word in words.intersection(self.headings) - {self.headings[column]}:
            if not is_numeral(word):
                raise InputError(
                    f"line {first_line + np.argmax(cells == word)} heads the columns in another "
                    "order; make it the first line of a second file"
                )
        meanings = numbers(texts(words), self.decimal, one_tag=False)[0]
        return values if column and (meanings == NOT_A_NUMBER).all() else cells

    def _block(self, size: int, lines: int = 1) -> str:
        block = self._text.read(size) + "".join(self._text.readline(_HEAD) for _ in range(lines))
        if '"' in block and block.count('"') % 2:  # a quoted note may go on over a few lines
            for line in islice(iter(lambda: self._text.readline(_HEAD), ""), _MORE_LINES):
                block += line
                if line.count('"') % 2:
                    break
        # A power cut leaves NULs, which must not pass for the end of a number.
        block = block.replace("\0", _LOST).replace("\xa0", " ").replace("\u202f", " ")
        return block.replace("undefined", "") if "u" in block else block  # Grafana's empty cell
