"""A small plant whose every trait a test can change, under a DynamicEngine."""

from collections import deque
from functools import cache

import numpy as np

from nnedge import archive
from nnedge.config import Plant
from nnedge.control.dynamic.engine import DynamicEngine
from nnedge.records import Recording, Sample, Situation


def plant(control=None, model=None, **valve):
    return Plant.model_validate(
        {
            "process": {"kind": "dynamic", "period": 2.0},
            "controlled": {"heat": {"range": [-100, 300], "setpoint": 50}},
            "manipulated": {"valve": {"range": [0, 100], "safe": 50, **valve}},
            "control": control or {},
            "model": model or {},
        }
    )


class Tank:
    """Two lags behind a dead time."""

    def __init__(self, seed=0):
        self.gain, self.lag, self.load, self.noise = 1.0, 10.0, 0.0, 0.05
        self.inner = self.heat = 50.0
        self.pipe = deque([50.0] * 3)
        self.rng = np.random.default_rng(seed)

    def read(self):
        return self.heat + self.noise * self.rng.standard_normal()

    def advance(self, move):
        self.pipe.append(move)
        self.inner += (50 + self.gain * (self.pipe.popleft() - 50) + self.load - self.inner) / self.lag
        self.heat += (self.inner - self.heat) / 2


def history(lag=10.0):
    tank, rows = Tank(1), []
    tank.lag = lag
    for move in np.random.default_rng(2).uniform(30, 70, 30).repeat(25):
        rows.append((tank.read(), move))
        tank.advance(move)
    return Recording(*np.hsplit(np.array(rows), 2), np.empty((len(rows), 0)))


@cache
def trained(law="predictive", precision="float"):
    engine = DynamicEngine(plant({"law": law}, {"precision": precision}))
    engine.fit(history(), lambda done: None)
    return archive.pack(engine.state())


class Rig:
    def __init__(
        self, law="predictive", precision="float", control=None, fitted=True, learning=False, **valve
    ):
        self.engine = DynamicEngine(plant({"law": law, **(control or {})}, {"precision": precision}, **valve))
        if fitted:
            self.engine.restore(archive.unpack(trained(law, precision), "the test's model"))
        self.tank, self.learning = Tank(), learning
        self.number, self.applied, self.ours = 0, 50.0, True
        self.decisions, self.events = [], []

    def run(self, steps, setpoint=50.0, by_hand=None):
        """The true errors and the moves asked for. The valve stays at `by_hand`, as in shadow mode."""
        errors, moves = [], []
        for _ in range(steps):
            self.number += 1
            reading, goal, none = np.array([self.tank.read()]), np.array([float(setpoint)]), np.empty(0)
            decision = self.engine.decide(
                Situation(self.number, reading, none, np.array([self.applied]), goal, ours=self.ours)
            )
            self.decisions.append(decision)
            errors.append(self.tank.heat - setpoint)
            moves.append(decision.moves.item())
            self.ours = by_hand is None
            self.applied = moves[-1] if self.ours else by_hand
            self.tank.advance(self.applied)
            self.engine.observe(Sample(self.number, reading, np.array([self.applied]), none, goal, self.ours))
            if self.learning:
                self.events += self.engine.learn()
        return np.array(errors), np.array(moves)

    def script(self, holds):
        """Mean absolute error and total travel over setpoint steps."""
        runs = [self.run(70, (42, 57, 47, 60, 40, 53)[hold % 6]) for hold in range(holds)]
        errors, moves = np.hstack(runs)
        return np.abs(errors).mean(), np.abs(np.diff(moves)).sum()

    def miss(self, periods):
        for _ in range(periods):
            self.number += 1
            self.tank.advance(self.applied)

    def told(self, kind):
        return [event for event in self.events if event.kind == kind]
