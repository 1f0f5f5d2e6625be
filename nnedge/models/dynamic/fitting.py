"""Levenberg-Marquardt on a response's free-run error, with a first state fitted to each stretch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nnedge.kernel import lib, pointer
from nnedge.models.dynamic.response import LAGS, LEVEL, LOAD, SLOPE, Response
from nnedge.records import Array

NOISE_LAGS = lib.NN_NOISE_LAGS
FLOOR = 1e-14  # of the scaled mean square error: below it a fit is exact
SLOWEST_RATE = 1e-6


@dataclass(frozen=True)
class Data:
    """One controlled tag's rows, and which of them a fit may learn from."""

    inputs: Array
    output: Array
    stretches: Sequence[slice]
    used: NDArray[np.bool_]
    whiten: bool = False  # allow for unmeasured loads, by fitting only what the past errors do not predict
    load_spread: float = 1e-6  # how far the load may differ between stretches


@dataclass(frozen=True)
class Prior:
    """What the weights are likely to be before the data is seen."""

    mean: Array
    precision: Array  # a matrix
    longest_delay: float


@dataclass(frozen=True)
class Fit:
    response: Response
    starts: Array  # (stretches, states)
    error: Array  # scaled, per row: measured less modelled; zero outside the stretches
    surprise: Array  # the error, whitened if the data asks for that
    shares: Array  # of the noise model
    curvature: Array | None = None  # of the log posterior by the weights


def running_means(signal: Array, stretches: Sequence[slice]) -> Array:
    """(rows, NOISE_LAGS): means of the rows before each, over ever longer times."""
    means, signal = np.zeros((len(signal), NOISE_LAGS)), np.ascontiguousarray(signal)
    for rows in stretches:
        lib.nn_running_means(pointer(signal[rows]), rows.stop - rows.start, pointer(means[rows]))
    return means


def first_states(response: Response, data: Data) -> Array:
    return np.array(
        [
            response.near_rest(data.inputs[max(rows.start - 1, 0)], data.output[rows.start])
            for rows in data.stretches
        ]
    )


def evaluate(response: Response, starts: Array, data: Data) -> Fit:
    error = np.zeros(len(data.output))
    for start, rows in zip(starts, data.stretches, strict=True):
        error[rows] = (data.output[rows] - response.run(start.copy(), data.inputs, rows)) / response.scale
    error = np.clip(np.where(np.isnan(error), 1e3, error), -1e3, 1e3)
    if not data.whiten:
        return Fit(response, starts, error, error, np.zeros(NOISE_LAGS))
    means = running_means(error, data.stretches)
    seen = means[data.used]
    gram = seen.T @ seen
    shares = np.linalg.solve(
        gram + (1e-10 * gram[0, 0] + FLOOR) * np.eye(NOISE_LAGS), seen.T @ error[data.used]
    )
    return Fit(response, starts, error, error - means @ shares, shares)


