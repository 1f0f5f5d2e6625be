"""Charts as plain data for `web/static/chart.js`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnedge.records import Array

BLUE, ORANGE, GREY, BLACK = "#1f6fb5", "#d9730d", "#b9c0c7", "#22282e"
BUCKETS = 500  # a long trace keeps the lowest and the highest point of each
GAP = 5  # usual steps between readings, past which a line is broken

Trace = dict[str, Any]


@dataclass
class Chart:
    tag: str
    caption: str
    axis: str  # what runs along it
    traces: list[Trace]
    marks: list[float] = field(default_factory=list)  # upright lines
    scale: list[float] | None = None  # of the upright axis, if it is shared


def line(x: ArrayLike, y: Array, name: str, colour: str, breaks: ArrayLike = (), **style: object) -> Trace:
    """The line is not drawn from a point before one of `breaks` to a point from it on, nor across a gap."""
    present = np.flatnonzero(np.isfinite(y))
    if len(steps := np.diff(present)):
        breaks = np.union1d(breaks, present[1:][steps > GAP * np.median(steps)])
    kept = present[_extremes(y[present])]
    cuts = np.unique(np.searchsorted(kept, breaks))
    if len(cuts) >= len(kept) / 10:  # hardly a line would be left
        cuts = cuts[:0]
    return {
        "x": _plain(np.insert(np.asarray(x, float)[kept], cuts, np.nan)),
        "y": _plain(np.insert(y[kept], cuts, np.nan)),
        "name": name,
        "colour": colour,
        **style,
    }


def dots(x: Array, y: Array, name: str) -> Trace:
    present = np.flatnonzero(np.isfinite(x + y))
    kept = present[np.union1d(_extremes(x[present]), _extremes(y[present]))]
    look = {"name": name, "colour": f"{BLUE}b0", "dots": True, "width": 4}
    return {"x": _plain(x[kept]), "y": _plain(y[kept]), **look}


def histogram(values: Array) -> Trace:
    varies = np.ptp(values) > 1e-9 * abs(values[0])
    counts, edges = np.histogram(values, 30) if varies else np.histogram(values[[0] * len(values)], 1)
    return {
        "x": _plain(edges),
        "y": _plain([*counts, 0]),
        "base": [0] * len(edges),
        "name": "",
        "colour": BLUE,
    }


def _extremes(values: Array) -> NDArray[np.intp]:
    """The places of the values to draw."""
    places = np.arange(len(values))
    if len(values) <= 2 * BUCKETS:
        return places
    size = -(-len(values) // BUCKETS)
    buckets = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    return np.unique(np.array([buckets.argmin(axis=1), buckets.argmax(axis=1)]) + places[::size])


def _plain(values: ArrayLike) -> list[float | None]:
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in np.asarray(values).tolist()]
