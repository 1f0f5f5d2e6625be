"""Benchmark `fit` beside PyTorch and scikit-learn, the paper's offline training, and starting up."""

import subprocess
import sys
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from examples import paper_experiment
from nnedge import MLP
from nnedge.records import Array
from tools.bench.peers import peer
from tools.bench.timing import calls, compare, duration, long_calls, race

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
    for rows in (1000, 10_000):
        x, y = paper_experiment.history(rows)
        seconds = race({"fit": long_calls(partial(MLP(SIZES).fit, x, y, iterations=50))}, 0)["fit"]
        print(f"fit, 50 steps on {rows:,} rows: {duration(seconds)}")
    kilobytes = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY]))
    print(f"fit of 32-128-128-4 on 20,000 rows: {kilobytes / 1000:.0f} MB for the whole process")
    for arithmetic in ("float", "fixed"):
        seconds = long_calls(partial(paper_experiment.trained, arithmetic == "fixed"))(1)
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


def _to_goal() -> None:
    """The peers get inputs already scaled, and are told nothing but the same goal."""
    x, flows = paper_experiment.history(400)
    y = (flows - flows.min()) / np.ptp(flows)
    standard = (x - x.mean(axis=0)) / x.std(axis=0)
    times = []
    for seed in SEEDS:
        net = MLP(SIZES, seed=seed)
        contenders = {
            "ours": long_calls(partial(net.fit, x, y, goal=4 * GOAL)),  # network units span 2
            "PyTorch": long_calls(partial(_torch, standard, y, seed)),
            "scikit-learn": long_calls(partial(_scikit, standard, y, seed)),
        }
        times.append(race(contenders, 1, 2))
        assert np.mean((net.predict(x)[:, 0] - y) ** 2) <= GOAL
    ours = median(each["ours"] for each in times)
    for name in ("PyTorch", "scikit-learn"):
        compare("fit to an MSE of 1e-6, 400 rows", ours, name, median(each[name] for each in times), 15)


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
    patient = {"alpha": 0, "tol": 0, "max_iter": 5000}
    model = regressor(hidden_layer_sizes=SIZES[1:-1], activation="logistic", solver="lbfgs", **patient)
    model.random_state = seed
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
