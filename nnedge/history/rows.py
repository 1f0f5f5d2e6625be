"""From the trends of all files to rows that hold every tag: one for each control period, or for each part."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant, Tag
from nnedge.errors import InputError
from nnedge.history.alignment import LATE, Timeline, timetabled
from nnedge.history.merging import Trends, join_files
from nnedge.history.types import LeftOut, Mask, Namer, Source, Trend, filled_down, is_number, typical_step
from nnedge.records import Array


@dataclass
class Rows:
    """One run's rows, before the bad ones are taken out."""

    values: dict[str, Array]
    places: NDArray[Any]  # times, or line numbers
    name: Namer
    after_gap: Mask


@dataclass
class RowMaker:
    """Its keys are the names that were looked for in the files."""

    plant: Plant
    sources: list[Source]
    tags: dict[str, Tag]  # of every key but the `running` column
    keys: list[str]  # that a row holds
    results: list[str]
    optional: list[str]  # the results, when they are to be forecast
    notes: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    def periods(self) -> Iterator[Rows]:
        period = self.plant.process.period
        for source in self.sources:
            if source.clock == "none":
                for key, trend in source.trends.items():
                    source.trends[key] = replace(
                        trend, times=np.arange(len(trend.values), dtype=float) * period
                    )
        for timeline, trends, name in self._runs(self.sources):
            step, filled_in = timeline.step, timeline.linear or timeline.is_held(timeline.busiest)
            times, after_gap, gaps = timeline.periods(period)
            if LATE * period < step < np.inf and (not filled_in or after_gap.mean() > 0.9):
                raise InputError(
                    f"it has a row every {step:.5g} s, too few for period = {period:g}. "
                    f"Write period = {step:.5g}, or interpolate = true for the tags that change smoothly, "
                    "or, if its times are not seconds, time_unit under [history]"
                )
            if step < period / 1.02:
                self.notes.append(f"Logged every {step:.4g} s, and sampled every {period:g} s.")
            if len(gaps):
                self.left_out.append(LeftOut("a gap: nothing was logged (see max_gap)", 0, gaps, name))
            values = {key: timeline.sample(key, times, period, gaps) for key in timeline.trends}
            yield Rows(values | self._shown_results(trends, times), times, name, after_gap)

    def parts(self) -> Iterator[Rows]:
        needed = [key for key in self.keys if key not in self.optional]
        tables, logs = list[Source](), list[Source]()
        for source in self.sources:
            missing = [key for key in needed if key not in source.trends]
            if missing and source.clock == "none":
                raise InputError(
                    f"{source.name} has no column for '{missing[0]}', and no times to join it by"
                )
            (logs if missing or source.layout != "wide" else tables).append(source)
        yield from self._parts_by_row(tables)
        for timeline, trends, name in self._runs(logs):  # each result is a part
            results = [trends[key].times for key in self.results if key in timeline.trends]
            times = max(results, key=len, default=trends[timeline.busiest].times)
            values = self._paired(timeline, times)
            yield Rows(values | self._shown_results(trends, times), times, name, np.zeros(len(times), bool))

    def _paired(self, timeline: Timeline, times: Array) -> dict[str, Array]:
        """What is logged with a result, or just after it, may be that part's or the next one's."""
        values = {key: timeline.part_values(key, times) for key in timeline.trends}
        results = [key for key in self.results if key in values]
        if not results:
            return values
        early, soon = -2 * timeline.at_once, typical_step(times) / 4
        near = [key for key in values if key not in results and timeline.follows(key, times, early, soon)]
        late = [key for key in near if timeline.follows(key, times, timeline.at_once, soon)]
        whose, to_beat = "the next part's", _unexplained(values, results) / 2 if near else np.nan
        for owner, shift in (("that part's", soon), ("the next part's", early)):
            other = values | {key: timeline.part_values(key, times + shift) for key in near}
            if near and (misfit := _unexplained(other, results)) < to_beat:
                values, to_beat, late, whose = other, misfit, near, f"{owner}, which fits far better"
        if late:
            names = ", ".join(map(repr, late))
            self.notes.append(f"Logged with each result or just after it, and taken as {whose}: {names}.")
        return values

    def _parts_by_row(self, tables: list[Source]) -> Iterator[Rows]:
        seen: set[bytes] = set()
        for source in sorted(tables, key=lambda source: np.nan_to_num(source.first_trend.times[0])):
            lines = source.first_trend.lines
            values = {key: self._filled_down(key, trend) for key, trend in source.trends.items()}
            new = np.ones(len(lines), bool)
            if len(tables) > 1 and not self.optional:
                rows = [row.tobytes() for row in np.column_stack([values[key] for key in self.keys])]
                new = np.array([row not in seen for row in rows])
                seen.update(rows)
                self.left_out += LeftOut.where(~new, lines, "an earlier file has the same row", source.line)
            order = np.argsort(lines) if self.optional else np.flatnonzero(new)  # a forecast is in file order
            yield Rows({key: values[key][order] for key in values}, lines[order], source.line, ~new[order])

    def _filled_down(self, key: str, trend: Trend) -> Array:
        """A condition that is written only when it changes holds for the parts below it."""
        written = trend.values[~np.isnan(trend.values)]
        if key in self.results or 2 * len(written) > len(trend.values) or (np.diff(written) == 0).sum() > 1:
            return trend.values
        self.notes.append(f"'{key}' is written only when it changes, so it is held.")
        return filled_down(trend.values, ~np.isnan(trend.values))

    def _runs(self, sources: list[Source]) -> Iterator[tuple[Timeline, Trends, Namer]]:
        sparse = any(source.layout != "wide" for source in self.sources)
        linear = [key for key, tag in self.tags.items() if tag.interpolate]
        spans = {key: tag.span for key, tag in self.tags.items()}
        for trends, name in join_files(sources, spans, self.notes):
            inputs = {key: trends[key] for key in trends if key in self.keys and key not in self.optional}
            if any(len(trend.times) for trend in inputs.values()):
                timeline = Timeline(inputs, sparse, self.plant.history.max_gap, linear, self.results)
                self._note_held(timeline)
                yield timeline, trends, name

    def _note_held(self, timeline: Timeline) -> None:
        period, dynamic, held = self.plant.process.period, self.plant.process.kind == "dynamic", []
        for key, trend in timeline.trends.items():
            slow = dynamic and key not in self.results and timeline.rhythms[key].step > LATE * period
            sampled = key in self.results and timeline.is_held(key) and timetabled(trend.times, period).all()
            if (slow or timeline.is_held(key)) and not sampled and key not in timeline.linear:
                held.append(repr(key))
        if held:
            self.notes.append(f"Logged on change or slowly, so each value is held: {', '.join(held)}.")

    def _shown_results(self, trends: Trends, times: Array) -> dict[str, Array]:
        """For a forecast, the controlled values as far as they go."""
        period, values = self.plant.process.period, {}
        for key in self.optional:
            if key in trends and len(trends[key].times):
                timeline = Timeline({key: trends[key]}, results=[key])  # an empty cell was not measured
                shown = timeline.sample(key, times, period, np.empty((0, 2)))
                values[key] = np.where(times < trends[key].times[-1] + period / 2, shown, np.nan)
        return values


def _unexplained(values: dict[str, Array], results: list[str]) -> float:
    """The share of the results' variance that a linear fit on the other tags leaves."""
    table = np.column_stack([column[:10_000] for column in values.values()])
    table = table[is_number(table).all(axis=1)]
    if len(table) < 5 * len(values):  # chance could halve it
        return np.nan
    table = np.nan_to_num((table - table.mean(axis=0)) / table.std(axis=0), posinf=0, neginf=0)
    is_result = np.isin(list(values), results)
    causes, effects = table[:, ~is_result], table[:, is_result]
    misses = effects - causes @ np.linalg.lstsq(causes, effects, rcond=None)[0]
    return max(float(np.mean(misses**2)), 1e-12)  # rounding must not choose between two exact fits
