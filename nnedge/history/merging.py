"""Joining several files, and settling entries that share a time."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from nnedge.errors import InputError
from nnedge.history.alignment import LATE
from nnedge.history.parse.clock import direction
from nnedge.history.types import CONFLICT, NOT_A_NUMBER, Namer, Source, Trend, is_number, typical_step

Trends = dict[str, Trend]


def join_files(
    sources: list[Source], spans: dict[str, float], notes: list[str]
) -> list[tuple[Trends, Namer]]:
    """Files that tell the same time join into one run. Separate runs stay apart.

    Two values of a tag agree if they are within a thousandth of its span.
    """
    dated = [source for source in sources if source.clock in ("local", "UTC")]
    put_back = {count for source in dated for count in source.put_back}
    if len({source.clock for source in dated}) > 1 or len(put_back) > 1:
        raise InputError(
            "the tags or files keep different clocks. "
            'In plant.toml, under [history], say where it was, such as timezone = "Europe/Berlin"'
        )
    runs: list[tuple[Trends, Namer]] = []
    for clock in ("local", "UTC", "elapsed", "none"):
        alike = [source for source in sources if source.clock == clock and source.trends]
        files = [
            {key: _spread(_told_once(source, key, spans, notes), notes) for key in source.trends}
            for source in alike
        ]
        if clock in ("elapsed", "none") and not all(_agree(a, b, spans) for a, b in combinations(files, 2)):
            runs += [(_join([file], spans), source.time) for file, source in zip(files, alike, strict=True)]
        elif files:
            runs.append((_join(files, spans), alike[0].time))
    return runs


def _agree(first: Trends, second: Trends, spans: dict[str, float]) -> bool:
    """Whether two files tell the same story where their times overlap."""
    for key in first.keys() & second.keys():
        a, b = first[key], second[key]
        if not (len(a.times) and len(b.times)) or a.times[0] > b.times[-1] or b.times[0] > a.times[-1]:
            continue
        a, b = a.take(is_number(a.values)), b.take(is_number(b.values))
        if len(a.times):
            differences = np.abs(np.interp(b.times, a.times, a.values, np.nan, np.nan) - b.values)
            if 10 * (differences > spans.get(key, 0) / 1000).sum() > np.isfinite(differences).sum():
                return False
    return True


def _told_once(source: Source, key: str, spans: dict[str, float], notes: list[str]) -> Trend:
    """A clock that was set back gives two stretches the same times. Sorted, they would pass for one."""
    trend = source.trends[key]
    rising = np.diff(trend.lines) > 0
    if rising.all() or not rising.any():
        return trend
    logged = np.argsort(trend.lines)
    logged = logged[:: direction(trend.times[logged])]
    times, step = trend.times[logged], typical_step(trend.times[logged])
    backs = np.flatnonzero(np.diff(times) < 0) + 1
    if 20 * len(backs) > len(times):  # the file is in no order
        return trend
    reached, values, kept = np.maximum.accumulate(times), trend.values.copy(), np.ones(len(times), bool)
    for back in backs:
        start = max(0, int(np.searchsorted(reached, times[back], "right")) - 1)
        end = int(np.searchsorted(reached, times[back - 1], "right"))
        # After entries that only came late, or that correct others, the times jump back to the present.
        if not back < end < len(times) or times[end] - times[end - 1] > LATE * step:
            continue
        first, second = logged[start:back], logged[back:end]
        if not _agree({key: trend.take(first)}, {key: trend.take(second)}, spans):
            values[first], kept[second] = CONFLICT, False
            notes.append(f"The clock was set back at {source.time(times[back - 1])}.")
    return replace(trend, values=values).take(kept)


def _spread(trend: Trend, notes: list[str]) -> Trend:
    """Space out rows whose times were cut to whole seconds or, as Excel saves them, to whole minutes."""
    steps = np.diff(trend.times)
    if 3 * (steps == 0).sum() < len(steps):
        return trend
    ticks, firsts, counts = np.unique(trend.times, return_index=True, return_counts=True)
    tick = np.median(np.diff(ticks)) if len(ticks) > 1 else 0
    if tick not in (1, 60) or not np.diff(trend.values)[steps == 0].any():
        return trend
    usual = np.median(counts[1:-1]) if len(counts) > 2 else counts.max()
    slots = np.where(counts >= usual - 1, counts, usual)
    # The first tick, and one after a gap, may have begun before the log did.
    late = (np.diff(ticks, prepend=-np.inf) > tick) * (slots - counts)
    places = np.arange(len(trend.times)) - np.repeat(firsts - late, counts)
    notes.append(f"The times are cut to {tick:g} s, so rows that share one were spaced evenly.")
    return replace(trend, times=trend.times + places * tick / np.repeat(slots, counts))


def _join(files: list[Trends], spans: dict[str, float]) -> Trends:
    joined = {}
    for key in dict.fromkeys(key for file in files for key in file):
        trend, *more = (file[key] for file in files if key in file)
        if more:
            parts = zip(*((part.times, part.values, part.lines) for part in (trend, *more)), strict=True)
            trend = Trend(trend.heading, trend.unit, *map(np.concatenate, parts))
            trend = trend.take(np.argsort(trend.times, kind="stable"))
        empty, words = np.isnan(trend.values), trend.values == NOT_A_NUMBER
        apart = np.diff(np.flatnonzero(~words & ~empty)) if 3 * words.sum() > len(words) else np.empty(0)
        if len(apart) > 8 and apart.min() > 1 and (apart == apart.min()).mean() > 0.9:
            empty |= words  # such as the nulls with which a dashboard pads a slow tag
        joined[key] = _without_repeats(trend.take(~empty) if empty.any() else trend, spans.get(key, 0))
    return joined


def _without_repeats(trend: Trend, span: float) -> Trend:
    """A lone second entry corrects the first. A run of them is two stories, and neither is believed."""
    repeats = np.append(False, np.diff(trend.times) < 1e-6)[: len(trend.times)]
    if not repeats.any():
        return trend
    firsts, sound = np.flatnonzero(~repeats), is_number(trend.values)
    readings = np.where(sound, trend.values, np.nan)
    differ = np.pad(np.fmax.reduceat(readings, firsts) - np.fmin.reduceat(readings, firsts) > span / 1000, 1)
    lasts = np.maximum(firsts, np.maximum.reduceat(np.arange(len(sound)) * sound, firsts))
    in_a_run = differ[:-2] | differ[2:] | (np.diff(firsts, append=len(sound)) > 10)
    values = np.where(differ[1:-1] & in_a_run, CONFLICT, trend.values[lasts])
    return replace(trend.take(firsts), values=values)
