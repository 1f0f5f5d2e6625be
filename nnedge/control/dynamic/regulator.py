"""The regulator: one model, its estimator, and the law that inverts it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from nnedge.config import Plant
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.horizon import Horizon
from nnedge.control.dynamic.inverse import Inverse
from nnedge.control.dynamic.scales import Scales
from nnedge.control.limits import Limits
from nnedge.models.dynamic import ProcessModel
from nnedge.records import Array, Recording, Situation, filled, finite

LONGEST_GAP = 5  # settling times and dead times, after which nothing is left of the past
MOST_PREDICTED = 2000  # periods in one step, whatever the process
JUST_MOVED = 0.25  # of the dead time: how long ago a move that was made before the start is taken to be


class Regulator:
    """The estimator predicts every period, and corrects with whatever readings are good.

    The learner builds one and hands it over. From then on it reads only what never changes.
    """

    def __init__(self, plant: Plant, model: ProcessModel, first: Scales, inverse: Inverse | None) -> None:
        """An inverse law was taught on the `first` model's scales. A horizon takes its own model's."""
        self.model, scales = model, first if inverse or model is first.model else Scales(model)
        self.estimator = Estimator(model, scales, steady=inverse is not None)  # that law corrects no gain
        self.law = inverse or Horizon(plant, self.estimator, scales)
        self.number: int | None = None  # the row that the estimate is of
        self._scales, self._limits, moves = scales, Limits(plant), len(plant.manipulated)
        self._longest_gap = min(LONGEST_GAP * int(scales.settling.max() + scales.dead_time), MOST_PREDICTED)
        self._required = np.array([tag.required for tag in plant.controlled.values()])
        self._holding = False  # some MV is out of service
        self._gains = model.gains()[:, :moves]
        self._mvs, self._dvs = np.split(self.estimator.row, [moves])
        self._position = self._mvs.copy()

    def warm_up(self, recording: Recording, number: int) -> None:
        """Follow these samples, which end with the row `number`."""
        self.estimator.replay(recording)
        self.number = number

    def take_over(self, old: Self, recent: Sequence[Situation]) -> None:
        """Catch up on the rows that have passed since the learner last showed it one."""
        if old.number is None or self.number is None or old.number < self.number:
            self.number = None  # the old one was not running, so there is nothing to go on from
            return
        for situation in recent:
            if situation.number > self.number:
                self.follow(situation)
        self.law.memory[:] = old.law.memory

    def follow(self, situation: Situation) -> Situation | None:
        """Bring the estimate up to this row. Returns the row, with missing values estimated."""
        estimator, mvs, dvs = self.estimator, self._mvs, self._dvs
        complete = finite(situation.controlled) and finite(situation.disturbances)
        position = situation.applied if situation.position is None else situation.position
        if not finite(position):
            position = filled(position, situation.applied)
        passed = 0 if self.number is None else situation.number - self.number
        if 0 < passed <= self._longest_gap and finite(estimator.output):
            if passed > 1:
                self._bridge(passed - 1, situation, position)
            mvs[...] = position
            estimator.advance()
            dvs[...] = situation.disturbances if complete else filled(situation.disturbances, dvs)
        elif finite(situation.controlled[self._required]) and finite(situation.disturbances):
            self._start(situation, position)
        else:
            self.number = None
            return None
        self.number, self._position = situation.number, position
        estimator.correct(situation.controlled)
        if position is not situation.applied:
            mvs[...] = situation.applied  # the law plans from the command, even if the valve lags it
        if complete:
            return situation
        return replace(
            situation, controlled=filled(situation.controlled, estimator.output), disturbances=dvs.copy()
        )

    def move(self, situation: Situation, hold: float) -> Array | None:
        """The move to make, if it will stand for `hold` periods. None if the solver failed."""
        law, held = self.law, situation.held
        if isinstance(law, Horizon) and (self._holding or held is not None):
            self._holding = held is not None
            law.hold(held, self._limits.binding_pairs(self.estimator.row, held))
        moves = law.move(situation)
        if moves is None or round(hold) < 2:
            return moves
        if isinstance(law, Inverse):
            return situation.applied + (moves - situation.applied) / hold
        # The plan's mean over the time until the next move has been written.
        periods = np.arange(round(2 * hold))
        return np.array([np.interp(periods, law.times, column).mean() for column in law.plan.T])

    def still_to_do(self, situation: Situation) -> float:
        """The share of the errors that moves already made will not remove: 1 if the process is at rest."""
        toward = situation.errors() / self._scales.span**2 @ self._gains
        memory, pushes = self.law.memory.copy(), []
        for setpoints in situation.controlled, situation.setpoints:
            moves = self.law.move(replace(situation, setpoints=setpoints, preview=None))
            pushes.append(0.0 if moves is None else float(toward @ (moves - situation.applied)))
            self.law.memory[:] = memory
        to_stay, to_arrive = pushes
        if to_arrive < 0:
            return 0.0
        return 1.0 if to_stay >= 0 else to_arrive / (to_arrive - to_stay)

    def _bridge(self, periods: int, situation: Situation, position: Array) -> None:
        """Predict through periods that had no step. A move that was written late acts late."""
        for period in range(periods):
            self._mvs[:] = self._position if period < situation.latency else position
            self.estimator.advance()
            if isinstance(self.law, Inverse):  # its memory needs every period
                self.law.move(Situation(0, self.estimator.output, self._dvs, self._mvs, situation.setpoints))

    def _start(self, situation: Situation, position: Array) -> None:
        """With no past, the process is taken to rest under a load, unless the MVs show a short, large move.

        They do if they stand where this law would have just put them, from rest with no load.
        """
        estimator, model, mvs = self.estimator, self.model, self._mvs
        estimator.row[:] = np.r_[position, situation.disturbances]
        if isinstance(self.law, Horizon) and finite(situation.controlled) and situation.held is None:
            unloaded = model.centre[: len(mvs)]
            if not model.integrating.any():
                load = situation.controlled - model.settled(estimator.row)
                unloaded = position + np.linalg.pinv(self._gains) @ load
            mvs[:] = unloaded = self._limits.clip(unloaded)
            estimator.start(situation.controlled)
            self.law.start(before := replace(situation, applied=unloaded))
            first, mvs[:] = self.law.move(before), position
            if first is not None:
                left, whole = np.linalg.norm((first - [position, unloaded]) / self._scales.stroke, axis=1)
                if left < whole / 2:
                    for _ in range(1 + int(JUST_MOVED * self._scales.dead_time)):
                        estimator.advance()
                    return
        estimator.start(situation.controlled)
        self.law.start(situation)
