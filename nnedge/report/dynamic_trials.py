"""Experiments on a dynamic model: its step responses, and its law on plants that the history allows."""

from collections.abc import Sequence

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.limits import Limits
from nnedge.models.dynamic import ProcessModel
from nnedge.models.dynamic.response import LOAD
from nnedge.models.workers import each
from nnedge.quantities import duration
from nnedge.records import Array, Path, Recording, Sample, Situation, Training
from nnedge.report.advice import is_sure, steering_paths
from nnedge.report.loops import Loop, Run, engine_for, law_of

LONGEST_STEP = 200_000  # periods of a step response
LONGEST_RUN = 6000
WORK = 4e7  # periods × horizon × MVs² × CVs that the other plants may take in all
FEWEST_PLANTS = 4


class DynamicTrials:
    def __init__(self, plant: Plant, recording: Recording, training: Training, state: State) -> None:
        self.plant, self._state = plant, state
        self._model = ProcessModel.restore(state["trained"]["first"])
        self._spread = np.hstack([recording.manipulated, recording.disturbances]).std(axis=0)
        self._moves, self._limits = len(plant.manipulated), Limits(plant)
        # A path of unsure sign has no timing to speak of.
        sure = [path for path in training.paths if is_sure(path)]
        self._dead_time, self._lag = _slowest(steering_paths(plant, training)) / plant.process.period
        self._shown = int(np.clip(_slowest(sure) @ [1.3, 5] / plant.process.period, 40, LONGEST_STEP))

    def step_response(self, column: int, sign: int) -> tuple[float, Array]:
        """The size of a step in one input from rest at the means, and the change that it brings."""
        model = self._model
        room = abs(model.seen[int(sign > 0), column] - model.centre[column])
        size = float(f"{sign * min(self._spread[column], room):.2g}")
        still = np.tile(model.centre, (self._shown + 2, 1))
        stepped = still.copy()
        stepped[1:, column] += size
        rest = model.rest(model.centre)
        return size, (model.run(rest, stepped) - model.run(rest, still))[1:]

    def closed_loop(self) -> Loop:
        model, own = self._model, self.plant.control.law
        ramp = np.max(2 * model.scale[: self._moves] / self.plant.max_steps)
        wanted = int(max(6 * self._dead_time + 5 * self._lag + 2 * ramp, 200))
        rows = min(wanted, LONGEST_RUN)
        each_takes = rows * (self._dead_time + 2 * self._lag + 12) * self._moves**2 * len(model.parts)
        plants = model.alternatives()[: max(FEWEST_PLANTS, int(WORK / each_takes))]
        setpoints = self.plant.setpoints + np.outer(
            np.repeat([0, 1, 0], [rows, rows // 2, rows // 2]), self._step()
        )
        setpoints = setpoints.clip(*self.plant.limits)
        trials = [(law, model, setpoints) for law in dict.fromkeys([own, "pid"])]
        mine = len(trials)
        runs = each(
            lambda trial: self._run(*trial), trials + [(own, other, setpoints[:rows]) for other in plants]
        )
        story = (
            "From cold, with each actuator at its safe value, to the setpoints in plant.toml. They then step "
            f"and step back, and the table is of that part. The grey lines are starts of {len(plants)} other "
            "plants that the history allows."
        )
        if wanted > rows:
            story += f" The start is cut off after {duration(rows * self.plant.process.period)}."
        return Loop(story, setpoints, tuple(runs[:mine]), tuple(runs[mine:]), rows, wanted > rows)

    def _step(self) -> Array:
        """A change of setpoints toward the middle of the history, which one actuator can bring about."""
        model = self._model
        seen = model.seen[:, len(model.centre) :]
        changes = [self.step_response(move, 1)[1][-1] for move in np.flatnonzero(model.usable).tolist()]
        sizes = np.abs(changes) / np.ptp(seen, axis=0)
        strongest = sizes.sum(axis=1).argmax()
        change = changes[strongest] / max(2, 4 * sizes[strongest].max())
        inward = np.nan_to_num(seen.mean(axis=0) - self.plant.setpoints) / np.ptp(seen, axis=0) ** 2
        return np.asarray(change if change @ inward >= 0 else -change)

    def _run(self, name: str, process: ProcessModel, setpoints: Array) -> Run:
        model, limits, count = self._model, self._limits, self._moves
        law, rows = law_of(engine_for(self.plant, self._state, name)), len(setpoints)
        inputs = np.tile(model.centre, (rows + 1, 1))
        # An actuator that the law leaves still stands where the history had it, and so does one on "hold".
        inputs[0, :count] = np.where(model.usable & ~np.isnan(limits.safe), limits.safe, model.centre[:count])
        level = np.where(model.integrating, model.seen[0, len(model.centre) :], np.nan)
        states = [part.rest(inputs[0], y) for part, y in zip(process.parts, level, strict=True)]
        for part, state in zip(process.parts, states, strict=True):
            state[LOAD] = 0 if part.integrating else state[LOAD]  # a level moves unless its flows balance
        readings = model.noise * np.random.default_rng(0).standard_normal((rows, len(states)))
        applied, last = inputs[0, :count].copy(), None
        for k, (reading, row) in enumerate(zip(readings, inputs[1:], strict=True)):
            reading += [
                part.run(x.copy(), inputs[:1])[0] for part, x in zip(process.parts, states, strict=True)
            ]
            moves = law(Situation(k, reading.copy(), row[count:], applied, setpoints[k]), last)
            row[:count] = applied = limits.apply(moves, applied)
            for part, state in zip(process.parts, states, strict=True):
                part.run(state, inputs[: k + 2], k + 1)
            last = Sample(k, reading, applied, row[count:], setpoints[k])
        return Run(name.replace("pid", "PID"), readings, inputs[1:, :count])


def _slowest(paths: Sequence[Path]) -> Array:
    """The longest dead time and the longest lag."""
    return np.asarray(np.max([(0, 0), *((p.dead_time or 0, p.time_constant or 0) for p in paths)], axis=0))