def independent_rows(error: Array) -> float:
    """How many independent errors these correlated ones are worth."""
    size = len(error)
    correlation = np.fft.irfft(np.abs(np.fft.rfft(error, 2 * size)) ** 2)[: size // 4 + 1]
    correlation = correlation[1:] / (correlation[0] + FLOOR)
    return float(size / (1 + 2 * correlation[np.logical_and.accumulate(correlation > 0)].sum()))


def improve(
    fit: Fit,
    data: Data,
    prior: Prior,
    free: NDArray[np.bool_],
    rounds: int,
    rows: float,
    tolerance: float = 1e-3,
) -> Fit:
    """Move the `free` weights and the first states towards their most probable values.

    The size of the noise is unknown, so the cost is the log of the error, times `rows` independent rows.
    """
    response = fit.response
    low, high = np.full((2, len(free)), [[-np.inf], [np.inf]])
    low[response.spans["delay"]], high[response.spans["delay"]] = 0, prior.longest_delay
    low[response.spans["rate"]], high[response.spans["rate"]] = np.log(SLOWEST_RATE), 0
    usual_starts = first_states(response, data)
    firmness = np.ones(response.states)
    firmness[[LEVEL, SLOPE, LOAD]] = 1, response.slope_scale**2, data.load_spread**-2
    firmness[LAGS + response.moves :] = 4

    def variance(fit: Fit) -> float:
        return float(np.mean(fit.surprise[data.used] ** 2) + FLOOR)

    def cost(fit: Fit) -> float:
        off = fit.response.weights - prior.mean
        penalty = off @ prior.precision @ off + np.sum(firmness * (fit.starts - usual_starts) ** 2)
        return float(rows * np.log(variance(fit)) + penalty)

    fit = evaluate(response, fit.starts, data)
    best, damping, slow = cost(fit), 1e-4, 0
    for _ in range(rounds):
        weights, size = fit.response.weights, len(free)
        grams = _grams(fit, data) * (rows / data.used.sum() / variance(fit))
        own = slice(size, size + response.states)
        shared = np.r_[np.flatnonzero(free), own.stop + np.arange(NOISE_LAGS * data.whiten)]
        total = grams.sum(axis=0)
        total[:size, :size] += prior.precision
        total[:size, -1] -= prior.precision @ (weights - prior.mean)
        pinned = np.where(total[:size, -1] > 0, weights >= high, weights <= low)
        shared = np.setdiff1d(shared, np.flatnonzero(pinned))
        moved = shared[shared < size]

        # Each stretch's first state is eliminated, so the work grows only in proportion to their number.
        own_gram = grams[:, own, own] + np.diag(firmness)
        coupling = grams[:, own, np.r_[shared, -1]]
        coupling[..., -1] -= firmness * (fit.starts - usual_starts)
        system = total[np.ix_(shared, np.r_[shared, -1])]
        for _ in range(8):
            solved = np.linalg.solve(own_gram * (1 + damping * np.eye(response.states)), coupling)
            reduced = system - np.tensordot(coupling[..., :-1], solved, ([0, 1], [0, 1]))
            brake = np.diag(damping * system.diagonal() + 1e-9)
            change = np.linalg.solve(reduced[:, :-1] + brake, reduced[:, -1])
            tried = weights.copy()
            tried[moved] += change[: len(moved)]
            starts = fit.starts + solved[..., -1] - solved[..., :-1] @ change
            trial = evaluate(response.with_weights(np.clip(tried, low, high)), starts, data)
            if (trial_cost := cost(trial)) < best:
                break
            damping *= 6
        else:
            break
        slow = slow + 1 if best - trial_cost < tolerance * rows else 0
        fit, best, damping = trial, trial_cost, max(damping / 6, 1e-10)
        if slow == 2:
            break
    return fit


def _grams(fit: Fit, data: Data) -> Array:
    """Per stretch, the products of the columns [by weights, by first state, by noise shares, surprise]."""
    response = fit.response
    width = len(response.weights) + response.states
    extra = fit.surprise[:, None]
    if data.whiten:
        extra = np.hstack([running_means(fit.error, data.stretches), extra])
    grams = np.empty((len(data.stretches), *[width + extra.shape[1]] * 2))
    for gram, start, rows in zip(grams, fit.starts, data.stretches, strict=True):
        jacobian = np.empty((rows.stop - rows.start, width))
        response.run(start.copy(), data.inputs, rows, jacobian=jacobian)
        if data.whiten:
            work = np.empty(NOISE_LAGS * width)
            lib.nn_whiten(pointer(jacobian), len(jacobian), width, pointer(fit.shares), pointer(work))
        jacobian[~data.used[rows]] = 0
        others = extra[rows] * data.used[rows, None]
        gram[:width, :width] = jacobian.T @ jacobian
        gram[width:, :width] = others.T @ jacobian
        gram[:width, width:] = gram[width:, :width].T
        gram[width:, width:] = others.T @ others
    units = np.r_[np.r_[response.stretch, np.ones(response.states)] / response.scale, np.ones(extra.shape[1])]
    return grams * np.outer(units, units)
