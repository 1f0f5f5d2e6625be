"""The rows of a recording that a fit works on."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnedge.models.dynamic.data import Indices
from nnedge.records import Array, Recording

SHORTEST_STRETCH, LONGEST_STRETCH = 20, 20_000
MAX_ROWS, MAX_STRETCHES = 60_000, 200
AT_REST = 8  # still rows at the head of a recording that show the process to be at rest


def liveliest(recording: Recording) -> list[Indices]:
    """Stretches long enough to learn from. Of a very long history, those where the actuators move most."""
    pieces = [
        piece
        for rows in recording.stretches
        if (count := rows.stop - rows.start) >= SHORTEST_STRETCH
        for piece in np.array_split(np.arange(rows.start, rows.stop), -(-count // LONGEST_STRETCH))
    ]
    spans = np.ptp(recording.manipulated, axis=0)
    pieces.sort(key=lambda rows: -len(rows) * np.sum(recording.manipulated[rows].std(axis=0) / spans))
    within = np.cumsum([len(rows) for rows in pieces[:MAX_STRETCHES]]) <= MAX_ROWS
    return sorted(pieces[: np.count_nonzero(within)], key=lambda rows: int(rows[0]))


def taken(recording: Recording, stretches: list[Indices]) -> Recording:
    rows, starts = np.concatenate(stretches), np.cumsum([0, *map(len, stretches[:-1])])
    setpoints = None if recording.setpoints is None else recording.setpoints[rows]
    tags = recording.controlled[rows], recording.manipulated[rows], recording.disturbances[rows]
    return Recording(*tags, tuple(starts.tolist()), setpoints)


def without_spikes(recording: Recording) -> tuple[Recording, int]:
    """Replace lone readings far outside the range of all the others. Also says how many there were."""
    tags = np.hstack([recording.controlled, recording.disturbances])
    smooth: Array = np.median(
        sliding_window_view(np.pad(tags, ((2, 2), (0, 0)), "reflect"), 5, axis=0), axis=2
    )
    outside = np.maximum(smooth.min(axis=0) - tags, tags - smooth.max(axis=0))
    usual_change = np.quantile(np.abs(np.diff(tags, axis=0)), 0.9, axis=0)
    spikes = outside > np.maximum(0.25 * np.ptp(smooth, axis=0), 5 * usual_change)
    controlled, disturbances = np.hsplit(np.where(spikes, smooth, tags), [recording.controlled.shape[1]])
    return replace(recording, controlled=controlled, disturbances=disturbances), int(spikes.sum())


def rest_before(recording: Recording) -> Indices:
    """Rows to put in front of a test that begins at rest, so that no fit explains it as a slow drift."""
    count = recording.stretches[0].stop
    inputs = np.hstack([recording.manipulated, recording.disturbances])[:count]
    still = int(np.argmax(np.any(np.abs(inputs - inputs[0]) > 0.02 * np.ptp(inputs, axis=0), axis=1)))
    if AT_REST <= still < count // 4:
        readings = recording.controlled[:still]
        if np.all(np.ptp(readings, axis=0) < 0.02 * np.ptp(recording.controlled, axis=0)):
            slopes = np.polyfit(np.arange(still), readings, 1)[0]
            if np.all(np.abs(slopes) * count < 0.5 * np.ptp(recording.controlled, axis=0)):
                return np.arange(count // 4 - still) % still
    return np.arange(0)
