"""How one controlled tag answers its inputs: the weights of the network that csrc/host/process.h describes."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.kernel import Struct, lib, pointer
from nnedge.records import Array

LEVEL, SLOPE, LOAD, LAGS = lib.NN_LEVEL, lib.NN_SLOPE, lib.NN_LOAD, lib.NN_CORE_STATES
BLOCKS = ("core", "delay", "rate", "gain", "lead", "valves", "sensor", "network")
LOGARITHMS = ("rate", "valves", "sensor")  # kept as logarithms, so that they stay positive


@dataclass(frozen=True, eq=False)
class Response:
    """Inputs and the output are scaled so that the recording spans -1 to 1."""

    columns: NDArray[np.int32]  # the input of each path: every move, then the disturbances that matter
    centres: Array
    scales: Array
    centre: float
    scale: float
    integrating: bool
    slope_scale: float

    core: Array  # bias, stiffness, damping
    delay: Array  # per path, like the next three
    rate: Array
    gain: Array
    lead: Array
    valves: Array  # (moves, knots)
    sensor: Array  # (knots,)
    network: Array  # (units, features + 4)

    @property
    def moves(self) -> int:
        return len(self.valves)

    @property
    def states(self) -> int:
        return int(LAGS + len(self.columns))

    @property
    def memory(self) -> int:
        return int(self.delay.max()) + 1

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each block lies in `weights`."""
        ends = np.cumsum([getattr(self, name).size for name in BLOCKS]).tolist()
        return dict(zip(BLOCKS, map(slice, [0, *ends], ends), strict=False))

    @cached_property
    def weights(self) -> Array:
        return np.concatenate([getattr(self, name).ravel() for name in BLOCKS])

    def with_weights(self, weights: Array) -> Self:
        blocks = {name: weights[span].reshape(getattr(self, name).shape) for name, span in self.spans.items()}
        return replace(self, **blocks)  # type: ignore[arg-type]

    @cached_property
    def stretch(self) -> Array:
        """The derivative of each of the kernel's weights by ours."""
        stretch = np.ones(len(self.weights))
        for name in LOGARITHMS:
            stretch[self.spans[name]] = np.exp(self.weights[self.spans[name]])
        return stretch

    @cached_property
    def struct(self) -> Struct:
        weights = self.weights.copy()
        for name in LOGARITHMS:
            weights[self.spans[name]] = self.stretch[self.spans[name]]
        return Struct(
            "nn_response",
            paths=len(self.columns),
            moves=self.moves,
            valve_knots=self.valves.shape[1],
            sensor_knots=len(self.sensor),
            units=len(self.network),
            integrating=self.integrating,
            slope_scale=self.slope_scale,
            centre=self.centre,
            scale=self.scale,
            columns=self.columns,
            centres=self.centres,
            scales=self.scales,
            weights=weights,
        )

    def run(
        self,
        state: Array,
        inputs: Array,
        rows: slice,
        trace: Array | None = None,
        jacobian: Array | None = None,
    ) -> Array:
        """The output over `rows` of `inputs`, running free. It advances `state` in place."""
        output = np.empty(rows.stop - rows.start)
        work = None if jacobian is None else np.empty(3 * jacobian.shape[1])
        lib.nn_response_run(
            self.struct.c,
            pointer(state),
            pointer(inputs),
            inputs.shape[1],
            rows.start,
            len(output),
            *map(pointer, (output, trace, jacobian, work)),
        )
        return output

    def near_rest(self, row: Array, output: float) -> Array:
        """A state that shows `output`, with no slope and no load, and with every lag at its input."""
        state = np.zeros(self.states)
        state[LEVEL] = _invert(self.sensor, (output - self.centre) / self.scale)
        state[LAGS:] = (row[self.columns] - self.centres) / self.scales
        for move, slopes in enumerate(self.valves):
            state[LAGS + move] = np.interp(state[LAGS + move], *_tabulate(slopes))
        return state

    def rest(self, row: Array, output: float | None = None) -> Array:
        """The steady state at these inputs. Given an output, the load is what makes it rest there."""
        state = self.near_rest(row, self.centre if output is None else output)
        if output is None and not self.integrating:
            reach = 1 + np.abs(self.network[:, -3]).sum()
            low, high = self.core[0] + self.gain @ state[LAGS:] + np.array([-reach, reach])
            for _ in range(12):
                state[LEVEL] = (low + high) / 2
                low, high = (state[LEVEL], high) if self._creep(state, row) > 0 else (low, state[LEVEL])
            return self._balanced(state, row, LEVEL)
        return self._balanced(state, row, LOAD)

    def settled(self, row: Array) -> float:
        """The output that these inputs lead to or, if it integrates, its change per row."""
        if not self.integrating:
            return float(self.run(self.rest(row), row[None], slice(0, 1))[0])
        rows = int(10 / self.rates[1])
        outputs = self.run(self.near_rest(row, self.centre), np.tile(row, (rows, 1)), slice(0, rows))
        return float(outputs[-1] - outputs[-2])

    @property
    def rates(self) -> Array:
        """The core's stiffness and damping, without the network."""
        return np.array([2, 1]) / (1 + np.exp(-self.core[1:]))  # type: ignore[no-any-return]

    @property
    def settling(self) -> int:
        """Rows enough for a step response to show its shape."""
        stiffness, damping = self.rates
        lags = 2 / damping + np.exp(-self.rate.min()) + (0 if self.integrating else damping / stiffness)
        return int(min(self.memory + 10 * lags, 100_000))

    def _creep(self, state: Array, row: Array) -> float:
        """The slope that one step gives a state that has none."""
        after = state.copy()
        self.run(after, row[None], slice(0, 1))
        return float(after[SLOPE])

    def _balanced(self, state: Array, row: Array, index: int) -> Array:
        """One secant step on a part of the state, to where it stops creeping."""
        before = self._creep(state, row)
        state[index] += 1e-4
        after = self._creep(state, row)
        state[index] -= 1e-4 * after / (after - before)
        return state

    def state(self) -> State:
        return asdict(self)


def _tabulate(log_slopes: Array) -> tuple[Array, Array]:
    """Points of a curve, to far beyond its knots."""
    x = np.r_[-1e6, np.linspace(-1, 1, 513), 1e6]
    if not len(log_slopes):
        return x, x
    slopes = np.interp((x[1:] + x[:-1]) / 2, np.linspace(-1, 1, len(log_slopes)), np.exp(log_slopes))
    y = np.r_[0, np.cumsum(slopes * np.diff(x))]
    return x, y - y[len(y) // 2]


def _invert(log_slopes: Array, value: float) -> float:
    x, y = _tabulate(log_slopes)
    return float(np.interp(value, y, x))
