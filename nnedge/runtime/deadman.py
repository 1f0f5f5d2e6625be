"""Leaves safe, after a kill or a crash, the outputs of devices that have no time-out of their own.

A shell waits at the end of a pipe, which closes however we die. Only then does it start this module.
"""

import base64
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from nnedge.config import Plant
from nnedge.errors import Failure, InputError
from nnedge.io.layout import io_of, parts_of
from nnedge.io.link import Link
from nnedge.io.port import PortError
from nnedge.records import Array, Orders

LAST_WRITE_ATTEMPTS = 3
# The first line is the plant. The last whole line after it has the moves, or is empty if none are owed.
_WAIT = """
trap '' HUP INT QUIT TERM
read -r plant
while read -r line; do moves=$line; done
[ -z "$moves" ] || printf %s "$plant" | "$@" $moves
"""


class Deadman:
    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        parts = [part for part in parts_of(plant).values() if not io_of(part).times_out]
        self._ours = [any(name in part.manipulated for part in parts) for name in plant.manipulated]
        self._needed = any(self._ours) and os.name == "posix"
        self._shell: subprocess.Popen[bytes] | None = None
        self._told = ""

    def owe(self, moves: Array | None) -> None:
        """What is to be written if we die now."""
        if not self._needed:
            return
        moves = np.where(self._ours, np.nan if moves is None else moves, np.nan)
        line = "" if np.isnan(moves).all() else " ".join(map(repr, moves.tolist()))
        if line != self._told:
            with suppress(BlockingIOError, BrokenPipeError):  # the scan waits for nobody
                os.write(self._pipe(), f"{line}\n".encode())
                self._told = line

    def dismiss(self) -> None:
        if self._shell:
            self._shell.kill()
            self._shell.communicate()

    def _pipe(self) -> int:
        if not self._shell:
            command = ["/bin/sh", "-c", _WAIT, "nnedge-deadman", sys.executable, "-P", "-m", __name__]
            self._shell = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            assert self._shell.stdin
            self._shell.stdin.write(base64.b64encode(pickle.dumps(self._plant)) + b"\n")
            self._shell.stdin.flush()
            os.set_blocking(self._shell.stdin.fileno(), False)
        assert self._shell.stdin
        return self._shell.stdin.fileno()


def write_last(link: Link, orders: Orders, ask: bool, permitted: bool = True) -> Array | None:
    """The moves as written, or None if the PLC forbids it. If it cannot be asked, `permitted` stands."""
    for _ in range(LAST_WRITE_ATTEMPTS):
        try:
            with suppress(PortError):
                permitted = not ask or link.read().enabled
            return link.write(orders, last=True) if permitted else None
        except (PortError, InputError) as error:
            why = error
    raise Failure(f"the safe values could not be written: {why}")


def _leave(plant: Plant, moves: dict[str, float], ask: bool) -> str:
    orders = Orders(np.array([moves.get(name, np.nan) for name in plant.manipulated]))
    try:
        with closing(Link(plant)) as link:
            written = write_last(link, orders, ask)
    except Failure as error:
        return str(error)
    return "the PLC has its outputs" if written is None else "the outputs were left at their safe values"


def main() -> Iterator[str]:
    plant: Plant = pickle.loads(base64.b64decode(sys.stdin.read()))
    told = zip(plant.manipulated, map(float, sys.argv[1:]), strict=True)
    moves = {name: move for name, move in told if not np.isnan(move)}
    # A PLC's permission covers its own outputs only: it cannot take over those of another device.
    owed = map(plant.on, dict.fromkeys(plant.manipulated[name].device for name in moves))
    gated = [part for part in owed if io_of(part).enable and io_of(part).is_plc]
    if others := {name: moves[name] for name in moves if not any(name in part.tags for part in gated)}:
        yield _leave(plant, others, ask=False)
    for part in gated:
        yield _leave(part, moves, ask=True)


if __name__ == "__main__":
    print(f"nnedge has died, and {'; '.join(main())}.", file=sys.stderr)
