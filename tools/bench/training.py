"""Benchmark `fit` beside PyTorch and scikit-learn, the paper's offline training, and starting up."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from time import process_time
from timeit import Timer

import numpy as np

from examples import paper_experiment
from nnedge import MLP
from nnedge.records import Array
from tools.bench.kernel import TARGETS
from tools.bench.peers import peer
from tools.bench.timing import Burst, calls, compare, duration, race

SIZES = [6, 12, 12, 1]
GOAL = 1e-6  # with the flow scaled to 0..1, as in the paper
SEEDS = range(5)
PEAK_MEMORY = """
import numpy, nnedge
x = numpy.random.default_rng(0).random((20000, 32))
nnedge.MLP([32, 128, 128, 4]).fit(x, x[:, :4] * x[:, 4:8], iterations=10)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def main() -> None:
    _to_goal()
    _quantized()
    for rows in (1000, 10_000):
        x, y = paper_experiment.history(rows)
        seconds = race({"fit": _cpu(partial(MLP(SIZES).fit, x, y, iterations=50))}, 0)["fit"]
        print(f"fit, 50 steps on {rows:,} rows: {duration(seconds)}")
    kilobytes = int(
        subprocess.run([sys.executable, "-c", PEAK_MEMORY], capture_output=True, check=True).stdout
    )
    print(f"fit of 32-128-128-4 on 20,000 rows: {kilobytes / 1000:.0f} MB for the whole process")
    for arithmetic in ("float", "fixed"):
        seconds = race({"ours": _cpu(partial(paper_experiment.trained, arithmetic == "fixed"))}, 0, 1)["ours"]
        compare(f"the paper's 7,000 passes, {arithmetic}", seconds, "its 486", 8 * 60)
    commands = {
        "import nnedge": [sys.executable, "-c", "import nnedge"],
        "from nnedge import MLP": [sys.executable, "-c", "from nnedge import MLP"],
        "nnedge --help": [str(Path(sys.executable).with_name("nnedge")), "--help"],
    }
    runs = {
        name: calls(partial(subprocess.run, words, capture_output=True, check=True))
        for name, words in commands.items()
    }
    for name, seconds in race(runs, 2).items():
        print(f"{name}: {duration(seconds)}")


def _cpu(work: Callable[[], object]) -> Burst:
    """Work this long is timed by the processor's clock, which other programs disturb less."""
    return Timer(work, timer=process_time).timeit


def _to_goal() -> None:
    """The peers get inputs already scaled, and are told nothing but the same goal."""
    x, flows = paper_experiment.history(400)
    y = (flows - flows.min()) / np.ptp(flows)
    standard = (x - x.mean(axis=0)) / x.std(axis=0)
    times = []
    for seed in SEEDS:
        net = MLP(SIZES, seed=seed)
        contenders = {
            "ours": _cpu(partial(net.fit, x, y, goal=4 * GOAL)),  # network units span 2
            "PyTorch": _cpu(partial(_torch, standard, y, seed)),
            "scikit-learn": _cpu(partial(_scikit, standard, y, seed)),
        }
        times.append(race(contenders, 1, 2))
        assert np.mean((net.predict(x)[:, 0] - y) ** 2) <= GOAL
    ours = median(each["ours"] for each in times)
    for name in ("PyTorch", "scikit-learn"):
        compare("fit to an MSE of 1e-6, 400 rows", ours, name, median(each[name] for each in times), 15)


def _quantized() -> None:
    """On a curved function with noise, over fresh rows that pass the training range by 5% at each end."""
    random = np.random.default_rng(0)
    for sizes in TARGETS:
        x, fresh = random.random((500, sizes[0])), random.uniform(-0.05, 1.05, (20_000, sizes[0]))
        y = (
            np.sin(3 * x[:, :1] * x[:, 1 : sizes[-1] + 1])
            + x[:, -1:]
            + random.normal(0, 0.02, (500, sizes[-1]))
        )
        shares = {}
        for activation in ("sigmoid", "tanh", "relu", "gaussian"):
            net = MLP(sizes, activation).fit(x, y, iterations=150)
            shares[activation] = (
                abs(net.quantize().predict(fresh) - net.predict(fresh)) / np.ptp(y, axis=0)
            ).max()
        figures = ", ".join(f"{activation} {share:.3%}" for activation, share in shares.items())
        print(f"{net.shape} fixed less float, at worst, of the span: {figures}")


class _Reached(Exception):
    """Stops a peer's optimiser at the goal."""


def _torch(x: Array, y: Array, seed: int) -> None:
    torch = peer("torch")
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    layers = [part for sizes in pairwise(SIZES) for part in (torch.nn.Linear(*sizes), torch.nn.Sigmoid())]
    model = torch.nn.Sequential(*layers[:-1])
    inputs, targets = torch.tensor(x).float(), torch.tensor(y[:, None]).float()
    patient = {"max_iter": 5000, "tolerance_grad": 0, "tolerance_change": 0}
    optimiser = torch.optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe", **patient)

    def loss() -> object:
        optimiser.zero_grad()
        error = torch.nn.functional.mse_loss(model(inputs), targets)
        if error.item() <= GOAL:
            raise _Reached
        scaled = error / GOAL**0.5  # L-BFGS here ignores curvature below 1e-10, and would stall
        scaled.backward()
        return scaled

    with suppress(_Reached):
        optimiser.step(loss)
        raise RuntimeError("PyTorch did not reach the goal")


def _scikit(x: Array, y: Array, seed: int) -> None:
    regressor = peer("sklearn.neural_network").MLPRegressor
    model = regressor(
        hidden_layer_sizes=SIZES[1:-1],
        activation="logistic",
        solver="lbfgs",
        alpha=0,
        tol=0,
        max_iter=5000,
        random_state=seed,
    )
    loss_and_gradient = model._loss_grad_lbfgs

    def watched(*arguments: object) -> object:
        half_error, gradient = loss_and_gradient(*arguments)
        if 2 * half_error <= GOAL:
            raise _Reached
        return half_error / GOAL, gradient / GOAL  # or SciPy would stop short, at its own tolerance

    model._loss_grad_lbfgs = watched
    with suppress(_Reached):
        model.fit(x, y)
        raise RuntimeError("scikit-learn did not reach the goal")


if __name__ == "__main__":
    main()
