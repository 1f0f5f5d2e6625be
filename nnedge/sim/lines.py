"""Simulated part-by-part lines that wear."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from nnedge.config import Plant
from nnedge.records import Array, Recording
from nnedge.sim.process import Process, Rival

BATCH = 20  # parts of one product
EWMA_WEIGHT = 0.3


def line_plant(**tables: Any) -> Plant:
    return Plant.model_validate({"process": {"kind": "static", "period": 1.0}, **tables})


class Line(ABC):
    """A third of the way through its script the results jump; at two thirds the actuators weaken.

    The last disturbance changes from part to part, the others with the product.
    """

    title: str
    plant: Plant
    used: ClassVar[dict[str, tuple[float, float]]]  # where each tag lies in production
    noise: float  # of the sensors, in tolerances
    rival_name = "regression with an EWMA offset"

    def __init__(self, steps: int | None = None, seed: int = 0) -> None:
        self.steps = steps or 600
        self.setpoints = self.plant.setpoints
        self.tolerances: Array = np.array([tag.tolerance for tag in self.plant.controlled.values()])
        self.offset, self.effect = 0.0, 1.0
        self._seed, self._made = seed, 0
        self._random = np.random.default_rng([seed, 0])
        self.disturbances = self.draw(self.plant.disturbances, self._random)
        self.truth = self.controlled = self.setpoints

    @abstractmethod
    def result(self, conditions: Array, moves: Array) -> Array:
        """What the line gives before it wears."""

    def draw(self, tags: dict[str, Any], random: np.random.Generator) -> Array:
        return np.array([random.uniform(*self.used[name]) for name in tags])

    def sensed(self, truth: Array, random: np.random.Generator) -> Array:
        return random.normal(truth, self.noise * self.tolerances)

    def history(self, parts: int = 400) -> Recording:
        """Random conditions and moves, kept where an operator would have accepted the result."""
        random = np.random.default_rng([self._seed, 1])
        low, high = np.array([self.used[name] for name in self.plant.controlled]).T
        rows: list[tuple[Array, Array, Array]] = []
        while len(rows) < parts:
            conditions = self.draw(self.plant.disturbances, random)
            moves = self.draw(self.plant.manipulated, random)
            result = self.result(conditions, moves)
            if np.all((low <= result) & (result <= high)):
                rows.append((self.sensed(result, random), moves, conditions))
        controlled, manipulated, disturbances = map(np.array, zip(*rows, strict=True))
        return Recording(controlled, manipulated, disturbances)

    def rival(self) -> Rival:
        """The industry's run-to-run law. It follows an offset, but never a change of gain."""
        past = self.history()
        inputs = np.column_stack([past.disturbances, past.manipulated, np.ones(len(past))])
        fit = np.linalg.lstsq(inputs, past.controlled, rcond=None)[0]
        of_conditions, of_moves, (bias,) = np.split(fit, [len(self.plant.disturbances), -1])
        low, high = Plant.ranges(self.plant.manipulated.values())
        reach = self.plant.max_steps
        moves: Array = past.manipulated.mean(axis=0)
        expected: Array | None = None

        def law(result: Array | None, conditions: Array, setpoints: Array) -> Array:
            nonlocal expected
            if result is not None and expected is not None:
                bias[:] += EWMA_WEIGHT * (result - expected)
            unmoved = conditions @ of_conditions + bias
            step = np.linalg.lstsq(of_moves.T, setpoints - unmoved - moves @ of_moves, rcond=None)[0]
            moves[:] = np.clip(moves + step.clip(-reach, reach), low, high)
            expected = unmoved + moves @ of_moves
            return moves.copy()

        return law

    def advance(self, moves: Array) -> str | None:
        self.truth = self.result(self.disturbances, self.effect * moves) + self.offset * self.tolerances
        self.controlled = self.sensed(self.truth, self._random)
        self._made += 1
        following = self.draw(self.plant.disturbances, self._random)
        if self._made % BATCH:
            following[:-1] = self.disturbances[:-1]
        self.disturbances = following
        return self.wear(self._made)

    def wear(self, made: int) -> str | None:
        if made == self.steps // 3:
            self.offset = 25.0
            return "the line now runs 25 tolerances high"
        if made == 2 * self.steps // 3:
            self.effect = 0.85
            return "the actuators have lost 15% of their effect"
        return None


class Rebar(Line):
    """Peng Yijiang's regression (2004) on mill data. The paper gives no ranges, so these are ours."""

    title = "Water quenching of hot-rolled rebar"
    plant = line_plant(
        controlled={"Ts": {"range": (0, 1200), "setpoint": 620, "tolerance": 1.0, "unit": "°C"}},
        manipulated={"Qy": {"range": (20, 520), "safe": 220, "unit": "m³/h"}},
        disturbances={
            "t": {"range": (0.5, 2), "unit": "s"},
            "Tw": {"range": (0, 60), "unit": "°C"},
            "Phi": {"range": (10, 40), "unit": "mm"},
            "C": {"range": (0.1, 0.4), "unit": "%"},
            "Tf": {"range": (800, 1250), "unit": "°C"},
        },
    )
    used: ClassVar = {
        "Ts": (520, 720),
        "Qy": (60, 380),
        "t": (0.8, 1.6),
        "Tw": (15, 35),
        "Phi": (16, 28),
        "C": (0.17, 0.25),
        "Tf": (950, 1100),
    }
    noise = 0.1

    def result(self, conditions: Array, moves: Array) -> Array:
        return np.array([850 + conditions @ (-156.8, -4.6, 29.3, 50, 0.21) - 4.1 * moves[0]])


class Coater(Line):
    """An invented line: each actuator acts on both results, along a curve."""

    title = "Coating thickness and residual moisture"
    plant = line_plant(
        controlled={
            "thickness": {"range": (0, 200), "setpoint": 60, "tolerance": 0.3, "unit": "µm"},
            "moisture": {"range": (0, 30), "setpoint": 6, "tolerance": 0.05, "unit": "%"},
        },
        manipulated={
            "pump": {"range": (5, 100), "safe": 40, "unit": "%"},
            "dryer": {"range": (40, 220), "safe": 120, "unit": "°C"},
        },
        disturbances={
            "speed": {"range": (5, 60), "unit": "m/min"},
            "solids": {"range": (10, 70), "unit": "%"},
            "humidity": {"range": (0, 100), "unit": "%"},
        },
    )
    used: ClassVar = {
        "thickness": (35, 85),
        "moisture": (3, 10),
        "pump": (22, 70),
        "dryer": (80, 180),
        "speed": (24, 36),
        "solids": (35, 45),
        "humidity": (30, 60),
    }
    noise = 0.3

    def result(self, conditions: Array, moves: Array) -> Array:
        (speed, solids, humidity), (pump, dryer) = conditions, moves
        wet = 150 * (pump / 45) ** 0.9 * (30 / speed) ** 0.8
        thickness = wet * solids / 100 * (1.06 - 0.0005 * dryer)
        moisture = 0.02 * humidity + 14 * (wet / 150) ** 0.6 * np.exp(-dryer / 120 * (30 / speed) ** 0.5)
        return np.array([thickness, moisture])


LINES: dict[str, type[Process]] = {"rebar": Rebar, "coater": Coater}
