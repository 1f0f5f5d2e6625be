"""Finding the table in the first lines of a text: its separator, its headings and where its rows begin.

Titles and export details above the table defeat `csv.Sniffer`. So each dialect is tried, and the one that
makes the most numbers and times of the cells wins.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

from nnedge.errors import InputError
from nnedge.history.names import TIME_WORD, UNIT, VALUE_WORD, likeness, split_unit, tidy
from nnedge.history.parse.dates import is_stamp
from nnedge.history.parse.numbers import is_numeral

MAX_COLUMNS = 5000
_SAMPLE_LINES, _SAMPLE_CELLS = 400, 20_000
_VALUE_WORD = re.compile(f"(?i)^{VALUE_WORD}$")
_LONG_UNIT = re.compile(r"(?i)(milli)?seconds|minutes|hours")


@dataclass(frozen=True)
class Dialect:
    name: str
    separator: str
    rewrite: Callable[[str], str] = str  # makes the text one that a CSV parser can read

    def rows(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the number of lines before it."""
        text = io.StringIO(self.rewrite("".join(lines)))
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
        before = 0
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield before, cells
                before = reader.line_num
        except csv.Error as error:
            raise InputError(f"this is not a table ({error})") from None


def _spaced(condition: str) -> Dialect:
    """Each whole run of blanks separates cells, if `condition` holds at its end."""
    gaps = re.compile(rf"[ \t](?<![ \t]{{2}})[ \t]*+{condition}")

    def rewrite(text: str) -> str:
        lines = (line.strip().removeprefix("# ").removeprefix("% ").lstrip() for line in text.split("\n"))
        return gaps.sub("\t", "\n".join(lines))

    return Dialect("spaces", "\t", rewrite)


def _unquoted(text: str) -> str:
    """Undo what a spreadsheet does to a file that it opened as one column."""
    return re.sub(r'(?m)^"(.*)"[;,]*$', lambda line: line[1].replace('""', '"'), text)


_SEPARATORS = {"tabs": "\t", "semicolons": ";", "commas": ",", "bars": "|"}
_WIDE_SPACES = _spaced(r"(?<![^ \t] )")  # two or more
_SPACED = [
    _spaced(r"(?![(\[]|[AP]M\b)"),  # a unit in brackets stays with its name
    _spaced(r"(?![(\[]|[AP]M\b|\d\d?:\d\d)"),  # and the time with its date
    _WIDE_SPACES,
]


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    score: float  # how much of the text the dialect explains
    line: int  # of the headings, from 1
    lines_above_rows: int
    headings: list[str]
    units: list[str]
    sample: list[tuple[str, ...]]  # the first cells of each column


def find_header(lines: list[str], tags: set[str], workbook: bool) -> Header:
    """`tags` holds the likeness of each name that is looked for."""
    lines = lines[:_SAMPLE_LINES]
    text = "".join(lines)
    plain = [Dialect(name, separator) for name, separator in _SEPARATORS.items() if separator in text]
    quoted = [Dialect(dialect.name, dialect.separator, _unquoted) for dialect in plain if '\n"' in text]
    # A sheet is searched for separators only if it has one column.
    dialects = plain[:1] if workbook and "\t" in text else [*plain, *_SPACED, *quoted]
    headers = [header for dialect in dialects if (header := _header(dialect, lines, tags))]
    if not headers:
        raise InputError(
            f"no table found: a history needs a row of 2 to {MAX_COLUMNS:,} column names, then rows of "
            f"numbers. It starts with {tidy(text[:60])!r}; if that looks garbled, set `encoding`"
        )
    return max(headers, key=lambda header: header.score)


