"""Choosing fixed-point formats for a network, and rounding its weights to them."""

import math

import numpy as np

from nnedge.errors import InputError
from nnedge.kernel import lib
from nnedge.networks.fixed_core import Words, weight_bits
from nnedge.networks.float_core import FloatCore
from nnedge.networks.shape import Activation, Shape
from nnedge.records import Array

LARGEST = 32767
INPUT_HEADROOM = 3.0  # times the largest training input, which is measured from the middle of the range
HEADROOM = 2.0  # for sums and weights, which move as the network learns
PROBES = 512


def quantize(shape: Shape, matrices: list[Array], reach: Array) -> Words:
    """The words of nn_fixed.h. `reach` holds each input's least and greatest value, in network units."""
    inputs = signals = _probes(reach)
    signal_bits, product_bits = [_bits(INPUT_HEADROOM * max(np.abs(reach).max(), 1), 15)], []
    means = []
    for matrix, activation, width in zip(matrices, shape.activations, shape.sizes, strict=False):
        path = matrix[width:-1]
        if len(path):
            signals = np.hstack([signals, inputs])
        growth = 8 / math.sqrt(width)  # what a weight may come to, however small it starts
        own = max(np.abs(matrix[:width]).max(), np.abs(matrix[-1]).max(), growth)
        bits = signal_bits[-1] + _bits(HEADROOM * own, 15)
        if len(path):
            bits = min(bits, signal_bits[0] + _bits(HEADROOM * max(np.abs(path).max(), 1), 15))
        product_bits.append(bits)
        means.append(signals.mean(axis=0))
        signals = _outputs(matrix, activation, signals)
        signal_bits.append(15 if activation.bounds else _bits(HEADROOM * max(np.abs(signals).max(), 1.5), 15))

    steps = shape.split(2.0 ** -weight_bits(shape, product_bits, signal_bits))
    weights = [_rounded(*layer).ravel() for layer in zip(matrices, steps, means, strict=True)]
    header = [lib.NN_FIXED_VERSION, shape.sizes[0], signal_bits[0], len(matrices), shape.linear_path]
    layers = np.column_stack(
        [shape.sizes[1:], [a.code for a in shape.activations], product_bits, signal_bits[1:]]
    )
    return np.concatenate([header, layers.ravel(), *weights]).astype(np.int16)


def _bits(largest: float, most: int) -> int:
    """The most fraction bits with which a word still holds `largest`."""
    if not largest <= LARGEST:
        raise InputError(
            f"16 bits cannot hold this network's {largest:.3g}: scale its data with fit or scale_to"
        )
    return min(math.floor(math.log2(LARGEST / largest)), most)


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


def _rounded(matrix: Array, steps: Array, mean_input: Array) -> Array:
    """Each bias makes up for what rounding its unit's weights does to an average row."""
    words = np.rint(matrix / steps)
    words[-1] = np.rint((matrix[-1] + mean_input @ (matrix - words * steps)[:-1]) / steps[-1])
    return words
