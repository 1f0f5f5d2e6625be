"""The C struct of a floating-point network, and its memory. Callers check arguments and hold the lock."""

import copy
import math
import threading
from typing import Any, Self

import numpy as np

from nnedge.errors import InputError
from nnedge.kernel import Struct, address, aligned, chosen_width, lib, new, pointer
from nnedge.networks.arrays import Floats, Rows, Singles, refuse
from nnedge.networks.network import LARGEST, Scaling
from nnedge.networks.shape import Shape
from nnedge.records import Array


def squared(residuals: Singles) -> Array:
    """Each output's sum of squares."""
    wide = residuals.astype(np.float64)
    return np.asarray(np.einsum("ij,ij->j", wide, wide))


class _Lock:
    """A re-entrant lock that `predict_row`, which takes none, can see is held."""

    def __init__(self, net: Any) -> None:
        self._net, self._lock = net, threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()
        self._net.busy += 1

    def __exit__(self, *_: object) -> None:
        self._net.busy -= 1
        self._lock.release()


class FloatCore:
    def __init__(self, shape: Shape, radial: bool = False) -> None:
        self._open(shape, radial, chosen_width())

    def _open(self, shape: Shape, radial: bool, kernels: Any) -> None:
        self._scaling = np.array([[0.0], [1.0]]).repeat(shape.sizes[0] + shape.sizes[-1], axis=1)
        self._struct = Struct("nn_mlp", kernels=kernels, offset=self._scaling[0], scale=self._scaling[1])
        self.c = self._struct.c
        self.c.inputs, self.c.linear_path, self.c.radial = shape.sizes[0], shape.linear_path, radial
        self.address, self.lock = address(self.c), _Lock(self.c)
        self.lay_out(shape)

    def lay_out(self, shape: Shape) -> None:
        """Take a shape with the same inputs, outputs and linear path, and zero weights."""
        self.shape = shape
        layers = zip(shape.sizes[1:], shape.activations, strict=True)
        described = [(units, a.code, a.slope, a.centre) for units, a in layers]
        self._struct.set(layers=new("nn_mlp_layer[]", described), depth=len(described))
        lib.nn_mlp_plan(self.c)
        self._memory = aligned(2 * self.c.padded_count, np.float32).reshape(2, -1)
        self._struct.set(weights=self._memory[0], velocity=self._memory[1])
        self.work = pointer(aligned(self.c.work_count, np.float32))

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._open(self.shape, self.c.radial, self.c.kernels)
        twin.take(self)
        return twin

    def take(self, other: Self) -> None:
        if other.shape != self.shape:
            self.lay_out(other.shape)
        self._memory[:], self._scaling[:] = other._memory, other._scaling

    def snapshot(self) -> Rows:
        return np.array(self._memory[0])

    def restore(self, snapshot: Rows) -> None:
        """Go back to those weights, with no momentum."""
        self._memory[0], self._memory[1] = snapshot, 0

    def get_weights(self) -> Array:
        flat = np.empty(self.shape.weight_count)
        lib.nn_mlp_get_weights(self.c, pointer(flat))
        return flat

    def set_weights(self, flat: Array) -> None:
        lib.nn_mlp_set_weights(self.c, pointer(flat))

    def load_weights(self, given: Any) -> None:
        """Set weights that come from a user or a file."""
        flat, count = np.array(given, np.float64), self.shape.weight_count
        if flat.shape != (count,) or not np.abs(flat).max() < LARGEST:
            raise InputError(f"{self.shape} takes {count} finite weights in a flat array")
        self.set_weights(flat)

    def set_scaling(self, inputs: Scaling, outputs: Scaling) -> None:
        """That of `predict` and `linearise`. The methods after those are in network units."""
        self._scaling[:] = np.hstack([(inputs.offset, inputs.scale), (outputs.offset, outputs.scale)])

    def predict(self, x: Floats, y: Floats) -> None:
        run = lib.nn_mlp_predict_floats if x.dtype == np.float32 else lib.nn_mlp_predict_doubles
        if not run(self.c, pointer(x), pointer(y), x.size // x.shape[-1], self.work):
            refuse(x)

    def linearise(self, x: Floats, by_weights: bool) -> tuple[Array, Array, Array]:
        x, shape = x.astype(np.float64, copy=False), (*x.shape[:-1], self.c.outputs)
        y, inputs = np.empty(shape), np.empty((*shape, x.shape[-1]))
        weights = np.empty((*shape, self.shape.weight_count if by_weights else 0))
        arrays = pointer(x), pointer(y), pointer(inputs), pointer(weights if by_weights else None)
        if not lib.nn_mlp_jacobians(self.c, *arrays, x.size // x.shape[-1], self.work):
            refuse(x)
        return y, inputs, weights

    def run(self, x: Singles) -> Singles:
        y = np.empty((len(x), self.c.outputs), np.float32)
        lib.nn_mlp_forward_rows(self.c, pointer(x), pointer(y), len(x), self.work)
        return y

    def residuals(self, x: Singles, y: Singles) -> Singles:
        outputs = self.run(x)
        return np.subtract(y, outputs, out=outputs)

    def errors(self, x: Singles, y: Singles) -> Array:
        return squared(self.residuals(x, y))

    def learn(self, x: Singles, y: Singles, order: Rows | None, rate: float, momentum: float) -> float:
        """Backpropagation on all rows, in `order` if given. Returns the sum of squared errors, or NaN."""
        samples = pointer(x), pointer(y), pointer(order), len(x)
        squares = lib.nn_mlp_learn(self.c, *samples, rate, momentum, self.work)
        return float(squares) if np.abs(self._memory[0]).max() < LARGEST else math.nan

    def descent(self, x: Singles, residuals: Singles) -> Rows:
        """J'e, where J holds the outputs' derivatives by the weights."""
        total = np.zeros(self.shape.weight_count, np.float32)
        lib.nn_mlp_descent(self.c, pointer(x), pointer(residuals), len(x), pointer(total), self.work)
        return total

    def normal_equations(
        self, x: Singles, y: Singles, emphasis: Array, space: Array | None = None
    ) -> tuple[Array, Array]:
        """J'J, of which only the upper triangle counts, and J'e. The first may lie in a lent `space`."""
        normal = np.empty((self.shape.weight_count + 1,) * 2) if space is None else space
        normal.fill(0)
        block = aligned(lib.nn_mlp_block_count(self.c), np.float32)
        self._add_normal(x, y, pointer(emphasis.astype(np.float32)), pointer(normal), pointer(block))
        return normal[:-1, :-1], normal[:-1, -1].copy()

    def _add_normal(self, x: Singles, y: Singles, *arrays: Any) -> None:
        lib.nn_mlp_normal(self.c, pointer(x), pointer(y), len(x), *arrays, self.work)
