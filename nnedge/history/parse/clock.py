"""From the cells that tell the time to seconds on a steady clock, oldest first."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from nnedge.errors import InputError
from nnedge.history.alignment import LATE
from nnedge.history.names import TIME_WORD, words_of
from nnedge.history.parse.cells import Block, Cells, texts
from nnedge.history.parse.dates import (
    DAY,
    HOUR,
    SERIAL_EPOCH,
    Parts,
    day_starts,
    named_zone,
    split_stamps,
)
from nnedge.history.parse.numbers import is_numeral, numbers
from nnedge.history.parse.table import Table, mostly
from nnedge.history.parse.time_columns import Kind, Kinds, epoch_of
from nnedge.history.types import Ambiguous, Request, typical_step
from nnedge.records import Array

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": HOUR, "d": DAY}
_CENTURIES = 7e9  # seconds from 1970, beyond which a date is a misreading
_QUARTER = HOUR / 4  # clocks change on one of these
_TWO_FIELDS = re.compile(r"-?\d+:\d\d([.,]\d+)?")
_UNIT_WORDS = {
    "ns": "ns|nanos(econds)?",
    "us": "[uµμ]s|micros(econds)?",
    "ms": "ms(ecs?)?|millis(e[ck]\\w*)?",
    "s": "s|se[ck]s?|se[ck][ou]nd\\w*|秒|с",
    "min": "mins?|minut\\w+|分",
    "h": "h|hrs?|hours?|std|stunden",
    "d": "d|days?",
}


@dataclass(eq=False)
class Clock:
    """The columns that together tell one time. `seconds` finds out the last three fields."""

    table: Table
    request: Request
    columns: dict[Kind, int]
    doubtful: bool = False  # it could as well be a channel, in a file with no clock
    scale: Literal["elapsed", "local", "UTC"] = "elapsed"
    wrap: float = 0.0  # seconds after which a time of day starts again
    unit: str = ""  # as `describe` says it

    def describe(self) -> str:
        columns = " and ".join(f"'{self.table.headings[column]}'" for column in self.columns.values())
        return f"{columns}, {self.scale} time{self.unit}" + (f" ({self.zone})" if self.zone else "")

    @property
    def label(self) -> str:
        headings, units = self.table.headings, self.table.units
        return words_of(" ".join(f"{headings[i]} {units[i]}" for i in self.columns.values()))

    @property
    def zone(self) -> timezone | str | None:
        """Of local times."""
        return named_zone(self.label) or self.request.settings.timezone if self.scale == "local" else None

    def gather(self, rows: Block) -> Parts:
        """Shrink a block's time cells to what `seconds` needs, which can be known only from all of them."""
        parts, first = Parts(), self.table.sample[self.columns.get("time", 0)][:9]
        for kind, cells in _rejoined({kind: rows.columns[i] for kind, i in self.columns.items()}).items():
            if kind == "count":  # after a date, it is the fraction of that day
                parts["seconds"] = numbers(cells, self.table.decimal)[0] * (DAY if parts else 1)
            elif kind == "milli":
                parts["seconds"] += numbers(cells, self.table.decimal)[0] / 1000
            elif parts:
                parts = split_stamps(cells) | {"day": parts["day"]}
            else:
                parts = split_stamps(cells)
                if kind == "time" and mostly(_TWO_FIELDS.fullmatch, first):
                    parts["short"] = np.array([cell.count(":") == 1 for cell in cells])  # later it is 1:00:00
        return parts

    def seconds(self, parts: Parts) -> Array:
        """Each row's time; NaN if it has none."""
        seconds = np.where(np.isfinite(parts["seconds"]), parts["seconds"], np.nan)
        if np.isnan(seconds).all():
            return seconds
        if "day" not in parts:
            return self._confirmed(seconds, self._counted(seconds))
        days = day_starts(parts["day"], self.request.settings.date_order)
        if not self.columns.keys() & {"stamp", "date", "year"}:
            seconds, self.wrap = seconds + np.where(days > 0, days, 0), DAY
            if "short" in parts and self._short_form(seconds[np.isfinite(seconds)]) == "mm:ss":
                self.wrap, self.unit = HOUR, " in minutes and seconds"
                return np.where(parts["short"], seconds / 60, seconds)
            return seconds
        offsets = parts["offset"]
        zoned = 2 * np.isfinite(offsets).sum() > len(offsets)
        self.scale = "UTC" if zoned else "local"
        seconds = days + (seconds - offsets if zoned else seconds)
        return np.where(np.abs(seconds) < _CENTURIES, seconds, np.nan)

    def _short_form(self, seconds: Array) -> str:
        """What 12:30 is. The `seconds` take it for hours and minutes."""
        cells, period = self.table.sample[self.columns["time"]], self.request.period or np.nan
        step = typical_step(seconds) * (1 + np.count_nonzero(np.diff(seconds))) / len(seconds)
        wraps_at = round((np.abs(np.diff(seconds)).max(initial=0) + step) / HOUR)
        fractions = any(re.search(r"[.,]", cell) for cell in cells)
        evidence = [  # for each form, the strongest first
            (self.request.settings.clock == "mm:ss", self.request.settings.clock == "hh:mm"),
            (re.search(r"(?i)\bm\w*:s", self.label), re.search(r"(?i)\bh\w*:m", self.label)),
            (fractions or wraps_at in (59, 60), wraps_at == 24),
            (60 / LATE < step / period < 60 * LATE and step < HOUR, 1 / LATE < step / period < LATE),
        ]
        for in_minutes, in_hours in evidence:
            if in_minutes or in_hours:
                return "hh:mm" if in_hours else "mm:ss"
        if self.request.static:  # only the order of parts matters
            return "hh:mm"
        problem = f"a time such as '{max(cells)}' could be minutes and seconds, or hours and minutes"
        raise Ambiguous(problem, "clock", "mm:ss", "hh:mm")

    def _confirmed(self, counts: Array, seconds: Array) -> Array:
        """A doubtful clock is believed if it steps by the period, since then both readings agree."""
        step = typical_step(seconds) if self.doubtful else 0
        if step and not abs(step / (self.request.period or np.nan) - 1) < 0.03:
            unit = min(_SECONDS, key=lambda unit: abs(np.log(typical_step(counts) * _SECONDS[unit] / step)))
            heading = self.table.headings[self.columns["count"]]
            problem = f"'{heading}' could be the time_column, or a channel in rows that have no time"
            raise Ambiguous(problem, "time_unit", "rows", unit)
        return seconds

    def _counted(self, counts: Array) -> Array:
        table, column, period = self.table, self.columns["count"], self.request.period
        heading, settings = table.headings[column], self.request.settings
        label = f"{self.label} {next(filter(is_numeral, table.sample[column]), '')}"
        shown = (unit for unit, word in _UNIT_WORDS.items() if re.search(rf"(?i)\b({word})\b", label))
        unit: str = settings.time_unit or next(shown, "")
        middle, step = np.nanmedian(counts), typical_step(counts)
        if 3e10 < middle < 6e10 and "Time_ms" in heading:  # WinCC counts millionths of a day
            counts, middle, unit = counts / 1e6, middle / 1e6, "d"
        if 3e4 < middle < 6e4 and (unit == "d" or (not unit and step < (period or 1) / 300)):
            self.scale, self.unit = "local", " in spreadsheet days"
            return np.round((counts - SERIAL_EPOCH) * DAY, 3)
        if (epoch := epoch_of(counts)) and (not unit or epoch[1] or _SECONDS.get(unit) == epoch[0]):
            self.scale, self.unit = "UTC", " in ticks" if epoch[1] else " since 1970"
            return counts * epoch[0] - epoch[1]
        named = settings.time_column or TIME_WORD.search(label)
        if unit == "rows" or (not unit and not named and step == 1):
            self.unit = " in rows"
            return counts / (step or 1) * (table.stated_step(column) or period or 1)
        if not unit and not period and step >= 100 and abs(step / 60 - round(step / 60)) > 0.05:
            raise Ambiguous(f"'{heading}' has no unit, and steps by {step:g}", "time_unit", "ms", "s")
        if not unit and period:
            fits = [other for other in _SECONDS if abs(step * _SECONDS[other] / period - 1) < 0.03]
            if fits != ["s"] and (fits or not named):
                problem = f"'{heading}' has no unit, and steps by {step:g} where the period is {period:g} s"
                raise Ambiguous(problem, "time_unit", *fits or ["rows"], "s")
        self.unit = f" in {unit or 's'}"
        return counts * _SECONDS[unit or "s"]

    def in_order(self, seconds: Array) -> tuple[NDArray[np.intp], Array, int]:
        """The entries, oldest first; their times on a steady clock; and how often it was put back."""
        entries = np.arange(len(seconds))[:: direction(seconds)]
        seconds, step = seconds[entries], typical_step(seconds)
        back = np.flatnonzero(np.diff(seconds) < 0) + 1
        before, after = seconds[back - 1], seconds[back]
        if not self.request.static and (self.wrap == DAY or self.scale == "local"):
            _refuse_twelve_hours(before, after)
        shifts, put_back = np.zeros(len(seconds)), back[:0]
        if self.scale == "local":
            # Summer time ends with an hour of the night that comes twice.
            at_night = (after // HOUR == before // HOUR) & ((after + HOUR) % DAY < 5 * HOUR)
            put_back = back[at_night & (before - after >= max(HOUR - max(10 * step, 60), 1500))]
            if zone := self.zone:
                seconds, put_back = _universal(seconds, put_back, zone), back[:0]
            shifts[put_back] = HOUR
        elif self.scale == "elapsed" and 20 * len(back) <= len(seconds):
            # A logger that restarts counts from its beginning. Its next run goes on a later day.
            restarts = after <= seconds[:1] + step
            shifts[back] = np.where(restarts, np.ceil((before - after + 100 * step) / DAY) * DAY, 0)
        if self.wrap:
            shifts[back[before - after > self.wrap / 2]] = self.wrap
        seconds = seconds + shifts.cumsum()
        order = np.argsort(seconds, kind="stable")
        return entries[order], seconds[order], len(put_back)


def direction(seconds: Array) -> int:
    """-1 if the newest come first."""
    return -1 if np.nansum(np.sign(np.diff(seconds))) < 0 else 1


def _refuse_twelve_hours(before: Array, after: Array) -> None:
    """Sorting would shuffle mornings into afternoons. The arguments are the ends of each step back."""
    past_twelve = (before % DAY // HOUR == 12) & (after % DAY // HOUR == 1) & (before - after < DAY / 2)
    if 3 * past_twelve.sum() > len(before):
        raise InputError(
            "its times go from 12:59 to 01:00, with no AM or PM that can be read. "
            "Export them on a 24-hour clock or, if these words look garbled, set `encoding`"
        )


def _rejoined(cells: dict[Kind, Cells]) -> dict[Kind, Cells]:
    """Spell a time that is packed into a number, or spread over columns, as a date and a time of day."""

    def joined(kinds: Kinds, mark: str) -> Cells:
        rows = zip(*(cells.pop(kind) for kind in kinds if kind in cells), strict=True)
        return texts(mark.join(map(_whole, row)) if all(row) else "" for row in rows)

    if "year" in cells:
        date = joined(("year", "month", "day"), "-")
        cells = {"date": date, **cells}
    if "hour" in cells:
        cells["time"] = joined(("hour", "minute", "second"), ":")
    if "packed" in cells:
        digits = (cell and cell.strip().zfill(6) for cell in cells.pop("packed"))
        cells["time"] = texts(f"{d[:2]}:{d[2:4]}:{d[4:]}" if d[:4].isdecimal() else d for d in digits)
    if "half" in cells:
        timed: Kind = "stamp" if "stamp" in cells else "time"
        cells[timed] = joined((timed, "half"), " ")
    return cells


@lru_cache(1 << 12)
def _whole(field: str) -> str:
    return re.sub(r"^ +|([.,]0+)? *$", "", field)


def _universal(local: Array, put_back: NDArray[np.intp], zone: timezone | str) -> Array:
    folds = np.zeros(len(local), int)  # 1 in the hour that comes a second time
    for first in put_back:
        again = np.append(local[first:] // HOUR == local[first] // HOUR, False)
        folds[first : first + again.argmin()] = 1
    quarters, places = np.unique(local.clip(-_CENTURIES, _CENTURIES) // _QUARTER, return_inverse=True)
    epoch = datetime(1970, 1, 1, tzinfo=ZoneInfo(zone) if isinstance(zone, str) else zone)
    starts = [epoch + timedelta(seconds=seconds) for seconds in (quarters * _QUARTER).tolist()]
    ahead = np.array([[start.replace(fold=fold).utcoffset() for fold in (0, 1)] for start in starts], "m8[s]")
    ahead = ahead.reshape(-1, 2).astype(float)[places]
    if (skipped := ahead[:, 0] < ahead[:, 1]).any():
        moment = epoch + timedelta(seconds=local[skipped][0])
        raise InputError(f"the clocks of {zone} skipped {moment:%Y-%m-%d %H:%M:%S}; is `timezone` right?")
    return local - np.where(folds, ahead[:, 1], ahead[:, 0])
