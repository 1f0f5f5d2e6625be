"""The weight switch: when the learner's weights replace the regulator's, and when they must not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.static import inverse
from nnedge.control.static.stories import kinds_of_change
from nnedge.control.static.learner import WINDOW, Learner
from nnedge.control.static.regulator import Regulator
from nnedge.control.static.trim import Outlook
from nnedge.errors import InputError
from nnedge.models.static import inputs_of
from nnedge.models.static_fit import Fitted
from nnedge.records import Array, Event, Recording, Sample

WORTH_A_SWITCH = 0.1  # tolerances between the learner's predictions and the regulator's
STRENGTHS = (0.2, 5.0)  # of an actuator, beside the history's; a learner that leaves them has diverged
PROBES = 32
QUIET = WINDOW  # parts between two events of a kind


@dataclass(frozen=True)
class Snapshot:
    """What crosses from the learning thread to the control thread."""

    regulator: Regulator
    outlook: Outlook


class WeightSwitch:
    """The learning thread's half of the engine."""

    def __init__(
        self, plant: Plant, learner: Learner, snapshot: Snapshot, probes: Array, gains: Array
    ) -> None:
        self._plant, self.learner, self.snapshot = plant, learner, snapshot
        self._probes, self._gains = probes, gains
        self._announced = snapshot.regulator.predict(probes)  # as of the last event
        self._told = dict.fromkeys(("weight-switch", "wild-result", "learner-diverged"), -QUIET)
        self.taken = 0  # counts samples

    @classmethod
    def after_fit(cls, plant: Plant, fitted: Fitted, history: Recording, seed: int) -> Self:
        model, region, tolerances = fitted.model, fitted.region, fitted.tolerances
        rows = region.typical(PROBES, np.random.default_rng(seed))
        kinds = kinds_of_change(model, tolerances, rows)
        learner = Learner(
            plant, model, fitted.covariance, (fitted.noise / tolerances) ** 2, tolerances, kinds
        )
        network = None
        if plant.control.law == "inverse":
            aimed = replace(history, setpoints=np.tile(plant.setpoints, (len(history), 1)))
            network = inverse.new_inverse(plant, seed)
            network = inverse.taught(network, plant, model, region, tolerances, aimed, inverse.FIRST_EFFORT)
        outlook = Outlook(0, learner.noise, learner.doubt, 0.0)
        gains = model.gains(rows)[:, len(plant.disturbances) :]
        return cls(plant, learner, Snapshot(Regulator(plant, model, network, region), outlook), rows, gains)

    def learn(self, samples: list[Sample], taken: int) -> list[Event]:
        """Give the learner the samples that bring the count to `taken`."""
        self.taken = taken
        try:
            if not (taught := self.learner.learn(samples)):
                return []
            if self._is_sound():
                return [*self._wild_results(taught), *self._switch(taught)]
            # Two wild results may look like a broken plant, and the next ones put the story right.
            if self.learner.unsettled < WINDOW or taken - self.snapshot.outlook.explained < WINDOW:
                return []
        except (np.linalg.LinAlgError, InputError):  # a network refuses weights that are not finite
            pass
        return self._restart()

    def state(self) -> State:
        return {
            "learner": self.learner.state(),
            "regulator": self.snapshot.regulator.state(),
            "outlook": vars(self.snapshot.outlook),
            "probes": self._probes,
            "gains": self._gains,
            "announced": self._announced,
            "told": dict(self._told),
            "taken": self.taken,
        }

    @classmethod
    def from_state(cls, plant: Plant, state: State) -> Self:
        snapshot = Snapshot(Regulator.from_state(plant, state["regulator"]), Outlook(**state["outlook"]))
        switch = cls(
            plant, Learner.from_state(plant, state["learner"]), snapshot, state["probes"], state["gains"]
        )
        switch._announced, switch._told, switch.taken = (
            state["announced"],
            dict(state["told"]),
            state["taken"],
        )
        return switch

    def _is_sound(self) -> bool:
        """Whether each actuator still acts the way it did in the history, and not absurdly more or less."""
        learner, plant = self.learner, self._plant
        gains = learner.model.gains(learner.model.matching(self._probes))[:, len(plant.disturbances) :]
        then, now = (each / learner.tolerances[:, None] for each in (self._gains, gains))
        strengths = (then * now).sum(axis=0) / (then * then).sum(axis=0)
        return bool(
            ((STRENGTHS[0] < strengths) & (strengths < STRENGTHS[1])).all()
            and learner.model.effects.min() > 0
        )

    def _switch(self, taught: int) -> Iterator[Event]:
        learner, regulator = self.learner, self.snapshot.regulator
        newest = inputs_of(learner.buffer.newest(taught))
        rows = np.vstack([self._probes, newest])
        predicted = learner.model.predict(rows)
        apart = np.abs(predicted - regulator.predict(rows)) > WORTH_A_SWITCH * learner.tolerances
        if apart.any() or not regulator.region.holds(newest[-1]) or self._inverse_misses():
            region, network = regulator.region.including(newest), regulator.inverse
            if network:
                lesson = self._plant, learner.model, region, learner.tolerances, learner.buffer.newest()
                network = inverse.taught(network, *lesson, inverse.LATER_EFFORT)
            regulator = Regulator(self._plant, learner.model, network, region)
        # The newest result may be wild or the first of a change; the trim keeps it in mind.
        explained = self.taken - int(learner.story.wildness(learner.unsettled)[-1] > 0)
        self.snapshot = Snapshot(
            regulator,
            Outlook(
                explained,
                learner.noise + learner.story.new_noise(learner.unsettled)[-1],
                learner.doubt,
                learner.story.wander.size**2,
            ),
        )

        moved = (
            (predicted[:PROBES] - self._announced).mean(axis=0),
            np.abs(predicted[:PROBES] - self._announced),
        )
        if (moved[1].mean(axis=0) > learner.tolerances).any():
            shifts = ", ".join(
                f"{name} {shift:+.3g} {tag.unit}".rstrip()
                for (name, tag), shift in zip(self._plant.controlled.items(), moved[0], strict=True)
            )
            for event in self._event(
                "weight-switch",
                f"The plant has changed; the regulator took the learner's weights ({shifts} on average)",
            ):
                self._announced = predicted[:PROBES]
                yield event

    def _inverse_misses(self) -> bool:
        """Whether the inverse network would have missed a setpoint that the last part showed to be in reach."""
        learner, network = self.learner, self.snapshot.regulator.inverse
        last = learner.buffer.newest(1)
        if not network or last.setpoints is None:
            return False
        moves = network.predict(np.hstack([last.disturbances, last.setpoints]))
        rows = np.vstack([inputs_of(last), np.hstack([last.disturbances, moves])])
        made, missed = (np.abs(learner.model.predict(rows) - last.setpoints) / learner.tolerances).max(axis=1)
        return bool(made < 1 and missed > 3 * WORTH_A_SWITCH)

    def _wild_results(self, taught: int) -> list[Event]:
        """Told once two later results have not borne it out."""
        wild = self.learner.story.wildness(self.learner.unsettled)[-taught - 2 : -2]
        if not (wild > 4**2).any():
            return []
        return self._event("wild-result", "One result was far from its neighbours, and was not learnt from")

    def _restart(self) -> list[Event]:
        old, model = self.learner, self.snapshot.regulator.model
        noise = self.snapshot.outlook.noise
        self.learner = Learner(self._plant, model, np.diag(old.kinds[-1]), noise, old.tolerances, old.kinds)
        message = (
            "The learner diverged, and starts again from the regulator's weights. "
            "If this repeats, check the sensors and actuators, then train on a new history"
        )
        return self._event("learner-diverged", message, "warning")

    def _event(self, kind: str, message: str, level: Literal["info", "warning"] = "info") -> list[Event]:
        if self.taken - self._told[kind] < QUIET:
            return []
        self._told[kind] = self.taken
        return [Event(kind, message, level)]
