"""How one controlled tag answers its inputs: the weights of the network in csrc/host/process.h."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from math import nan
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.kernel import Struct, lib, pointer
from nnedge.records import Array

LEVEL, SLOPE, LOAD, LAGS = lib.NN_LEVEL, lib.NN_SLOPE, lib.NN_LOAD, lib.NN_CORE_STATES
BIAS, STIFFNESS, DAMPING, EFFECTS = range(4)  # the core's weights, and the last of each unit
KINDS = {"mlp": lib.NN_TANH_UNITS, "rbf": lib.NN_RADIAL_UNITS, "elman": lib.NN_ELMAN_UNITS}
BLOCKS = ("core", "delay", "rate", "gain", "lead", "valves", "sensor", "network")
PER_PATH = ("columns", "centres", "scales", "delay", "rate", "gain", "lead")
# The keys of the stored format. Renaming a field must not change them.
STORED = (
    "moves",
    "columns",
    "centres",
    "scales",
    "centre",
    "scale",
    "kind",
    "integrating",
    "pace",
    "bounds",
    *BLOCKS,
)
LOGARITHMS = ("rate", "valves", "sensor")  # kept as logarithms, so that they stay positive
VALVE_KNOTS, SENSOR_KNOTS = 7, 17
WATCHED_DISTURBANCES = 4  # the units see only the strongest


def _nothing() -> Array:
    return np.zeros(0)


@dataclass(frozen=True, eq=False)
class Response:
    """Inputs and the output are scaled so that the recording spans -1 to 1. Times are in rows."""

    moves: int
    columns: NDArray[np.int32]  # the input of each path: every move, then the disturbances, strongest first
    centres: Array
    scales: Array
    centre: float
    scale: float
    kind: str = "mlp"
    integrating: bool = False
    pace: float = 1.0  # about half the main lag

    core: Array = field(default_factory=_nothing)
    delay: Array = field(default_factory=_nothing)  # per path, like the next three
    rate: Array = field(default_factory=_nothing)
    gain: Array = field(default_factory=_nothing)
    lead: Array = field(default_factory=_nothing)
    valves: Array = field(default_factory=_nothing)  # (moves, knots)
    sensor: Array = field(default_factory=_nothing)  # (knots,)
    network: Array = field(default_factory=_nothing)  # (units, features + 4)
    bounds: Array = field(default_factory=_nothing)  # (features, 2): the region in which the units act

    @property
    def watched(self) -> int:
        """How many of the first paths the units see."""
        return min(len(set(self.columns.tolist())), self.moves + WATCHED_DISTURBANCES)

    @property
    def is_linear(self) -> bool:
        return not (self.valves.size or self.sensor.size or self.network.size)

    @property
    def radiates(self) -> bool:
        """Whether its one unit is that of radiation.py. No other first tanh unit sees the level."""
        return self.kind == "mlp" and len(self.network) == 1 and bool(self.network[0, LEVEL])

    @property
    def second(self) -> NDArray[np.bool_]:
        """Which paths are an MV's second."""
        return np.asarray((self.columns < self.moves) & (np.arange(len(self.columns)) >= self.moves))

    @property
    def contexts(self) -> int:
        return len(self.network) if self.kind == "elman" else 0

    @property
    def states(self) -> int:
        return int(LAGS + len(self.columns) + self.contexts)

    @property
    def memory(self) -> int:
        return int(self.delay.max()) + 1

    @property
    def rates(self) -> Array:
        """The core's stiffness and damping, without the units."""
        rates: Array = np.array([2, 1]) / (1 + np.exp(-self.core[STIFFNESS:]))
        return rates

    @property
    def lag(self) -> float:
        """About the sum of the core's lags."""
        return float(self.rates[1] / self.rates[0])

    @property
    def slowest(self) -> float:
        """About its longest lag, in the core or in a path."""
        return max(self.lag, float(np.exp(-self.rate.min())))

    @property
    def settling(self) -> int:
        """Rows enough for a step response to show its shape."""
        lags = 2 / self.rates[1] + np.exp(-self.rate.min()) + (0 if self.integrating else self.lag)
        return int(min(self.memory + 10 * lags, 200_000))

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each block lies in `weights`."""
        ends = list(accumulate(getattr(self, name).size for name in BLOCKS))
        return dict(zip(BLOCKS, map(slice, [0, *ends], ends), strict=True))

    @cached_property
    def weights(self) -> Array:
        return np.concatenate([getattr(self, name).ravel() for name in BLOCKS])

    def of(self, paths: NDArray[np.intp]) -> Self:
        """With only these paths. It must have no units."""
        per_path = {name: values[paths] for name in PER_PATH if len(values := getattr(self, name))}
        return replace(self, **per_path)

    def with_weights(self, weights: Array) -> Self:
        blocks = {name: weights[span].reshape(getattr(self, name).shape) for name, span in self.spans.items()}
        return replace(self, **blocks)  # type: ignore[arg-type]

    def with_second_paths(self, lag: float) -> Self:
        """The same response, with one more path from each MV, which has that lag and no gain yet."""
        wider, new = self.of(np.r_[: len(self.columns), : self.moves]), slice(len(self.columns), None)
        wider.rate[new], wider.gain[new], wider.lead[new] = -np.log(lag), 0, 0
        return wider

    def with_curves(self, valve_knots: int, sensor_knots: int) -> Self:
        """The same response, with straight curves of these sizes where it has none."""
        valves = self.valves if self.valves.size else np.zeros((self.moves, valve_knots))
        return replace(
            self, valves=valves, sensor=self.sensor if self.sensor.size else np.zeros(sensor_knots)
        )

    @cached_property
    def chain(self) -> Array:
        """The derivative of each of the kernel's weights by ours."""
        chain = np.ones(len(self.weights))
        for name in LOGARITHMS:
            chain[self.spans[name]] = np.exp(self.weights[self.spans[name]])
        return chain

    @cached_property
    def struct(self) -> Struct:
        weights = self.weights.copy()
        for name in LOGARITHMS:
            weights[self.spans[name]] = self.chain[self.spans[name]]
        same = ("moves", "watched", "integrating", "pace", "centre", "scale", "columns", "centres", "scales")
        return Struct(
            "nn_response",
            **{name: getattr(self, name) for name in same},
            paths=len(self.columns),
            valve_knots=self.valves.size // self.moves,
            sensor_knots=len(self.sensor),
            units=len(self.network),
            kind=KINDS[self.kind],
            weights=weights,
            bounds=self.bounds if self.bounds.size else None,
        )

    def run(self, state: Array, inputs: Array, first: int = 0, jacobian: Array | None = None) -> Array:
        """The output from row `first` of `inputs` on, running free. It advances `state` in place."""
        output = np.empty(len(inputs) - first)
        work = None if jacobian is None else np.empty((5 + 2 * self.contexts) * jacobian.shape[1])
        table = pointer(inputs), inputs.shape[1], first, len(inputs)
        lib.nn_response_run(self.struct.c, pointer(state), *table, *map(pointer, (output, jacobian, work)))
        return output

    def rest(self, row: Array, output: float = nan) -> Array:
        """The steady state at these inputs. Given an output, the load is what makes it rest there."""
        state = np.empty(self.states)
        output = self.centre if self.integrating and np.isnan(output) else output
        lib.nn_response_rest(self.struct.c, pointer(np.array(row, float)), output, pointer(state))
        return state

    def settled(self, row: Array) -> float:
        """The output that these inputs lead to or, if it integrates, its change per row."""
        state = self.rest(row)
        state[LOAD] = 0
        rows = min(int(10 / self.rates[1]), 10_000) if self.integrating else 1
        outputs = self.run(state, np.tile(row, (rows, 1)))
        return float(outputs[-1] - outputs[-2] if self.integrating else outputs[0])

    def gains(self, at: Array, nudges: Array) -> Array:
        """For the first inputs, how `settled` changes per unit between `at` less and plus each nudge."""
        gains = np.zeros(len(nudges))
        for column in np.unique(self.columns[self.columns < len(nudges)]):
            step = nudges[column] * (np.arange(len(at)) == column)
            gains[column] = (self.settled(at + step) - self.settled(at - step)) / (2 * nudges[column])
        return gains

    def rise(
        self, rows: int, at: Array, column: int, nudge: float, slopes: Array | None = None, level: float = nan
    ) -> Array:
        """The change per unit after one input steps at row 0, from rest: the mean of up and down.

        `slopes`, (rows, weights), gets its derivatives. Given a `level`, a load makes the output rest there.
        """
        up, down = np.tile(at, (2, rows + 1, 1))
        up[1:, column] += nudge
        down[1:, column] -= nudge
        rest, width = self.rest(at, level), len(self.weights) + self.states
        jacobians = (None, None) if slopes is None else np.empty((2, rows + 1, width))
        change = self.run(rest.copy(), up, 0, jacobians[0]) - self.run(rest, down, 0, jacobians[1])
        if slopes is not None:
            slopes[:] = np.subtract(*jacobians)[1:, : len(self.weights)] * (self.chain / (2 * nudge))
        return change[1:] / (2 * nudge)

    def state(self) -> State:
        return {key: getattr(self, key) for key in STORED}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(**{key: state[key] for key in STORED if key in state})  # the first release had no bounds
