"""What each column is for, whether the table is wide, long, or made of time and value pairs."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from nnedge.errors import InputError, nearest
from nnedge.history.clocks import Clock, Kind, counts_evenly, field_columns, kind_of
from nnedge.history.findings import Request
from nnedge.history.names import VALUE_WORD, bare, likeness, match, numbered, tidy
from nnedge.history.numbers import readings
from nnedge.history.quality import QUALITY_WORD
from nnedge.history.table import Table, mostly

_TAG_WORD = r"(tag|name|point|variable|signal|sensor|channel|item|param|path|field|entity|messstelle|变量)"
_VALUE_HEADING = rf".*{VALUE_WORD}|avg|average|mean"


@dataclass(frozen=True)
class Channel:
    """A column of values, with the columns that time and qualify it."""

    name: str
    column: int
    clock: Clock | None
    quality: int | None = None
    own_quality: bool = True  # false for a column that speaks for the whole row, if it is a quality at all


class Layout:
    def __init__(self, table: Table, request: Request, file_stem: str) -> None:
        self.table, self.request = table, request
        self._headings = numbered(table.headings)
        claimed = self._claimed = set(match(request.columns, self._headings).values())
        self._kinds = self._time_columns(claimed)
        free = [i for i, cells in enumerate(table.sample) if i not in claimed and i not in self._kinds]
        self._qualities = [i for i in free if self._is_quality(i)]
        free = [i for i in free if i not in self._qualities]
        numeric = {i for i in free if mostly(readings, table.sample[i]) or self._is(i, VALUE_WORD)}
        self._valued = sorted(numeric | (claimed - self._kinds.keys()))
        self.tag_column = None if len(claimed) > 1 else self._find_tag_column(free)
        self.kind: Literal["wide", "long", "pairs"] = "wide" if self.tag_column is None else "long"
        self.channels = self._wide(file_stem) if self.tag_column is None else [self._long()]

    def _is(self, column: int, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, bare(self._headings[column]), re.IGNORECASE))

    def _is_quality(self, column: int) -> bool:
        few_labels = len(set(self.table.sample[column])) <= 12
        return few_labels and self._is(column, rf"(.*[ ._:-])?{QUALITY_WORD}|.*[ ._:-]q")

    def _time_columns(self, claimed: set[int]) -> dict[int, Kind]:
        table, stated = self.table, self.request.settings.time_column
        if stated is None:
            kinds = dict(enumerate(map(kind_of, table.headings, table.sample)))
            kinds |= field_columns(table.headings)
            endings = [table.headings[i].rpartition(" ") for i, kind in kinds.items() if kind == "count"]
            for i, heading in enumerate(table.headings):  # a pair with one entry shows no rising time
                if sum(map(bool, table.sample[i])) == 1 and heading.rpartition(" ")[1:] in [
                    e[1:] for e in endings
                ]:
                    kinds[i] = "count"
            # In time and value pairs, the tag's name may stand over the time.
            return {i: kind for i, kind in kinds.items() if kind and (i not in claimed or kind == "stamp")}
        column = match([stated], self._headings).get(stated)
        if column is None:
            raise InputError(f"no time_column '{stated}'; did you mean '{nearest(stated, self._headings)}'?")
        return {column: kind_of("time", table.sample[column]) or "count"}

    def _find_tag_column(self, free: list[int]) -> int | None:
        wanted = {likeness(name) for name in self.request.columns}

        def merit(column: int) -> tuple[int, bool, bool]:
            values = [i for i in self._valued if i != column]
            one_value = len(values) == 1 or any(self._is(i, _VALUE_HEADING) for i in values)
            word = rf"{_TAG_WORD} ?(id|index|no\.?)|id" if column in self._valued else f".*{_TAG_WORD}.*"
            titled = one_value and len(values) <= 4 and not self._claimed and self._is(column, word)
            named = wanted & {likeness(cell) for cell in set(self.table.sample[column])}
            return len(named) if values else 0, titled, titled and column not in self._valued

        best = max(free, key=merit, default=None)
        return best if best is not None and any(merit(best)) else None

    def _long(self) -> Channel:
        *others, column = sorted(
            (i for i in self._valued if i != self.tag_column),
            key=lambda i: (
                self._is(i, VALUE_WORD),
                self._is(i, _VALUE_HEADING),
                len(set(self.table.sample[i])),
            ),
        )
        if others and not self._is(column, _VALUE_HEADING):
            raise InputError(
                "each row names a tag, but several columns could hold its value; head one 'Value'"
            )
        part_numbers: dict[int, Kind] = dict.fromkeys(others if self.request.static else [], "count")
        clock = Clock.best_of(self.table, self.request, self._kinds or part_numbers)
        if clock is None:
            raise InputError(
                "each row names a tag, but none tells its time; under [history], set time_column"
            )
        return Channel(self._headings[column], column, clock, next(iter(self._qualities), None))

    def _wide(self, file_stem: str) -> list[Channel]:
        headings, kinds = self.table.headings, self._kinds
        if not kinds and 0 not in self._claimed and counts_evenly(self.table.sample[0]):
            kinds, self._valued = {0: "count"}, [i for i in self._valued if i]
        runs = [list(run) for _, run in groupby(sorted([*kinds, *self._valued]), kinds.__contains__)]
        times, values = [run for run in runs if run[0] in kinds], [run for run in runs if run[0] not in kinds]
        alike = len(times) == len(values) > 1 and len({kinds[run[-1]] for run in times}) == 1
        if alike and (len(set(map(len, values))) == 1 or len({headings[run[0]] for run in times}) == 1):
            self.kind = "pairs"
        else:
            times, values = [list(kinds)], [self._valued]
        clocks, names = {}, []
        for time_columns, columns in zip(times, values, strict=True):
            clock = Clock.best_of(self.table, self.request, {i: kinds[i] for i in time_columns})
            for column in columns:
                clocks[column] = clock
                if len(columns) == 1 and self._is(column, f"|{VALUE_WORD}"):  # the name is elsewhere
                    names.append(headings[time_columns[0]] if len(times) > 1 else tidy(file_stem))
                else:
                    names.append(headings[column])
        return [
            Channel(name, column, clock, *self._quality_of(column))
            for name, (column, clock) in zip(numbered(names), clocks.items(), strict=True)
            if name
        ]

    def _quality_of(self, column: int) -> tuple[int | None, bool]:
        stem = re.escape(bare(self._headings[column]))
        for i in self._qualities:
            if self._is(i, rf"{stem}[ ._:-]+(q|{QUALITY_WORD})"):
                return i, True
        plain = [i for i in self._qualities if self._is(i, QUALITY_WORD)]
        if column + 1 in plain and (len(plain) > 1 or len(self._valued) == 1):
            return column + 1, True
        # Beside a part's values, a lone "Quality" more likely judges the part.
        return plain[0] if len(plain) == 1 and not self.request.static else None, False
