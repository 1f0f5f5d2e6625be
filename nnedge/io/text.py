"""serial://: instruments that answer one line of text with another.

An address is the line to send, with `{}` where a value goes, then optionally `->` and the answer's form,
with `{}` for its number and `{_}` for each field to pass over.
"""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io.line import QUIET, Line
from nnedge.io.media import SERIAL_OPTIONS, SerialPort
from nnedge.io.place import Place
from nnedge.io.port import Port, PortError, Refusal
from nnedge.io.raw import as_text, fitted
from nnedge.io.url import Url
from nnedge.io.usage import Usage

WRITABLE = 'put {} where the value goes, as in "Q1 {}"'
NEEDS_READBACK = True
LONGEST_LINE = 200
_ENDS = {"crlf": b"\r\n", "lf": b"\n", "cr": b"\r"}
_NUMBER = rb"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)"
_FIELD = re.compile(r"\{_?\}")
_VALUE = re.compile(r"\{(?:int)?\}")


@dataclass(frozen=True)
class Dialogue(Place):
    """`area` is the line that we send."""

    answer: re.Pattern[bytes] | None = None  # None if the instrument says nothing

    def match(self, heard: bytes) -> re.Match[bytes] | None:
        return self.answer.fullmatch(heard.strip()) if self.answer and len(heard) <= LONGEST_LINE else None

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
    form = answer if arrow else "{}"
    if form.count("{}") > 1 or not (values or "{}" in form):
        raise InputError(
            "after ->, write the answer with one {} for its number, as in TEMP? -> T={} C, "
            "and {_} for each other number"
        )
    return Dialogue(line, writable=bool(values), readable=not values, answer=_pattern(form) if form else None)


def _pattern(form: str) -> re.Pattern[bytes]:
    words, fields = _FIELD.split(form), _FIELD.findall(form)
    if "" in words[1:-1]:
        raise InputError("between two fields, write what parts them, as in {_},{} or {_} {}")
    pattern = re.escape(words[0].strip().encode())
    for n, (field, word) in enumerate(zip(fields, words[1:], strict=True), start=1):
        following = word.strip().encode()
        # A field holds no separator, so an answer with more fields than stated does not match.
        other = rb"[^\s,;" + re.escape(following[:1]) + rb"]*+"
        pattern += rb"\s*+" + (_NUMBER if field == "{}" else other)
        pattern += rb"\s*+" + re.escape(following) if following or n == len(fields) else rb"\s"
    return re.compile(pattern)


def make(url: Url, io: Io, usage: Usage) -> Port:
    url.allow("end", *SERIAL_OPTIONS)
    questions = [dialogue for dialogue in map(locate, usage.addresses.values()) if dialogue.readable]
    line = Line(SerialPort(url, io, 115200).shared_through(usage.media, None), io.timeout)
    return TextPort(line, _ENDS[url.choice("end", "crlf", _ENDS)], questions)


