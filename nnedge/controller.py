"""The public controller: tag names and files outside, arrays inside. It has no thread, clock or socket."""

from collections.abc import Mapping
from math import nan
from os import PathLike
from typing import Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from nnedge.config import Plant, read_plant
from nnedge.control.actuators import FOLLOWING
from nnedge.control.alarms import Alarms
from nnedge.control.build import build_engine
from nnedge.control.cycle import Cycle, finite
from nnedge.control.guards.sensors import checked
from nnedge.errors import InputError, nearest
from nnedge.records import Array, Decision, Event, Recording, Situation, Training

History = str | PathLike[str] | Recording
Value = TypeVar("Value")


class Controller:
    """Learns a process from its history, chooses each move, and goes on learning."""

    def __init__(self, plant: Plant, seed: int = 0) -> None:
        self.plant = plant
        self.decision: Decision | None = None  # of the last step
        self._alarms = Alarms()
        self._cycle = Cycle(plant, build_engine(plant, seed), self._alarms)
        self._tags = plant.tags
        self._needed = {*plant.disturbances, *(plant.controlled if plant.process.kind == "dynamic" else ())}
        self._setpoints = plant.setpoints
        self._moves = self._cycle.limits.resting
        self._following = FOLLOWING * (self._cycle.limits.high - self._cycle.limits.low)
        self._number = 0
        # On matrices this small, BLAS threads gain nothing, and on a busy machine they cost a hundredfold.
        self._blas = ThreadpoolController().select(user_api="blas")

    @classmethod
    def from_config(cls, path: str | PathLike[str], seed: int = 0) -> Self:
        return cls(read_plant(path), seed)

    def fit(self, history: History, *more: str | PathLike[str]) -> Training:
        """Learn from one or more history files. Raises InputError if they cannot support control."""
        with self._blas.limit(limits=1):
            training = self._cycle.engine.fit(self._read(history, *more), lambda done: None)
        self._cycle.forget()
        return training

    def forecast(self, history: History) -> dict[str, Array]:
        """The model's value for each row. It runs free once the controlled columns are empty."""
        self._require_model()
        values = self._cycle.engine.forecast(self._read(history, for_forecast=True))
        return dict(zip(self.plant.controlled, values.T, strict=True))

    def step(
        self, readings: Mapping[str, float | None], setpoints: Mapping[str, float] | None = None
    ) -> dict[str, float]:
        """Choose the next moves; a bad reading holds them. Setpoints left out are those of plant.toml."""
        self._require_model()
        readings, setpoints = _by_tag(readings), _by_tag({} if setpoints is None else setpoints)
        self._check_names(readings)
        plant, cycle = self.plant, self._cycle
        targets = plant.with_setpoints(self._setpoints, setpoints) if setpoints else self._setpoints
        problems: list[str] = []
        good = {name: self._checked(name, value, problems) for name, value in readings.items()}
        controlled = np.array([good.get(name, nan) for name in plant.controlled])
        disturbances = np.array([good[name] for name in plant.disturbances])
        applied, ours = self._moves, True
        if not good.keys().isdisjoint(plant.manipulated):
            applied = np.array([good.get(*told) for told in zip(plant.manipulated, applied, strict=True)])
            ours = bool((abs(applied - self._moves) <= self._following).all())

        self._number += 1
        cycle.finish(self._number, applied, ours, controlled, self._number - 1)
        present = applied if finite(applied) else np.where(np.isnan(applied), self._moves, applied)
        cycle.note_problems(problems)
        situation = Situation(self._number, controlled, disturbances, present, targets)
        self.decision = cycle.decide(situation, hold=bool(problems))
        moves, safe = self.decision.moves, cycle.limits.safe
        if cycle.bad_steps >= plant.guards.bad_steps:
            moves = np.where(np.isnan(safe), moves, safe)
        self._moves = cycle.limits.apply(moves, present)
        return dict(zip(plant.manipulated, self._moves.tolist(), strict=True))

    def learn(self) -> None:
        """One bounded round of online learning."""
        self._require_model()
        if self.plant.control.learning:
            with self._blas.limit(limits=1):
                self._alarms.tell(*self._cycle.engine.learn())

    def events(self) -> list[Event]:
        """What happened since the last call: weight switches, bad readings, setpoints out of reach."""
        return self._alarms.take()

    def _read(self, history: History, *more: str | PathLike[str], for_forecast: bool = False) -> Recording:
        if isinstance(history, Recording):
            return history
        from nnedge.history.read import read_recording

        for path in (history, *more):
            if not isinstance(path, str | PathLike):
                raise InputError(f"give each history as the path of its file, not as a {type(path).__name__}")
        return read_recording(self.plant, [history, *more], for_forecast=for_forecast)

    def _require_model(self) -> None:
        if not self._cycle.engine.ready:
            raise InputError("the controller has no model yet: call fit(history) first")

    def _check_names(self, readings: Mapping[str, object]) -> None:
        for name in readings.keys() - self._tags.keys():
            raise InputError(f"'{name}' is not a tag; did you mean '{nearest(str(name), self._tags)}'?")
        if missing := self._needed - readings.keys():
            raise InputError(f"the readings lack {', '.join(sorted(missing))}")

    def _checked(self, name: str, value: float | None, problems: list[str]) -> float:
        try:
            return float(checked(name, self._tags[name], nan if value is None else value, problems))
        except (TypeError, ValueError):
            raise InputError(f"the reading of {name} must be a number, not {value!r}") from None


def _by_tag(values: Mapping[str, Value]) -> dict[str, Value]:
    """From any mapping, or a row of a pandas table."""
    try:
        return {**values}
    except TypeError:
        raise InputError(f"give values by tag, as in {{'TAG': 1.5}}, not {values!r:.60}") from None
