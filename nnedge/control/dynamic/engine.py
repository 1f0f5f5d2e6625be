"""The engine for processes with memory."""

from itertools import compress
from math import ceil, inf

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.config.pulses import pulsed
from nnedge.control.dynamic.distillation import MAX_TAGS
from nnedge.control.dynamic.excitation import Tester
from nnedge.control.dynamic.external_reset import ExternalReset
from nnedge.control.dynamic.inverse import Inverse
from nnedge.control.dynamic.neuron import FIRST_INTEGRAL_TIME, Neuron
from nnedge.control.dynamic.pid import PidLaw
from nnedge.control.dynamic.ramps import Ramps
from nnedge.control.dynamic.reference import Reference
from nnedge.control.dynamic.ripple import Ripple
from nnedge.control.dynamic.scales import Scales
from nnedge.control.dynamic.trained import Trained
from nnedge.control.guards.detuning import FALLBACK
from nnedge.control.limits import Limits
from nnedge.errors import InputError
from nnedge.models.dynamic import identify
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP
from nnedge.records import (
    Array,
    Decision,
    Event,
    Progress,
    Recording,
    Sample,
    Situation,
    Training,
    filled,
    finite,
    lagged,
)

HOLD_RATE, PUNCTUAL = 0.2, 1.01  # per step; and the periods between steps below which none counts as late
RELAXING = 0.3  # of the way to the steady move, for each step after the first that has no reading
DAMPING = 2  # dead times, beside half a lag, over which a detuned law spreads each move


