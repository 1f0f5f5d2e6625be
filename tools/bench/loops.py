"""The dynamic plants that benchmarks score, each awkward in its own way. Their rivals are in rivals.json."""

import math

from nnedge.sim.loop import Loop, Signal, Values
from nnedge.sim.loops import LOOPS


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


class Sticking(Loop):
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


class Evaporator(Loop):
    """Inverse response: more feed first flushes strong liquor out, and then weakens the product."""

    wear = "The tubes have scaled: 12% less water boils off"
    period, hold, delay, substeps = 15.0, 110, 1, 2
    outputs = (Signal("solids", "%", (0, 80), (30, 40), 0.06),)
    moves = (Signal("feed", "t/h", (7, 18), (10, 14.5)),)
    start = (12.0, 12.0, 35.0)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        slow, quick, solids = x
        boiled = 4.4 if self.worn else 5.0
        settled = 20 * slow / (slow - boiled) + 1.2 * (quick - slow)
        return (moves[0] - slow) / 240, (moves[0] - quick) / 40, (settled - solids) / 20

    def output(self) -> Values:
        return self.x[2:]


class Blender(Loop):
    """A mixing tank whose lag is its volume over a throughput that varies tenfold."""

    wear = "The additive is 20% stronger"
    period, hold, delay, substeps = 3.0, 140, 3, 2
    outputs = (Signal("strength", "%", (0, 30), (6, 12), 0.02),)
    moves = (Signal("ratio", "%", (0, 40), (9, 27)),)
    loads = (Signal("throughput", "m³/h", (0, 80), (6, 60), 0.1),)
    start = (9.0,)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        return (loads[0] * ((0.6 if self.worn else 0.5) * moves[0] - x[0]) / 900,)

    def output(self) -> Values:
        return self.x


class Kiln(Loop):
    """A slow heater with a heavy lining, read in whole degrees."""

    wear = "An element has failed: 17% less power"
    period, hold, delay, substeps = 10.0, 220, 3, 1
    outputs = (Signal("chamber", "°C", (0, 600), (180, 260), 0.1, resolution=1.0),)
    moves = (Signal("power", "%", (0, 100), (25, 65)),)
    start = (220.0, 220.0, 45.0)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        chamber, lining, element = x
        return (
            (4.4 * element - (chamber - 20) - 0.8 * (chamber - lining)) / 420,
            (chamber - lining) / 600,
            ((0.83 if self.worn else 1.0) * moves[0] - element) / 60,
        )

    def output(self) -> Values:
        return self.x[:1]


class Dryer(Loop):
    """A coupled pair: heat dries the air, and spray cools it."""

    wear = "The nozzles have furred: 25% less spray"
    period, hold, delay, substeps = 5.0, 100, 2, 2
    outputs = (
        Signal("air", "°C", (0, 100), (38, 46), 0.04),
        Signal("humidity", "%", (0, 100), (42, 54), 0.08),
    )
    moves = (Signal("heat", "%", (0, 100), (25, 70)), Signal("spray", "%", (0, 100), (25, 70)))
    start = (42.0, 48.0, 47.0)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        (air, humidity, coil), spray = x, (0.75 if self.worn else 1.0) * moves[1]
        settled = (15 + 0.7 * spray) * math.exp((42 - air) / 35)
        return (26 + 0.5 * coil - 0.16 * spray - air) / 70, (settled - humidity) / 40, (moves[0] - coil) / 15

    def output(self) -> Values:
        return self.x[:2]


class Sump(Loop):
    """An integrator, drained by a pump against an inflow that nobody measures."""

    wear = "The inflow has risen by a fifth"
    period, hold, delay, substeps = 5.0, 120, 2, 1
    outputs = (Signal("level", "m", (0, 5), (2.0, 3.0), 0.005),)
    moves = (Signal("pump", "Hz", (10, 50), (20, 40)),)
    start = (2.5, 30.0)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        return ((1.2 if self.worn else 1.0) - (x[1] / 30) ** 1.3) / 120, (moves[0] - x[1]) / 10

    def output(self) -> Values:
        return self.x[:1]

    def test_moves(self, planned: Values) -> Values:
        return [38.0] if self.x[0] > 4 else [22.0] if self.x[0] < 1 else planned


class Damper(Loop):
    """A duct whose damper sticks until it is 1.5% out, and then follows until it turns."""

    wear = "The linkage has rusted: the damper sticks until it is 3% out"
    period, hold, delay, substeps = 1.0, 90, 1, 2
    outputs = (Signal("pressure", "Pa", (0, 800), (220, 380), 0.8),)
    moves = (Signal("damper", "%", (0, 100), (30, 70)),)
    start = (300.0, 300.0)
    blade, way = 50.0, 0.0

    def evolve(self, moves: Values, loads: Values) -> None:
        force = moves[0] - self.blade
        if abs(force) > (3.0 if self.worn else 1.5) or force * self.way > 0.3:
            self.blade, self.way = moves[0], math.copysign(1, force)
        else:
            self.way = 0.0
        super().evolve([self.blade], loads)

    def slopes(self, x: Values, moves: Values, loads: Values) -> Values:
        return (560 - 5.2 * moves[0] - x[0]) / 6, (x[0] - x[1]) / 2.5

    def output(self) -> Values:
        return self.x[1:]


PLANTS = LOOPS | {
    kind.__name__.lower(): kind for kind in Loop.__subclasses__() if kind.__module__ == __name__
}
