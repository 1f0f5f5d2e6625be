"""The engine for processes with memory."""

from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.dynamic.external_reset import ExternalReset
from nnedge.control.dynamic.inverse import Inverse
from nnedge.control.dynamic.neuron import Neuron
from nnedge.control.dynamic.pid import PidLaw
from nnedge.control.dynamic.teaching import MAX_TAGS
from nnedge.control.dynamic.trained import Trained
from nnedge.control.limits import Limits
from nnedge.errors import InputError
from nnedge.models.dynamic import identify
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP
from nnedge.records import Array, Decision, Event, Progress, Recording, Sample, Situation, Training


class DynamicEngine:
    def __init__(self, plant: Plant, seed: int = 0) -> None:
        self._plant, self._seed = plant, seed
        if plant.control.law == "inverse" and len(plant.tags) > MAX_TAGS:
            raise InputError(
                f'control.law: "inverse" takes up to {MAX_TAGS} tags on a dynamic process; use "predictive"'
            )
        self._limits = Limits(plant)
        self._reset = ExternalReset(plant)
        self._in_charge = True
        self._trained: Trained | None = None
        self._plain: PidLaw | Neuron | None = None  # a law that needs no model to choose a move
        if plant.control.law == "neuron":
            self._plain = Neuron(plant)
        elif plant.control.law == "pid" and plant.control.pid:
            self._plain = PidLaw(plant, plant.control.pid)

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
        model = self._trained.learner.regulator.model
        unknown = np.isnan(recording.controlled[list(recording.starts)]).any(axis=0) & model.integrating
        for name in compress(self._plant.controlled, unknown):
            raise InputError(
                f"{name} integrates, so its inputs do not say where it stands: give its reading in the "
                "first row, and in the first after each gap"
            )
        return model.forecast(recording)

    def observe(self, sample: Sample) -> None:
        self._in_charge = sample.ours
        if self._trained:
            self._trained.observe(sample)

    def decide(self, situation: Situation) -> Decision:
        origin = self._reset.origin(situation)
        if isinstance(self._plain, Neuron):  # it learns its gains with the actuator's lag in the loop
            decision = Decision(self._plain.move(situation, self._in_charge))
        elif self._plain:
            decision = Decision(self._plain.move(origin, self._in_charge))
        else:
            assert self._trained
            decision = self._trained.decide(situation, origin, self._in_charge)
        if decision.forecast is not None:
            return decision
        return replace(
            decision, moves=self._limits.clip(self._limits.apply(decision.moves, situation.applied))
        )

    def learn(self) -> list[Event]:
        if isinstance(self._plain, Neuron):
            self._plain.learn()
        return self._trained.learner.learn() if self._trained and not self._plain else []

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
        self._trained = trained
        if self._plant.control.law == "pid":
            self._plain = trained.pid

    def _inverse(self) -> Inverse:
        law = self._trained.learner.regulator.law if self._trained else None
        if not isinstance(law, Inverse):
            raise InputError(
                'on a dynamic process only law = "inverse" is one network: set it, and train again'
            )
        return law
