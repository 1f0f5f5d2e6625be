"""Fuzz the parsers of URLs, addresses and instruments' answers: python -m tools.faults.fuzz_text [ROUNDS]"""

import random
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io import text
from nnedge.io.drivers import make_port
from nnedge.io.port import PortError

ADDRESSES = {
    "modbus-tcp://127.0.0.1:502?unit=1": ["holding:0:float32:CDAB", "input:65534:uint32", "coil:7"],
    "modbus-rtu:///nowhere?baud=9600&parity=E&stop=1": ["holding:12:int16:BA"],
    "s7://127.0.0.1?rack=0&slot=1": ["DB1.DBD0:REAL", "%DB2.DBX4.7:BOOL", "MW20:INT", "DB1,R4"],
    "opc.tcp://[::1]:4840/server?security=none": ["ns=2;s=Line.Flow", "ns=3;i=1001", "nsu=urn:a;b=AA=="],
    "logix://127.0.0.1?slot=2": ["Program:Main.Zone[2,3].PV", "Flags.31"],
    "serial:///nowhere?end=lf": ["T1", "Q1 {}", "TEMP? -> T={} C", "N {int} -> OK"],
}
PIECES = [*":;.,=?&/@#%[]{}()*\\-+_ \t\r\n\0eE09²٣é", "", "->", "{}", "65536", "9" * 30, "9" * 5000, "nan"]


def mutated(word: str, rng: random.Random) -> str:
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(word))
        word = word[:at] + rng.choice(PIECES) + word[at + rng.choice((0, 0, 1, 4)) :]
    return word


def fuzz_settings(rng: random.Random) -> bool:
    """Any text is accepted or gets an InputError. No port is ever opened."""
    url = rng.choice(list(ADDRESSES))
    address = rng.choice(ADDRESSES[url])
    url, address = (mutated(url, rng), address) if rng.random() < 0.3 else (url, mutated(address, rng))
    try:
        make_port(Io(url=url), {rng.choice(("io.ack", "io.trigger")): address})
    except InputError:
        return False
    except Exception as error:
        raise AssertionError(f"{url!r:.200} with {address!r:.200}") from error
    return True


class Recital:
    """In place of a serial line: it says the same bytes, in random pieces."""

    timeout = 0.0

    def __init__(self, data: bytes, rng: random.Random) -> None:
        cuts = sorted(rng.randint(0, len(data)) for _ in range(3))
        self._pieces = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]

    def send(self, data: bytes) -> None: ...

    def synchronise(self, answers: object) -> None: ...

    def arrivals(self, seconds: float) -> Iterator[bytes]:
        return iter(self._pieces)

    def failure(self, problem: str) -> PortError:
        return PortError(problem)


def fuzz_answer(rng: random.Random) -> bool:
    """A reading is the first whole line that is a plain number, however the bytes arrive."""
    data = mutated(rng.choice(("23.45\r\n", "T1\r\n-1.5e+2\n", "Ready\r.5\r")), rng).encode()
    numbers = []
    for line in data.replace(b"\r", b"\n").split(b"\n")[:-1]:
        if len(line) <= text.LONGEST_LINE and set(line.strip()) <= set(b"0123456789+-.eE"):
            with suppress(ValueError):
                numbers.append(float(line))
    recital: Any = Recital(data, rng)
    try:
        read = [value for value in text.TextPort(recital, b"\n", []).read(["T1"]) if value == value]
    except PortError:
        read = []
    assert read == numbers[:1], data
    return bool(read)


def main(rounds: int = 200_000) -> None:
    rng = random.Random(0)
    for fuzz in (fuzz_settings, fuzz_answer):
        accepted = sum(fuzz(rng) for _ in range(rounds))
        print(f"{fuzz.__name__}: {accepted} of {rounds} accepted, the rest refused cleanly")
        assert 0 < accepted < rounds


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
