"""What an operator hears of the learner: each thing that matters once, and not once a part."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from nnedge.config import Plant
from nnedge.records import Array, Event

QUIET = 40  # parts between two events of a kind


@dataclass
class News:
    predicted: Array  # for the probes, as of the last weight switch that was told
    told: dict[str, int] = field(default_factory=dict)  # at which part each kind was last told

    def of_switch(self, part: int, plant: Plant, predicted: Array, tolerances: Array) -> list[Event]:
        """Small switches are told together, once they add up to a tolerance."""
        moved = predicted - self.predicted
        if (np.abs(moved).mean(axis=0) <= tolerances).all():
            return []
        shifts = ", ".join(
            f"{name} by {shift:+.3g} {tag.unit}".rstrip()
            for (name, tag), shift in zip(plant.controlled.items(), moved.mean(axis=0), strict=True)
        )
        message = f"The regulator took the learner's weights: the plant has moved {shifts}, on average"
        if events := self._tell(part, "weight-switch", message):
            self.predicted = predicted
        return events

    def of_wild_result(self, part: int) -> list[Event]:
        return self._tell(part, "wild-result", "A result was far from the others, and was not learnt from")

    def of_divergence(self, part: int) -> list[Event]:
        message = (
            "The learner diverged, and starts again from the regulator's weights. "
            "If this repeats, check the sensors and actuators, then train on a new history"
        )
        return self._tell(part, "learner-diverged", message, "warning")

    def _tell(
        self, part: int, kind: str, message: str, level: Literal["info", "warning"] = "info"
    ) -> list[Event]:
        if part - self.told.get(kind, -QUIET) < QUIET:
            return []
        self.told = self.told | {kind: part}
        return [Event(kind, message, level)]
