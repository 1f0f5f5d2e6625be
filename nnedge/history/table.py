"""Finding the table in a text: its separator, its headings and where its rows begin."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, zip_longest
from typing import TextIO

import pandas as pd

from nnedge.errors import InputError
from nnedge.history.files import HEAD
from nnedge.history.findings import NOT_A_NUMBER, Request
from nnedge.history.names import UNIT, VALUE_WORD, likeness, split_unit, tidy
from nnedge.history.numbers import decimal_mark, readings
from nnedge.history.stamps import TIME_WORD, is_stamp

MAX_COLUMNS = 5000
_BLOCK = 1 << 22  # characters parsed at a time, which bounds the memory that text takes
_SAMPLE_CELLS = 4000
_MORE_LINES = 30
_VALUE_WORD = re.compile(f"(?i)^{VALUE_WORD}$")
_WORD = re.compile(r"[^\d\s][^\d]{0,40}")


@dataclass(frozen=True)
class Dialect:
    name: str
    separator: str
    rewrite: Callable[[str], str] = str
    weight: float = 1.0

    def rows(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the number of lines before it."""
        reader = csv.reader(map(self.rewrite, lines), delimiter=self.separator, skipinitialspace=True)
        before = 0
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield before, cells
            before = reader.line_num


def _spaced(gap: str, weight: float = 1.0) -> Dialect:
    margins, gaps = (
        re.compile(r"(?m)^[ \t]*(?:[#%] +)?|(?<![ \t])[ \t]++$"),
        re.compile(rf"(?<![ \t])(?:{gap})"),
    )
    return Dialect("spaces", "\t", lambda text: gaps.sub("\t", margins.sub("", text)), weight)


def _unquoted(text: str) -> str:
    """Undo what a spreadsheet does to a file that it opened as one column."""
    return re.sub(r'(?m)^"(.*)"[;,]*$', lambda line: line[1].replace('""', '"'), text)


_SEPARATORS = {"tabs": "\t", "semicolons": ";", "commas": ",", "bars": "|"}
_DIALECTS = [
    *(Dialect(name, separator) for name, separator in _SEPARATORS.items()),
    _spaced(r"[ \t]++(?![(\[]|[AP]M\b)"),
    _spaced(r" [ \t]+|\t[ \t]*", weight=1.5),  # single spaces would cut a date into several numbers
    _spaced(r"[ \t]++(?![(\[]|[AP]M\b|\d\d?:\d\d)"),  # one heading for the date and the time
    *(Dialect(name, separator, _unquoted) for name, separator in _SEPARATORS.items()),
]


