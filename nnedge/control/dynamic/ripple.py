"""The ripple of a slow on/off actuator, which a law must leave alone.

The relay delivers each duty in pulses, and the estimator is told of those. So its forecast holds their
ripple, which no duty can cancel. The law is therefore asked to follow the course plus that ripple.
"""

from itertools import compress

import numpy as np

from nnedge.config import Plant
from nnedge.config.pulses import band, pulsed
from nnedge.control.dynamic.scales import Scales
from nnedge.records import Array, Situation


def calming(plant: Plant) -> float:
    """The factor on the weights on moving. A relay follows a duty only if it changes little in a cycle."""
    tags = compress(plant.manipulated.values(), pulsed(plant))
    return max([1, *((tag.on_off.cycle / plant.process.period / 2) ** 2 for tag in tags if tag.on_off)])


class Ripple:
    """It keeps account, as a relay does, of the on-time that is owed. Times are in periods."""

    def __init__(self, plant: Plant, scales: Scales) -> None:
        self._mvs = pulsed(plant)
        tags = list(compress(plant.manipulated.values(), self._mvs))
        self._low, self._span = np.array([(tag.range[0], tag.span) for tag in tags]).T
        self._timings, self._period = [tag.on_off for tag in tags if tag.on_off], plant.process.period
        steps = (scales.rises / scales.stroke)[: 2 * scales.settling.max() + scales.dead_time + 12]
        self._impulses = np.diff(steps[..., self._mvs] * self._span, axis=0)  # from one period's on-time
        self._owed, self._ripple = np.zeros(len(tags)), np.zeros(self._impulses.shape[:2])
        self._number = 0

    def add(self, situation: Situation) -> None:
        """Put the ripple of the pulses so far in its setpoints, now and at each coming period."""
        periods, self._number = max(situation.number - self._number, 1), situation.number
        self._ripple = ripple = _from(self._ripple, periods, len(self._ripple))
        if situation.position is not None:
            duties = (situation.applied[self._mvs] - self._low) / self._span
            short = np.nan_to_num((situation.applied - situation.position)[self._mvs]) / self._span
            # What goes beyond the band is never made up. That is no ripple, and the law must answer it.
            most = [
                max(band(timing, duty) / self._period + 1, abs(owed)) * (0 < duty < 1)
                for timing, duty, owed in zip(self._timings, duties, self._owed, strict=True)
            ]
            owed = np.clip(self._owed + short, np.negative(most), most)
            ripple += self._impulses @ (self._owed - owed)
            self._owed = owed
        course = situation.setpoints[None] if situation.preview is None else situation.preview
        situation.preview = _from(course, 0, len(ripple) - 1) + ripple[1:]
        situation.setpoints = situation.setpoints + ripple[0]


def _from(table: Array, first: int, count: int) -> Array:
    """So many rows, of a table whose last row stands."""
    return table.take(np.arange(first, first + count), axis=0, mode="clip")
