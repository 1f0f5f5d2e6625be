"""Campaign: what does each heuristic of the dynamic model search earn? They are switched off in turn.

A figure is the error without it over the error with it, so above 1 it helps. For `short` and `twins` that is
the error of a free run on a fresh recording, and for the others the error of control.
Learning is off, or it would search again.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from nnedge import Controller
from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.models.dynamic import guess
from nnedge.models.dynamic.data import rms
from nnedge.models.dynamic.response import Response
from nnedge.models.dynamic.search import FOR_LAGS, Search
from nnedge.records import Recording
from tools.bench import batches
from tools.bench.blind import as_law
from tools.bench.loops import PLANTS
from tools.bench.recordings import lagged, plant_for, recording, steps
from tools.bench.rivals import play
from tools.random_plants import random_plant

SHOWN = 50  # readings that a free run starts from
WITHOUT: dict[str, Any] = {
    "borrowed lags": patch.object(Search, "borrow", lambda *_: None),
    "consensus": patch.object(Search, "_agreed", lambda *_: False),
    "second paths": patch.object(Response, "with_second_paths", lambda response, lag: response),
    "radiation": patch.object(Search, "_add_radiation", lambda *_: None),
    "varied starts": patch.object(guess, "variations", lambda *both: [guess.plainest(*both)]),
    "margins": patch.object(Search, "_margin", lambda *_: FOR_LAGS),  # and the test of a settled fit
}
Trial = tuple[Callable[[], Controller], Callable[[Controller], float]]  # to train, and to find the error


def trained(plant: Plant, history: Recording) -> Controller:
    controller = Controller(plant)
    controller.fit(history)
    return controller


def loop(seed: int) -> Trial:
    kind = random_plant(seed)
    train = partial(trained, kind().plant, kind().history())
    return train, lambda controller: play(kind(), as_law(controller, learning=False))[0]


def batch(kind: type[batches.Vessel], seed: int) -> Trial:
    vessel, load = batches.case(kind, seed)
    train = partial(batches.trained, vessel, seed)
    return train, lambda controller: batches.figures(batches.scored(vessel, controller, load, seed))[0]


def forecasting(plant: Plant, history: Recording, fresh: Recording) -> Trial:
    def error(controller: Controller) -> float:
        hidden = np.where(np.arange(len(fresh))[:, None] < SHOWN, fresh.controlled, np.nan)
        forecast = np.transpose([*controller.forecast(replace(fresh, controlled=hidden)).values()])
        return rms((forecast - fresh.controlled)[SHOWN:])

    return partial(trained, plant, history), error


def short(seed: int) -> Trial:
    """A thousand rows of each named plant in turn."""
    kind = [*PLANTS.values()][seed % len(PLANTS)]
    return forecasting(kind().plant, kind(seed=seed).history(1000), kind(seed=seed + 1).history(1000))


def twins(seed: int) -> Trial:
    """Two CVs with the same lags and dead time, of which one is very noisy."""
    rng = np.random.default_rng(seed)
    lag, delay, noise = rng.uniform(5, 30), int(rng.integers(10)), rng.uniform(0.2, 1)
    rows = int(rng.uniform(20, 60) * lag)

    def recorded(noises: list[float]) -> Recording:
        moves = np.array([steps(rng, rows, int(lag / 2) + 1, int(3 * lag)) for _ in range(2)])
        felt = np.array([lagged(lagged(move, lag, delay), lag / 4) for move in moves])
        return recording(moves.T, rng.normal(felt.T @ [[1, -0.3], [0.4, 1]], noises))

    history = recorded([0.02, noise])
    return forecasting(plant_for(history), history, recorded([0, 0]))


def errors(trial: Trial) -> list[float]:
    """With every heuristic, then without each. NaN where the history is refused."""
    (train, error), found, known = trial, [], {}
    for switch in nullcontext(), *WITHOUT.values():
        try:
            with switch:
                controller = train()
        except InputError:
            found.append(np.nan)
            continue
        if (model := repr(controller._pipeline.engine.state())) not in known:  # most change no model
            known[model] = error(controller)
        found.append(known[model])
    return found


def main() -> None:
    families: dict[str, Callable[[int], Trial]] = {"loops": loop, "short": short, "twins": twins}
    families |= {"kilns": partial(batch, batches.Kiln), "reactors": partial(batch, batches.Reactor)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=families)
    parser.add_argument("--first", type=int, default=20_000, help="the first seed; tune on those below 1,000")
    parser.add_argument("--count", type=int, default=50)
    options, rows = parser.parse_args(), []
    for seed in range(options.first, options.first + options.count):
        usual, *others = errors(families[options.family](seed))
        if np.isnan([usual, *others]).any():
            print(seed, "is left out, as refused:", *np.isnan([usual, *others]))
            continue
        rows.append(np.divide(others, usual))
        print(seed, *(f"{ratio:6.3f}" for ratio in rows[-1]), flush=True)
    for name, ratios in zip(WITHOUT, np.transpose(rows), strict=True):
        mean, helped, hurt = np.exp(np.log(ratios).mean()), (ratios > 1.03).sum(), (ratios < 0.97).sum()
        spread = f"from {ratios.min():.2f} to {ratios.max():.2f}"
        print(f"{name:14} {mean:.3f} in the geometric mean, {spread}; it helps {helped} and hurts {hurt}")


if __name__ == "__main__":
    with threadpool_limits(1), patch.object(Controller, "learn", lambda _: None):
        main()
