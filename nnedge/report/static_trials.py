"""Experiments on a static model: its sensitivities, and a line of parts in which it plays the plant."""

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.limits import Limits
from nnedge.models import glitches
from nnedge.records import Array, Recording, Sample, Situation, Training
from nnedge.report.loops import Law, Loop, Run, engine_for, law_of

PARTS = 120


class StaticTrials:
    def __init__(self, plant: Plant, recording: Recording, training: Training, state: State) -> None:
        self.plant, self._recording, self._training, self._state = plant, recording, training, state
        self._model = engine_for(plant, state, plant.control.law)
        self._moves = len(plant.manipulated)
        self._inputs = np.hstack([recording.manipulated, recording.disturbances])
        self._middle, self._spread = self._inputs.mean(axis=0), self._inputs.std(axis=0)

    def _predict(self, inputs: Array) -> Array:
        readings = np.full((len(inputs), len(self.plant.controlled)), np.nan)
        return self._model.forecast(Recording(readings, inputs[:, : self._moves], inputs[:, self._moves :]))

    def sensitivity(self, column: int) -> tuple[Array, Array]:
        """The results as one input crosses the range that was seen, and the others stay at their means."""
        inputs = np.tile(self._middle, (41, 1))
        seen = glitches.seen(self._inputs[:, column])
        inputs[:, column] = np.linspace(seen.min(), seen.max(), 41)
        return inputs[:, column], self._predict(inputs)

    def closed_loop(self) -> Loop:
        random, error = np.random.default_rng(0), self._training.error
        conditions = self._recording.disturbances[np.arange(-PARTS, 0) % len(self._recording)]
        wear = 3 * np.maximum(error, [tag.tolerance or 0 for tag in self.plant.controlled.values()])
        noise = error * random.normal(size=(PARTS, len(error)))
        upsets = noise + np.outer(np.arange(PARTS) >= PARTS / 2, wear)
        setpoints = np.tile(self.plant.setpoints, (PARTS, 1))
        own = self.plant.control
        law = law_of(engine_for(self.plant, self._state, own.law), own.learning)
        laws = {own.law: law, "fixed regression": self._regression()}
        story = (
            f"{PARTS} parts with the history's last conditions, and noise as large as the held-out error. "
            "Halfway, the plant wears and its results shift."
        )
        runs = (self._run(name, law, conditions, setpoints, upsets) for name, law in laws.items())
        return Loop(story, setpoints, tuple(runs))

    def _regression(self) -> Law:
        """What a plant without nnedge would do: invert a linear fit of the history, once and for all."""
        results, middle, moves = self._recording.controlled, self._middle, self._moves
        scale = np.where(self._spread > 0, self._spread, 1)
        terms = np.column_stack([np.ones(len(results)), (self._inputs - middle) / scale])
        good = (np.isfinite(column) & ~glitches.glitches(column) for column in results.T)
        fits = [
            np.linalg.lstsq(terms[rows], results[rows, index], rcond=None)[0]
            for index, rows in enumerate(good)
        ]
        (mean,), slopes = np.split(np.transpose(fits), [1])
        inverse = np.linalg.pinv(slopes[:moves]) * scale[:moves]

        def law(situation: Situation, _: Sample | None) -> Array:
            expected = mean + (situation.disturbances - middle[moves:]) / scale[moves:] @ slopes[moves:]
            return np.asarray(middle[:moves] - self.plant.misses(expected, situation.setpoints) @ inverse)

        return law

    def _run(self, name: str, law: Law, conditions: Array, setpoints: Array, upsets: Array) -> Run:
        limits, applied, last = Limits(self.plant), self._middle[: self._moves], None
        inputs = np.column_stack([np.tile(applied, (len(upsets), 1)), conditions])
        readings = upsets.copy()
        for k, row in enumerate(inputs):
            moves = law(Situation(k, readings[k].copy(), conditions[k], applied, setpoints[k]), last)
            row[: self._moves] = applied = limits.apply(moves, applied)
            readings[k] += self._predict(row[None])[0]
            last = Sample(k, readings[k], applied, conditions[k], setpoints[k])
        return Run(name, readings, inputs[:, : self._moves])
