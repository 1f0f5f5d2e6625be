"""The demo of a program: the real loop fires a simulated kiln, beside a twin under a PI."""

import numpy as np

from nnedge.cli.showcase import trained_on
from nnedge.cli.terminal import console, table
from nnedge.cli.view import shown
from nnedge.config import Plant
from nnedge.control.programs.outlook import outlook_of
from nnedge.control.programs.words import lasting
from nnedge.records import Recording
from nnedge.runtime.changes import Change, make_change
from nnedge.runtime.loop import Loop, open_loop
from nnedge.sim.kiln import Kiln
from nnedge.sim.remote import RemotePlc
from nnedge.store import Runs, Store
from nnedge.store.journal import Rows
from nnedge.web.bridge import page_served

SCAN = 0.01  # seconds that stand for a period


def fire(law: str | None, steps: int | None, port: int) -> None:
    twin = Kiln(steps)
    [(name, program)] = twin.plant.programs.items()
    with trained_on("kiln", steps, law, period=Kiln.period) as (plc, plant, folder):
        with open_loop(plant, folder, "auto") as loop:
            console.print(outlook_of(plant, name, loop.learner.loaded.engine.state(), None).message)
            console.print(
                f"Firing it {Kiln.period / SCAN:,.0f} times as fast, by the {plant.control.law} law."
            )
            loop.timer.period = SCAN
            with shown(loop, step_lines=False), page_served(loop, Kiln.title, "127.0.0.1", port):
                loop.spawn(lambda: _follow(plc, loop, name))
                loop.run()
        with Store(folder) as store:
            runs = Runs(store, plant)
            fired = [runs.steps(run)[1] for run in runs.newest(1)]
    if fired and len(fired[0]) > 1:
        _print_result(plant, fired[0], twin.fire(program, twin.rival(), len(fired[0]) if steps else None))


def _follow(plc: RemotePlc, loop: Loop, name: str) -> None:
    programmer = loop.supervisor.programmer
    for step in plc.steps():
        if loop.stopped.is_set() or (programmer.batch and not programmer.batch.run.active):
            break
        if not programmer.batch and loop.supervisor.step:
            make_change(loop, Change(program=name), "The demo")
        if step.notice:
            console.print(f"Wear: {step.notice}.")
    loop.stop()


def _print_result(plant: Plant, ours: Rows, theirs: Recording) -> None:
    assert theirs.setpoints is not None
    columns = [
        [
            f"{np.nanmean(abs(errors)):.2f} °C",
            f"{np.nanmax(abs(errors)):.1f} °C",
            f"{np.nanmean(abs(np.diff(power[:, 0]))):.2f}%",
            lasting(len(errors) * plant.process.period),
        ]
        for errors, power in (
            (ours["controlled"] - ours["setpoints"], ours["manipulated"]),
            (theirs.controlled - theirs.setpoints, theirs.manipulated),
        )
    ]
    labels = "Mean error", "Worst error", "The heater's mean step", "Length of the firing"
    console.print()
    console.print(table(("", "nnedge", Kiln.rival_name), list(zip(labels, *columns, strict=True))))
