"""A long run with learning on: python -m tools.endurance.soak [STEPS]

The guards, engine and store are the product's. Time is simulated, at one part a second.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nnedge import archive
from nnedge.cli.training import fit_and_store
from nnedge.control.supervisor import Supervisor
from nnedge.records import Reading
from nnedge.runtime.learner import CHECKPOINT_INTERVAL
from nnedge.runtime.writer import SAVE_INTERVAL, Writer
from nnedge.sim.lines import Rebar
from nnedge.store import Models, Store, journal

DAY = 86_400
WEAR_EVERY = 1000  # parts
STRETCHES = 10


def from_proc(file: str, key: str) -> int:
    words = Path("/proc/self", file).read_text().split()
    return int(words[words.index(key) + 1])


def soak(steps: int, folder: Path) -> None:
    line, stretch = Rebar(10 * steps), steps // STRETCHES
    plant, nothing = line.plant, np.full(1, np.nan)
    journal.MAX_BYTES = 250_000 + 30 * steps  # so that the run meets the cap
    _, engine, training = fit_and_store(plant, line.history(), folder, "history")
    supervisor, moves = Supervisor(plant, engine, training.paths, "auto"), np.array([220.0])
    off, memory, written = np.zeros(STRETCHES, int), [], from_proc("io", "wchar:")
    with Store(folder) as store:
        writer, models = Writer(store, plant), Models(store, plant)
        for step in range(stretch * STRETCHES):
            orders = supervisor.scan(step, 1, Reading(line.controlled, moves, line.disturbances, nothing))
            assert orders.moves is not None and supervisor.step and supervisor.mode == "auto", supervisor.trip
            supervisor.wrote(orders, moves := orders.moves)
            if step % WEAR_EVERY == 0:
                line.offset, line.effect = ((25.0, 0.85), (0.0, 1.0))[step // WEAR_EVERY % 2]
            line.advance(moves)
            off[step // stretch] += bool((abs(line.truth - line.setpoints) > line.tolerances).any())
            writer.add_step(step, supervisor.step)
            for event in (*engine.learn(), *supervisor.alarms.take()):
                writer.add_event(step, event)
            if step % CHECKPOINT_INTERVAL == 0:
                models.save_learnt(1, supervisor.number, archive.pack(engine.state()))
            if step % SAVE_INTERVAL == 0:
                writer.flush()
            if (step + 1) % stretch == 0:
                memory.append(from_proc("status", "VmRSS:") / 1000)
        used = store.bytes_used()
    per_day = (from_proc("io", "wchar:") - written) / steps * DAY
    print(f"parts off in each tenth of {steps:,}: {off.tolist()}")
    print(f"memory after each tenth, MB: {np.round(memory, 1).tolist()}")
    print(f"store {used / 1e6:.1f} MB of a {journal.MAX_BYTES / 1e6:.1f} MB cap")
    print(f"{per_day / 1e6:.0f} MB written a day")
    assert memory[-1] < memory[1] + 3, "memory grows"
    assert used <= journal.MAX_BYTES, "the store is past its cap"
    assert off[-3:].sum() <= 1.5 * off[:3].sum() + 10, "control got worse"


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        soak(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, Path(scratch))
