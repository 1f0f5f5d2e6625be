"""From history files to a recording, and an account of how they were understood."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nnedge.config import Plant, Tag
from nnedge.errors import InputError, nearest
from nnedge.history.alignment import Timeline
from nnedge.history.findings import FAULTS, LeftOut, Mask, Request, Source, Trend
from nnedge.history.merging import Trends, timelines
from nnedge.history.names import quoted, setpoint_columns, tag_columns
from nnedge.history.sources import read_sources
from nnedge.records import Array, Recording

Paths = Sequence[str | PathLike[str]]
_SAME_QUANTITY = ({"c", "f", "k"}, {"bar", "mbar", "pa", "kpa", "psi"})


@dataclass
class History:
    """A recording, and how its files were understood."""

    recording: Recording
    files: list[tuple[str, dict[str, str]]] = field(default_factory=list)  # each one's name and facts
    columns: dict[str, str] = field(default_factory=dict)  # the heading that each tag was read from
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def summary(self) -> str:
        stretches, lost = len(self.recording.starts), sum(group.rows for group in self.left_out)
        broken = f" in {stretches:,} stretches" if stretches > 1 else ""
        return f"{len(self.recording):,} rows{broken}, {f'{lost:,}' if lost else 'none'} left out"


@dataclass
class _Rows:
    """Aligned rows, before the bad ones are taken out."""

    values: dict[str, Array]
    places: NDArray[Any]  # times, or line numbers
    name: Callable[[float], str]
    after_gap: Mask


def read_recording(plant: Plant, paths: Paths, for_forecast: bool = False) -> Recording:
    return read_history(plant, paths, for_forecast).recording


def read_history(plant: Plant, paths: Paths, for_forecast: bool = False) -> History:
    with np.errstate(all="ignore"):  # bad cells are infinite until they are left out
        return _Reading(plant, paths, for_forecast).history()


class _Reading:
    def __init__(self, plant: Plant, paths: Paths, for_forecast: bool) -> None:
        if not paths:
            raise InputError("name at least one history file")
        self.plant, self.period, self.running = plant, plant.process.period, plant.history.running
        self.label = ", ".join(map(str, paths))
        self.columns, self.setpoints = tag_columns(plant), list(setpoint_columns(plant).values())
        self.tags: dict[str, Tag] = dict(zip(self.setpoints, plant.controlled.values(), strict=True))
        self.tags |= {self.columns[name]: tag for name, tag in plant.tags.items()}
        self.results = [self.columns[name] for name in plant.controlled]
        self.optional = self.results if for_forecast else []
        self.notes: list[str] = []
        wanted = (*self.tags, *filter(None, [self.running]))
        request = Request(plant.history, wanted, self.period, plant.process.kind == "static")
        self.sources = [source for path in paths for source in read_sources(Path(path), request)]
        self.left_out = [group for source in self.sources for group in source.left_out]
        self.found = {key: (t.heading, t.unit) for source in self.sources for key, t in source.trends.items()}
        self._check_columns()
        if for_forecast or not all(key in self.found for key in self.setpoints):
            self.setpoints = []
        self.keys = list(
            dict.fromkeys([*filter(None, [self.running]), *self.columns.values(), *self.setpoints])
        )

    def _check_columns(self) -> None:
        needed = dict.fromkeys(self.columns.values(), "In its table, write column = {}")
        for tag in self.plant.controlled.values():
            needed |= {tag.setpoint_column: "Write setpoint_column = {}"} if tag.setpoint_column else {}
        needed |= {self.running: "Under [history], write running = {}"} if self.running else {}
        names = [name for source in self.sources for name in source.names]
        unclaimed = set(names) - {heading for heading, _ in self.found.values()}
        problems = []
        for key, advice in needed.items():
            if key not in self.found and key not in self.optional:
                guess = nearest(key, unclaimed or names) or ""
                problems.append(
                    f"'{key}' heads no column of values. Is a heading missing to its left?"
                    if guess == key
                    else f"no column for '{key}'; the nearest is '{guess}'. "
                    f"{advice.format(quoted(guess))} if so"
                )
        for key, (heading, unit) in self.found.items():
            stated = self.tags[key].unit if key in self.tags else ""
            units = {re.sub(r"°|º|deg\.? ?", "", text.casefold()) for text in (unit, stated)}
            if len(units) > 1 and any(units <= family for family in _SAME_QUANTITY):
                problems.append(f"'{heading}' is in {unit}, but plant.toml says {stated}; make them agree")
        if not problems:
            problems = [
                f"{source.name} holds none of the tags" for source in self.sources if not source.trends
            ]
        if problems:
            raise InputError("\n".join(f"{self.label}: {problem}" for problem in problems))

    def history(self) -> History:
        blocks, breaks = [], []
        for rows in self._static() if self.plant.process.kind == "static" else self._dynamic():
            kept = self._good_rows(rows)
            breaks.append((np.diff(np.flatnonzero(kept), prepend=-2) > 1) | rows.after_gap[kept])
            blocks.append({key: rows.values.pop(key)[kept] for key in self.keys})
        if not sum(map(len, breaks)):
            reasons = "".join(f"\n  {g.reason} ({g.first_places(1)})" for g in self.left_out[:8])
            raise InputError(f"{self.label}: no row can be used{':' * bool(reasons)}{reasons}")

        def matrix(keys: list[str]) -> Array:
            values = np.empty((sum(map(len, breaks)), len(keys)))
            for index, key in enumerate(keys):
                np.concatenate([block[key] for block in blocks], out=values[:, index])
            return values

        plant = self.plant
        recording = Recording(
            matrix(self.results),
            matrix([self.columns[name] for name in plant.manipulated]),
            matrix([self.columns[name] for name in plant.disturbances]),
            tuple(np.flatnonzero(np.concatenate(breaks)).tolist()),
            matrix(self.setpoints) if self.setpoints else None,
        )
        headings = {name: self.found[key][0] for name, key in self.columns.items() if key in self.found}
        files = [(source.name, source.facts) for source in self.sources]
        return History(recording, files, headings, self.left_out, list(dict.fromkeys(self.notes)))

    def _good_rows(self, rows: _Rows) -> Mask:
        """Each bad row is reported once, for its first fault."""
        kept = np.ones(len(rows.places), bool)
        for key in self.keys:
            values = rows.values.setdefault(key, np.full(len(kept), np.nan))
            if key == self.running:
                low, high = np.nextafter(self.plant.history.running_above, np.inf), 1e300
                outside = f"the plant was not running, by '{key}'"
            else:
                low, high = self.tags[key].range
                outside = f"'{key}' is outside its range [{low:g}, {high:g}]"
            # A 32-bit reading of a limit such as 0.1 lands a hair outside it.
            hair = 0 if key == self.running else 2e-7 * max(abs(low), abs(high))
            good = (values >= low - hair) & (values <= high + hair)
            rows.values[key] = np.where(good, values.clip(low, high), np.nan)
            if key in self.optional or good.all():
                continue
            faults = {f"'{key}' has no value": np.isnan(values)}
            faults |= {reason.format(key): values == marker for marker, reason in FAULTS.items()}
            for reason, faulty in (faults | {outside: ~good}).items():
                groups = LeftOut.where(faulty & kept, rows.places, reason, rows.name)
                if groups and self.optional:
                    raise InputError(
                        f"{self.label}: a forecast needs every row: {reason} ({groups[0].first_places()})"
                    )
                self.left_out += groups
                kept &= ~faulty
        return kept

    def _dynamic(self) -> Iterator[_Rows]:
        for source in self.sources:
            if source.clock == "none":
                for key, trend in source.trends.items():
                    source.trends[key] = replace(
                        trend, times=np.arange(len(trend.values), dtype=float) * self.period
                    )
        linear = [key for key, tag in self.tags.items() if tag.interpolate]
        for trends, name in self._timelines(self.sources):
            timeline = self._timeline(trends)
            if timeline is None:
                continue
            step = timeline.step
            if 1.75 * self.period < step < np.inf and not linear and not timeline.is_held(timeline.busiest):
                raise InputError(
                    f"{self.label}: it has a row every {step:.4g} s, too few for period = {self.period:g}. "
                    f"Write period = {step:.4g}, or interpolate = true for the tags that change smoothly, "
                    "or, if its times are not seconds, time_unit under [history]"
                )
            times, after_gap, gaps = timeline.periods(self.period)
            if len(gaps):
                self.left_out.append(LeftOut("a gap: nothing was logged (see max_gap)", 0, gaps, name))
            if step < self.period / 1.02:
                self.notes.append(f"Logged every {step:.4g} s, and sampled every {self.period:g} s.")
            values = {key: timeline.sample(key, times, self.period, gaps, linear) for key in timeline.trends}
            self._add_results(values, trends, times)
            yield _Rows(values, times, name, after_gap)

    def _static(self) -> Iterator[_Rows]:
        whole = [
            s for s in self.sources if s.layout == "wide" and set(self.keys) <= {*s.trends, *self.optional}
        ]
        whole.sort(key=lambda source: np.nan_to_num(next(iter(source.trends.values())).times[0]))
        seen = np.empty(0, np.uint64)
        for source in whole:
            first = next(iter(source.trends.values()))
            values = {key: self._filled_down(key, trend) for key, trend in source.trends.items()}
            new = np.ones(len(first.times), bool)
            if len(whole) > 1 and not self.optional:
                rows = pd.DataFrame({key: values[key] for key in self.keys})
                marks = pd.util.hash_pandas_object(rows, index=False).to_numpy()
                new, seen = ~np.isin(marks, seen), np.append(seen, marks)
                self.left_out += LeftOut.where(
                    ~new, first.lines, "an earlier file has the same row", source.line
                )
            order = np.flatnonzero(new)
            if self.optional:
                order = np.argsort(first.lines)
            yield _Rows(
                {k: v[order] for k, v in values.items()}, first.lines[order], source.line, ~new[order]
            )
        rest = [source for source in self.sources if all(source is not other for other in whole)]
        for source in rest:
            if source.clock == "none" and source.trends:
                missing = next(key for key in self.keys if key not in {*source.trends, *self.optional})
                raise InputError(
                    f"{source.name}: no column for '{missing}', and no times to join the files by"
                )
        for trends, name in self._timelines(rest):
            if timeline := self._timeline(trends):
                clocks = [trends[key].times for key in self.results if key in timeline.trends]
                times = max(clocks, key=len, default=trends[timeline.busiest].times)
                values = {key: timeline.part_values(key, times) for key in timeline.trends}
                self._add_results(values, trends, times)
                yield _Rows(values, times, name, np.zeros(len(times), bool))

    def _filled_down(self, key: str, trend: Trend) -> Array:
        """A condition that is written only when it changes holds for the parts below it."""
        written = trend.values[~np.isnan(trend.values)]
        if key in self.results or 2 * len(written) > len(trend.values) or (np.diff(written) == 0).sum() > 1:
            return trend.values
        self.notes.append(f"'{key}' is written only when it changes, so it is held.")
        return np.array(pd.Series(trend.values).ffill(), np.float64)

    def _timelines(self, sources: list[Source]) -> list[tuple[Trends, Callable[[float], str]]]:
        spans = {key: self.tags[key].span if key in self.tags else 0 for key in self.found}
        return timelines(sources, spans, self.notes)

    def _timeline(self, trends: Trends) -> Timeline | None:
        inputs = {
            key: trend for key, trend in trends.items() if key in self.keys and key not in self.optional
        }
        if not any(len(trend.times) for trend in inputs.values()):
            return None
        sparse = any(source.layout != "wide" for source in self.sources)
        timeline = Timeline(inputs, sparse, self.plant.history.max_gap)
        if held := [f"'{key}'" for key in inputs if timeline.is_held(key) and not self._is_linear(key)]:
            self.notes.append(f"Logged on change, so each value is held until the next: {', '.join(held)}.")
        return timeline

    def _is_linear(self, key: str) -> bool:
        return key in self.tags and self.tags[key].interpolate

    def _add_results(self, values: dict[str, Array], trends: Trends, times: Array) -> None:
        """For a forecast, the controlled values as far as they go."""
        for key in self.optional:
            if key in trends and len(trends[key].times):
                shown = Timeline({key: trends[key]}, False, None).sample(
                    key, times, self.period, np.empty((0, 2))
                )
                values[key] = np.where(times < trends[key].times[-1] + self.period / 2, shown, np.nan)
