"""What addresses of all protocols share: where a value lies, and what fits there."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from nnedge.io.port import PortError


@dataclass(frozen=True)
class Place:
    """A stretch of one area of the device's memory. A named variable is an area of its own."""

    area: str
    start: int = 0
    size: int = 1
    writable: bool = True
    readable: bool = field(default=True, kw_only=True)

    @property
    def end(self) -> int:
        return self.start + self.size

    def overlaps(self, other: "Place") -> bool:
        return self.area == other.area and self.start < other.end and other.start < self.end


AnyPlace = TypeVar("AnyPlace", bound=Place)


def neighbours(places: Iterable[AnyPlace], longest: int) -> list[tuple[Place, list[AnyPlace]]]:
    """Runs that one request can cover. None spans a gap, which the device may not have mapped."""
    runs: list[tuple[Place, list[AnyPlace]]] = []
    for place in sorted(places, key=lambda place: (place.area, place.start)):
        run, members = runs[-1] if runs else (Place(""), [])
        size = max(run.end, place.end) - run.start
        if run.area == place.area and place.start <= run.end and size <= longest:
            runs[-1] = Place(run.area, run.start, size), [*members, place]
        else:
            runs.append((Place(place.area, place.start, place.size), [place]))
    return runs


def fitted(value: float, kind: np.dtype[Any], address: str) -> bool | int | float:
    """The value as the device's type holds it. One that would wrap, overflow or be cut is refused."""
    value = float(value)
    if kind.kind == "f":
        if abs(value) <= float(np.finfo(kind).max):
            return value
    elif kind.kind == "b":
        if value in (0, 1):
            return bool(value)
    elif value.is_integer() and np.iinfo(kind).min <= value <= np.iinfo(kind).max:
        return int(value)
    raise PortError(f"{address}: {value:g} does not fit in {kind.name}")
