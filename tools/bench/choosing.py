"""Benchmark each kind of network's accuracy on small problems: the worst of five seeds."""

from typing import Any

import numpy as np

from nnedge import MLP, RBF, Adaline, Elman, Hopfield
from nnedge.records import Array

SEEDS = range(5)


def rmse(found: Any, wanted: Array) -> float:
    return float(np.sqrt(np.mean((found - wanted) ** 2)))


def wave(x: Array) -> Array:
    """It ignores any inputs past the second."""
    return np.sin(3 * x[:, :1]) * np.cos(2 * x[:, 1:2])


def lag(rows: int, seed: int, pole: float = 0.9) -> tuple[Array, Array]:
    """Steps into a tanh and then a first-order lag."""
    u, y = np.random.default_rng(seed).uniform(-2, 2, (rows // 10, 1)).repeat(10, axis=0), np.zeros((rows, 1))
    for k in range(1, rows):
        y[k] = pole * y[k - 1] + (1 - pole) * np.tanh(u[k - 1])
    return u, y


def static(kind: Any, hidden: list[int], seed: int) -> list[float]:
    random = np.random.default_rng(seed)
    x, fresh = random.uniform(-1, 1, (2, 1000, 6))
    idle = rmse(kind([6, *hidden, 1], seed=seed).fit(x, wave(x)).predict(fresh), wave(fresh))
    x, fresh = x[:, :2], fresh[:, :2]
    net = kind([2, *hidden, 1], seed=seed).fit(x, wave(x))
    here, elsewhere = fresh[fresh[:, 0] > 0.5], fresh[fresh[:, 0] < 0]
    fitted, before = (rmse(net.predict(rows), wave(rows)) for rows in (fresh, elsewhere))
    shifted = random.uniform([0.5, -1], 1, (1000, 2))
    net.partial_fit(shifted, wave(shifted) + 0.5)
    change = 100 * abs(rmse(net.predict(elsewhere), wave(elsewhere)) / before - 1)
    return [fitted, idle, rmse(net.predict(here), wave(here) + 0.5), change]


def dynamic(alpha: float, pole: float, noise: float, seed: int) -> float:
    (u, y), (fresh, wanted) = lag(2000, seed, pole), lag(1000, 100 + seed, pole)
    net = Elman([1, 8, 1], seed, alpha=alpha).fit(u, np.random.default_rng(seed).normal(y, noise * y.std()))
    return rmse(net.predict(fresh), wanted) / float(wanted.std())


def recalled(count: int, seed: int) -> float:
    random = np.random.default_rng(seed)
    patterns = np.tile(random.choice([-1, 1], (count, 100)), (20, 1))
    noisy = np.where(random.random(patterns.shape).argsort(axis=1) < 10, -patterns, patterns)
    return float((Hopfield(100).store(patterns).recall(noisy) == patterns).all(axis=1).mean())


def main() -> None:
    print("sin(3x)·cos(2y): RMSE, with 4 idle inputs, after a shift of 0.5 at x > 0.5, change at x < 0 in %")
    for kind, hidden in (MLP, [20]), (RBF, [40]), (Adaline, []):
        worst = np.max([static(kind, hidden, seed) for seed in SEEDS], axis=0)
        print(f"  {kind.__name__:8}", *(f"{figure:10.3g}" for figure in worst))
    print("Elman 1-8-1 on a lag, running free: poles of 0.9 and 0.98, then 0.9 with 10% noise")
    for alpha in 0.0, 0.6:
        cases = (0.9, 0.0), (0.98, 0.0), (0.9, 0.1)
        print(f"  alpha {alpha}", *(f"{max(dynamic(alpha, *c, s) for s in SEEDS):9.2%}" for c in cases))
    print("Hopfield of 100 units: patterns recalled exactly from 10% noise")
    for count in 7, 20, 30, 40, 50:
        print(f"  {count:2} stored {min(recalled(count, seed) for seed in SEEDS):9.1%}")


if __name__ == "__main__":
    main()
