"""The public controller: tag names and files outside, arrays inside. It has no thread, clock or socket."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from math import isfinite, isnan, nan
from os import PathLike
from typing import Self, SupportsFloat, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from nnedge.config import Plant, read_plant
from nnedge.config.plant import SPARING_LAWS
from nnedge.config.pulses import pulsed
from nnedge.control.actuators import FOLLOWING
from nnedge.control.alarms import Alarms
from nnedge.control.build import build_engine
from nnedge.control.guards.sensors import range_problem
from nnedge.control.pipeline import Pipeline
from nnedge.errors import InputError, nearest
from nnedge.records import Array, Decision, Event, Flags, Mvs, Recording, Training, filled

History = str | PathLike[str] | Recording
Setpoint = float | Sequence[float] | Array
Value = TypeVar("Value")
NEARING = 0.003  # of the way to a move: an actuator that comes this far is following it
IGNORED = 3  # moves that were not followed, after which someone else is taken to have the actuators


class Controller:
    """Learns a process from its history, chooses each move, and goes on learning."""

    def __init__(self, plant: Plant, seed: int = 0) -> None:
        if not isinstance(plant, Plant):
            raise InputError(
                f"Controller takes a Plant, not a {type(plant).__name__}; for a file, use from_config"
            )
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"the seed must be a whole number from 0 up, not {seed!r:.60}")
        self.plant = plant
        self.decision: Decision | None = None  # of the last step
        self._alarms = Alarms()
        self._pipeline = Pipeline(plant, build_engine(plant, seed), (), self._alarms)
        self._tags, self._actuators = plant.tags, list(plant.manipulated)
        self._needed = {*plant.disturbances, *(plant.controlled if plant.process.kind == "dynamic" else ())}
        self._needed -= plant.sampled.keys()
        self._setpoints = plant.setpoints
        self._asked: tuple[dict[str, float], Array] = {}, self._setpoints  # the last setpoints, once checked
        self._moves = self._pipeline.limits.resting
        self._measured = [*plant.controlled, *plant.disturbances]
        self._positions = [nan] * len(plant.manipulated)
        self._pulsed = pulsed(plant).tolist()
        self._number = self._ignored = 0  # the latter counts steps whose moves were not applied
        self._stopped = True  # the last moves were not the law's
        # On matrices this small, BLAS threads gain nothing, and on a busy machine they cost a hundredfold.
        self._blas = ThreadpoolController().select(user_api="blas")

    @classmethod
    def from_config(cls, path: str | PathLike[str], seed: int = 0) -> Self:
        if not isinstance(path, str | PathLike):
            raise InputError(f"give plant.toml as the path of its file, not as a {type(path).__name__}")
        return cls(read_plant(path), seed)

    def fit(self, history: History, *more: str | PathLike[str]) -> Training:
        """Learn from one or more history files. Raises InputError if they cannot support control."""
        with self._blas.limit(limits=1):
            training = self._pipeline.engine.fit(self._read(history, *more), lambda done: None)
        self._pipeline.use(self._pipeline.engine, training.paths)
        self._pipeline.rows.open, self._stopped = None, True
        return training

    def forecast(self, history: History) -> dict[str, Array]:
        """The model's value for each row. It runs free once the controlled columns are empty."""
        self._require_model()
        values = self._pipeline.engine.forecast(self._read(history, for_forecast=True))
        return dict(zip(self.plant.controlled, values.T, strict=True))

    def step(
        self,
        readings: Mapping[str, float | None],
        setpoints: Mapping[str, Setpoint] | None = None,
        *,
        running: bool = True,
        unavailable: Collection[str] = (),
    ) -> dict[str, float]:
        """Choose the next moves. Setpoints left out are those of plant.toml.

        A setpoint may be a sequence: for now, and then for each coming period. Its last value stands.
        `unavailable` names the tags that are out of service. An actuator's position is then in `readings`.
        A sampled tag is left out between its results.
        """
        self._require_model()
        plant, pipeline, limits = self.plant, self._pipeline, self._pipeline.limits
        out = () if type(unavailable) is tuple and not unavailable else self._out_of_service(unavailable)
        if out or pipeline.out:
            pipeline.out = frozenset(out)
            readings = _by_tag(readings) | {name: None for name in out if name not in plant.manipulated}
        readings = self._numbers(readings)
        held = self._held(out, readings) if out else None
        targets, preview = (self._setpoints, None) if setpoints is None else self._targets(setpoints)
        self._number += 1
        mvs = self._mvs(readings, held)
        if not running:
            pipeline.rows.open, self._stopped = None, True
            return self._parked(Decision(mvs.present))
        values = [*map(readings.get, self._measured)]
        row = self._number if pipeline.rows.continuous else self._number - 1
        now = self._number * plant.process.period
        step = pipeline.step(self._number, now, values, row, mvs, targets, "auto", None, preview)
        self._stopped = step.mode == "fault"
        self._alarms.update("trip", pipeline.trip and f"Tripped: {pipeline.trip}", "alarm")
        if pipeline.trip:
            return self._parked(step.decision)
        self.decision, moves = step.decision, step.decision.moves
        if self._stopped:
            moves = filled(limits.parked(pipeline.steady), mvs.present)
        return self._given(limits.apply(moves, mvs.present, held))

    def estimates(self) -> dict[str, tuple[float, float]]:
        """Each sampled tag's estimate at the last step, and the standard deviation of a result about it."""
        results = self._pipeline.inference.results if self._pipeline.inference else {}
        return {name: (each.estimate, each.deviation) for name, each in results.items()}

    def reset(self) -> None:
        """Clear a trip, and any detuning. Control starts again from the present moves."""
        self._pipeline.reset()
        if self.decision:
            self.decision = replace(self.decision, trip=None)

    def learn(self) -> None:
        """One bounded round of online learning."""
        self._require_model()
        if self.plant.control.learning:
            with self._blas.limit(limits=1):
                self._alarms.tell(*self._pipeline.engine.learn())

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
        if not self._pipeline.engine.ready:
            raise InputError("the controller has no model yet: call fit(history) first")

    def _numbers(self, readings: Mapping[str, float | None]) -> dict[str, float]:
        numbers = {}
        for name, value in _by_tag(readings).items():
            if name not in self._tags:
                raise self._no_tag(name)
            if type(value) is float:
                numbers[name] = value
            elif value is not None:
                numbers[name] = _number(value, "reading", name)
            elif name not in self.plant.sampled:  # for a sampled tag, None is no result
                numbers[name] = nan
        if not numbers.keys() >= self._needed:
            raise InputError(f"the readings lack {', '.join(sorted(self._needed - numbers.keys()))}")
        return numbers

    def _out_of_service(self, unavailable: Collection[str]) -> Collection[str]:
        if isinstance(unavailable, str) or not isinstance(unavailable, Collection):
            raise InputError(f"give unavailable as a list of tags, as in ['TAG'], not {unavailable!r:.60}")
        for name in unavailable:
            if not isinstance(name, str) or name not in self._tags:
                raise self._no_tag(name)
        return list(unavailable)

    def _no_tag(self, name: object) -> InputError:
        return InputError(f"{name!r:.60} is not a tag; did you mean '{nearest(str(name), self._tags)}'?")

    def _held(self, out: Collection[str], readings: dict[str, float]) -> Flags | None:
        plant, law = self.plant, self.plant.control.law
        held = np.array([name in out for name in plant.manipulated])
        for name in compress(plant.manipulated, held):
            if law not in SPARING_LAWS:
                raise InputError(f'unavailable: law = "{law}" cannot do without {name}; use "predictive"')
            if name not in readings:
                raise InputError(
                    f"the readings lack {name}: give the position of an actuator that is unavailable"
                )
        return held if held.any() else None

    def _targets(self, setpoints: Mapping[str, Setpoint]) -> tuple[Array, Array | None]:
        """The setpoints now, and those that are coming."""
        asked, courses = {}, {}
        for name, value in _by_tag(setpoints).items():
            if type(value) is not float:
                if (course := _course(value, name)) is not None:
                    courses[name], value = course, course[0]
                value = _number(value, "setpoint", name)
            asked[str(name)] = value
        if asked != self._asked[0]:
            self._asked = asked, self.plant.with_setpoints(self._setpoints, asked)
        now = self._asked[1]
        if not courses:
            return now, None
        table = np.tile(now, (max(2, *map(len, courses.values())), 1))
        for name, course in courses.items():
            for extreme in course.min(), course.max():
                self.plant.with_setpoints(now, {name: float(extreme)})
            column = table[:, list(self.plant.controlled).index(name)]
            column[: len(course)], column[len(course) :] = course, course[-1]
        return now, table[1:]

    def _mvs(self, readings: dict[str, float], held: Flags | None) -> Mvs:
        """Where positions are given, they show whether the caller applies the moves."""
        asked, ours = self._moves, not self._stopped
        if readings.keys().isdisjoint(self._actuators):
            return Mvs(asked, asked, asked, ours, {})
        problems, positions, apart, nearing = {}, [], False, False
        delivered = np.full(len(asked), nan) if any(self._pulsed) else None
        for i, ((name, tag), told, was) in enumerate(
            zip(self.plant.manipulated.items(), asked.tolist(), self._positions, strict=True)
        ):
            read = readings.get(name, told)
            if held is not None and held[i] and isfinite(read):
                positions.append(read)
                continue
            # One that comes back from manual outside its range is brought in, a step at a time.
            position = tag.within(read, tag.range)
            if delivered is not None and self._pulsed[i] and not isnan(position):
                delivered[i], position = position, told  # a pulse is no sign that the duty was ignored
            if (
                isnan(position)
                and isnan(tag.within(was, tag.range))
                and abs(read - was) <= FOLLOWING * tag.span + abs(told - was)
            ):
                position = read
            positions.append(position)
            if isnan(position):
                problems[name] = range_problem(name, tag, read)
            apart |= abs(position - told) > FOLLOWING * tag.span
            nearing |= (position - was) * (told - was) > NEARING * (told - was) ** 2
        self._positions, seen = positions, np.array(positions)
        self._ignored = 0 if nearing else self._ignored + apart
        present = filled(seen, asked) if problems else seen
        return Mvs(
            present,
            seen,
            (asked if held is None else np.where(held, present, asked)) if ours else present,
            ours and not (apart and self._ignored >= IGNORED),
            problems,
            held=held,
            delivered=delivered,
        )

    def _parked(self, decision: Decision) -> dict[str, float]:
        moves = filled(self._pipeline.limits.parked(self._pipeline.steady), self._moves)
        self.decision = replace(decision, moves=moves, trip=self._pipeline.trip)
        return self._given(moves)

    def _given(self, moves: Array) -> dict[str, float]:
        self._moves = moves
        return {self._actuators[i]: move for i, move in enumerate(moves.tolist())}


