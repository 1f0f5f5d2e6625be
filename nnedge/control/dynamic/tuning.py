"""PID gains from a model: much integral action, with a margin left at every operating point."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.config.control import Gains
from nnedge.control.dynamic.pid import DERIVATIVE_FILTER
from nnedge.control.dynamic.scales import Scales
from nnedge.control.goals import ranks
from nnedge.records import Array

Spectrum = NDArray[np.complex128]

# The most that one loop may amplify a disturbance of any frequency. The fallback runs when the model is
# wrong, so it leaves room for a gain four times the model's.
MARGIN, FALLBACK_MARGIN = 1.8, 1.3
JOINT = 1.6  # times the margin, for all loops together
RESONANCE = 1.3  # the most that it may amplify a setpoint's, which limits overshoot
NOISE_TRAVEL = 0.03  # of a stroke: the most that sensor noise may shake an actuator
SLOWEST = 0.02  # radians in a settling time
FREQUENCIES, BANDS = 200, 8  # a band is transformed at once, and all would take a slow process 32 MB


def tune(plant: Plant, scales: Scales) -> dict[str, Gains]:
    """A loop for each pair of tags that `_pairs` finds, keyed by the manipulated tag."""
    margin = MARGIN if plant.control.law == "pid" else FALLBACK_MARGIN
    frequencies = np.geomspace(SLOWEST / scales.settling.max(), np.pi, FREQUENCIES)
    change = 1 - np.exp(-1j * frequencies)
    # Differencing twice leaves a response that dies away even if the process integrates.
    kicks = np.diff(scales.local_rises, 2, axis=1, prepend=np.zeros_like(scales.local_rises[:, :2]))
    bands = np.array_split(frequencies, BANDS)
    waves = (np.exp(-1j * np.outer(band, np.arange(kicks.shape[1]))) for band in bands)
    process = np.concatenate([np.tensordot(wave, kicks, (1, 1)) for wave in waves]).swapaxes(0, 1)
    process /= change[:, None, None] * scales.stroke  # (operating points, frequencies, outputs, moves)

    pairs = _pairs(plant, scales.rises[-1] / scales.span[:, None], scales.model.signs)
    most = NOISE_TRAVEL * np.sign(scales.rises[-1]) * scales.stroke / scales.noise[:, None]
    loops = [_one_loop(process[..., y, u], change, most[y, u], scales.settling[y], margin) for y, u in pairs]
    gains, resets, rates = np.transpose(loops)
    outputs, moves = np.transpose(pairs)
    together = process[:, :, outputs][..., moves] * _shape(change[:, None], resets, rates)[:, None]
    together *= scales.span[outputs] / scales.span[outputs, None]
    for _ in range(12):
        difference = np.eye(len(pairs)) + together * gains
        distance = np.linalg.svd(difference, compute_uv=False).min()
        if distance > 1 / (JOINT * margin) and _stable(np.linalg.det(difference), len(pairs)):
            break
        gains *= 0.8
    names, targets, period = list(plant.manipulated), list(plant.controlled), plant.process.period
    return {
        names[u]: Gains(controls=targets[y], gain=gain, integral_time=reset, derivative_time=rate)
        for (y, u), gain, reset, rate in zip(pairs, gains, resets * period, rates * period, strict=True)
    }


def _pairs(plant: Plant, gains: Array, signs: Array) -> list[tuple[int, int]]:
    """(output, move), taking first those whose relative gain is nearest to 1. A split range is one move."""
    relative = gains * np.linalg.pinv(gains).T
    distance = np.where(relative > 0, np.abs(np.log(np.abs(relative) + 1e-300)), 1e6)
    distance[gains * signs <= 0] = np.inf
    if len(gains) > gains.shape[1] - len(plant.opposed):  # some CV gets no loop: the least important
        distance += 1e7 * ranks(plant)[:, None]
    pairs = []
    while np.isfinite(distance).any():
        output, move = divmod(int(distance.argmin()), gains.shape[1])
        pairs.append((output, move))
        distance[output], distance[:, move] = np.inf, np.inf
        distance[:, [each for pair in plant.opposed if move in pair for each in pair]] = np.inf
    return pairs


def _shape(change: Spectrum, reset: Array | float, rate: Array | float) -> Spectrum:
    """The frequency response of `Pid` with a gain of 1. Times are in periods."""
    return 1 + 1 / (reset * change) + rate * change / (1 + rate / DERIVATIVE_FILTER * change)


def _one_loop(
    process: Spectrum, change: Spectrum, most: float, settling: float, margin: float
) -> tuple[float, float, float]:
    """The gain, integral time and derivative time. At no frequency does the loop's gain pass `most`."""
    best = 1e-5 * most, 10 * settling, 0.0
    for share, reset in product((0, 0.1, 0.25), np.geomspace(0.5, 10 * settling, 16)):
        shape = _shape(change, reset, share * reset)
        gain = most / abs(shape[-1])
        while abs(gain) / reset > abs(best[0]) / best[1]:
            loop = gain * shape * process
            distance = np.abs(1 + loop)
            if (distance > np.maximum(1 / margin, np.abs(loop) / RESONANCE)).all() and _stable(1 + loop, 1):
                best = gain, reset, share * reset
            gain *= 0.85
    return best


def _stable(difference: Spectrum, loops: int) -> bool:
    """Nyquist's test. From the highest frequency down, each loop may come to lag by up to half a turn."""
    lag = np.angle(difference[..., :-1] / difference[..., 1:]).sum(axis=-1)
    return bool(((difference[..., -1].real > 0) & (lag < np.pi / 2) & (lag > -np.pi * loops)).all())
