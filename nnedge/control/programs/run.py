"""One run of a program. It has no clock: it is told how long has passed, and what the tag reads."""

from math import copysign, inf, isnan, nan
from typing import Any, Literal, Self

from nnedge.config import Controlled
from nnedge.config.programs import Action, Program

# "halted" waits for a person. The last four are ends, of which only "holding" goes on controlling.
Phase = Literal["delayed", "running", "paused", "halted", "holding", "done", "stopped", "stalled"]
ALLOWED: dict[Phase, tuple[Action, ...]] = {
    "delayed": ("skip", "stop"),
    "running": ("pause", "skip", "stop"),
    "paused": ("resume", "skip", "stop"),
    "halted": ("resume", "stop"),
}
NEAR = 0.02  # of the tag's range: the default of `resume_within`, without a holdback
CRAWL = 0.02 / 3600  # of the tag's range per second: a reading that closes in more slowly has stalled
SLOW = 0.25  # of a ramp's rate: the same, if that is less
# The keys of the stored format.
_STORED = "phase", "delay", "index", "furthest", "origin", "setpoint", "reading", "held", "stalled", "nearest"


class Run:
    def __init__(self, program: Program, tag: Controlled, delay: float = 0.0) -> None:
        self.program, self._tag = program, tag
        self.phase: Phase = "delayed"
        self.delay = delay  # seconds that are left of it
        self.index = 0  # of the present segment
        self.furthest = 0  # that it has been in: a rejoin goes back, and passes over the holds before this
        self.origin = self.setpoint = nan  # the setpoint when the segment began, and now
        self.reading = nan  # the last good one
        self.held = 0.0  # seconds that have counted, of the furthest segment
        self.stalled = 0.0  # seconds of waiting in this segment that no progress has made up for
        self.nearest = inf  # that the reading has come to this segment's target
        self.waiting = False  # the clock stood in the last interval, because of the reading
        self.interrupted = False  # control has lapsed since the last reading
        self._was_within = False

    @property
    def active(self) -> bool:
        return self.phase in ALLOWED

    @property
    def leading(self) -> bool:
        """Its setpoint is to be followed."""
        return self.phase in ("running", "paused")

    @property
    def target(self) -> float:
        to = self.program.segments[self.index].to
        return self.setpoint if to is None else to

    @property
    def stepping(self) -> bool:
        """The setpoint has jumped, and the reading is on its way."""
        segment = self.program.segments[self.index]
        return segment.to is not None and segment.per_hour is None

    def advance(self, seconds: float, reading: float) -> None:
        """`seconds` have passed under control, and the tag now reads this, or NaN."""
        if self.phase == "delayed":
            self.delay = max(self.delay - seconds, 0.0)
        if isnan(reading):
            self.waiting, self._was_within = True, False
            self._note_progress(seconds, 0.0)
            return
        before, self.reading = self.reading, reading
        interrupted, self.interrupted = self.interrupted, False
        if self.phase == "delayed" and not self.delay:
            self._join(0)
        elif self.leading and interrupted:
            self._was_within = False
            low, high = sorted((before, self.setpoint))
            if not low - self._near <= reading <= high + self._near:
                self.phase = "halted"
        elif self.phase == "running":
            (self._hold if self.program.segments[self.index].to is None else self._ramp)(seconds)

    def act(self, action: Action) -> None:
        """One of those that `ALLOWED` gives for the phase."""
        self.waiting = self._was_within = False
        if action == "skip":
            self._skip()
        elif action == "resume" and self.phase == "halted":
            index = self._ramp_back()
            self._pace_step(index, self._allowed(self.reading))
            self._join(index)
        elif action == "resume":
            self.phase = "running"
        else:
            self.phase = "paused" if action == "pause" else "stopped"

    def corners(self, sure: bool = False) -> list[tuple[float, float]]:
        """(seconds from now, setpoint) to the end, if the plant keeps up.

        With `sure`, only up to where it must wait for the reading: a law that saw past that would turn early.
        """
        begun = not isnan(self.setpoint)
        time, value = self.delay, self.setpoint if begun else self._allowed(self.reading)
        corners = [(time, value)]
        if not self.active or (sure and (self.phase != "running" or self.stepping)):
            return corners
        for index, segment in list(enumerate(self.program.segments))[self.index :]:
            origin = self.origin if begun and index == self.index else value
            if segment.hold is not None:
                if sure and self.waiting and index == self.index:
                    break
                time += self._left_of_hold(index)
            elif segment.to is not None and segment.per_hour:
                time, value = time + 3600 * abs(segment.to - value) / segment.per_hour, segment.to
            elif sure:
                break
            elif segment.to is not None:
                value = segment.to
            corners.append((time, value))
            if sure and segment.to is not None and self._turns_after(index, origin):
                break
        return corners

    def state(self) -> dict[str, Any]:
        kept = {key: getattr(self, key) for key in _STORED}
        known = {key: value for key, value in kept.items() if value == value and value != inf}
        return known | {"program": self.program.model_dump(exclude_none=True)}

    @classmethod
    def restore(cls, state: dict[str, Any], tag: Controlled) -> Self:
        run = cls(Program.model_validate(state["program"]), tag)
        vars(run).update({key: state[key] for key in _STORED if key in state}, interrupted=True)
        return run

    @property
    def _near(self) -> float:
        near = self.program.holdback or NEAR * self._tag.span
        return self.program.resume_within or max(near, self._tag.tolerance or 0)

    def _allowed(self, value: float) -> float:
        low, high = self._tag.setpoint_limits
        return min(max(value, low), high)

    def _left_of_hold(self, index: int) -> float:
        if index < self.furthest:
            return 0.0
        return (self.program.segments[index].hold or 0) - (self.held if index == self.furthest else 0)

    def _turns_after(self, index: int, origin: float) -> bool:
        """The program ends or goes back after this ramp, with no hold to make sure that it got there."""
        to = self.program.segments[index].to or 0
        for later, segment in list(enumerate(self.program.segments))[index + 1 :]:
            if segment.to is not None and segment.to != to:
                return (segment.to - to) * (to - origin) < 0
            if self._left_of_hold(later) > 0:
                return False
        return True

    def _hold(self, seconds: float) -> None:
        """An interval counts if the readings at both its ends are within the tolerance."""
        within = abs(self.reading - self.setpoint) <= (self._tag.tolerance or 0)
        counted = seconds if within and self._was_within else 0.0
        self.held, self.waiting, self._was_within = self.held + counted, not within, within
        self._note_progress(seconds - counted, counted + self._closed_in() / (CRAWL * self._tag.span))
        if self.phase == "running" and self._left_of_hold(self.index) <= 0:
            self._enter(self.index + 1)

    def _ramp(self, seconds: float) -> None:
        to, holdback = self.target, self.program.holdback or inf
        rate = (self.program.segments[self.index].per_hour or inf) / 3600
        direction = copysign(1, to - self.origin)
        self.waiting = direction * (self.setpoint - self.reading) > holdback
        if not self.waiting and self.setpoint != to:
            left = abs(to - self.setpoint)
            self.setpoint = to if rate * seconds >= left else self.setpoint + direction * rate * seconds
        if self.setpoint == to and (self.stepping or self._turns_after(self.index, self.origin)):
            self.waiting = direction * (to - self.reading) > (self._tag.tolerance or self._near)
        crawl = min(CRAWL * self._tag.span, SLOW * rate)
        self._note_progress(seconds * self.waiting, self._closed_in() / crawl)
        if self.setpoint == to and not self.waiting:
            self._enter(self.index + 1)

    def _closed_in(self) -> float:
        """Only a new record is progress, so neither noise nor swings pass for it."""
        before, self.nearest = self.nearest, min(self.nearest, abs(self.target - self.reading))
        return 0.0 if before == inf else before - self.nearest

    def _note_progress(self, waited: float, earned: float) -> None:
        if self.phase == "running":
            self.stalled = max(self.stalled + waited - earned, 0.0)
            if self.stalled >= self.program.max_stall:
                self.phase = "stalled"

    def _join(self, index: int) -> None:
        self.phase, self.setpoint, self.interrupted = "running", self._allowed(self.reading), False
        if self.program.segments[index].to is None and not isnan(self.origin):
            self.setpoint = self.origin  # no ramp leads back to a hold that opens the program
        self._enter(index)

    def _enter(self, index: int) -> None:
        segments = self.program.segments
        while index < self.furthest and segments[index].to is None:
            index += 1
        self.waiting, self._was_within, self.stalled, self.nearest = False, False, 0.0, inf
        if index == len(segments):
            self.phase = "holding" if self.program.end == "hold" else "done"
            return
        if index > self.furthest:
            self.furthest, self.held = index, 0.0
        self.index, self.origin = index, self.setpoint
        if self.stepping:
            self.setpoint = self.target

    def _skip(self) -> None:
        if self.phase == "delayed":
            self.delay = 0.0
            return
        # A ramp ends at the reading, where a hold then holds.
        if self.program.segments[self.index].to is not None:
            self.setpoint = self._allowed(self.reading)
            self._pace_step(self.index + 1, self.setpoint)
            self._amend(self.index, to=self.setpoint)
        self._enter(self.index + 1)

    def _pace_step(self, first: int, start: float) -> None:
        """A step that was written to cool must not heat at full power from `start`, nor the reverse."""
        ramps = [
            (i, each.to, each.per_hour) for i, each in enumerate(self.program.segments) if each.to is not None
        ]
        before, after = [r for r in ramps if r[0] < first], [r for r in ramps if r[0] >= first]
        if before and after and (rates := [rate for _, _, rate in before if rate]):
            index, to, rate = after[0]
            if rate is None and (to - before[-1][1]) * (to - start) <= 0:
                self._amend(index, per_hour=rates[-1])

    def _amend(self, index: int, **changes: float) -> None:
        """The run has its own copy of the program."""
        segments = list(self.program.segments)
        segments[index] = segments[index].model_copy(update=changes)
        self.program = self.program.model_copy(update={"segments": tuple(segments)})

    def _ramp_back(self) -> int:
        """The ramp on which the program passed this reading, on its way to where it was halted."""
        segments = self.program.segments[: self.index + 1]
        ramps = [(index, segment.to) for index, segment in enumerate(segments) if segment.to is not None]
        index, to = ramps.pop() if ramps else (self.index, nan)
        while ramps and min(self.reading, to) < ramps[-1][1] < max(self.reading, to):
            index, to = ramps.pop()
        return index
