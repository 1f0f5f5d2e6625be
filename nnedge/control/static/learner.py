"""The learner network: a Kalman filter on the forward model's weights, fed through the sample buffer."""

import copy
from itertools import pairwise
from typing import Self

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.buffer import SampleBuffer
from nnedge.control.static import stories
from nnedge.control.static.evidence import Evidence
from nnedge.control.static.stories import Kind, Story
from nnedge.control.static.trim import Outlook
from nnedge.kernel import Struct, lib, pointer
from nnedge.models.static import StaticModel, inputs_of
from nnedge.records import Array, Sample

WINDOW = 40  # samples whose story may still be revised; fewer with many results, to bound the work
INTAKE = 24  # new samples in one round
LONGEST_REST = 8  # samples
ERROR_GOAL = 2.5  # standard deviations of the noise
LEAST_NOISE = 0.1  # tolerances: the model's own misfit is noise too
NOISE_MEMORY = 40  # samples
REVISIONS = 4  # of the story in one round


class Learner:
    """The filter takes a sample for good only as it leaves the window, with the story that then stands.

    `model` is the filter's estimate plus what the samples still in the window teach. Errors are counted in
    tolerances, and `noise` is their variance.
    """

    def __init__(
        self,
        plant: Plant,
        model: StaticModel,
        covariance: Array,
        noise: Array,
        tolerances: Array,
        kinds: Array,
    ) -> None:
        self.model, self.tolerances, self.kinds = model, tolerances, kinds
        self.window = int(np.clip(4 * WINDOW // len(noise), LONGEST_REST, WINDOW))
        self.buffer = SampleBuffer(plant, self.window + LONGEST_REST + INTAKE)
        self.story = Story()
        self.noise = noise.clip(LEAST_NOISE**2)
        self._doubt = np.zeros_like(noise)
        self.unsettled = self._untaught = 0  # counts of the newest samples
        self._wander_age = 0
        self._settled, self._covariance = model.parameters, covariance.copy()

    def learn(self, samples: list[Sample], may_rest: bool = True) -> int:
        """Take up to INTAKE samples. Returns how many it trained on: 0 while it rests at its error goal."""
        calm = may_rest and self.story.is_calm(self.unsettled)
        for sample in samples:
            self.buffer.add(sample)
        self.unsettled += len(samples)
        self._untaught += len(samples)
        if calm and self._untaught < LONGEST_REST and self._meets_error_goal():
            return 0
        self._train()
        taught, self._untaught = self._untaught, 0
        return taught

    def outlook(self, taken: int) -> Outlook:
        """Right after training on the last of `taken` samples."""
        story, rows = self.story, self.unsettled
        # The newest result may be wild or the first of a change, so the trim must keep it in mind.
        explained = taken - int(story.wildness(rows)[-1] > 0)
        return Outlook(explained, self.noise + story.new_noise(rows)[-1], self._doubt, story.wander.size**2)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.buffer, twin._covariance = copy.deepcopy((self.buffer, self._covariance))
        return twin

    def state(self) -> State:
        return {
            "model": self.model.state(),
            "settled": self._settled,
            "covariance": self._covariance[np.triu_indices(len(self._settled))],
            "noise": self.noise,
            "tolerances": self.tolerances,
            "kinds": self.kinds,
            "story": self.story.state(),
            "buffer": self.buffer.state(),
            "counts": [self.unsettled, self._untaught, self._wander_age],
        }

    @classmethod
    def from_state(cls, plant: Plant, state: State) -> Self:
        upper = np.triu_indices(len(state["settled"]))
        covariance = np.empty((len(state["settled"]),) * 2)
        covariance[upper] = covariance.T[upper] = state["covariance"]
        model = StaticModel.from_state(state["model"])
        learner = cls(plant, model, covariance, state["noise"], state["tolerances"], state["kinds"])
        learner._settled, learner.story = state["settled"], Story.from_state(state["story"])
        learner.unsettled, learner._untaught, learner._wander_age = map(int, state["counts"])
        learner.buffer.restore(state["buffer"])
        return learner

    def _meets_error_goal(self) -> bool:
        """Whether the errors since the last training look like noise, each alone and all together."""
        newest = self.buffer.newest(self._untaught)
        errors = (newest.controlled - self.model.predict(inputs_of(newest))) / self.tolerances
        worst = np.maximum((errors**2).max(axis=0), errors.sum(axis=0) ** 2 / len(errors))
        return bool((worst < ERROR_GOAL**2 * self.noise).all())

    def _train(self) -> None:
        window = self.buffer.newest(self.unsettled)
        self._rows, self._results = inputs_of(window), window.controlled
        predicted, slopes = self.model.with_parameters(self._settled).linearised(self._rows)
        self._plain = self._evidence(self._results - predicted, slopes)

        story, evidence = self.story, self._linearised(self.story)
        for _ in range(REVISIONS):
            before, (story, evidence) = story, self._revised(story, evidence)
            if story == before:
                break
        same = story.wander.size == self.story.wander.size
        self._wander_age = self._wander_age + self._untaught if same else 0
        self.story = story
        steps, trend = evidence.steps(story)
        self.model = self.model.with_parameters(self._settled + steps[-1])
        self._review_noise(evidence)
        self._settle(evidence, trend, self.unsettled - self.window)

    def _review_noise(self, evidence: Evidence) -> None:
        surprises, variances = evidence.surprises(self.story)
        wild = self.story.wildness(evidence.rows) > 0
        noise = evidence.noise(self.story)[-1]
        self._doubt = (noise * (1 - noise / variances[-1])).clip(0) * ~wild[-1]
        # A wild result counts as a large one, so that a sensor with heavy tails is trusted less.
        squares = np.where(wild[:, None], 9, surprises**2).clip(max=9)[-self._untaught :]
        self.noise = (self.noise * (1 + (squares - 1) / NOISE_MEMORY).prod(axis=0)).clip(LEAST_NOISE**2)
        # That is slow to forget a spell of great noise. Neighbouring errors show at once that it is over.
        if evidence.rows > 16:
            jitter = np.median(np.diff(evidence.errors[-16:], axis=0) ** 2, axis=0) + LEAST_NOISE**2
            self.noise = np.where(25 * jitter < self.noise, 4 * jitter, self.noise)

    def _revised(self, story: Story, evidence: Evidence) -> tuple[Story, Evidence]:
        """The best story one edit away. The best of each kind is judged about its own parameters."""
        suspects = stories.suspect_rows(story, evidence.surprises(story)[0])
        if not suspects and not story.wander.size:
            return story, evidence

        def cost(story: Story, evidence: Evidence) -> float:
            price = story.price() + story.wander.price(self.story.wander, self._wander_age)
            return evidence.misfit(story) + price

        others = [pair for row in sorted(suspects) for pair in stories.variants(story, row, evidence.errors)]
        others += [(Kind.OFFSET, wandering) for wandering in stories.wanderings(story)]
        leaders: dict[Kind, Story] = {}
        for kind, other in sorted(others, key=lambda pair: cost(pair[1], evidence)):
            leaders.setdefault(kind, other)
        finalists = [(other, self._linearised(other)) for other in leaders.values() if other != story]
        return min([(story, evidence), *finalists], key=lambda pair: cost(*pair))

    def _linearised(self, story: Story) -> Evidence:
        """Results are linear in the weights but not in the wear, so a change of that takes Newton steps."""
        evidence = self._plain
        if any(mark.kind != Kind.OFFSET for mark in story.changes):
            starts = [0, *(mark.row for mark in story.changes if mark.row), evidence.rows]
            for _ in range(2):
                steps, _ = evidence.steps(story)
                errors, slopes = np.empty_like(evidence.errors), np.empty_like(evidence.slopes)
                for start, end in pairwise(starts):
                    step, rows = steps[end - 1], slice(start, end)
                    model = self.model.with_parameters(self._settled + step)
                    predicted, slopes[rows] = model.linearised(self._rows[rows])
                    errors[rows] = self._results[rows] - predicted + slopes[rows] @ step
                evidence = self._evidence(errors, slopes)
        return evidence

    def _evidence(self, errors: Array, slopes: Array) -> Evidence:
        unit = self.tolerances
        return Evidence(errors / unit, slopes / unit[:, None], self.noise, self._covariance, self.kinds)

    def _settle(self, evidence: Evidence, trend: Array, count: int) -> None:
        if count <= 0:
            return
        step = np.zeros_like(self._settled)
        kalman = Struct(
            "nn_kalman",
            weights=len(step),
            results=len(self.noise),
            step=step,
            covariance=self._covariance,
            work=np.empty_like(step),
        )
        reopened = self.story.reopening(evidence.rows) @ self.kinds
        errors = evidence.errors - np.einsum("rkp,rp->rk", evidence.slopes, trend)
        arrays = evidence.slopes, errors, evidence.noise(self.story), reopened
        if not lib.nn_kalman_update(kalman.c, count, *map(pointer, arrays)):
            raise np.linalg.LinAlgError("the weights' covariance is no longer positive")
        self._settled = self._settled + step + trend[count - 1]
        self.noise = self.noise + self.story.new_noise(evidence.rows)[count - 1]
        self.story = self.story.without_first(count)
        self.unsettled -= count
