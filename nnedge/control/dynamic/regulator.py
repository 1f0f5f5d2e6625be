"""The regulator: one model, its estimator, and the law that inverts it."""

from collections.abc import Sequence
from math import isfinite
from typing import Self

from nnedge.config import Plant
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.horizon import Horizon
from nnedge.control.dynamic.inverse import Inverse
from nnedge.control.dynamic.pid import MAX_BRIDGED
from nnedge.control.dynamic.scales import Scales
from nnedge.models.dynamic import ProcessModel
from nnedge.records import Recording, Situation


class Regulator:
    """The learner builds one and hands it over. From then on it reads only what never changes."""

    def __init__(self, plant: Plant, model: ProcessModel, scales: Scales, inverse: Inverse | None) -> None:
        self.model = model
        self.estimator = Estimator(model, scales, steady=inverse is not None)  # that law corrects no gain
        self.law = inverse or Horizon(plant, self.estimator, scales)
        self.number: int | None = None  # the row whose readings the estimator has seen
        self.refilling = 0  # periods before it may move
        self._refill, self._moves = scales.refill, len(plant.manipulated)

    def warm_up(self, recording: Recording, number: int) -> None:
        """Follow these samples, which end with the row `number`."""
        self.estimator.replay(recording)
        self.number, self.refilling = number, max(self._refill - len(recording) + recording.starts[-1], 0)

    def take_over(self, old: Self, recent: Sequence[Situation]) -> None:
        """Catch up on the rows that have passed since the learner last showed it one."""
        if old.number is None or self.number is None or old.number < self.number:
            self.number = None  # the old one was not running, so there is nothing to go on from
            return
        for situation in recent:
            if situation.number > self.number:
                self.follow(situation)
        self.law.memory[:] = old.law.memory

    def follow(self, situation: Situation) -> None:
        """Bring the estimate up to this row."""
        estimator, row = self.estimator, self.estimator.row
        passed = 0 if self.number is None else situation.number - self.number
        self.number = situation.number
        row[: self._moves] = situation.applied if situation.position is None else situation.position
        if 0 < passed <= MAX_BRIDGED + 1 and isfinite(sum(estimator.output.tolist())):
            for _ in range(passed):
                estimator.advance()
            row[self._moves :] = situation.disturbances
            self.refilling = max(self.refilling - 1, 0)
        else:
            row[self._moves :] = situation.disturbances
            estimator.start(situation.controlled)
            self.law.start(situation)
            self.refilling = self._refill
        estimator.correct(situation.controlled)
        row[: self._moves] = situation.applied  # the law plans from the command, even if the valve lags it
