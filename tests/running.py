"""The real commands, against the simulated PLC."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from nnedge.errors import Failure
from nnedge.sim.files import write_files
from nnedge.sim.lines import Rebar
from nnedge.sim.plc import Plc
from nnedge.web.address import address_of, call

PATIENCE = 60
NNEDGE = [sys.executable, "-m", "nnedge"]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def _heed_hangups():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be running under nohup


class Site:
    """A folder with a plant.toml and a history, and the PLC that they describe."""

    def __init__(self, plc, folder):
        self.plc, self.folder, self.state = plc, folder, folder / "plant.state"
        self.plant_file, self.history_file = write_files(plc, folder)

    def edit(self, old, new):
        text = self.plant_file.read_text()
        assert old in text
        self.plant_file.write_text(text.replace(old, new))

    def nnedge(self, command, *arguments, answer=""):
        words = [*NNEDGE, command, "plant.toml", *arguments]
        done = subprocess.run(
            words, cwd=self.folder, input=answer, capture_output=True, text=True, timeout=PATIENCE
        )
        assert "Traceback" not in done.stderr
        return done

    def train(self):
        assert self.nnedge("train", "history.csv").returncode == 0

    @contextmanager
    def started(self, command, *arguments):
        with (self.folder / "log").open("w") as log:
            words = [*NNEDGE, command, "plant.toml", *arguments]
            process = subprocess.Popen(
                words, cwd=self.folder, stdout=log, stderr=log, preexec_fn=_heed_hangups
            )
        try:
            yield process
        finally:
            process.terminate()
            process.wait(PATIENCE)

    @contextmanager
    def running(self, mode="auto", port=0):
        with self.started("run", "--mode", mode, "--port", str(port)) as process:
            # A part that is shown before the first scan is no change of the trigger.
            eventually(lambda: process.poll() is not None or (self.status() or {}).get("age"))
            assert process.poll() is None, self.log
            yield process

    @contextmanager
    def producing(self):
        """Keep the line making parts. Yields the list of them."""
        parts, stop = [], threading.Event()

        def produce():
            while not stop.wait(0.03):
                parts.append(self.plc.step(1 if self.plc.heartbeat_alive else 0.1))

        thread = threading.Thread(target=produce)
        thread.start()
        try:
            yield parts
        finally:
            stop.set()
            thread.join()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def url(self):
        return address_of(self.state)["url"]

    def status(self):
        try:
            return call(self.state)
        except Failure:
            return None


@contextmanager
def rebar_site(folder, steps=10**6):
    with Plc(Rebar(steps), period=0.02) as plc:
        yield Site(plc, folder)
