"""serial://: instruments that answer one line of text with another.

An address is the line to send, with `{}` where a value goes, then optionally `->` and the answer's form.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io import serial_line
from nnedge.io.place import Place
from nnedge.io.port import Port, PortError
from nnedge.io.raw import fitted
from nnedge.io.url import Url

WRITABLE = 'put {} where the value goes, as in "Q1 {}"'
LONGEST_LINE = 200
_DIGITS = 10  # significant ones, so that a tiny value is not sent as 0 and an {int} stays whole
_ENDS = {"crlf": b"\r\n", "lf": b"\n", "cr": b"\r"}
_NUMBER = rb" *([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?) *"
_VALUE = re.compile(r"\{(?:int)?\}")


@dataclass(frozen=True)
class Dialogue(Place):
    """`area` is the line that we send."""

    answer: re.Pattern[bytes] | None = None  # None if the instrument says nothing

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int32 if "{int}" in self.area else np.float64)


@lru_cache(maxsize=4096)
def locate(address: str) -> Dialogue:
    line, arrow, answer = (part.strip() for part in address.partition("->"))
    if not (line.isascii() and address.isprintable() and 0 < len(line) <= len(address) <= LONGEST_LINE):
        raise InputError(f"write one line of up to {LONGEST_LINE} plain characters, such as T1 or Q1 {{}}")
    rest, values = _VALUE.subn("", line)
    if values > 1 or "{" in rest or "}" in rest:
        raise InputError("a command has one place for its value: {} or, for whole numbers, {int}")
    pieces = (answer if arrow else "{}").split("{}")
    if len(pieces) > 2 or (len(pieces) < 2 and not values):
        raise InputError("after ->, write the answer with one {} for its number, as in TEMP? -> T={} C")
    pattern = _NUMBER.join(re.escape(piece.strip().encode()) for piece in pieces)
    return Dialogue(
        line, writable=bool(values), readable=not values, answer=re.compile(pattern) if pattern else None
    )


def make(url: Url, io: Io, addresses: Sequence[str]) -> Port:
    url.allow("end", *serial_line.OPTIONS)
    questions = [dialogue for dialogue in map(locate, addresses) if dialogue.readable]
    line = serial_line.SerialLine(url, io.timeout, 115200)
    return TextPort(line, _ENDS[url.choice("end", "crlf", _ENDS)], questions)


class TextPort(Port):
    """Text has no checksum, so only a whole line of exactly the stated form counts as an answer."""

    def __init__(self, line: serial_line.SerialLine, end: bytes, questions: Sequence[Dialogue]) -> None:
        self._line = line
        self._end = end
        self._questions = list(questions)
        self._written: dict[str, float] = {}
        self._stray: bytes | None = None  # the last line, in this exchange, that was no answer

    def open(self) -> None:
        self._line.open(self._answers)

    def read(self, addresses: Sequence[str]) -> list[float]:
        # Sent without its value, a command could move the actuator. It reads as what we last wrote.
        return [
            self._ask(locate(address)) if locate(address).readable else self._written.get(address, math.nan)
            for address in addresses
        ]

    def write(self, values: Mapping[str, float]) -> None:
        lines = {}
        for address, value in values.items():
            if not (command := locate(address)).writable:
                raise PortError(f"{address} cannot be written")
            number = fitted(value, command.dtype, address)
            digits = np.format_float_positional(number, _DIGITS, fractional=False, trim="-")
            lines[address] = _VALUE.sub(digits, command.area)
        for address, line in lines.items():
            if not self._exchange(locate(address), line) and locate(address).answer:
                said = f"it said {self._stray.decode('latin-1')!r:.60}" if self._stray else "no answer"
                raise self._line.failure(f"{line} was not confirmed: {said}")
            self._written[address] = values[address]

    def number_type(self, address: str) -> np.dtype[Any]:
        return locate(address).dtype

    def echoes(self) -> bool:
        return self._line.echoes

    def close(self) -> None:
        self._line.close()

    def _ask(self, question: Dialogue) -> float:
        if match := self._exchange(question):
            return float(match[1])
        if not self._stray:
            raise self._line.failure(f"no answer to {question.area} within {self._line.timeout:g} s")
        # "OVER" from one broken sensor must not take the link, and with it the safe values, away.
        self._line.synchronise(self._answers)
        return math.nan

    def _answers(self) -> bool:
        if not self._questions or self._exchange(self._questions[0]):
            return True
        self._questions.append(self._questions.pop(0))  # that sensor may be the broken one
        return False

    def _exchange(self, dialogue: Dialogue, line: str | None = None) -> re.Match[bytes] | None:
        """Send a question, or a command's `line`, and wait for the answer."""
        sent = (line or dialogue.area).encode()
        self._line.send(sent + self._end)
        self._stray, echoed = None, False
        if not dialogue.answer:
            return None
        # Only a question shows whether the line echoes: an instrument may confirm a command by repeating it.
        may_echo = dialogue.readable or self._line.echoes
        for heard in self._lines():
            if heard.strip() == sent and may_echo and not echoed:
                echoed = True
            elif len(heard) <= LONGEST_LINE and (match := dialogue.answer.fullmatch(heard.strip())):
                self._line.echoes = echoed
                return match
            else:
                self._stray = heard.strip()
        return None

    def _lines(self) -> Iterator[bytes]:
        """Whole lines that are not blank, until the time is up."""
        unfinished = b""
        for data in self._line.arrivals(self._line.timeout):
            *lines, unfinished = re.split(rb"[\r\n]", unfinished[: LONGEST_LINE + 1] + data)
            yield from filter(bytes.strip, lines)
