"""The single-neuron adaptive PID, for one loop that has no history yet.

The neuron's inputs are the error and its two differences, and its output is the change of the move. It learns
once per lobe, a run of errors of one sign, so it need not know how fast the process is.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from math import exp, inf, isnan, nan, pi

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.config.control import Gains
from nnedge.networks.rules import delta, hebb
from nnedge.records import Array, Situation

FIRST_INTEGRAL_TIME = 30  # periods, where no gains are given
LONGEST_GAP = 30  # periods that it goes on through
REACH = 300  # each weight stays within this factor of where it began
GROWTH = 0.6  # of each weight's logarithm, after a setpoint change that was followed with no overshoot
LOAD_GROWTH = 0.15  # the same after a load, which is weaker evidence
RETREAT = 1.0  # the same after an undamped swing, times the weight's blame
OVERSHOOT = 0.15  # of a lobe's peak: what the next may have
NOISE_TRAVEL = 0.01  # of the move's range: the most that sensor noise may shake it
# Row i: how much each weight is to blame for a swing that weight i drives. More gain calms the integral's.
BLAME = np.array([[1.6, -0.8, -0.8], [0.0, 0.9, 0.9], [0.3, 0.8, 1.0]])


@dataclass
class Lobe:
    sign: float
    kicked: bool  # begun by a setpoint change
    peak: float = 0.0
    length: int = 0
    quiet: int = 0  # periods since the error was last clear of the noise


class Neuron:
    def __init__(self, plant: Plant) -> None:
        ((name, move),), (reading,) = plant.manipulated.items(), plant.controlled.values()
        period = plant.process.period
        gains = plant.control.pid.get(name) or Gains(
            gain=0.2 * sum(move.gain_sign.values()) * move.span / reading.span,
            integral_time=FIRST_INTEGRAL_TIME * period,
        )
        self._sign = np.sign(gains.gain)
        times = period / gains.integral_time, 1, max(gains.derivative_time / period, 0.5)
        self._first = abs(gains.gain) * np.array(times)
        self.weights = self._first.copy()  # integral, proportional and derivative
        self._low, self._high = move.range
        self._most_shake, self._least_noise = NOISE_TRAVEL * move.span, 1e-5 * reading.span
        self._noise, self._resolution, self._heard = 1e-3 * reading.span, 5e-3 * reading.span, 0
        self._lobes: deque[Lobe] = deque(maxlen=3)
        self._lesson: deque[Array] = deque(maxlen=1)  # the newest change of the weights' logarithms
        self._number, self.learning = -inf, True
        self._reading = self._setpoint = self._slope = 0.0

    def restart(self) -> None:
        self._number = -inf

    def move(self, situation: Situation, halvings: int) -> Array:
        """NaN if there is no reading."""
        reading, setpoint = situation.controlled.item(), situation.setpoints.item()
        if isnan(reading):
            return np.array([nan])
        if not 0 < situation.number - self._number <= LONGEST_GAP:
            self._reading, self._setpoint, self._slope = reading, setpoint, 0.0
            self._lobes.clear()
        kick, slope = setpoint - self._setpoint, reading - self._reading
        bend = (slope - self._slope) / 2  # filtered, like any derivative
        self._number, self._reading, self._setpoint = situation.number, reading, setpoint
        self._slope += bend
        self._listen(slope, bend)
        if situation.ours:
            self._watch(setpoint - reading, abs(kick) > 10 * self._noise, situation.applied.item())
        else:
            self._lobes.clear()
        if not self.learning:
            self._lesson.clear()
        inputs = setpoint - reading, kick - slope, -bend
        return situation.applied + float(self._sign * self.weights @ inputs / 2**halvings)

    def learn(self) -> None:
        """Apply what the last lobe taught. The control step itself never changes a weight."""
        with suppress(IndexError):
            self.restore({"weights": self.weights * np.exp(self._lesson.pop())})

    def _listen(self, slope: float, bend: float) -> None:
        """Noise is the running median of the second difference, adapted too slowly to include a swing."""
        self._heard += 1
        self._resolution = min(self._resolution, abs(slope) or inf)
        rate = self._heard**-0.5 if self._heard < 200 else 0.0004
        median = self._noise * exp(rate if abs(bend) > self._noise else -rate)
        self._noise = max(median, self._least_noise, self._resolution / 4)

    def _watch(self, error: float, kicked: bool, applied: float) -> None:
        clear, lobes = abs(error) > 6 * self._noise, self._lobes
        if lobes and (kicked or lobes[-1].quiet > lobes[-1].length + 5):
            self._learn(ended=True, pinned=not self._low < applied < self._high)
            lobes.clear()
        if clear and not (lobes and lobes[-1].sign * error > 0):
            if lobes:
                self._learn(ended=False, pinned=False)
            lobes.append(Lobe(np.sign(error), kicked))
        if lobes and clear:
            lobes[-1].peak = max(lobes[-1].peak, abs(error))
            lobes[-1].length += 1
            lobes[-1].quiet = 0
        elif lobes:
            lobes[-1].quiet += 1

    def _learn(self, ended: bool, pinned: bool) -> None:
        """Judge the lobe that has just closed."""
        *before, last = self._lobes
        lengths = [lobe.length for lobe in self._lobes]
        overshot = bool(before) and before[-1].kicked
        # A load may cause any one lobe, but only the loop itself swings regularly, or overshoots a setpoint.
        regular = len(before) == 2 and max(lengths) <= 2 * min(lengths)
        swing = min(last.peak / before[-1].peak, 1) if overshot or regular else 0.0
        if swing > OVERSHOOT:
            efforts = self.weights * (pi / max(lengths[-2:])) ** np.arange(3)
            change = delta(RETREAT, efforts / efforts.sum() @ BLAME, -swing)
        else:
            brief = last.length < 3 and not overshot
            unfinished = last.kicked and not ended  # its overshoot is still to come
            cut_short = ended and overshot and not last.quiet and last.length < lengths[0]
            if pinned or brief or unfinished or cut_short:
                return
            # The error kept its sign, so every input agrees with it: the longer, the more surely.
            persistence = (1 - swing / OVERSHOOT) * (1 if before else min(last.length / 10, 1))
            change = hebb(GROWTH if last.kicked or overshot else LOAD_GROWTH, np.ones(3), persistence)
        # A quick swing can pass for noise, so too much shake must lower the weights, and not only hold them.
        if (shake := self.weights[1:].sum() * self._noise) > self._most_shake:
            change = np.minimum(change, np.log(self._most_shake / shake))
        change[2] = min(change[2], change[1])  # the derivative time never grows
        self._lesson.append(change)

    def state(self) -> State:
        return {"weights": self.weights}

    def restore(self, state: State) -> None:
        self.weights = np.clip(state["weights"], self._first / REACH, self._first * REACH)
