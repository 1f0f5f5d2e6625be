"""The kernel's mathematics in plain NumPy, in double precision, and what else these tests share."""

import os
from unittest import mock

import numpy as np
import pytest

from nnedge.kernel import widths

every_width = pytest.mark.parametrize("width", widths())

FUNCTIONS = {
    "linear": lambda s: s,
    "sigmoid": lambda s: 1 / (1 + np.exp(-s)),
    "tanh": np.tanh,
    "symmetric": lambda s: (1 - np.exp(-s)) / (1 + np.exp(-s)),
    "relu": lambda s: np.maximum(s, 0),
    "saturation": lambda s: np.clip(s, -1, 1),
    "gaussian": lambda s: np.exp(-s * s),
    "step": lambda s: np.where(s >= 0, 1.0, 0.0),
    "sign": lambda s: np.where(s >= 0, 1.0, -1.0),
}
SMOOTH = ["linear", "sigmoid", "tanh", "symmetric", "gaussian"]


def on_width(width):
    """Networks made within this context use those vector instructions."""
    return mock.patch.dict(os.environ, NNEDGE_WIDTH=width)


def forward(shape, weights, x):
    signal = x
    for number, (matrix, activation) in enumerate(zip(shape.split(weights), shape.activations, strict=True)):
        if shape.linear_path and number == len(shape.activations) - 1:
            signal = np.concatenate([signal, x], axis=-1)
        total = signal @ matrix[:-1] + matrix[-1]
        signal = FUNCTIONS[activation.name](activation.slope * (total - activation.centre))
    return signal


def predict(net, x, weights=None):
    inputs, outputs = net.scaling
    weights = net.weights if weights is None else weights
    return forward(net.shape, weights, (x - inputs.offset) / inputs.scale) * outputs.scale + outputs.offset


def differences(function, at, step=1e-6):
    """The Jacobian by central finite differences."""
    columns = []
    for index in range(len(at)):
        nudge = np.zeros(len(at))
        nudge[index] = step
        columns.append((function(at + nudge) - function(at - nudge)) / (2 * step))
    return np.stack(columns, axis=-1)


def rebar(rows, seed):
    """The inverse problem of the paper's line: (t, Tw, Φ, Tf, C, Ts) and the water flow."""
    random = np.random.default_rng(seed)
    x = random.uniform([0.8, 15, 16, 950, 0.17, 520], [1.6, 35, 28, 1100, 0.25, 720], (rows, 6))
    return x, ((x @ [-156.8, -4.6, 29.3, 0.21, 50, -1] + 850) / 4.1)[:, None]


def lag(rows, seed, pole=0.9):
    """A first-order lag behind a tanh, in units far from the network's."""
    u, y = np.random.default_rng(seed).uniform(-2, 2, rows // 10).repeat(10), np.zeros(rows)
    for k in range(1, rows):
        y[k] = pole * y[k - 1] + (1 - pole) * np.tanh(u[k - 1])
    return 50 + 25 * u[:, None], 600 + 80 * y[:, None]


def free_run_error(net, x, y):
    return np.sqrt(np.mean((net.reset().predict(x) - y) ** 2)) / y.std()
