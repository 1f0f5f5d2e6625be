"""The two PIDs that a dynamic plant is scored against. Run this module with plants' names to retune them.

textbook   a PI by Skogestad's SIMC rule, from a noise-free bump test at mid-range
hindsight  a two-degree-of-freedom PID with feedforward, optimised on the scored run itself
"""

import json
import sys
from dataclasses import astuple
from pathlib import Path

import numpy as np

from nnedge.records import Array
from nnedge.sim.loop import Loop, Tuning
from nnedge.sim.process import Rival
from tools.bench.loops import PLANTS

FILE = Path(__file__).with_suffix(".json")
TRAVEL_PRICE = 0.1  # keeps the search from buying error with a chattering valve


def play(loop: Loop, law: Rival) -> tuple[float, float]:
    """Mean absolute true error and mean actuator travel per period, as shares of the used spans."""
    errors, moves = [], []
    for _ in range(loop.steps):
        errors.append(loop.truth - loop.setpoints)
        moves.append(law(loop.controlled, loop.disturbances, loop.setpoints))
        loop.advance(moves[-1])
    error = np.abs(errors[loop.hold :]) / [signal.span for signal in loop.outputs]
    travel = np.abs(np.diff(moves[loop.hold :], axis=0)) / [signal.span for signal in loop.moves]
    return float(error.sum(1).mean()), float(travel.sum(1).mean())


def rival_result(name: str, rule: str) -> tuple[float, float]:
    loop = PLANTS[name]()
    return play(loop, loop.rival([Tuning(*row) for row in json.loads(FILE.read_text())[name][rule]]))


def textbook(kind: type[Loop]) -> list[Tuning]:
    return [_simc(_bump(kind, i), kind.period) for i in range(len(kind.moves))]


def _bump(kind: type[Loop], i: int) -> Array:
    """The response of output i to a unit step of move i."""
    moved, still = kind(), kind()
    rest, loads = [s.middle for s in kind.moves], [s.middle for s in kind.loads]
    size = 0.2 * kind.moves[i].span
    raised = [move + size * (j == i) for j, move in enumerate(rest)]
    rise = []
    for step in range(-5 * kind.hold, 2 * kind.hold):
        rise.append(moved.output()[i] - still.output()[i])
        moved.evolve(raised if step >= kind.delay else rest, loads)
        still.evolve(rest, loads)
    return np.divide(rise[5 * kind.hold :], size, dtype=np.float64)


def _simc(rise: Array, period: float) -> Tuning:
    from scipy.optimize import least_squares

    time = np.arange(len(rise))
    gain, lag, dead = least_squares(
        lambda q: q[0] * -np.expm1(-np.maximum(time - q[2], 0) / q[1]) - rise,
        [rise[-1], 10, 2.5],
        bounds=([-np.inf, 0.1, 0], [np.inf, 1e5, np.inf]),
        x_scale="jac",
    ).x
    dead += 0.5  # holding a move for a period delays it by half of one
    return Tuning(lag / (2 * gain * dead), min(lag, 8 * dead) * period)


def hindsight(kind: type[Loop], start: list[Tuning]) -> list[Tuning]:
    from scipy.optimize import differential_evolution, minimize

    def tunings(point: Array) -> list[Tuning]:
        return [
            Tuning(
                base.gain * np.exp(gain),
                base.integral_time * np.exp(reset),
                abs(rate) * 3 * kind.period,
                abs(1 + weight / 2),
                [share * move.span / load.span / 2 for share, load in zip(feed, kind.loads, strict=True)],
            )
            for base, move, (gain, reset, rate, weight, *feed) in zip(
                start, kind.moves, point.reshape(len(start), -1).tolist(), strict=True
            )
        ]

    def cost(point: Array) -> float:
        loop = kind()
        error, travel = play(loop, loop.rival(tunings(point)))
        return float(np.log(error + TRAVEL_PRICE * travel))

    size = len(start) * (4 + len(kind.loads))
    best = differential_evolution(
        cost, [(-3, 3)] * size, x0=np.zeros(size), popsize=5, maxiter=15, tol=0, seed=0, polish=False
    ).x
    simplex = best + 0.3 * np.eye(size + 1, size, -1)
    options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.002, "maxfev": 50 * size}
    return tunings(minimize(cost, best, method="Nelder-Mead", options=options).x)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        rules = {"textbook": textbook(PLANTS[name])}
        rules["hindsight"] = hindsight(PLANTS[name], rules["textbook"])
        rows = {rule: [astuple(tuning) for tuning in tunings] for rule, tunings in rules.items()}
        rounded = json.loads(json.dumps(rows), parse_float=lambda text: float(f"{float(text):.4g}"))
        stored = json.loads(FILE.read_text()) | {name: rounded}
        FILE.write_text("{\n" + ",\n".join(f' "{k}": {json.dumps(v)}' for k, v in stored.items()) + "\n}\n")
        print(name, {rule: rival_result(name, rule) for rule in rules}, flush=True)
