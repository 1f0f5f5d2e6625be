"""From a recording to a process model, with an account of how good it is."""

import numpy as np

from nnedge.config import Plant
from nnedge.models import checks
from nnedge.models.dynamic.fitting import Data
from nnedge.models.dynamic.model import ProcessModel
from nnedge.models.dynamic.response import Response
from nnedge.models.dynamic.search import rms, search
from nnedge.records import Array, Progress, Recording, Training


def identify(
    plant: Plant, recording: Recording, seed: int, progress: Progress
) -> tuple[ProcessModel, Training]:
    """Raises InputError, saying what to record, if the history cannot support control."""
    checks.require_rows(len(recording), 60)
    checks.require_movement(plant, recording.manipulated)
    inputs = np.hstack([recording.manipulated, recording.disturbances])
    table = np.hstack([inputs, recording.controlled])
    seen = np.array([table.min(axis=0), table.max(axis=0)])
    centres, scales = seen.mean(axis=0), np.ptp(seen, axis=0) / 2
    columns = np.flatnonzero(scales[: inputs.shape[1]]).astype(np.int32)
    moves, rng, choices = len(plant.manipulated), np.random.default_rng(seed), []
    for index, output in enumerate(recording.controlled.T, inputs.shape[1]):
        empty = np.zeros(0)
        blank = Response(
            columns,
            centres[columns],
            scales[columns],
            centres[index],
            scales[index],
            False,
            1.0,
            empty,
            empty,
            empty,
            empty,
            empty,
            np.zeros((moves, 0)),
            empty,
            np.zeros((0, 6 + len(columns) + moves)),
        )
        data = Data(inputs, output, recording.stretches, np.ones(len(output), bool))
        choices.append(search(data, blank, rng))
        progress(len(choices) / len(plant.controlled))
    parts = tuple(choice.final.response for choice in choices)
    noise = np.array([rms(np.diff(c.final.error)) * c.final.response.scale / 2**0.5 for c in choices])
    signs = np.array([np.sign(c.linear.response.gain[:moves]) for c in choices])
    scale = np.where(scales > 0, scales, 1)[: inputs.shape[1]]
    model = ProcessModel(parts, inputs.mean(axis=0), scale, seen, noise, signs)
    held_out = np.flatnonzero(np.all([choice.held_out for choice in choices], axis=0))
    errors = np.transpose([c.tested.error[held_out] * c.tested.response.scale for c in choices])
    linear: Array = np.array([rms(c.linear.error[held_out]) * c.linear.response.scale for c in choices])
    predicted = recording.controlled[held_out] - errors
    error = np.sqrt(np.mean(errors**2, axis=0))
    return model, Training("time-delay network", held_out, predicted, error, linear, model.paths(plant))
