"""One controlled tag's rows, and how far a response's free run is from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nnedge.kernel import lib, pointer
from nnedge.models.dynamic.response import LOAD, Response
from nnedge.records import Array

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
MEMORIES = np.array([1, 2, 4, 10, 25, 70, 200.0])  # of the running means, in rows
FLOOR = 1e-14  # a scaled mean square below which a fit is exact


@dataclass(frozen=True)
class Data:
    inputs: Array
    output: Array
    stretches: Sequence[slice]
    lead_in: int  # rows at the head of a stretch that answer moves from before it
    used: Mask  # the rows that a fit may learn from
    whiten: bool = False  # allow for unmeasured loads: fit only what the past errors do not predict
    own_loads: bool = False  # let each stretch have a constant load

    def runs(self) -> Iterator[tuple[Array, int, slice]]:
        """Per stretch: its inputs, the one of them where a run starts, and the rows that the run covers."""
        for rows in self.stretches:
            first = min(self.lead_in, (rows.stop - rows.start) * 2 // 3)
            yield self.inputs[rows], first, slice(rows.start + first, rows.stop)

    @property
    def covered(self) -> Mask:
        covered = np.zeros(len(self.output), bool)
        for _, _, rows in self.runs():
            covered[rows] = True
        return covered

    def means(self, signal: Array) -> Array:
        return running_means(signal, [rows for _, _, rows in self.runs()])


@dataclass(frozen=True)
class Fit:
    response: Response
    starts: Array  # the first state of each run
    error: Array  # per row, scaled: measured less modelled; zero where no run covers it
    innovation: Array  # the error, less what its past predicts if the data is whitened
    shares: Array  # of the error's running means, in that prediction
    cost: float = np.inf


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2) + FLOOR**2))


def white_noise(error: Array) -> float:
    """The standard deviation of the part of it that is new in each row."""
    return rms(np.diff(error)) / 2**0.5


def running_means(signal: Array, stretches: Sequence[slice]) -> Array:
    """A column per memory: the mean of the rows before each."""
    means, signal = np.zeros((len(signal), len(MEMORIES))), np.ascontiguousarray(signal)
    for rows in stretches:
        count = rows.stop - rows.start
        lib.nn_running_means(pointer(signal[rows]), count, pointer(1 / MEMORIES), pointer(means[rows]))
    return means


def ahead_error(error: Array, data: Data, rows: float) -> Array:
    """The error of predicting about `rows` ahead: what is left when an offset is tracked at that pace."""
    left: Array = error - data.means(error)[:, np.argmin(np.abs(np.log(MEMORIES / rows)))]
    return left


def independent_rows(error: Array) -> float:
    """How many independent errors these correlated ones are worth."""
    size = len(error)
    correlation = np.fft.irfft(np.abs(np.fft.rfft(error, 2 << size.bit_length())) ** 2)[: size // 4 + 1]
    correlation = correlation[1:] / (correlation[0] + FLOOR)
    return float(size / (1 + 2 * correlation[np.logical_and.accumulate(correlation > 0)].sum()))


def usual_gains(response: Response, data: Data) -> Array:
    """Per move, over one standard deviation either side of its mean."""
    return response.gains(data.inputs.mean(axis=0), data.inputs[:, : response.moves].std(axis=0))


def usual_starts(response: Response, data: Data) -> Array:
    """Each run's first state if it shows its first reading, with lags at their inputs and no load."""
    starts = np.array([response.rest(inputs[0], data.output[rows.start]) for inputs, _, rows in data.runs()])
    starts[:, LOAD] = 0
    return starts


def evaluate(response: Response, data: Data, starts: Array | None = None) -> Fit:
    starts = usual_starts(response, data) if starts is None else starts
    error = np.zeros(len(data.output))
    for start, (inputs, first, rows) in zip(starts, data.runs(), strict=True):
        error[rows] = data.output[rows] - response.run(start.copy(), inputs, first)
    error = np.fmax(np.fmin(error, 1e3 * response.scale), -1e3 * response.scale) / response.scale
    if not data.whiten:
        return Fit(response, starts, error, error, np.zeros(0))
    means = data.means(error)
    seen = means[data.used]
    gram = seen.T @ seen
    shares = np.linalg.solve(
        gram + (1e-10 * gram[0, 0] + FLOOR) * np.eye(len(gram)), seen.T @ error[data.used]
    )
    return Fit(response, starts, error, error - means @ shares, shares)
