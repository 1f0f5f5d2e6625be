"""Leaves safe, after a kill or a crash, the outputs of devices that have no time-out of their own.

A shell waits at the end of a pipe, which closes however we die. Only then does it start this module.
"""

import base64
import os
import pickle
import subprocess
import sys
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


def main() -> str:
    plant, moves = pickle.loads(base64.b64decode(sys.stdin.read())), np.array(sys.argv[1:], float)
    io = io_of(plant)
    try:
        with closing(Link(plant)) as link:
            written = write_last(link, Orders(moves), bool(io.enable) and io.is_plc and not io.times_out)
    except Failure as error:
        return str(error)
    return "the PLC has the outputs" if written is None else "its outputs were left at their safe values"


if __name__ == "__main__":
    print(f"nnedge has died, and {main()}.", file=sys.stderr)
