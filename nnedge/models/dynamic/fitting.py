"""The prediction-error method: Levenberg-Marquardt on a response, its noise model and its first states."""

from dataclasses import dataclass, replace
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnedge.models.dynamic.data import FLOOR, Data, Fit, evaluate, usual_starts
from nnedge.models.dynamic.loads import SPREAD, sensitivities
from nnedge.models.dynamic.noise import HIGHEST, LOWEST, Noise
from nnedge.models.dynamic.priors import Prior
from nnedge.models.dynamic.response import LAGS, LOAD, SLOPE
from nnedge.networks.least_squares import Damping, minimise
from nnedge.records import Array

LIMITS = {"core": (-30, 30), "valves": (-6, 6), "sensor": (-6, 6)}
# How many of a path's lags the rows must span. A second path has little to go on, and would follow a drift.
LAGS_SHOWN, SECOND_LAGS = 4, 32
TOLERANCE = 2e-3  # a step that lowers the mean square by a smaller share is slow; two end the fit


@dataclass(frozen=True)
class _Equations:
    """The normal equations. Their unknowns are the `moved` weights and the first states."""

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
    With `fit_noise`, the noise model's weights follow the response's among the unknowns.
    """

    def __init__(self, start: Fit, data: Data, prior: Prior, rows: float, fit_noise: bool = False) -> None:
        response, self._data, self._rows = start.response, data, rows
        self._size, self._sources = len(prior.free), len(start.noise) * fit_noise
        slowest = len(data.output) / np.where(response.second, SECOND_LAGS, LAGS_SHOWN)
        rates = np.minimum(-np.log(slowest), response.rate), log(0.9)  # nearer 1, no lead could regrow
        low, high = np.full((2, self._size), [[-np.inf], [np.inf]])
        for name, (least, most) in {**LIMITS, "delay": (0, prior.longest_delay), "rate": rates}.items():
            low[response.spans[name]], high[response.spans[name]] = least, most
        self._low, self._high = np.r_[low, LOWEST * self._sources], np.r_[high, HIGHEST * self._sources]
        self._mean = np.r_[prior.mean, self._unknowns(start)[self._size :]]
        self._free = np.r_[prior.free, np.ones(3 * self._sources, bool)]
        self._precision = np.eye(len(self._free)) / SPREAD**2
        self._precision[: self._size, : self._size] = prior.precision
        self._usual = usual_starts(response, data)
        self._firmness = np.ones(self._usual.shape)  # the precision of the first states
        self._firmness[:, SLOPE], self._firmness[:, LAGS + response.moves :] = response.pace**2, 4
        if not data.own_loads:
            self._firmness[:, LOAD] = 1e12
        self.fit = self._judged(self._unknowns(start), start.starts, start)

    def improve(self, rounds: int) -> Fit:
        minimise(self, Damping(1e-4, least=1e-10, factor=6), rounds, patience=2)
        return self.fit

    def linearise(self) -> float:
        self._at_fit = self._equations()
        return self.fit.cost

    def attempt(self, damping: float) -> tuple[float, Fit]:
        reduced, solved = self._at_fit.reduced(damping)
        change = np.linalg.solve(reduced[:, :-1], reduced[:, -1])
        weights = self._unknowns(self.fit)
        weights[self._at_fit.moved] += change
        trial = self._judged(weights, self.fit.starts + solved[..., -1] - solved[..., :-1] @ change, self.fit)
        return trial.cost, trial

    def accept(self, trial: Fit, before: float, after: float) -> bool:
        self.fit = trial
        return before - after < min(TOLERANCE * self._rows, 2)

    def covariance(self) -> Array:
        """Of the response's weights; zero for those that are fixed."""
        equations = self._at_fit = self._equations()
        moved, covariance = equations.moved, np.zeros(self._precision.shape)
        covariance[np.ix_(moved, moved)] = np.linalg.inv(equations.reduced(0)[0][:, :-1])
        return covariance[: self._size, : self._size]

    def moved_by(self, step: Array) -> Fit:
        """With that change of the response's weights, and the first states that then suit it best."""
        equations, change = self._at_fit, np.pad(step, (0, 3 * self._sources))
        solved = np.linalg.solve(equations.own, equations.coupling[..., :-1]) @ change[equations.moved]
        return self._judged(self._unknowns(self.fit) + change, self.fit.starts - solved, self.fit)

    def _unknowns(self, fit: Fit) -> Array:
        return np.concatenate([fit.response.weights, fit.noise.weights[: self._sources].ravel()])

    def _variance(self, fit: Fit) -> float:
        return float(fit.innovation @ fit.innovation / self._data.count + FLOOR)

    def _judged(self, weights: Array, starts: Array, like: Fit) -> Fit:
        weights = np.where(self._free, weights.clip(self._low, self._high), weights)
        noise = Noise(weights[self._size :].reshape(-1, 3)) if self._sources else like.noise
        fit = evaluate(like.response.with_weights(weights[: self._size]), noise, self._data, starts)
        off = weights - self._mean
        penalty = off @ self._precision @ off + np.sum(self._firmness * (starts - self._usual) ** 2)
        return replace(fit, cost=float(self._rows * np.log(self._variance(fit)) + penalty))

    def _equations(self) -> _Equations:
        fit, weights, states = self.fit, self._unknowns(self.fit), self.fit.response.states
        grams = self._grams() * (self._rows / self._data.count / self._variance(fit))
        own = slice(self._size, self._size + states)
        places = np.r_[: self._size, own.stop : grams.shape[1]]  # of the weights, then the innovation
        total = grams.sum(axis=0)[places[:-1]][:, places]
        total[:, :-1] += self._precision
        total[:, -1] -= self._precision @ (weights - self._mean)
        pinned = np.where(total[:, -1] > 0, weights >= self._high, weights <= self._low)
        moved = np.flatnonzero(self._free & ~pinned)
        columns = np.append(moved, -1)
        coupling = grams[:, own, places[columns]]
        coupling[..., -1] -= self._firmness * (fit.starts - self._usual)
        firm = self._firmness[..., None] * np.eye(states)
        return _Equations(moved, total[moved][:, columns], grams[:, own, own] + firm, coupling)

    def _grams(self) -> Array:
        """Per stretch, the products of the columns: weights, first state, noise weights, innovation."""
        fit, data, response = self.fit, self._data, self.fit.response
        extra = fit.innovation[None]
        if self._sources:
            extra = np.vstack([sensitivities(fit.noise, fit.error, fit.innovation, data), extra])
        width = self._size + response.states
        grams = np.empty((len(data.stretches), *[width + len(extra)] * 2))
        for gram, start, (inputs, first, rows) in zip(grams, fit.starts, data.runs, strict=True):
            jacobian, others = np.empty((len(inputs) - first, width)), extra[:, rows]
            response.run(start.copy(), inputs, first, jacobian)
            fit.noise.filter(fit.error[rows], jacobian)
            gram[:width, :width] = jacobian.T @ jacobian
            gram[width:, :width] = others @ jacobian
            gram[:width, width:] = gram[width:, :width].T
            gram[width:, width:] = others @ others.T
        units = np.ones(grams.shape[1])
        units[: self._size] = response.chain
        units[:width] *= fit.inflation / response.scale
        grams *= np.outer(units, units)
        return grams
