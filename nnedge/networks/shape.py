"""A multilayer perceptron's architecture, and the order of its flat weights."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.errors import InputError, nearest
from nnedge.networks.arrays import seeded
from nnedge.records import Array

MAX_UNITS = 4096
MAX_LAYERS = 64
MAX_WEIGHTS = 1 << 22
_DITHER = 2e-4  # a few steps of a fixed-point weight
_ROUNDING = 1e-6  # all that scaling leaves of a constant column

# In the order of enum nn_activation: the range of the output, if bounded, and a good spread for the sum.
_KINDS: dict[str, tuple[tuple[float, float] | None, float]] = {
    "linear": (None, 1.0),
    "sigmoid": ((0.0, 1.0), 2.0),
    "tanh": ((-1.0, 1.0), 1.0),
    "symmetric": ((-1.0, 1.0), 2.0),
    "relu": (None, 1.4),
    "saturation": ((-1.0, 1.0), 1.0),
    "gaussian": ((0.0, 1.0), 1.0),
    "step": ((0.0, 1.0), 1.0),
    "sign": ((-1.0, 1.0), 1.0),
}
_ALIASES = {"logistic": "sigmoid", "symmetric_logistic": "symmetric", "identity": "linear"}
_THRESHOLDS = ("step", "sign")
ACTIVATIONS = tuple(_KINDS)


@dataclass(frozen=True)
class Activation:
    """A unit's output is `name` of slope × (sum - centre)."""

    name: str
    slope: float = 1.0
    centre: float = 0.0

    def __post_init__(self) -> None:
        name = re.sub("[ -]", "_", str(self.name).lower())
        name = _ALIASES.get(name, name)
        if name not in ACTIVATIONS:
            guess = nearest(name, ACTIVATIONS)
            raise InputError(
                f"no activation {name!r}; did you mean {guess!r}? There are {', '.join(ACTIVATIONS)}"
            )
        if not (1e-6 <= abs(self.slope) <= 1e6 and abs(self.centre) <= 1e6):
            raise InputError("an activation's slope must be within 1e-6 and 1e6, and its centre within ±1e6")
        object.__setattr__(self, "name", name)

    @property
    def code(self) -> int:
        return ACTIVATIONS.index(self.name)

    @property
    def spread(self) -> float:
        """How far the sum can move while the unit stays sensitive."""
        return _KINDS[self.name][1] / abs(self.slope)

    @property
    def bounds(self) -> tuple[float, float] | None:
        return _KINDS[self.name][0]


def _unit(given: str | Activation) -> Activation:
    return given if isinstance(given, Activation) else Activation(given)


