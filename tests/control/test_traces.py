"""Pinned closed loops, so that a change which is meant to alter no move can be shown to alter none.

After a change that is meant to alter moves, `python -m tests.control.test_traces` writes the traces anew.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from nnedge import Controller
from nnedge.config import Plant
from nnedge.control.supervisor import Supervisor
from nnedge.records import Reading
from tools.bench.wide import Wide

FOLDER = Path(__file__).with_name("traces")
STEPS, DROPOUT, MANUAL = 150, range(70, 72), range(100, 110)
ROUNDING = 0.05  # of moves from 0 to 100: the fit and the kernel round differently on each CPU
CASES = {f"{kind}-{loops}x{loops}": (kind, loops) for kind in ("dynamic", "static") for loops in (1, 2)}


def process_of(case):
    return Wide(*CASES[case], loads=1, rows=600)


@cache
def fitted(case):
    process = process_of(case)
    tables = process.plant.model_dump(exclude_unset=True)
    tables["manipulated"]["u0"]["max_step"] = 8
    tables["model"] = {"hidden": []}  # a network's fit would magnify the rounding
    controller = Controller(Plant.model_validate(tables))
    paths = controller.fit(process.history()).paths
    return controller.plant, controller._pipeline.engine.state(), paths


def controller_of(case):
    plant, state, paths = fitted(case)
    controller = Controller(plant)
    controller._pipeline.engine.restore(state)
    controller._pipeline.use(controller._pipeline.engine, paths)
    return controller


def through_controller(case):
    controller = controller_of(case)
    plant = controller.plant

    def law(step, cvs, dvs, setpoints, applied):
        readings = dict(zip([*plant.controlled, *plant.disturbances], [*cvs, *dvs], strict=True))
        readings |= dict(zip(plant.manipulated, applied, strict=True))
        moves = controller.step(readings, dict(zip(plant.controlled, setpoints, strict=True)))
        return applied if step in MANUAL else np.array([*moves.values()])

    return law


def through_supervisor(case):
    plant, _, paths = fitted(case)
    supervisor = Supervisor(plant, controller_of(case)._pipeline.engine, paths, "auto")

    def law(step, cvs, dvs, setpoints, applied):
        supervisor.request, supervisor.setpoints = "manual" if step in MANUAL else "auto", setpoints
        reading = Reading(cvs, applied, dvs, np.full(len(cvs), np.nan), advance=1)
        orders = supervisor.scan(step, 1, reading)
        written = np.full(len(applied), np.nan) if orders.moves is None else orders.moves
        supervisor.wrote(orders, written)
        return np.where(np.isnan(written), applied, written)

    return law


INTERFACES = {"controller": through_controller, "supervisor": through_supervisor}


def trace(case, interface):
    """Each step's true CVs and moves, through setpoint steps, loads, a lost reading and a spell in manual."""
    process, law, rows = process_of(case), INTERFACES[interface](case), []
    moves = np.full(len(process.truth), 50.0)
    for step in range(STEPS):
        setpoints = process.setpoints + (0, 8, -6, -6, 4)[step // 30] / np.arange(1, len(moves) + 1)
        cvs = process.controlled * (np.nan if step in DROPOUT else 1)
        moves = law(step, cvs, process.disturbances, setpoints, moves)
        process.advance(moves)
        rows.append([*process.truth, *moves])
    return np.array(rows)


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("case", CASES)
def test_a_closed_loop_runs_as_it_was_pinned(case, interface):
    pinned = np.loadtxt(FOLDER / f"{case}-{interface}.csv", delimiter=",")
    np.testing.assert_allclose(trace(case, interface), pinned, rtol=0, atol=ROUNDING)


if __name__ == "__main__":
    for case in CASES:
        for interface in INTERFACES:
            np.savetxt(FOLDER / f"{case}-{interface}.csv", trace(case, interface), "%.3f", ",")
