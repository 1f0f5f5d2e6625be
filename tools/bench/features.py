"""Benchmark a loop's features through every interface, at the usual size and at a large one.

Arguments choose among the sizes, from 0. Networks, boards and `commission` have benchmarks of their own.
"""

import compileall
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from nnedge import Controller
from nnedge.sim.files import write_files
from nnedge.sim.plc import Plc
from nnedge.sim.process import Process
from nnedge.web.address import address_of, token_of
from tools.bench.timing import duration
from tools.bench.wide import Wide
from tools.browser import chromium
from tools.cross.build import ROOT

# kind, controlled and manipulated tags, disturbances, rows of history
SIZES = [("static", 1, 2, 400), ("static", 4, 20, 3000), ("dynamic", 1, 2, 1000), ("dynamic", 4, 8, 5000)]
STEPS = 500
NNEDGE = [sys.executable, "-m", "nnedge"]
OPENER = build_opener(ProxyHandler({}))
STATE = Path("plant.state")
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


@contextmanager
def serving(words: str) -> Iterator[None]:
    with subprocess.Popen([*NNEDGE, *words.split(), "--port=0"], stdout=subprocess.DEVNULL) as server:
        try:
            yield
        finally:
            server.terminate()


def fetch(request: str | Request) -> float:
    """The median wait."""
    return float(np.median([seconds(lambda: OPENER.open(request).read()) for _ in range(5)]))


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
        yield from while_it_runs(plc)
    yield "`assess`, of the history", command("assess plant.toml history.csv")
    yield "`models`", command("models plant.toml")
    yield "`service`", command("service plant.toml --out nnedge.service --user nobody")
    for form, out in (("c", "model"), ("onnx", "model.onnx"), ("csv", "samples.csv")):
        yield f"`export`, {form}", command(f"export plant.toml --format {form} --out {out}")
    Path("model/nnedge_selftest.c").unlink()
    Path("loop.c").write_text(C_LOOP)
    subprocess.run(["cc", "-O2", "loop.c", *Path("model").glob("*.c"), "-o", "loop"], check=True)
    yield "C `nnedge_model_predict`", seconds(subprocess.check_call, "./loop") / CALLS
    Path("plant.toml").unlink()
    yield "`init`", command("init history.csv")


def while_it_runs(plc: Plc) -> Timings:
    began = time.perf_counter()
    with serving("run plant.toml --mode=auto"):
        assert plc.await_controller(60)
        yield "`run`, until it is in control", time.perf_counter() - began
        for _ in range(STEPS if plc.period < 1 else 5):
            plc.step(5)
        yield "`status`", command("status plant.toml")
        yield "`set`", command("set plant.toml --learning on")
        yield from from_the_page(address_of(STATE)["url"])
        began = time.perf_counter()
        with serving("site plant.toml --state site"):
            while not Path("site/page.json").exists() and time.perf_counter() < began + 60:
                time.sleep(0.01)
            OPENER.open(address_of(Path("site"))["url"] + "api/site").read()
            yield "`site`, until it answers", time.perf_counter() - began


def from_the_page(url: str) -> Timings:
    yield "HTTP, the first request, which starts the server", seconds(lambda: OPENER.open(url).read())
    for path in ("api/status", "api/trend", "api/events", "metrics"):
        yield f"HTTP `/{path}`", fetch(url + path)
    token = {"Authorization": f"Bearer {token_of(STATE)}"}
    yield "HTTP `/api/set`", fetch(Request(url + "api/set", b'{"learning": true}', token))
    with chromium() as browser:
        page, began = browser.new_page(), time.perf_counter()
        page.goto(url)
        page.wait_for_selector(".chart path.trace", state="attached")
        yield "The page, until its trends are drawn", time.perf_counter() - began


def main(*chosen: int) -> None:
    compileall.compile_dir(ROOT / "nnedge", quiet=1)  # as an installation does
    table: dict[str, list[str]] = {}
    sizes = [SIZES[number] for number in chosen] or SIZES
    for size in sizes:
        with TemporaryDirectory() as folder, chdir(folder):
            parts = from_python(Wide(*size)), from_python(Wide(*size, "inverse")), from_commands(Wide(*size))
            for part in parts:
                for feature, time_taken in part:
                    table.setdefault(feature, []).append(duration(time_taken))
    print("| |", " | ".join(f"{k}, {n}×{n}, {d} disturbances, {r:,} rows" for k, n, d, r in sizes), "|")
    for feature, times in table.items():
        print(f"| {feature} | {' | '.join(times)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
