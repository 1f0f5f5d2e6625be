"""Benchmark `nnedge site`: the memory of five loops, and a thousand through a real Mosquitto. Linux only."""

import compileall
import multiprocessing
import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Page

import nnedge
from nnedge.config import Plant
from nnedge.config.publish import Publish
from nnedge.runtime.publish.publisher import TICK, Publisher
from nnedge.sim.files import write_files
from nnedge.sim.loops import Exchanger
from nnedge.sim.plc import Plc
from nnedge.web.address import address_of, call
from tools.bench.memory import NNEDGE
from tools.browser import chromium
from tools.faults.libmodbus import free_port

MACHINES, LOOPS_EACH = 5, 200  # more in one process would pass select()'s 1,024 descriptors
STEPS, PERIOD = 300, 0.1
STARTS_PER_TICK = 10  # so that the statuses are spread over their interval
TRIALS = 20


@contextmanager
def started(*words: str | Path, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, cwd=folder, stdout=quiet, stderr=quiet) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def site_page(folder: Path, *places: str) -> Iterator[tuple[int, Page]]:
    """The site's process id, and its page."""
    shutil.rmtree(folder / "site.state", ignore_errors=True)
    with started(*NNEDGE, "site", *places, "--port", "0", folder=folder) as site, chromium() as browser:
        while not (folder / "site.state" / "page.json").exists():
            time.sleep(0.1)
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(address_of(folder / "site.state")["url"])
        yield site.pid, page


def megabytes(pid: int, measure: str) -> float:
    """Of the process and its children. "Pss" divides each shared page among those that share it."""
    own = int(re.findall(rf"\n{measure}:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[0])
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return own * 1024 / 1e6 + sum(megabytes(int(child), measure) for child in children)


def five_loops(folder: Path) -> tuple[Plant, dict[str, Any]]:
    """Returns one of them, and its status."""
    names = [f"loop{number}" for number in range(5)]
    with ExitStack() as stack:
        plcs, pids = [stack.enter_context(Plc(Exchanger(STEPS), period=PERIOD)) for _ in names], list[int]()
        for name, plc in zip(names, plcs, strict=True):
            files = write_files(plc, folder / name)
            if pids:
                shutil.copytree(folder / "trained", folder / name / "plant.state")
            else:
                subprocess.run([*NNEDGE, "train", *files], check=True, stdout=subprocess.DEVNULL)
                shutil.copytree(folder / name / "plant.state", folder / "trained")
            run = started(*NNEDGE, "run", files[0], "--mode", "auto", "--port", "0", folder=folder)
            pids.append(stack.enter_context(run).pid)
            plc.await_controller(60)
        for _ in range(STEPS):
            for plc in plcs:
                plc.step(5)
        site, page = stack.enter_context(site_page(folder, *names))
        for name in names:
            page.get_by_role("link", name=name).click()
            page.wait_for_selector(".chart path.trace", state="attached")
            page.get_by_role("link", name="All loops").click()
        shared = sum(megabytes(pid, "Pss") for pid in (site, *pids))
        # Other programs may share the libraries, and so lower the first figure. The second counts them once.
        whole = megabytes(site, "Rss") + sum(megabytes(pid, "Anonymous") for pid in pids)
        print(
            f"five loops and the site: PSS {shared:.0f} MB; with every library in full {whole:.0f} MB (300)"
        )
        return plcs[0].process.plant, call(folder / names[0] / "plant.state")


def machine(plant: Plant, url: str, status: dict[str, Any], names: list[str], orders: Connection) -> None:
    """Real publishers, each with a connection of its own, on a recorded status. An order raises an alarm."""
    os.nice(10)  # as the site is, or a thousand threads would leave it no turn
    statuses = {name: status | {"instance": name} for name in names}

    def status_of(name: str) -> dict[str, Any]:
        return statuses[name] | {"time": time.time()}

    publishers = []
    for name in names:
        named = plant.model_copy(update={"publish": Publish(url=url, name=name, timeout=30)})
        publishers.append(Publisher(named, Path(), partial(status_of, name), lambda _: None))
    for rounds in count(1):
        for publisher in publishers[: rounds * STARTS_PER_TICK]:
            publisher.tick()
        time.sleep(TICK)
        if orders.poll():
            alarm = {"kind": "trip", "message": f"Alarm on {(name := orders.recv())}.", "level": "alarm"}
            statuses[name] |= {"alarms": [alarm], "events": [alarm | {"time": time.time()}]}


def seconds_until(page: Page, selector: str, text: str) -> float:
    began = time.monotonic()
    while text not in page.inner_text(selector):
        if time.monotonic() > began + 120:
            raise TimeoutError(f"{text!r} never showed: {page.inner_text('#top')}")
        time.sleep(0.1)
    return time.monotonic() - began


def thousand_loops(folder: Path, plant: Plant, status: dict[str, Any]) -> None:
    port, total, context = free_port(), MACHINES * LOOPS_EACH, multiprocessing.get_context("spawn")
    (folder / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
    )
    url = f"mqtt://127.0.0.1:{port}/works"
    calm: dict[str, Any] = status | {"alarms": []}
    for tag in calm["controlled"].values():
        tag["level"] = None
    with ExitStack() as stack:
        stack.enter_context(started("/usr/sbin/mosquitto", "-c", "mosquitto.conf", folder=folder))
        site, page = stack.enter_context(site_page(folder, url))
        machines = []
        for number in range(MACHINES):
            ours, theirs = context.Pipe()
            names = [f"pi{number}-loop{i}" for i in range(LOOPS_EACH)]
            process = context.Process(target=machine, args=(plant, url, calm, names, theirs))
            process.start()
            stack.callback(process.kill)
            machines.append((process, ours, names))
        seconds_until(page, "#summary", f"{total} well")
        delays = []
        for trial in range(TRIALS):
            _, orders, names = machines[trial % MACHINES]
            time.sleep(random.random())
            orders.send(names[trial])
            delays.append(seconds_until(page, "#loops", f"Alarm on {names[trial]}."))
        median = sorted(delays)[TRIALS // 2]
        print(f"{total} loops: an alarm is on the page in {median:.2f} s, at worst {max(delays):.2f} (2)")
        for dead, number in enumerate((signal.SIGKILL, signal.SIGSTOP), 1):
            pid = machines[dead][0].pid
            assert pid
            os.kill(pid, number)
            taken = seconds_until(page, "#summary", f"{dead * LOOPS_EACH} not known")
            keep_alive = Publish(url=url).keep_alive
            print(f"after {number.name}, all {LOOPS_EACH} loops show as dead in {taken:.1f} s ({keep_alive})")
        print(f"the site's process: {megabytes(site, 'Rss'):.0f} MB")


def main() -> None:
    compileall.compile_dir(nnedge.__path__[0], quiet=1)  # as pip does
    with TemporaryDirectory() as scratch:
        thousand_loops(Path(scratch), *five_loops(Path(scratch)))


if __name__ == "__main__":
    main()
