"""A step test from the command line: the plan, the confirmation, the run and the file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from math import inf
from pathlib import Path

from nnedge.cli.options import assignments
from nnedge.cli.scripted import actuator_bounds, bounded_loop, run_script
from nnedge.cli.terminal import console
from nnedge.config import Plant
from nnedge.control.commissioning import experiment_on
from nnedge.control.step_test import StepTest
from nnedge.errors import Failure, InputError
from nnedge.history.write import write_recording
from nnedge.records import Array, Sample, Situation
from nnedge.store import Journal, Store

PARTS = 200
SETTLING_TIMES = 15


def plan(plant: Plant, bounds: Sequence[str], settling: float | None, rows: int | None) -> StepTest:
    limits = actuator_bounds(plant, assignments("--bounds", bounds, "TAG=LOW:HIGH"))
    if plant.process.kind == "static":
        return StepTest(limits, 1, rows or PARTS)
    period = plant.process.period
    if settling is None or not 4 * period <= settling < inf:
        raise InputError(
            f"give --settling: about how many seconds the process takes to settle, {4 * period:g} or more"
        )
    periods = round(settling / period)
    return StepTest(limits, periods, rows or SETTLING_TIMES * periods)


def record(plant: Plant, folder: Path, test: StepTest, out: Path, confirmed: bool) -> None:
    if out.exists() or not os.access(out.parent, os.W_OK):
        raise InputError(
            f"{out} {'exists' if out.exists() else 'cannot be written'}; choose another with --out"
        )
    # Random levels know nothing of where the readings will go.
    careful = experiment_on(plant, test.bounds) if _limited(plant) else None

    def script(situation: Situation, sample: Sample | None) -> Array:
        moves = test.next_moves()
        return careful.next_moves(situation, sample) if careful else moves

    def progress() -> str:
        return f"Step test: {min(test.made, test.rows):,} of {test.rows:,} rows"

    with bounded_loop(plant, folder, test.bounds, _described(plant, test), confirmed) as loop:
        first, beside = loop.supervisor.number, [careful.think] if careful else []
        try:
            run_script(loop, script, lambda: test.done, lambda: careful and careful.stopped, progress, beside)
        finally:
            _keep(plant, folder, first, out)
    if why := loop.supervisor.trip or (careful and careful.stopped):
        raise Failure(f"the test stopped at the safe values: {why}")


def _limited(plant: Plant) -> list[str]:
    return [name for name, tag in plant.controlled.items() if tag.limits and not tag.sampled]


def _described(plant: Plant, test: StepTest) -> list[str]:
    length = f"{test.rows:,} parts"
    if plant.process.kind == "dynamic":
        length = str(timedelta(seconds=round(test.rows * plant.process.period)))
    lines = [f"The test takes {length}. Ctrl-C ends it early, and keeps what it has."]
    if limited := _limited(plant):
        lines.append(f"It starts with small moves, to keep {', '.join(limited)} within limits.")
    if unguarded := [name for name, tag in plant.controlled.items() if not tag.trip and name not in limited]:
        lines.append(f"No trip limits in plant.toml would stop it for {', '.join(unguarded)}.")
    return lines


def _keep(plant: Plant, folder: Path, first: int, out: Path) -> None:
    with Store(folder) as store:
        recording = Journal(store, plant).recording(first)
    if len(recording):
        write_recording(plant, replace(recording, setpoints=None), out)
        console.print(f"Wrote {len(recording):,} rows to {out}. Give it to `nnedge train`.")
    else:
        console.print("No row was recorded.")
