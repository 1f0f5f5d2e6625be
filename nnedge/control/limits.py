"""What a move may be: within its range, within `max_step` of the present one, and not against another."""

import numpy as np

from nnedge.config import Plant
from nnedge.records import Array, Flags

SHUT = 0.02  # of a range: a shut valve's position seldom reads exactly zero


class Limits:
    def __init__(self, plant: Plant) -> None:
        tags = plant.manipulated.values()
        self.low, self.high = plant.ranges(tags)
        self.bounds = plant.ranges(tags)  # a step test narrows them
        self.max_step = plant.max_steps
        self._rate_limited = bool(np.isfinite(self.max_step).any())
        self.safe = np.array([np.nan if tag.safe == "hold" else tag.safe for tag in tags])
        self.resting = np.where(np.isnan(self.safe), (self.low + self.high) / 2, self.safe)
        self._opposed = plant.opposed
        for pair in self._opposed:
            self.resting[list(pair)] = np.where(np.isnan(self.safe), self.low, self.safe)[list(pair)]

    def clip(self, moves: Array) -> Array:
        return _between(moves, self.low, self.high)

    def window(self, present: Array) -> tuple[Array, Array]:
        low, high = np.minimum(np.maximum(self.bounds, present - self.max_step), present + self.max_step)
        return low, high

    def apply(self, moves: Array, present: Array, held: Flags | None = None) -> Array:
        """An actuator that is `held` stays where it is, even outside its range."""
        low, high = self.window(present) if self._rate_limited else self.bounds
        if held is not None:
            low, high = np.where(held, present, [low, high])
        moves = _between(moves, low, high)
        for pair in self.binding_pairs(present, held):
            # The one that cannot shut yet, or else the one that is wanted further open, keeps the other shut.
            lesser = min(pair, key=lambda i: (self._opening(i, low), self._opening(i, moves)))
            moves[lesser] = low[lesser]
        return moves

    def binding_pairs(self, present: Array, held: Flags | None) -> list[tuple[int, int]]:
        """The opposed pairs, but for those with a valve that is out of service and as good as shut."""
        if held is None:
            return self._opposed
        return [p for p in self._opposed if not any(held[i] and self._opening(i, present) < SHUT for i in p)]

    def _opening(self, i: int, moves: Array) -> float:
        return float(max(moves[i] - self.low[i], 0) / (self.high[i] - self.low[i]))

    def parked(self, steady: Array | None) -> Array:
        """The safe values. An actuator that holds is left at its steady value, or else NaN."""
        return self.safe if steady is None else np.where(np.isnan(self.safe), self.clip(steady), self.safe)


def _between(values: Array, low: Array, high: Array) -> Array:
    within: Array = np.minimum(np.maximum(values, low), high)  # quicker than `clip` on a few values
    return within