class TextPort(Port):
    """Text has no checksum, so only a whole line of exactly the stated form counts as an answer."""

    def __init__(self, line: Line, end: bytes, questions: Sequence[Dialogue]) -> None:
        self._line = line
        self._end = end
        self._questions = list(questions)
        self._written: dict[str, float] = {}
        self._strays: list[bytes] = []  # the lines, in this exchange, that were no answer
        self._complaint = b""  # the latest
        self._doubts: dict[Dialogue, str] = {}
        self._complaints: dict[Dialogue, bytes] = {}  # what each is known to get in place of an answer

    def open(self) -> None:
        self._line.open(self._answers)

    def read(self, addresses: Sequence[str]) -> list[float]:
        heard: dict[str, bytes] = {}  # by question, so that the numbers of one reply belong together
        # Sent without its value, a command could move the actuator. It reads as what we last wrote.
        return [
            self._ask(locate(address), heard)
            if locate(address).readable
            else self._written.get(address, math.nan)
            for address in addresses
        ]

    def write(self, values: Mapping[str, float]) -> None:
        lines = {}
        for address, value in values.items():
            if not (command := locate(address)).writable:
                raise PortError(f"{address} cannot be written")
            number = fitted(value, command.dtype, address)
            lines[address] = _VALUE.sub(as_text(number), command.area)
        for address, line in lines.items():
            if not self._converse(locate(address), line) and locate(address).answer:
                said = _shown(self._complaint)
                raise Refusal(f"{self._line.name}: {line} was not confirmed: it said {said}")
            self._written[address] = values[address]

    def number_type(self, address: str) -> np.dtype[Any]:
        return locate(address).dtype

    def doubt(self, address: str) -> str | None:
        return self._doubts.get(locate(address))

    def echoes(self) -> bool:
        return self._line.echoes

    def close(self) -> None:
        self._line.close()

    def _ask(self, question: Dialogue, heard: dict[str, bytes]) -> float:
        match = question.match(heard.get(question.area, b"")) or self._converse(question, question.area)
        if not match:  # "OVER" from one broken sensor must not take the link, and the safe values, away
            self._doubts[question] = f"it said {_shown(self._complaint)}"
            return math.nan
        self._doubts.pop(question, None)
        heard[question.area] = match.string
        return float(match[1])

    def _converse(self, dialogue: Dialogue, line: str) -> re.Match[bytes] | None:
        """The answer, or none if the instrument complained. Either way the line is left in step.

        A stray line is a complaint, or else chatter with the answer still to come. To wait out the
        time-out would hold up the safe values, so we ask again: a complaint is repeated, and that is all.
        """
        began = time.monotonic()
        if (match := self._exchange(dialogue, line)) or not dialogue.answer:
            return match
        if not self._strays:
            raise self._line.failure(f"no answer to {line} within {self._line.timeout:g} s")
        self._complaint, shapes = self._strays[-1], [*map(_shape, self._strays)]
        if shapes == [self._complaints.get(dialogue)]:
            return None
        match = self._exchange(dialogue, line)
        repeated = not match and [*map(_shape, self._strays)] == shapes[:1] == shapes
        slowest = time.monotonic() - began if match else 0  # the second answer will take as long again
        if self._line.synchronise(self._answers, slowest) and repeated:
            self._complaints[dialogue] = shapes[0]
        return match

    def _answers(self) -> bool:
        if not self._questions or self._exchange(self._questions[0], self._questions[0].area):
            return True
        self._questions.append(self._questions.pop(0))  # that sensor may be the broken one
        return False

    def _exchange(self, dialogue: Dialogue, line: str) -> re.Match[bytes] | None:
        sent = line.encode()
        self._line.send(sent + self._end)
        self._strays, echoed = [], False
        if not dialogue.answer:
            return None
        # Only a question shows whether the line echoes: an instrument may confirm a command by repeating it.
        may_echo = dialogue.readable or self._line.echoes
        for heard in self._lines():
            if heard.strip() == sent and may_echo and not echoed:
                echoed = True
            elif match := dialogue.match(heard):
                self._line.echoes = echoed
                return match
            else:
                self._strays.append(heard.strip()[: LONGEST_LINE + 1])
                if [*map(_shape, self._strays[:2])] == [self._complaints.get(dialogue)]:
                    break
        return None

    def _lines(self) -> Iterator[bytes]:
        """Whole lines that are not blank, until the time is up or a stray one is followed by silence."""
        deadline, unfinished = time.monotonic() + self._line.timeout, b""
        wait = self._line.timeout
        while data := next(self._line.arrivals(wait), None):
            *lines, unfinished = re.split(rb"[\r\n]", unfinished[: LONGEST_LINE + 1] + data)
            yield from filter(bytes.strip, lines)
            left = deadline - time.monotonic()
            if left < 0 and wait <= 0:
                return
            wait = min(left, QUIET) if self._strays and not unfinished else left


def _shape(line: bytes) -> bytes:
    """A complaint may hold a number that changes."""
    return re.sub(rb"[-+.\d]+", b"0", line)


def _shown(line: bytes) -> str:
    return f"{line.decode('latin-1')!r:.60}"
