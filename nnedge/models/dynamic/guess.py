"""First guesses at a response. Dead times fill the error with false minima, so they are searched."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nnedge.models.dynamic.data import FLOOR, Data, Indices, independent_rows
from nnedge.models.dynamic.response import Response
from nnedge.records import Array

SWEEPS = 3
CHANCE = 12  # the evidence that an unrelated input can reach, with so many lags and dead times to try


@dataclass(frozen=True)
class Sketch:
    """Each input as a gain, a dead time and one lag, in rows and scaled units."""

    gain: Array
    delay: Array
    lag: Array
    evidence: Array  # how much the input explains, in units of the noise
    main: int  # the move with the most

    def of(self, paths: Indices) -> "Sketch":
        return Sketch(self.gain[paths], self.delay[paths], self.lag[paths], self.evidence[paths], self.main)


def sketch(data: Data, blank: Response, delays: Array, memory: float) -> Sketch:
    """Fit one input at a time to what the others leave. `delays` has a row of least and a row of most.

    Every signal first forgets what is older than `memory` rows, which takes out drift.
    """
    rows = len(data.output)
    size = 1 << (3 * rows // 2).bit_length()
    turn = np.exp(-2j * np.pi * np.arange(size // 2 + 1) / size)

    def decay(lag: Array | float) -> Array:
        """The spectrum of exp(-t / lag), cut off where the recording ends."""
        spectrum: Array = (1 - np.exp(-rows / lag) * turn**rows) / (1 - np.exp(-1 / lag) * turn)
        return spectrum

    table = np.column_stack([data.inputs[:, blank.columns] / blank.scales, data.filled / blank.scale])
    changes = np.zeros(table.T.shape)
    for stretch in data.stretches:
        changes[:, stretch.start + 1 : stretch.stop] = np.diff(table[stretch], axis=0).T
    *inputs, left = np.fft.irfft(np.fft.rfft(changes, size) * decay(memory))[:, :rows]
    left -= left.mean()
    lags = np.geomspace(0.5, rows / 2, int(1.2 * np.log2(rows)))
    filters = (-np.expm1(-1 / lags)[:, None] * turn * decay(lags[:, None])).astype(np.complex64)
    spectra, energies = np.fft.rfft(inputs, size).astype(np.complex64), {}

    def match(path: int) -> tuple[float, int, float]:
        responses = spectra[path] * filters
        tried = np.arange(int(delays[0, path]), int(delays[1, path]) + 1)
        if path not in energies:
            lagged = np.fft.irfft(responses)[:, :rows]
            lagged -= lagged.mean(axis=1, keepdims=True)
            energies[path] = np.cumsum(lagged**2, axis=1, dtype=float)[:, rows - 1 - tried] + FLOOR
        overlap = np.fft.irfft(responses.conj() * np.fft.rfft(left, size).astype(np.complex64))[:, tried]
        gains = overlap / energies[path]
        # Periodic moves fit as well half a period late, so a dead time has a price.
        misses = np.maximum(left @ left - gains * overlap, 1e-6 * (left @ left)) * (1 + tried / rows)
        lag, column = np.unravel_index(np.argmin(misses), misses.shape)
        gain, delay = gains[lag, column], tried[column]
        parts[path] = np.r_[np.zeros(delay), gain * np.fft.irfft(responses[lag])[: rows - delay]]
        parts[path] -= parts[path].mean()
        return gain, delay, lags[lag]

    found, parts = np.zeros((3, len(inputs))), np.zeros((len(inputs), rows))
    order = np.arange(len(inputs))
    for sweep in range(SWEEPS if len(inputs) > 1 else 1):
        for path in order:
            left += parts[path]
            found[:, path] = match(int(path))
            # At first, a weak match may be only the echo of an input still to come.
            if sweep == 0 and len(inputs) > 1 and parts[path] @ parts[path] < 0.1 * (left @ left):
                parts[path] = 0
            left -= parts[path]
        order = np.argsort(-np.sum(parts**2, axis=1))
    evidence = np.sum(parts**2, axis=1) / (left @ left + FLOOR) * independent_rows(left)
    main = int(np.argmax(evidence[: blank.moves]))
    vague = (evidence < CHANCE * (1 + 50 * found[1] / rows)) & (np.arange(len(inputs)) != main)
    gain, delay, lag = found
    return Sketch(
        gain * ~vague, np.where(vague, delays[0], delay), np.where(vague, lag[main], lag), evidence, main
    )


def plainest(blank: Response, sketch: Sketch, order: int = 3) -> Response:
    """The sketch as a response of that order, with the main move's lag for every path."""
    lag = sketch.lag[sketch.main]
    minor = np.clip(sketch.delay[sketch.main] / 4, 0.5, max(lag / 2, 0.5)) if order > 1 else 0.05
    return replace(
        blank,
        pace=max(1.0, float(lag) / 2),
        core=_lags(lag, minor),
        delay=np.maximum(sketch.delay - minor, 0),
        rate=np.full(len(sketch.gain), _log_rate(max(minor / 2, 0.5)) if order > 2 else 0.0),
        gain=sketch.gain,
        lead=0 * sketch.gain,
    )


