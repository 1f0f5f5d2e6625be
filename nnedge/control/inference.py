"""The pipeline's stage for sampled and observed tags: from readings to estimates and loads, and back."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import isnan, nan

import numpy as np

from nnedge.config import Plant
from nnedge.control.alarms import Alarms
from nnedge.control.dynamic.inferring import InferringEngine
from nnedge.control.dynamic.soft_sensor import SoftSensor
from nnedge.control.engine import Engine
from nnedge.control.results import Results
from nnedge.records import Array, Frame, Mvs, Path, Sample, Situation, Target, finite


class Inference:
    def __init__(self, plant: Plant, alarms: Alarms) -> None:
        self.results = {name: Results(plant, name, alarms) for name in plant.sampled}
        self.places = [each.place for each in self.results.values()]
        self.target: Target | None = None  # the law's latest
        self._cvs, self._observed = len(plant.controlled), list(plant.observed)
        self._measured = len(plant.disturbances) - len(plant.observed)
        self._sensor: SoftSensor | None = None
        self._loads = np.zeros(len(plant.disturbances))
        self._number = 0
        # The sampled CVs and the observed tags as they were read: in the last row, and in this one.
        self._read = [(np.zeros(0), np.zeros(len(plant.disturbances)))] * 2

    def use(self, engine: Engine, paths: Sequence[Path]) -> list[Path]:
        """Returns the paths that a guard may apply to readings: the others start from a load."""
        self._sensor = sensor = engine.soft_sensor if isinstance(engine, InferringEngine) else None
        plain = [path for path in paths if path.source not in self._observed]
        for each in self.results.values():
            each.use(sensor.estimates[each.place] if sensor else None, plain)
        return plain

    def continuous(self, values: list[float | None]) -> list[float | None]:
        return [None if place in self.places else value for place, value in enumerate(values)]

    def with_results(self, values: Sequence[float]) -> list[float]:
        """With each sampled tag's latest result in its place."""
        latest = {each.place: each.last(self._number) for each in self.results.values()}
        return [latest.get(place, value) for place, value in enumerate(values)]

    def advance(self, number: int, dvs: Array, position: Array) -> None:
        self._loads = (
            self._sensor.advance(number, dvs, position) if self._sensor and finite(position) else dvs
        )
        self._number = number

    def complete(
        self, number: int, frame: Frame, values: list[float | None], position: Array, out: Collection[str]
    ) -> None:
        """Take the results among `values`, and put each sampled tag's estimate in the frame."""
        self.advance(number, frame.dvs, position)
        for name, each in self.results.items():
            each.take(number, values[each.place], ignore=name in out)
            if problem := each.problem(number):
                frame.problems[name] = problem
            failed = problem or name in out
            frame.cvs[each.place] = nan if failed else each.estimate
            frame.status[each.place] = "bad" if failed else "good"
        self._read = [self._read[1], (np.array([r.arrived for r in self.results.values()]), frame.dvs.copy())]
        for place in [place for place in frame.confirmed if place >= self._cvs + self._measured]:
            self._read[0][1][place - self._cvs] = frame.confirmed.pop(place)

    def for_engine(self, situation: Situation) -> Situation:
        seen = situation.copy()
        seen.disturbances, seen.doubt = self._loads, np.zeros(self._cvs)
        seen.doubt[self.places] = np.fmax([each.deviation for each in self.results.values()], 0)
        if not self._sensor:  # a step test records its rows whether or not a result has come
            seen.controlled = seen.controlled.copy()
            seen.controlled[self.places] = 0
        return seen

    def as_read(self, sample: Sample) -> Sample | None:
        """The last row's sample as a history has it."""
        (results, observed), cvs = self._read[0], sample.controlled.copy()
        cvs[self.places] = results
        dvs = np.concatenate([sample.disturbances[: self._measured], observed[self._measured :]])
        return replace(sample, controlled=cvs, disturbances=dvs) if finite(dvs) else None

    def watch(self, frame: Frame, mvs: Mvs, setpoints: Array, ours: bool) -> str | None:
        """Why to trip."""
        for name, each in self.results.items():
            if not ours or name in frame.problems:
                each.guard.forget()
                continue
            # With no setpoint that it can keep, the law has put the estimate where it wants the results.
            aim = setpoints.item(each.place)
            if isnan(aim) or (self.target and self.target.short[each.place]):
                aim = each.estimate
            each.guard.follow(self._number, mvs.command.tolist(), frame.dvs.tolist(), aim, each.estimate)
            observed = [tag for tag in self._observed if tag not in frame.problems]
            model = self._sensor.estimates[each.place] if self._sensor else None
            spread = model.spreads[observed != self._observed] if model else 0.0
            believed = each.latest in each.believed[-1:]
            if each.latest and (failure := each.guard.check(each.latest, believed, spread)):
                return failure
            if model and model.misled() and observed:
                return (
                    f"{' or '.join(observed)} misleads: the results of {name} are foretold better without it"
                )
        return None
