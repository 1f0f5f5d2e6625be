"""The single-neuron adaptive PID, for one loop that has no history yet.

The neuron's inputs are the error and its first and second differences, and its output is the change of the move.
It learns once per lobe, a run of errors of one sign, so it needs no knowledge of how fast the process is.
"""

from collections import deque
from dataclasses import dataclass, field
from math import exp

import numpy as np

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.config.control import Gains
from nnedge.networks.rules import delta, hebb
from nnedge.records import Array, Situation

REACH = 100  # each weight stays within this factor of where it began
GROWTH = 0.25  # of the logarithm of a weight, after a lobe that gave no reason for caution
RETREAT = 1.0  # the same, after an undamped swing that the weight alone drove
OVERSHOOT = 0.1  # of a lobe's area: what the next may have
NOISE_TRAVEL = 0.003  # of the move's range: weights stop growing when sensor noise shakes it this much


@dataclass
class Lobe:
    sign: float
    kicked: bool  # begun by a setpoint change
    area: float = 0.0
    length: int = 0
    quiet: int = 0  # periods since the error was last clear of the noise
    efforts: Array = field(default_factory=lambda: np.zeros(3))  # how much each weight moved the actuator


class Neuron:
    def __init__(self, plant: Plant) -> None:
        ((name, move),), (reading,) = plant.manipulated.items(), plant.controlled.values()
        period = plant.process.period
        gains = plant.control.pid.get(name) or Gains(
            gain=0.1 * sum(move.gain_sign.values()) * move.span / reading.span, integral_time=30 * period
        )
        self._sign, self._learning = np.sign(gains.gain), plant.control.learning
        times = period / gains.integral_time, 1, max(gains.derivative_time / period, 0.5)
        self._first = abs(gains.gain) * np.array(times)
        self.weights = self._first.copy()
        self._most_shake, self._least_noise = NOISE_TRAVEL * move.span, 1e-4 * reading.span
        self._noise = 10 * self._least_noise
        self._lobes: deque[Lobe] = deque(maxlen=3)
        self._number = -2
        self._reading = self._setpoint = self._slope = self._bend = 0.0

    def move(self, situation: Situation, in_charge: bool) -> Array:
        reading, setpoint = situation.controlled.item(), situation.setpoints.item()
        if situation.number != self._number + 1:
            self._reading, self._setpoint, self._slope = reading, setpoint, 0.0
            self._lobes.clear()
        kick, slope = setpoint - self._setpoint, reading - self._reading
        bend = (slope - self._slope) / 2  # filtered, like any derivative
        inputs = np.array([setpoint - reading, kick - slope, -bend])
        self._noise *= exp(
            0.02 if abs(bend) > self._noise else -0.02
        )  # the median, which transients leave alone
        self._noise = max(self._noise, self._least_noise)
        self._number, self._reading, self._setpoint = situation.number, reading, setpoint
        self._slope += bend
        terms = self.weights * inputs
        if in_charge and self._learning:
            self._watch(setpoint - reading, abs(kick) > 10 * self._noise, terms)
        else:
            self._lobes.clear()
        return situation.applied + self._sign * terms.sum()

    def _watch(self, error: float, kicked: bool, terms: Array) -> None:
        clear, lobes = abs(error) > 6 * self._noise, self._lobes
        if lobes and (kicked or lobes[-1].quiet > lobes[-1].length + 5):
            self._judge(ended=True)
            lobes.clear()
        if clear and not (lobes and lobes[-1].sign * error > 0):
            self._judge(ended=False)
            lobes.append(Lobe(np.sign(error), kicked))
        if lobes:
            lobe = lobes[-1]
            lobe.quiet = 0 if clear else lobe.quiet + 1
            if clear:
                lobe.area, lobe.length = lobe.area + abs(error), lobe.length + 1
                lobe.efforts += np.abs(terms)

    def _judge(self, ended: bool) -> None:
        """Learn from the lobe that has just closed."""
        if not self._lobes:
            return
        *before, last = self._lobes
        lengths = [lobe.length for lobe in self._lobes]
        # A load may cause any one lobe, but only the loop itself swings regularly, or overshoots a setpoint.
        own = bool(before) and (before[-1].kicked or (len(before) == 2 and max(lengths) < 2 * min(lengths)))
        swing = min(last.area / before[-1].area, 1) if own else 0.0
        shares = last.efforts / last.efforts.sum()
        change = np.zeros(3)
        if swing > OVERSHOOT:
            change += delta(RETREAT, shares, OVERSHOOT - swing**0.5)
        if last.length > 2 and (ended or before) and swing < 0.5:
            change += (
                hebb(
                    GROWTH * (1 if self._lobes[0].kicked else 0.3),
                    np.ones(3) - (swing > OVERSHOOT) * shares,
                    1.0,
                )
                if len(before) < 2
                else 0
            )
        if self.weights[1:].sum() * self._noise > self._most_shake:
            change[1:] = np.minimum(change[1:], 0)
        self.weights = np.clip(self.weights * np.exp(change), self._first / REACH, self._first * REACH)

    def state(self) -> State:
        return {"weights": self.weights}

    def restore(self, state: State) -> None:
        self.weights = np.clip(state["weights"], self._first / REACH, self._first * REACH)
