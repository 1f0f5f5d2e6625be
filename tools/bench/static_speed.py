"""Benchmark of static control: a fit, a move and a round of learning, beside scikit-learn with SciPy."""

import time
import warnings
from functools import partial

import numpy as np

from nnedge import archive
from nnedge.control.static.engine import StaticEngine
from nnedge.models.static import inputs_of
from nnedge.records import Sample, Situation
from nnedge.sim.lines import Line
from tools.bench.lines import TUNED, altered
from tools.bench.peers import peer
from tools.bench.timing import calls, compare, duration, race


def measure(name: str, line: Line, law: str) -> None:
    engine, history = StaticEngine(altered(line.plant, {"control": {"law": law}})), line.history()
    start = time.process_time()
    engine.fit(history, lambda done: None)
    fit, rounds, moves = time.process_time() - start, [], history.manipulated[0]
    for part in range(line.steps):
        situation = Situation(part, line.controlled, line.disturbances, moves, line.setpoints)
        moves = engine.decide(situation).moves
        start = time.process_time()
        engine.learn()
        rounds.append(time.process_time() - start)
        line.advance(moves)
        engine.observe(Sample(part, line.controlled, moves, situation.disturbances, line.setpoints))

    # What a Python user would write instead: a network of the same size, and a bounded search on it.
    inputs = inputs_of(history)
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0)
    network = peer("sklearn.neural_network").MLPRegressor(
        hidden_layer_sizes=(12,), activation="tanh", solver="lbfgs", random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        network.fit((inputs - centre) / spread, (history.controlled - line.setpoints).squeeze())
    search = partial(
        peer("scipy.optimize").least_squares,
        lambda u: network.predict([(np.r_[situation.disturbances, u] - centre) / spread]).ravel(),
        moves,
        bounds=line.plant.ranges(line.plant.manipulated.values()),
    )
    seconds = race({"ours": calls(partial(engine.decide, situation)), "peer": calls(search)})
    compare(f"{name}, {law}: choose a move", seconds["ours"], "SciPy", seconds["peer"], 2)
    print(
        f"    fit {duration(fit)}; a round of learning {duration(float(np.median(rounds)))} at the median, "
        f"{duration(float(np.mean(rounds)))} on average and {duration(max(rounds))} at most; "
        f"state {len(archive.pack(engine.state())) / 1000:.0f} kB"
    )


def main() -> None:
    for name in ("curved", "coater 2×2", "wide 4×4"):
        for law in ("predictive", "inverse"):
            measure(name, TUNED[name](steps=300), law)


if __name__ == "__main__":
    main()
