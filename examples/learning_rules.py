"""The simplest rules at work: differential Hebb, the perceptron and Adaline, on the rebar line."""

import numpy as np

from nnedge import Adaline, Perceptron
from nnedge.networks.rules import differential_hebb
from nnedge.sim.lines import Rebar

line = Rebar(steps=900)
history = line.history()
inputs = np.hstack([history.disturbances, history.manipulated])

# A step test and the differential Hebb rule give the sign that law = "neuron" asks for.
flows = np.random.default_rng(0).uniform(200, 240, (20, 1))
results = np.array([line.result(line.disturbances, flow) for flow in flows])
changes = zip(np.diff(flows, axis=0), np.diff(results, axis=0), strict=True)
weight = np.sum([differential_hebb(1.0, flow, result) for flow, result in changes])
print(f"Differential Hebb: more water {'raises' if weight > 0 else 'lowers'} the temperature")

# A perceptron learns to warn of a bar that will come out too hot.
hot = history.controlled > 650
warning = Perceptron([6, 1]).fit(inputs[:300], hot[:300])
print(f"Perceptron: right about {np.mean(warning.predict(inputs[300:]) == hot[300:]):.0%} of 100 new bars")

# An Adaline is a linear model, so one division inverts it. The delta rule follows the line as it wears.
for name, learning in ("frozen", False), ("learning", True):
    line, model = Rebar(steps=900), Adaline([6, 1]).fit(inputs, history.controlled)
    flow, misses = history.manipulated.mean(axis=0), 0
    for _ in range(line.steps):
        row = np.append(line.disturbances, flow)
        flow = (flow + (line.setpoints - model.predict(row)) / model.jacobian(row)[:, -1]).clip(20, 520)
        row[-1] = flow[0]
        line.advance(flow)
        if learning:
            model.partial_fit(row, line.controlled, rate=0.8)
        misses += int(abs(line.truth - line.setpoints)[0] > 1)
    print(f"Adaline, {name}: {misses} of {line.steps} bars off by more than 1 °C")
