"""Time-proportioning: an on/off actuator that delivers a duty. It is told the time."""

from collections import deque
from math import copysign, inf, isnan, nan

from nnedge.config.pulses import band
from nnedge.config.tags import OnOff

_LATE_SCANS = 3  # what a switch may be late by, with its readback, and still be made up for


class Relay:
    """It keeps account of the on-time that it owes, and switches at each end of a band about zero.

    So the mean is the duty, however late the scans come. Where a pulse would be shorter than its
    minimum, the band widens and the cycle stretches.
    """

    def __init__(self, timing: OnOff, scan_interval: float, now: float, period: float = 1) -> None:
        self._timing, self._slack = timing, _LATE_SCANS * scan_interval
        self.duty = nan  # from 0 to 1, while we drive it
        self._owed = 0.0  # seconds
        # Nothing tells how long it has stood as it does, so a restart counts as a switch.
        self.on, self._switched = False, now
        self._level, self._seen = nan, now
        self._in_cycle, self._in_period = _Share(timing.cycle), _Share(period)
        self.opponent: Relay | None = None  # it waits for that one to go off

    @property
    def share(self) -> float:
        """Of on-time in the last control period."""
        return nan if isnan(self._level) else self._in_period.mean

    def observe(self, now: float, level: float) -> float:
        """Take the bit as read, and give the duty that is being delivered."""
        level, before = level if isnan(level) else float(level != 0), self._level
        seconds, self._seen, self._level = now - self._seen, now, level
        if isnan(level):
            return nan
        if level != before and level != self.on:  # something else switched it
            self.on, self._switched = bool(level), now
        elif level != before and not isnan(before):  # our own switch, which may have gone out late
            self._switched = max(self._switched, now - seconds)
        self._in_cycle.add(seconds, level)
        self._in_period.add(seconds, level)
        if isnan(self.duty):
            return self._in_cycle.mean
        change, most = (self.duty - level) * seconds, band(self._timing, self.duty) + self._slack
        if change * (self._owed + change) > 0 and abs(self._owed + change) > most:
            self._owed = copysign(max(abs(self._owed), most), change)
            return level  # it is held or stuck. To make that up later would overshoot
        self._owed += change
        return self.duty if 0 < self.duty < 1 else level

    def switch(self, now: float) -> float:
        """The bit to write, or NaN if it stands as it should."""
        if isnan(self.duty):
            return nan
        if self.duty in (0, 1):
            self._owed = 0.0
        if now >= self.next_switch:
            self.on, self._switched = not self.on, now
        return nan if self.on == self._level else float(self.on)

    @property
    def next_switch(self) -> float:
        closing = 1 - self.duty if self.on else self.duty  # how fast the account nears the band's end
        if not closing > 0:
            return inf
        if self.opponent and self.opponent.on and not self.on:
            return inf
        left = (
            0
            if closing == 1
            else (band(self._timing, self.duty) + (self._owed if self.on else -self._owed)) / closing
        )
        return max(
            self._seen + left, self._switched + (self._timing.min_on if self.on else self._timing.min_off)
        )

    def stop(self, now: float, safe: float = nan) -> None:
        """The safe bit goes out at once, whatever the minimum times."""
        self.duty, self._owed = nan, 0.0
        if not isnan(safe):
            self._in_cycle = _Share(self._timing.cycle)
            if safe != self.on:
                self.on, self._switched = bool(safe), now


class _Share:
    """The share of on-time in the last so many seconds."""

    def __init__(self, window: float) -> None:
        self.mean, self._window = nan, window
        self._spells: deque[tuple[float, float]] = deque()  # seconds and level
        self._seconds = self._on = 0.0

    def add(self, seconds: float, level: float) -> None:
        self._spells.append((seconds := max(seconds, 1e-9), level))
        self._seconds += seconds
        self._on += seconds * level
        while self._seconds - self._spells[0][0] >= self._window:
            seconds, level = self._spells.popleft()
            self._seconds -= seconds
            self._on -= seconds * level
        older = max(self._seconds - self._window, 0)
        self.mean = min(max((self._on - older * self._spells[0][1]) / (self._seconds - older), 0), 1)
