"""Benchmark the networks beside the MLP against what a Python user would pick instead, on equal work."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nnedge import RBF, SOM, Adaline, Elman, Hopfield, Perceptron
from nnedge.records import Array
from tools.bench.choosing import lag, rmse, wave
from tools.bench.peers import peer
from tools.bench.timing import compare, long_calls, race

Work = Callable[[], object]
random = np.random.default_rng(0)


def versus(work: str, ours: Work, **peers: Work) -> None:
    """Against the fastest of the peers."""
    bursts = {name: long_calls(call) for name, call in {"ours": ours, **peers}.items()}
    seconds = race(bursts, 0.3, least_turns=2)
    fastest = min(peers, key=seconds.__getitem__)
    compare(work, seconds["ours"], fastest, seconds[fastest], target=2)


def rbf(inputs: int, units: int, rows: int) -> None:
    x, fresh = random.uniform(-1, 1, (2, rows, inputs))
    y, net, name = wave(x), RBF([inputs, units, 1]), f"RBF {inputs}-{units}-1"
    means = peer("sklearn.cluster").KMeans(units, n_init=1, random_state=0)
    ridge, gamma = peer("sklearn.linear_model").Ridge(1e-4), 2 / inputs
    gaussians = partial(peer("sklearn.metrics.pairwise").rbf_kernel, gamma=gamma)

    def fit() -> None:
        ridge.fit(gaussians(x, means.fit(x).cluster_centers_), y)

    def predict(at: Array) -> Any:
        return ridge.predict(gaussians(at, means.cluster_centers_)).reshape(-1, 1)

    versus(f"{name} fit, {rows:,} rows", lambda: net.fit(x, y), sklearn=fit)
    errors = rmse(net.predict(fresh), wave(fresh)), rmse(predict(fresh), wave(fresh))
    print("  error on fresh rows: {:.3g} against {:.3g}".format(*errors))
    scipy = peer("scipy.interpolate").RBFInterpolator(x[:units], y[:units], kernel="gaussian", epsilon=1)
    for what, at in ("one row", x[:1]), (f"{rows:,} rows", x):
        ours = partial(net.predict, at if len(at) > 1 else at[0])
        versus(f"{name} predict, {what}", ours, sklearn=partial(predict, at), SciPy=partial(scipy, at))


def elman(units: int) -> None:
    torch = peer("torch")
    torch.set_num_threads(1)
    (u, y), (fresh, wanted), name = lag(1000, 0), lag(1000, 1), f"Elman 1-{units}-1"
    net = Elman([1, units, 1])
    layers = torch.nn.ModuleList([torch.nn.RNN(1, units), torch.nn.Linear(units, 1)])
    inputs, targets, unseen = (torch.tensor(rows, dtype=torch.float32) for rows in (u, y, fresh))

    def run(rows: Any) -> Any:
        return layers[1](layers[0](rows)[0])

    def fit() -> None:
        """Adam on batches of windows, the quickest way to train it."""
        torch.manual_seed(0)
        for layer in layers:
            layer.reset_parameters()
        adam = torch.optim.Adam(layers.parameters(), 0.15 / units)
        for _ in range(400):
            windows = torch.arange(60)[:, None] + torch.randint(len(u) - 60, (16,))
            adam.zero_grad()
            (run(inputs[windows]) - targets[windows])[30:].square().mean().backward()
            adam.step()

    versus(f"{name} fit, 1,000 rows", lambda: net.fit(u, y), PyTorch=fit)
    with torch.inference_mode():
        errors = rmse(net.predict(fresh), wanted), rmse(run(unseen).numpy(), wanted)
        print("  error on fresh rows: {:.3g} against {:.3g}".format(*errors))
        for what, rows in ("one row", slice(1)), ("1,000 rows", slice(None)):
            versus(
                f"{name} predict, {what}", partial(net.predict, u[rows]), PyTorch=partial(run, inputs[rows])
            )


def som(inputs: int, side: int, rows: int) -> None:
    x, name = random.normal(size=(rows, inputs)), f"SOM {side}×{side} of {inputs}"
    ours, theirs = SOM([inputs, side, side]), None

    def fit() -> None:
        nonlocal theirs
        theirs = peer("minisom").MiniSom(side, side, inputs, sigma=side / 4, random_seed=0)
        theirs.train_random(x, max(rows, 50 * side * side))

    versus(f"{name} fit, {rows:,} rows", lambda: ours.fit(x), MiniSom=fit)
    assert theirs is not None
    distances = np.linalg.norm(x - ours.centres[ours.predict(x)], axis=1).mean(), theirs.quantization_error(x)
    print("  mean distance to a cell: {:.3g} against {:.3g}".format(*distances))
    versus(f"{name} predict, one row", lambda: ours.predict(x[0]), MiniSom=partial(theirs.winner, x[0]))
    versus(f"{name} predict, {rows:,} rows", lambda: ours.predict(x), MiniSom=partial(theirs.quantization, x))


def rules(inputs: int, rows: int) -> None:
    linear, x = peer("sklearn.linear_model"), random.normal(size=(rows, inputs))
    y = x @ random.normal(size=inputs) + random.normal(0, 0.1, rows)
    for net, batch, online, targets in (
        (Adaline([inputs, 1]), linear.LinearRegression(), linear.SGDRegressor(), y),
        (Perceptron([inputs, 1]), linear.Perceptron(), linear.Perceptron(), np.sign(y)),
    ):
        name = f"{type(net).__name__} {inputs}-1"
        versus(
            f"{name} fit, {rows:,} rows", partial(net.fit, x, targets), sklearn=partial(batch.fit, x, targets)
        )
        errors = rmse(net.predict(x)[:, 0], targets), rmse(batch.predict(x), targets)
        print("  error: {:.3g} against {:.3g}".format(*errors))
        step = partial(online.fit(x, targets).partial_fit, x[:1], targets[:1])
        versus(f"{name} partial_fit, one row", partial(net.partial_fit, x[0], targets[0]), sklearn=step)


def hopfield(units: int) -> None:
    patterns = random.choice([-1.0, 1.0], (units * 7 // 100, units))
    net, noisy = Hopfield(units).store(patterns), patterns[0] * np.where(np.arange(units) % 10, 1, -1)
    weights = net.weights

    def recall() -> None:
        """One unit at a time: only so does the energy never rise."""
        values = noisy.copy()
        fields = weights @ values
        while (pull := values * fields)[unit := pull.argmin()] < 0:
            values[unit] *= -1
            fields += 2 * values[unit] * weights[unit]

    versus(f"Hopfield {units} recall", lambda: net.recall(noisy), NumPy=recall)
    moves, optimize = units // 5, peer("scipy.optimize")
    a = random.normal(size=(2 * moves, moves))
    b = a @ random.normal(size=moves)
    quadratic, linear = a.T @ a, -a.T @ b

    def cost(v: Array) -> tuple[float, Array]:
        slope = quadratic @ v + linear
        return float(v @ (slope + linear)) / 2, slope

    versus(
        f"Hopfield minimise, {moves} bounded moves",
        lambda: Hopfield.minimise(quadratic, linear, -1, 1),
        BVLS=lambda: optimize.lsq_linear(a, b, (-1, 1), "bvls"),
        LBFGSB=lambda: optimize.minimize(cost, np.zeros(moves), jac=True, bounds=optimize.Bounds(-1, 1)),
    )


def main() -> None:
    rbf(2, 40, 2000)
    rbf(4, 200, 10_000)
    elman(8)
    elman(48)
    som(5, 6, 2000)
    som(20, 15, 10_000)
    rules(6, 1000)
    rules(50, 20_000)
    hopfield(100)
    hopfield(1000)


if __name__ == "__main__":
    main()
