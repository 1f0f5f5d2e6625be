"""The multilayer perceptron in fixed point."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.networks import backprop
from nnedge.networks.feedforward import Feedforward
from nnedge.networks.fixed_core import FixedCore, Words, weight_bits
from nnedge.networks.mlp import MLP
from nnedge.networks.network import Floats, Scaling, as_rows, require_finite
from nnedge.records import Array


class FixedMLP(Feedforward[FixedCore]):
    """What `MLP.quantize` gives. Between its input and output words, all arithmetic is on integers."""

    def __init__(self, words: Words, scaling: tuple[Scaling, Scaling], seed: int = 0) -> None:
        super().__init__(FixedCore(words), seed)
        self.scaling = scaling

    @property
    def words(self) -> Words:
        """A copy of the whole network as csrc/core/nn_fixed.h reads it."""
        with self._lock:
            return self._core.words.copy()

    @property
    def word_scaling(self) -> tuple[Scaling, Scaling]:
        """Between engineering units and words, for the inputs and for the outputs."""
        (x, y), bits = self._scaling, self._core.signal_bits
        return Scaling(x.offset, x.scale / 2 ** bits[0]), Scaling(y.offset, y.scale / 2 ** bits[-1])

    def encode(self, x: ArrayLike) -> Words:
        """The input words for one row or a batch. A value past the format's range saturates."""
        rows = as_rows(x, self.inputs, "x")
        require_finite(rows, "x")
        return self._to_words(rows, 0)

    def predict_words(self, x: Words) -> Words:
        if not (isinstance(x, np.ndarray) and x.dtype == np.int16 and x.shape[-1:] == (self.inputs,)):
            raise InputError(f"x must be an int16 array of rows of {self.inputs} words")
        with self._lock:
            return self._core.predict(x.copy())

    def jacobian(self, x: ArrayLike) -> Array:
        """That of the floating-point network with the same weights, as a staircase has no useful slope."""
        return self.to_float().jacobian(x)

    def to_float(self) -> MLP:
        core = self._core
        net = MLP(self.shape.sizes, self.shape.activations, self.seed, linear_path=self.shape.linear_path)
        with self._lock:
            net.weights = core.weights * 2.0 ** -weight_bits(self.shape, core.product_bits, core.signal_bits)
            net.scaling = self._scaling
        return net

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        resume: bool = False,
        goal: float = 0.0,
        iterations: int | None = None,
        rate: float | None = None,
        momentum: float = backprop.MOMENTUM,
    ) -> Self:
        """Backpropagation in integers. The arguments are those of `MLP.fit`."""
        x, y = self._training_rows(x, y, iterations)
        if resume:
            draft = self.copy()
        else:
            start = MLP(
                self.shape.sizes, self.shape.activations, self.seed, linear_path=self.shape.linear_path
            )
            start._start(x, y)
            draft = start.quantize()  # type: ignore[assignment]
        report = backprop.train(
            draft._core, *draft._samples(x, y), goal, iterations, rate, momentum, self.seed
        )
        with self._lock:
            draft._core.lock = self._core.lock
            self._core, self.scaling, self.last_fit = draft._core, draft.scaling, report
        return self

    def _to_words(self, rows: Floats, side: int) -> Words:
        with np.errstate(over="ignore"):
            words = self._scaling[side].to_network(rows) * 2.0 ** self._core.signal_bits[-side]
        return np.floor(np.clip(words, -32768, 32767) + 0.5).astype(np.int16)

    def _samples(self, x: Floats, y: Floats) -> tuple[Words, Words]:
        return self._to_words(x, 0), self._to_words(y, 1)

    def _forward(self, x: Floats, y: Floats) -> None:
        require_finite(x, "x")
        words = self._core.predict(self._to_words(x, 0))
        y[...] = self._scaling[1].from_network(words * 2.0 ** -self._core.signal_bits[-1])

    def state(self) -> State:
        with self._lock:
            core = self._core
            learning = {"residues": core.residues.copy(), "velocity": core.velocity.copy()}
            begun = {name: values for name, values in learning.items() if values.any()}
            return {"kind": "fixed-mlp", "words": self.words, **self._scaling_state(), **begun}

    @classmethod
    def from_state(cls, state: State) -> Self:
        net = cls(state["words"].astype(np.int16, casting="equiv").ravel(), cls._scaling_from(state))
        net._core.residues[:], net._core.velocity[:] = state.get("residues", 0), state.get("velocity", 0)
        return net
