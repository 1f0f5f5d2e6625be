"""What a move may be: within its range, within `max_step` of the present one, and not against another."""

from math import inf, nan

import numpy as np

from nnedge.config import Plant
from nnedge.records import Array, Flags, clipped, filled

AT_STOP = 0.005  # of a range
SHUT = 0.02  # of a range: a shut valve's position seldom reads exactly zero


class Limits:
    def __init__(self, plant: Plant) -> None:
        tags = plant.manipulated.values()
        self.low, self.high = plant.ranges(tags)
        self.bounds = plant.ranges(tags)  # a step test narrows them
        self.max_step = plant.max_steps
        self._steps: list[float] = self.max_step.tolist()
        self.stops = stops_of(plant)
        self.safe = np.array([np.nan if tag.safe == "hold" else tag.safe for tag in tags])
        self.resting = filled(self.safe, (self.low + self.high) / 2)
        self._opposed = plant.opposed
        for pair in self._opposed:
            self.resting[list(pair)] = filled(self.safe, self.low)[list(pair)]

    def clip(self, moves: Array) -> Array:
        return clipped(moves, self.low, self.high)

    def window(self, present: Array) -> tuple[Array, Array]:
        """The lowest and the highest move that can follow `present`."""
        low, high = np.array(self._window(present.tolist()))
        return low, high

    def apply(self, moves: Array, present: Array, held: Flags | None = None) -> Array:
        """An actuator that is `held` stays where it is, even outside its range."""
        wanted, (low, high) = moves.tolist(), self._window(present.tolist())
        for i, move in enumerate(wanted):
            if held is not None and held[i]:
                low[i] = high[i] = present.item(i)
            wanted[i] = _between(move, low[i], high[i])
        for pair in self.binding_pairs(present, held):
            # The one that cannot shut yet, or else the one that is wanted further open, keeps the other shut.
            lesser = min(pair, key=lambda i: (self._opening(i, low[i]), self._opening(i, wanted[i])))
            wanted[lesser] = low[lesser]
        return np.array(wanted)

    def _window(self, present: list[float]) -> tuple[list[float], list[float]]:
        low, high = self.bounds.tolist()
        for i, step in enumerate(self._steps):
            if step < inf:
                least, most = present[i] - step, present[i] + step
                low[i], high[i] = _between(low[i], least, most), _between(high[i], least, most)
        return low, high

    def binding_pairs(self, present: Array, held: Flags | None) -> list[tuple[int, int]]:
        """The opposed pairs, but for those with a valve that is out of service and as good as shut."""
        if held is None:
            return self._opposed
        return [
            p for p in self._opposed if not any(held[i] and self._opening(i, present[i]) < SHUT for i in p)
        ]

    def _opening(self, i: int, move: float) -> float:
        return float(max(move - self.low[i], 0) / (self.high[i] - self.low[i]))

    def parked(self, steady: Array | None) -> Array:
        """The safe values. An actuator that holds is left at its steady value, or else NaN."""
        return self.safe if steady is None else filled(self.safe, self.clip(steady))


def stops_of(plant: Plant) -> list[tuple[float, float]]:
    """Per MV, the positions beyond which it counts as at the end of its range."""
    tags = plant.manipulated.values()
    return [(tag.range[0] + AT_STOP * tag.span, tag.range[1] - AT_STOP * tag.span) for tag in tags]


def _between(value: float, low: float, high: float) -> float:
    """NaN if the value or its bounds are: nothing can be said to be within an unknown step."""
    if low <= value <= high:
        return value
    return low if value < low else high if value > high else nan
