"""External reset: the PID and inverse laws do not run ahead of a slow actuator.

A history with a readback holds positions, so these laws are tuned as if the actuator had no lag. If they
added each change to a command that it has not reached yet, they would wind up, and swing for ever.
"""

import numpy as np

from nnedge.config import Plant
from nnedge.config.pulses import pulsed
from nnedge.records import Array, Situation

TRAVELLING = 3e-4  # of an actuator's range, in one period


class ExternalReset:
    def __init__(self, plant: Plant) -> None:
        self._least = TRAVELLING * np.array([tag.span for tag in plant.manipulated.values()])
        self._least[pulsed(plant)] = np.inf  # a pulse is no travel
        self._position: Array | None = None

    def take_back(self, situation: Situation) -> None:
        """Put `applied` at the position of each actuator that is still on its way there.

        One that sticks keeps its command, which must go on growing until it breaks free.
        """
        last, position, command = self._position, situation.position, situation.applied
        self._position = position
        if last is not None and position is not None and position is not command:
            travelling = (position - last) * np.sign(command - position) > self._least
            situation.applied = np.where(travelling, position, command)
