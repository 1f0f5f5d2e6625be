"""Stored steps, thinned to what a screen can show without losing a spike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.store.journal import Rows

BUCKETS = 700
GAP = 20  # times the usual spacing: no line is drawn across a longer pause


def thinned(plant: Plant, parts: Sequence[Rows]) -> dict[str, Any]:
    """Past two rows a bucket, each bucket gives its lowest and its highest value."""
    times = np.concatenate([rows["time"] for rows in parts])
    size = -(-len(times) // BUCKETS)
    starts = np.arange(0, len(times), size) if size > 2 else None
    if starts is not None:
        times = np.column_stack([times[starts], times[np.append(starts[1:], len(times)) - 1]]).ravel()
    spacing = np.diff(times)
    usual = np.quantile(spacing, 0.75) if len(spacing) else 0
    gaps = np.flatnonzero((spacing > GAP * max(usual, plant.process.period)) | (spacing < 0)) + 1

    def series(field: str, names: Sequence[str]) -> dict[str, list[float | None]]:
        found = {}
        for i, name in enumerate(names):
            values = np.concatenate([rows[field][:, i] for rows in parts])
            if starts is not None:
                values = np.column_stack([end.reduceat(values, starts) for end in (np.fmin, np.fmax)]).ravel()
            found[name] = _listed(np.insert(values, gaps, np.nan))
        return found

    fields = {"controlled": plant.controlled, "setpoints": plant.controlled}
    drawn = {field: series(field, list(names)) for field, names in fields.items()}
    drawn |= {field: series(field, list(plant.manipulated)) for field in ("manipulated", "moves")}
    return {"time": np.insert(times, gaps, times[gaps]).tolist(), **drawn}


def _listed(values: NDArray[np.floating]) -> list[float | None]:
    return [float(f"{value:.7g}") if abs(value) < np.inf else None for value in values.tolist()]
