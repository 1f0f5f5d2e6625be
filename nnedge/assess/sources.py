"""Assessing what `run` has stored, or a history."""

from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np

from nnedge.assess.assessment import Assessment, assess
from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.control.engine import Engine
from nnedge.control.modes import MODES
from nnedge.errors import InputError
from nnedge.models.dynamic import ProcessModel
from nnedge.models.static import realigned
from nnedge.records import Recording
from nnedge.store import Journal, Models, Store
from nnedge.store.journal import NO_SAMPLES, Rows, recording_of

MOST_ROWS = 2_000_000
MOST_BRIDGED = 5  # rows
NO_SETPOINTS = (
    "The history has no setpoints, so errors count from those of plant.toml. "
    "If the loop had others, name their setpoint_column."
)


def assess_stored(plant: Plant, folder: Path, days: float = inf) -> Assessment:
    """The last `days` that were recorded. Rows in manual, such as a test's, are no controller's."""
    nothing = InputError(f"{folder} {NO_SAMPLES}")
    if not folder.is_dir():
        raise nothing
    with Store(folder) as store:
        journal = Journal(store, plant)
        if not len(rows := journal.with_results(journal.last_number() - MOST_ROWS)):
            raise nothing
        rows = rows[rows["time"] >= rows["time"][-1] - 86_400 * days]
        steps = journal.steps(rows["time"].min() - plant.process.period)
        manual = [batch["number"][batch["mode"] == MODES.index("manual")] for batch in steps]
    rows = rows[~np.isin(rows["number"], np.concatenate(manual))]
    rows = _bridged(rows) if plant.process.kind == "dynamic" else rows
    before, auto = (recording_of(rows[rows["ours"] == ours]) for ours in (False, True))
    return assess(plant, before, auto, _stored_model(plant, folder))


def _bridged(rows: Rows) -> Rows:
    """With a few missed rows filled in, without readings: a slow loop's figures need long stretches."""
    steps = np.diff(rows["number"], append=0)
    counts = np.where((steps > 1) & (steps <= MOST_BRIDGED + 1), steps, 1)
    filled: Rows = np.repeat(rows, counts)
    later = np.arange(len(filled)) - np.repeat(counts.cumsum() - counts, counts)
    filled["number"] += later
    filled["controlled"][later > 0] = np.nan
    return filled


def assess_history(plant: Plant, folder: Path, recording: Recording) -> Assessment:
    """By the active model or, without one, by a model of the history itself."""
    # Only a fit shows how late a line's results were logged.
    model = _stored_model(plant, folder) if plant.process.kind == "dynamic" else "none is used"
    notes = [NO_SETPOINTS] * (recording.setpoints is None)
    if isinstance(model, str):
        model = build_engine(plant)
        try:
            recording = realigned(recording, model.fit(recording, lambda done: None).result_lags)
            notes.append("The model is fitted to this history, and is not stored.")
        except InputError as error:
            model = str(error)
    if not isinstance(model, str) and plant.process.kind == "dynamic":
        recording = ProcessModel.restore(model.state()["trained"]["first"]).aligned(recording)
    found = assess(plant, recording, None, model)
    return replace(found, notes=notes + found.notes)


def _stored_model(plant: Plant, folder: Path) -> Engine | str:
    untrained = "none is trained; `nnedge commission` makes one"
    if not folder.is_dir():
        return untrained
    try:
        with Store(folder) as store:
            models = Models(store, plant)
            loaded = models.load() if models.active else None
    except InputError as error:
        return str(error)
    return loaded.engine if loaded and loaded.model else untrained