def _header(dialect: Dialect, lines: list[str], tags: set[str]) -> Header | None:
    numbered = list(dialect.rows(lines))
    width = max((len(row) for _, row in numbered), default=0)
    if not 2 <= width <= MAX_COLUMNS:
        return None
    rows = [row for _, row in numbered[: max(40, _SAMPLE_CELLS // width)]]
    top = _heading_row(rows, tags)
    body = next((i for i in range(top + 1, len(rows)) if _starts_data(rows[i])), None)
    if body is None:
        return None
    columns = list(zip_longest(*rows[body:], fillvalue=""))
    filled = [i for i, column in enumerate(columns) if 2 * sum(map(bool, column)) > len(column)]
    spaced = dialect in _SPACED
    if spaced and len(rows[top]) not in (len(filled), len(columns)):  # names may hold single spaces
        rows[top] = re.split(r"\s{2,}|\t", lines[numbered[top][0]].strip("#% \t\n"))
    headings, units = _names_and_units(rows[top:body])

    with_digits = [cell for row in rows[body:][:40] for cell in row if re.search(r"\d", cell)]
    score = sum(map(_is_value, with_digits)) ** 2 / max(len(with_digits), 1)
    nameless = any(i and not any(headings[i : i + 1]) for i in filled)
    if nameless or (spaced and len(filled) != len(headings)):
        score /= 5
    elif dialect is _WIDE_SPACES and "\t" not in lines[numbered[body][0]]:
        score *= 1.5  # single spaces score too well, by cutting a date into several numbers
    sample = (columns + [()] * len(headings))[: len(headings)]
    header = Header(dialect, score, numbered[top][0] + 1, numbered[body][0], headings, units, sample)
    return header if score else None


@lru_cache(_SAMPLE_CELLS)
def _is_value(cell: str) -> bool:
    return is_numeral(cell) or is_stamp(cell)


def _is_unit(cell: str) -> bool:
    return any(unit.fullmatch(cell.strip("()[]")) for unit in (UNIT, _LONG_UNIT))


def _starts_data(row: list[str]) -> bool:
    if any(cell.endswith(":") for cell in row[:1]):  # a detail, such as PI DataLink's "Number of Values:"
        return any(map(is_stamp, row))
    values = sum(map(_is_value, row))
    return (values > 0 and not any(map(_is_unit, row))) or values > 1 or any(map(is_stamp, row))


def _heading_row(rows: list[list[str]], tags: set[str]) -> int:
    """Of the titles, notes and units above the values, the row that names the columns, if any does."""
    columns = list(zip_longest(*rows[len(rows) // 2 :][-40:], fillvalue=""))
    valued = [i for i, cells in enumerate(columns) if 2 * sum(map(_is_value, cells)) > sum(map(bool, cells))]
    listed = sum(likeness(c) in tags for i, cells in enumerate(columns) if i not in valued for c in cells)
    if 10 * listed > len(columns[0]):  # a long table names its tags in the rows
        tags = set()
    best, best_merit = len(rows), (0, 0.0)
    for index, row in enumerate(rows):
        cells = [row[i] for i in valued if i < len(row) and row[i]]
        if best < index and len(cells) >= min(len(valued), 3) and all(map(_is_value, cells)):
            break
        named = len(tags & {likeness(cell) for cell in row})
        names = {cell for cell in row[: len(columns)] if cell and not _is_value(cell)}
        merit = sum(0.6 if _is_unit(name) else 1 for name in names) - sum(map(_is_value, row))
        if len(names) == sum(map(bool, row)):
            merit += sum(0.5 for word in (TIME_WORD, _VALUE_WORD) if any(map(word.search, names)))
        wordy = len(row) > 1 and 3 * len(names) >= len(valued) and not any(map(_is_value, cells))
        if (named >= 2 or wordy) and (named, merit) > best_merit:
            best, best_merit = index, (named, merit)
    return best


def _names_and_units(rows: list[list[str]]) -> tuple[list[str], list[str]]:
    """From the row of headings and the rows of words below it."""
    rows = [[tidy(cell) for cell in row] for row in rows]
    width = max(map(len, rows))
    names, *below = [row + [""] * (width - len(row)) for row in [*rows, []]]
    if below[0][0].endswith(":"):
        below = below[1:]
    headings, merged = [next(filter(None, cells), "") for cells in zip(names, *below, strict=True)], None
    for index, name in enumerate(names):
        if name:
            merged = index
        elif below[0][index] and merged is not None:  # a merged cell heads several columns
            for i in (merged, index):
                headings[i] = f"{names[merged]} {below[0][i]}".strip()
    headings[0] = re.sub(r"^(#|%|//) ?(?=\w)", "", headings[0])
    headings = [re.sub(r"^'(?=[-=+@'])", "", heading) for heading in headings]  # undoes `as_text`
    units = max(below[::-1], key=lambda row: sum(map(_is_unit, row)))
    return headings, [split_unit(h)[1] or unit.strip("()[]") for h, unit in zip(headings, units, strict=True)]
