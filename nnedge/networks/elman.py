"""The Elman network: its context units remember, so it learns a process's dynamics from the inputs alone."""

import threading
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.kernel import NULL, lib, pointer
from nnedge.networks import files, through_time
from nnedge.networks.float_core import LARGEST, Singles
from nnedge.networks.layered import in_network_units
from nnedge.networks.network import Fit, Floats, Scaling, as_rows, as_samples, result_array
from nnedge.networks.rules import checked_rate
from nnedge.networks.shape import Shape
from nnedge.networks.through_time import ElmanCore
from nnedge.records import Array

MAX_UNITS = 256
RECENT = 96  # rows that online learning looks back through


class Elman(files.Saved):
    """Rows are consecutive in time, within a call and from one to the next. Values are in engineering units.

    The tanh units read each row and the context. The context then keeps the share `alpha` of itself and takes
    the rest from them: 0 gives the basic network, and more the modified one. Threads may share one.
    """

    def __init__(self, layers: Sequence[int], seed: int = 0, *, alpha: float = 0.0) -> None:
        self.sizes = Shape.of(layers, "tanh", "linear", False).sizes
        if len(self.sizes) != 3 or self.sizes[1] > MAX_UNITS:
            raise InputError(f"layers must be [inputs, units, outputs], with at most {MAX_UNITS} units")
        if not 0 <= alpha < 1:
            raise InputError(f"alpha must be from 0 to below 1, not {alpha!r}")
        self.inputs, units, self.outputs = self.sizes
        self.shape = Shape.of([self.inputs + units, units, self.outputs], "tanh", "linear", False)
        self.seed, self.alpha = seed, float(alpha)
        self.last_fit: Fit | None = None
        self._scaling = Scaling(np.zeros(self.inputs), 1), Scaling(np.zeros(self.outputs), 1)
        self._lock = threading.RLock()
        self._core = ElmanCore(self.shape, self.alpha)
        self._core.set_weights(through_time.first_weights(self.shape, np.random.default_rng(seed)))
        self.reset()

    def __repr__(self) -> str:
        return f"<Elman {'-'.join(map(str, self.sizes))}>"

    @property
    def weights(self) -> Array:
        """A flat copy, in the order of `shape.split`. The first layer reads the inputs, then the context."""
        with self._lock:
            return self._core.get_weights()

    @property
    def scaling(self) -> tuple[Scaling, Scaling]:
        return self._scaling

    def reset(self) -> Self:
        """Clear the context, as it was at the first row of a fit."""
        with self._lock:
            self._resume(np.zeros_like(self._core.context))
        return self

    def _resume(self, context: Singles) -> None:
        self._core.context[:] = self._recent_context = context
        self._recent = np.empty((0, self.inputs), np.float32)

    def predict(self, x: ArrayLike, out: Floats | None = None) -> Floats:
        """The outputs for the next row or rows."""
        rows = as_rows(x, self.inputs, "x")
        y = result_array(rows, self.outputs, out)
        y = y if out is None else out
        with self._lock:
            outputs = self._core.run(in_network_units(rows, self._scaling[0], "x"))
            y[...] = self._scaling[1].from_network(outputs).reshape(y.shape)
        return y

    def jacobian(self, x: ArrayLike) -> Array:
        """For the next row or rows, the outputs' derivatives by that row's inputs. The context stays."""
        rows, core = as_rows(x, self.inputs, "x"), self._core
        with self._lock:
            (inputs, outputs), context = self._scaling, core.context.copy()
            trace = core.traced(in_network_units(rows, inputs, "x"))[1].astype(np.float64)
            core.context[:] = context
            slopes = np.empty((len(trace), self.outputs, trace.shape[1]))
            arrays = pointer(trace), pointer(np.empty(slopes.shape[:2])), pointer(slopes), NULL
            lib.nn_mlp_jacobians(core.c, *arrays, len(trace), core.work)
        slopes = slopes[..., : self.inputs] * outputs.scale[:, None] / inputs.scale
        return slopes if rows.ndim == 2 else slopes[0]

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Learn afresh from one unbroken recording, running free. It ends with `reset`."""
        x, y = as_samples(x, y, self.inputs, self.outputs)
        scaling = Scaling.spanning(x), Scaling.spanning(y)
        samples = in_network_units(x, scaling[0], "x"), in_network_units(y, scaling[1], "y")
        draft = ElmanCore(self.shape, self.alpha)  # so that an interrupted fit changes nothing
        report = through_time.train(draft, *samples, np.random.default_rng(self.seed))
        with self._lock:
            self._core.set_weights(draft.get_weights())
            self._scaling, self.last_fit = scaling, report
            return self.reset()

    def partial_fit(self, x: ArrayLike, y: ArrayLike, *, rate: float = 0.05) -> Self:
        """For each row, one step of backpropagation through the rows learnt before it.

        It goes on from the last row that it learnt, so a row may be predicted first and then learnt.
        The step is scaled to remove about the share `rate` of the row's error, or less.
        """
        x, y = as_samples(x, y, self.inputs, self.outputs)
        rate, core = checked_rate(rate), self._core
        with self._lock:
            rows = in_network_units(x, self._scaling[0], "x")
            targets = in_network_units(y, self._scaling[1], "y")
            for row, target in zip(rows[:, None], targets, strict=True):
                # The recent rows run again, so that the context is the one that the new weights would give.
                core.context[:], recent = self._recent_context, np.concatenate([self._recent, row])
                trace = through_time.learn_row(core, recent, target, rate)
                kept = trace[-RECENT:]
                self._recent, self._recent_context = kept[:, : self.inputs], kept[0, self.inputs :]
        return self

    def copy(self) -> Self:
        with self._lock:
            twin = super().copy()
            twin._recent, twin._recent_context = self._recent, self._recent_context
            twin.seed, twin.last_fit = self.seed, self.last_fit
        return twin

    def state(self) -> State:
        with self._lock:
            return {
                "kind": "elman",
                "sizes": self.sizes,
                "alpha": self.alpha,
                "weights": self.weights.astype(np.float32),
                "context": self._core.context.copy(),
                "inputs": self._scaling[0].state(),
                "outputs": self._scaling[1].state(),
            }

    @classmethod
    def from_state(cls, state: State) -> Self:
        net = cls(state["sizes"], alpha=state["alpha"])
        weights, context = np.array(state["weights"], np.float64), np.array(state["context"], np.float32)
        net._scaling = Scaling(**state["inputs"]), Scaling(**state["outputs"])
        shapes = [part.shape for part in (net._scaling[0].scale, context, net._scaling[1].scale, weights)]
        if shapes != [(count,) for count in (*net.sizes, net.shape.weight_count)]:
            raise InputError(f"its arrays do not fit {net}")
        if not (np.abs(weights).max() < LARGEST and np.abs(context).max() < 2):
            raise InputError("its weights or context are out of range")
        net._core.set_weights(weights)
        net._resume(context)
        return net
