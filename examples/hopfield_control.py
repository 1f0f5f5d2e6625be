"""A Hopfield network as a memory that names a fault, and as the optimiser of a predictive controller."""

import numpy as np

from nnedge import Hopfield

# Each known fault lights its own pattern of 100 alarms. Today ten are wrong and ten cannot be read.
random = np.random.default_rng(0)
faults = ["pump trip", "fouling", "steam loss", "stuck valve", "leak", "air failure", "feed upset"]
signatures = random.choice([-1, 1], (len(faults), 100))
alarms = signatures[3] * random.permutation(np.repeat([-1, 0, 1], [10, 10, 80]))
recalled = Hopfield(100).store(signatures).recall(alarms)
matches = [fault for fault, lit in zip(faults, signatures, strict=True) if (lit == recalled).all()]
print("Recalled:", ", ".join(matches) or "no known fault")

# A heater, y(k+1) = 0.9 y(k) + 0.1 u(k) with u from 0 to 100, must reach 60. The units are the next 20 moves,
# and the energy is their squared error plus a price on movement.
ahead = np.arange(20)
by_moves = np.tril(0.1 * 0.9 ** (ahead[:, None] - ahead))
movement = 0.1 * (np.eye(20) - np.eye(20, k=-1))
quadratic = by_moves.T @ by_moves + movement.T @ movement
temperature = move = 0.0
print("step   move  temperature")
for step in range(25):
    linear = by_moves.T @ (temperature * 0.9 ** (ahead + 1) - 60) - movement[0] * movement[0, 0] * move
    move = Hopfield.minimise(quadratic, linear, low=0, high=100)[0]
    temperature = 0.9 * temperature + 0.1 * move
    if step % 3 == 0:
        print(f"{step:4} {move:6.1f} {temperature:12.1f}")
