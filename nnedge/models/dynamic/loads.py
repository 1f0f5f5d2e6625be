"""Identifying the noise model of a response's errors."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from nnedge.models.dynamic.data import FLOOR, Data, Fit, Mask, relative_variance, whitened
from nnedge.models.dynamic.noise import HIGHEST, LOWEST, MAX_SOURCES, Noise
from nnedge.networks.least_squares import Damping
from nnedge.records import Array

NUDGE = 1e-3  # for the derivatives by a noise model's weights
SPREAD = 5.0  # of those weights about where they start; it only keeps idle ones from roaming
ROUNDS = 12
CYCLES = 5
LASTING = 0.8  # of a source, after one row: what fades sooner is the sensor's, and no move could answer it
CALM = 0.65  # of the innovations' variance: with less than that at rest, they are the response's own errors


def sensitivities(noise: Noise, error: Array, innovation: Array, data: Data) -> Array:
    """(weights, rows): how much each innovation falls as each weight rises."""
    nudges = NUDGE * np.eye(noise.weights.size).reshape(noise.weights.size, len(noise), 3)
    nudged = [whitened(Noise(noise.weights + nudge), error, data)[0] for nudge in nudges]
    return np.asarray((innovation - np.reshape(nudged, (len(nudges), len(error)))) / NUDGE)


def identify_noise(error: Array, data: Data, start: Noise | None = None) -> Noise:
    """By maximum likelihood. A source must pay for its weights, by Schwarz's criterion."""
    price = 2 * np.log(data.count)
    cost, noise = refined(start or Noise(), error, data)
    for source in reversed(range(len(noise))):
        fewer = Noise(np.delete(noise.weights, source, axis=0))
        if (without := _cost(fewer, error, data)) < cost + price:
            cost, noise = without, fewer
    while len(noise) < MAX_SOURCES:
        seeds = sorted(_seeds(noise, error, data), key=lambda seed: _cost(seed, error, data))
        lower, more = refined(seeds[0], error, data)
        if lower > cost - price:
            break
        cost, noise = lower, more
    return noise


def lasting_loads(noise: Noise, fit: Fit, data: Data, excited: bool = True) -> Noise:
    """The sources worth forecasting. A load goes on while the process rests, and a wrong form does not."""
    squares = whitened(noise, fit.error, data)[0][data.used] ** 2
    motion = np.abs(np.gradient((data.output - fit.error * fit.response.scale)[data.used]))
    calm = not excited or squares[motion <= np.quantile(motion, 1 / 3)].mean() > CALM * squares.mean()
    lasting = cycling(noise, len(data.output)) | (calm & (np.abs(noise.poles) > LASTING))
    return Noise(noise.weights[lasting & (noise.variances > 1)])


def cycling(noise: Noise, rows: float) -> Mask:
    """Which sources came round many times in so many rows, and keep their phase for a few turns."""
    least = np.maximum(10 * (1 - np.abs(noise.poles)), 2 * np.pi * CYCLES / rows)
    return np.asarray(np.abs(np.angle(noise.poles)) > least)


def _cost(noise: Noise, error: Array, data: Data) -> float:
    """Twice the negative log likelihood."""
    innovation = whitened(noise, error, data)[0]
    return float(data.count * np.log(innovation @ innovation / data.count + FLOOR))


def _seeds(noise: Noise, error: Array, data: Data) -> Iterator[Noise]:
    """With one more source: drifts, rough or smooth, and a cycle at the innovations' strongest frequency."""
    innovation, variance = whitened(noise, error, data)[0], max(relative_variance(noise, error, data), 1)
    rows, size = len(error), 4 << len(error).bit_length()
    power = np.abs(np.fft.rfft(innovation, size))[: size // 5]
    turn = 2 * np.pi * max(int(power.argmax()), 2 * size / rows) / size
    # Where one source stood for two, it must give up its slow part as a new one takes that over.
    quicker = Noise(noise.weights + np.eye(len(noise), 1, 1 - len(noise)) * [0, 1.5, 0])
    for share in (0.5, 0.01) if len(noise) else (1, 100):
        yield noise.plus(share * variance, 2 - 2 * np.cos(turn), 10 / rows)
        for memory in np.geomspace(3, rows / 4, 3):
            for damping in 0.7, min(0.2, 4 / memory):
                yield noise.plus(share * variance, damping / memory, damping)
    yield quicker.plus(variance / 2, 2 / rows, 0.5)


def refined(noise: Noise, error: Array, data: Data) -> tuple[float, Noise]:
    def attempt(gram: Array, pull: Array, damping: float) -> tuple[float, Noise]:
        step = np.linalg.solve(gram + np.diag(damping * gram.diagonal() + SPREAD**-2), pull)
        trial = Noise((noise.weights + step.reshape(-1, 3)).clip(LOWEST, HIGHEST))
        return _cost(trial, error, data), trial

    cost, damping = _cost(noise, error, data), Damping(1e-3, least=1e-8, factor=10)
    for _ in range(ROUNDS if len(noise) else 0):
        innovation = whitened(noise, error, data)[0]
        slopes, variance = sensitivities(noise, error, innovation, data), np.exp(cost / data.count)
        found = damping.step(
            cost, partial(attempt, slopes @ slopes.T / variance, slopes @ innovation / variance)
        )
        if not found:
            break
        before, (cost, noise) = cost, found
        if before - cost < 1 + 3e-4 * data.count:
            break
    return cost, noise
