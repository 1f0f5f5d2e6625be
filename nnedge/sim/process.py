"""What the simulated PLC, the demo and the benchmarks need of a simulated plant."""

from collections.abc import Callable
from typing import Protocol

from nnedge.config import Plant
from nnedge.records import Array, Recording

# (controlled readings, disturbances, setpoints) → moves. A static line has no result before its first part.
Rival = Callable[[Array | None, Array, Array], Array]


class Process(Protocol):
    """A plant on a fixed script of disturbances, setpoints and wear. Equal seeds give equal scripts."""

    title: str
    plant: Plant  # the tags, with no addresses
    rival_name: str  # what the plant would run without nnedge
    steps: int  # the length of the script, after which the plant stays worn

    def __init__(self, steps: int | None = None, seed: int = 0) -> None: ...

    def history(self) -> Recording:
        """A recording of the plant before it wore."""

    def rival(self) -> Rival:
        """A fresh controller that does not learn."""

    @property
    def setpoints(self) -> Array: ...

    @property
    def disturbances(self) -> Array:
        """The measured conditions of the next part or period."""

    @property
    def controlled(self) -> Array:
        """What the sensors read now: on a static line, the result of the last part."""

    @property
    def truth(self) -> Array:
        """The same without sensor noise, for scoring."""

    def advance(self, moves: Array) -> str | None:
        """Make one part, or let one period pass. Says so in plain words when wear sets in."""
