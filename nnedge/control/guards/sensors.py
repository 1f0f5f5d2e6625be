"""Readings that cannot be believed: bad quality, out of range, spiking, frozen, stale or wiped."""

from collections.abc import Mapping
from math import inf, isnan, nan

import numpy as np

from nnedge.config import Disturbance, Plant
from nnedge.records import Array, Reading

SPIKE_SPAN = 0.1  # of the range
SPIKE_RATIO = 10  # times the largest recent change
NOISY_RUN = 20  # readings that all differ, and often turn, show a sensor whose value never rests
MOVED = 1e-3  # of an actuator's range


def screen(tags: Mapping[str, Disturbance], values: Array, problems: list[str]) -> Array:
    """The values, with NaN for each that is bad."""
    screened = values.copy()
    for i, ((name, tag), value) in enumerate(zip(tags.items(), values.tolist(), strict=True)):
        low, high = tag.range
        if not low <= value <= high:
            screened[i] = nan
            outside = f"{name} = {value:g} is outside its range, {low:g} to {high:g}"
            problems.append(f"{name} has no valid value" if isnan(value) else outside)
    return screened


def trip_of(tags: Mapping[str, Disturbance], values: Array) -> str | None:
    for (name, tag), value in zip(tags.items(), values.tolist(), strict=True):
        if tag.trip and (value < tag.trip[0] or value > tag.trip[1]):
            return f"{name} = {value:g} is outside its trip limits, {tag.trip[0]:g} to {tag.trip[1]:g}"
    return None


class Sensor:
    """The recent behaviour of one controlled tag."""

    def __init__(self, plant: Plant, name: str) -> None:
        self._name, self._tag = name, plant.controlled[name]
        self._spikes = plant.process.kind == "dynamic"  # parts may differ by any amount
        self._patience = plant.guards.bad_steps
        self._moved = MOVED * np.array([tag.span for tag in plant.manipulated.values()])
        self._last = nan
        self._change = self._largest = 0.0
        self._differing = self._turns = self._repeats = 0
        self._jumped = False
        self._moves_then = self._moved

    @property
    def stuck(self) -> bool:
        """A noisy sensor has repeated itself: too early to act on, but not to be learnt from."""
        noisy = self._differing >= NOISY_RUN and 3 * self._turns >= self._differing
        return noisy and self._repeats > 0 and self._last not in self._tag.range

    def check(self, value: float, moves: Array) -> str | None:
        change = 0.0 if isnan(self._last) else value - self._last
        limit = max(SPIKE_SPAN * self._tag.span, SPIKE_RATIO * self._largest)
        # A jump that lasts is real, so only its first reading is doubted.
        self._jumped = self._spikes and abs(change) > limit and not self._jumped
        if self._jumped:
            return f"{self._name} jumped from {self._last:g} to {value:g}"
        self._last = value
        if change:
            if self._repeats:
                self._differing = self._turns = self._repeats = 0
            self._differing += 1
            self._turns += change * self._change < 0
            self._change, self._largest = change, max(abs(change), 0.99 * self._largest)
            return None
        self._repeats += 1
        if self._repeats == 1:
            self._moves_then = moves
        if not self.stuck or self._repeats < self._patience:
            return None
        if not (abs(moves - self._moves_then) > self._moved).any():
            self._differing = 0  # nothing moved either: a noiseless process at rest
            return None
        self._moves_then = np.full_like(moves, inf)  # frozen until it changes, wherever the actuators go
        return f"{self._name} is frozen at {value:g}"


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
        self._wiped = False

    def no_result(self, reading: Reading) -> bool:
        return bool(reading.controlled.tolist() == self._results)

    def blank(self, reading: Reading) -> bool:
        return self.no_result(reading) and reading.disturbances.tolist() == self._loads

    def wiped(self, reading: Reading, command: Array) -> bool:
        """From the scan where the actuators too read zero against our command, until a sensor does not."""
        told = command.tolist()
        dropped = reading.manipulated.tolist() == self._moves != told and not isnan(sum(told))
        self._wiped = self.blank(reading) and (self._wiped or dropped)
        return self._wiped
