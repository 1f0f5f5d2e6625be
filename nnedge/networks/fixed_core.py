"""The C structs of a fixed-point MLP, and their memory. Callers check arguments and hold the lock."""

import threading
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nnedge.errors import InputError
from nnedge.kernel import Struct, aligned, chosen_width, lib, new, pointer
from nnedge.networks.arrays import Rows
from nnedge.networks.shape import ACTIVATIONS, Shape
from nnedge.records import Array

Words = NDArray[np.int16]


class FixedCore:
    """Reads the array of words that csrc/core/nn_fixed.h describes."""

    def __init__(self, words: Words) -> None:
        self.lock = threading.RLock()
        self._open(words)

    def _open(self, words: Words) -> None:
        self.words, opened = np.array(words, np.int16), Struct("nn_fixed")
        net = opened.c
        if not lib.nn_fixed_open(net, pointer(self.words), self.words.size):
            raise InputError("the words are not a fixed-point network that this release reads")
        layers = self.words[lib.NN_FIXED_HEADER : -net.weight_count].reshape(net.depth, -1)
        units, codes, self.product_bits, output_bits = layers.T.tolist()
        self.signal_bits: list[int] = [net.input_bits, *output_bits]
        activations = [ACTIVATIONS[code] for code in codes]
        self.shape = Shape.of([net.inputs, *units], activations, linear_path=net.linear_path)

        self.weights = self.words[-net.weight_count :]
        self.residues, self.velocity = np.zeros_like(self.weights), np.zeros_like(self.weights, np.int32)
        self._learner = Struct("nn_fixed_learner", weights=self.weights, residues=self.residues)
        self._learner.set(velocity=self.velocity, deltas=np.zeros(net.signal_count, np.int32))

        layout = new("nn_packed_layer[]", net.depth)
        self._packed = Struct("nn_packed", net=opened, layers=layout, kernels=chosen_width())
        self.c = self._packed.c
        lib.nn_packed_plan(self.c)
        self._packed.set(packed=aligned(self.c.packed_count, np.int32))
        lib.nn_packed_refresh(self.c)
        self.work = pointer(aligned(self.c.signal_count, np.int16))

    def copy(self) -> Self:
        twin = type(self)(self.words)
        twin.residues[:], twin.velocity[:] = self.residues, self.velocity
        return twin

    def take(self, other: Self) -> None:
        self._open(other.words)
        self.residues[:], self.velocity[:] = other.residues, other.velocity

    def snapshot(self) -> Rows:
        return np.array([self.weights, self.residues])

    def restore(self, snapshot: Rows) -> None:
        """Go back to those weights, with no momentum."""
        (self.weights[:], self.residues[:]), self.velocity[:] = snapshot, 0
        lib.nn_packed_refresh(self.c)

    def predict(self, x: Words) -> Words:
        y = np.empty((*x.shape[:-1], self.shape.sizes[-1]), np.int16)
        lib.nn_packed_predict(self.c, pointer(x), pointer(y), x.size // x.shape[-1], self.work)
        return y

    def errors(self, x: Words, y: Words) -> Array:
        """Each output's sum of squared errors, in network units, as is the result of `learn`."""
        residuals = (y.astype(float) - self.predict(x)) / 2 ** self.signal_bits[-1]
        return np.asarray((residuals**2).sum(axis=0))

    def learn(self, x: Words, y: Words, order: Rows | None, rate: float, momentum: float) -> float:
        one = lib.NN_FIXED_ONE
        self._learner.set(rate=max(round(rate * one), 1), momentum=min(round(momentum * one), one - 1))
        samples = pointer(x), pointer(y), pointer(order), len(x)
        squares = lib.nn_packed_learn(self.c, self._learner.c, *samples, self.work)
        return float(squares / 4 ** self.signal_bits[-1])


def weight_bits(shape: Shape, product_bits: list[int], signal_bits: list[int]) -> NDArray[np.int64]:
    """The fraction bits of each flat weight."""
    bits = np.empty(shape.weight_count, np.int64)
    for number, matrix in enumerate(shape.split(bits)):
        matrix[:] = product_bits[number] - signal_bits[number]
        matrix[shape.sizes[number] : -1] = product_bits[number] - signal_bits[0]
    return bits