def _number(value: object, what: str, name: object) -> float:
    # The protocol comes last, since checking it takes 10 µs.
    if isinstance(value, (float, int, SupportsFloat)) and not (
        what == "setpoint" and isinstance(value, bool | np.bool_)
    ):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value)
    shown = (
        f"a {type(value).__name__} this large"
        if isinstance(value, int) and abs(value) > 1
        else f"{value!r:.60}"
    )
    raise InputError(f"the {what} of {name} must be a number, not {shown}")


def _course(value: object, name: object) -> Array | None:
    """A setpoint that is given as a sequence, or else None."""
    if isinstance(value, str | bytes) or not (isinstance(value, Sequence) or getattr(value, "shape", None)):
        return None
    with suppress(TypeError, ValueError):
        course = np.asarray(value)
        if course.ndim == 1 and len(course) and course.dtype.kind in "fiu":
            return course.astype(np.float64, copy=False)
    raise InputError(f"the setpoint of {name} must be a number or a sequence of numbers, not {value!r:.60}")


def _by_tag(values: Mapping[str, Value]) -> dict[str, Value]:
    """From any mapping, or a row of a pandas table."""
    try:
        return {**values}
    except TypeError:
        raise InputError(f"give values by tag, as in {{'TAG': 1.5}}, not {values!r:.60}") from None
