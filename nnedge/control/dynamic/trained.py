"""What training gives an engine, and how the control thread uses it each period."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from operator import le
from typing import Self

import numpy as np

from nnedge.archive import State, pack
from nnedge.config import Plant
from nnedge.control.adapter import Adapter
from nnedge.control.dynamic.distillation import distil_policy
from nnedge.control.dynamic.estimator import miss_in_history
from nnedge.control.dynamic.horizon import Horizon
from nnedge.control.dynamic.inverse import Inverse
from nnedge.control.dynamic.learner import CAPACITY, INTAKE, Learner
from nnedge.control.dynamic.monitor import ModelMonitor
from nnedge.control.dynamic.pid import PidLaw
from nnedge.control.dynamic.regulator import Regulator
from nnedge.control.dynamic.scales import Scales
from nnedge.control.dynamic.target import SteadyTarget
from nnedge.control.dynamic.tuning import tune
from nnedge.control.dynamic.validation import familiar_region
from nnedge.models.dynamic import ProcessModel
from nnedge.records import Array, Decision, Recording, Sample, Situation

CATCH_UP = 500  # periods by which the learner may lag when it hands over
MAX_BRIDGED = 5  # missed rows that are filled in for the learner
CLOSING = 0.1  # of the gap that is left: what the second half of a forecast must still gain
JUMP_MARGIN = 1.2  # times a DV's largest change in the history, which its noise alone may pass


class Trained:
    """The first model fixes the scales and the PID. The regulator's model may have been learnt since."""

    def __init__(
        self,
        plant: Plant,
        scales: Scales,
        usual_miss: Array,
        dv_jumps: Array,
        regulator: Regulator,
        seed: int,
    ) -> None:
        self.scales, self.dv_jumps = scales, dv_jumps
        self._usual_miss, self.switches = usual_miss, 0
        self.pid = PidLaw(plant, plant.control.pid or tune(plant, scales), scales.rises[-1] / scales.stroke)
        self.learner = Learner(plant, scales, usual_miss, seed)
        self.adapter = Adapter(self.learner, regulator, self.learner.throttle, CAPACITY, INTAKE)
        self._monitor = ModelMonitor(scales, usual_miss)
        self._observed: Sample | None = None  # the newest
        self._recent: deque[Situation] = deque(maxlen=CATCH_UP)
        tags = [*plant.disturbances.values(), *plant.controlled.values()]
        self._least_margins = [0.01 * tag.span for tag in tags]
        self._tolerances = scales.tolerances(plant).tolist()
        self._target = SteadyTarget(plant, scales, usual_miss)
        self._use(regulator)
        self._has_goals = bool(plant.goals)
        self._short_for, self._patience = 0, scales.lookahead

    @classmethod
    def after_fit(cls, plant: Plant, model: ProcessModel, recording: Recording, seed: int) -> Self:
        scales = Scales(model)
        inverse = distil_policy(plant, model, scales, seed) if plant.control.law == "inverse" else None
        usual_miss = miss_in_history(model, scales, recording)
        changes = [np.diff(recording.disturbances[rows], axis=0) for rows in recording.stretches]
        dv_jumps = JUMP_MARGIN * abs(np.vstack(changes)).max(axis=0, initial=0)
        trained = cls(plant, scales, usual_miss, dv_jumps, Regulator(plant, model, scales, inverse), seed)
        trained.learner.episodes.add(model.aligned(recording))
        return trained

    @classmethod
    def from_state(cls, plant: Plant, state: State, seed: int) -> Self:
        first = ProcessModel.restore(state["first"])
        model = (
            first if pack(state["first"]) == pack(state["model"]) else ProcessModel.restore(state["model"])
        )
        scales, inverse = Scales(first), None
        if plant.control.law == "inverse":
            saved = state.get("inverse", {})
            current = saved.get("speed") == plant.control.speed
            inverse = (
                Inverse.from_state(plant, scales, saved)
                if current
                else distil_policy(plant, model, scales, seed)
            )
        # A model of the first release knows only the span that each DV covered.
        dv_jumps = state.get(
            "dv_jumps", np.ptp(first.seen, axis=0)[len(plant.manipulated) : len(first.centre)]
        )
        regulator = Regulator(plant, model, scales, inverse)
        trained = cls(plant, scales, state["usual_miss"], dv_jumps, regulator, seed)
        trained.learner.buffer.restore(state["buffer"])
        trained.learner.episodes.restore(state.get("episodes", {}))
        return trained

    def state(self) -> State:
        regulator = self.adapter.regulator
        return {
            "first": self.scales.model.state(),
            "usual_miss": self._usual_miss,
            "dv_jumps": self.dv_jumps,
            "model": regulator.model.state(),
            "buffer": self.learner.buffer.state(),
            "episodes": self.learner.episodes.state(),
            **({"inverse": regulator.law.state()} if isinstance(regulator.law, Inverse) else {}),
        }

    @property
    def falling_back(self) -> bool:
        return self._monitor.probation > 0

    def observe(self, sample: Sample) -> None:
        last, self._observed = self._observed, sample if sample.learnable else None
        self.learner.free = sample.ours and sample.learnable
        if sample.learnable:
            if last and 1 < sample.number - last.number <= MAX_BRIDGED + 1:
                for missed in self._between(last, sample):
                    self.adapter.offer(missed)
            self.adapter.offer(sample)

    def estimate(self, situation: Situation) -> Situation | None:
        """The situation with an estimate for each missing value. None until a whole one has been seen."""
        if (offered := self.adapter.regulator) is not self.regulator:
            offered.take_over(self.regulator, self._recent)
            self.switches += offered.model.parts is not self.regulator.model.parts  # new loads end no swing
            self._monitor.forgive()
            self._use(offered)
        self._recent.append(situation)
        self.learner.troubled = self.falling_back or situation.detuning > 0
        if self._observed and situation.number - self._observed.number > MAX_BRIDGED + 1:
            self.learner.free = False  # a sensor is out, so a test would be blind, and would teach nothing
        self.learner.in_batch = situation.preview is not None
        return self.regulator.follow(situation)

    def decide(self, aimed: Situation, read: Array, goals: Array, hold: float) -> Decision:
        """`read` are the CVs as measured, and `goals` what they should reach. A fallback has no moves yet."""
        regulator, law = self.regulator, self.regulator.law
        target, wanted = None, self._has_goals or aimed.held is not None
        if isinstance(law, Horizon) and (wanted or self._target.latest):
            if wanted:
                target = self._target.find(aimed, read, aimed.ours and not self.falling_back)
            self._target.latest = target
            law.steering.steer(target)
        moves = None if wanted and not target else regulator.move(aimed, hold)
        values = aimed.disturbances.tolist() + aimed.controlled.tolist()
        familiar = all(map(le, self._least, values)) and all(map(le, values, self._most))
        if moves is None:
            self._monitor.fail()
        if moves is None or not self._monitor.trusts(
            regulator.estimator.misses, read, goals, aimed.detuning > 0
        ):
            return Decision(aimed.applied, familiar=familiar, fallback=True)
        if isinstance(law, Inverse):
            return Decision(moves, familiar=familiar)
        forecast = law.forecast.copy()
        if target:
            reaches = target.lost is None
        else:  # a plan's far end is too coarse to follow a course, so there the plant itself must show it
            reaches = aimed.preview is not None or self._reaches(forecast, goals)
        return Decision(moves, forecast, reaches, familiar, steady=law.last.copy(), target=target)

    def _use(self, regulator: Regulator) -> None:
        """What either the history or the learner has seen is familiar."""
        self.regulator = regulator
        self._target.use(regulator.estimator)
        seen = np.vstack([self.scales.model.seen, regulator.model.seen])[:, -len(self._least_margins) :]
        self._least, self._most = familiar_region(seen, self._least_margins).tolist()

    def _between(self, last: Sample, next_: Sample) -> Iterator[Sample]:
        """Fill a few missed rows for the learner, to which every gap would hide the process's state."""
        later = [row for row in islice(reversed(self._recent), MAX_BRIDGED + 2) if row.number > last.number]
        unread = np.full(len(last.controlled), np.nan)
        for number in range(last.number + 1, next_.number):
            mvs = next((row.applied for row in reversed(later) if row.number > number), last.manipulated)
            yield Sample(number, unread, mvs, last.disturbances, last.setpoints)

    def _reaches(self, forecast: Array, setpoints: Array) -> bool:
        """A setpoint is out of reach when forecasts keep ending short of it, and are no longer closing in."""
        goals, ends = setpoints.tolist(), forecast[-1].tolist()
        for i, tolerance in enumerate(self._tolerances):
            gap = goals[i] - ends[i]
            if abs(gap) > tolerance and (ends[i] - forecast[len(forecast) // 2, i]) / gap < CLOSING:
                self._short_for += 1
                return self._short_for < self._patience
        self._short_for = 0
        return True
