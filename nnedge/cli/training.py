"""Training from the command line, and what it prints."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from rich.padding import Padding

from nnedge.cli.terminal import console, progress_bar, table
from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.control.engine import Engine
from nnedge.errors import Failure
from nnedge.history.read import History, read_history
from nnedge.models import workers
from nnedge.quantities import estimates, number
from nnedge.records import Recording, Training
from nnedge.report.training import write_report
from nnedge.runtime.cores import spare_cores
from nnedge.runtime.host import is_owned
from nnedge.store import Models, Store
from nnedge.store.journal import recorded_in


class Trained(NamedTuple):
    model: int
    engine: Engine
    training: Training


def fit_and_store(
    plant: Plant, recording: Recording, folder: Path, source: str, activate: bool = True
) -> Trained:
    engine = build_engine(plant)
    with progress_bar("Training") as progress, workers.using(spare_cores()):
        training = engine.fit(recording, progress)
    return store_model(plant, engine, training, folder, source, activate)


def store_model(
    plant: Plant, engine: Engine, training: Training, folder: Path, source: str, activate: bool
) -> Trained:
    with Store(folder) as store:
        models = Models(store, plant)
        model = models.add(engine, training, source)
        if activate:
            models.activate(model)
    return Trained(model, engine, training)


def train(plant: Plant, files: Sequence[Path], folder: Path, as_json: bool) -> None:
    """With no files, train on the folder's own samples. A model that is not trusted is only stored."""
    history = read_history(plant, files) if files else History(recorded_in(folder, plant))
    source = ", ".join(file.name for file in files) or "recorded samples"
    trained = fit_and_store(plant, history.recording, folder, source, activate=False)
    conclude(plant, history, trained, folder, as_json)


def conclude(plant: Plant, history: History, trained: Trained, folder: Path, as_json: bool = False) -> None:
    """Write a stored model's report, make it the active one if it is trusted, and say so."""
    model, engine, training = trained
    report = folder / f"report-{model}.html"
    with Store(folder) as store:
        models = Models(store, plant)
        with workers.using(spare_cores()):
            verdict = write_report(report, plant, history, training, engine.state(), model, models.active)
        models.keep_verdict(model, verdict.trusted, verdict.headline)
        if verdict.trusted:
            models.activate(model)
        active = models.active
    if as_json:
        result = {
            "model": model,
            "active": active == model,
            "description": training.model,
            "rows": len(history.recording),
            "held_out_rows": len(training.held_out),
            "error": dict(zip(plant.controlled, training.error.tolist(), strict=True)),
            "linear_error": dict(zip(plant.controlled, training.linear_error.tolist(), strict=True)),
            "paths": [asdict(path) for path in training.paths],
            "verdict": {"trusted": verdict.trusted, "headline": verdict.headline, "reasons": verdict.reasons},
            "report": str(report),
        }
        print(json.dumps(result, indent=2))
    else:
        console.print(history.summary())
        print_fit(plant, training)
        _print_paths(plant, training)
        reasons = [*verdict.reasons, *_wrong_kind(plant, training)]
        console.print(verdict.headline, *(f"- {reason}" for reason in reasons), "", sep="\n")
        standing = ", and is now the active one" if active == model else ""
        console.print(f"Model {model} is stored in {folder}{standing}. Its report: {report}")
        if active == model and is_owned(folder):
            console.print(
                f"The running loop keeps its model until a restart, or `nnedge set --model {model}`."
            )
    if active != model:
        standing = "there is no active model" if active is None else f"model {active} stays the active one"
        raise Failure(
            f"model {model} is not fit to control with, so {standing}. "
            f"To use it all the same: nnedge models PLANT.TOML --use {model}"
        )


def _wrong_kind(plant: Plant, training: Training) -> Iterator[str]:
    times = [(path.time_constant or 0) + (path.dead_time or 0) for path in training.paths]
    if plant.process.kind == "dynamic" and max(times, default=0) < plant.process.period:
        yield 'Every effect comes within a period. If each row is a part, write kind = "static".'


def print_fit(plant: Plant, training: Training) -> None:
    console.print(f"Model: {training.model}")
    for (name, tag), error, linear in zip(
        plant.controlled.items(), training.error, training.linear_error, strict=True
    ):
        unit = f" {tag.unit}".rstrip()
        held_out = f"RMS error on {len(training.held_out):,} held-out rows"
        linear_model = f"a linear model: {number(linear, 3)}{unit}"
        console.print(f"{name}: {held_out} {number(error, 3)}{unit} ({linear_model})")


def _print_paths(plant: Plant, training: Training) -> None:
    rows = []
    for path in training.paths:
        cells = [f"{value} ({interval})" if interval else value for value, interval in estimates(plant, path)]
        rows.append([f"{path.source} → {path.target}", *cells])
    gain = "Gain (90% interval)" if any(path.gain_interval for path in training.paths) else "Gain"
    times = ("Time constant", "Dead time") if plant.process.kind == "dynamic" else ()
    console.print(Padding(table(("Path", gain, *times), rows), (1, 0), expand=False))
