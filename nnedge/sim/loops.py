"""Simulated dynamic plants. Each rival is a PID that was optimised on the plant's own script."""

import math
from collections import deque

from nnedge.sim.loop import Loop, Signal, Tuning, Values


class Exchanger(Loop):
    title = "Steam heat exchanger with an equal-percentage valve and dead time"
    wear = "The tubes have fouled: the same steam gives 25% less heat"
    period, hold, delay = 2.0, 120, 6
    outputs = (Signal("outlet", "°C", (0, 250), (45, 70), 0.1),)
    moves = (Signal("valve", "%", (0, 100), (35, 85)),)
    loads = (
        Signal("flow", "kg/s", (0, 3), (0.7, 1.4), 0.003),
        Signal("inlet", "°C", (0, 50), (12, 25), 0.03),
    )
    start = (40.0, 55.0, 55.0)
    tuning = (Tuning(1.445, 88.04, 8.645, 1.144, (25.24, -0.9128)),)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        (heat, water, sensor), (flow, inlet) = x, loads
        steam = (142.5 if self.worn else 190.0) * 25 ** (moves[0] / 100 - 1)
        return (steam - heat) / 6, (heat - flow * (water - inlet)) / 40, (water - sensor) / 4

    def output(self) -> Values:
        return self.x[2:]


class Ph(Loop):
    """The constants are Henson and Seborg's (1994). The state is the tank's two reaction invariants."""

    title = "pH neutralisation tank, whose gain varies tenfold"
    wear = "The buffer flow has fallen by 60%, which makes the titration curve steeper"
    period, hold, delay = 10.0, 60, 1
    outputs = (Signal("pH", "", (0, 14), (5.0, 9.5), 0.01),)
    moves = (Signal("base_flow", "ml/s", (5, 25), (11.5, 18.5)),)
    start = (-4.32e-4, 5.28e-4)
    tuning = (Tuning(1.498, 75.27, 1.396, 1.228),)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        acid, buffer, base = 16.6, 0.22 if self.worn else 0.55, moves[0]
        outflow = acid + buffer + base
        return (
            (3e-3 * acid - 3e-2 * buffer - 3.05e-3 * base - outflow * x[0]) / 2900,
            (3e-2 * buffer + 5e-5 * base - outflow * x[1]) / 2900,
        )

    def output(self) -> Values:
        charge, carbonate = self.x
        ph, stride = 7.0, 3.5
        while stride > 1e-6:  # bisect the charge balance, which rises with pH
            ratio = 10 ** (ph - 10.25)
            bound = carbonate * (1 + 2 * ratio) / (1 + ratio + 10 ** (6.35 - ph))
            ph -= math.copysign(stride, charge + bound + 10 ** (ph - 14) - 10**-ph)
            stride /= 2
        return (ph,)


class Reactor(Loop):
    """The constants are Lightbody and Irwin's (1995)."""

    title = "Exothermic stirred-tank reactor"
    wear = "The jacket has scaled: 8% less cooling"
    period, hold, substeps = 6.0, 80, 6
    outputs = (Signal("concentration", "mol/l", (0, 0.3), (0.065, 0.12), 0.0002),)
    moves = (Signal("coolant", "l/min", (75, 120), (88, 109)),)
    start = (0.1, 438.54)
    tuning = (Tuning(521.5, 31.92, 10.97, 1.153),)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        concentration, kelvin = x
        reaction = 7.2e10 * math.exp(-1e4 / kelvin) * concentration
        jacket = -moves[0] * math.expm1(-700 / moves[0]) * (0.0092 if self.worn else 0.01)
        return (1 - concentration - reaction) / 60, (200 * reaction - (1 + jacket) * (kelvin - 350)) / 60

    def output(self) -> Values:
        return self.x[:1]


class Column(Loop):
    """Wood and Berry's (1973) model. Every tag is a deviation from the design point."""

    title = "Distillation column: two coupled compositions, four dead times"
    wear = "The reboiler was cleaned: steam acts 30% more strongly"
    period, hold = 60.0, 80
    outputs = (Signal("top", "%", (-20, 20), (-1, 1), 0.01), Signal("bottom", "%", (-20, 20), (-1, 1), 0.01))
    moves = (
        Signal("reflux", "lb/min", (-1, 1), (-0.3, 0.3)),
        Signal("steam", "lb/min", (-1, 1), (-0.25, 0.25)),
    )
    loads = (Signal("feed", "lb/min", (-1, 1), (-0.3, 0.3), 0.001),)
    start = (0.0,) * 6
    tuning = (
        Tuning(0.4089, 365.7, 85.83, 0.8001, (0.12,)),
        Tuning(-0.08765, 439.6, 97.11, 1.252, (0.222,)),
    )
    # From reflux, steam and feed to the top, then to the bottom. Times are in periods.
    gains = (12.8, -18.9, 3.8, 6.6, -19.4, 4.9)
    lags = (16.7, 21.0, 14.9, 10.9, 14.4, 13.2)
    dead_times = (1, 3, 8, 7, 3, 3)

    def __init__(self, steps: int | None = None, seed: int = 0) -> None:
        super().__init__(steps, seed)
        self._paths = [deque([0.0] * dead_time) for dead_time in self.dead_times]

    def evolve(self, moves: Values, loads: Values) -> None:
        inputs = (moves[0], moves[1] * (1.3 if self.worn else 1.0), loads[0]) * 2
        for i, path in enumerate(self._paths):
            path.append(self.gains[i] * inputs[i])
            goal = path.popleft()
            self.x[i] = goal + (self.x[i] - goal) * math.exp(-1 / self.lags[i])

    def output(self) -> Values:
        return sum(self.x[:3]), sum(self.x[3:])


LOOPS: dict[str, type[Loop]] = {"exchanger": Exchanger, "ph": Ph, "reactor": Reactor, "column": Column}
