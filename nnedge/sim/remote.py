"""The simulated PLC in a process of its own, where it cannot hold the controller up."""

import multiprocessing
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from nnedge.errors import Failure
from nnedge.sim.catalogue import find_process
from nnedge.sim.files import write_files
from nnedge.sim.plc import Plc, Step
from nnedge.sim.process import Process

_START_WAIT = 60.0
_ACK_WAIT = 1.0


class RemotePlc:
    """Inside `with` it serves, and `folder` holds its plant.toml and history.csv.

    `period` is the controller's scan, and `pace` the least time that a step takes.
    """

    def __init__(
        self,
        name: str,
        folder: Path,
        steps: int | None = None,
        law: str | None = None,
        period: float = 0.01,
        pace: float = 0.0,
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, self._far_end = context.Pipe()
        arguments = self._far_end, find_process(name), steps, folder, law, period, pace
        self._child = context.Process(target=_serve, args=arguments, name="simulated-plc", daemon=True)

    def __enter__(self) -> Self:
        self._child.start()
        self._far_end.close()
        try:
            self.plant_file, self.history_file = self._pipe.recv()
        except EOFError:
            raise Failure("the simulated PLC did not start") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._pipe.close()
        self._child.terminate()
        self._child.join()

    def steps(self) -> Iterator[Step]:
        """Once the controller's heartbeat moves, run the plant's script. The PLC serves on afterwards."""
        try:
            self._pipe.send("start")
            yield from iter(self._pipe.recv, None)
        except (EOFError, OSError):
            raise Failure("the simulated PLC stopped") from None


def _serve(
    pipe: Connection,
    kind: type[Process],
    steps: int | None,
    folder: Path,
    law: str | None,
    period: float,
    pace: float,
) -> None:
    # Ctrl-C reaches us too, but the controller still has its safe values to write.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Plc(kind(steps), period=period) as plc, suppress(EOFError, ConnectionError):
        pipe.send(write_files(plc, folder, law))
        pipe.recv()
        plc.await_controller(_START_WAIT)
        for _ in range(plc.process.steps):
            due = time.monotonic() + pace
            # No ack comes in shadow mode, where a few scans are time enough to see the step.
            pipe.send(plc.step(_ACK_WAIT if plc.heartbeat_alive else max(pace, 5 * period)))
            time.sleep(max(due - time.monotonic(), 0))
        pipe.send(None)
        pipe.recv()
