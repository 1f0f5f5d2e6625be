"""The dynamic process model: one response per controlled tag, in rows and engineering units."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.kernel import Struct
from nnedge.models.dynamic.forecast import forecast
from nnedge.models.dynamic.response import LEVEL, LOAD, Response
from nnedge.records import Array, Path, Recording

NUDGE = 0.25  # of an input's scale: the step that gains and step responses are measured with


@dataclass(frozen=True, eq=False)
class ProcessModel:
    """It never changes, so threads may share it. The inputs are the moves, then the disturbances."""

    parts: tuple[Response, ...]
    centre: Array  # where each input usually stood
    scale: Array  # half the span that each covered
    seen: Array  # a low and a high row: the inputs, then the outputs
    noise: Array  # the standard deviation of each sensor
    signs: Array  # (outputs, moves): each gain's sign, or 0 where the history left it unsure

    @property
    def states(self) -> int:
        return sum(part.states for part in self.parts)

    @property
    def memory(self) -> int:
        """How many rows a step may look back."""
        return max(part.memory for part in self.parts)

    @property
    def level_states(self) -> NDArray[np.intp]:
        return np.cumsum([LEVEL, *(part.states for part in self.parts[:-1])])

    @property
    def load_states(self) -> NDArray[np.intp]:
        return self.level_states + int(LOAD - LEVEL)

    @property
    def integrating(self) -> NDArray[np.bool_]:
        return np.array([part.integrating for part in self.parts])

    @property
    def handle(self) -> Any:
        """The kernel's `nn_process *`, valid while this model lives."""
        return self._struct.c

    @cached_property
    def _struct(self) -> Struct:
        return Struct(
            "nn_process",
            outputs=len(self.parts),
            moves=self.parts[0].moves,
            inputs=len(self.centre),
            states=self.states,
            memory=self.memory,
            responses=[part.struct.c for part in self.parts],
        )

    def rest(self, row: Array, outputs: Array | None = None) -> Array:
        """The steady state at these inputs. Given `outputs`, the loads are those that make it rest there."""
        wanted = np.full(len(self.parts), np.nan) if outputs is None else outputs
        return np.concatenate([part.rest(row, y) for part, y in zip(self.parts, wanted, strict=True)])

    def run(self, state: Array, inputs: Array) -> Array:
        """The outputs at each row of `inputs`, from `state`. The first row also stands for all before it."""
        inputs = np.ascontiguousarray(inputs, np.float64)
        states = np.split(state.copy(), self.level_states[1:])
        return np.transpose([part.run(x, inputs) for part, x in zip(self.parts, states, strict=True)])

    def forecast(self, recording: Recording) -> Array:
        """A free run, from the state that best explains the readings that each stretch opens with."""
        inputs = np.hstack([recording.manipulated, recording.disturbances])
        columns = [
            np.concatenate([forecast(part, inputs[rows], y[rows]) for rows in recording.stretches])
            for part, y in zip(self.parts, recording.controlled.T, strict=True)
        ]
        return np.transpose(columns)

    def responses(self, steps: int, at: Array | None = None) -> Array:
        """(steps, outputs, inputs): the change per unit of a step at row 0, from rest at the inputs `at`."""
        at = self.centre if at is None else at
        nudges = list(enumerate(NUDGE * self.scale))
        return np.transpose([[part.rise(steps, at, *nudge) for part in self.parts] for nudge in nudges])

    def gains(self, at: Array | None = None) -> Array:
        """(outputs, inputs): the final change per unit, or the change per row where it integrates."""
        at = self.centre if at is None else at
        return np.array([part.gains(at, NUDGE * self.scale) for part in self.parts])

    def paths(self, plant: Plant) -> tuple[Path, ...]:
        """Each step response as the nearest gain, lag and dead time, in seconds."""
        period, gains, paths = plant.process.period, self.gains(), []
        for column, source in enumerate([*plant.manipulated, *plant.disturbances]):
            for target, part, gain in zip(
                plant.controlled, self.parts, gains[:, column].tolist(), strict=True
            ):
                if not gain:
                    paths.append(Path(source, target, 0.0))
                    continue
                rise = part.rise(part.settling, self.centre, column, NUDGE * self.scale[column])
                lag, dead = _timing((np.diff(rise) if part.integrating else rise) / gain)
                if part.integrating:  # its slope between two rows belongs to the time halfway
                    gain, dead = gain / period, dead + 0.5
                paths.append(Path(source, target, gain, lag * period, dead * period, part.integrating))
        return tuple(paths)

    def state(self) -> State:
        parts = {str(index): asdict(part) for index, part in enumerate(self.parts)}
        return {
            "parts": parts,
            **{name: getattr(self, name) for name in ("centre", "scale", "seen", "noise", "signs")},
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        parts = tuple(Response(**state["parts"][str(index)]) for index in range(len(state["parts"])))
        return cls(**{**state, "parts": parts})


def _timing(rise: Array) -> tuple[float, float]:
    """The lag and dead time of the first-order response that passes 28% and 63% when `rise` does."""
    rise = np.maximum.accumulate(np.r_[0, rise])
    times = []
    for share in -np.expm1([-1 / 3, -1]):
        row = min(int(np.searchsorted(rise, share)), len(rise) - 1)
        times.append(np.interp(share, rise[row - 1 : row + 1], [row - 2, row - 1]))
    dead = max(1.5 * times[0] - 0.5 * times[1], 0)
    return float(max(times[1] - dead, 0)), float(dead)
