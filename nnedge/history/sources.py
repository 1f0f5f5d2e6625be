"""From a file to the trend of each tag in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nnedge.errors import InputError
from nnedge.history.clocks import Clock, direction
from nnedge.history.files import open_texts
from nnedge.history.findings import BAD_QUALITY, MISALIGNED, Ambiguous, LeftOut, Mask, Request, Source, Trend
from nnedge.history.layouts import Channel, Layout
from nnedge.history.names import likeness, match, split_unit, tidy
from nnedge.history.numbers import numbers
from nnedge.history.quality import is_good
from nnedge.history.table import Table
from nnedge.records import Array

_SUMMARY = re.compile(  # the label of a row of statistics or limits
    r"(?i)((grand |sub)?totals?|sum(me)?|gesamt|average|avg|mean|median|mittelwert|count|anzahl|range"
    r"|m(in|ax)(imum)?|st(d|andard)\W*(dev\w*)?|stdev|sigma|variance|[cp]pk)\W*$"
    r"|(?P<limit>target|nominal|setpoint|soll(wert)?|tolerance|[ul][sc]l|low|high|upper|lower)\b\D*$"
)


def read_sources(path: Path, request: Request) -> list[Source]:
    """A file is one source. Of a workbook, each sheet that holds the tags is one."""
    sources, errors, where = [], [], ""
    try:
        for sheet, encoding, text in open_texts(path, request):
            where = f" [{tidy(sheet)}]" if sheet else ""
            try:
                table = Table(text, request)
                layout = Layout(table, request, sheet or path.stem)
            except InputError as error:
                errors.append((where, error))
                continue
            sources.append(_Reader(layout, Source(path.name + where, {"encoding": encoding})).read())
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
    return [source for source in sources if source.clock != "none"] or sources


def _summaries(labels: "pd.Series[str]") -> Mask:
    """Which rows sum others up or state a limit. A word such as "High" that comes again is a part's grade."""
    found = [_SUMMARY.match(str(label)) for label in labels.tolist()]
    limits = Counter(word[0] for word in found if word and word["limit"])
    return np.array([word is not None and limits[word[0]] < 2 for word in found], bool)


