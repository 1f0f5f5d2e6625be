"""Benchmark every feature through every interface, at the usual size and at ten times it."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast
from urllib.request import ProxyHandler, build_opener

import numpy as np

from nnedge import Controller
from nnedge.sim.files import write_files
from nnedge.sim.plc import Plc
from nnedge.sim.process import Process
from nnedge.web.address import address_of
from tools.bench.timing import duration
from tools.bench.wide import Wide
from tools.browser import chromium

# kind, controlled and manipulated tags, disturbances, rows of history
SIZES = [("static", 1, 2, 400), ("static", 4, 20, 4000), ("dynamic", 1, 2, 1000), ("dynamic", 4, 20, 10_000)]
STEPS = 500
NNEDGE = [sys.executable, "-m", "nnedge"]
CALLS = 100_000
C_LOOP = f"""#include "model/nnedge_model.h"
float in[64], out[512];
int main(void) {{ for (long i = 0; i < {CALLS}; i++) nnedge_model_predict(in, out); return 0; }}
"""
Timings = Iterator[tuple[str, float]]


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def command(words: str) -> float:
    return seconds(lambda: subprocess.run([*NNEDGE, *words.split()], check=True, stdout=subprocess.DEVNULL))


def from_python(wide: Wide) -> Timings:
    plant, controller = wide.plant, Controller(wide.plant)
    law, names = plant.control.law, [*plant.controlled, *plant.disturbances]
    yield f"Python `fit`, {law}", seconds(controller.fit, wide.history())
    steps, rounds = [], []
    for _ in range(STEPS):
        readings = dict(zip(names, [*wide.controlled.tolist(), *wide.disturbances.tolist()], strict=True))
        began = time.perf_counter()
        moves = controller.step(readings)
        steps.append(time.perf_counter() - began)
        rounds.append(seconds(controller.learn))
        wide.advance(np.array(list(moves.values())))
    yield f"Python `step`, {law}, median", float(np.median(steps))
    yield f"Python `learn`, {law}, longest", max(rounds)
    if law == "predictive":
        yield "Python `forecast`", seconds(controller.forecast, wide.history())


def from_commands(wide: Wide) -> Timings:
    with Plc(cast(Process, wide), period=0.01 if wide.plant.process.kind == "static" else None) as plc:
        write_files(plc, Path(), "inverse")
        yield "`inspect`", command("inspect plant.toml history.csv")
        yield "`train`, inverse, with its report", command("train plant.toml history.csv")
        yield "`probe`", command("probe plant.toml")
        began = time.perf_counter()
        run = [*NNEDGE, "run", "plant.toml", "--mode=auto", "--port=0"]
        with subprocess.Popen(run, stdout=subprocess.DEVNULL) as running:
            try:
                assert plc.await_controller(60)
                yield "`run`, until it is in control", time.perf_counter() - began
                for _ in range(STEPS if plc.period < 1 else 12):
                    plc.step(5)
                command("status plant.toml")  # the page's process starts after the loop
                yield "`status`", command("status plant.toml")
                yield "`set`", command("set plant.toml --learning on")
                yield from from_the_page(address_of(Path("plant.state"))["url"])
            finally:
                running.terminate()
    for form, out in (("c", "model"), ("onnx", "model.onnx"), ("csv", "samples.csv")):
        yield f"`export`, {form}", command(f"export plant.toml --format {form} --out {out}")
    Path("model/nnedge_selftest.c").unlink()
    Path("loop.c").write_text(C_LOOP)
    subprocess.run(["cc", "-O2", "loop.c", *Path("model").glob("*.c"), "-o", "loop"], check=True)
    yield "C `nnedge_model_predict`", seconds(subprocess.check_call, "./loop") / CALLS
    Path("plant.toml").unlink()
    yield "`init`", command("init history.csv")


def from_the_page(url: str) -> Timings:
    opener = build_opener(ProxyHandler({}))
    for path in ("api/status", "api/trend", "metrics"):
        waits = [seconds(lambda path: opener.open(url + path).read(), path) for _ in range(20)]
        yield f"HTTP `/{path}`, median", float(np.median(waits))
    with chromium() as browser:
        page, began = browser.new_page(), time.perf_counter()
        page.goto(url)
        page.wait_for_selector(".chart path.trace", state="attached")
        yield "The page, until its trends are drawn", time.perf_counter() - began


def main() -> None:
    table: dict[str, list[str]] = {}
    for size in SIZES:
        with TemporaryDirectory() as folder, chdir(folder):
            parts = from_python(Wide(*size)), from_python(Wide(*size, "inverse")), from_commands(Wide(*size))
            for part in parts:
                for feature, time_taken in part:
                    table.setdefault(feature, []).append(duration(time_taken))
    print("| |", " | ".join(f"{k}, {n}×{n}, {d} disturbances, {r:,} rows" for k, n, d, r in SIZES), "|")
    for feature, times in table.items():
        print(f"| {feature} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
