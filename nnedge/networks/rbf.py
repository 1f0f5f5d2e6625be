"""The radial basis function network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.kernel import lib, pointer
from nnedge.networks.arrays import Singles, checked_rate, seeded
from nnedge.networks.competitive import RadialLayer, place_units, spacing
from nnedge.networks.float_core import FloatCore
from nnedge.networks.layered import Layered
from nnedge.networks.network import Fit
from nnedge.networks.shape import Shape
from nnedge.records import Array

MAX_UNITS = 800
WIDTHS = (4.5, 3.0, 2.0, 1.3)  # those that a fit tries, in spacings between centres
RIDGES = np.geomspace(1e-8, 10, 28)  # per row; less would give weights too large for single precision
LOCAL_WIDTH = 0.55  # of the units that learn online, in spacings
IDLE = 1e6  # where such a unit waits until it is needed
CHUNK = 2048  # rows whose units are held at once


class RBF(Layered):
    """One layer of Gaussians and a linear output, in engineering units. Threads may share one.

    A unit gives exp(-(distance / width)²). In the first matrix of `weights` its column holds its centre and
    then 1 / width. With `linear_path` the output also reads the inputs.
    """

    def __init__(self, layers: Sequence[int], seed: int = 0, *, linear_path: bool = True) -> None:
        shape = Shape.of(layers, linear_path=linear_path)
        if len(shape.sizes) != 3 or shape.sizes[1] > MAX_UNITS:
            raise InputError(f"layers must be [inputs, units, outputs], with at most {MAX_UNITS} units")
        super().__init__(FloatCore(shape, radial=True), seed)
        self._placed = shape.sizes[1]  # any further units are those that learn online
        centres = seeded(seed).uniform(-1, 1, (self._placed, self.inputs))
        self._install(centres, spacing(centres))

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh: competitive learning places the centres, and ridge regression finds the outputs."""
        draft, rows, targets = self._draft(x, y)
        centres, gaps = place_units(rows, self._placed, self.seed)
        path = np.ones((len(rows), 1 + self.shape.linear_path * self.inputs))
        path[:, :-1] = rows[:, : path.shape[1] - 1]
        some = seeded(self.seed).permutation(len(rows))[: 300 + 5 * self._placed]
        trial = rows[some], path[some], targets[some]
        width = min(WIDTHS, key=lambda width: _regress(RadialLayer(centres, width * gaps), *trial)[0])
        outputs = _regress(RadialLayer(centres, width * gaps), rows, path, targets)[1]
        draft._install(centres, width * gaps, outputs)
        error = float(draft._core.errors(rows, targets).sum() / targets.size)
        return self._adopt(draft, Fit("ridge regression", len(WIDTHS), error))

    def partial_fit(self, x: ArrayLike, y: ArrayLike, *, rate: float = 0.5) -> Self:
        """Remove up to the share `rate` of each row's error, near that row alone.

        Units wide enough to fit well would carry a correction far. So they stay as they are, and the first
        call adds narrow ones, which go where the rows are.
        """
        rate = checked_rate(rate)
        with self._core.lock:
            rows, targets = self._online_rows(x, y)
            if self.shape.sizes[1] == self._placed:
                self._add_local_units()
            samples = pointer(rows), pointer(targets), len(rows)
            lib.nn_radial_learn(self._core.c, *samples, self._placed, rate, self._core.work)
        return self

    def _add_local_units(self) -> None:
        units, outputs = self.shape.split(self.weights)
        centres, count = units[:-1].T, max(4 * self._placed, 100)
        self._install(
            np.vstack([centres, np.full((count, self.inputs), IDLE)]),
            np.append(1 / units[-1], np.full(count, LOCAL_WIDTH * spacing(centres).mean())),
            np.insert(outputs, [self._placed] * count, 0.0, axis=0),
        )

    def _install(self, centres: Array, widths: Array, outputs: Array | float = 0.0) -> None:
        shape = replace(self.shape, sizes=(self.inputs, len(centres), self.outputs))
        weights = np.empty(shape.weight_count)
        first, second = shape.split(weights)
        first[:-1], first[-1], second[:] = centres.T, 1 / widths, outputs
        self._core.lay_out(shape)
        self._core.set_weights(weights)

    def state(self) -> State:
        sizes = [self.inputs, self._placed, self.outputs]
        return self._state(kind="rbf", sizes=sizes, linear_path=self.shape.linear_path)

    @classmethod
    def from_state(cls, state: State) -> Self:
        net = cls(state["sizes"], linear_path=state["linear_path"])
        if len(state["weights"]) > net.shape.weight_count:
            net._add_local_units()
        return net._restored(state)


def _regress(layer: RadialLayer, x: Singles, path: Array, y: Singles) -> tuple[float, Array]:
    """The output weights, and their error by generalised cross-validation. `path` has no penalty."""
    rows, free, outputs = len(x), path.shape[1], y.shape[1]
    parts = (slice(start, start + CHUNK) for start in range(0, rows, CHUNK))
    tables = (np.hstack([path[part], y[part], layer.run(x[part])]) for part in parts)
    gram = np.asarray(sum(table.T @ table for table in tables))
    explained = np.linalg.solve(gram[:free, :free] + 1e-12 * rows * np.eye(free), gram[:free, free:])
    rest = gram[free:, free:] - gram[free:, :free] @ explained
    spectrum, axes = np.linalg.eigh(rest[outputs:, outputs:])
    along = axes.T @ rest[outputs:, :outputs]

    ridges = rows * RIDGES[:, None]
    shrunk = 1 / (spectrum + ridges)
    squares = rest.diagonal()[:outputs] - ((spectrum + 2 * ridges) * shrunk**2) @ along**2
    spare = rows - free - 1.2 * shrunk @ spectrum  # above 1, as the plain score undersmooths on few rows
    scores = np.maximum(squares, 1e-12) / np.maximum(spare, 1e-3)[:, None] ** 2
    weights = axes @ (shrunk[scores.argmin(axis=0)].T * along)
    linear = explained[:, :outputs] - explained[:, outputs:] @ weights
    return float(np.log(scores.min(axis=0)).sum()), np.vstack([weights, linear])
