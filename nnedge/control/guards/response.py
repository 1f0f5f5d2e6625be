"""A process that does not respond to its actuators, or responds the wrong way."""

from collections.abc import Sequence

import numpy as np

from nnedge.config import Plant
from nnedge.records import Array, Path, Sample

OFF = 0.01  # an error counts from this share of the actuators' full effect
PUSHED = 0.1  # and so does a push
DEAD = 0.03  # a response below this share of the expected one is none
MIRRORED = 0.4  # and one this far the other way is reversed
SETTLING = 3  # time constants


class Response:
    """Judges by the gains found in training, which online learning cannot talk round."""

    def __init__(self, plant: Plant, paths: Sequence[Path]) -> None:
        self._names = list(plant.controlled)
        self._static = plant.process.kind == "static"
        self._ranges = plant.ranges(plant.manipulated.values())
        inputs = [*plant.manipulated, *plant.disturbances]
        period, least = plant.process.period, plant.guards.bad_steps
        slowest = max([(p.dead_time or 0) + SETTLING * (p.time_constant or 0) for p in paths], default=0)
        self._patience = least + slowest / period
        gains = np.zeros((len(self._names), len(inputs)))
        for path in paths:
            gain = path.gain * (self._patience * period if path.integrating else 1)
            gains[self._names.index(path.target), inputs.index(path.source)] = gain
        self._by_move, self._by_load = np.hsplit(gains, [len(plant.manipulated)])
        self._effect = abs(self._by_move) @ (self._ranges[1] - self._ranges[0])
        judged = (self._effect > 0) & plant.guards.response
        tolerances = np.array([tag.tolerance or 0 for tag in plant.controlled.values()])
        self._band = np.where(judged, np.maximum(3 * tolerances, OFF * self._effect), np.inf)
        self._start: Sample | None = None
        self._failing = np.zeros(len(self._names))
        self._responded = False

    @property
    def doubtful(self) -> bool:
        """The process is far off its setpoint, and it is not yet known why."""
        return self._start is not None

    def expected(self, moves: Array, loads: Array) -> Array:
        """Where the gains say that the process settles, give or take a constant."""
        return self._by_move @ moves + self._by_load @ loads

    def forget(self) -> None:
        self._start = None

    def check(self, sample: Sample) -> str | None:
        off = abs(sample.controlled - sample.setpoints) > self._band
        if self._start is None or not off.any():
            self._start = sample if off.any() else None
            self._failing[:], self._responded = 0, False
            return None
        start = self._start
        push = self._by_move @ (sample.manipulated - start.manipulated)
        load = self._by_load @ (sample.disturbances - start.disturbances)
        seen = sample.controlled - start.controlled
        # Where effects cancel, small errors in the gains could change the sign of what is left.
        gross = np.maximum(abs(self._by_move) @ abs(sample.manipulated - start.manipulated), abs(load))
        pushed = off & (abs(push) > np.maximum(PUSHED * self._effect, gross / 2))
        # Once it has responded, a flat stretch is only the end of the process's own range.
        dead = (abs(seen) < DEAD * np.minimum(abs(push), abs(push + load))) & (not self._responded)
        followed = (seen - load) * np.sign(push)
        # A reversed process mirrors the push. A load that is a little too large only outweighs it.
        wrong = followed < (0 if self._static else -MIRRORED * abs(push))
        if len(self._names) > 1:  # one loop may be sacrificed to another
            wrong &= (sample.setpoints - start.controlled - load) * push > 0
        failing = pushed & (dead | wrong)
        if (pushed & (followed > 0)).any() and not failing.any():
            self._start, self._responded = sample, True
        # A load that keeps growing looks the same on a dynamic process, until the actuator runs out.
        margin = OFF * (self._ranges[1] - self._ranges[0])
        exhausted = self._static or bool((abs(self._ranges - sample.manipulated) <= margin).any())
        self._failing = np.where(failing & exhausted, self._failing + 1, 0)
        worst = int(self._failing.argmax())
        if self._failing[worst] < self._patience:
            return None
        how = "does not respond" if dead[worst] else "responds the wrong way"
        return (
            f"{self._names[worst]} {how}: it changed by {seen[worst]:+.3g}, not {(push + load)[worst]:+.3g}"
        )
