"""Benchmark a loop's features through every interface, at the usual size and at a large one.

Arguments choose among the sizes, from 0. Networks and the firmware have benchmarks of their own.
"""

import compileall
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from nnedge import Controller
from nnedge.history.write import write_recording
from nnedge.sim.files import write_files
from nnedge.sim.plc import Plc
from nnedge.sim.process import Process
from nnedge.web.address import address_of, token_of
from tools.bench.peers import peer
from tools.bench.timing import duration
from tools.bench.wide import Wide
from tools.browser import chromium
from tools.cross.build import ROOT
from tools.emulators import Microbit
from tools.emulators.standalone import wired

# kind, controlled and manipulated tags, disturbances, rows of history
SIZES = [("static", 1, 2, 400), ("static", 4, 20, 3000), ("dynamic", 1, 2, 1000), ("dynamic", 4, 8, 5000)]
STEPS = 500
QUICK = 0.005  # seconds: a test's period
ON_A_BOARD = 2  # loops and DVs at most, so that the image fits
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


def end_of(process: subprocess.Popen[bytes]) -> float:
    process.wait()
    return time.perf_counter()


def fetch(request: str | Request) -> float:
    """The median wait."""
    return float(np.median([seconds(lambda: OPENER.open(request).read()) for _ in range(5)]))


def write_plant(tables: dict[str, Any]) -> None:
    Path("plant.toml").write_text(peer("tomli_w").dumps(tables), encoding="utf-8")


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


def from_tests(wide: Wide) -> Timings:
    """A test lasts as long as the plant needs. nnedge adds time before its first row and after its last."""
    bounds = "".join(f" --bounds {name}=30:70" for name in wide.plant.manipulated)
    for name, options in ("steptest", f"--settling {40 * QUICK}"), ("commission", "--afresh"):
        with Plc(cast(Process, wide), period=QUICK) as plc, TemporaryDirectory() as folder, chdir(folder):
            write_files(plc, Path())
            words = f"{name} plant.toml{bounds} --steps {len(wide.history())} --yes {options}"
            began = last = time.perf_counter()
            with (
                subprocess.Popen([*NNEDGE, *words.split()], stdout=subprocess.DEVNULL) as test,
                ThreadPoolExecutor(1) as waiter,
            ):
                assert plc.await_controller(60)
                yield f"`{name}`, until it is in control", time.perf_counter() - began
                ended = waiter.submit(end_of, test)
                while not ended.done():
                    if plc.step(0.05).ours and plc["io.ack"] == plc["io.trigger"]:
                        last = time.perf_counter()
            assert not test.returncode
            yield f"`{name}`, from its last row to its end", ended.result() - last


def from_programs(wide: Wide) -> Timings:
    """The program takes about as many periods as the history."""
    spell = len(wide.history()) / 10
    segments = [{"to": 60, "per_hour": 36_000 / spell}, {"hold": spell}, {"to": 50}, {"hold": 2 * spell}] * 2
    with Plc(cast(Process, wide)) as plc:
        tables = tomllib.loads(write_files(plc, Path())[0].read_text(encoding="utf-8"))
        del tables["controlled"]["y0"]["setpoint_address"], tables["controlled"]["y0"]["setpoint_range"]
        write_plant(tables | {"programs": {"cycle": {"tag": "y0", "holdback": 5, "segments": segments}}})
        yield "`train`, predictive, with its report", command("train plant.toml history.csv")
        yield "`programs`, with the model's outlook", command("programs plant.toml")
        with serving("run plant.toml --mode=auto"):
            assert plc.await_controller(60)
            plc.step(5)
            yield "`set --program`", command("set plant.toml --program cycle --yes")


def from_a_board(wide: Wide, firmware: Path) -> Timings:
    """An emulated micro:bit, whose serial line and flash are quicker than real ones."""
    capped = f"with at most {ON_A_BOARD} loops and disturbances"
    write_recording(wide.plant, wide.history(), Path("history.csv"))
    with Microbit(firmware) as board:
        tables = wired(wide.plant).model_dump(mode="json", exclude_unset=True)
        write_plant(tables | {"io": tables["io"] | {"url": board.url}})
        yield f"`train`, for a board, {capped}", command("train plant.toml history.csv")
        yield f"`flash`, emulated, {capped}", command("flash plant.toml")


def measured(size: tuple[str, int, int, int], firmware: Path) -> Timings:
    kind, loops, loads, rows = size
    small = Wide(kind, min(loops, ON_A_BOARD), min(loads, ON_A_BOARD), rows)
    parts = [from_python(Wide(*size)), from_python(Wide(*size, "inverse")), from_commands(Wide(*size))]
    parts += [from_tests(Wide(*size)), from_a_board(small, firmware)]
    for part in parts + [from_programs(Wide(*size))] * (kind == "dynamic"):
        with TemporaryDirectory() as folder, chdir(folder):
            yield from part


def main(*chosen: int) -> None:
    compileall.compile_dir(ROOT / "nnedge", quiet=1)  # as an installation does
    sizes = [SIZES[number] for number in chosen] or SIZES
    with TemporaryDirectory() as folder:
        firmware = Microbit.build(Path(folder))
        columns = [{name: duration(taken) for name, taken in measured(size, firmware)} for size in sizes]
    print("| |", " | ".join(f"{k}, {n}×{n}, {d} disturbances, {r:,} rows" for k, n, d, r in sizes), "|")
    for feature in dict.fromkeys(chain(*columns)):
        print(f"| {feature} | {' | '.join(column.get(feature, '') for column in columns)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
