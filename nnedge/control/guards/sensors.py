"""Readings that cannot be believed: bad quality, out of range, spiking, frozen, stale or wiped."""

from collections.abc import Mapping
from math import ceil, inf, isnan, nan

import numpy as np

from nnedge.config import Disturbance, Plant, Tag
from nnedge.records import Array, Reading

SPIKE_SPAN = 0.1  # of the range
SPIKE_RATIO = 10  # times the largest recent change
MEMORY = 0.97  # per step
LIVELY = 0.12  # share of steps on which noise turns the reading round by more than one count
REST_MARGIN = 1.4  # times the longest recent run of one value, which chance may explain
MOVED = 1e-3  # of an actuator's range


def checked(name: str, tag: Tag, value: float, problems: list[str]) -> float:
    """The value, or NaN if it is bad, with the reason added to `problems`."""
    if not isnan(good := tag.within(value, tag.range)):
        return good
    low, high = tag.range
    outside = f"{name} = {value:g} is outside its range, {low:g} to {high:g}"
    problems.append(f"{name} has no valid value" if isnan(value) else outside)
    return nan


def screen(tags: Mapping[str, Tag], values: Array, problems: list[str]) -> Array:
    pairs = zip(tags.items(), values.tolist(), strict=True)
    return np.array([checked(name, tag, value, problems) for (name, tag), value in pairs])


def trip_of(tags: Mapping[str, Disturbance], values: Array) -> str | None:
    for (name, tag), value in zip(tags.items(), values.tolist(), strict=True):
        if not tag.trip or isnan(value) or not isnan(tag.within(value, tag.trip)):
            continue
        # A reading outside its range is a sensor's fault, unless the limits are so wide that no other trips.
        wide = tag.trip[0] <= tag.range[0] and tag.range[1] <= tag.trip[1]
        if wide or not isnan(tag.within(value, tag.range)):
            return f"{name} = {value:g} is outside its trip limits, {tag.trip[0]:g} to {tag.trip[1]:g}"
    return None


class Sensor:
    """The recent behaviour of one controlled tag."""

    def __init__(self, plant: Plant, name: str) -> None:
        self._name, self._tag = name, plant.controlled[name]
        self._spikes = plant.process.kind == "dynamic"  # parts may differ by any amount
        self._patience = plant.guards.bad_steps
        self._moved = MOVED * np.array([tag.span for tag in plant.manipulated.values()])
        self._last = self._expected = nan
        self._count = inf  # the smallest change yet seen
        self._change = 0.0  # the last that was not zero
        self._largest = 0.0  # of the recent changes, seen or expected
        self._jumped = False
        self._moves_then = self._moved  # the moves when the reading last changed
        self.forget()

    def forget(self) -> None:
        """Another controller has taken over, so the reading may well rest where it did not before."""
        self._liveliness = 0.0  # see LIVELY
        self._longest_rest = 0.0  # the longest recent run of one value
        self._repeats = 0  # the present run
        self._odd_repeats = 0  # those of them that were `stuck` although the actuators had moved

    @property
    def stuck(self) -> bool:
        """A noisy sensor rests longer than chance explains: too early to act on, but not to be learnt."""
        noisy, by_chance = self._liveliness > LIVELY, ceil(REST_MARGIN * self._longest_rest)
        return noisy and self._repeats > by_chance and self._last not in self._tag.range

    def check(self, value: float, moves: Array, expected: float) -> str | None:
        """`expected` is what the trained gains make of the inputs. Only its changes matter."""
        if isnan(self._last):
            self._last, self._expected = value, expected
            return None
        change = value - self._last
        self._largest = max(0.99 * self._largest, abs(expected - self._expected) / 3)  # NaN loses
        self._expected = expected
        limit = max(SPIKE_SPAN * self._tag.span, SPIKE_RATIO * self._largest)
        # A jump that lasts is real, so only its first reading is doubted.
        self._jumped = self._spikes and abs(change) > limit and not self._jumped
        if self._jumped:
            return f"{self._name} jumped from {self._last:g} to {value:g}"
        self._last = value
        if change:
            self._note(change)
            self._moves_then = moves
            return None
        self._repeats += 1
        # While nothing moves, a noiseless process may rest for ever.
        frozen = self._odd_repeats >= self._patience + 3 * self._longest_rest
        self._odd_repeats += self.stuck and bool((abs(moves - self._moves_then) > self._moved).any())
        return f"{self._name} is frozen at {value:g}" if frozen else None

    def _note(self, change: float) -> None:
        self._count = min(self._count, abs(change))
        noise = change * self._change < 0 and abs(change) > 1.5 * self._count
        self._liveliness = self._liveliness * MEMORY ** (self._repeats + 1) + (1 - MEMORY) * noise
        self._longest_rest = max(self._longest_rest * 0.995, min(self._repeats, self._patience))
        self._change, self._largest = change, max(abs(change), self._largest)
        self._repeats = self._odd_repeats = 0


class Pulse:
    """The counter that shows that the PLC's program is running."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._count, self._changed = nan, -inf

    def stale(self, now: float, count: float | None) -> bool:
        if count is None:
            return False
        if count != self._count and not isnan(count):
            self._count, self._changed = count, now
        return now - self._changed > self._limit


class Wipe:
    """A PLC that has restarted shows raw zeros, which may all lie within their ranges."""

    def __init__(self, plant: Plant) -> None:
        self._results, self._moves, self._loads = (
            [tag.offset for tag in tags.values()]
            for tags in (plant.controlled, plant.manipulated, plant.disturbances)
        )
        self._was_blank = True
        self.told: Array | None = None  # the moves last written
        self.seen = False

    def no_result(self, reading: Reading) -> bool:
        return bool(reading.controlled.tolist() == self._results)

    def blank(self, reading: Reading) -> bool:
        return self.no_result(reading) and reading.disturbances.tolist() == self._loads

    def wiped(self, reading: Reading) -> bool:
        """From the scan where the sensors drop to zero, and the actuators too against our command."""
        blank, told = self.blank(reading), self._moves if self.told is None else self.told.tolist()
        dropped = not self._was_blank and reading.manipulated.tolist() == self._moves != told
        self.seen, self._was_blank = blank and (self.seen or dropped), blank
        return self.seen
