"""The operating region that a model has seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nnedge.archive import State
from nnedge.records import Array

MARGIN = 0.25  # of a region's width: how far past it a point is still familiar
FAR = 2 * MARGIN  # learning widens a region only for points past MARGIN, so some nearer ones were seen too


@dataclass(frozen=True)
class Region:
    """The rows that a model has seen: their extent along each input and along their principal axes."""

    centre: Array
    cloud: Array  # turns independent unit draws into rows like the history's
    axes: Array  # (inputs, 2 × inputs)
    extent: Array  # (2, axes): low and high

    @classmethod
    def of(cls, rows: Array, spreads: Array) -> Self:
        centre = rows.mean(axis=0)
        scaled = (rows - centre) / spreads
        variances, principal = np.linalg.eigh(scaled.T @ scaled / len(rows))
        cloud = (principal * np.sqrt(variances.clip(0))).T * spreads
        axes = np.hstack([np.eye(len(centre)), principal]) / spreads[:, None]
        return cls(centre, cloud, axes, np.zeros((2, axes.shape[1]))).including(rows)

    def state(self) -> State:
        return {"centre": self.centre, "cloud": self.cloud, "axes": self.axes, "extent": self.extent}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["centre"], state["cloud"], state["axes"], state["extent"])

    def including(self, rows: Array) -> Self:
        along = np.vstack([self.extent, (rows - self.centre) @ self.axes])
        return replace(self, extent=np.array([along.min(axis=0), along.max(axis=0)]))

    def holds(self, rows: Array) -> bool:
        middle, reach = self._familiar
        return all((abs(rows.dot(self.axes) - middle) <= reach).flat)

    @cached_property
    def _familiar(self) -> tuple[Array, Array]:
        """The middle of what is familiar along each axis, and how far it reaches to each side."""
        low, high = self.extent
        # The constant allows for the noise of an input that stood still in the history.
        return self.centre @ self.axes + (low + high) / 2, (0.5 + MARGIN) * (high - low) + 0.1

    def leaps(self, values: list[float], before: list[float]) -> list[bool]:
        """Which of a row's first inputs have gone far out of the region, by a step that is wider than it."""
        return [
            abs(value - last) > high - low and abs(2 * value - low - high) > (1 + 2 * FAR) * (high - low)
            for value, last, low, high in zip(values, before, *self.box.tolist(), strict=False)
        ]

    @cached_property
    def box(self) -> Array:
        """A row of each input's lowest value, and a row of its highest."""
        return self.centre + self.extent[:, : len(self.centre)] / self.axes.diagonal()

    def anywhere(self, count: int, random: np.random.Generator) -> Array:
        low, high = self.box
        return random.uniform(low, high, (count, len(low)))

    def typical(self, count: int, random: np.random.Generator) -> Array:
        rows: Array = self.centre + random.standard_normal((count, len(self.centre))) @ self.cloud
        return rows.clip(*self.box)