def raised(response: Response, order: int) -> Response:
    """Nearly the same response, with one more short lag that a fit can lengthen."""
    if order == 2:
        return replace(response, core=np.r_[response.core[0], _lags(response.lag, 0.4)[1:]])
    return replace(response, rate=np.full(len(response.rate), _log_rate(0.5)))


def integrator(response: Response) -> Response:
    """It starts alike, and never settles. With a lead it could pass for a lag again."""
    return replace(response, integrating=True, lead=0 * response.lead)


def variations(blank: Response, sketch: Sketch) -> Iterator[Response]:
    """Third-order responses that a sketch cannot tell apart."""
    plain, main = plainest(blank, sketch), sketch.main
    gain, delay, lag = sketch.gain, sketch.delay, sketch.lag[main]
    # Each path has its own lag, and a lead that cancels the core's.
    yield replace(plain, rate=_log_rate(sketch.lag), lead=gain * np.minimum(lag / sketch.lag, 20))
    yield replace(plain, core=_lags(0.5, 0.3), rate=_log_rate(sketch.lag))
    # A slow tail, or an overshoot.
    yield replace(plain, rate=_log_rate(3 * sketch.lag + 1), lead=gain)
    # The lag is in the paths, and the core rings.
    for rows in delay[main] / 4 + 1.5, (delay[main] + lag) / 2 + 1.5:
        pole = np.exp((1j - 0.4) / rows)
        early = np.maximum(delay - rows, 0)
        yield replace(plain, core=_poles(pole, pole.conj()), delay=early, rate=_log_rate(sketch.lag))
    # Some of the dead time is a start the wrong way.
    for share in 0.2, 0.45, 0.7, 1:
        lost = share * delay + 0.5
        core = _lags(max(lag, lost[main] / 2), 0.5 + lost[main] / 20)
        early = np.maximum(delay - lost, 0)
        yield replace(plain, core=core, delay=early, rate=_log_rate(0.5 + lost / 2), lead=-gain)


def shaken(response: Response, rng: np.random.Generator) -> Response:
    """With the timing of some paths drawn afresh, in case the sketch mixed up their effects."""
    anew, lag = rng.random(len(response.rate)) < 0.5, max(response.lag, 2 * response.pace)
    delay = rng.uniform(0, 0.5 * lag + 1.5 * response.delay.min(), len(anew))
    rate = _log_rate(lag * np.exp(rng.uniform(-2.5, 0, len(anew))) + 0.5)
    return replace(
        response,
        core=np.r_[response.core[0], _lags(response.lag * rng.uniform(0.3, 1) + 0.5, 0.4)[1:]],
        delay=np.where(anew, delay, response.delay),
        rate=np.where(anew, rate, response.rate),
        lead=response.lead * ~anew,
    )


def _log_rate(lag: Array | float) -> Array:
    rate: Array = np.log(-np.expm1(-1 / lag))
    return rate


def _lags(slow: float, quick: float) -> Array:
    return _poles(np.exp(-1 / slow), np.exp(-1 / quick))


def _poles(first: complex, second: complex) -> Array:
    """The bias, stiffness and damping of a core with these poles."""
    shares = np.real([(1 - first) * (1 - second) / 2, 1 - first * second])
    return np.array([0, *np.log(shares / (1 - shares))])
