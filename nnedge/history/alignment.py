"""Putting trends on common rows: one for each control period, or one for each part."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nnedge.errors import InputError
from nnedge.history.clocks import typical_step
from nnedge.history.findings import Mask, Trend
from nnedge.records import Array

MAX_VALUES = 50_000_000
_LATE = 1.75  # a step this many times the usual one has lost a row; less is jitter


@dataclass(frozen=True)
class Rhythm:
    """How a tag was logged."""

    step: float
    regular: bool  # most steps are alike
    scanned: bool  # it was logged even when it had not changed, so a silence is a loss

    @classmethod
    def of(cls, trend: Trend) -> "Rhythm":
        step = typical_step(trend.times)
        usual = np.diff(trend.times) < _LATE * step
        regular = len(usual) > 0 and usual.mean() >= 0.8
        repeats = (usual & (trend.values[1:] == trend.values[:-1]) & np.isfinite(trend.values[1:])).sum()
        return cls(step or np.inf, bool(regular), bool(regular and repeats >= max(3, len(usual) / 50)))


class Timeline:
    """The trends of one run, and what their rhythms say about holding a value."""

    def __init__(self, trends: dict[str, Trend], sparse: bool, max_gap: float | None) -> None:
        """`sparse` says that the layout gives each tag its own times."""
        self.trends, self.max_gap = trends, max_gap
        self.rhythms = {key: Rhythm.of(trend) for key, trend in trends.items()}
        self.busiest = max(trends, key=lambda key: len(trends[key].times))
        self.step = self.rhythms[self.busiest].step
        unscanned = [trends[key].times for key, rhythm in self.rhythms.items() if not rhythm.scanned]
        self.on_change = any(
            len(times) < 2 or (np.diff(times) > _LATE * self.step).mean() >= 0.2 for times in unscanned
        ) or (sparse and len(unscanned) == len(trends) and len(set(map(len, unscanned))) > 1)

    def is_held(self, key: str) -> bool:
        rhythm = self.rhythms[key]
        return not rhythm.scanned and (self.on_change or not rhythm.regular)

    def periods(self, period: float) -> tuple[Array, Mask, Array]:
        """The time of each row, whether it follows a gap, and the two ends of each gap."""
        all_times = (trend.times for trend in self.trends.values())
        logged = reduce(lambda a, b: a if np.array_equal(a, b) else np.union1d(a, b), all_times)
        # An export opens with each tag's last value from before it, however old.
        logged = logged[logged >= self.trends[self.busiest].times[0]]
        silences = np.diff(logged)
        scans = logged[np.append(True, silences > 0.35 * self.step)]
        if any(map(self.is_held, self.trends)) and len(scans) > 1:
            # Quiet spells come in all lengths, while an outage stands apart from them.
            longest = 5 * np.quantile(np.diff(scans), 0.9, method="lower")
            for _ in range(2):
                longest = max(longest, 3 * silences[silences <= longest].max())
        else:
            longest = _LATE * self.step
        breaks = np.flatnonzero(silences > (self.max_gap or max(longest, 1.25 * period)))
        gaps = np.column_stack([logged[breaks], logged[breaks + 1]])
        firsts, lasts = np.append(logged[0], gaps[:, 1]), np.append(gaps[:, 0], logged[-1])

        in_step = abs(self.step / period - 1) < 0.02 and len(scans) >= len(self.trends[self.busiest].times)
        steps = np.diff(scans) / period
        if in_step and (steps > 0.55).all() and (steps > _LATE).sum() == len(gaps):
            # The logger's own scans are the rows, so that a slow drift neither repeats nor drops one.
            return scans, np.append(True, steps > _LATE), gaps
        counts = np.floor((lasts - firsts + min(self.step, period) / 4) / period) + 1
        if counts.sum() * len(self.trends) > MAX_VALUES:
            raise InputError(
                f"at a period of {period:g} s, that is {counts.sum():,.0f} rows of {len(self.trends)} tags, "
                f"past the limit of {MAX_VALUES:,} values. Use a longer period or a shorter history"
            )
        rows = counts.astype(int)
        places = np.arange(rows.sum()) - np.repeat(rows.cumsum() - rows, rows)
        return np.repeat(firsts, rows) + places * period, places == 0, gaps

    def sample(
        self, key: str, rows: Array, period: float, gaps: Array, linear: Collection[str] = ()
    ) -> Array:
        """A tag's value at each row; NaN where it is not known."""
        trend, rhythm, held = self.trends[key], self.rhythms[key], self.is_held(key)
        if np.array_equal(trend.times, rows):
            return trend.values
        if not len(trend.times):
            return np.full(len(rows), np.nan)
        slack = min(self.step, period) * (0.25 if held else 0.499)
        entries = np.searchsorted(trend.times, rows + slack, side="right") - 1
        overshoots = trend.times[entries] - rows > np.abs(trend.times[entries.clip(1) - 1] - rows)
        entries -= overshoots & (entries > 0)
        since, following = trend.times[entries], np.append(trend.times, np.inf)[entries + 1]
        ends = np.concatenate([[-np.inf], gaps[:, 1] - slack, [np.inf]])
        stretch = np.searchsorted(ends, rows, side="right")
        known = (entries >= 0) & (since >= ends[stretch - 1])
        if not held:
            longest = self.max_gap or max(_LATE * rhythm.step, 1.25 * period)
            known &= (following - since <= longest) | (rows - since < rhythm.step - slack)
        values = trend.values[entries]
        if key in linear:
            later = np.append(trend.values, np.nan)[entries + 1]
            between = known & (following < ends[stretch]) & (np.abs(values) + np.abs(later) < 1e300)
            share = ((rows - since) / (following - since)).clip(0)
            values[between] += share[between] * (later[between] - values[between])
        return np.where(known, values, np.nan)

    def part_values(self, key: str, parts: Array) -> Array:
        """A tag's value for each part, given the times of the results."""
        trend = self.trends[key]
        if not len(trend.times):
            return np.full(len(parts), np.nan)
        entries = np.searchsorted(trend.times, parts + min(self.step / 4, 1), side="right") - 1
        fresh = np.diff(entries, prepend=-1) > 0
        each_part = not self.on_change and fresh.mean() >= 0.8  # then a missing entry is a loss
        return np.where(fresh if each_part else entries >= 0, trend.values[entries], np.nan)
