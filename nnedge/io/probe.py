"""Reading every address of a plant once, and saying what looks wrong. Nothing here writes."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice

from nnedge.config import Plant, Tag
from nnedge.io.link import addresses_of, io_of, port_of
from nnedge.io.modbus.address import lookalikes
from nnedge.io.port import Port, PortError

ROUND_TRIPS = 5
HINTS = 3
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
    addresses = addresses_of(plant)
    with closing(port_of(plant)) as port:
        port.open()
        findings = [_examine(plant, port, key, address) for key, address in addresses.items()]
        sound = list(dict.fromkeys(finding.address for finding in findings if finding.raw is not None))
        times = []
        for _ in range(ROUND_TRIPS if sound else 0):
            start = time.perf_counter()
            port.read(sound)
            times.append(time.perf_counter() - start)
    return findings, statistics.median(times) if times else None


def _examine(plant: Plant, port: Port, key: str, address: str) -> Finding:
    tag = None if key.startswith("io.") else plant.tags[key.partition(".")[2].rpartition(".")[0]]
    finding = Finding(key, address, unit=tag.unit if tag else "")
    try:
        raw = _read(port, address)
    except PortError as error:
        finding.error = str(error)
    else:
        if math.isfinite(raw):
            finding.raw, finding.value = raw, _scaled(tag, raw) if tag else raw
        if not tag or _plausible(tag, raw):
            return finding
        if io_of(plant).url.startswith("serial:") and address in (
            out.address for out in plant.manipulated.values()
        ):
            finding.note = "a command, so it was not sent"
        elif finding.value is None:
            finding.note = "not a number, or of bad quality"
        elif tag.range[0] <= finding.value <= tag.range[1]:
            finding.note = "too near 0 to be a measurement"
        else:
            finding.note = f"outside its range, {tag.range[0]:g} to {tag.range[1]:g}"
    # An output that nothing has written yet holds 0, and that is no sign of a wrong address.
    if tag and not (finding.raw == 0 and key.startswith("manipulated.")):
        hints = [
            f"{hint} would give {value:.6g}"
            for hint, value in islice(_hints(plant, port, tag, finding), HINTS)
        ]
        finding.note = "; ".join(filter(None, [finding.note, *hints])) or None
    return finding


def _hints(plant: Plant, port: Port, tag: Tag, finding: Finding) -> Iterator[tuple[str, float]]:
    if finding.raw and tag.scale == 1 and port.number_type(finding.address).kind != "f":
        scales = (scale for scale in (0.1, 0.01, 0.001) if _plausible(tag, finding.raw * scale))
        if scale := next(scales, None):
            yield f"scale = {scale}", _scaled(tag, finding.raw * scale)
    for address in lookalikes(finding.address) if io_of(plant).url.startswith("modbus") else ():
        try:
            raw = _read(port, address)
        except PortError:
            continue
        if raw and _plausible(tag, raw):
            yield address, _scaled(tag, raw)


def _read(port: Port, address: str) -> float:
    try:
        return port.read([address])[0]
    except PortError:
        port.close()
        with suppress(PortError):  # the next read reports it
            port.open()
        raise


def _scaled(tag: Tag, raw: float) -> float:
    return raw * tag.scale + tag.offset


def _plausible(tag: Tag, raw: float) -> bool:
    low, high = tag.range
    return low <= _scaled(tag, raw) <= high and not 0 < abs(raw * tag.scale) < _TINY * tag.span
