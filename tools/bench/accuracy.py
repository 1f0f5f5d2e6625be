"""Benchmark how exactly large networks fit, and how near fixed point stays to floating point."""

from collections.abc import Callable
from itertools import product

import numpy as np

from nnedge import MLP
from nnedge.records import Array

Function = Callable[[Array], Array]  # of inputs from 0 to 1
ACTIVATIONS = "sigmoid", "tanh", "relu", "gaussian"
STEEP: list[tuple[int, Function]] = [
    (1, lambda x: np.sin(20 * x)),
    (2, lambda x: np.sin(9 * x[:, :1]) * np.cos(7 * x[:, 1:])),
    (2, lambda x: 1 / (1 + 80 * ((x - 0.5) ** 2).sum(axis=1, keepdims=True))),
    (3, lambda x: np.tanh(25 * (x[:, :1] + x[:, 1:2] - 1)) + 0.3 * x[:, 2:]),
    (8, lambda x: np.sin(2 * (x - 0.5) @ np.random.default_rng(0).normal(size=(8, 2)))),
    (16, lambda x: np.sin(np.pi * x[:, :2] * x[:, 1:3]) + 2 * (x[:, 3:5] - 0.5) ** 2),
]


def curved(outputs: int) -> Function:
    return lambda x: np.sin(3 * x[:, :1] * x[:, 1 : outputs + 1]) + x[:, -1:]


def fitted(net: MLP, function: Function, rows: int, noise: float) -> tuple[float, float]:
    """On fresh rows: the RMSE over the deviation, and the worst of fixed less float over the span."""
    random = np.random.default_rng(net.seed)
    x, fresh = random.random((rows, net.inputs)), random.random((20_000, net.inputs))
    y = function(x)
    net.fit(x, random.normal(y, noise * y.std(axis=0)), iterations=150)
    error = np.sqrt(np.mean((net.predict(fresh) - function(fresh)) ** 2, axis=0)) / y.std(axis=0)
    beyond = 1.1 * fresh - 0.05
    distance = abs(net.quantize().predict(beyond) - net.predict(beyond)) / np.ptp(y, axis=0)
    return float(error.max()), float(distance.max())


def main() -> None:
    shapes = [6, 12, 12, 1], [16, 32, 32, 2], [32, 128, 128, 4]
    print("RMSE on fresh rows after 2,000 clean ones, and after 2,000 with 20% noise")
    for sizes in shapes:
        errors = [fitted(MLP(sizes), curved(sizes[-1]), 2000, noise)[0] for noise in (0, 0.2)]
        print(f"  {MLP(sizes).shape!s:14}", *(f"{error:8.2%}" for error in errors))
    print("Fixed less float, at worst, of the span:", ", ".join(ACTIVATIONS))
    for sizes in shapes:
        distances = [fitted(MLP(sizes, name), curved(sizes[-1]), 500, 0.05)[1] for name in ACTIVATIONS]
        print(f"  {MLP(sizes).shape!s:14}", *(f"{distance:8.3%}" for distance in distances))
    distances = []
    for seed, case in enumerate(product(STEEP, ([16], [12, 12]), ACTIVATIONS, (0.0, 0.02))):
        (inputs, function), hidden, name, noise = case
        outputs = function(np.zeros((1, inputs))).shape[1]
        distances.append(fitted(MLP([inputs, *hidden, outputs], name, seed), function, 500, noise)[1])
    over = sum(distance > 1e-3 for distance in distances)
    print(f"  Steep networks over 0.1%: {over} of {len(distances)}; the worst reaches {max(distances):.3%}")


if __name__ == "__main__":
    main()
