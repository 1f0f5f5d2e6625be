"""Fitting candidate responses to one CV's rows, and the one score by which they are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nnedge.models.dynamic import priors, radiation
from nnedge.models.dynamic.data import (
    FLOOR,
    Data,
    Fit,
    Indices,
    evaluate,
    free_run,
    independent_rows,
    whitened,
)
from nnedge.models.dynamic.fitting import Posterior
from nnedge.models.dynamic.noise import Noise
from nnedge.models.dynamic.response import DAMPING, STIFFNESS, Response
from nnedge.models.dynamic.units import wiring
from nnedge.models.workers import each
from nnedge.records import Array

FOLDS, BLOCKS = 4, 16
LEAST_ROWS = 120  # mismatch correlates the errors too, and must not leave the prior in charge
CLEARLY = 1.5  # standard errors by which a larger candidate must score better
UNSETTLED = 0.2  # of the strongest effect
HORIZONS = (0.1, 1, 10, 1e4)  # times the process's pace: how far ahead the score looks
GLANCE = 1500  # readings, at least, on which starts are compared
WORK = 1.5e9  # rows × weights² × rounds that one fit may spend


@dataclass(frozen=True)
class Overrides:
    """What plant.toml settles."""

    order: int | None
    integrating: bool | None
    units: int | None
    delays: Array  # per input, in rows; NaN where the data decides
    longest_delay: float


@dataclass(frozen=True)
class Form:
    """Which weights a candidate may change."""

    order: int = 3
    shared: bool = False  # its lags and dead times are another CV's, and stay so
    exact: bool = False  # errors are weighed by the noise model itself, which is fitted along with the rest


@dataclass(frozen=True, eq=False)
class Candidate:
    form: Form
    fit: Fit
    folds: tuple[Fit, ...]  # each was refitted without the rows of one fold
    predicted: Array  # per row, the free run of the fit that left it out
    scores: Array  # (horizons, blocks): the log of that error

    def beats(self, simpler: Self, margin: float) -> bool:
        """Whether its error is clearly lower, and by that share at least."""
        gains = (simpler.scores - self.scores).mean(axis=0)
        return bool(gains.mean() > max(margin, CLEARLY * gains.std(ddof=1) / np.sqrt(len(gains))))


class Trials:
    """The folds are blocks spread over the recording. A free run passes through them without seeing them.

    `pace` is about the rows that the process takes to answer.
    """

    def __init__(self, data: Data, usual: Response, overrides: Overrides) -> None:
        self.data, self.usual, self.overrides = data, usual, overrides
        least = 2 * float(np.median(np.diff(np.flatnonzero(data.used))))
        self.pace = float(np.clip(2 * usual.pace, least, max(len(data.output) / 20, least)))
        self._glance = _head(
            data, max(GLANCE * len(data.output) // data.count, int(30 * (self.pace + usual.memory)))
        )
        self._still = np.ptp(data.inputs, axis=0) == 0
        tested = data.used.copy()
        for _, _, rows in data.runs:  # every fit needs the readings that tell a run's first state
            readings = rows.start + np.flatnonzero(data.used[rows])
            tested[readings[: max(3, len(readings) // 30)]] = False
        tested = tested if tested.sum() >= BLOCKS else data.used
        self.tested: Indices = np.flatnonzero(tested)
        self._blocks = np.arange(len(self.tested)) * BLOCKS // len(self.tested)
        inputs = data.inputs[:: 1 + len(data.inputs) // 20_000][:5000]
        mirrored = np.clip(2 * inputs.mean(axis=0) - inputs, inputs.min(axis=0), inputs.max(axis=0))
        self.novel_inputs = np.vstack([inputs[::-1], mirrored])

    def reweighed(self, fit: Fit, weighting: Noise) -> Fit:
        return evaluate(fit.response, weighting, self.data, fit.starts)

    def is_cheap(self, response: Response) -> bool:
        return self.data.count * len(response.weights) ** 2 < WORK / 100

    def worth(self, fit: Fit) -> float:
        """How many independent rows its innovations are worth."""
        return max(min(LEAST_ROWS, self.data.count), independent_rows(fit.innovation[self.data.used]))

    def prior(self, response: Response, form: Form) -> priors.Prior:
        if response.radiates:
            return radiation.prior(response, self.prior(replace(response, network=np.zeros(0)), form))
        at, free = response.spans, np.ones(len(response.weights), bool)
        free[DAMPING], free[at["rate"]] = form.order > 1, form.order > 2
        free[at["lead"]] = form.order > 2 and not response.integrating
        free[at["delay"]] = np.isnan(self.overrides.delays[response.columns])
        free[at["network"]] = wiring(response).ravel()
        for path in np.flatnonzero(self._still[response.columns]):
            free[[at[block].start + path for block in ("delay", "rate", "gain", "lead")]] = False
        if form.shared:
            free[STIFFNESS : at["rate"].stop] = False
        return priors.fresh(response, self.usual, free, self.overrides.longest_delay)

    def improved(self, fit: Fit, form: Form, rounds: int) -> Fit:
        rounds = min(rounds, max(8, int(WORK / self.data.count / len(fit.response.weights) ** 2)))
        return Posterior(fit, self.data, self.prior(fit.response, form), self.worth(fit), form.exact).improve(
            rounds
        )

    def fitted(self, starts: Sequence[Response], weighting: Noise, form: Form, rounds: int) -> Fit:
        """The most promising of these starts, fitted to the end. The first rows are enough to tell which."""
        fits = [
            self._begun(start, weighting, self._glance if len(starts) > 1 else self.data) for start in starts
        ]
        if len(fits) > 1:
            rows = max(LEAST_ROWS, *(independent_rows(fit.innovation[self._glance.used]) for fit in fits[:2]))

            def race(fits: list[Fit], rounds: int) -> list[Fit]:
                posteriors = (
                    Posterior(fit, self._glance, self.prior(fit.response, form), rows) for fit in fits
                )
                return sorted(
                    each(lambda posterior: posterior.improve(rounds), posteriors), key=lambda fit: fit.cost
                )

            best = race(race(fits, 3)[:3] if len(fits) > 3 else fits, 8)[0]
            if not (best.response.network.size or form.shared):
                # Between rows the inputs are interpolated, which leaves a false minimum on either side.
                nudged = (replace(best.response, delay=best.response.delay + step) for step in (-0.7, 0.7))
                best = race([best, *(self._begun(r, weighting, self._glance) for r in nudged)], 3)[0]
            fits = [best if self._glance is self.data else self._begun(best.response, weighting, self.data)]
        return self.improved(fits[0], form, rounds)

    def _begun(self, response: Response, weighting: Noise, data: Data) -> Fit:
        known = self.overrides.delays[response.columns]
        delay = np.where(np.isnan(known), np.maximum(response.delay, 0), known)
        return evaluate(replace(response, delay=delay), weighting, data)

    def candidate(self, fit: Fit, form: Form) -> Candidate:
        """Cross-validate a finished fit."""
        data, prior, rows = self.data, self.prior(fit.response, form), self.worth(fit) * (1 - 1 / FOLDS)
        rounds = int(np.clip(WORK / 20 / data.count / len(prior.free) ** 2, 1, 6))
        held = [self.tested[self._blocks % FOLDS == fold] for fold in range(FOLDS)]
        folds = each(lambda out: Posterior(fit, data.without(out), prior, rows).improve(rounds), held)
        predicted = free_run(fit.response, data, fit.starts)
        for out, fold in zip(held, folds, strict=True):
            predicted[out] = free_run(fold.response, data, fold.starts)[out]
        spread, response = 0.0, fit.response
        if not response.is_linear:
            # Held-out rows resemble their neighbours, so also ask where the fits differ on other inputs.
            runs = self.novel_outputs(folds)
            spread = np.mean((runs - runs.mean(axis=1, keepdims=True)).var(axis=0))
        scores = self.scores((data.output - predicted) / response.scale, spread)
        return Candidate(form, fit, tuple(folds), predicted, scores)

    def scores(self, error: Array, spread: float = 0.0) -> Array:
        """`Candidate.scores` of these errors. `spread` is added to the free run's mean square."""
        squares = np.array([self._squares(error, horizon * self.pace) for horizon in HORIZONS])
        squares[-1] += spread
        return np.asarray(np.log(squares + FLOOR) / 2)

    def unsettled(self, candidate: Candidate) -> bool:
        """Whether leaving out a fold changes its gains so much that they rest on a few rows."""
        inputs = self.data.inputs
        at, nudges = inputs.mean(axis=0), inputs.std(axis=0) + 1e-30
        whole, *folds = (fit.response.gains(at, nudges) * nudges for fit in (candidate.fit, *candidate.folds))
        return bool(np.linalg.norm(folds - whole, axis=0).max() > UNSETTLED * np.abs(whole).max())

    def novel_outputs(self, fits: Sequence[Fit]) -> Array:
        """Each fit's scaled free run over inputs like those recorded, but new to it."""
        inputs = self.novel_inputs
        runs = np.array([f.response.run(f.response.rest(inputs[0]), inputs) for f in fits]) / self.usual.scale
        return np.diff(runs) * self.pace if fits[0].response.integrating else runs

    def _squares(self, error: Array, horizon: float) -> Array:
        """Per block, the mean square of what is left when an offset is tracked at that pace."""
        left = whitened(Noise.drift(horizon), error, self.data)[0][self.tested]
        squares: Array = np.bincount(self._blocks, left**2) / np.bincount(self._blocks).clip(1)
        return squares


def _head(data: Data, rows: int) -> Data:
    """The first rows, if they show every input move about as much as the rest do."""
    if rows > 0.7 * len(data.output) or np.any(
        data.inputs[:rows].std(axis=0) < 0.5 * data.inputs.std(axis=0)
    ):
        return data
    stretches = [slice(each.start, min(each.stop, rows)) for each in data.stretches if each.start < rows - 10]
    return replace(data, inputs=data.inputs[:rows], output=data.output[:rows], stretches=stretches)
