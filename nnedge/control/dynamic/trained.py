"""What training gives an engine, and how the control thread uses it each period."""

from collections import deque
from operator import le
from typing import Self

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.inverse import Inverse
from nnedge.control.dynamic.learner import Learner
from nnedge.control.dynamic.monitor import ModelMonitor
from nnedge.control.dynamic.pid import MAX_BRIDGED, PidLaw
from nnedge.control.dynamic.regulator import Regulator
from nnedge.control.dynamic.scales import Scales
from nnedge.control.dynamic.teaching import teach
from nnedge.control.dynamic.tuning import tune
from nnedge.models.dynamic import ProcessModel
from nnedge.records import Array, Decision, Recording, Sample, Situation

CATCH_UP = 500  # periods by which the learner may lag when it hands over, without a pause to refill
MARGIN = 0.15  # of each span: how far past the history the process still counts as familiar
CLOSING = 0.1  # of the gap that is left: what the second half of a forecast must still gain
TOLERANCE = 0.02  # of a span, for a tag that states none


class Trained:
    """The first model fixes the scales and the PID. The regulator's model may have been learnt since."""

    def __init__(
        self, plant: Plant, scales: Scales, usual_miss: Array, regulator: Regulator, seed: int
    ) -> None:
        self._first, self._usual_miss, self._regulator = scales.model, usual_miss, regulator
        self.pid = PidLaw(plant, plant.control.pid or tune(plant, scales))
        self.learner = Learner(plant, scales, usual_miss, regulator, seed)
        self._monitor = ModelMonitor(scales, usual_miss)
        self._observed = -1  # the number of the newest sample
        self._recent: deque[Situation] = deque(maxlen=CATCH_UP)
        seen = scales.model.seen[:, len(plant.manipulated) :]
        tags = [*plant.disturbances.values(), *plant.controlled.values()]
        margin = np.maximum(MARGIN * np.ptp(seen, axis=0), [0.01 * tag.span for tag in tags])
        self._least, self._most = (seen[0] - margin).tolist(), (seen[1] + margin).tolist()
        self._tolerances = [
            tag.tolerance or TOLERANCE * span
            for tag, span in zip(plant.controlled.values(), scales.span, strict=True)
        ]
        self._short_for, self._patience = 0, scales.lookahead

    @classmethod
    def after_fit(cls, plant: Plant, model: ProcessModel, recording: Recording, seed: int) -> Self:
        scales = Scales(model)
        inverse = teach(plant, model, scales, seed) if plant.control.law == "inverse" else None
        usual_miss = Estimator(model, scales, steady=True).replay(recording).mean(axis=0)
        return cls(plant, scales, usual_miss, Regulator(plant, model, scales, inverse), seed)

    @classmethod
    def from_state(cls, plant: Plant, state: State, seed: int) -> Self:
        first, model = ProcessModel.restore(state["first"]), ProcessModel.restore(state["model"])
        scales, inverse = Scales(first), None
        if plant.control.law == "inverse":
            saved = state.get("inverse", {})
            current = saved.get("speed") == plant.control.speed
            inverse = (
                Inverse.from_state(plant, scales, saved) if current else teach(plant, model, scales, seed)
            )
        trained = cls(plant, scales, state["usual_miss"], Regulator(plant, model, scales, inverse), seed)
        trained.learner.buffer.restore(state["buffer"])
        return trained

    def state(self) -> State:
        regulator = self.learner.regulator
        return {
            "first": self._first.state(),
            "usual_miss": self._usual_miss,
            "model": regulator.model.state(),
            "buffer": self.learner.buffer.state(),
            **({"inverse": regulator.law.state()} if isinstance(regulator.law, Inverse) else {}),
        }

    def observe(self, sample: Sample) -> None:
        self.learner.queue.append(sample)
        self._observed = sample.number

    def decide(self, situation: Situation, origin: Situation, in_charge: bool) -> Decision:
        """`origin` is `ExternalReset`'s. Only a decision with a forecast is sure to be within the limits."""
        if (offered := self.learner.regulator) is not self._regulator:
            offered.take_over(self._regulator, self._recent)
            self._regulator = offered
            self._monitor.forgive()
        if self._recent and 1 < situation.number - self._recent[-1].number <= MAX_BRIDGED + 1:
            self._bridge(self._recent[-1], situation)
        self._recent.append(situation)
        regulator = self._regulator
        regulator.follow(situation)
        moves = regulator.law.move(origin)
        values = situation.disturbances.tolist() + situation.controlled.tolist()
        familiar = all(map(le, self._least, values)) and all(map(le, values, self._most))
        if regulator.refilling:
            return Decision(situation.applied, familiar=familiar, fallback=self._monitor.probation > 0)
        if moves is None:
            self._monitor.fail()
        elif self._monitor.trusts(regulator.estimator.misses, regulator.estimator.swing):
            self.pid.restart()
            if (forecast := regulator.law.forecast) is None:
                return Decision(moves, familiar=familiar)
            return Decision(moves, forecast.copy(), self._reaches(forecast, situation), familiar)
        if in_charge:
            self.pid.calm(situation)
        return Decision(self.pid.move(origin, in_charge), familiar=familiar, fallback=True)

    def _bridge(self, last: Situation, now: Situation) -> None:
        """Fill a few missed rows for the learner, to which every gap would hide the process's state."""
        slope = (now.controlled - last.controlled) / (now.number - last.number)
        for number in range(max(last.number, self._observed + 1), now.number):
            readings = last.controlled + (number - last.number) * slope
            self.observe(Sample(number, readings, now.applied, last.disturbances, last.setpoints))

    def _reaches(self, forecast: Array, situation: Situation) -> bool:
        """A setpoint is out of reach when forecasts keep ending short of it, and are no longer closing in."""
        goals, ends = situation.setpoints.tolist(), forecast[-1].tolist()
        for i, tolerance in enumerate(self._tolerances):
            gap = goals[i] - ends[i]
            if abs(gap) > tolerance and (ends[i] - forecast[len(forecast) // 2, i]) / gap < CLOSING:
                self._short_for += 1
                return self._short_for < self._patience
        self._short_for = 0
        return True
