"""From a file to the trend of each tag in it."""

import re
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nnedge.errors import InputError
from nnedge.history.names import match, split_unit, tidy
from nnedge.history.parse.cells import Cells, factorize, texts
from nnedge.history.parse.clock import Clock, direction
from nnedge.history.parse.data_rows import data_rows, misaligned
from nnedge.history.parse.dates import Parts
from nnedge.history.parse.layout import Layout
from nnedge.history.parse.numbers import means_thousands, numbers, settle_states
from nnedge.history.parse.quality import is_good
from nnedge.history.parse.table import Table, mostly
from nnedge.history.parse.text import open_texts
from nnedge.history.types import BAD_QUALITY, MISALIGNED, Ambiguous, Mask, Request, Source, Trend, is_number
from nnedge.records import Array

_ALL_TAGS = ""  # the key of a long table's one channel


def read_sources(path: Path, request: Request) -> list[Source]:
    """A file is one source. Of a workbook, each sheet that holds the tags is one."""
    sources, errors, where = [], [], ""
    try:
        for text in open_texts(path, request.settings):
            where = f" [{tidy(text.sheet)}]" if text.sheet else ""
            try:
                layout = Layout(Table(text, request), request, text.sheet or path.stem)
            except InputError as error:  # another sheet may hold the table
                errors.append((where, error))
                continue
            sources.append(_Reader(layout, Source(path.name + where, {"encoding": text.encoding})).read())
        if not sources:
            where, problem = errors[0] if errors else ("", InputError("the workbook has no visible sheet"))
            raise problem
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError as error:
        raise InputError(f"{path}: it is not in the encoding that [history] states ({error})") from None
    except InputError as error:
        error.args = (f"{path}{where}: {error}",)
        raise
    sources = [source for source in sources if source.trends] or sources
    # Beside sheets with times, one without is a summary.
    return [source for source in sources if source.clock != "none"] or sources


