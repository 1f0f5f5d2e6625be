"""PI gains from a model: the most integral action that leaves a margin at every operating point."""

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.config.control import Gains
from nnedge.control.dynamic.pace import Pace
from nnedge.records import Array

Spectrum = NDArray[np.complex128]

MARGIN = 1.6  # the most that one loop may amplify a disturbance of any frequency
JOINT_MARGIN = 2.5  # the same for all loops together
NOISE_TRAVEL = 0.01  # of a stroke: the most that sensor noise may shake an actuator


def tune(plant: Plant, pace: Pace) -> dict[str, Gains]:
    """A loop for each pair of tags that `_pairs` finds, keyed by the manipulated tag."""
    frequencies = np.geomspace(0.02 / pace.settling.max(), np.pi, 200)
    integral = 1 / (1 - np.exp(-1j * frequencies))
    # Differencing twice leaves a response that dies away even if the process integrates.
    kicks = np.diff(pace.local_rises, 2, axis=1, prepend=np.zeros_like(pace.local_rises[:, :2]))
    waves = np.exp(-1j * np.outer(frequencies, np.arange(kicks.shape[1])))
    process = np.einsum("ft,ptom->pfom", waves, kicks, optimize=True) * integral[:, None, None] / pace.stroke

    pairs = _pairs(pace.rises[-1] / pace.span[:, None])
    loops = np.array(
        [
            _one_loop(
                process[..., output, move],
                integral,
                np.sign(pace.rises[-1, output, move]) * NOISE_TRAVEL * pace.stroke[move] / pace.noise[output],
                pace.settling[output],
            )
            for output, move in pairs
        ]
    )
    outputs, moves = np.transpose(pairs)
    together = process[:, :, outputs][..., moves] * (1 + integral[:, None] / loops[:, 1])[:, None]
    for _ in range(12):
        difference = np.eye(len(pairs)) + together * loops[:, 0]
        distance = np.linalg.svd(difference, compute_uv=False).min()
        if distance > 1 / JOINT_MARGIN and _stable(np.linalg.det(difference), len(pairs)).all():
            break
        loops[:, 0] *= 0.8
    names, targets = list(plant.manipulated), list(plant.controlled)
    return {
        names[move]: Gains(controls=targets[output], gain=gain, integral_time=reset * plant.process.period)
        for (output, move), (gain, reset) in zip(pairs, loops.tolist(), strict=True)
    }


def _pairs(gains: Array) -> list[tuple[int, int]]:
    """(output, move), taking first those whose relative gain is nearest to 1."""
    relative = gains * np.linalg.pinv(gains).T
    distance = np.where(relative > 0, np.abs(np.log(np.abs(relative) + 1e-300)), 1e6)
    distance[gains == 0] = np.inf
    pairs = []
    while np.isfinite(distance).any():
        output, move = divmod(int(distance.argmin()), gains.shape[1])
        pairs.append((output, move))
        distance[output], distance[:, move] = np.inf, np.inf
    return pairs


def _one_loop(process: Spectrum, integral: Spectrum, most: float, settling: float) -> tuple[float, float]:
    """The gain, no larger than `most`, and the integral time in periods."""
    gains = most * np.geomspace(1e-5, 1, 80)
    found = [(gains[0], 10 * settling)]
    for reset in np.geomspace(0.5, 10 * settling, 16):
        difference = 1 + gains[:, None, None] * process * (1 + integral / reset)
        roomy = np.flatnonzero(np.abs(difference).min(axis=(1, 2)) > 1 / MARGIN)
        found += [(gain, reset) for gain in gains[roomy[_stable(difference[roomy], 1).all(axis=1)]][-1:]]
    return max(found, key=lambda loop: abs(loop[0]) / loop[1])


def _stable(difference: Spectrum, loops: int) -> NDArray[np.bool_]:
    """Nyquist's test. Traced down from the highest frequency, each loop's integrators lag by up to half a turn."""
    lag = np.angle(difference[..., -1]) + np.angle(difference[..., :-1] / difference[..., 1:]).sum(axis=-1)
    return np.asarray((lag < np.pi / 2) & (lag > -np.pi * loops))
