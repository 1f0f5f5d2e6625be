"""One more plant of each awkward kind. No default was chosen on these: use them only to score."""

import math

from nnedge.sim.loop import Loop, Signal, Values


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


UNSEEN: dict[str, type[Loop]] = {
    kind.__name__.lower(): kind for kind in (Evaporator, Blender, Kiln, Dryer, Sump, Damper)
}