class _Reader:
    def __init__(self, layout: Layout, source: Source) -> None:
        self.layout, self.table, self.request, self.source = layout, layout.table, layout.request, source
        self.by_row = self.request.static and layout.kind == "wide"  # each row is a part, whatever its time
        source.layout = layout.kind
        names = [channel.name for channel in layout.channels]
        if layout.kind == "long":
            self.channels = {"": layout.channels[0]}
        else:
            source.names = names + [heading for heading in self.table.headings if heading]
            self.channels = {key: layout.channels[i] for key, i in self._find(names).items()}

    def _find(self, names: list[str]) -> dict[str, int]:
        return (
            match(self.request.columns, names)
            if self.request.columns
            else {n: i for i, n in enumerate(names)}
        )

    def read(self) -> Source:
        table, channels = self.table, self.channels.values()
        if "workbook" not in self.source.facts["encoding"]:
            decimal = "comma" if table.decimal == "," else "point"
            self.source.facts["separator"] = f"{table.dialect.name}, with a decimal {decimal}"
        self.source.facts["layout"] = f"{self.layout.kind}, with headings on line {table.heading_line}"
        clocks = {channel.clock for channel in channels if channel.clock}
        labels = {i for i in (self.layout.tag_column, *(c.quality for c in channels)) if i is not None}
        as_text = [*labels, *(i for clock in clocks for i in clock.text_columns)]
        running = self.request.settings.running
        as_text += [c.column for key, c in self.channels.items() if running and key in ("", running)]
        columns = [*(c.column for c in channels), *(i for clock in clocks for i in clock.columns.values())]

        lines, values, texts, parts = [], defaultdict(list), defaultdict(list), defaultdict(list)
        for rows, misaligned in self._data_rows(table.blocks(columns, as_text)):
            lines.append(rows.index.to_numpy(np.int32))
            for key, channel in self.channels.items():
                values[key].append(np.where(misaligned, MISALIGNED, self._values(rows, key, channel)))
            for label in labels:
                texts[label].append(rows[label].copy())
            for clock in clocks:
                parts[clock].append(clock.gather(rows))
        if not lines or not channels:
            return self.source

        all_lines = np.concatenate(lines)
        text = {label: pd.concat(texts.pop(label)) for label in labels}
        times = {clock: self._times(clock, pd.concat(parts.pop(clock))) for clock in clocks}
        for timer in dict.fromkeys(channel.clock for channel in channels):
            trends = {}
            for key, channel in self.channels.items():
                if channel.clock is timer:
                    seconds = times[timer] if timer else np.full(len(all_lines), np.nan)
                    column = self._judged(np.concatenate(values.pop(key)), channel, text)
                    trends[key] = Trend(channel.name, table.units[channel.column], seconds, column, all_lines)
            if self.layout.tag_column is not None and timer:
                self._add_long(trends[""], text[self.layout.tag_column], timer)
            else:
                self._add_wide(trends, timer)
        return self.source

    def _data_rows(self, blocks: Iterator[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, Mask]]:
        """Each block without blank rows, totals and other tags, and which rows misfit the headings."""
        width, tags = len(self.table.headings), self.layout.tag_column
        wanted, names = {likeness(name) for name in self.request.columns}, set()
        for rows in blocks:
            blank = np.ones(len(rows), bool)
            for column in sorted(rows, key=lambda column: rows[column].dtype.kind != "f"):
                blank[blank] = rows[column][blank].isna()
            rows = rows[~blank] if blank.any() else rows
            if tags is not None:
                present = rows[tags].dropna().unique()
                names.update(present)
                rows = rows[
                    rows[tags].isin([tag for tag in present if not wanted or likeness(tag) in wanted])
                ]
            elif rows[0].dtype.kind == "O" and (
                self.by_row or not any(c.clock for c in self.channels.values())
            ):
                totals = _summaries(rows[0])
                self._leave_out(totals, rows.index.to_numpy(), "a row of totals or limits")
                rows = rows[~totals]
            misaligned = rows[width].notna().to_numpy()
            if 2 * misaligned.sum() > len(rows) > 2:
                raise InputError(
                    f"line {rows.index[misaligned][0]} and most others have more cells than headings. "
                    "Is a heading missing, or does a comma both separate cells and mark decimals?"
                )
            if self.table.dialect.name == "spaces":  # no telling which cell is the missing one
                misaligned = misaligned | rows[width - 1].isna().to_numpy()
            if len(rows):
                yield rows, misaligned
        self.source.names += sorted(map(tidy, names))

    def _values(self, rows: pd.DataFrame, key: str, channel: Channel) -> Array:
        running, cells = self.request.settings.running, rows[channel.column]
        values = numbers(cells, self.table.decimal, states=key == running)
        if running and self.layout.tag_column is not None:
            tags = rows[self.layout.tag_column]
            its = tags.isin([tag for tag in tags.unique() if likeness(tag) == likeness(running)]).to_numpy()
            values[its] = numbers(cells[its], self.table.decimal, states=True)
        return values

    def _judged(self, values: Array, channel: Channel, text: dict[int, "pd.Series[str]"]) -> Array:
        if self.layout.kind != "wide" and not self.request.static:
            values[np.isnan(values)] = BAD_QUALITY  # a time was logged, so the value is not merely unchanged
        if channel.quality is not None:
            heading, stated = self.table.headings[channel.quality], self.request.settings.good_quality
            values[~is_good(text[channel.quality], heading, stated, channel.own_quality)] = BAD_QUALITY
            self.source.facts.setdefault("quality", f"'{heading}'")
        return values

    def _times(self, clock: Clock, parts: pd.DataFrame) -> Array:
        try:
            return clock.seconds(parts)
        except Ambiguous:
            if not self.by_row:
                raise
            return np.full(len(parts), np.nan)

    def _add_wide(self, trends: dict[str, Trend], clock: Clock | None) -> None:
        first = next(iter(trends.values()))
        self.source.facts.setdefault("time", "none, so the rows are taken in order")
        if clock is None or (self.by_row and (clock.scale == "elapsed" or np.isnan(first.times).any())):
            way = -1 if (np.diff(first.times) < 0).sum() > 4 * (np.diff(first.times) > 0).sum() else 1
            self.source.trends |= {key: trend.take(np.s_[::way]) for key, trend in trends.items()}
            return
        filled = np.any([np.isfinite(trend.values) for trend in trends.values()], axis=0)
        entries, seconds = self._in_order(first, filled, clock)
        lines = first.lines[entries]
        for key in list(trends):
            trend = trends.pop(key)
            self.source.trends[key] = replace(trend, times=seconds, values=trend.values[entries], lines=lines)

    def _add_long(self, log: Trend, tags: "pd.Series[str]", clock: Clock) -> None:
        codes, spellings = pd.factorize(tags)
        merged, names = pd.factorize(np.array([tidy(name) for name in spellings], object))
        codes = merged[codes]

        def ordered(trend: Trend) -> tuple[Trend, NDArray[np.intp]]:
            entries, seconds = self._in_order(trend, np.isfinite(trend.values), clock)
            return replace(trend.take(entries), times=seconds), entries

        by_tag = (np.diff(log.times) * direction(log.times) < 0).sum() >= len(names) - 1
        if not by_tag:
            log, entries = ordered(log)
            codes = codes[entries]
        for key, code in self._find(list(names)).items():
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
        self._leave_out(lost, trend.lines, "no readable time")
        entries, seconds, folds = clock.in_order(trend.times[timed])
        self.source.clock = (
            "UTC" if clock.scale == "local" and self.request.settings.timezone else clock.scale
        )
        self.source.folds.add(folds)
        self.source.facts["time"] = (
            clock.describe()
            + (", newest first" if direction(trend.times) < 0 else "")
            + (", with the clock put back an hour" if folds else "")
        )
        return timed[entries], seconds

    def _leave_out(self, mask: Mask, lines: NDArray[np.integer], reason: str) -> None:
        self.source.left_out += LeftOut.where(mask, lines, reason, self.source.line)