@lru_cache(_SAMPLE_CELLS)
def is_value(cell: str) -> bool:
    return bool(readings(cell)) or is_stamp(cell)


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
            shapes = [_Shape(dialect, self._lines, wanted) for dialect in _DIALECTS]
        except csv.Error as error:
            raise InputError(f"this is not a table ({error})") from None
        shape = max(shapes, key=lambda shape: shape.score)
        if shape.score <= 0:
            raise InputError(
                "no table found: a history needs a row of column names, then rows of numbers. "
                f"It starts with {tidy(head[:60])!r}"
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
                            f"line {line + cells.eq(stray).argmax()} heads the columns anew, in another order; "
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


class _Shape:
    """The table as one dialect sees it. The score says how much of the text that explains."""

    def __init__(self, dialect: Dialect, lines: list[str], wanted: set[str]) -> None:
        self.dialect, self.score = dialect, 0.0
        rows = list(islice(dialect.rows(lines), 400))
        width = max((len(cells) for _, cells in rows), default=0)
        if not 2 <= width <= MAX_COLUMNS:
            return
        rows = rows[: max(40, 5 * _SAMPLE_CELLS // width)]
        cells = [row for _, row in rows]
        top = _heading_row(cells, wanted)
        if top is None:
            return
        body = next((i for i in range(top + 1, len(cells)) if _starts_data(cells[i])), len(cells))
        if body == len(cells):
            return
        self.heading_line, self.skip = rows[top][0] + 1, rows[body][0]
        self.columns = list(zip_longest(*cells[body:], fillvalue=""))
        self._name_columns(cells[top:body], lines[rows[top][0]])

        filled = [i for i, column in enumerate(self.columns) if 2 * sum(map(bool, column)) > len(column)]
        named = all(i == 0 or any(self.headings[i : i + 1]) for i in filled)
        if dialect.name == "spaces":
            named = named and len(filled) == len(self.headings)
        with_digits = [cell for row in cells[body:][:40] for cell in row if re.search(r"\d", cell)]
        values = sum(map(is_value, with_digits))
        weight = 1.0 if "\t" in lines[self.skip] else dialect.weight
        self.score = values**2 / max(len(with_digits), 1) * (weight if named else 0.2)

    def _name_columns(self, rows: list[list[str]], line: str) -> None:
        if self.dialect.name == "spaces" and len(rows[0]) != len(self.columns):
            rows[0] = re.split(r"\s{2,}|\t", line.strip("#% \t\n"))  # names may hold single spaces
        stacks = [[tidy(cell) for cell in stack] for stack in zip_longest(*rows, fillvalue="")]
        self.headings = [next(filter(None, stack), "") for stack in stacks]
        for i in range(1, len(stacks) * (len(rows) > 1)):  # a merged cell heads several columns
            if (
                not stacks[i][0]
                and stacks[i][1]
                and (group := next((j for j in range(i)[::-1] if stacks[j][0]), -1)) >= 0
            ):
                for j in (group, i):
                    self.headings[j] = f"{stacks[group][0]} {stacks[j][1]}".strip()
        self.headings[0] = re.sub(r"^(#|%|//) ?(?=\w)", "", self.headings[0])
        self.headings = [re.sub(r"^'(?=[-=+@'])", "", heading) for heading in self.headings]
        below = [[cell.strip("()[]") for cell in stack[1:]] for stack in stacks]
        row = max(range(len(rows) - 1), key=lambda i: sum(_is_unit(s[i]) for s in below), default=None)
        has_units = row is not None and any(_is_unit(stack[row]) for stack in below)
        self.units = [
            split_unit(heading)[1] or (stack[row or 0] if has_units else "")
            for heading, stack in zip(self.headings, below, strict=True)
        ]


def _is_unit(cell: str) -> bool:
    return bool(
        UNIT.fullmatch(cell.strip("()[]")) or re.fullmatch(r"(?i)(milli)?seconds|minutes|hours", cell)
    )


def _starts_data(row: list[str]) -> bool:
    values = sum(map(is_value, row))
    return (values > 0 and not any(map(_is_unit, row))) or values > 1 or any(map(is_stamp, row))


def _heading_row(rows: list[list[str]], wanted: set[str]) -> int | None:
    """Of the titles, notes and units above the first plain row of values, the row that names columns."""
    columns = list(zip_longest(*rows[len(rows) // 2 :], fillvalue=""))
    used = [i for i, column in enumerate(columns) if any(column)]
    valued = [i for i in used if 2 * sum(map(is_value, columns[i])) > sum(map(bool, columns[i]))]
    listed = sum(likeness(cell) in wanted for i in used if i not in valued for cell in columns[i])
    wanted = (
        set() if used and 10 * listed > len(columns[0]) else wanted
    )  # a long table names tags in its rows
    best, best_merit = None, (0, 0.0)
    for index, row in enumerate(rows):
        cells = [row[i] for i in valued if i < len(row) and row[i]]
        if best is not None and len(cells) >= min(2, len(valued)) and all(map(is_value, cells)):
            break
        tags = len(wanted & {likeness(cell) for cell in row})
        names = {cell for cell in row[: len(columns)] if cell and not is_value(cell)}
        merit = sum(0.6 if _is_unit(name) else 1 for name in names) - sum(map(is_value, row))
        if len(names) == sum(map(bool, row)):
            merit += sum(0.5 for word in (TIME_WORD, _VALUE_WORD) if any(map(word.search, names)))
        plausible = tags >= 2 or (
            not any(map(is_value, cells)) and 3 * len(names) >= len(valued) and len(row) > 1
        )
        if plausible and (tags, merit) > best_merit:
            best, best_merit = index, (tags, merit)
    return best
