"""The Hebb and delta rules, and the two single-layer networks that learn by the delta rule.

Each rule returns the change of the weights: a row for each input, and a column for each output if several.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.kernel import lib, pointer
from nnedge.networks.float_core import FloatCore, Singles
from nnedge.networks.layered import Layered
from nnedge.networks.network import Fit, Floats, Scaling, as_samples
from nnedge.networks.shape import Shape
from nnedge.records import Array

PERCEPTRON_STEPS, MIN_PASSES = 4000, 4  # a fit's default effort


def hebb(rate: float, inputs: ArrayLike, output: ArrayLike) -> Array:
    """A weight grows when the signals at its two ends agree."""
    return np.asarray(rate * np.multiply.outer(inputs, output))


def differential_hebb(rate: float, input_changes: ArrayLike, output_change: ArrayLike) -> Array:
    """A weight grows when the signals at its two ends move together, whatever their levels."""
    return hebb(rate, input_changes, output_change)


def delta(rate: float, inputs: ArrayLike, error: ArrayLike, slope: ArrayLike = 1.0) -> Array:
    """A step down the squared error, given the target less the output and the activation's slope."""
    return hebb(rate, inputs, np.multiply(error, slope))


def checked_rate(rate: float) -> float:
    if not 0 < rate <= 1:
        raise InputError(f"rate must be above 0 and at most 1, not {rate!r}")
    return float(rate)


class _SingleLayer(Layered):
    """`layers` is the number of inputs and of outputs. Threads may share one."""

    activation: ClassVar[str]
    kind: ClassVar[str]

    def __init__(self, layers: Sequence[int], seed: int = 0) -> None:
        shape = Shape.of(layers, "linear", self.activation, False)
        if len(shape.sizes) != 2:
            raise InputError("layers must be [inputs, outputs]: for hidden layers, use MLP")
        super().__init__(FloatCore(shape), seed)

    def partial_fit(self, x: ArrayLike, y: ArrayLike, *, rate: float = 0.3) -> Self:  # type: ignore[override]
        """One step of the delta rule for each row, in order, divided by the row's squared length."""
        x, y = as_samples(x, y, self.inputs, self.outputs)
        with self._lock:
            self._learn(*self._samples(x, y), np.arange(len(x), dtype=np.int64), checked_rate(rate))
        return self

    def _learn(self, x: Singles, y: Singles, order: NDArray[np.int64], rate: float) -> None:
        samples = pointer(x), pointer(y), pointer(order), len(order)
        lib.nn_delta_learn(self._core.c, *samples, rate, self._core.work)

    def _least_squares(self, x: ArrayLike, y: ArrayLike) -> tuple[Self, Singles, Singles]:
        """A new network with the least-squares weights for these rows, and the rows in its units."""
        x, y = as_samples(x, y, self.inputs, self.outputs)
        draft = self.copy()
        draft.scaling = Scaling.spanning(x), Scaling.spanning(y)
        rows, targets = draft._samples(x, y)
        table = np.ones((len(rows), self.inputs + 1))
        table[:, :-1] = rows
        ridge = 1e-12 * len(rows) * np.eye(self.inputs + 1)  # for inputs that repeat others
        draft.weights = np.linalg.solve(table.T @ table + ridge, table.T @ targets).ravel()
        return draft, rows, targets

    def _adopt(self, draft: Self, weights: Array, report: Fit) -> Self:
        with self._lock:
            self.weights, self.scaling, self.last_fit = weights, draft.scaling, report
        return self

    def state(self) -> State:
        with self._lock:
            return {
                "kind": self.kind,
                "sizes": self.shape.sizes,
                "weights": self.weights.astype(np.float32),
                **self._scaling_state(),
            }

    @classmethod
    def from_state(cls, state: State) -> Self:
        net = cls(state["sizes"])
        net.weights, net.scaling = state["weights"], cls._scaling_from(state)
        return net


class Adaline(_SingleLayer):
    """Linear units, in engineering units."""

    activation, kind = "linear", "adaline"

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Go straight to the least-squares weights, which the delta rule only nears."""
        draft, rows, targets = self._least_squares(x, y)
        error = float(draft._core.errors(rows, targets).sum() / targets.size)
        return self._adopt(draft, draft.weights, Fit("least squares", 1, error))


class Perceptron(_SingleLayer):
    """Threshold units. Each output has two classes: -1 and 1, or the two values that `fit` finds."""

    activation, kind = "sign", "perceptron"

    def fit(self, x: ArrayLike, y: ArrayLike, *, passes: int | None = None) -> Self:
        """From the least-squares plane, pass over the rows until none is wrong, and keep the best weights.

        Classes that only a narrow gap separates need more `passes` than the default.
        """
        if passes is not None and passes < 1:
            raise InputError(f"passes must be at least 1, not {passes}")
        draft, rows, targets = self._least_squares(x, y)
        passes = passes or max(PERCEPTRON_STEPS // len(rows), MIN_PASSES)
        order, done = np.random.default_rng(self.seed).permutation(len(rows)), 0
        best, least = draft.weights.reshape(-1, self.outputs), draft._core.errors(rows, targets)
        while done < passes and least.any():
            draft._learn(rows, targets, order, 0.1 * (1 - done / passes) ** 2)
            squares = draft._core.errors(rows, targets)
            best = np.where(squares < least, draft.weights.reshape(best.shape), best)
            least, done = np.minimum(least, squares), done + 1
        return self._adopt(draft, best.ravel(), Fit("delta rule", done, float(least.sum() / targets.size)))

    def _samples(self, x: Floats, y: Floats) -> tuple[Singles, Singles]:
        rows, targets = super()._samples(x, y)
        if (strays := np.abs(np.abs(targets) - 1) > 1e-5).any():
            row, column = np.argwhere(strays)[0]
            raise InputError(
                f"y holds {y[row, column]:g} in row {row}, column {column}, which is neither class: fit "
                "needs exactly two values in each column, and until then the classes are -1 and 1"
            )
        return rows, np.sign(targets)
