"""The dynamic engine of a plant with sampled or observed tags: it trains and keeps their soft sensor."""

from dataclasses import replace

import numpy as np

from nnedge.archive import State
from nnedge.config import Controlled, Plant
from nnedge.config.model import Model
from nnedge.control.dynamic.engine import DynamicEngine
from nnedge.control.dynamic.soft_sensor import Estimate, SoftSensor
from nnedge.errors import InputError
from nnedge.models.dynamic import ProcessModel, identify
from nnedge.models.dynamic.causality import setpoints_change
from nnedge.models.dynamic.data import inputs_of
from nnedge.models.dynamic.response import Response
from nnedge.records import Array, Event, Progress, Recording, Training, filled


class InferringEngine(DynamicEngine):
    """Recordings hold the tags as they were read. Samples and situations hold what the soft sensor gives."""

    def __init__(self, plant: Plant, seed: int = 0) -> None:
        # Between results, nothing would bound an integrator's free run.
        settling = plant.model.integrating | dict.fromkeys(plant.sampled, False)
        model = plant.model.model_copy(update={"integrating": settling})
        super().__init__(plant.model_copy(update={"model": model}), seed)
        self.soft_sensor: SoftSensor | None = None
        self._observed: dict[int, Response] = {}  # by the tag's place among the DVs
        self._misses: dict[int, Array] = {}  # by the CV's place: the history's results, less the free run
        self._delays = {
            i: round(tag.sampled.delay / plant.process.period)
            for i, tag in enumerate(plant.controlled.values())
            if tag.sampled
        }

    def fit(self, recording: Recording, progress: Progress) -> Training:
        before = self._observed
        self._observed, notes = self._fit_observed(recording)
        try:
            described = self._as_described(recording)
            training = super().fit(described, progress)
        except InputError:
            self._observed = before
            raise
        model = self._first_model()
        aided = model.aligned(described)
        unaided = replace(aided, disturbances=aided.disturbances.copy())
        for place in self._observed:
            unaided.disturbances[:, place] = 0
        self._misses = {i: _misses(model.parts[i], i, aided, unaided) for i in self._delays}
        self._build(model)
        predicted = np.full(recording.controlled.shape, np.nan)
        predicted[training.held_out] = training.predicted
        notes += [
            f"{name} is sampled: between results it is estimated. The simulations read it without delay."
            for name in self._plant.sampled
        ]
        return replace(
            training,
            predicted=self._shifted(predicted, recording, 1)[training.held_out],
            notes=(*training.notes, *notes),
        )

    def forecast(self, recording: Recording) -> Array:
        """For a sampled tag, the result that would arrive in each row."""
        described = super().forecast(self._as_described(recording))
        return filled(self._shifted(described, recording, 1), described)

    def learn(self) -> list[Event]:
        """An estimate can teach its own model nothing."""
        return super().learn() if len(self._delays) < len(self._plant.controlled) else []

    def state(self) -> State:
        observed = {str(place): response.state() for place, response in self._observed.items()}
        misses = {str(place): table for place, table in self._misses.items()}
        return super().state() | {"soft_sensor": {"observed": observed, "misses": misses}}

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.ready:
            kept = state["soft_sensor"]
            self._observed = {int(place): Response.restore(each) for place, each in kept["observed"].items()}
            self._misses = {int(place): table for place, table in kept["misses"].items()}
            self._build(self._first_model())

    def _first_model(self) -> ProcessModel:
        assert self._trained
        return self._trained.scales.model

    def _build(self, model: ProcessModel) -> None:
        plant = self._plant
        estimates = {
            i: Estimate(model.parts[i], self._misses[i], delay, sampled.max_age / plant.process.period)
            for (i, delay), sampled in zip(self._delays.items(), plant.sampled.values(), strict=True)
        }
        seen = model.seen[:, len(plant.manipulated) : len(model.centre)]
        self.soft_sensor = SoftSensor(plant, self._observed, estimates, seen)

    def _fit_observed(self, recording: Recording) -> tuple[dict[int, Response], list[str]]:
        """Each as if it were the plant's only controlled tag."""
        plant, inputs, responses, notes = self._plant, self._without_observed(recording), {}, []
        moves = {name: tag.model_copy(update={"gain_sign": {}}) for name, tag in plant.manipulated.items()}
        loads = {name: tag for name, tag in plant.disturbances.items() if name not in plant.observed}
        excited = setpoints_change(recording)  # then the history is more than feedback, for these tags too
        for place, (name, tag) in enumerate(plant.observed.items(), len(loads)):
            alone = plant.model_copy(
                update={
                    "controlled": {name: Controlled(range=tag.range, unit=tag.unit, limits=tag.range)},
                    "manipulated": moves,
                    "disturbances": loads,
                    "model": Model(network=plant.model.network, integrating={name: False}),
                }
            )
            column = recording.disturbances[:, [place]]
            readings = replace(inputs, controlled=column, setpoints=column if excited else None)
            try:
                [responses[place]] = identify(alone, readings, self._seed, lambda done: None)[0].parts
            except InputError as error:
                notes.append(f"{name} is left out: {error}. If no actuator moves it, make it a disturbance.")
            else:
                notes.append(f"A path from {name} is from the part of it that the inputs do not explain.")
        return responses, notes

    def _without_observed(self, recording: Recording) -> Recording:
        measured = len(self._plant.disturbances) - len(self._plant.observed)
        return replace(recording, disturbances=recording.disturbances[:, :measured])

    def _as_described(self, recording: Recording) -> Recording:
        """With each result in the row that it describes, and loads in place of the observed tags."""
        inputs = self._without_observed(recording)
        loads = np.pad(inputs.disturbances, ((0, 0), (0, len(self._plant.observed))))
        for place, response in self._observed.items():
            loads[:, place] = recording.disturbances[:, place] - _free_run(response, inputs)
        return replace(
            recording, controlled=self._shifted(recording.controlled, recording, -1), disturbances=loads
        )

    def _shifted(self, cvs: Array, recording: Recording, way: int) -> Array:
        """Each sampled column later (1) or earlier (-1) by its delay, within each stretch."""
        shifted = cvs.astype(np.float64)
        for i, delay in self._delays.items():
            for rows in recording.stretches:
                column = shifted[rows, i][::way]
                column[:] = np.r_[np.full(delay, np.nan), column][: len(column)]
        return shifted


def _free_run(response: Response, recording: Recording) -> Array:
    inputs = inputs_of(recording)
    return np.concatenate(
        [response.run(response.rest(inputs[rows.start]), inputs[rows]) for rows in recording.stretches]
    )


def _misses(response: Response, column: int, *recordings: Recording) -> Array:
    misses = np.transpose([each.controlled[:, column] - _free_run(response, each) for each in recordings])
    rows = np.flatnonzero(~np.isnan(misses[:, 0]))
    return np.column_stack([rows, misses[rows]])
