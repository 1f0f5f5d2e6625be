"""More dynamic plants, each awkward in its own way. Their rivals are in rivals.json."""

import math

from nnedge.sim.loop import Loop, Signal, Values


class VanDeVusse(Loop):
    """Inverse response: more feed first dilutes the product, then makes more of it."""

    wear = "The feed is 8% weaker"
    period, hold = 6.0, 100
    outputs = (Signal("product", "mol/l", (0, 2), (0.85, 1.1), 0.002),)
    moves = (Signal("dilution", "1/min", (0.05, 1.0), (0.22, 0.75)),)
    start = (3.0, 1.1)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        (a, b), feed = x, 9.2 if self.worn else 10.0
        return (moves[0] * (feed - a) - a * (5 + a) / 6) / 60, (5 * a / 6 - b * (5 / 3 + moves[0])) / 60

    def output(self) -> Values:
        return self.x[1:]


class Furnace(Loop):
    """Inverse response: fresh fuel first smothers the bed, then burns."""

    wear = "The fuel is damp: it gives 20% less heat"
    period, hold, delay, substeps = 10.0, 120, 2, 2
    outputs = (Signal("bed", "°C", (0, 1200), (760, 860), 0.5),)
    moves = (Signal("fuel", "t/h", (0, 12), (3.5, 8.5)),)
    start = (6.0, 6.0)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        return ((0.8 if self.worn else 1.0) * moves[0] - x[0]) / 180, (moves[0] - x[1]) / 35

    def output(self) -> Values:
        return (430 + 200 * math.sqrt(self.x[0]) - 15 * self.x[1],)


class Cone(Loop):
    """A conical tank, whose lag grows tenfold from the lowest setpoint to the highest."""

    wear = "The outlet is 20% blocked"
    period, hold, delay, substeps = 5.0, 150, 2, 2
    outputs = (Signal("level", "m", (0, 2), (0.4, 1.0), 0.002),)
    moves = (Signal("inflow", "l/s", (0, 20), (5.5, 10.5)),)
    start = (0.64,)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        level = max(x[0], 0.0)
        return ((moves[0] - (8 if self.worn else 10) * math.sqrt(level)) / (1200 * level**2 + 10),)

    def output(self) -> Values:
        return self.x


class Heater(Loop):
    """A slow radiating heater, read through a lagging sensor in steps of 0.32 °C."""

    wear = "A draught takes 30% more heat"
    period, hold, delay, substeps = 3.0, 200, 2, 1
    outputs = (Signal("temperature", "°C", (0, 150), (35, 60), 0.05, resolution=0.32),)
    moves = (Signal("power", "%", (0, 100), (15, 75)),)
    start = (48.0, 48.0)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        loss = (0.0156 if self.worn else 0.012) * (x[0] - 22) + 6e-11 * ((x[0] + 273) ** 4 - 295**4)
        return (0.012 * moves[0] - loss) / 2.5, (x[0] - x[1]) / 18

    def output(self) -> Values:
        return self.x[1:]


class FourTanks(Loop):
    """A coupled pair, after Johansson (2000): each pump feeds one tank, and the other through a third."""

    wear = "The first pump gives 20% less"
    period, hold, delay, substeps = 5.0, 100, 1, 1
    outputs = (
        Signal("left", "cm", (0, 40), (10.5, 14), 0.02),
        Signal("right", "cm", (0, 40), (11, 14.5), 0.02),
    )
    moves = (Signal("pump_1", "V", (0, 8), (2.2, 3.8)), Signal("pump_2", "V", (0, 8), (2.2, 3.8)))
    start = (12.3, 12.8, 1.6, 1.4)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        out = [hole * math.sqrt(1962 * max(h, 0)) for hole, h in zip((0.071, 0.057) * 2, x, strict=True)]
        first, second = (2.66 if self.worn else 3.33) * moves[0], 3.35 * moves[1]
        return (
            (0.7 * first + out[2] - out[0]) / 28,
            (0.6 * second + out[3] - out[1]) / 32,
            (0.4 * second - out[2]) / 28,
            (0.3 * first - out[3]) / 32,
        )

    def output(self) -> Values:
        return self.x[:2]


class Level(Loop):
    """An integrator: a pumped tank with a measured draw."""

    wear = "The supply pressure has fallen by 15%"
    period, hold, delay, substeps = 2.0, 100, 3, 2
    outputs = (Signal("level", "%", (0, 100), (35, 65), 0.1),)
    moves = (Signal("valve", "%", (0, 100), (25, 75)),)
    loads = (Signal("draw", "l/s", (0, 100), (40, 60), 0.1),)
    start = (50.0, 50.0)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        return (x[1] - loads[0]) / 60, ((0.85 if self.worn else 1.0) * moves[0] - x[1]) / 3

    def output(self) -> Values:
        return self.x[:1]

    def test_moves(self, planned: Values) -> Values:
        level = self.x[0]
        return [30.0] if level > 80 else [70.0] if level < 20 else planned


class StickingValve(Loop):
    """A flow loop whose valve stays put until it is 2% out, and then jumps most of the way."""

    wear = "The packing is tighter: the valve sticks until it is 3% out"
    period, hold, delay, substeps = 1.0, 100, 2, 2
    outputs = (Signal("flow", "m³/h", (0, 150), (40, 80), 0.15),)
    moves = (Signal("valve", "%", (0, 100), (30, 70)),)
    start = (60.0, 60.0)
    stem = 50.0

    def evolve(self, moves: Values, loads: Values) -> None:
        force = moves[0] - self.stem
        if abs(force) > (3.0 if self.worn else 2.0):
            self.stem = moves[0] - math.copysign(1.0, force)
        super().evolve([self.stem], loads)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        return (1.2 * moves[0] - x[0]) / 10, (x[0] - x[1]) / 2

    def output(self) -> Values:
        return self.x[1:]


class Thermowell(Loop):
    """Wear that changes a lag, which no gain or offset can stand in for."""

    wear = "The sensor's pocket has furred: it answers three times as slowly"
    period, hold, delay, substeps = 2.0, 100, 2, 2
    outputs = (Signal("outlet", "°C", (0, 150), (48, 72), 0.1),)
    moves = (Signal("valve", "%", (0, 100), (25, 75)),)
    start = (60.0, 60.0, 60.0)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        return (20 + 0.8 * moves[0] - x[0]) / 20, (x[0] - x[1]) / 6, (x[1] - x[2]) / (9 if self.worn else 3)

    def output(self) -> Values:
        return self.x[2:]


AWKWARD: dict[str, type[Loop]] = {
    "vandevusse": VanDeVusse,
    "furnace": Furnace,
    "cone": Cone,
    "heater": Heater,
    "fourtanks": FourTanks,
    "level": Level,
    "sticking": StickingValve,
    "thermowell": Thermowell,
}
