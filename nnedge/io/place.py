"""What addresses of all protocols share: where a value lies, and which lie side by side."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar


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
