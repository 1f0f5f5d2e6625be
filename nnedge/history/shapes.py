"""Finding the table in the first lines of a text: its separator, its headings and where its rows begin."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, zip_longest

from nnedge.history.names import UNIT, VALUE_WORD, likeness, split_unit, tidy
from nnedge.history.numbers import readings
from nnedge.history.stamps import TIME_WORD, is_stamp

MAX_COLUMNS = 5000
_SAMPLE_ROWS, _SAMPLE_CELLS = 400, 20_000
_VALUE_WORD = re.compile(f"(?i)^{VALUE_WORD}$")
_LONG_UNIT = re.compile(r"(?i)(milli)?seconds|minutes|hours")


@dataclass(frozen=True)
class Dialect:
    name: str
    separator: str
    rewrite: Callable[[str], str] = str  # makes the text one that a CSV parser can read

    def rows(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the number of lines before it."""
        reader = csv.reader(map(self.rewrite, lines), delimiter=self.separator, skipinitialspace=True)
        before = 0
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield before, cells
            before = reader.line_num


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
_WIDE_SPACES = _spaced(r"(?<![^ \t] )")
DIALECTS = [
    *(Dialect(name, separator) for name, separator in _SEPARATORS.items()),
    _spaced(r"(?![(\[]|[AP]M\b)"),
    _spaced(r"(?![(\[]|[AP]M\b|\d\d?:\d\d)"),  # one heading for the date and the time
    _WIDE_SPACES,
    *(Dialect(name, separator, _unquoted) for name, separator in _SEPARATORS.items()),
]


class Shape:
    """The table as one dialect sees it. The score says how much of the text that explains."""

    def __init__(self, dialect: Dialect, lines: list[str], wanted: set[str]) -> None:
        self.dialect, self.score = dialect, 0.0
        numbered = list(islice(dialect.rows(lines), _SAMPLE_ROWS))
        width = max((len(row) for _, row in numbered), default=0)
        if not 2 <= width <= MAX_COLUMNS:
            return
        rows = [row for _, row in numbered[: max(40, _SAMPLE_CELLS // width)]]
        top = _heading_row(rows, wanted)
        body = next((i for i in range(top + 1, len(rows)) if _starts_data(rows[i])), None)
        if body is None:
            return
        self.heading_line, self.skip = numbered[top][0] + 1, numbered[body][0]
        self.columns = list(zip_longest(*rows[body:], fillvalue=""))
        filled = [i for i, column in enumerate(self.columns) if 2 * sum(map(bool, column)) > len(column)]
        if dialect.name == "spaces" and len(rows[top]) not in (len(filled), len(self.columns)):
            # Names may hold single spaces.
            rows[top] = re.split(r"\s{2,}|\t", lines[numbered[top][0]].strip("#% \t\n"))
        self.headings, self.units = _names_and_units(rows[top:body])

        with_digits = [cell for row in rows[body:][:40] for cell in row if re.search(r"\d", cell)]
        self.score = sum(map(_is_value, with_digits)) ** 2 / max(len(with_digits), 1)
        nameless = any(i and not any(self.headings[i : i + 1]) for i in filled)
        if nameless or (dialect.name == "spaces" and len(filled) != len(self.headings)):
            self.score /= 5
        elif dialect is _WIDE_SPACES and "\t" not in lines[self.skip]:
            self.score *= 1.5  # single spaces score too well, by cutting a date into several numbers


@lru_cache(_SAMPLE_CELLS)
def _is_value(cell: str) -> bool:
    return bool(readings(cell)) or is_stamp(cell)


def _is_unit(cell: str) -> bool:
    return any(unit.fullmatch(cell.strip("()[]")) for unit in (UNIT, _LONG_UNIT))


def _starts_data(row: list[str]) -> bool:
    values = sum(map(_is_value, row))
    return (values > 0 and not any(map(_is_unit, row))) or values > 1 or any(map(is_stamp, row))


def _heading_row(rows: list[list[str]], wanted: set[str]) -> int:
    """Of the titles, notes and units above the values, the row that names the columns, if any does."""
    columns = list(zip_longest(*rows[len(rows) // 2 :], fillvalue=""))
    valued = [i for i, cells in enumerate(columns) if 2 * sum(map(_is_value, cells)) > sum(map(bool, cells))]
    listed = sum(likeness(c) in wanted for i, cells in enumerate(columns) if i not in valued for c in cells)
    if 10 * listed > len(columns[0]):  # a long table names its tags in the rows
        wanted = set()
    best, best_merit = len(rows), (0, 0.0)
    for index, row in enumerate(rows):
        cells = [row[i] for i in valued if i < len(row) and row[i]]
        if best < index and len(cells) >= min(len(valued), 3) and all(map(_is_value, cells)):
            break
        tags = len(wanted & {likeness(cell) for cell in row})
        names = {cell for cell in row[: len(columns)] if cell and not _is_value(cell)}
        merit = sum(0.6 if _is_unit(name) else 1 for name in names) - sum(map(_is_value, row))
        if len(names) == sum(map(bool, row)):
            merit += sum(0.5 for word in (TIME_WORD, _VALUE_WORD) if any(map(word.search, names)))
        wordy = len(row) > 1 and 3 * len(names) >= len(valued) and not any(map(_is_value, cells))
        if (tags >= 2 or wordy) and (tags, merit) > best_merit:
            best, best_merit = index, (tags, merit)
    return best


def _names_and_units(rows: list[list[str]]) -> tuple[list[str], list[str]]:
    """From the row of headings and the rows of words below it."""
    stacks = [[tidy(cell) for cell in stack] for stack in zip_longest(*rows, [], fillvalue="")]
    headings, group = [next(filter(None, stack), "") for stack in stacks], None
    for index, (name, below, *_) in enumerate(stacks):
        if name:
            group = index
        elif below and group is not None:  # a merged cell heads several columns
            for i in (group, index):
                headings[i] = f"{stacks[group][0]} {stacks[i][1]}".strip()
    headings[0] = re.sub(r"^(#|%|//) ?(?=\w)", "", headings[0])
    headings = [re.sub(r"^'(?=[-=+@'])", "", heading) for heading in headings]
    blank, *others = list(zip(*stacks, strict=True))[:0:-1]
    units = max([blank, *others], key=lambda row: sum(map(_is_unit, row)))
    return headings, [
        split_unit(name)[1] or unit.strip("()[]") for name, unit in zip(headings, units, strict=True)
    ]
