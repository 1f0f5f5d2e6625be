"""Long runs with learning on, one static and one dynamic: python -m tools.endurance.soak [STEPS]

The guards, engine and store are the product's. Time is simulated, at one step a second.
"""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np

from nnedge import archive
from nnedge.cli.training import fit_and_store
from nnedge.control.supervisor import Supervisor
from nnedge.records import Reading
from nnedge.runtime.learner import CHECKPOINT_INTERVAL
from nnedge.runtime.writer import SAVE_INTERVAL, Writer
from nnedge.sim.lines import Rebar
from nnedge.sim.loops import Exchanger
from nnedge.sim.process import Process
from nnedge.store import Models, Store, journal

DAY = 86_400
WEAR_EVERY = 1000  # steps between wear and repair
TENTHS = 10
Soaked = TypeVar("Soaked", bound=Process)


def wear_line(line: Rebar, worn: bool) -> None:
    line.offset, line.effect = (25.0, 0.85) if worn else (0.0, 1.0)


def wear_loop(loop: Exchanger, worn: bool) -> None:
    loop.worn = worn


def from_proc(file: str, key: str) -> int:
    words = Path("/proc/self", file).read_text().split()
    return int(words[words.index(key) + 1])


def megabytes_held() -> float:
    """After a fit malloc keeps several MB of free pages, more or fewer by chance, which would hide a leak."""
    ctypes.CDLL(None).malloc_trim(0)
    return from_proc("status", "RssAnon:") / 1000


def soak(process: Soaked, wear: Callable[[Soaked, bool], None], steps: int, folder: Path) -> None:
    plant, tenth, no_setpoints = process.plant, steps // TENTHS, np.full(1, np.nan)
    journal.MAX_BYTES = 400_000 + 30 * steps  # so that the run meets the cap
    _, engine, training = fit_and_store(plant, process.history(), folder, "history")
    supervisor = Supervisor(plant, engine, training.paths, "auto")
    [tag] = plant.controlled.values()
    moves, errors, off = supervisor.limits.resting, np.zeros(TENTHS), np.zeros(TENTHS, int)
    memory, written = [], from_proc("io", "wchar:")
    with Store(folder) as store:
        writer, models = Writer(store, plant), Models(store, plant)
        for step in range(tenth * TENTHS):
            supervisor.setpoints = setpoints = process.setpoints
            reading = Reading(process.controlled, moves, process.disturbances, no_setpoints)
            orders = supervisor.scan(step, 1, reading)
            assert orders.moves is not None and supervisor.step and supervisor.driving, supervisor.trip
            supervisor.wrote(orders, orders.moves)
            moves = np.where(np.isnan(orders.moves), moves, orders.moves)
            wear(process, step // WEAR_EVERY % 2 == 0)
            process.advance(moves)
            error = abs(process.truth - setpoints).item()
            errors[step // tenth] += error / tenth
            off[step // tenth] += error > (tag.tolerance or np.inf)
            writer.add_step(step, supervisor.step)
            for event in (*engine.learn(), *supervisor.alarms.take()):
                writer.add_event(step, event)
            if step % CHECKPOINT_INTERVAL == 0:
                models.save_learnt(1, supervisor.number, archive.pack(engine.state()))
            if step % SAVE_INTERVAL == 0:
                writer.flush()
            if (step + 1) % tenth == 0:
                memory.append(megabytes_held())
        used = store.bytes_used()
    per_day = (from_proc("io", "wchar:") - written) / steps * DAY
    print(f"{process.title}, {steps:,} steps")
    print(f"  mean error in each tenth: {np.round(errors, 3).tolist()}")
    if tag.tolerance:
        print(f"  parts off in each tenth: {off.tolist()}")
    print(f"  heap after each tenth, MB: {np.round(memory, 1).tolist()}")
    print(f"  store {used / 1e6:.1f} MB of a {journal.MAX_BYTES / 1e6:.1f} MB cap")
    print(f"  {per_day / 1e6:.0f} MB written a day", flush=True)
    assert memory[-1] < memory[1] + 2, "memory grows"
    assert used <= journal.MAX_BYTES, "the store is past its cap"
    assert errors[-3:].sum() <= 1.5 * errors[:3].sum(), "control got worse"
    assert off[-3:].sum() <= 1.5 * off[:3].sum() + 10, "more parts were off"


def main(steps: int) -> None:
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        soak(Rebar(10 * steps), wear_line, steps, Path(first))
        soak(Exchanger(10 * steps), wear_loop, steps, Path(second))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
