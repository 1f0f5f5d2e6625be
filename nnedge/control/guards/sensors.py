"""Validation: readings that are out of range, jump or freeze, and how long control may go without them."""

from collections.abc import Mapping, Sequence
from math import ceil, inf, isnan, nan

import numpy as np

from nnedge.config import Disturbance, Plant, Tag
from nnedge.records import Array, Frame, Status

JUMP_SIGMAS, JUMP_COUNTS = 12, 2.5  # a smaller change is never a jump
JUMP_RATIO, JUMP_MEMORY = 3, 0.9  # nor is one within so many times the recent changes, which fade by this
FIRST_CHANGES = 0.005  # of its range: a CV's recent changes at the start, before its noise is known
CONFIRMED_MEMORY = 0.999  # per step: how a DV's allowance fades, once a larger jump has proved true
NOISE_RATE = 0.02
SIGMAS_PER_TURN = 1.7  # white noise's deviation over the mean size of the turns that it causes
LIVELY, LIVELY_MEMORY = 0.12, 0.97  # share of steps on which noise turns the reading by more than one count
REST_MARGIN = 1.4  # times the longest recent run of one value, which chance may explain
MOVED = 1e-3  # of an MV's range
CREDIT = 2  # bad steps that one good step makes up for


def range_problem(name: str, tag: Tag, value: float) -> str:
    if isnan(value):
        return f"{name} has no valid value"
    return f"{name} = {value:g} is outside its range, {tag.range[0]:g} to {tag.range[1]:g}"


def trip_of(tags: Mapping[str, Disturbance], values: Sequence[float], measured: bool = True) -> str | None:
    for (name, tag), value in zip(tags.items(), values, strict=True):
        if not tag.trip or isnan(value) or not isnan(tag.within(value, tag.trip)):
            continue
        # A reading outside its range is a sensor's fault, unless the limits are so wide that no other trips.
        wide = tag.trip[0] <= tag.range[0] and tag.range[1] <= tag.trip[1]
        if wide or not measured or not isnan(tag.within(value, tag.range)):
            return f"{name} = {value:g} is outside its trip limits, {tag.trip[0]:g} to {tag.trip[1]:g}"
    return None


class Sensor:
    """One reading's recent past. A jump is doubted once, and the next reading settles it."""

    def __init__(self, name: str, tag: Tag, usual_jump: float) -> None:
        self.name, self.tag, self.usual_jump = name, tag, usual_jump
        self.value, self.good_at = nan, -inf  # the last good reading
        self.suspect = nan
        self._recent = 0.0

    def jumps(self, value: float) -> bool:
        self._recent *= CONFIRMED_MEMORY
        change = abs(value - self.value)
        return change > self.usual_jump and change > self._recent

    def accept(self, value: float, mvs: Array) -> str | None:
        """Returns why the value is bad after all, if it is."""
        if (change := abs(value - self.value)) > self._recent:
            self._recent = change
        self.value = value
        return None


