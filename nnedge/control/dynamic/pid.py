"""The PID law, which is also the fallback of the others."""

from collections.abc import Mapping
from math import nan

from nnedge.config import Plant
from nnedge.config.control import Gains
from nnedge.records import Array, Situation

MAX_BRIDGED = 5  # missed periods that any law goes on through; after more, the past is unknown
DERIVATIVE_FILTER = 8  # the derivative time over its filter's lag
WIDE, TURNS = 0.2, 4  # an actuator swings if it turns so often, each time by this share of its range
PAUSE = 20  # integral times without a turn, after which the count starts again


class Pid:
    """One loop in standard form, with a setpoint weight, a filtered derivative and no windup."""

    def __init__(self, gains: Gains, period: float) -> None:
        self._gain, self._weight = gains.gain, gains.setpoint_weight
        self._softest = gains.gain / 16
        self._reset, self._rate = gains.integral_time / period, gains.derivative_time / period
        self._smooth: float | None = None
        self._direct = self._bias = 0.0

    def restart(self) -> None:
        """Make the next move the applied one, and go on from there."""
        self._smooth = None

    def soften(self) -> None:
        self._gain = max(self._gain / 2, self._softest, key=abs)
        self.restart()

    def move(
        self, reading: float, setpoint: float, applied: float, in_charge: bool, feed: float = 0.0
    ) -> float:
        """The move that the loop wants, before limits. `applied` is where the actuator stands."""
        fresh = self._smooth is None
        smooth = reading if self._smooth is None else self._smooth
        slope = (reading - smooth) / (1 + self._rate / DERIVATIVE_FILTER)
        self._smooth = smooth + slope
        direct = self._gain * (self._weight * setpoint - reading - self._rate * slope) + feed
        if fresh:
            self._bias = applied - direct
        else:  # what a limit cut off the last move drains from the integral; what others did goes at once
            self._bias += (applied - self._direct - self._bias) / (max(self._reset, 1) if in_charge else 1)
            self._bias += self._gain * (setpoint - reading) / self._reset
        self._direct = direct
        return direct + self._bias


class Swings:
    """Tells when a loop, tuned on a model that has since failed, keeps its actuator swinging."""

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


class PidLaw:
    """A loop for each manipulated tag that has gains. The others hold."""

    def __init__(self, plant: Plant, gains: Mapping[str, Gains]) -> None:
        targets, moves = list(plant.controlled), list(plant.manipulated)
        self._loops = [
            (moves.index(name), targets.index(loop.controls or targets[0]), Pid(loop, plant.process.period))
            for name, loop in gains.items()
        ]
        self._swings = [
            Swings(plant.manipulated[name].span, loop.integral_time / plant.process.period)
            for name, loop in gains.items()
        ]
        self._number = 0

    def restart(self) -> None:
        for _, _, pid in self._loops:
            pid.restart()

    def calm(self, situation: Situation) -> None:
        """Halve the gain of each loop that keeps swinging."""
        for (move, target, pid), swings in zip(self._loops, self._swings, strict=True):
            if swings.sustained(situation.applied.item(move), situation.setpoints.item(target)):
                pid.soften()

    def move(self, situation: Situation, in_charge: bool) -> Array:
        if not 0 < situation.number - self._number <= MAX_BRIDGED + 1:
            self.restart()
        self._number = situation.number
        moves, readings, setpoints = situation.applied.copy(), situation.controlled, situation.setpoints
        for move, target, pid in self._loops:
            moves[move] = pid.move(readings.item(target), setpoints.item(target), moves.item(move), in_charge)
        return moves
