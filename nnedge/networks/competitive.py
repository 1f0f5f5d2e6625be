"""Competitive learning: the unit nearest each row moves toward it. Values are in network units."""

import numpy as np
from numpy.typing import NDArray

from nnedge.kernel import lib, pointer
from nnedge.networks.float_core import FloatCore, Singles
from nnedge.networks.network import Floats, Scaling
from nnedge.networks.shape import Shape
from nnedge.records import Array

STAGES = 20  # of a fit, each at a lower rate
STEPS_PER_UNIT = 10  # in each stage
SPAN = 2.5  # radii beyond which a neighbour is left alone


class RadialLayer:
    """Gaussian units on their own. Nothing here checks its arguments or takes a lock."""

    def __init__(self, centres: Floats, widths: Array | float = 1.0, scaling: Scaling | None = None) -> None:
        """With a `scaling`, `nearest` takes engineering units."""
        units, inputs = centres.shape
        self._core = FloatCore(Shape.of([inputs, units], [], "linear", False))
        self._core.c.radial = 1
        self._core.set_weights(np.concatenate([centres.T.ravel(), np.ones(units) / widths]))
        if scaling:
            self._core.set_scaling(scaling, Scaling(np.zeros(units), 1))

    @property
    def centres(self) -> Array:
        return self._core.shape.split(self._core.get_weights())[0][:-1].T

    def outputs(self, x: Singles) -> Singles:
        y = np.empty((len(x), self._core.c.outputs), np.float32)
        lib.nn_mlp_predict_floats(self._core.c, pointer(x), pointer(y), len(x), self._core.work)
        return y

    def nearest(
        self, x: Array, units: NDArray[np.int64] | None = None, squares: Singles | None = None
    ) -> int:
        """The last row's nearest unit, or -1 if a row is not finite. The arrays get every row's."""
        arrays = pointer(units), pointer(squares), self._core.work
        return int(lib.nn_radial_nearest(self._core.c, pointer(x), x.size // x.shape[-1], *arrays))

    def compete(
        self, x: Singles, order: NDArray[np.int64], rate: float, columns: int = 1, radius: float = 0.0
    ) -> None:
        """With a `radius`, the winner's neighbours on a grid of `columns` columns follow it."""
        gaps = np.arange(1 + int(SPAN * radius), dtype=np.float32)
        pull = np.exp(-0.5 * (gaps / (float(radius) or 1)) ** 2)
        neighbours = columns, pointer(pull), len(pull)
        lib.nn_radial_compete(
            self._core.c, pointer(x), pointer(order), len(order), rate, *neighbours, self._core.work
        )

    def settle(self, x: Singles, random: np.random.Generator, columns: int = 1, radius: float = 0.0) -> None:
        """Learn from random rows while the rate falls and the neighbourhood shrinks to the winner alone."""
        steps = max(STEPS_PER_UNIT * self._core.c.outputs, 200)
        for left in np.linspace(1, 0, STAGES):
            order = random.integers(len(x), size=steps)
            self.compete(x, order, 0.015 * 20**left, columns, radius * left**2)


def place_units(rows: Floats, count: int, seed: int) -> tuple[Array, Array]:
    """Centres (count, inputs) that follow the rows, and for each a width that reaches its neighbours."""
    random = np.random.default_rng(seed)
    layer = RadialLayer(_scattered(rows, count, random))
    layer.settle(np.ascontiguousarray(rows, np.float32), random)
    return layer.centres, spacing(layer.centres)


def spacing(centres: Array) -> Array:
    """Each centre's distance to its two nearest, drawn halfway to the mean so that none stands alone."""
    sizes = (centres**2).sum(axis=1)
    squares = sizes + sizes[:, None] - 2 * centres @ centres.T
    gaps = np.sqrt(np.sort(np.where(squares > 1e-8, squares, np.inf), axis=1)[:, :2]).mean(axis=1)
    gaps[np.isinf(gaps)] = 1.0
    return np.asarray(np.sqrt(gaps * gaps.mean()))


def _scattered(rows: Floats, count: int, random: np.random.Generator) -> Floats:
    """Rows far from those already drawn are likelier, so a rarely visited region gets a unit too."""
    pool = np.ascontiguousarray(rows[random.permutation(len(rows))[: 1000 + 4 * count]].T)
    squares, drawn = np.full(pool.shape[1], 1e30), []
    for draw in random.random(count):
        totals = squares.cumsum()
        drawn.append(pool[:, totals.searchsorted(draw * totals[-1])])
        gaps = pool - drawn[-1][:, None]
        np.minimum(squares, np.einsum("ij,ij->j", gaps, gaps), out=squares)
    return np.array(drawn)
