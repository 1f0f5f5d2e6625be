"""Choosing fixed-point formats for a network, and rounding its weights to them."""

import math
from dataclasses import replace

import numpy as np

from nnedge.errors import InputError
from nnedge.kernel import lib, pointer
from nnedge.networks.fixed_core import Words, weight_bits
from nnedge.networks.float_core import FloatCore
from nnedge.networks.shape import Activation, Shape
from nnedge.records import Array

LARGEST = 32767
INPUT_HEADROOM = 3.0  # times the largest training input, which is measured from the middle of the range
SIGNAL_HEADROOM = 1.5  # for the outputs of linear and ReLU units
WEIGHT_HEADROOM = 1.25
PROBES = 1024
MAX_COMPENSATED = 1000  # weights; the cost is the cube of this


def quantize(shape: Shape, matrices: list[Array], reach: Array) -> Words:
    """The words of nn_fixed.h. `reach` holds each input's least and greatest value, in network units."""
    inputs = signals = _probes(reach)
    signal_bits, product_bits = [_bits(INPUT_HEADROOM * np.abs(reach).max())], []
    for matrix, activation, width in zip(matrices, shape.activations, shape.sizes, strict=False):
        growth = 8 / math.sqrt(width)  # what a weight may come to by learning, however small it starts
        largest = WEIGHT_HEADROOM * np.abs(matrix).max(axis=1)
        bits = signal_bits[-1] + _bits(max(*largest[:width], largest[-1], growth))
        if len(path := largest[width:-1]):
            bits = min(bits, signal_bits[0] + _bits(max(*path, 2)))
            signals = np.hstack([signals, inputs])
        product_bits.append(bits)
        signals = _outputs(matrix, activation, signals)
        signal_bits.append(
            15 if activation.bounds else _bits(SIGNAL_HEADROOM * max(np.abs(signals).max(), 2))
        )

    steps = np.exp2(-weight_bits(shape, product_bits, signal_bits))
    weights = _rounded(shape, np.concatenate(matrices, axis=None), steps, inputs)
    header = [lib.NN_FIXED_VERSION, shape.sizes[0], signal_bits[0], len(matrices), shape.linear_path]
    layers = np.column_stack(
        [shape.sizes[1:], [a.code for a in shape.activations], product_bits, signal_bits[1:]]
    )
    return np.concatenate([header, layers.ravel(), weights]).astype(np.int16)


def _bits(largest: float) -> int:
    """The most fraction bits with which a word still holds `largest`."""
    if not largest <= LARGEST:
        raise InputError(
            f"16 bits cannot hold this network's {largest:.3g}: scale its data with fit or scale_to"
        )
    return min(math.floor(math.log2(LARGEST / largest)), 15)


def _probes(reach: Array) -> Array:
    """Rows all over the training range, half of them in its corners."""
    shares = np.random.default_rng(0).random((PROBES, reach.shape[1]))
    shares[::2] = shares[::2].round()
    return np.asarray(reach[0] + shares * (reach[1] - reach[0]))


def _outputs(matrix: Array, activation: Activation, signals: Array) -> Array:
    layer = FloatCore(Shape((len(matrix) - 1, matrix.shape[1]), (Activation(activation.name),), False))
    layer.set_weights(matrix.ravel())
    outputs = np.empty((len(signals), matrix.shape[1]))
    layer.predict(signals, outputs)
    return outputs


def _rounded(shape: Shape, weights: Array, steps: Array, probes: Array) -> Array:
    """Round the weights one by one, each time moving the rest so that the outputs change least.

    This is Babai's nearest plane. It matters to small networks, whose large weights cancel each other.
    """
    words = weights / steps
    if len(words) > MAX_COMPENSATED:
        return np.rint(words)
    core = FloatCore(replace(shape, activations=tuple(Activation(a.name) for a in shape.activations)))
    core.set_weights(weights)
    targets = np.zeros((len(probes), shape.sizes[-1]), np.float32)
    curvature = core.normal_equations(probes.astype(np.float32), targets, np.ones(shape.sizes[-1]))[0]
    curvature = np.triu(curvature) * np.outer(steps, steps)
    factor = curvature + np.diag(1e-4 * (curvature.diagonal() + curvature.diagonal().mean()))
    if not lib.nn_cholesky(pointer(factor), len(words)):  # no weight has a derivative
        return np.rint(words)
    rounded, errors = np.empty(len(words)), np.zeros(len(words))
    for i in reversed(range(len(words))):
        rounded[i] = min(max(round(words[i] - factor[i] @ errors / factor[i, i]), -LARGEST), LARGEST)
        errors[i] = rounded[i] - words[i]
    return rounded
