"""The multilayer perceptron in fixed point."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nnedge.archive import State
from nnedge.errors import InputError
from nnedge.networks import formats
from nnedge.networks.arrays import Floats, as_rows, checked_count, finite
from nnedge.networks.backprop import MOMENTUM, Backprop
from nnedge.networks.fixed_core import FixedCore, Words, weight_bits
from nnedge.networks.float_core import FloatCore
from nnedge.networks.network import Network, Scaling
from nnedge.records import Array


class FixedMLP(Network[FixedCore]):
    """What `MLP.quantize` gives. Between its input and output words, all arithmetic is on integers."""

    word_scaling: tuple[Scaling, Scaling]  # between engineering units and words: the inputs', the outputs'

    def __init__(self, words: Words, scaling: tuple[Scaling, Scaling], seed: int = 0) -> None:
        super().__init__(FixedCore(words), seed)
        self.scaling = scaling

    @property
    def words(self) -> Words:
        """A copy of the whole network as csrc/core/nn_fixed.h reads it."""
        with self._core.lock:
            return self._core.words.copy()

    @property
    def weights(self) -> Array:
        """The numbers that the weights' words stand for, as `MLP.weights` gives them."""
        with (core := self._core).lock:
            return np.asarray(
                core.weights / np.exp2(weight_bits(core.shape, core.product_bits, core.signal_bits))
            )

    def encode(self, x: ArrayLike) -> Words:
        """The input words for one row or a batch. A value past the format's range saturates."""
        return _to_words(finite(as_rows(x, self.inputs)), self.word_scaling[0])

    def predict_words(self, x: Words) -> Words:
        if not (isinstance(x, np.ndarray) and x.dtype == np.int16 and x.shape[-1:] == (self.inputs,)):
            raise InputError(f"x must be an int16 array of rows of {self.inputs} words")
        with self._core.lock:
            return self._core.predict(x.copy())

    def jacobian(self, x: ArrayLike) -> Array:
        """That of the floating-point network with the same weights, as a staircase has no useful slope."""
        self.shape.require_derivatives()
        return self._floating().linearise(as_rows(x, self.inputs), by_weights=False)[1]

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        resume: bool = False,
        goal: float = 0.0,
        iterations: int | None = None,
        rate: float | None = None,
        momentum: float = MOMENTUM,
    ) -> Self:
        """Backpropagation in integers. The arguments are those of `MLP.fit`."""
        backprop, iterations = Backprop(self.shape, rate, momentum), checked_count(iterations, "iterations")
        start = self if self._resumes(resume, goal) else self._untrained(*self._checked(x, y))
        draft, rows, targets = start._draft(x, y, resume=True)
        return self._adopt(draft, backprop.train(draft._core, rows, targets, goal, iterations, self.seed))

    def partial_fit(
        self, x: ArrayLike, y: ArrayLike, *, rate: float | None = None, momentum: float = MOMENTUM
    ) -> Self:
        """One step of backpropagation with momentum for each row, in order."""
        backprop = Backprop(self.shape, rate, momentum)
        with self._core.lock:
            rows, targets = self._online_rows(x, y)
            if rate is None:
                values = rows / 2 ** self._core.signal_bits[0]
                backprop.limit_rate(self._floating(), values.astype(np.float32))
            backprop.step(self._core, rows, targets)
        return self

    def state(self) -> State:
        with self._core.lock:
            learning: State = {"residues": self._core.residues.copy(), "velocity": self._core.velocity.copy()}
            begun = {name: values for name, values in learning.items() if np.any(values)}
            return {"kind": "fixed-mlp", "words": self.words, **self._scaling_state(), **begun}

    @classmethod
    def from_state(cls, state: State) -> Self:
        net = cls(state["words"].astype(np.int16, casting="equiv").ravel(), cls._scaling_from(state))
        net._core.residues[:], net._core.velocity[:] = state.get("residues", 0), state.get("velocity", 0)
        return net

    def _floating(self) -> FloatCore:
        with self._core.lock:
            core = FloatCore(self.shape)
            core.set_weights(self.weights)
            core.set_scaling(*self._scaling)
        return core

    def _untrained(self, x: Floats, y: Floats) -> Self:
        """What `MLP.fit` would start from on these rows, quantized."""
        inputs, outputs = scaling = self._spanning(x, y)
        weights = self.shape.start_for(inputs.to_network(x), outputs.to_network(y), self.seed)
        words = formats.quantize(self.shape, self.shape.split(weights), formats.usual_reach(self.inputs))
        return type(self)(words, scaling, self.seed)

    def _rescale(self, inputs: Scaling, outputs: Scaling) -> None:
        super()._rescale(inputs, outputs)
        first, *_, last = self._core.signal_bits
        self.word_scaling = (
            Scaling(inputs.offset, inputs.scale / 2**first),
            Scaling(outputs.offset, outputs.scale / 2**last),
        )

    def _for_core(self, x: Floats, y: Floats) -> tuple[Words, Words]:
        return _to_words(x, self.word_scaling[0]), _to_words(y, self.word_scaling[1])

    def _forward(self, x: Floats, y: Floats) -> None:
        inputs, outputs = self.word_scaling
        y[...] = outputs.from_network(self._core.predict(_to_words(finite(x), inputs)))


@np.errstate(over="ignore")
def _to_words(rows: Floats, scaling: Scaling) -> Words:
    words = np.floor(scaling.to_network(rows) + 0.5)
    return np.minimum(np.maximum(words, -32768.0), 32767.0).astype(np.int16)
