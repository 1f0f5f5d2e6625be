"""Telling when the fallback PID, tuned on a model that has since failed, keeps its actuator swinging."""

from math import nan

WIDE = 0.2  # of the actuator's range
TURNS = 4
PAUSE = 20  # integral times without a turn, after which the count starts again


class Swings:
    def __init__(self, span: float, integral_periods: float) -> None:
        self._wide, self._pause = WIDE * span, PAUSE * max(integral_periods, 2)
        self._extreme = self._setpoint = nan
        self._direction, self._turns, self._since = 1, 0, 0

    def sustained(self, move: float, setpoint: float) -> bool:
        """True once for each few wide turns that no change of setpoint explains."""
        self._since += 1
        if setpoint != self._setpoint or self._since > self._pause or self._turns >= TURNS:
            self._setpoint, self._extreme, self._turns, self._since = setpoint, move, 0, 0
        back = (self._extreme - move) * self._direction
        if back > self._wide:
            self._direction, self._turns, self._since = -self._direction, self._turns + 1, 0
        if not 0 <= back <= self._wide:
            self._extreme = move
        return self._turns >= TURNS
