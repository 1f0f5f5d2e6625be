"""The sample buffer: the newest samples, where each new one replaces the oldest."""

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.records import Array, Recording, Sample, stretch_starts


class SampleBuffer:
    """Owned by the learner, so it needs no lock."""

    def __init__(self, plant: Plant, capacity: int) -> None:
        results = len(plant.controlled)
        self._edges = np.cumsum([1, results, len(plant.manipulated), len(plant.disturbances)])
        self._rows = np.zeros((capacity, self._edges[-1] + results))
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._rows))

    def add(self, sample: Sample) -> None:
        row = ((sample.number,), sample.controlled, sample.manipulated, sample.disturbances, sample.setpoints)
        np.concatenate(row, out=self._rows[self._added % len(self._rows)])
        self._added += 1

    def newest(self, count: int | None = None) -> Recording:
        """A copy of the last `count` samples, or of all, oldest first."""
        numbers, controlled, manipulated, disturbances, setpoints = np.hsplit(self._last(count), self._edges)
        return Recording(controlled, manipulated, disturbances, stretch_starts(numbers[:, 0]), setpoints)

    def state(self) -> State:
        return {"rows": self._last(None)}

    def restore(self, state: State) -> None:
        rows = state["rows"][-len(self._rows) :]
        self._rows[: len(rows)] = rows
        self._added = len(rows)

    def _last(self, count: int | None) -> Array:
        count = len(self) if count is None else min(count, len(self))
        return self._rows.take(np.arange(self._added - count, self._added), axis=0, mode="wrap")
