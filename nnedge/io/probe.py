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
from nnedge.io.drivers import make_port, tag_name
from nnedge.io.layout import addresses_of, io_of, parts_of, ports_of
from nnedge.io.modbus.address import lookalikes
from nnedge.io.modbus.port import NO_SUCH_ADDRESS
from nnedge.io.modbus.survey import better_url
from nnedge.io.port import Port, PortError, Refusal, Silence
from nnedge.io.raw import scaled
from nnedge.io.usage import is_written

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
    """A finding per address, and the median seconds that the slowest device takes to read all it can."""
    findings, seconds = [], []
    parts = parts_of(plant)
    for table, port in ports_of(plant).items():
        try:
            found, round_trip = _probe_device(parts[table], table, port)
        except PortError as error:
            if len(parts) == 1:
                raise
            found, round_trip = [Finding(f"{table}.url", io_of(parts[table]).url, error=str(error))], None
        findings += found
        seconds += [] if round_trip is None else [round_trip]
    return findings, max(seconds, default=None)


def _probe_device(part: Plant, table: str, port: Port) -> tuple[list[Finding], float | None]:
    io, prober = io_of(part), _Prober(part, table, port)
    try:
        outcome = prober.examine_all()
        if not prober.troubled:
            return outcome
    except PortError as error:
        if not (isinstance(error, Silence) and (url := _better_url(part, table))):
            raise
    else:
        if not (url := _better_url(part, table)):
            return outcome
    better = io.model_copy(update={"url": url})
    findings, seconds = _Prober(
        part, table, make_port(better, addresses_of(part, table), table)
    ).examine_all()
    advice = f'it cannot be scanned as written, but answers to url = "{url}", which gave these values'
    return [*findings, Finding(f"{table}.url", io.url, error=advice)], seconds


def _better_url(part: Plant, table: str) -> str | None:
    io = io_of(part)
    return better_url(io, addresses_of(part, table)) if io.scheme.startswith("modbus") else None


class _Prober:
    def __init__(self, part: Plant, table: str, port: Port) -> None:
        self._plant, self._table, self._io, self._port = part, table, io_of(part), port
        self._time_outs = 0
        self.troubled = False  # by more than a wrong address

    def examine_all(self) -> tuple[list[Finding], float | None]:
        addresses = addresses_of(self._plant, self._table)
        with closing(self._port) as port:
            port.open()
            self._listen(addresses)
            findings = [self.examine(key, address) for key, address in addresses.items()]
            if trip := port.take_trip():
                findings.append(Finding(f"{self._table}.url", self._io.url, note=trip))
            if sound := list(
                dict.fromkeys(finding.address for finding in findings if finding.raw is not None)
            ):
                try:
                    times = repeat(lambda: port.read(sound), repeat=ROUND_TRIPS, number=1)
                    return findings, statistics.median(times)
                except PortError as error:
                    self.troubled = True
                    problem = f"its addresses cannot be read together: {error}"
                    findings.append(Finding(f"{self._table}.url", self._io.url, error=problem))
        return findings, None

    def _listen(self, addresses: dict[str, str]) -> None:
        """On MQTT, values come when their devices please. Wait for as long as a running loop would."""
        if self._io.scheme.startswith("mqtt"):
            measured = [
                at for key, at in addresses.items() if key.endswith(".address") and not is_written(key)
            ]
            deadline = time.monotonic() + self._io.oldest(self._plant.process.period)
            while math.isnan(sum(self._port.read(measured))) and time.monotonic() < deadline:
                time.sleep(0.05)

    def examine(self, key: str, address: str) -> Finding:
        tag = None if key.endswith(".enable") else self._plant.tags.get(tag_name(key))
        is_output = isinstance(tag, Manipulated)
        finding = Finding(key, address, unit=tag.unit if tag else "")
        try:
            raw = self._read(address)
        except PortError as error:
            finding.error = str(error)
            self.troubled |= getattr(error, "code", None) != NO_SUCH_ADDRESS
        else:
            if math.isfinite(raw):
                finding.raw, finding.value = raw, scaled(tag, raw) if tag else raw
            if not tag or _plausible(tag, raw):
                return finding
            is_command = self._io.scheme in ("serial", "mqtt", "mqtts") and is_written(key)
            doubt = self._port.doubt(address) or _doubt(tag, finding.value)
            finding.note = "a command, so it was not sent" if is_command else doubt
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
