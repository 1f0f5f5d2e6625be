"""Invented part-by-part lines for scoring. The controller was developed on TUNED, and never on HELD_OUT."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy import exp, sqrt, tanh

from nnedge.config import Plant
from nnedge.records import Array
from nnedge.sim.lines import Coater, Line, Rebar, line_plant

Span = tuple[float, float]


def altered(plant: Plant, *changes: dict[str, Any]) -> Plant:
    """The plant with some keys of its tables replaced."""

    def merged(table: Any, change: Any) -> Any:
        if not (isinstance(table, dict) and isinstance(change, dict)):
            return change
        return table | {key: merged(table.get(key), value) for key, value in change.items()}

    return Plant.model_validate(reduce(merged, changes, plant.model_dump(exclude_unset=True)))


def make_line(
    function: Callable[[Array, Array], Any],
    results: Sequence[Span],
    moves: Sequence[Span],
    conditions: Sequence[Span],
    tolerance: float = 1.0,
    noise: float = 0.4,
) -> type[Line]:
    """A line whose tags y0…, u0… and x0… lie in the given spans, and whose ranges reach well past them."""
    spans = {
        f"{letter}{index}": span
        for letter, group in (("y", results), ("u", moves), ("x", conditions))
        for index, span in enumerate(group)
    }
    tags: dict[str, dict[str, Any]] = {"y": {}, "u": {}, "x": {}}
    for name, (low, high) in spans.items():
        width, middle = (high - low) or 1.0, (low + high) / 2
        tags[name[0]][name] = {
            "y": {"range": (low - 5 * width, high + 5 * width), "setpoint": middle, "tolerance": tolerance},
            "u": {"range": (low - min(abs(low), width) / 2, high + width / 2), "safe": middle},
            "x": {"range": (low - width, high + width)},
        }[name[0]]
    plant = line_plant(controlled=tags["y"], manipulated=tags["u"], disturbances=tags["x"])

    def result(_: Line, x: Array, u: Array) -> Array:
        return np.atleast_1d(np.array(function(x, u), dtype=float))

    return type("Invented", (Line,), {"plant": plant, "used": spans, "noise": noise, "result": result})


class NoisyRebar(Rebar):
    noise = 2.0


class CurvedRebar(Rebar):
    """More water cools ever less, and a thin bar cools faster."""

    noise = 0.5

    def result(self, conditions: Array, moves: Array) -> Array:
        return super().result(conditions, 200 * (moves / 200) ** 0.7 * (22 / conditions[2]) ** 0.15)


_MIXING, _LOADS = np.split(np.random.default_rng(0).standard_normal(96), [16])


def _wide(x: Array, u: Array) -> Array:
    mixing, loads = np.eye(4) + 0.2 * _MIXING.reshape(4, 4), _LOADS.reshape(4, 20)
    return np.array(mixing @ (200 * sqrt(u / 50) * (1 + 0.03 * x[:4]) - 200) + 3 * loads @ x)


CURVES: list[Callable[[float, float], float]] = [  # of a move near 1, and of a number from 0 to 1
    lambda v, k: v ** (0.45 + 0.4 * k),
    lambda v, k: v ** (1.4 + 0.8 * k),
    lambda v, k: np.log(v + 0.3 * k),
    lambda v, k: v / (0.6 + k + v),
    lambda v, k: -exp(-v * (0.6 + 0.6 * k)),
    lambda v, k: -1 / (v + 0.2 + k),
    lambda v, k: exp((0.7 + 0.8 * k) * v),
    lambda v, k: tanh((0.9 + 0.7 * k) * (v - 1)) + 0.1 * v,
    lambda v, k: v + 0.12 * np.sin((2 + 2 * k) * v),
]


def random_line(seed: int, results: int, conditions: int, harsh: bool = False) -> type[Line]:
    """Each result is a random curve of a mix of the moves, which the conditions stretch, scale and shift.

    A harsh line is twice as steep and was recorded over half the travel, so wear drives it past its history.
    """
    random, shape = np.random.default_rng(seed), (results, conditions)
    curves = [(CURVES[random.integers(len(CURVES))], random.random()) for _ in range(results)]
    mixing = np.maximum(np.eye(results), random.uniform(-0.15, 0.35, (results, results)))
    mixing /= mixing.sum(axis=1, keepdims=True)
    stretch, scale, shift, wave = random.uniform(-1, 1, (4, *shape)) / sqrt(conditions)
    stretch, scale = np.array([stretch, scale]) * (random.random((2, *shape)) < 0.6) * (0.22 + 0.1 * harsh)
    sizes, bend = random.uniform(50, 180, results) * (1 + harsh), random.uniform(0, 0.1, results)
    travel = random.uniform(0.4, 0.6) / (1 + harsh)

    def curved(values: Array) -> Array:
        return np.array([curve(max(v, 1e-3), k) for (curve, k), v in zip(curves, values, strict=True)])

    low, middle, high = (curved(np.full(results, v)) for v in (1 - travel, 1, 1 + travel))

    def function(x: Array, u: Array) -> Any:
        moved = 2 * (curved(mixing @ u / 50 * exp(stretch @ x)) - middle) / (high - low)
        return sizes * (moved * exp(scale @ x) + 0.35 * shift @ x + bend * np.sin(2 * wave @ x + 1))

    spans = [(-0.7 * size, 0.7 * size) for size in sizes]
    moves = [(50 * (1 - travel), 50 * (1 + travel))] * results
    line = make_line(function, spans, moves, [(-1, 1)] * conditions)
    ranges = {name: {"range": (5, 140)} for name in line.plant.manipulated}
    line.plant = altered(line.plant, {"manipulated": ranges})
    return line


TUNED: dict[str, type[Line]] = {
    "rebar": Rebar,
    "rebar-noisy": NoisyRebar,
    "curved": CurvedRebar,
    "coater 2×2": Coater,
    "etch": make_line(
        lambda x, u: 9 * u[0] * exp(2500 * (1 / 330 - 1 / x[0])) * x[1] ** 0.4 / (1 + 0.3 * x[2]),
        [(300, 500)],
        [(25, 90)],
        [(322, 338), (0.8, 1.2), (0.3, 0.7)],
    ),
    "moulding": make_line(
        lambda x, u: 300 * tanh(u[0] / (90 + x[0])) + 15 * np.sin(x[1]) + 0.002 * x[2] * u[0],
        [(130, 250)],
        [(40, 160)],
        [(0, 40), (0, 3), (80, 120)],
    ),
    "two valves": make_line(
        lambda x, u: 20 * sqrt(u[0]) + 1.5 * u[1] * x[0] - 4 * x[1],
        [(110, 230)],
        [(20, 80), (20, 80)],
        [(0.8, 1.2), (5, 15)],
    ),
    "no conditions": make_line(lambda x, u: 400 * u[0] / (50 + u[0]), [(120, 260)], [(20, 100)], []),
    "wide 4×4": make_line(_wide, [(-70, 70)] * 4, [(25, 80)] * 4, [(-1, 1)] * 20, noise=0.3),
}

HELD_OUT: dict[str, type[Line]] = {
    "polishing": make_line(
        lambda x, u: 14 * u[0] ** 0.85 * sqrt(x[0]) * (1 - exp(-x[1] / 60)) - 0.4 * x[2],
        [(180, 380)],
        [(25, 80)],
        [(0.7, 1.3), (90, 200), (20, 60)],
    ),
    "dosing": make_line(
        lambda x, u: 400 / (1 + exp(-(u[0] / x[0] - 50) / 18)) + 6 * np.log(x[1]),
        [(120, 300)],
        [(25, 80)],
        [(0.8, 1.2), (5, 20)],
    ),
    "welding": make_line(
        lambda x, u: 0.006 * u[0] ** 2 / (x[0] * sqrt(x[1])) + 25 * np.cos(x[2]) + 0.1 * x[3] * x[0],
        [(100, 260)],
        [(110, 230)],
        [(0.8, 1.3), (0.8, 1.2), (0, 1.5), (15, 60)],
    ),
    "grinding, no noise": make_line(
        lambda x, u: 9000 * x[0] / (u[0] + 10 * x[1]) + 3 * x[2] ** 2,
        [(90, 210)],
        [(25, 90)],
        [(0.9, 1.2), (0.5, 1.5), (1, 3)],
        noise=0,
    ),
    "oven 2×2": make_line(
        lambda x, u: [
            40 * (u[0] + 0.3 * u[1]) ** 0.6 / x[0] ** 0.3 + 0.5 * x[2],
            500 * (1 - exp(-(0.25 * u[0] + u[1]) / (110 * x[1]))) + 0.3 * x[2],
        ],
        [(380, 580), (150, 280)],
        [(20, 80), (20, 80)],
        [(0.8, 1.25), (0.85, 1.15), (10, 35)],
    ),
}