class DynamicEngine:
    """`Situation.detuning` damps a model's law up to 1, then passes to its PID, and beyond 2 halves that."""

    def __init__(self, plant: Plant, seed: int = 0) -> None:
        self._plant, self._seed = plant, seed
        if plant.control.law == "inverse" and len(plant.tags) > MAX_TAGS:
            raise InputError(
                f'control.law: "inverse" takes up to {MAX_TAGS} tags on a dynamic process; use "predictive"'
            )
        self._limits, self._predictive = Limits(plant), plant.control.law == "predictive"
        self._reset, self._tester = ExternalReset(plant), Tester(plant)
        self._trained: Trained | None = None
        self._ripple: Ripple | None = None
        self._plain: PidLaw | Neuron | None = None  # a law that needs no model to choose a move
        if plant.control.law == "neuron":
            self._plain = Neuron(plant)
        elif plant.control.law == "pid" and plant.control.pid:
            self._plain = PidLaw(plant, plant.control.pid)
        self._number = self._blind_for = 0
        self._detuning = 0.0
        self._hold = 1.0  # periods that a move usually stands: more than one if the scans are late
        self._steady: list[float] = []  # the MVs through the process's lag, which is a PI's integral
        times = [loop.integral_time / plant.process.period for loop in plant.control.pid.values()]
        acting = [i for i, name in enumerate(plant.manipulated) if name in plant.control.pid or not times]
        self._set_pace(acting, 0, max(times, default=FIRST_INTEGRAL_TIME))

    @property
    def ready(self) -> bool:
        return bool(self._trained or self._plain)

    @property
    def regulator_network(self) -> MLP | FixedMLP:
        """The inverse law's network: from the tags and setpoints to the gains of csrc/core/nn_inverse.h."""
        return self._inverse().network

    @property
    def inverse_params(self) -> NDArray[np.int32]:
        """The `params` of csrc/core/nn_inverse.h that go with that network."""
        return self._inverse().params

    def fit(self, recording: Recording, progress: Progress) -> Training:
        model, training = identify(self._plant, recording, self._seed, lambda done: progress(0.9 * done))
        self._use(Trained.after_fit(self._plant, model, recording, self._seed))
        progress(1.0)
        return training

    def forecast(self, recording: Recording) -> Array:
        if not self._trained:
            raise InputError("the controller has no model yet: train it first")
        model = self._trained.adapter.regulator.model
        unread = [np.isnan(recording.controlled[rows]).all(axis=0) for rows in recording.stretches]
        unknown = np.any(unread, axis=0) & model.integrating
        for name in compress(self._plant.controlled, unknown):
            raise InputError(
                f"{name} integrates, so its inputs do not say where it stands: give its reading in the "
                "first rows, and again after each gap"
            )
        return model.forecast(recording)

    @property
    def dv_jumps(self) -> list[float]:
        if self._trained and not self._plain:
            return [float(jump) for jump in self._trained.dv_jumps]
        return [inf] * len(self._plant.disturbances)

    @property
    def steepness(self) -> Array:
        if not self._trained:
            return np.zeros((len(self._plant.controlled), len(self._plant.manipulated)))
        scales = self._trained.scales
        return np.asarray(
            abs(np.diff(scales.local_rises, axis=1, prepend=0)).max(axis=(0, 1)) / scales.stroke
        )

    def observe(self, sample: Sample) -> None:
        if self._trained and not self._plain:
            self._trained.observe(sample)
        elif isinstance(self._plain, Neuron):
            self._plain.learning = sample.learnable

    def decide(self, situation: Situation) -> Decision:
        if self._plain:
            return self._without_model(situation, self._plain)
        trained = self._trained
        assert trained
        hidden = self._tester.hidden(trained.learner.test, situation, trained.learner.free)
        decision = self._with_model(hidden or situation, trained)
        decision.weights = trained.switches
        if hidden:
            decision.moves, decision.events = self._tester.added(decision.moves), self._tester.events()
            return self._limited(decision, situation)
        return decision

    def _without_model(self, situation: Situation, law: PidLaw | Neuron) -> Decision:
        periods = self._count(situation)
        if calmed := self._calmed(situation, law):
            return calmed
        if situation.transfer:
            self._reference.start(situation)
            law.restart()
        aimed = self._aimed(situation, periods, None)
        if not isinstance(law, Neuron):  # which learns its gains with the actuator's lag in the loop
            self._reset.take_back(aimed)
        return self._limited(Decision(self._feed_back(law, aimed, ceil(situation.detuning))), situation)

    def _with_model(self, situation: Situation, trained: Trained) -> Decision:
        periods = self._count(situation)
        if (known := trained.estimate(situation)) is None:
            return Decision(situation.applied, steady=np.array(self._steady))
        halvings = ceil(situation.detuning) - FALLBACK  # of the PID's gain; negative until it takes over
        if calmed := self._calmed(situation, trained.pid):
            calmed.fallback = halvings >= 0
            return calmed
        if situation.transfer:
            trusted = halvings < 0 and not trained.falling_back
            self._reference.start(known, trained.regulator.still_to_do(known) if trusted else 1.0)
            trained.pid.restart()
        plans = self._predictive and not trained.falling_back
        aimed = self._aimed(known, periods, trained.scales if plans and not situation.detuning else None)
        if self._ripple and plans:
            self._ripple.add(aimed)
        self._reset.take_back(aimed)

        goals = situation.setpoints if self._reference.saturated_for else aimed.setpoints
        decision = trained.decide(aimed, situation.controlled, goals, self._hold)
        if decision.fallback or halvings >= 0:
            aimed.controlled = situation.controlled  # the PID takes no estimate for a reading
            moves = self._feed_back(trained.pid, aimed, max(halvings, 0))
            return self._limited(Decision(moves, familiar=decision.familiar, fallback=True), situation)
        trained.pid.restart()
        decision.estimates = known.controlled
        # On a course the horizon has raised its own prices, since a damped move could turn no corner.
        if situation.detuning and not (plans and aimed.preview is not None):
            decision.moves = self._detuned(decision, situation)
        elif plans and self._hold == 1:
            return decision  # the solver kept the limits
        return self._limited(decision, situation)

    def _count(self, situation: Situation) -> int:
        """The periods since the last step. From them follow the usual interval and the MVs' steady values."""
        periods, self._number = situation.number - self._number, situation.number
        applied = situation.applied.tolist()
        if not self._steady or periods < 1:
            self._steady, periods = applied, 1
        elif periods > self._longest:
            periods = self._longest
        lagged(self._steady, applied, periods / self._integral_time)
        if periods != self._hold and not situation.transfer:  # the time since a stop is no late scan
            hold = self._hold + HOLD_RATE * (periods - self._hold)
            self._hold = hold if hold >= PUNCTUAL else 1.0
        return periods

    def _calmed(self, situation: Situation, feedback: PidLaw | Neuron) -> Decision | None:
        """The steady moves, if the law has just been detuned: it must not inherit the peak of a swing."""
        swung, self._detuning = situation.detuning > self._detuning, situation.detuning
        if not swung:
            return None
        feedback.restart()
        at_safe = situation.applied == self._limits.safe  # no guard moves an MV away from there
        return self._limited(Decision(np.where(at_safe, situation.applied, self._steady)), situation)

    def _aimed(self, situation: Situation, periods: int, scales: Scales | None) -> Situation:
        """A copy, with the reference trajectory in place of the setpoints."""
        aimed = situation.copy()
        self._ramps.carry_on(aimed)
        self._reference.shape(aimed, periods)
        self._ramps.lead(aimed, aimed.ours and not self._reference.saturated_for, scales)
        return aimed

    def _detuned(self, decision: Decision, situation: Situation) -> Array:
        """At the most, only the plan's steady value is kept, and approached slowly."""
        step = decision.moves - situation.applied
        calm = self._damping * (step / 4 if decision.steady is None else decision.steady - situation.applied)
        kept: float = (self._damping / 10) ** situation.detuning
        return situation.applied + calm + kept * (step - calm)

    def _feed_back(self, law: PidLaw | Neuron, situation: Situation, halvings: int) -> Array:
        """A law with no model has no plan, so a loop with no reading relaxes toward its steady move."""
        moves = law.move(situation, halvings)
        if finite(moves):
            self._blind_for = 0
            return moves
        share, self._blind_for = RELAXING if self._blind_for else 0, self._blind_for + 1
        return filled(moves, lagged(situation.applied.tolist(), self._steady, share))

    def _limited(self, decision: Decision, situation: Situation) -> Decision:
        decision.moves = self._limits.clip(self._limits.apply(decision.moves, situation.applied))
        if decision.steady is None:
            decision.steady = np.array(self._steady)
        return decision

    def learn(self) -> list[Event]:
        if isinstance(self._plain, Neuron):
            self._plain.learn()
        return self._trained.adapter.learn() if self._trained and not self._plain else []

    def state(self) -> State:
        state = {"trained": self._trained.state()} if self._trained else {}
        if isinstance(self._plain, Neuron):
            state["neuron"] = self._plain.state()
        return {"kind": "dynamic", **state}

    def restore(self, state: State) -> None:
        if "trained" in state:
            self._use(Trained.from_state(self._plant, state["trained"], self._seed))
        if "neuron" in state and isinstance(self._plain, Neuron):
            self._plain.restore(state["neuron"])

    def _use(self, trained: Trained) -> None:
        self._trained, scales = trained, trained.scales
        self._ripple = Ripple(self._plant, scales) if pulsed(self._plant).any() else None
        acting = np.flatnonzero(scales.rises[-1].any(axis=0)).tolist()
        self._set_pace(acting, scales.dead_time, scales.settling.max() - scales.dead_time)
        if self._plant.control.law == "pid":
            self._plain = trained.pid

    def _set_pace(self, acting: list[int], delay: float, lag: float) -> None:
        lag = max(float(lag), 1)
        self._integral_time = lag + 2 * delay
        self._longest = round(3 * lag + delay)  # periods that a gap may count for
        self._reference = Reference(self._limits, acting, delay, lag)
        self._ramps = Ramps(self._plant, delay + lag)
        self._damping = 1 / (3 + DAMPING * delay + lag / 2)

    def _inverse(self) -> Inverse:
        law = self._trained.adapter.regulator.law if self._trained else None
        if not isinstance(law, Inverse):
            raise InputError(
                'on a dynamic process only law = "inverse" is one network: set it, and train again'
            )
        return law
