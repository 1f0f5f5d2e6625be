"""Choosing fixed-point formats for a network, and rounding its weights to them."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnedge.errors import InputError
from nnedge.kernel import lib, pointer
from nnedge.networks.fixed_core import FixedCore, Words, weight_bits
from nnedge.networks.float_core import FloatCore
from nnedge.networks.shape import Activation, Shape
from nnedge.records import Array

LARGEST = 32767
ACCURACY = 5e-4  # of the outputs' span, on the probes: half of what fresh rows may come to
PROBES = 1024
MAX_COMPENSATED = 1000  # weights; the cost is the cube of this


class _Headroom(NamedTuple):
    inputs: float  # times the largest training input, which is measured from the middle of the range
    signals: float  # for the outputs of linear and ReLU units
    weights: float
    growth: float  # over √inputs, what a weight may come to by learning, however small it starts


ROOMY, TIGHT = _Headroom(3, 1.5, 1.25, 8), _Headroom(1.9, 1.25, 1.05, 1)


def quantize(shape: Shape, matrices: list[Array], reach: Array) -> Words:
    """The words of nn_fixed.h. `reach` holds each input's least and greatest value, in network units.

    A steep network magnifies rounding, so it gives up some headroom for finer steps.
    """
    probes = _probes(reach)
    words, error = _attempt(shape, matrices, probes, ROOMY)
    low, high = shape.output_range
    if error > ACCURACY * (high - low):
        with suppress(InputError):  # levelling can take a weight past 16 bits
            finer, finer_error = _attempt(shape, _levelled(shape, matrices, 1.5 * probes), probes, TIGHT)
            if finer_error < error:
                return finer
    return words


def _levelled(shape: Shape, matrices: list[Array], signals: Array) -> list[Array]:
    """The same function, with each hidden ReLU unit stretched to fill the format that its layer shares."""
    matrices = [matrix.copy() for matrix in matrices]
    for matrix, after, activation in zip(matrices, matrices[1:], shape.activations, strict=False):
        signals = _outputs(matrix, activation, signals)
        if activation.name == "relu":
            needs = TIGHT.signals * signals.max(axis=0), TIGHT.weights * np.abs(matrix).max(axis=0)
            sizes = np.maximum(*needs) / 3.99 + 1e-9  # just within a power of two
            matrix /= sizes
            signals /= sizes
            after[: len(sizes)] *= sizes[:, None]
    return matrices


def _attempt(shape: Shape, matrices: list[Array], inputs: Array, room: _Headroom) -> tuple[Words, float]:
    """The words, and their worst distance from floating point on these inputs."""
    signals = inputs
    signal_bits, product_bits = [_bits(room.inputs * np.abs(inputs).max())], []
    for matrix, activation, width in zip(matrices, shape.activations, shape.sizes, strict=False):
        growth = room.growth / math.sqrt(width)
        largest = room.weights * np.abs(matrix).max(axis=1)
        bits = signal_bits[-1] + _bits(max(*largest[:width], largest[-1], growth))
        if len(path := largest[width:-1]):
            bits = min(bits, signal_bits[0] + _bits(max(*path, 2)))
            signals = np.hstack([signals, inputs])
        product_bits.append(bits)
        signals = _outputs(matrix, activation, signals)
        signal_bits.append(15 if activation.bounds else _bits(room.signals * max(np.abs(signals).max(), 2)))

    steps = np.exp2(-weight_bits(shape, product_bits, signal_bits))
    weights = _rounded(shape, np.concatenate(matrices, axis=None), steps, inputs)
    header = [lib.NN_FIXED_VERSION, shape.sizes[0], signal_bits[0], len(matrices), shape.linear_path]
    layers = np.column_stack(
        [shape.sizes[1:], [a.code for a in shape.activations], product_bits, signal_bits[1:]]
    )
    words = np.concatenate([header, layers.ravel(), weights]).astype(np.int16)
    outputs = FixedCore(words).predict(np.rint(inputs * 2.0 ** signal_bits[0]).astype(np.int16))
    return words, float(np.abs(outputs / 2.0 ** signal_bits[-1] - signals).max())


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
