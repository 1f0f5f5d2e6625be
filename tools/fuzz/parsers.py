"""Fuzz the parsers of URLs, addresses and devices' answers: python -m tools.fuzz.parsers [ROUNDS]

Each target makes one mutated input, checks the outcome, and returns whether the input was accepted.
"""

import math
import random
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pymodbus.framer.base import FramerRTU

from nnedge.config import Plant
from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io import text
from nnedge.io.drivers import make_port
from nnedge.io.layout import ports_of
from nnedge.io.modbus.port import ModbusPort
from nnedge.io.modbus.quirks import Quirks
from nnedge.io.modbus.wires import Rtu
from nnedge.io.place import Place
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


def addresses(rng: random.Random) -> bool:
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


def board_pins(rng: random.Random) -> bool:
    """The same for a board's addresses."""
    pins = ["analog:A0", "pwm:9", "counter:P12"]
    which = rng.randrange(len(pins))
    pins[which] = mutated(pins[which], rng)
    tables = {
        "process": {"kind": "static", "period": 1},
        "controlled": {"y": {"range": (0, 100), "setpoint": 50, "address": pins[0]}},
        "manipulated": {"u": {"range": (0, 100), "safe": 0, "address": pins[1]}},
        "io": {"url": "board:///nowhere", "trigger": pins[2]},
    }
    try:
        ports_of(Plant.model_validate(tables))["io"]
    except InputError:
        return False
    return True


class Playback:
    """In place of a serial line: it says the same bytes, in random pieces."""

    name, timeout, character_time, echoes = "playback", 60.0, 0.0, False

    def __init__(self, data: bytes, rng: random.Random) -> None:
        cuts = sorted(rng.randint(0, len(data)) for _ in range(3))
        pieces = (data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
        self._pieces = filter(None, pieces)

    def send(self, data: bytes) -> None: ...

    def synchronise(self, answers: object, slowest: float = 0) -> None: ...

    def arrivals(self, seconds: float) -> Iterator[bytes]:
        return self._pieces

    def failure(self, problem: str) -> PortError:
        return PortError(problem)


def text_answers(rng: random.Random) -> bool:
    """A reading is the first whole line that is a plain number, however the bytes arrive."""
    data = mutated(rng.choice(("23.45\r\n", "T1\r\n-1.5e+2\n", "Ready\r.5\r")), rng).encode()
    numbers = []
    for line in data.replace(b"\r", b"\n").split(b"\n")[:-1]:
        if len(line) <= text.LONGEST_LINE and set(line.strip()) <= set(b"0123456789+-.eE"):
            with suppress(ValueError):
                numbers.append(float(line))
    playback: Any = Playback(data, rng)
    try:
        read = [value for value in text.TextPort(playback, b"\n", []).read(["T1"]) if not math.isnan(value)]
    except PortError:
        read = []
    assert read == numbers[:1], data
    return bool(read)


def rtu_replies(rng: random.Random) -> bool:
    """A reply is found amid noise and pieces of frames, and a damaged one gives no value."""
    value = float(rng.randrange(1000))
    body = struct.pack(">BBBf", 1, 3, 4, value)
    frame = body + FramerRTU.compute_CRC(body).to_bytes(2)
    reply = bytearray(frame)
    for _ in range(rng.choice((0, 1, 2))):
        reply[rng.randrange(len(reply))] ^= 1 << rng.randrange(8)
    before, after = (frame[: rng.randrange(5)] + rng.randbytes(rng.randrange(5)) for _ in range(2))
    playback: Any = Playback(before + reply + after, rng)
    try:
        read = ModbusPort(Rtu(playback, 1, Place("holding"), Quirks()), 1, Quirks()).read(
            ["holding:0:float32"]
        )
    except PortError:
        read = []
    assert read == [value] * (reply == frame), (before, reply, after)
    return bool(read)


TARGETS = addresses, board_pins, text_answers, rtu_replies


def accepted(target: Callable[[random.Random], bool], rounds: int) -> int:
    rng = random.Random(0)
    return sum(target(rng) for _ in range(rounds))


def main(rounds: int = 20_000) -> None:
    for target in TARGETS:
        print(f"{target.__name__}: {accepted(target, rounds)} of {rounds} accepted, the rest refused cleanly")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