class _Reader:
    """Fills a source from the rows of its table."""

    def __init__(self, layout: Layout, source: Source) -> None:
        self.layout, self.table, self.request, self.source = layout, layout.table, layout.request, source
        self.by_row = self.request.static and layout.kind == "wide"  # each row is a part, whatever its time
        header = self.table.header
        if not self.table.workbook:
            decimal = "comma" if self.table.decimal == "," else "point"
            source.facts["separator"] = f"{header.dialect.name}, with a decimal {decimal}"
        source.layout = layout.kind
        named = f"headings on line {header.line}" if header.line else "no row of names"
        source.facts["layout"] = f"{layout.kind}, with {named}"
        if layout.kind == "long":
            self.channels = {_ALL_TAGS: layout.channels[0]}
        else:
            names = [channel.name for channel in layout.channels]
            source.names = names + [heading for heading in header.headings if heading]
            self.channels = {key: layout.channels[i] for key, i in self._find(names).items()}
        # What each block of rows gives. Only these are kept, since text takes far more memory.
        self.lines: list[NDArray[np.int32]] = []
        self.values: dict[str, list[Array]] = defaultdict(list)
        self.doubtful_lines: dict[str, list[NDArray[np.int32]]] = defaultdict(list)
        labelled = (layout.tag_column, *(channel.quality for channel in self.channels.values()))
        self.labels: dict[int, list[Cells]] = {i: [] for i in labelled if i is not None}
        self.times: dict[Clock, list[Parts]] = {c.clock: [] for c in self.channels.values() if c.clock}

    def _find(self, names: list[str]) -> dict[str, int]:
        wanted = self.request.columns
        return match(wanted, names) if wanted else {name: index for index, name in enumerate(names)}

    def read(self) -> Source:
        self._read_blocks()
        if not self.lines or not self.channels:
            return self.source
        lines, tag_column = np.concatenate(self.lines), self.layout.tag_column
        for clock in dict.fromkeys(channel.clock for channel in self.channels.values()):
            seconds = self._seconds(clock) if clock else np.full(len(lines), np.nan)
            trends = {
                key: Trend(channel.name, self.table.units[channel.column], seconds, self._values(key), lines)
                for key, channel in self.channels.items()
                if channel.clock is clock
            }
            if tag_column is not None and clock:
                self._add_long(trends.pop(_ALL_TAGS), self._labels(tag_column), clock)
            else:
                self._add_wide(trends, clock)
        for key, trend in self.source.trends.items():
            doubtful_lines = self.doubtful_lines[key if tag_column is None else _ALL_TAGS]
            self._settle_marks(trend, np.concatenate(doubtful_lines))
            settle_states(trend.values, key == self.request.settings.running)
        return self.source

    def _read_blocks(self) -> None:
        columns, as_text = {channel.column for channel in self.channels.values()}, set(self.labels)
        if self.layout.attributes:  # one may take the place of the value
            as_text |= columns | self.layout.attributes.keys()
        for clock in self.times:
            for kind, column in clock.columns.items():
                (columns if kind in ("count", "milli") else as_text).add(column)
        blocks = self.table.blocks(columns, as_text)
        for rows in data_rows(blocks, self.layout, self.source, timed=bool(self.times) and not self.by_row):
            self.lines.append(rows.lines)
            shifted = misaligned(rows, self.layout)
            for key, channel in self.channels.items():
                values, doubtful = numbers(rows.columns[channel.column], self.table.decimal, key != _ALL_TAGS)
                self.values[key].append(np.where(shifted, MISALIGNED, values))
                self.doubtful_lines[key].append(rows.lines[doubtful])
            for column, labels in self.labels.items():
                labels.append(texts(map(sys.intern, rows.columns[column])))
            for clock, parts in self.times.items():
                parts.append(clock.gather(rows))

    def _labels(self, column: int) -> Cells:
        return np.concatenate(self.labels[column])

    def _seconds(self, clock: Clock) -> Array:
        blocks = self.times.pop(clock)
        try:
            return clock.seconds({key: np.concatenate([b.pop(key) for b in blocks]) for key in [*blocks[0]]})
        except Ambiguous:
            if not self.by_row:
                raise
            return np.full(sum(map(len, self.lines)), np.nan)

    def _values(self, key: str) -> Array:
        values, channel = np.concatenate(self.values.pop(key)), self.channels[key]
        if self.layout.kind != "wide" and not self.request.static:
            values[np.isnan(values)] = BAD_QUALITY  # a time was logged, so the value is not merely unchanged
        if channel.quality is not None:
            heading, stated = self.table.headings[channel.quality], self.request.settings.good_quality
            good = is_good(self._labels(channel.quality), heading, stated, channel.own_quality)
            values[~good] = BAD_QUALITY
            self.source.facts.setdefault("quality", f"'{heading}'")
        return values

    def _add_wide(self, trends: dict[str, Trend], clock: Clock | None) -> None:
        first = next(iter(trends.values()))
        self.source.facts.setdefault("time", "none, so the rows are taken in order")
        for key, trend in {} if clock or self.by_row else trends.items():
            if step := self.table.stated_step(self.channels[key].column):
                trends[key] = replace(trend, times=np.arange(len(trend.times), dtype=float) * step)
                self.source.clock, self.source.facts["time"] = "elapsed", f"a row every {step:g} s, as stated"
        if clock is None or (self.by_row and (clock.scale == "elapsed" or np.isnan(first.times).any())):
            # Keep the rows as they stand, unless they count down.
            way = -1 if (np.diff(first.times) < 0).sum() > 4 * (np.diff(first.times) > 0).sum() else 1
            self.source.trends |= {key: trend.take(np.s_[::way]) for key, trend in trends.items()}
            return
        filled = np.any([np.isfinite(trend.values) for trend in trends.values()], axis=0)
        entries, seconds = self._in_order(first, filled, clock)
        lines = first.lines[entries]
        for key in list(trends):
            trend = trends.pop(key)  # to free each one's memory in turn
            self.source.trends[key] = replace(trend, times=seconds, values=trend.values[entries], lines=lines)

    def _add_long(self, log: Trend, tags: Cells, clock: Clock) -> None:
        codes, spellings = factorize(tags)
        merged, names = factorize(map(tidy, spellings))
        codes = merged[codes]

        def ordered(trend: Trend) -> tuple[Trend, NDArray[np.intp]]:
            entries, seconds = self._in_order(trend, np.isfinite(trend.values), clock)
            return replace(trend.take(entries), times=seconds), entries

        # A log in order of time shows a change of the clocks best as a whole.
        by_tag = (np.diff(log.times) * direction(log.times) < 0).sum() >= len(names) - 1
        if not by_tag:
            log, entries = ordered(log)
            codes = codes[entries]
        for key, code in self._find(names).items():
            trend = replace(log.take(codes == code), heading=names[code], unit=split_unit(names[code])[1])
            self.source.trends[key] = ordered(trend)[0] if by_tag else trend

    def _in_order(self, trend: Trend, filled: Mask, clock: Clock) -> tuple[NDArray[np.intp], Array]:
        """The entries that have a time, oldest first, and their times."""
        timed = np.flatnonzero(np.isfinite(trend.times))
        lost = np.isnan(trend.times) & filled
        if lost.sum() > len(timed):
            cell = next(filter(None, self.table.sample[next(iter(clock.columns.values()))]), "")
            raise InputError(
                f"line {trend.lines[lost][0]} and most others have no readable time, like '{tidy(cell)}'. "
                "Export times like 2025-03-14 23:57:00, or check time_column and date_order under [history]"
            )
        self.source.leave_out(lost, trend.lines, "no readable time")
        entries, seconds, put_back = clock.in_order(trend.times[timed])
        self.source.clock = "UTC" if clock.zone else clock.scale
        self.source.put_back.add(put_back)
        self.source.facts["time"] = (
            clock.describe()
            + (", newest first" if direction(trend.times) < 0 else "")
            + (", with the clock put back an hour" if put_back else "")
        )
        return timed[entries], seconds

    def _settle_marks(self, trend: Trend, doubtful_lines: NDArray[np.int32]) -> None:
        """Among decimal commas, 1.234 was read as 1234. But some files mix the two decimal marks."""
        doubtful = np.isin(trend.lines, doubtful_lines) & is_number(trend.values)
        if not doubtful.any():
            return
        stated, mark = self.request.settings.decimal, self.table.decimal
        thousands = stated != "both" and means_thousands(trend.values, doubtful)
        if thousands is False:
            trend.values[doubtful] /= 1000
        elif thousands is None and not stated:
            value, line = trend.values[doubtful][0], trend.lines[doubtful][0]
            cell = f"{value:_.0f}".replace("_", "," if mark == "." else ".")
            # Only a file that never writes three decimals is taken at its word.
            three_decimals = re.compile(rf"[{mark}]\d{{3}}$").search
            if any(mostly(three_decimals, cells) for cells in self.table.sample):
                problem = f"the mark in '{cell}' on line {line} could set off thousands or decimals"
                raise Ambiguous(problem, "decimal", mark, "both")
            self.source.facts["thousands"] = f"'{cell}' is {value:.0f}; if not, write decimal = \"both\""
