"""Benchmark the fit and the control step on a Pi 3's core: the aarch64 wheel and Debian's Python, emulated.

A real Pi also waits for its memory and mispredicts branches, so each time is a lower bound.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from nnedge import Controller
from nnedge.sim.loops import Exchanger, Reactor
from tools.bench.a53 import HEADING, HERTZ, costs
from tools.bench.timing import duration
from tools.bench.wide import Wide
from tools.cross.build import ROOT

STEPS, WARM_UP = 300, 20
GAP = 200_000  # instructions between samples


@contextmanager
def work(name: str) -> Iterator[None]:
    print(name, end="\t", flush=True)
    os.getsid(0)
    yield
    os.getsid(0)


def play() -> None:
    for name, process in (
        ("reactor", Reactor()),
        ("exchanger", Exchanger()),
        ("line", Wide("static", 1, 2, 400)),
    ):
        plant, history = process.plant, process.history()
        controller, names = Controller(plant), [*plant.controlled, *plant.disturbances]
        with work(f"{name}: fit, {len(history):,} rows"):
            controller.fit(history)
        for step in range(WARM_UP + STEPS):
            readings = dict(
                zip(names, [*process.controlled.tolist(), *process.disturbances.tolist()], strict=True)
            )
            setpoints = dict(zip(plant.controlled, process.setpoints.tolist(), strict=True))
            with work(f"{name}: step") if step >= WARM_UP else nullcontext():
                moves = controller.step(readings, setpoints)
            process.advance(np.array([*moves.values()]))


def main() -> None:
    subprocess.run([ROOT / "tools" / "install_rigs.sh", "peers"], check=True)
    command = ROOT / "tools" / "arm_python.sh", "-c", "from tools.bench.pi import play; play()"
    found = costs(command, GAP)
    print(f"{HEADING}\n{'instructions':>46}{'cycles':>16}   at {HERTZ / 1e9} GHz")
    for name, (instructions, cycles) in found.items():
        print(f"{name:30}{instructions:16,.0f}{cycles:16,.0f}{duration(cycles / HERTZ):>13}")


if __name__ == "__main__":
    main()
