"""Choosing fixed-point formats for a network, and rounding its weights to them."""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nnedge.errors import InputError
from nnedge.kernel import lib
from nnedge.networks.arrays import Singles
from nnedge.networks.cholesky import Cholesky
from nnedge.networks.fixed_core import FixedCore, Words, weight_bits
from nnedge.networks.float_core import FloatCore
from nnedge.networks.shape import Activation, Shape
from nnedge.records import Array

LARGEST_WORD = 32767
ACCURACY = 5e-4  # of the outputs' span, on the probes: half of what fresh rows may come to
PROBES, SETS = 1024, 8  # rows in a set of probes. One set guides an attempt, and all of them judge it
BEYOND = 0.05  # how far they pass each end of the training range, as a share of it
MAX_COMPENSATED = 2000  # weights; the cost is the cube of this


class _Headroom(NamedTuple):
    inputs: float  # times the largest probe, which is measured from the middle of the range
    signals: float  # for the outputs of linear and ReLU units
    weights: float
    growth: float  # over √inputs, what a weight may come to by learning, however small it starts


ROOMY, TIGHT = _Headroom(2.75, 1.4, 1.25, 8), _Headroom(1.75, 1.15, 1.05, 1)


def usual_reach(inputs: int) -> Array:
    """Each input's least value and below it its greatest, in network units, once it has been scaled."""
    return np.array([[-1.0], [1.0]]).repeat(inputs, axis=1)


def quantize(shape: Shape, matrices: list[Array], reach: Array) -> Words:
    """The words of nn_fixed.h. `matrices` are those of `MLP.matrices`, and `reach` is as in `usual_reach`.

    A steep network magnifies rounding, so it gives up some headroom for finer steps, and takes the best of
    several roundings.
    """
    shape = replace(shape, activations=tuple(Activation(a.name) for a in shape.activations))
    exact, (low, high) = FloatCore(shape), shape.output_range
    exact.set_weights(np.concatenate(matrices, axis=None))
    sets = [_probes(reach, seed) for seed in range(SETS)]
    best = _attempt(shape, matrices, sets[0], ROOMY)
    least = _distance(best, exact, sets)
    with suppress(InputError):  # stretching can take a weight past 16 bits
        for probes in sets:
            if least <= ACCURACY * (high - low):
                break
            words = _attempt(*_stretched(shape, matrices, 1.4 * probes), probes, TIGHT)
            if (distance := _distance(words, exact, sets)) < least:
                best, least = words, distance
    return best


def _probes(reach: Array, seed: int) -> Singles:
    """Rows all over the training range and a little beyond, a quarter of them in its corners."""
    shares = np.random.default_rng(seed).random((PROBES, reach.shape[1]))
    shares[::4] = shares[::4].round()
    return np.asarray(reach[0] + (shares * (1 + 2 * BEYOND) - BEYOND) * (reach[1] - reach[0]), np.float32)


def _distance(words: Words, exact: FloatCore, sets: list[Singles]) -> float:
    """The worst gap between fixed and floating point, in network units."""
    fixed = FixedCore(words)
    into, back = 2.0 ** fixed.signal_bits[0], 2.0 ** -fixed.signal_bits[-1]
    gaps = (fixed.predict(np.rint(x * into).astype(np.int16)) * back - exact.run(x) for x in sets)
    return max(float(np.abs(gap).max()) for gap in gaps)


def _stretched(shape: Shape, matrices: list[Array], signals: Singles) -> tuple[Shape, list[Array]]:
    """The same function, with each hidden unit stretched to fill the format that its layer shares."""
    matrices, activations = [matrix.copy() for matrix in matrices], list(shape.activations)
    for number, (matrix, after) in enumerate(pairwise(matrices)):
        units = matrix.shape[1]
        if activations[number].name == "sigmoid":  # it is (1 + symmetric) / 2, and leaves the sign bit idle
            activations[number] = Activation("symmetric")
            after[:units] /= 2
            after[-1] += after[:units].sum(axis=0)
        signals = _outputs(matrix, activations[number], signals)
        if activations[number].name == "relu":
            needs = TIGHT.signals * signals.max(axis=0), TIGHT.weights * np.abs(matrix).max(axis=0)
            sizes = np.maximum(*needs) / 3.99 + 1e-9  # just within a power of two
            matrix /= sizes
            signals /= sizes
            after[:units] *= sizes[:, None]
    return replace(shape, activations=tuple(activations)), matrices


def _attempt(shape: Shape, matrices: list[Array], inputs: Singles, room: _Headroom) -> Words:
    """Layer by layer, the finest formats that leave this room on these inputs."""
    signals = inputs
    signal_bits, product_bits = [_bits(room.inputs * np.abs(inputs).max())], []
    for matrix, activation, width in zip(matrices, shape.activations, shape.sizes, strict=False):
        growth = room.growth / math.sqrt(width)
        largest = room.weights * np.abs(matrix).max(axis=1)
        bits = min(signal_bits[-1] + _bits(max(*largest[:width], largest[-1], growth)), 30)
        if len(path := largest[width:-1]):
            bits = min(bits, signal_bits[0] + _bits(max(*path, 2)))
            signals = np.hstack([signals, inputs])
        product_bits.append(bits)
        signals = _outputs(matrix, activation, signals)
        signal_bits.append(15 if activation.bounds else _bits(room.signals * max(np.abs(signals).max(), 2)))

    steps = np.exp2(-weight_bits(shape, product_bits, signal_bits))
    weights = _rounded(shape, np.concatenate(matrices, axis=None), steps, inputs)
    header = [lib.NN_FIXED_VERSION, shape.sizes[0], signal_bits[0], len(matrices), shape.linear_path]
    codes = [activation.code for activation in shape.activations]
    layers = np.column_stack([shape.sizes[1:], codes, product_bits, signal_bits[1:]])
    return np.concatenate([header, layers.ravel(), weights]).astype(np.int16)


def _bits(largest: float) -> int:
    """The most fraction bits with which a word still holds `largest`."""
    if not largest <= LARGEST_WORD:
        raise InputError(f"16 bits cannot hold this network's {largest:.3g}: scale its data with scale_to")
    return math.floor(math.log2(LARGEST_WORD / largest))


def _outputs(matrix: Array, activation: Activation, signals: Singles) -> Singles:
    layer = FloatCore(Shape((len(matrix) - 1, matrix.shape[1]), (activation,), False))
    layer.set_weights(matrix.ravel())
    return layer.run(signals)


def _rounded(shape: Shape, weights: Array, steps: Array, probes: Singles) -> Array:
    """Round the weights one by one, each time moving the rest so that the outputs change least.

    This is Babai's nearest plane. It matters where large weights cancel each other.
    """
    words = weights / steps
    if len(words) > MAX_COMPENSATED:
        return np.rint(words)
    core, targets = FloatCore(shape), np.zeros((len(probes), shape.sizes[-1]), np.float32)
    core.set_weights(weights)
    system, emphasis = Cholesky(len(words)), np.ones(shape.sizes[-1])
    curvature = core.normal_equations(probes, targets, emphasis, system.space)[0]
    curvature *= steps
    curvature *= steps[:, None]
    if not system.factor(curvature, 1e-3 * (curvature.diagonal() + curvature.diagonal().mean())):
        return np.rint(words)  # no weight has a derivative
    errors = np.zeros(len(words))
    for i in reversed(range(len(words))):
        word = round(words[i] - system.upper[i] @ errors / system.upper[i, i])
        errors[i] = min(max(word, -LARGEST_WORD), LARGEST_WORD) - words[i]
    return np.rint(words + errors)
