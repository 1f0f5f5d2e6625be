"""The weight switch: when the learner's weights replace the regulator's, and when they must not."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.static import inverse
from nnedge.control.static.bookmark import Bookmark
from nnedge.control.static.learner import Learner
from nnedge.control.static.news import News
from nnedge.control.static.regulator import Regulator
from nnedge.control.static.stories import kinds_of_change
from nnedge.control.static.trim import Outlook
from nnedge.errors import InputError
from nnedge.models.static import Fitted, Region, inputs_of
from nnedge.records import Array, Event, Sample

WORTH_A_SWITCH = 0.1  # tolerances between the learner's predictions and the regulator's
STRENGTHS = (0.2, 5.0)  # of an actuator, beside the history's; a learner that leaves them has diverged
PROBES = 32


@dataclass(frozen=True)
class Snapshot:
    """What crosses from the learning thread to the control thread."""

    regulator: Regulator
    outlook: Outlook


@dataclass
class WeightSwitch:
    """The learning thread's half of the engine."""

    plant: Plant
    learner: Learner
    snapshot: Snapshot
    probes: Array  # typical rows, on which networks are compared
    gains: Array  # of the actuators, in the history
    news: News
    bookmark: Bookmark
    taken: int = 0  # counts samples

    @classmethod
    def after_fit(cls, plant: Plant, fitted: Fitted, seed: int) -> Self:
        model, region, tolerances = fitted.model, fitted.region, fitted.tolerances
        probes = region.typical(PROBES, np.random.default_rng(seed))
        noise, kinds = (fitted.noise / tolerances) ** 2, kinds_of_change(model, tolerances, probes)
        learner = Learner(plant, model, fitted.covariance, noise, tolerances, kinds)
        network = None
        if plant.control.law == "inverse":
            aimed = plant.setpoints[None]
            network = inverse.new_inverse(plant, seed)
            network = inverse.taught(network, plant, model, region, tolerances, aimed, inverse.FIRST_EFFORT)
        outlook = Outlook(0, learner.noise, np.zeros_like(noise), 0.0)
        snapshot = Snapshot(Regulator(plant, model, network, region), outlook)
        gains = model.gains(probes)[:, len(plant.disturbances) :]
        news, bookmark = News(model.predict(probes)), Bookmark(learner.copy(), region, 0)
        return cls(plant, learner, snapshot, probes, gains, news, bookmark)

    def learn(self, samples: list[Sample], taken: int) -> list[Event]:
        """Give the learner the samples that bring the count to `taken`."""
        learner, before, self.taken = self.learner, self.learner.model, taken
        region = self.snapshot.regulator.region
        try:
            if not (taught := learner.learn(samples)):
                return []
            if self.bookmark.beats(before, learner.buffer.newest(2)):
                learner, region = self.bookmark.learner.copy(), self.bookmark.region
                self.learner, taught = learner, learner.learn(samples[-1:], may_rest=False)
            if self._is_sound():
                return self._switch(taught, region)
            # Two wild results may look like a broken plant, until the next ones put the story right.
            if min(learner.unsettled, taken - self.snapshot.outlook.explained) < learner.window:
                return []
        except (np.linalg.LinAlgError, InputError):  # a network refuses weights that are not finite
            pass
        model, noise = self.snapshot.regulator.model, self.snapshot.outlook.noise
        covariance = np.diag(learner.kinds.sum(axis=0))
        self.learner = Learner(self.plant, model, covariance, noise, learner.tolerances, learner.kinds)
        return self.news.of_divergence(taken)

    def state(self) -> State:
        return {
            "learner": self.learner.state(),
            "regulator": self.snapshot.regulator.state(),
            "outlook": vars(self.snapshot.outlook),
            "probes": self.probes,
            "gains": self.gains,
            "news": dict(vars(self.news)),
            "bookmark": self.bookmark.state(),
            "taken": self.taken,
        }

    @classmethod
    def from_state(cls, plant: Plant, state: State) -> Self:
        learner, news = Learner.from_state(plant, state["learner"]), News(**state["news"])
        snapshot = Snapshot(Regulator.from_state(plant, state["regulator"]), Outlook(**state["outlook"]))
        bookmark = Bookmark.from_state(plant, state["bookmark"])
        return cls(plant, learner, snapshot, state["probes"], state["gains"], news, bookmark, state["taken"])

    def _is_sound(self) -> bool:
        """Whether each actuator acts as it did in the history, roughly, and the last part is predicted."""
        learner, model, outlook = self.learner, self.learner.model, self.learner.outlook(self.taken)
        gains = model.gains(model.matching(self.probes))[:, len(self.plant.disturbances) :]
        then, now = (each / learner.tolerances[:, None] for each in (self.gains, gains))
        strengths = (then * now).sum(axis=0) / (then * then).sum(axis=0)
        if not (STRENGTHS[0] < strengths.min() <= strengths.max() < STRENGTHS[1] and model.effects.min() > 0):
            return False
        last = learner.buffer.newest(1)
        both = np.array([each.predict(inputs_of(last)) for each in (model, self.snapshot.regulator.model)])
        ours, theirs = (((both - last.controlled) / learner.tolerances) ** 2 / outlook.noise).sum(axis=(1, 2))
        return bool(outlook.explained < self.taken or ours <= theirs + 25 * len(outlook.noise))

    def _switch(self, taught: int, region: Region) -> list[Event]:
        learner, regulator = self.learner, self.snapshot.regulator
        newest = inputs_of(learner.buffer.newest(taught))
        rows = np.vstack([self.probes, newest])
        predicted = learner.model.predict(rows)
        apart = np.abs(predicted - regulator.model.predict(rows)) > WORTH_A_SWITCH * learner.tolerances
        if apart.any() or not region.holds(newest):
            region, network = region.including(newest), regulator.inverse
            if network:
                lately = np.asarray(learner.buffer.newest().setpoints)
                lesson = self.plant, learner.model, region, learner.tolerances, lately
                network = inverse.taught(network, *lesson, inverse.LATER_EFFORT)
            regulator = Regulator(self.plant, learner.model, network, region)
        self.snapshot = Snapshot(regulator, learner.outlook(self.taken))
        if self.bookmark.is_outdated(learner, self.taken):
            self.bookmark = Bookmark(learner.copy(), region, self.taken)

        events = self.news.of_switch(self.taken, self.plant, predicted[:PROBES], learner.tolerances)
        # A result is called wild once two more have failed to bear it out, if it missed by 2 tolerances.
        if (learner.story.wildness(learner.unsettled)[-taught - 2 : -2] > 5**2).any():
            events += self.news.of_wild_result(self.taken)
        return events