@dataclass(frozen=True)
class Shape:
    sizes: tuple[int, ...]  # the inputs, and then each layer's units
    activations: tuple[Activation, ...]
    linear_path: bool  # the last layer also reads the inputs

    @classmethod
    def of(
        cls,
        sizes: Sequence[int],
        activation: Any = "linear",
        output: Any = "linear",
        linear_path: bool = False,
    ) -> Self:
        """Check what a user gave. `activation` serves every hidden layer, or is a list, one a layer."""
        sizes = tuple(sizes) if np.iterable(sizes) else ()
        if not (2 <= len(sizes) <= MAX_LAYERS and all(isinstance(n, Integral) for n in sizes)):
            raise InputError(f"layers must list 2 to {MAX_LAYERS} whole numbers, such as [6, 12, 1]")
        if not all(1 <= n <= MAX_UNITS for n in sizes):
            raise InputError(f"each layer must have 1 to {MAX_UNITS} units, not {list(sizes)}")
        depth = len(sizes) - 1
        listed = activation if isinstance(activation, list | tuple) else [_unit(activation)] * (depth - 1)
        given = tuple(map(_unit, [*listed, output] if len(listed) == depth - 1 else listed))
        if len(given) != depth:
            raise InputError(f"{list(sizes)} takes {depth - 1} or {depth} activations, not {len(given)}")
        shape = cls(tuple(map(int, sizes)), given, bool(linear_path) and depth > 1)
        if shape.weight_count > MAX_WEIGHTS:
            raise InputError(f"{shape} has {shape.weight_count:,} weights, and the limit is {MAX_WEIGHTS:,}")
        return shape

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes)) + (" with a linear path" if self.linear_path else "")

    @cached_property
    def fan_ins(self) -> tuple[int, ...]:
        return (*self.sizes[:-2], self.sizes[-2] + self.linear_path * self.sizes[0])

    @cached_property
    def weight_count(self) -> int:
        return sum((fan_in + 1) * units for fan_in, units in zip(self.fan_ins, self.sizes[1:], strict=True))

    @property
    def output_range(self) -> tuple[float, float]:
        """Where scaling puts the targets: -1..1, or the middle 80% of a smooth bounded output's range."""
        last = self.activations[-1]
        low, high = last.bounds or ((0.0, 2.0) if last.name == "relu" else (-1.25, 1.25))
        margin = 0 if last.name in _THRESHOLDS else 0.1 * (high - low)
        return low + margin, high - margin

    def split(self, flat: NDArray[Any]) -> list[NDArray[Any]]:
        """Views of flat weights, one a layer: a row for each input, then the biases; a column for each unit.

        The last layer's rows are the layer before it, then the linear path, then the biases.
        """
        matrices, start = [], 0
        for fan_in, units in zip(self.fan_ins, self.sizes[1:], strict=True):
            matrices.append(flat[start : (start := start + (fan_in + 1) * units)].reshape(-1, units))
        return matrices

    def narrowed(self, weights: int) -> Self | None:
        """This shape with its hidden layers cut until it has at most so many weights, if it can."""
        first, *hidden, last = self.sizes
        for width in range(min(max(hidden, default=0), weights), 0, -1):
            part = replace(self, sizes=(first, *(min(units, width) for units in hidden), last))
            if part.weight_count <= weights:
                return part
        return None

    def widened_from(self, narrow: "Shape", weights: Array, kept: int = 0) -> Array:
        """Weights that do what a narrower network does: its units repeat, and share their outgoing weights.

        The repeats differ by a little noise that cancels in their sum. So they can learn apart, and their
        rounding errors in fixed point average out. Inputs after the first `kept` may be repeats too.
        """
        flat = np.random.default_rng(0).normal(0, _DITHER, self.weight_count)
        layers = zip(self.split(flat), narrow.split(weights), self.sizes, narrow.sizes, strict=False)
        for matrix, small, width, narrow_width in layers:
            rows = np.r_[
                :kept, kept + np.arange(width - kept) % (narrow_width - kept), narrow_width : len(small)
            ]
            columns = np.arange(matrix.shape[1]) % small.shape[1]
            repeated, total = np.ix_(rows, columns), np.zeros(small.shape)
            matrix *= small[repeated] != 0  # a constant input or output keeps its zeros
            np.add.at(total, repeated, matrix)
            matrix += (small - total / np.bincount(columns))[repeated] / np.bincount(rows)[rows, None]
            kept = 0
        return flat

    def random_weights(self, seed: int) -> Array:
        """A start for inputs near -1..1 in which every unit is in its sensitive range."""
        flat = seeded(seed).uniform(-1, 1, self.weight_count)
        mean_input = 0.0
        for matrix, fan_in, activation in zip(self.split(flat), self.sizes, self.activations, strict=False):
            spread = activation.spread
            matrix[:-1] *= spread * math.sqrt(3 / fan_in)
            matrix[fan_in:-1] = 0
            matrix[-1] = 0.5 * spread * matrix[-1] + activation.centre - mean_input * matrix[:-1].sum(axis=0)
            mean_input = sum(activation.bounds or (0, 0)) / 2
        self.split(flat)[-1][:] *= 0.25  # begin near a flat answer
        return flat

    def start_for(self, x: NDArray[Any], y: NDArray[Any], seed: int) -> Array:
        """Random weights, but none for a scaled column of zeros, as no row would ever correct them."""
        flat = self.random_weights(seed)
        matrices = self.split(flat)
        matrices[0][:-1][np.abs(x, order="F").max(axis=0) < _ROUNDING] = 0
        if self.activations[-1] == Activation("linear"):
            matrices[-1][:, np.abs(y, order="F").max(axis=0) < _ROUNDING] = 0
        return flat

    def require_derivatives(self) -> None:
        for number, activation in enumerate(self.activations, 1):
            if activation.name in _THRESHOLDS:
                raise InputError(
                    f"layer {number} uses {activation.name}, whose derivative is zero wherever it exists, "
                    "so no error can pass back through it: use sigmoid or tanh, or train a Perceptron"
                )

    def state(self) -> State:
        return {
            "sizes": np.array(self.sizes, np.uint16),
            "activations": np.array([a.code for a in self.activations], np.uint8),
            "slopes": [float(a.slope) for a in self.activations],
            "centres": [float(a.centre) for a in self.activations],
            "linear_path": self.linear_path,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        layers = zip(state["activations"], state["slopes"], state["centres"], strict=True)
        activations = [
            Activation(ACTIVATIONS[code], float(slope), float(centre)) for code, slope, centre in layers
        ]
        return cls.of(state["sizes"], activations, linear_path=state["linear_path"])
