"""A random, coupled, curved plant with any number of tags, for timing."""

import numpy as np

from nnedge.config import Plant
from nnedge.records import Array, Recording
from nnedge.sim.process import Rival


class Wide:
    """A `Process`. Every tag runs from 0 to 100, and the plant loses a tenth of its gain at once."""

    title, rival_name, steps = "A wide plant", "a fixed move", 0

    def __init__(self, kind: str, loops: int, loads: int, rows: int, law: str = "predictive") -> None:
        scale = {"range": [0, 100]}
        self.plant = Plant.model_validate(
            {
                "process": {"kind": kind, "period": 1.0},
                "controlled": {f"y{i}": scale | {"setpoint": 50, "tolerance": 0.5} for i in range(loops)},
                "manipulated": {f"u{i}": scale | {"safe": 50} for i in range(loops)},
                "disturbances": {f"d{i}": scale for i in range(loads)},
                "control": {"law": law},
            }
        )
        self._random = random = np.random.default_rng(0)
        self._by_move = np.eye(loops) + random.uniform(-0.2, 0.2, (loops, loops))
        self._by_load = random.uniform(-0.3, 0.3, (loops, loads)) / np.sqrt(loads)
        self._dynamic = kind == "dynamic"
        self._lags = random.uniform(5, 15, loops) if self._dynamic else np.ones(loops)
        self.setpoints, self.disturbances = np.full(loops, 50.0), np.full(loads, 50.0)
        self.truth = self.controlled = self._on_its_way = self.setpoints
        self._history = self._record(rows)
        self._by_move *= 0.9

    def history(self) -> Recording:
        return self._history

    def rival(self) -> Rival:
        return lambda *_: self.setpoints

    def advance(self, moves: Array) -> None:
        felt, self._on_its_way = self._on_its_way if self._dynamic else moves, moves
        push = self._by_move @ (felt - 50) + self._by_load @ (self.disturbances - 50)
        self.truth = self.truth + (50 + 40 * np.tanh(push / 50) - self.truth) / self._lags
        self.controlled = self._random.normal(self.truth, 0.05)
        self.disturbances = self._stepped(self.disturbances)

    def _stepped(self, values: Array) -> Array:
        changes = self._random.random(len(values)) < (0.03 if self._dynamic else 1)
        return np.where(changes, self._random.uniform(25, 75, len(values)), values)

    def _record(self, count: int) -> Recording:
        rows, moves = [], self.setpoints
        for _ in range(count):
            before, loads, moves = self.controlled, self.disturbances, self._stepped(moves)
            self.advance(moves)
            rows.append((before if self._dynamic else self.controlled, moves, loads))
        controlled, manipulated, disturbances = map(np.array, zip(*rows, strict=True))
        return Recording(controlled, manipulated, disturbances)
