"""The demo: the real loop on a simulated PLC, beside a twin plant under its usual controller."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nnedge.cli.terminal import console, table
from nnedge.cli.training import fit_and_store, print_fit
from nnedge.cli.view import shown
from nnedge.config import Plant, Tag, read_plant
from nnedge.history.read import read_recording
from nnedge.records import Array
from nnedge.runtime.loop import Loop, open_loop
from nnedge.sim.catalogue import find_process
from nnedge.sim.plc import Step
from nnedge.sim.process import Process
from nnedge.sim.remote import RemotePlc
from nnedge.web.bridge import page_served

SECONDS = 24  # that a plant's own script takes, so that it can be watched
LINES = 20


@contextmanager
def trained_on(
    name: str, steps: int | None, law: str | None, **timing: Any
) -> Iterator[tuple[RemotePlc, Plant, Path]]:
    """A simulated PLC, its plant, and a state folder with a model of it."""
    with (
        TemporaryDirectory(prefix="nnedge-demo-") as scratch,
        RemotePlc(name, Path(scratch), steps, law=law, **timing) as plc,
    ):
        plant, folder = read_plant(plc.plant_file), Path(scratch, "plant.state")
        recording = read_recording(plant, [plc.history_file])
        console.print(f"{find_process(name).title}: training on {len(recording):,} recorded rows.")
        print_fit(plant, fit_and_store(plant, recording, folder, plc.history_file.name).training)
        yield plc, plant, folder


def demo(name: str, law: str | None, steps: int | None, port: int) -> None:
    kind = find_process(name)
    race = Race(kind(steps))
    with trained_on(name, steps, law, pace=SECONDS / kind().steps) as (plc, plant, folder):
        console.print(f"Controlling it by the {plant.control.law} law. The rival is {kind.rival_name}.")
        with (
            open_loop(plant, folder, "auto") as loop,
            shown(loop, race.standing, step_lines=False),
            page_served(loop, kind.title, "127.0.0.1", port),
        ):
            loop.spawn(lambda: _follow(plc, race, loop))
            loop.run()
    race.print_result()


def _follow(plc: RemotePlc, race: "Race", loop: Loop) -> None:
    for step in plc.steps():
        if loop.stopped.is_set():
            return
        race.add(step)
    loop.stop()


class Race:
    """nnedge's true errors, beside those of the rival on a twin with the same script."""

    def __init__(self, twin: Process) -> None:
        self._twin, self._rival, self._plant = twin, twin.rival(), twin.plant
        self._static = twin.plant.process.kind == "static"
        self._tolerances = np.array([tag.tolerance or np.inf for tag in twin.plant.controlled.values()])
        self._errors = np.zeros((2, len(self._tolerances)))
        self._moved = np.zeros((2, len(twin.plant.manipulated)))
        self._off = np.zeros(2, int)
        self._count = 0

    def add(self, step: Step) -> None:
        twin = self._twin
        result = None if self._static and not self._count else twin.controlled
        twin.advance(moves := self._rival(result, twin.disturbances, twin.setpoints))
        self._moved += [step.moves, moves]
        errors = abs(self._plant.misses(np.array([step.truth, twin.truth]), step.setpoints))
        self._errors += errors
        self._off += (errors > self._tolerances).any(axis=1)
        self._count += 1
        if step.number % max(1, twin.steps // LINES) == 0:
            ours = f"{self._values(step.truth)}  {_named(self._plant.manipulated, step.moves)}"
            word = "part" if self._static else "step"
            if not self._static:
                aims = step.setpoints[~np.isnan(step.setpoints)]
                ours = f"setpoint {', '.join(f'{value:#.4g}' for value in aims)}  {ours}"
            console.print(f"{word} {step.number:>5}  {ours}  |  rival {self._values(twin.truth)}")
        if step.notice:
            console.print(f"Wear: {step.notice}.")

    def standing(self) -> str:
        done = f"{self._count:,} of {self._twin.steps:,}"
        return (
            f"Part {done}: {self._off[0]} off, and {self._off[1]} under the rival"
            if self._static
            else f"Step {done}"
        )

    def print_result(self) -> None:
        rows = []
        if self._static:
            aims = [
                f"{tag.setpoint:g} ± {tag.tolerance:g} {tag.unit}" for tag in self._plant.controlled.values()
            ]
            rows.append([f"Parts outside {' or '.join(aims)}, of {self._count:,}", *map(str, self._off)])
        for (name, tag), errors in zip(self._plant.controlled.items(), self._errors.T, strict=True):
            means = errors / max(1, self._count)
            what = (
                f"Mean error of {name}" if tag.setpoint is not None else f"Mean of {name} beyond its limits"
            )
            rows.append([what, *(f"{mean:.3g} {tag.unit}" for mean in means)])
        for (name, move), sums in zip(self._plant.manipulated.items(), self._moved.T, strict=True):
            if move.cost:
                costs = move.cost * sums / max(1, self._count)
                rows.append([f"Cost of {name} an hour", *(f"{cost:.3g}" for cost in costs)])
        console.print()
        console.print(table(("", "nnedge", self._twin.rival_name), rows))

    def _values(self, controlled: Array) -> str:
        return _named(self._plant.controlled, controlled)


def _named(tags: Mapping[str, Tag], values: Array) -> str:
    pairs = zip(tags.items(), values, strict=True)
    return "  ".join(f"{name}={value:#.4g} {tag.unit}".rstrip() for (name, tag), value in pairs)
