"""Levenberg-Marquardt on a response's free-run error, with a first state fitted to each stretch."""

from dataclasses import dataclass, replace
from functools import partial
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnedge.kernel import lib, pointer
from nnedge.models.dynamic.data import FLOOR, MEMORIES, Data, Fit, evaluate, usual_starts
from nnedge.models.dynamic.priors import Prior
from nnedge.models.dynamic.response import LAGS, LOAD, SLOPE
from nnedge.networks.damping import Damping
from nnedge.records import Array

# A lag's rate stays below 1, where its lead would do nothing and could never grow.
LIMITS = {"rate": (log(1e-6), log(0.9)), "core": (-30, 30), "valves": (-6, 6), "sensor": (-6, 6)}
STALLED = 1e5  # a step that needs this many times the last one's damping only creeps along a kink
TOLERANCE = 2e-3  # a step that lowers the mean square by a smaller share is slow; two end the fit


@dataclass(frozen=True)
class _Equations:
    """The normal equations. Their unknowns are the `moved` weights, the noise shares and the first states."""

    moved: NDArray[np.intp]
    shared: Array  # the matrix without the first states; the right-hand side is its last column
    own: Array  # per stretch, the first state's own block
    coupling: Array  # per stretch, its rows of `shared`

    def reduced(self, damping: float) -> tuple[Array, Array]:
        """With each first state eliminated, so that work grows only in proportion to their number."""
        solved: Any = np.linalg.solve(self.own * (1 + damping * np.eye(self.own.shape[1])), self.coupling)
        reduced = self.shared - np.tensordot(self.coupling[..., :-1], solved, ([0, 1], [0, 1]))
        reduced[:, :-1] += np.diag((damping + 1e-12) * self.shared.diagonal() + 1e-9)
        return reduced, solved


class Posterior:
    """How probable weights and first states are, given data worth `rows` independent rows.

    The noise's size is unknown, so the cost is the logarithm of the error: on clean data the prior fades.
    """

    def __init__(self, start: Fit, data: Data, prior: Prior, rows: float) -> None:
        response = start.response
        self._data, self._prior, self._rows = data, prior, rows
        self._low, self._high = np.full((2, len(prior.free)), [[-np.inf], [np.inf]])
        for name, (low, high) in {**LIMITS, "delay": (0, prior.longest_delay)}.items():
            self._low[response.spans[name]], self._high[response.spans[name]] = low, high
        self._usual = usual_starts(response, data)
        self._firmness = np.ones(self._usual.shape)  # the precision of the first states
        self._firmness[:, SLOPE], self._firmness[:, LAGS + response.moves :] = response.pace**2, 4
        if not data.own_loads:  # the bias stands for the load of the first stretch, or of them all
            self._firmness[: 1 if data.whiten else None, LOAD] = 1e12
        self.fit = self._judged(response.weights, start.starts, start)

    def improve(self, rounds: int) -> Fit:
        damping, slow = Damping(1e-4, least=1e-10, factor=6), 0
        for _ in range(rounds):
            before, most_damping = self.fit.cost, STALLED * damping.value
            found = damping.step(before, partial(self._attempt, self._equations()))
            if not found or damping.value > most_damping:
                break
            cost, self.fit = found
            slow = slow + 1 if before - cost < TOLERANCE * self._rows else 0
            if slow == 2:
                break
        return self.fit

    def covariance(self) -> Array:
        """Of the weights; zero for those that are fixed."""
        equations = self._equations()
        moved, covariance = equations.moved, np.zeros(self._prior.precision.shape)
        inverse = np.linalg.inv(equations.reduced(0)[0][:, :-1])
        covariance[np.ix_(moved, moved)] = inverse[: len(moved), : len(moved)]
        return covariance

    def _attempt(self, equations: _Equations, damping: float) -> tuple[float, Fit]:
        reduced, solved = equations.reduced(damping)
        change = np.linalg.solve(reduced[:, :-1], reduced[:, -1])
        weights = self.fit.response.weights.copy()
        weights[equations.moved] += change[: len(equations.moved)]
        trial = self._judged(weights, self.fit.starts + solved[..., -1] - solved[..., :-1] @ change, self.fit)
        return trial.cost, trial

    def _variance(self, fit: Fit) -> float:
        return float(np.mean(fit.innovation[self._data.used] ** 2) + FLOOR)

    def _judged(self, weights: Array, starts: Array, like: Fit) -> Fit:
        weights = np.where(self._prior.free, np.clip(weights, self._low, self._high), weights)
        fit = evaluate(like.response.with_weights(weights), self._data, starts)
        off = weights - self._prior.mean
        penalty = off @ self._prior.precision @ off + np.sum(self._firmness * (starts - self._usual) ** 2)
        return replace(fit, cost=float(self._rows * np.log(self._variance(fit)) + penalty))

    def _equations(self) -> _Equations:
        fit, prior, weights = self.fit, self._prior, self.fit.response.weights
        size = len(weights)
        own = slice(size, size + fit.response.states)
        grams = _grams(fit, self._data) * (self._rows / self._data.used.sum() / self._variance(fit))
        total = grams.sum(axis=0)
        total[:size, :size] += prior.precision
        total[:size, -1] -= prior.precision @ (weights - prior.mean)
        pinned = np.where(total[:size, -1] > 0, weights >= self._high, weights <= self._low)
        moved = np.flatnonzero(prior.free & ~pinned)
        columns = np.concatenate([moved, np.arange(own.stop, len(total))])
        coupling = grams[:, own, columns]
        coupling[..., -1] -= self._firmness * (fit.starts - self._usual)
        shared = total[columns[:-1]][:, columns]
        firm = self._firmness[..., None] * np.eye(fit.response.states)
        return _Equations(moved, shared, grams[:, own, own] + firm, coupling)


def _grams(fit: Fit, data: Data) -> Array:
    """Per stretch, the products of the columns: by weights, by first state, by noise shares, innovation."""
    response = fit.response
    width = len(response.weights) + response.states
    extra = np.column_stack([data.means(fit.error), fit.innovation] if data.whiten else [fit.innovation])
    grams = np.empty((len(data.stretches), *[width + extra.shape[1]] * 2))
    for gram, start, (inputs, first, rows) in zip(grams, fit.starts, data.runs(), strict=True):
        jacobian = np.empty((len(inputs) - first, width))
        response.run(start.copy(), inputs, first, jacobian)
        if data.whiten:
            filtering = 1 / MEMORIES, fit.shares, np.empty(len(MEMORIES) * width)
            lib.nn_whiten(pointer(jacobian), len(jacobian), width, *map(pointer, filtering))
        jacobian, others = jacobian[data.used[rows]], extra[rows][data.used[rows]]
        gram[:width, :width] = jacobian.T @ jacobian
        gram[width:, :width] = others.T @ jacobian
        gram[:width, width:] = gram[width:, :width].T
        gram[width:, width:] = others.T @ others
    units = np.ones(grams.shape[1])
    units[: len(response.chain)] = response.chain
    units[:width] /= response.scale
    grams *= np.outer(units, units)
    return grams
