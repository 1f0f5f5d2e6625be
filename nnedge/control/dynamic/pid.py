"""The PID law, which is also the fallback of the others."""

from collections.abc import Mapping
from math import inf, isnan, nan

from nnedge.config import Plant
from nnedge.config.control import Gains
from nnedge.control.dynamic.overrides import Overrides
from nnedge.records import Array, Situation

DERIVATIVE_FILTER = 8  # the derivative time over its filter's lag
SLOWER = 1.4  # times the integral time, for each halving of the gain: a level would swing more otherwise
LONGEST_GAP = 5  # integral times, or periods if they are longer, that a loop goes on through


class Pid:
    """One loop in standard form, with a setpoint weight, a filtered derivative and no windup."""

    def __init__(self, gains: Gains, period: float) -> None:
        self._gain, self._weight, self._halvings = gains.gain, gains.setpoint_weight, 0
        self._reset, self._rate = gains.integral_time / period, gains.derivative_time / period
        self._smooth: float | None = None
        self._direct = self._bias = 0.0
        self.stops = -inf, inf

    def restart(self) -> None:
        """Make the next move the applied one, and go on from there."""
        self._smooth = None

    def soften(self, halvings: int) -> None:
        """Use the gain that was given, halved so many times."""
        if more := halvings - self._halvings:
            self._gain /= 2**more
            self._reset *= SLOWER**more
            self._halvings = halvings
            self.restart()

    def move(
        self,
        reading: float,
        setpoint: float,
        applied: float,
        in_charge: bool,
        feed: float = 0.0,
        periods: int = 1,
    ) -> float:
        """The move that the loop wants, before limits. `applied` is where the actuator stands."""
        if not 0 < periods <= LONGEST_GAP * max(self._reset, 2):
            self._smooth, periods = None, 1
        fresh = self._smooth is None
        smooth = reading if self._smooth is None else self._smooth
        slope = (reading - smooth) / (periods + self._rate / DERIVATIVE_FILTER)
        self._smooth = smooth + periods * slope
        direct = self._gain * (self._weight * setpoint - reading - self._rate * slope) + feed
        if fresh:
            self._bias, push = applied - direct, self._gain * (setpoint - reading)
            # A stop hides the push. In the integral it would lift the actuator off too soon.
            if applied <= self.stops[0] if push < 0 else applied >= self.stops[1]:
                self._bias += push
        else:  # what a limit cut off the last move drains from the integral; what others did goes at once
            self._bias += (applied - self._direct - self._bias) / (max(self._reset, 1) if in_charge else 1)
            # A gap between readings is dead time too, for which the integral time is lengthened.
            self._bias += self._gain * (setpoint - reading) * periods / (self._reset + 4 * (periods - 1))
        self._direct = direct
        return direct + self._bias


class PidLaw:
    """A loop for each manipulated tag that has gains. The others hold, or take the far half of a split range.

    `effects`, (CVs, MVs), are a model's gains. Without them, opposed actuators count alike from end to end.
    """

    def __init__(self, plant: Plant, gains: Mapping[str, Gains], effects: Array | None = None) -> None:
        targets, moves = list(plant.controlled), list(plant.manipulated)
        self._loops = [
            (moves.index(name), targets.index(loop.controls or targets[0]), Pid(loop, plant.process.period))
            for name, loop in gains.items()
        ]
        self._numbers = [0] * len(self._loops)  # of each loop's last reading
        self._limits = plant.limits.T.tolist()
        self._overrides = Overrides(plant, gains, effects)
        self._low, high = plant.ranges(plant.manipulated.values())
        partners = dict(plant.opposed) | {other: one for one, other in plant.opposed}
        self._splits: dict[int, tuple[int, float]] = {}  # a loop's opponent, and what one unit of that undoes
        for move, target, pid in self._loops:
            if (other := partners.get(move)) is None:
                pid.stops = self._low.item(move), high.item(move)
            else:
                own, its = (1 / (high - self._low) if effects is None else effects[target])[[move, other]]
                self._splits[move] = other, abs(its / own) if own and its else 1.0

    def restart(self) -> None:
        self._overrides.restart()
        for _, _, pid in self._loops:
            pid.restart()

    def move(self, situation: Situation, halvings: int) -> Array:
        """NaN for a loop that has no reading."""
        moves, readings, setpoints = situation.applied.copy(), situation.controlled, situation.setpoints
        for i, (move, target, pid) in enumerate(self._loops):
            if isnan(reading := readings.item(target)):
                moves[move] = nan
                continue
            periods, self._numbers[i] = situation.number - self._numbers[i], situation.number
            pid.soften(halvings)
            if isnan(setpoint := setpoints.item(target)):  # it acts only beyond a limit
                setpoint = min(max(reading, self._limits[target][0]), self._limits[target][1])
            if move not in self._splits:
                moves[move] = pid.move(reading, setpoint, moves.item(move), situation.ours, 0.0, periods)
                continue
            (other, worth), low = self._splits[move], self._low
            net = moves[move] - low[move] - worth * (moves[other] - low[other])
            net = pid.move(reading, setpoint, net, situation.ours, 0.0, periods)
            moves[move], moves[other] = low[move] + max(net, 0), low[other] + max(-net, 0) / worth
        return self._overrides.select(moves, situation, halvings)
