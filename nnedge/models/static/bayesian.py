"""Fitting with no tuning: the data set the noise and the penalty on each group of weights (MacKay, 1992)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nnedge.networks.layered import Layered
from nnedge.records import Array

WILD = 4.0  # standard deviations past which a row is taken for a mistake
ROUNDS = 40
STEPS = 3  # of Levenberg-Marquardt between two updates of the penalties
PENALTIES = (1e-3, 1e12)
GROWTH = 3.0  # of a penalty in one round: any faster, and a curve is pruned before it is found


@dataclass(frozen=True)
class Examples:
    inputs: Array
    results: Array
    ramps: Array  # (rows, ramps): the shapes in time from which an unmeasured drift is built

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Examples":
        return Examples(self.inputs[rows], self.results[rows], self.ramps[rows])


class EvidenceFit:
    """A network being fitted. Its parameters are the weights that are free, then the heights of the ramps.

    `groups` numbers each weight's group, in which all share a penalty; -1 holds a weight still.
    """

    def __init__(
        self, network: Layered, groups: NDArray[np.intp], ramps: int, noise: Array, least_noise: Array
    ) -> None:
        self.network, self.noise, self._least_noise = network, noise, least_noise
        self.free = np.flatnonzero(groups >= 0)
        self._spreads = network.scaling[1].scale
        drifts = groups.max() + 1 + np.tile(np.arange(len(noise)), ramps)
        self._groups = np.unique(np.concatenate([groups[self.free], drifts]), return_inverse=True)[1]
        self._parameters = np.concatenate([network.weights[self.free], np.zeros(len(drifts))])
        self._penalties = np.concatenate([np.ones(len(self.free)), np.full(len(drifts), 1e4)])
        self._damping = 1.0
        self.evidence = -np.inf
        self._of_data = np.zeros((len(self._parameters),) * 2)  # the cost's curvature, less the penalties

    def drift(self, examples: Examples) -> Array:
        heights = self._parameters[len(self.free) :].reshape(-1, len(self.noise))
        drift: Array = examples.ramps @ heights * self._spreads
        return drift

    def errors(self, examples: Examples) -> Array:
        errors: Array = examples.results - self.network.predict(examples.inputs) - self.drift(examples)
        return errors

    def covariance(self, weights: NDArray[np.intp], least_prior: Array) -> Array:
        """How unsure some weights are while the others stand still, if each had at least a given variance."""
        chosen = np.r_[np.searchsorted(self.free, weights), len(self.free) : len(self._parameters)]
        penalties = self._penalties[chosen]
        penalties[: len(weights)] = penalties[: len(weights)].clip(max=1 / least_prior)
        covariance: Array = np.linalg.inv(self._of_data[np.ix_(chosen, chosen)] + np.diag(penalties))
        return (covariance + covariance.T)[: len(weights), : len(weights)] / 2

    def run(self, examples: Examples) -> None:
        for _ in range(ROUNDS):
            for _ in range(STEPS):
                slopes, cost = self._descend(examples)
            before = self.evidence
            self._weigh(examples, slopes, cost)
            if abs(self.evidence - before) < 0.02 * len(self.noise) ** 2:
                break

    def _descend(self, examples: Examples) -> tuple[Array, float]:
        """One step. Returns the slopes before it, in units of the noise, and the cost after it."""
        rows, results = examples.results.shape
        errors = self.errors(examples) / self.noise
        trust = WILD / np.maximum(np.abs(errors), WILD)
        by_weights = self.network.linearise(examples.inputs)[2][..., self.free]
        by_heights = np.kron(examples.ramps, np.diag(self._spreads)).reshape(rows, results, -1)
        slopes = np.concatenate([by_weights, by_heights], axis=2) * (trust / self.noise)[..., None]
        slopes = slopes.reshape(rows * results, -1)
        self._of_data = slopes.T @ slopes
        curvature = self._of_data + np.diag(self._penalties)
        downhill = slopes.T @ (errors * trust).ravel() - self._penalties * self._parameters
        start, cost = self._parameters, self._cost(examples)
        for _ in range(12):
            self._set(start + np.linalg.solve(curvature + self._damping * np.eye(len(start)), downhill))
            if (lower := self._cost(examples)) <= cost + 1e-3:
                self._damping /= 3
                return slopes, lower
            self._damping = max(4 * self._damping, 1e-2)
        self._set(start)
        self._damping = 1.0
        return slopes, cost

    def _cost(self, examples: Examples) -> float:
        """Squares, but only their logarithm for a wild row, so that it cannot bend the fit."""
        squares = (self.errors(examples) / self.noise) ** 2
        tamed = np.minimum(squares, WILD**2) + WILD**2 * np.log(np.maximum(squares / WILD**2, 1))
        return float(tamed.sum() + self._penalties @ self._parameters**2)

    def _weigh(self, examples: Examples, slopes: Array, cost: float) -> None:
        curvature = self._of_data + np.diag(self._penalties)
        covariance = np.linalg.inv(curvature)
        occam = np.linalg.slogdet(curvature)[1] - np.log(self._penalties).sum()
        self.evidence = -(cost + occam) / 2 - len(examples.results) * np.log(self.noise).sum()

        determined = (1 - self._penalties * covariance.diagonal()).clip(1e-9)
        sizes = np.bincount(self._groups, self._parameters**2) + 1e-20
        wanted = (np.bincount(self._groups, determined) / sizes).clip(*PENALTIES)[self._groups]
        self._penalties = np.minimum(wanted, GROWTH * self._penalties)

        errors = np.abs(self.errors(examples))
        leverage = ((slopes @ covariance) * slopes).sum(axis=1).reshape(errors.shape)
        freedom = (1 - leverage.mean(axis=0)).clip(0.05)
        sound = errors <= WILD * 1.48 * np.median(errors, axis=0).clip(self._least_noise)
        variance = (errors**2 * sound).sum(axis=0) / sound.sum(axis=0) / freedom
        self.noise = np.sqrt(variance).clip(self._least_noise)

    def _set(self, parameters: Array) -> None:
        weights = self.network.weights
        weights[self.free] = parameters[: len(self.free)]
        self._parameters, self.network.weights = parameters, weights