class CvSensor(Sensor):
    """It also measures its own noise and resolution, by which the guards judge the reading's changes."""

    def __init__(self, plant: Plant, name: str, usual_jump: float) -> None:
        super().__init__(name, plant.tags[name], usual_jump)
        self._recent = FIRST_CHANGES * self.tag.span
        self.noise = 0.0  # a standard deviation
        self._heard = 0.0  # the share of the noise's memory that is filled
        self.count = 0.0  # the smallest change yet seen
        self.explained = 0.0  # the change in one step that recent moves and loads could cause
        self.gains = np.zeros(len(plant.manipulated))  # of the MVs, where they are known
        self.steepness = np.zeros(len(plant.manipulated))  # the most that a unit of each does in one step
        self._patience = plant.guards.bad_steps
        self._moved = MOVED * np.array([tag.span for tag in plant.manipulated.values()])
        self._slope = self._last_change = 0.0  # the latter is never zero, once there was one
        self._mvs_then = self._moved  # when the reading last changed
        self.forget()

    def forget(self) -> None:
        """Another controller has taken over, so the reading may well rest where it did not before."""
        self._liveliness = 0.0  # see LIVELY
        self._longest_rest = 0.0  # the longest recent run of one value
        self.repeats = 0  # the present run
        self._odd_repeats = 0  # those of them that were `stuck` although the MVs had moved

    @property
    def stuck(self) -> bool:
        """A noisy sensor rests longer than chance explains: too early to act on, but not to be learnt."""
        if not (self.repeats and self._liveliness > LIVELY):
            return False
        return self.repeats > ceil(REST_MARGIN * self._longest_rest) and self.value not in self.tag.range

    def jumps(self, value: float) -> bool:
        change = value - self.value
        if not abs(change) > JUMP_RATIO * self._recent:
            return False
        noise = self.noise / (self._heard or 1)
        usual = max(self.usual_jump, JUMP_SIGMAS * noise, JUMP_COUNTS * self.count, self.explained)
        return min(abs(change), abs(change - self._slope)) > max(JUMP_RATIO * self._recent, usual)

    def accept(self, value: float, mvs: Array) -> str | None:
        change, slope, self.value = value - self.value, self._slope, value
        if isnan(change):
            return None
        size, self._slope = abs(change), change
        self._recent *= JUMP_MEMORY
        if size > self._recent and (bend := abs(change - slope)) > self._recent:
            self._recent = size if size < bend else bend
        turn = 0.0 if change * slope >= 0 else size if size < abs(slope) else abs(slope)
        self.noise += NOISE_RATE * (SIGMAS_PER_TURN * turn - self.noise)
        self._heard += NOISE_RATE * (1.0 - self._heard)
        if change:
            if size < self.count or not self.count:
                self.count = size
            lively = change * self._last_change < 0 and size > 1.5 * self.count
            self._liveliness *= LIVELY_MEMORY ** (self.repeats + 1)
            self._liveliness += (1 - LIVELY_MEMORY) * lively
            self._longest_rest *= 0.995
            if self.repeats:
                self._longest_rest = max(self._longest_rest, min(self.repeats, self._patience))
            self._last_change, self._mvs_then, self.repeats, self._odd_repeats = change, mvs, 0, 0
            return None
        self.repeats += 1
        # While nothing moves, a noiseless process may rest for ever.
        frozen = self._odd_repeats >= self._patience + 3 * self._longest_rest
        self._odd_repeats += self.stuck and self._should_have_moved(abs(mvs - self._mvs_then))
        return f"{self.name} is frozen at {value:g}" if frozen else None

    def _should_have_moved(self, travel: Array) -> bool:
        unseen = self.gains.any() and abs(self.gains) @ travel <= JUMP_COUNTS * self.count
        return bool((travel > self._moved).any() and not unseen)


class Validator:
    """Turns each step's readings into a frame. `usual_jumps` are never doubted: CVs first, then DVs."""

    def __init__(self, plant: Plant, usual_jumps: Sequence[float]) -> None:
        self.cvs = [CvSensor(plant, *pair) for pair in zip(plant.controlled, usual_jumps, strict=False)]
        dvs = zip(plant.disturbances.items(), usual_jumps[len(self.cvs) :], strict=True)
        self._sensors = self.cvs + [  # an observed tag answers the MVs, so it can be seen to freeze
            CvSensor(plant, name, jump) if name in plant.observed else Sensor(name, tag, jump)
            for (name, tag), jump in dvs
        ]

    def frame(self, now: float, values: Sequence[float | None], mvs: Array) -> Frame:
        """`values` are the CVs and then the DVs, with None where no reading is due."""
        good, good_at, problems, confirmed = [], [], {}, {}
        statuses: list[Status] = []
        for place, sensor in enumerate(self._sensors):
            read = values[place]
            value = nan if read is None else sensor.tag.within(read, sensor.tag.range)
            suspect, sensor.suspect = sensor.suspect, nan
            status: Status = "bad"
            if read is None:
                status = "absent"
            elif isnan(value):
                problems[sensor.name] = range_problem(sensor.name, sensor.tag, read)
            elif isnan(suspect) and sensor.jumps(value):
                sensor.suspect, status = value, "suspect"
            else:
                if abs(value - suspect) <= abs(value - sensor.value):
                    confirmed[place] = suspect
                elif not isnan(suspect):
                    problems[sensor.name] = f"{sensor.name} jumped to {suspect:g} for one reading"
                if problem := sensor.accept(value, mvs):
                    problems[sensor.name] = problem
                else:
                    sensor.good_at, status = now, "good"
            good.append(value if status == "good" else nan)
            statuses.append(status)
            good_at.append(sensor.good_at)
        row, count = np.array(good), len(self.cvs)
        return Frame(row[:count], row[count:], statuses, good_at, problems, confirmed)


class BadShare:
    """Counts bad steps against good ones, so that a fault which flaps is no better than one which lasts."""

    def __init__(self, limit: int) -> None:
        self.exceeded = False
        self._limit, self._debt, self._run, self._flapping = limit, 0, 0, False

    def bad(self, steps: int = 1) -> None:
        self._debt, self._run = min(self._debt + steps, self._limit), self._run + steps
        if self._debt == self._limit and not self.exceeded:
            self.exceeded, self._flapping = True, self._run < self._limit

    def good(self) -> None:
        """One good step ends a plain outage. After a fault that flaps, the whole debt must be paid."""
        self._debt, self._run = self._debt - CREDIT if self._debt > CREDIT else 0, 0
        self.exceeded = self.exceeded and self._flapping and self._debt > 0
