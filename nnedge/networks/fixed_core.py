"""The C structs of a fixed-point MLP and their memory. Callers that share one hold its lock."""

import threading
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nnedge.errors import InputError
from nnedge.kernel import NULL, Struct, aligned, chosen_width, lib, new, pointer
from nnedge.networks.shape import ACTIVATIONS, Shape
from nnedge.records import Array

Words = NDArray[np.int16]


class FixedCore:
    """Reads the array of words that csrc/core/nn_fixed.h describes."""

    def __init__(self, words: Words) -> None:
        self.lock = threading.RLock()
        self.words = np.array(words, np.int16)
        self.net = Struct("nn_fixed")
        net = self.net.c
        if not lib.nn_fixed_open(net, pointer(self.words), self.words.size):
            raise InputError("the words are not a fixed-point network that this release reads")
        layers = self.words[lib.NN_FIXED_HEADER : -net.weight_count].reshape(net.depth, -1).T.tolist()
        units, codes, self.product_bits, output_bits = layers
        self.signal_bits: list[int] = [net.input_bits, *output_bits]
        self.shape = Shape.of(
            [net.inputs, *units], [ACTIVATIONS[code] for code in codes], "linear", net.linear_path
        )
        self.weights = self.words[-net.weight_count :]
        self.residues, self.velocity = (
            np.zeros(net.weight_count, np.int16),
            np.zeros(net.weight_count, np.int32),
        )
        self._learner = Struct("nn_fixed_learner", weights=self.weights, residues=self.residues)
        self._learner.set(velocity=self.velocity, deltas=np.zeros(net.signal_count, np.int32))
        self._packed = Struct("nn_packed", net=self.net, layers=new("nn_packed_layer[]", net.depth))
        self._packed.set(kernels=chosen_width())
        self.c = self._packed.c
        lib.nn_packed_plan(self.c)
        self._packed.set(packed=aligned(self.c.packed_count, np.int32))
        lib.nn_packed_refresh(self.c)
        self.signals = pointer(aligned(self.c.signal_count, np.int16))

    def copy(self) -> Self:
        twin = type(self)(self.words)
        twin.residues[:], twin.velocity[:] = self.residues, self.velocity
        return twin

    def get_weights(self) -> Words:
        return np.stack([self.weights, self.residues])

    def set_weights(self, flat: Words) -> None:
        self.weights[:], self.residues[:] = flat
        lib.nn_packed_refresh(self.c)

    def predict(self, x: Words) -> Words:
        y = np.empty((*x.shape[:-1], self.shape.sizes[-1]), np.int16)
        lib.nn_packed_predict(self.c, pointer(x), pointer(y), x.size // x.shape[-1], self.signals)
        return y

    def errors(self, x: Words, y: Words) -> Array:
        """Each output's sum of squared errors, in network units, as is the result of `learn`."""
        return np.asarray(
            ((y.astype(float) - self.predict(x)) ** 2).sum(axis=0) / 4.0 ** self.signal_bits[-1]
        )

    def learn(self, x: Words, y: Words, order: NDArray[Any] | None, rate: float, momentum: float) -> float:
        one = lib.NN_FIXED_ONE
        self._learner.set(rate=max(round(rate * one), 1), momentum=min(round(momentum * one), one - 1))
        rows, count = (NULL, len(x)) if order is None else (pointer(order), len(order))
        squares = lib.nn_packed_learn(
            self.c, self._learner.c, pointer(x), pointer(y), rows, count, self.signals
        )
        return float(squares / 4.0 ** self.signal_bits[-1])


def weight_bits(shape: Shape, product_bits: list[int], signal_bits: list[int]) -> NDArray[np.int64]:
    """The fraction bits of each flat weight."""
    bits = np.empty(shape.weight_count, np.int64)
    for number, matrix in enumerate(shape.split(bits)):
        matrix[:] = product_bits[number] - signal_bits[number]
        matrix[shape.sizes[number] : -1] = product_bits[number] - signal_bits[0]
    return bits
