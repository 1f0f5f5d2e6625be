"""Reading every address of a plant once, and saying what looks wrong. Nothing here writes."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from timeit import repeat

from nnedge.config import Manipulated, Plant, Tag
from nnedge.io.drivers import tag_name
from nnedge.io.link import addresses_of, io_of, port_of
from nnedge.io.modbus.address import lookalikes
from nnedge.io.port import Port, PortError, Refusal
from nnedge.io.raw import scaled

ROUND_TRIPS = 5
HINTS = 3
TIME_OUTS = 3  # in a row, after which the device is taken to be gone
_TINY = 1e-9  # of the range. A float with its words swapped is often a number this near 0


@dataclass
class Finding:
    key: str
    address: str
    raw: float | None = None  # none if it could not be read, or its quality is bad
    value: float | None = None
    unit: str = ""
    error: str | None = None
    note: str | None = None


def probe(plant: Plant) -> tuple[list[Finding], float | None]:
    """A finding per address, and the median seconds to read all those that can be read."""
    with closing(port_of(plant)) as port:
        port.open()
        prober = _Prober(plant, port)
        findings = [prober.examine(key, address) for key, address in addresses_of(plant).items()]
        if trip := port.take_trip():
            findings.append(Finding("io.url", io_of(plant).url, note=trip))
        sound = list(dict.fromkeys(finding.address for finding in findings if finding.raw is not None))
        with suppress(PortError):  # the findings are worth showing even so
            if sound:
                return findings, statistics.median(
                    repeat(lambda: port.read(sound), repeat=ROUND_TRIPS, number=1)
                )
    return findings, None


class _Prober:
    def __init__(self, plant: Plant, port: Port) -> None:
        self._plant, self._io, self._port = plant, io_of(plant), port
        self._time_outs = 0

    def examine(self, key: str, address: str) -> Finding:
        tag = self._plant.tags.get(tag_name(key))
        is_output = isinstance(tag, Manipulated)
        finding = Finding(key, address, unit=tag.unit if tag else "")
        try:
            raw = self._read(address)
        except PortError as error:
            finding.error = str(error)
        else:
            if math.isfinite(raw):
                finding.raw, finding.value = raw, scaled(tag, raw) if tag else raw
            if not tag or _plausible(tag, raw):
                return finding
            is_command = self._io.scheme == "serial" and is_output and address == tag.address
            finding.note = "a command, so it was not sent" if is_command else _doubt(tag, finding.value)
        # An output that nothing has written yet holds 0, and that is no sign of a wrong address.
        if tag and not (finding.raw == 0 and is_output):
            guesses = islice(self._guesses(tag, finding), HINTS)
            hints = [f"{guess} would give {scaled(tag, raw):.6g}" for guess, raw in guesses]
            finding.note = "; ".join(filter(None, [finding.note, *hints])) or None
        return finding

    def _guesses(self, tag: Tag, finding: Finding) -> Iterator[tuple[str, float]]:
        """Other settings that give a plausible raw value, each with that value."""
        if finding.raw and tag.scale == 1 and self._port.number_type(finding.address).kind != "f":
            scales = (scale for scale in (0.1, 0.01, 0.001) if _plausible(tag, finding.raw * scale))
            if scale := next(scales, None):
                yield f"scale = {scale}", finding.raw * scale
        for address in lookalikes(finding.address) if self._io.scheme.startswith("modbus") else ():
            with suppress(PortError):
                if not self._time_outs and (raw := self._read(address)) and _plausible(tag, raw):
                    yield address, raw

    def _read(self, address: str) -> float:
        if self._time_outs >= TIME_OUTS:
            raise PortError(f"not tried, after {TIME_OUTS} time-outs in a row")
        start = time.monotonic()
        try:
            [raw] = self._port.read([address])
        except PortError as error:
            if not isinstance(error, Refusal):
                self._port.close()
                with suppress(PortError):  # the next read reports it
                    self._port.open()
            self._time_outs = self._time_outs + 1 if time.monotonic() - start >= self._io.timeout else 0
            raise
        self._time_outs = 0
        return raw


def _plausible(tag: Tag, raw: float) -> bool:
    low, high = tag.range
    return low <= scaled(tag, raw) <= high and not 0 < abs(raw * tag.scale) < _TINY * tag.span


def _doubt(tag: Tag, value: float | None) -> str:
    """Why a value is not plausible."""
    low, high = tag.range
    if value is None:
        return "not a number, or of bad quality"
    return (
        "too near 0 to be a measurement"
        if low <= value <= high
        else f"outside its range, {low:g} to {high:g}"
    )
