"""Competitive learning: the unit nearest each row moves toward it. Values are in network units."""

import numpy as np

from nnedge.kernel import lib, pointer
from nnedge.networks.arrays import Floats, Rows, Singles, refuse
from nnedge.networks.float_core import FloatCore
from nnedge.networks.network import Scaling
from nnedge.networks.shape import Shape
from nnedge.records import Array

STAGES = 20  # of a fit, each at a lower rate
STEPS_PER_UNIT = 10  # in each stage
SPAN = 2.5  # radii beyond which a neighbour is left alone


class RadialLayer(FloatCore):
    """Gaussian units on their own. With a `scaling`, `nearest` takes engineering units."""

    def __init__(self, centres: Floats, widths: Array | float = 1.0, scaling: Scaling | None = None) -> None:
        units, inputs = centres.shape
        super().__init__(Shape.of([inputs, units]), radial=True)
        self.set_weights(np.concatenate([centres.T.ravel(), np.ones(units) / widths]))
        if scaling:
            self.set_scaling(scaling, Scaling.none(units))

    @property
    def centres(self) -> Array:
        return self.shape.split(self.get_weights())[0][:-1].T

    def nearest(self, x: Floats, units: Rows | None = None, squares: Singles | None = None) -> int:
        """The last row's nearest unit. The arrays get every row's, and its squared distance."""
        rows = pointer(x.astype(np.float64, copy=False)), x.size // x.shape[-1]
        unit = int(lib.nn_radial_nearest(self.c, *rows, pointer(units), pointer(squares), self.work))
        return unit if unit >= 0 else refuse(x)

    def compete(self, x: Singles, order: Rows, rate: float, columns: int = 1, radius: float = 0.0) -> None:
        """With a `radius`, the winner's neighbours on a grid of `columns` columns follow it."""
        gaps = np.arange(1 + int(SPAN * radius), dtype=np.float32)
        pull = np.exp(-0.5 * (gaps / (float(radius) or 1)) ** 2)
        neighbours = columns, pointer(pull), len(pull)
        lib.nn_radial_compete(self.c, pointer(x), pointer(order), len(order), rate, *neighbours, self.work)

    def settle(self, x: Singles, random: np.random.Generator, columns: int = 1, radius: float = 0.0) -> None:
        """Learn from random rows while the rate falls and the neighbourhood shrinks to the winner alone."""
        steps = max(STEPS_PER_UNIT * self.c.outputs, 200)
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
