"""The moves of a step test."""

import numpy as np

from nnedge.records import Array

LEVELS = 5
SHORTEST_HOLD = 0.1  # of the settling time


class StepTest:
    """Each actuator steps between levels on its own clock, so that their effects can be told apart.

    Short holds show lags and dead time, and long ones the gain. With `settling` 1, every row is a new level.
    """

    def __init__(self, bounds: Array, settling: int, rows: int, seed: int = 0) -> None:
        self.bounds, self.rows, self.made = bounds, rows, 0
        self._settling = settling
        self._random = np.random.default_rng(seed)
        count = bounds.shape[1]
        self._moves = np.full(count, np.nan)  # NaN: stay at the present move
        self._left = np.full(count, max(1, settling // 4))
        self._unvisited: list[list[int]] = [[] for _ in range(count)]

    @property
    def done(self) -> bool:
        return self.made > self.rows  # one more step finishes the last row

    def next_moves(self) -> Array:
        for i in np.flatnonzero(self._left == 0):
            # Every part of the bounds gets a visit before any gets a second.
            self._unvisited[i] = self._unvisited[i] or self._random.permutation(LEVELS).tolist()
            share = (self._unvisited[i].pop() + self._random.random()) / LEVELS
            self._moves[i] = np.interp(share, (0, 1), self.bounds[:, i])
            self._left[i] = max(1, round(self._settling * self._random.uniform(SHORTEST_HOLD, 1)))
        self._left -= 1
        self.made += 1
        return self._moves.copy()
