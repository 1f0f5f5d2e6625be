"""What training found out about the tags, beyond the model: the law and `forecast` must honour it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.records import Array


@dataclass(frozen=True)
class Roles:
    result_lags: tuple[int, ...]  # rows by which the history logged each result after its part
    still: NDArray[np.bool_]  # the actuators that the law leaves where they are
    stand_ins: Array  # the constant that replaces each disturbance which the actuators drive; else NaN

    def conditions(self, disturbances: Array) -> Array:
        """As the model is to see them."""
        return np.where(self._read, disturbances, self.stand_ins)

    @cached_property
    def _read(self) -> NDArray[np.bool_]:
        return np.isnan(self.stand_ins)

    def state(self) -> State:
        return {
            "result_lags": list(self.result_lags),
            "still": np.flatnonzero(self.still).tolist(),
            "stand_ins": self.stand_ins,
        }

    @classmethod
    def from_state(cls, plant: Plant, state: State) -> Self:
        """The first release stored none of this, and took every tag as it came."""
        return cls(
            tuple(map(int, state.get("result_lags", ()))),
            np.isin(np.arange(len(plant.manipulated)), state.get("still", [])),
            state.get("stand_ins", np.full(len(plant.disturbances), np.nan)),
        )
