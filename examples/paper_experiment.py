"""Peng Yijiang's experiment of 2004: an inverse network holds quenched rebar at 620 °C.

A 6-12-12-1 network of logistic units learns the water flow Qy from the conditions and the result, by
backpropagation with momentum. Given the setpoint in place of the result, it is the controller.
It is trained twice from the same random weights: in floating point, and in integers alone.
"""

import time

import numpy as np

import nnedge
from nnedge.networks.fixed import FixedMLP
from nnedge.records import Array

SETPOINT = 620.0
PASSES, RATE, MOMENTUM = 7000, 0.9, 0.8
# Cooling time, water temperature, bar diameter, finishing temperature and carbon. The paper gives no ranges.
LEAST, MOST = np.array([0.8, 15, 16, 950, 0.17]), np.array([1.6, 35, 28, 1100, 0.25])


def tempering(conditions: Array, flow: Array) -> Array:
    """The paper's regression of mill data for the self-tempering temperature Ts."""
    return np.asarray(conditions @ [-156.8, -4.6, 29.3, 0.21, 50] - 4.1 * flow + 850)


def history(bars: int = 200) -> tuple[Array, Array]:
    """The conditions and result of bars that came out within 100 °C of the setpoint, and their flows."""
    random = np.random.default_rng(0)
    conditions, flows = random.uniform(LEAST, MOST, (20 * bars, 5)), random.uniform(60, 380, 20 * bars)
    results = tempering(conditions, flows)
    kept = np.flatnonzero(abs(results - SETPOINT) < 100)[:bars]
    return np.column_stack([conditions, results])[kept], flows[kept]


def trained(fixed_point: bool, seed: int = 0) -> nnedge.MLP | FixedMLP:
    net = nnedge.MLP([6, 12, 12, 1], activation="sigmoid", output="sigmoid", seed=seed)
    return (net.quantize() if fixed_point else net).fit(
        *history(), iterations=PASSES, rate=RATE, momentum=MOMENTUM
    )


def control(net: nnedge.MLP | FixedMLP) -> Array:
    """Rows of Tf, Qy and Ts as the finishing temperature varies."""
    conditions = np.tile((LEAST + MOST) / 2, (7, 1))
    conditions[:, 3] = np.linspace(LEAST[3], MOST[3], 7)
    flows = net.predict(np.column_stack([conditions, np.full(7, SETPOINT)]))[:, 0].astype(float)
    return np.column_stack([conditions[:, 3], flows, tempering(conditions, flows)])


def main() -> None:
    for arithmetic in ("Floating", "Fixed"):
        start = time.perf_counter()
        net = trained(fixed_point=arithmetic == "Fixed")
        seconds, table = time.perf_counter() - start, control(net)
        x, flows = history()
        total = np.sum(((net.predict(x)[:, 0] - flows) / net.scaling[1].scale) ** 2) / 2
        print(f"{arithmetic} point: {PASSES:,} passes in {seconds:.2f} s, to a total error of {total:.6f}")
        print("    Tf °C       Qy    Ts °C")
        for row in table:
            print("{:9.0f}{:9.2f}{:9.2f}".format(*row))
        print(f"Ts stays within {abs(table[:, 2] - SETPOINT).max():.2f} °C of {SETPOINT:.0f} °C.\n")


if __name__ == "__main__":
    main()
