"""The C struct of a floating-point MLP and its memory. Callers check arguments, and hold the lock."""

import copy
import math
import threading
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nnedge.kernel import NULL, Struct, address, aligned, chosen_width, lib, new, pointer
from nnedge.networks.network import Floats, Scaling
from nnedge.networks.shape import Shape
from nnedge.records import Array

Singles = NDArray[np.float32]
LARGEST = 1e12  # of weights, and of training values in network units: their products stay finite


def squared(residuals: Singles) -> Array:
    """Each output's sum of squares."""
    return np.asarray(np.einsum("ij,ij->j", wide := residuals.astype(np.float64), wide))


class _Lock:
    """A re-entrant lock that `predict_row`, which takes none, can see is held."""

    def __init__(self, net: Any) -> None:
        self._net, self._lock = net, threading.RLock()
        net.busy = 0

    def __enter__(self) -> None:
        self._lock.acquire()
        self._net.busy += 1

    def __exit__(self, *_: object) -> None:
        self._net.busy -= 1
        self._lock.release()


class FloatCore:
    def __init__(self, shape: Shape) -> None:
        columns = shape.sizes[0] + shape.sizes[-1]
        self._adopt(Struct("nn_mlp", kernels=chosen_width()), np.array([[0.0] * columns, [1.0] * columns]))
        self.lay_out(shape)

    def lay_out(self, shape: Shape) -> None:
        """Take a shape with the same inputs and outputs, and zero weights."""
        self.shape = shape
        layers = [
            {"units": units, "activation": a.code, "slope": a.slope, "centre": a.centre}
            for units, a in zip(shape.sizes[1:], shape.activations, strict=True)
        ]
        self._layers = new("nn_mlp_layer[]", layers)
        self._struct.set(
            layers=self._layers, depth=len(layers), inputs=shape.sizes[0], linear_path=shape.linear_path
        )
        lib.nn_mlp_plan(self.c)
        self._allocate()

    def _adopt(self, struct: Struct, scaling: Array) -> None:
        self._struct, self.c, self._scaling = struct, struct.c, scaling
        self.address, self.lock = address(self.c), _Lock(self.c)
        struct.set(offset=scaling[0], scale=scaling[1])

    def _allocate(self) -> None:
        self._memory = aligned(2 * self.c.padded_count, np.float32)
        self.velocity = self._memory[self.c.padded_count :]
        self._struct.set(weights=self._memory, velocity=self.velocity)
        self.work = pointer(self.new_work())

    def new_work(self) -> Singles:
        return aligned(self.c.work_count, np.float32)

    def copy(self) -> Self:
        twin, struct = copy.copy(self), Struct("nn_mlp")
        struct.c[0] = self.c[0]
        twin._adopt(struct, self._scaling.copy())
        twin._allocate()
        twin._memory[:] = self._memory
        return twin

    def set_scaling(self, inputs: Scaling, outputs: Scaling) -> None:
        self._scaling[:] = np.concatenate(
            [(inputs.offset, inputs.scale), (outputs.offset, outputs.scale)], axis=1
        )

    def get_weights(self) -> Array:
        flat = np.empty(self.shape.weight_count)
        lib.nn_mlp_get_weights(self.c, pointer(flat))
        return flat

    def set_weights(self, flat: Array) -> None:
        lib.nn_mlp_set_weights(self.c, pointer(flat))

    def predict(self, x: Floats, y: Floats) -> bool:
        """False if an input is not finite."""
        run = lib.nn_mlp_predict_floats if x.dtype == np.float32 else lib.nn_mlp_predict_doubles
        return bool(run(self.c, pointer(x), pointer(y), x.size // x.shape[-1], self.work))

    def residuals(self, x: Singles, y: Singles) -> Singles:
        """The targets less the outputs. From here on, values are in network units."""
        outputs = np.empty_like(y)
        lib.nn_mlp_forward_rows(self.c, pointer(x), pointer(outputs), len(x), self.work)
        return np.subtract(y, outputs, out=outputs)

    def errors(self, x: Singles, y: Singles) -> Array:
        return squared(self.residuals(x, y))

    def descent(self, x: Singles, residuals: Singles) -> Singles:
        """J'e, where J holds the outputs' derivatives by the weights."""
        total = np.zeros(self.shape.weight_count, np.float32)
        lib.nn_mlp_descent(self.c, pointer(x), pointer(residuals), len(x), pointer(total), self.work)
        return total

    def learn(
        self, x: Singles, y: Singles, order: NDArray[Any] | None, rate: float, momentum: float
    ) -> float:
        """Backpropagation on the rows that `order` names. Returns the sum of squared errors, or NaN."""
        rows, count = (NULL, len(x)) if order is None else (pointer(order), len(order))
        squares = lib.nn_mlp_learn(self.c, pointer(x), pointer(y), rows, count, rate, momentum, self.work)
        return float(squares) if np.abs(self._memory).max() < LARGEST else math.nan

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
