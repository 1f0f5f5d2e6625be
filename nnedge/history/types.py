"""What the stages of reading pass along, and what they tell the user."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnedge.config.history import History as Settings
from nnedge.errors import InputError
from nnedge.history.names import tidy
from nnedge.records import Array

Mask = NDArray[np.bool_]
Namer = Callable[[float], str]  # says a time or a line number in words

# What stands in for a reading that a cell does not give. An empty cell is NaN.
NOT_A_NUMBER = np.inf
BAD_QUALITY = -np.inf
MISALIGNED = np.finfo(float).max  # its row has more or fewer cells than there are headings
CONFLICT = -MISALIGNED  # two entries give different values for one time
ON, OFF = 1e308, -1e308  # words such as these, until it is known whether the tag has numbers too
FAULTS = {
    MISALIGNED: "the row's cells do not line up with the headings",
    CONFLICT: "'{}' has different values for the same time",
    BAD_QUALITY: "'{}' has bad quality",
    NOT_A_NUMBER: "'{}' is not a number",
}


def is_number(values: Array) -> Mask:
    """Which values are readings, and not stand-ins."""
    return (values > OFF) & (values < ON)


def filled_down(values: NDArray[Any], written: Mask) -> NDArray[Any]:
    """Each value that is not written is replaced by the last that was."""
    return values[np.maximum.accumulate(np.arange(len(values)) * written)]


def typical_step(seconds: Array) -> float:
    """The mean step between times, without the gaps and repeats; 0 if time stands still."""
    steps = np.abs(np.diff(seconds))
    steps = steps[steps > 0]
    if not len(steps):
        return 0.0
    # Some of the steps give the median. An odd stride sees both of two that alternate.
    middle = np.quantile(steps[:: 1 + 2 * (len(steps) // 20_000)], 0.5, method="lower")
    return float(steps[(steps > middle / 2) & (steps < middle * 1.75)].mean())


class Ambiguous(InputError):
    """The file can be read in several ways, and a key of [history] says which."""

    def __init__(self, problem: str, key: str, *choices: str) -> None:
        settings = " or ".join(f'{key} = "{choice}"' for choice in choices)
        problem = tidy(problem)
        super().__init__(f"{problem}. Set history.{key}: in plant.toml, under [history], write {settings}")
        self.problem, self.key, self.choices = problem, key, choices


@dataclass(frozen=True)
class Request:
    """What to look for in a file. `nnedge init` knows neither columns nor period, and gets every column."""

    settings: Settings
    columns: tuple[str, ...] = ()
    period: float | None = None
    static: bool = False


@dataclass(frozen=True)
class Trend:
    """What a file logged for one tag."""

    heading: str
    unit: str
    times: Array  # seconds
    values: Array
    lines: NDArray[np.int32]

    def take(self, entries: Any) -> Self:
        return replace(
            self, times=self.times[entries], values=self.values[entries], lines=self.lines[entries]
        )


@dataclass(frozen=True)
class LeftOut:
    """The rows that were left out for one reason."""

    reason: str
    rows: int  # none for a gap, where the file has no rows
    spans: Array  # (spans, 2): the first and last place of each
    name: Namer

    @classmethod
    def where(cls, mask: Mask, places: NDArray[Any], reason: str, name: Namer) -> list[Self]:
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
        return [cls(reason, int(mask.sum()), places[edges - np.arange(2)], name)] if len(edges) else []

    def places(self) -> Iterator[str]:
        for first, last in self.spans:
            yield self.name(first) if first == last else f"{self.name(first)} to {self.name(last)}"

    def first_places(self, count: int = 3) -> str:
        more = f" and {len(self.spans) - count:,} more" if len(self.spans) > count else ""
        return "; ".join(replace(self, spans=self.spans[:count]).places()) + more


@dataclass
class Source:
    """One file, or one sheet of a workbook, and how it was understood."""

    name: str
    facts: dict[str, str]  # such as the encoding and the layout
    layout: Literal["wide", "long", "pairs"] = "wide"
    clock: Literal["none", "elapsed", "local", "UTC"] = "none"
    put_back: set[int] = field(default_factory=set)  # how often the clock was, as each tag saw it
    names: list[str] = field(default_factory=list)  # of every tag in it
    trends: dict[str, Trend] = field(default_factory=dict)  # by the name that was asked for
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def first_trend(self) -> Trend:
        return next(iter(self.trends.values()))

    def leave_out(self, mask: Mask, lines: ArrayLike, reason: str) -> None:
        self.left_out += LeftOut.where(mask, np.asarray(lines), reason, self.line)

    def line(self, number: float) -> str:
        return f"{self.name} line {number:.0f}"

    def time(self, seconds: float) -> str:
        if self.clock in ("none", "elapsed") or abs(seconds) > 1e11:
            return f"{seconds:.10g} s"
        stamp = str(np.datetime64(round(seconds * 1000), "ms")).replace("T", " ").removesuffix(".000")
        return stamp + " UTC" * (self.clock == "UTC")
