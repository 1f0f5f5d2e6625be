"""The one test for a swing: a signal goes to and fro at an even pace, and does not die away."""

from dataclasses import dataclass
from itertools import pairwise
from math import isnan, nan

SUSTAINED = 0.8  # of the stroke a cycle before
SUDDEN = 3  # times the stroke just before: a new cause, and no growth
EVEN = 2  # the largest ratio between the times of a cycle's two strokes
GROWING = 1.3  # times the stroke just before


def alike(time: float, other: float, ratio: float) -> bool:
    return time < ratio * other + 2 and other < ratio * time + 2


@dataclass(slots=True)
class Stroke:
    """From one turn of the signal to the next. `low` and `high` are what a second signal did meanwhile."""

    start: float
    end: float
    low: float
    high: float
    length: float = 0.0

    @property
    def size(self) -> float:
        return abs(self.end - self.start)


class Strokes:
    """`run` has the latest of them. The last is still under way."""

    def __init__(self, kept: int) -> None:
        self._kept = kept
        self.clear()

    def clear(self) -> None:
        self.run: list[Stroke] = []
        self._end, self._way = nan, 0

    def follow(self, value: float, least: float, periods: float, other: float = 0.0) -> bool:
        """Whether the last stroke has grown or begun. A turn counts once the signal is back by `least`."""
        run, change = self.run, value - self._end
        if run:
            last = run[-1]
            last.length += periods
            if other > last.high:
                last.high = other
            elif other < last.low:
                last.low = other
        if change * self._way > 0:
            last.end = value
        elif abs(change) > least:
            run.append(Stroke(self._end, value, other, other))
            del run[: -self._kept]
            self._way = 1 if change > 0 else -1
        elif not isnan(change):
            return False
        self._end = value
        return True

    @property
    def growing(self) -> bool:
        """Whether each of the last three has outdone the one before."""
        return len(self.run) > 2 and all(b.size > GROWING * a.size for a, b in pairwise(self.run[-3:]))

    @property
    def steady(self) -> bool:
        """Whether the last whole one is no larger than its like, a cycle before."""
        return len(self.run) > 3 and self.run[-2].size < GROWING * self.run[-4].size

    def sustained(self) -> int:
        """How many of the last hold up beside the one a cycle before, and keep time."""
        run, count = self.run, 2
        while count < len(run):
            first, second, third = run[-count - 1], run[-count], run[1 - count]
            held = third.size > SUSTAINED * first.size and SUDDEN * first.size > second.size
            if not (held and alike(first.length, second.length, EVEN)):
                break
            count += 1
        return min(count, len(run))

    @property
    def size(self) -> float:
        return max(self.run[-1].size, self.run[-2].size) if len(self.run) > 1 else 0.0

    @property
    def period(self) -> float:
        """Of the last whole cycle."""
        return sum(stroke.length for stroke in self.run[-3:-1])

    @property
    def other(self) -> float:
        """How far the second signal went in it."""
        cycle = self.run[-3:-1]
        return max(stroke.high for stroke in cycle) - min(stroke.low for stroke in cycle)
