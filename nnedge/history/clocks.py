"""Which columns tell the time, and what time they tell."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nnedge.errors import InputError
from nnedge.history.findings import Ambiguous, Request
from nnedge.history.names import split_unit
from nnedge.history.numbers import numbers, readings
from nnedge.history.stamps import DAY, SERIAL_EPOCH, TIME_WORD, day_starts, has_date, is_stamp, split_stamps
from nnedge.history.table import Table, mostly
from nnedge.records import Array

Kind = Literal[
    "stamp", "date", "clock", "count", "packed", "half", "year", "month", "day", "hour", "minute", "second"
]
Kinds = tuple[Kind, ...]
_FIELDS: dict[Kind, str] = {  # the headings of a time that has a column for each field
    "year": "year|yyyy|yr|jahr|年",
    "month": "month|mon?|monat|月",
    "day": "day|dd|tag|日",
    "hour": "hours?|hh|hr|stunde|[时時]",
    "minute": "minutes?|min|分",
    "second": "seconds?|sec|ss|sekunde|秒",
}
_DAYS: list[Kinds] = [("date",), ("year", "month", "day")]
_TIMES_OF_DAY: list[Kinds] = [("clock",), ("packed",), ("hour", "minute", "second"), ("hour", "minute")]
# A count's unit in seconds, and how long before 1970 it began: .NET's ticks, Windows' file time, Unix time.
_EPOCHS = [(1e-7, 62135596800), (1e-7, 11644473600), (1, 0), (1e-3, 0), (1e-6, 0), (1e-9, 0)]
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": DAY}
_UNIT_WORDS = {
    "ns": "ns|nanos(econds)?",
    "us": "[uµμ]s|micros(econds)?",
    "ms": "ms(ecs?)?|millis(e[ck]\\w*)?",
    "s": "s|se[ck]s?|se[ck][ou]nd\\w*|秒|с",
    "min": "mins?|minut\\w+|分",
    "h": "h|hrs?|hours?|std|stunden",
    "d": "d|days?",
}
_HOUR = 3600.0
_PAST_MIDNIGHT = re.compile(r"[1-9]\d?:|:\d?[1-9]|\d[T_ -]\d+[.-]?\d\d[.-]?\d\d|\d{14}")
_DAY_NUMBER = re.compile(r"\d{5}|\d{8}")  # a spreadsheet's 45730, or 20250314


def kind_of(heading: str, cells: tuple[str, ...]) -> Kind | None:
    """What a column tells of the time, if anything."""
    if mostly(is_stamp, cells):
        dated = mostly(lambda cell: has_date(cell) and not re.search(r"1899|1900", cell), cells)
        timed = any(map(_PAST_MIDNIGHT.search, cells))
        return "clock" if not dated else "stamp" if timed else "date"
    titled = re.fullmatch(r"(?i)(date)?[ _/]?time[ _]?(stamp)?", split_unit(heading)[0])
    if not mostly(readings, cells):
        return "stamp" if titled and any(cells) else None  # to be refused, and not passed over
    values = _values(cells)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", split_unit(heading)[0])
    steps = np.sign(np.diff(values))
    one_way = abs(steps.sum()) > 0.8 * np.abs(steps).sum() and 20 * np.abs(steps).sum() > len(steps)
    if re.fullmatch(r"(?i)date|datum|fecha|day", words) and mostly(_DAY_NUMBER.fullmatch, cells):
        return "date"
    if titled and mostly(str.isdecimal, cells) and _is_packed(values):
        return "packed"
    if titled or (one_way and (TIME_WORD.search(words) or split_unit(heading)[1] in _SECONDS)):
        return "count"
    return "count" if one_way and _epoch(values) else None


def _is_packed(values: Array) -> bool:
    """Whether numbers such as 235700 are times of day. No count goes so far with no field past 59."""
    sexagesimal = (values % 100 < 60) & (values % 10_000 < 6000)
    return len(set(values)) > 48 and 10_000 <= values.max() < 240_000 and bool(sexagesimal.all())


def field_columns(headings: list[str]) -> dict[int, Kind]:
    """The columns of a date or a time of day that is spread over several. Alone, "Hour" is a count."""
    found = {
        kind: column
        for kind, word in _FIELDS.items()
        for column, heading in enumerate(headings)
        if re.fullmatch(word, heading, re.IGNORECASE)
    }
    whole = [kinds for kinds in _DAYS + _TIMES_OF_DAY if found.keys() >= set(kinds)]
    return {found[kind]: kind for kinds in whole for kind in kinds}


def counts_evenly(cells: tuple[str, ...]) -> bool:
    """Whether a column counts rows, or time under a name that is not known."""
    steps = np.diff(_values(cells))
    return len(steps) > 8 and bool((np.abs(steps - np.median(steps)) < np.abs(steps) / 10).mean() > 0.9)


def _values(cells: tuple[str, ...]) -> Array:
    return np.clip([min(meaning.values()) for cell in cells if (meaning := readings(cell))], -1e30, 1e30)


def _epoch(values: Array) -> tuple[float, float] | None:
    middle = np.nanmedian(values)
    return next(((unit, before) for unit, before in _EPOCHS if 6e8 < middle * unit - before < 4e9), None)


def _tells_half(table: Table, column: int) -> bool:
    """Whether a column holds the AM or PM of the time before it. One headed "Shift" does not."""
    if column == len(table.headings) or not re.fullmatch(r"(?i)|am.?pm|meridiem", table.headings[column]):
        return False
    return bool({"AM", "PM"} & {cell.upper() for cell in table.sample[column]})


@dataclass(eq=False)
class Clock:
    """The columns that together tell one time."""

    table: Table
    request: Request
    columns: dict[Kind, int]
    scale: Literal["elapsed", "local", "UTC"] = "elapsed"
    wrap: float = 0.0  # seconds after which a time of day starts again
    unit: str = ""

    @classmethod
    def best_of(cls, table: Table, request: Request, kinds: dict[int, Kind]) -> "Clock | None":
        # Of two columns of a kind, one that stands still is a note, such as when the export began.
        ranked = sorted(kinds, key=lambda column: (len(set(table.sample[column])) > 1, -column))
        first = {kinds[column]: column for column in ranked}
        finer: list[Kinds] = [*(day + time for day, time in product(_DAYS, _TIMES_OF_DAY)), ("count",)]
        choices = [*finer, *_TIMES_OF_DAY, *_DAYS]
        # A spreadsheet drops the seconds of a stamp, and then another column tells the time better.
        stamps = table.sample[first["stamp"]] if "stamp" in first else ()
        coarse = len(set(stamps)) < len(stamps) and not any(
            re.search(r":\d+:|\d{6}", cell) for cell in stamps
        )
        choices.insert(len(finer) if coarse else 0, ("stamp",))
        counts = table.sample[first["count"]] if "count" in first else ()
        if (_values(counts) < 1).all():  # fractions of a day
            choices.insert(0, ("date", "count"))
        for choice in choices:
            if first.keys() >= set(choice):
                columns = {kind: first[kind] for kind in choice}
                after = columns[choice[-1]] + 1
                if choice[-1] in ("stamp", "clock") and _tells_half(table, after):
                    columns["half"] = after
                return cls(table, request, columns)
        return None

    @property
    def text_columns(self) -> list[int]:
        return [column for kind, column in self.columns.items() if kind != "count"]

    def describe(self) -> str:
        columns = " and ".join(f"'{self.table.headings[column]}'" for column in self.columns.values())
        return f"{columns}, {self.scale} time{self.unit}"

    def gather(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Shrink a block's time cells to what `seconds` needs, which can be known only from all of them."""
        parts = pd.DataFrame()
        for kind, cells in _rejoined({kind: rows[column] for kind, column in self.columns.items()}).items():
            if kind == "count":
                parts["seconds"] = numbers(cells, self.table.decimal) * (DAY if len(parts) else 1)
            elif parts.empty:
                parts = split_stamps(cells)
                parts["day"] = parts["day"].mask(cells.isna().to_numpy())
            else:
                parts[["seconds", "offset"]] = split_stamps(cells)[["seconds", "offset"]]
        return parts

    def seconds(self, parts: pd.DataFrame) -> Array:
        """Each row's time; NaN if it has none."""
        seconds = parts["seconds"].to_numpy(float)
        seconds = np.where(np.isfinite(seconds), seconds, np.nan)
        if np.isnan(seconds).all():
            return seconds
        if "day" not in parts:
            return self._counted(seconds)
        days = day_starts(parts["day"].ffill(), self.request.settings.date_order)
        if not self.columns.keys() & {"stamp", "date", "year"}:
            return self._of_day(seconds + np.where(days > 0, days, 0))
        offsets = parts["offset"].to_numpy(float)
        zoned = 2 * np.isfinite(offsets).sum() > len(offsets)
        self.scale = "UTC" if zoned else "local"
        return days + np.where(zoned, seconds - offsets, seconds)

    def _of_day(self, seconds: Array) -> Array:
        cells = self.table.sample[next(iter(self.columns.values()))]
        self.wrap = DAY
        if mostly(re.compile(r"\d+:\d\d([.,]\d+)?").fullmatch, cells):
            fractions = any(re.search(r"[.,]", cell) for cell in cells)
            known = seconds[np.isfinite(seconds)]
            repeats = len(known) / (1 + np.count_nonzero(np.diff(known)))
            step = typical_step(seconds) / repeats
            if fractions or np.nanmax(seconds) >= DAY or step > 8 * (self.request.period or np.inf):
                self.wrap, self.unit = _HOUR, " in minutes and seconds"
                return seconds / 60
        return seconds

    def _counted(self, counts: Array) -> Array:
        column, period = self.columns["count"], self.request.period
        label = re.sub(
            r"(?<=[a-z])(?=[A-Z])|_",
            " ",
            f"{self.table.headings[column]} {self.table.units[column]} {self.table.sample[column][0]}",
        )
        stated = [unit for unit, word in _UNIT_WORDS.items() if re.search(rf"(?i)\b({word})\b", label)]
        unit = self.request.settings.time_unit or (stated[0] if stated else None)
        middle, step = np.nanmedian(counts), typical_step(counts)
        if 3e10 < middle < 6e10 and "Time_ms" in self.table.headings[column]:  # WinCC: millionths of a day
            counts, middle, unit = counts / 1e6, middle / 1e6, "d"
        if 3e4 < middle < 6e4 and (unit == "d" or (not unit and step < (period or 1) / 300)):
            self.scale, self.unit = "local", " in spreadsheet days"
            return np.round((counts - SERIAL_EPOCH) * DAY, 3)
        if (epoch := _epoch(counts)) and (not unit or _SECONDS.get(unit) == epoch[0]):
            self.scale, self.unit = "UTC", " in ticks" if epoch[1] else " since 1970"
            return counts * epoch[0] - epoch[1]
        named = self.request.settings.time_column or TIME_WORD.search(label)
        if unit == "rows" or (not unit and not named and step == 1):
            self.unit = " in rows"
            return counts / (step or 1) * (period or 1)
        if not unit and period:
            fits = [other for other in _SECONDS if abs(step * _SECONDS[other] / period - 1) < 0.03]
            if fits != ["s"] and (fits or not named):
                problem = f"'{self.table.headings[column]}' has no unit, and counts in steps of {step:g}"
                raise Ambiguous(
                    f"{problem} where the period is {period:g} s", "time_unit", *fits or ["rows"], "s"
                )
        self.unit = f" in {unit or 's'}"
        return counts * _SECONDS[unit or "s"]

    def in_order(self, seconds: Array) -> tuple[NDArray[np.intp], Array, int]:
        """The entries, oldest first; their times on a steady clock; and how often it was put back."""
        entries = np.arange(len(seconds))[:: direction(seconds)]
        seconds, step = seconds[entries], typical_step(seconds)
        back = np.flatnonzero(np.diff(seconds) < 0) + 1
        before, after = seconds[back - 1], seconds[back]
        shifts, folds = np.zeros(len(seconds)), back[:0]
        if self.scale == "local":
            at_night = (after // _HOUR == before // _HOUR) & ((after + _HOUR) % DAY < 5 * _HOUR)
            folds = back[at_night & (before - after >= _HOUR - max(10 * step, 60)) & (before - after > 1500)]
            if zone := self.request.settings.timezone:
                seconds, folds = _universal(seconds, folds, zone), back[:0]
            shifts[folds] = _HOUR
        elif self.scale == "elapsed" and 20 * len(back) <= len(seconds):
            again = after <= seconds[:1] + step  # a logger that restarts counts from its beginning
            shifts[back] = np.where(again, np.ceil((before - after + 100 * step) / DAY) * DAY, 0)
        if self.wrap:
            shifts[back[before - after > self.wrap / 2]] = self.wrap
        seconds = seconds + shifts.cumsum()
        order = np.argsort(seconds, kind="stable")
        return entries[order], seconds[order], len(folds)


def _rejoined(cells: "dict[Kind, pd.Series[str]]") -> "dict[Kind, pd.Series[str]]":
    """Spell a time that is packed into a number, or spread over columns, as a date and a clock."""

    def joined(kinds: Kinds, mark: str) -> "pd.Series[str]":
        first, *others = (
            cells.pop(kind).str.replace(r"^ +|([.,]0+)? *$", "", regex=True)
            for kind in kinds
            if kind in cells
        )
        return first.str.cat(pd.DataFrame(dict(enumerate(others))), sep=mark)

    if "year" in cells:
        date = joined(("year", "month", "day"), "-")
        cells = {"date": date, **cells}
    if "hour" in cells:
        cells["clock"] = joined(("hour", "minute", "second"), ":")
    if "packed" in cells:
        digits = cells.pop("packed").str.strip().str.zfill(6)
        cells["clock"] = digits.str.replace(r"^(\d\d)(\d\d)", r"\1:\2:", regex=True)
    if "half" in cells:
        timed: Kind = "stamp" if "stamp" in cells else "clock"
        cells[timed] = joined((timed, "half"), " ")
    return cells


def _universal(local: Array, folds: NDArray[np.intp], zone: str) -> Array:
    summer = np.ones(len(local), bool)
    for fold in folds:
        again = np.append(local[fold:] // _HOUR == local[fold] // _HOUR, False)
        summer[fold : fold + again.argmin()] = False
    whole = pd.DatetimeIndex(np.floor(local).astype("datetime64[s]"))
    zoned = whole.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
    if zoned.hasnans:
        raise InputError(f"the clocks of {zone} skipped {whole[zoned.isna()][0]}; is `timezone` right?")
    return local + np.asarray((zoned.tz_convert(None) - whole).total_seconds(), np.float64)


def direction(seconds: Array) -> int:
    """-1 if the newest come first."""
    return -1 if np.nansum(np.sign(np.diff(seconds))) < 0 else 1


def typical_step(seconds: Array) -> float:
    """The mean step, without the gaps and repeats; 0 if time stands still."""
    steps = np.abs(np.diff(seconds))
    steps = steps[steps > 0]
    if not len(steps):
        return 0.0
    middle = np.quantile(steps[:: 1 + 2 * (len(steps) // 20_000)], 0.5, method="lower")
    return float(steps[(steps > middle / 2) & (steps < middle * 1.75)].mean())
