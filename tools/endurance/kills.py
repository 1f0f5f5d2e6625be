"""kill -9 at random moments of `run` and `train`: python -m tools.endurance.kills [KILLS]

Most victims save a hundred times as often as the product does, so that the kill meets a write.
Every fiftieth lives longer at the product's own intervals, to measure what a kill loses.
"""

import multiprocessing
import os
import random
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nnedge.cli.training import fit_and_store
from nnedge.config import Plant, read_plant
from nnedge.records import Recording
from nnedge.runtime import learner, writer
from nnedge.runtime.loop import open_loop
from nnedge.sim.files import write_files
from nnedge.sim.lines import Rebar
from nnedge.sim.plc import Plc
from nnedge.store import Journal, Models, Store

SLACK = 1.0  # seconds that the save itself may take
LONG_EVERY = 50


def victim(plant_file: Path, folder: Path, history: Recording | None, haste: float) -> None:
    plant = read_plant(plant_file)
    while history:
        fit_and_store(plant, history, folder, "history")
    writer.SAVE_INTERVAL /= haste
    learner.SNAPSHOT_INTERVAL /= haste
    learner.CHECKPOINT_INTERVAL /= haste**2
    with open_loop(plant, folder, "auto") as loop:
        loop.run()


def check(plant: Plant, folder: Path, probe: Recording) -> float:
    """Returns the time of the newest stored sample."""
    with Store(folder) as store:
        assert store.query("PRAGMA integrity_check") == [("ok",)]
        for as_trained in (True, False):
            forecast = Models(store, plant).load(as_trained=as_trained).engine.forecast(probe)
            assert np.sqrt(np.mean((forecast - probe.controlled) ** 2)) < 2, "the model is not whole"
        return float(Journal(store, plant).samples(limit=1)["time"].max(initial=0))


def campaign(kills: int, scratch: Path) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    context, chance = multiprocessing.get_context("forkserver"), random.Random(0)
    history, folder, losses, done = Rebar().history(60), scratch / "plant.state", [], threading.Event()
    with Plc(Rebar(10**9), period=0.01) as plc:

        def produce() -> None:
            while not done.wait(0.02):
                plc.step(0.2)

        plant_file, _ = write_files(plc, scratch)
        plant = read_plant(plant_file)
        began = time.monotonic()
        fit_and_store(plant, history, folder, "history")
        training_time = time.monotonic() - began
        context.set_forkserver_preload([name for name in sys.modules if name.startswith("nnedge")])
        threading.Thread(target=produce, daemon=True).start()
        for kill in range(1, kills + 1):
            long, training = kill % LONG_EVERY == 1, kill % 4 == 0
            arguments = plant_file, folder, history if training else None, 1 if long else 100
            child = context.Process(target=victim, args=arguments)
            child.start()
            time.sleep(
                chance.uniform(7, 12) if long else chance.uniform(0, 3 * training_time if training else 0.5)
            )
            assert child.is_alive(), "it ended by itself"
            killed = time.time()
            child.kill()
            child.join()
            newest = check(plant, folder, history)
            if long:
                losses.append(killed - newest)
        done.set()
    with Store(folder) as store:
        kept = (
            f"{len(Models(store, plant).all())} models and {len(Journal(store, plant).samples()):,} samples"
        )
    print(
        f"{kills:,} kills: the state always opened, with {kept}; at most {max(losses):.1f} s of samples lost"
    )
    assert max(losses) <= writer.SAVE_INTERVAL + SLACK


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        campaign(int(sys.argv[1]) if sys.argv[1:] else 1000, Path(scratch))
