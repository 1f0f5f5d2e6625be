"""Benchmark of the running loop: scan lateness at 1 kHz, and a trend over a million stored steps."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Page

from nnedge.cli.training import fit_and_store
from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.io.layout import addresses_of, ports_of
from nnedge.records import Event, Sample
from nnedge.runtime.loop import Loop, open_loop
from nnedge.sim.lines import Rebar
from nnedge.store import Journal, Store
from nnedge.web.address import address_of
from nnedge.web.bridge import page_served
from tools.bench.timing import duration
from tools.browser import chromium
from tools.faults.libmodbus import free_port, serving

PERIOD = 0.001
SECONDS = 10
STEPS = 1_000_000
SPIKE = 700.0


def plant_on(port: int) -> Plant:
    """The rebar line with no trigger, so that every scan is a control step."""
    tables = Rebar.plant.model_dump(exclude_unset=True)
    roles = ("controlled", "manipulated", "disturbances")
    for i, tag in enumerate(tag for role in roles for tag in tables[role].values()):
        tag["address"] = f"holding:{2 * i}:float32"
    tables["process"]["period"] = PERIOD
    tables["io"] = {"url": f"modbus-tcp://127.0.0.1:{port}", "heartbeat": "holding:20:uint16"}
    plant = Plant.model_validate(tables)
    device = ports_of(plant)["io"]
    device.open()
    device.write(dict(zip(addresses_of(plant).values(), [620, 200, *Rebar().disturbances, 0], strict=True)))
    device.close()
    return plant


def keep_learner_busy(loop: Loop) -> None:
    """Each round teaches a second engine a drifting line, and calls for the next round at once."""
    line, pupil = Rebar(), build_engine(loop.plant)
    pupil.restore(loop.learner.loaded.engine.state())
    history, rounds = line.history(), iter(range(10**9))

    def learn() -> list[Event]:
        number = next(rounds)
        row = number % len(history)
        result = history.controlled[row] + 5 * np.sin(number / 50)
        pupil.observe(
            Sample(number, result, history.manipulated[row], history.disturbances[row], line.setpoints)
        )
        pupil.learn()
        loop.learner.wake()
        return []

    loop.learner.loaded.engine.learn = learn  # type: ignore[method-assign]


def bare_lateness() -> list[float]:
    found, due = [], time.monotonic()
    for _ in range(int(SECONDS / PERIOD)):
        due += PERIOD
        time.sleep(max(0, due - time.monotonic()))
        found.append(time.monotonic() - due)
        due += found[-1] // PERIOD * PERIOD
    return found


@contextmanager
def tabs(folder: Path, count: int) -> Iterator[list[Page]]:
    with chromium() as browser:
        pages = [browser.new_page() for _ in range(count)]
        for page in pages:
            page.goto(address_of(folder)["url"])
            page.wait_for_selector(".chart path.trace", state="attached")
        yield pages


@contextmanager
def real_time(wanted: bool) -> Iterator[None]:
    """This thread's priority, as the systemd unit sets the scan's. It needs root."""
    if wanted:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(20))
    yield
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def bare_beside_tabs(folder: Path, count: int, urgent: bool) -> tuple[float, float]:
    """When a bare timer loop began, and its 99th percentile."""
    with tabs(folder, count) if count else nullcontext():
        time.sleep(3)
        with real_time(urgent):
            return time.monotonic(), float(np.quantile(bare_lateness(), 0.99))


def time_trend(folder: Path) -> float:
    with tabs(folder, 1) as [page]:
        began = time.monotonic()
        with page.expect_response(lambda it: "api/trend" in it.url and "2419200" in it.url) as answer:
            page.select_option("#window", "2419200")
        assert any(SPIKE in values for values in answer.value.json()["controlled"].values())
        page.evaluate("() => new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        return time.monotonic() - began


def measure(loop: Loop, scans: list[tuple[float, float]], other: ProcessPoolExecutor) -> None:
    while not (loop.folder / "page.json").exists():
        time.sleep(0.1)
    for count, urgent in ((0, False), (5, False), (5, True))[: 2 + (os.geteuid() == 0)]:
        if urgent:
            os.sched_setscheduler(os.getpid(), os.SCHED_FIFO, os.sched_param(20))  # the main thread scans
        began, bare = other.submit(bare_beside_tabs, loop.folder, count, urgent).result()
        heard = [late for when, late in scans.copy() if 0 <= when - began <= SECONDS]
        ours = np.quantile(heard, 0.99)
        print(
            f"p99 scan lateness, {count} tabs{', real-time' * urgent}: {duration(ours)}; "
            f"bare timer loop {duration(bare)}; {ours / bare:.2f}× (at most 2×)"
        )
    loop.learner.enabled = False
    drawn = duration(other.submit(time_trend, loop.folder).result())
    print(f"trend of {STEPS:,} steps drawn, spike and all: {drawn} (under 1 s)")
    loop.stop()


def fill(folder: Path, plant: Plant) -> None:
    """Twelve days at a 1 s period, in chunks as the loop saves them."""
    with Store(folder) as store, store.transaction():
        journal = Journal(store, plant)
        rows = np.zeros(STEPS, journal.step_type)
        rows["number"] = np.arange(STEPS)
        rows["time"] = time.time() - 3600 - STEPS + rows["number"]
        rows["controlled"] = np.random.default_rng(0).normal(620, 0.2, (STEPS, 1))
        rows["controlled"][STEPS // 3] = SPIKE
        for chunk in rows.reshape(-1, 5):
            journal.append(chunk.tobytes(), bytes(5 * journal.sample_type.itemsize))


def main() -> None:
    port, scans = free_port(), list[tuple[float, float]]()
    with (
        TemporaryDirectory() as scratch,
        ExitStack() as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other,
    ):
        with real_time(os.geteuid() == 0):  # a real PLC does not queue for our cores
            server.enter_context(serving(folder := Path(scratch), "tcp", port))
        plant = plant_on(port)
        fit_and_store(plant, Rebar().history(), folder, "history")
        fill(folder, plant)
        with open_loop(plant, folder, "auto") as loop, page_served(loop, "benchmark", "127.0.0.1", 0):
            keep_learner_busy(loop)
            loop.spawn(lambda: measure(loop, scans, other))

            def note_scan() -> bool:
                scans.append((time.monotonic(), loop.timer.lateness))
                return False

            loop.run(until=note_scan)


if __name__ == "__main__":
    main()
