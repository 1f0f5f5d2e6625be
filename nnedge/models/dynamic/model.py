"""The dynamic process model: one response per CV, in rows and engineering units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.kernel import Struct
from nnedge.models.dynamic.data import inputs_of
from nnedge.models.dynamic.forecast import forecast
from nnedge.models.dynamic.noise import Noise
from nnedge.models.dynamic.prepare import realigned
from nnedge.models.dynamic.response import LEVEL, LOAD, Response
from nnedge.records import Array, Recording

NUDGE = 0.25  # of an input's scale: the step that gains and step responses are measured with


@dataclass(frozen=True)
class Unexplained:
    """What the history left open about one CV."""

    noise: Noise  # the unmeasured loads, relative to `white`
    white: float  # the standard deviation of what is new in each reading and gone by the next
    alternatives: Array  # (alternatives, weights) of the response as trained, which the history also allows
    loads: Noise  # the sources of `noise` that the estimator follows and the law forecasts


@dataclass(frozen=True, eq=False)
class ProcessModel:
    """It never changes, so threads may share it. The inputs are the MVs, then the DVs."""

    parts: tuple[Response, ...]
    centre: Array  # where each input usually stood
    scale: Array  # half the span that each covered
    seen: Array  # a low and a high row: the inputs, then the outputs
    noise: Array  # the standard deviation of each sensor
    signs: Array  # (CVs, MVs): each gain's sign, or 0 where the history left it unsure
    unexplained: tuple[Unexplained, ...] = ()  # per CV; a model of the first release has none
    doubt: Array | None = None  # (MVs, points): the relative error of its effect, from end to end of its span
    logged_after_acting: bool = False  # in its history, a row's readings already showed that row's moves

    @property
    def states(self) -> int:
        return sum(part.states for part in self.parts) + 2 * len(self.loads)

    @cached_property
    def loads(self) -> Array:
        """A row per source of load: its CV, its kick's variance in that CV's units, stiffness and damping."""
        rows = [
            (cv, kick * each.white**2, stiffness, damping)
            for cv, each in enumerate(self.unexplained)
            for kick, stiffness, damping in each.loads.sources
        ]
        return np.reshape(rows, (len(rows), 4))

    @property
    def noises(self) -> list[Noise]:
        return [each.noise for each in self.unexplained] or [Noise()] * len(self.parts)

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
    def usable(self) -> NDArray[np.bool_]:
        """Per MV, whether it has a sure effect. The laws leave the others still."""
        return np.asarray(self.signs.any(axis=0))

    @property
    def steered(self) -> NDArray[np.bool_]:
        """Per CV, whether an MV has a sure effect on it."""
        return np.asarray(self.signs.any(axis=1))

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
            loads=len(self.loads),
            loaded=self.loads[:, 0].astype(np.int32),
            stiffness=self.loads[:, 2].copy(),
            damping=self.loads[:, 3].copy(),
        )

    def alternatives(self) -> list[Self]:
        """Other plants that could have made the history. Only a model as trained has them."""
        return [
            replace(self, parts=tuple(map(Response.with_weights, self.parts, weights)))
            for weights in zip(*(each.alternatives for each in self.unexplained), strict=True)
        ]

    def rest(self, row: Array, outputs: Array | None = None) -> Array:
        """The steady state at these inputs. Given `outputs`, the loads are those that make it rest there."""
        wanted = np.full(len(self.parts), np.nan) if outputs is None else outputs
        states = (part.rest(row, y) for part, y in zip(self.parts, wanted, strict=True))
        return np.concatenate([*states, np.zeros(2 * len(self.loads))])

    def run(self, state: Array, inputs: Array) -> Array:
        """The outputs at each row of `inputs`, from `state`. The first row also stands for all before it."""
        inputs = np.ascontiguousarray(inputs, np.float64)
        states = np.split(state.copy(), self.level_states[1:])
        return np.transpose([part.run(x, inputs) for part, x in zip(self.parts, states, strict=True)])

    def settled(self, row: Array) -> Array:
        """The outputs at rest under these inputs."""
        return np.asarray(self.run(self.rest(row), row[None])[0])

    def aligned(self, recording: Recording) -> Recording:
        """A recording that was logged as its history was, with each move beside the readings before it."""
        return realigned(recording) if self.logged_after_acting else recording

    def forecast(self, recording: Recording) -> Array:
        """A free run, from the state that best explains the readings that each stretch opens with."""
        recording = self.aligned(recording)
        inputs = inputs_of(recording)
        columns = [
            np.concatenate(
                [forecast(part, noise, inputs[rows], y[rows].astype(float)) for rows in recording.stretches]
            )
            for part, noise, y in zip(self.parts, self.noises, recording.controlled.T, strict=True)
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

    def state(self) -> State:
        return {
            "parts": {str(index): part.state() for index, part in enumerate(self.parts)},
            "centre": self.centre,
            "scale": self.scale,
            "seen": self.seen,
            "noise": self.noise,
            "signs": self.signs,
            "unexplained": {
                str(index): {
                    "sources": each.noise.weights,
                    "white": each.white,
                    "alternatives": each.alternatives,
                    "cycles": each.loads.weights,
                }
                for index, each in enumerate(self.unexplained)
            },
            "logged_after_acting": self.logged_after_acting,
            **({} if self.doubt is None else {"doubt": self.doubt}),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        def in_order(table: State) -> list[State]:
            return [table[str(index)] for index in range(len(table))]

        return cls(
            tuple(map(Response.restore, in_order(state["parts"]))),
            state["centre"],
            state["scale"],
            state["seen"],
            state["noise"],
            state["signs"],
            tuple(
                Unexplained(
                    Noise(each["sources"]), each["white"], each["alternatives"], Noise(each["cycles"])
                )
                for each in in_order(state.get("unexplained", {}))
            ),
            state.get("doubt"),
            state.get("logged_after_acting", False),
        )
