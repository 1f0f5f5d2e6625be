"""First guesses at a response. Dead times make the error full of false minima, so they are searched."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nnedge.models.dynamic.fitting import Data
from nnedge.models.dynamic.response import Response
from nnedge.records import Array

SWEEPS = 3


@dataclass(frozen=True)
class Sketch:
    """Each input as a gain, a dead time and one lag, in rows and scaled units."""

    gain: Array
    delay: Array
    lag: Array
    share: Array  # of what the other inputs leave unexplained, how much this one explains


def sketch(data: Data, blank: Response, delays: Array, memory: float) -> Sketch:
    """Fit one input at a time to what the others leave. `delays` holds each one's least and most.

    All signals first forget what is older than `memory` rows, which takes out drift.
    """
    rows = len(data.output)
    size = 1 << (3 * rows // 2).bit_length()
    turn = np.exp(-2j * np.pi * np.arange(size // 2 + 1) / size)

    def decay(lag: Array) -> Array:
        """The spectrum of exp(-t / lag), cut off where the recording ends."""
        pole = np.exp(-1 / lag)
        return (1 - pole**rows * turn**rows) / (1 - pole * turn)  # type: ignore[no-any-return]

    table = np.c_[data.inputs[:, blank.columns] / blank.scales, data.output / blank.scale]
    changes = np.zeros(table.T.shape)
    for stretch in data.stretches:
        changes[:, stretch.start + 1 : stretch.stop] = np.diff(table[stretch], axis=0).T
    *inputs, left = np.fft.irfft(np.fft.rfft(changes, size) * decay(np.array(memory)))[:, :rows]
    lags = np.geomspace(0.5, rows / 2, int(1.5 * np.log2(rows)))
    filters = -np.expm1(-1 / lags)[:, None] * turn * decay(lags[:, None])
    left -= left.mean()

    found, parts = np.zeros((4, len(inputs))), np.zeros((len(inputs), rows))
    order = np.arange(len(inputs))
    for sweep in range(SWEEPS if len(inputs) > 1 else 1):
        for path in order:
            left += parts[path]
            lagged = np.fft.irfft(np.fft.rfft(inputs[path], size) * filters)[:, :rows]
            lagged -= lagged.mean(axis=1, keepdims=True)
            tried = np.arange(int(delays[0, path]), int(delays[1, path]) + 1)
            match = np.fft.irfft(np.fft.rfft(lagged, size).conj() * np.fft.rfft(left, size))[:, tried]
            energy = np.cumsum(lagged**2, axis=1)[:, rows - 1 - tried] + 1e-30
            # Periodic moves fit as well half a period late, so a dead time has a price.
            explained = match**2 / energy
            unexplained = np.maximum(left @ left - explained, 0) + 1e-30
            lag, delay = np.unravel_index(np.argmin(unexplained * (1 + tried / rows)), match.shape)
            gain, share = (
                match[lag, delay] / energy[lag, delay],
                explained[lag, delay] / (left @ left + 1e-30),
            )
            found[:, path] = gain, tried[delay], lags[lag], share
            parts[path] = 0
            if sweep or share > 0.1:  # at first, a weak match is only the echo of inputs still to come
                parts[path, tried[delay] :] = gain * lagged[lag, : rows - tried[delay]]
            left -= parts[path]
        order = np.argsort(-found[3])
    return Sketch(*found)


def guesses(blank: Response, sketch: Sketch) -> Iterator[Response]:
    """Linear responses like the sketch, which differ in what a sketch cannot tell."""
    main = np.argmax(np.abs(sketch.gain[: blank.moves]))
    gain, delay, lag = sketch.gain, sketch.delay, sketch.lag[main]
    minor = np.clip(delay[main] / 4, 0.4, lag / 2)
    early = np.maximum(delay - minor, 0)
    quick = np.full(len(gain), _log_rate(minor / 2))
    shared = replace(blank, core=_core(lag, minor), delay=early, rate=quick, gain=gain, lead=0 * gain)
    shared = replace(shared, slope_scale=max(1, lag / 2))
    yield shared
    # Each path has a lag of its own, and a lead that cancels the core's.
    yield replace(shared, rate=_log_rate(sketch.lag), lead=gain * np.minimum(lag / sketch.lag, 20))
    # What looks like dead time is a slow start, or a start the wrong way.
    late = _log_rate(np.maximum(delay / 3, 0.5))
    yield replace(
        shared, core=_core(lag, max(minor, delay[main] / 3)), delay=delay / 4, rate=late, lead=-gain / 4
    )
    yield replace(shared, integrating=True, gain=gain * lag / sketch.lag)


def _log_rate(lag: Array | float) -> Array:
    return np.log(-np.expm1(-1 / np.asarray(lag)))  # type: ignore[no-any-return]


def _core(slow: float, quick: float) -> Array:
    """The bias, stiffness and damping of two lags in series."""
    first, second = np.exp(-1 / slow), np.exp(-1 / quick)
    shares = np.array([(1 - first) * (1 - second) / 2, 1 - first * second])
    return np.r_[0, np.log(shares / (1 - shares))]  # type: ignore[no-any-return]
