"""Where the actuators stand, what they were told, and whether they follow."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.control.limits import Limits
from nnedge.records import Array, Flags, Orders

OVERTRAVEL = 0.02  # of the range: a readback this far past an end is at that end
FOLLOWING = 0.05  # of the range: the largest gap between command and position that is healthy
STICKING = 0.15  # of the range: up to this gap, a valve may only be sticking
PROGRESS = 0.01  # of the range: moving this far toward the command shows that it is only slow
ROUNDING = 2e-7  # of a value: what a 32-bit float may lose
TRIM_RATE = 0.1  # per step
GAPS = 7  # steps whose median miss is trimmed out


class Actuators:
    def __init__(self, plant: Plant, limits: Limits) -> None:
        tags = plant.manipulated.values()
        self._names, self._limits, self._guards = list(plant.manipulated), limits, plant.guards
        self._span = limits.high - limits.low
        self._measured = np.array([tag.readback is not None or tag.on_off is not None for tag in tags])
        held = [
            tag.on_off.cycle + max(tag.on_off.min_on, tag.on_off.min_off) if tag.on_off else 0 for tag in tags
        ]
        self._follow_time = plant.guards.actuator_time + np.array(held)
        self._stepwise = np.isfinite(limits.max_step) | (plant.process.kind == "dynamic")
        self._deadband = np.array([tag.deadband or 0 for tag in tags])
        # A register that does not keep what was written never gets further than one step from it.
        kept = np.minimum(FOLLOWING * self._span, limits.max_step / 2)
        self._allowed = np.where(self._measured, STICKING * self._span, kept)
        self.resolution: Array | None = None  # one count of each address that holds whole numbers
        self.position: Array = np.full(len(tags), np.nan)  # NaN where the reading is bad
        self._base: Array = self.position  # what the next step starts from
        self.held: Flags | None = None  # those that are in manual
        self._outside = np.zeros(len(tags), bool)  # manual has left them outside their range
        self._unwritten = np.array([tag.readback is None or bool(tag.on_off) for tag in tags])
        self.release()

    def release(self) -> None:
        """Someone else has the actuators, or may have had them."""
        unknown, zeros = np.full(len(self._names), np.nan), np.zeros(len(self._names))
        self.command = unknown  # what the device holds of our last write
        self._wish = unknown  # what that would be with no deadband or rounding
        self._owed = zeros  # the difference
        self._trim = zeros  # the steady amount by which the position exceeds the command
        self._anchor, self._since = unknown, zeros  # where, and when, it was last seen to follow
        self._stuck_steps = zeros
        self._gaps = np.zeros((GAPS, len(self._names)))

    def locate(self, read: Array, resolution: Array | None, held: Flags | None = None) -> None:
        limits, self.resolution = self._limits, resolution
        within = limits.clip(read)
        self.position = np.where(abs(read - within) <= OVERTRAVEL * self._span, within, np.nan)
        if held is not None or self.held is not None or self._outside.any():
            self._leave(read, held)
        # Steps count from our own command while a valve is still on its way there.
        self._base = np.where(self._measured & ~np.isnan(self.command), self.command, self.position)
        if self.lost.any():  # as after a restart: start again from the safe value, if there is one
            restart = np.where(np.isnan(limits.safe) & ~self._stepwise, within, limits.safe)
            self._base = np.where(np.isnan(self._base), restart, self._base)

    def _leave(self, read: Array, held: Flags | None) -> None:
        """An actuator in manual stands wherever it is read to be, and control goes on from there."""
        theirs = np.zeros(len(read), bool)
        for flags in held, self.held:  # on the step of its return too, our last command is out of date
            theirs |= False if flags is None else flags
        self._outside = (theirs | self._outside) & (self._limits.clip(read) != read) & np.isfinite(read)
        self.held, self.position = held, np.where(self._outside, read, self.position)
        self.command = np.where(theirs, self.position, self.command)
        self._owed, self._trim = self._owed * ~theirs, self._trim * ~theirs

    @property
    def lost(self) -> NDArray[np.bool_]:
        return np.isnan(self.position)

    def problems(self) -> dict[str, str]:
        """Positions that a move needs, and that cannot be read."""
        needed = self._stepwise | np.isnan(self._base) | (self._measured & ~np.isnan(self.command))
        return {name: f"{name} has no valid position" for name in compress(self._names, self.lost & needed)}

    @property
    def present(self) -> Array:
        """The move that stands, as the law should see it: with what the deadband and rounding withheld."""
        return np.where(self._outside, self._base, self._limits.clip(self._base + self._owed + self._trim))

    @property
    def request_unknown(self) -> bool:
        """The register that we write may hold anything, which the PLC must not act on."""
        return bool(((self._measured | self.lost) & np.isnan(self.command)).any())

    def orders(self, moves: Array, ack: bool = True) -> Orders:
        limits = self._limits
        if np.isnan(self._base).any():
            return Orders()
        self._wish = wish = limits.apply(moves - self._trim, self._base, self.held)
        at_end = (wish == limits.low) | (wish == limits.high)
        needless = (abs(wish - self._base) < self._deadband) & ((wish == self._base) | ~at_end)
        # Each write wears an instrument's EEPROM, so none repeats what the device reads back.
        rounding = np.maximum(ROUNDING * abs(wish), 0 if self.resolution is None else self.resolution / 2)
        needless |= (self.position == self.command) & (abs(wish - self.command) <= rounding)
        # Until we have written once, the register may hold an old request.
        needless &= ~np.isnan(self.command) & ~self.lost
        # A request apart from the position tracks it, so that its return has no bump.
        if self.held is not None:
            needless = np.where(self.held, self._unwritten, needless)
        return Orders(np.where(needless, np.nan, wish), limits.window(self._base), ack, heartbeat=True)

    def wrote(self, written: Array) -> None:
        stands = np.where(np.isnan(written), self._base, written)
        self.command = stands
        self._owed = np.nan_to_num(self._wish - stands)

    def follow(self, now: float, resting: bool) -> str | None:
        """Once per step. Trims out a small, steady miss, and reports an actuator that does not follow."""
        gap = self.command - self.position
        close = (abs(gap) <= FOLLOWING * self._span) & (not resting)  # a trim would make a resting valve hunt
        # By the median, so that a part which the PLC made with a move of its own trims nothing.
        self._gaps = np.vstack([self._gaps[1:], np.where(close & self._measured, gap, -self._trim)])
        self._trim = self._trim - TRIM_RATE * (np.sort(self._gaps, axis=0)[GAPS // 2] + self._trim)
        nearing = (self.position - self._anchor) * np.sign(gap) > PROGRESS * self._span
        stuck = (abs(gap) > self._allowed) & ~nearing & ~np.isnan(self._anchor)
        self._anchor = np.where(stuck, self._anchor, self.position)
        self._since = np.where(stuck, self._since, now)
        self._stuck_steps = np.where(stuck, self._stuck_steps + 1, 0)
        overdue = now - self._since >= self._follow_time
        for i in np.flatnonzero(overdue & (self._stuck_steps >= self._guards.bad_steps)):
            told, stands = self.command[i], self.position[i]
            return f"{self._names[i]} does not follow: told {told:g}, it is at {stands:g}"
        return None
