"""Fitting candidate responses to one controlled tag's rows, and judging them on rows left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnedge.models.dynamic import priors
from nnedge.models.dynamic.data import Data, Fit, Indices, Mask, evaluate, independent_rows, rms, white_noise
from nnedge.models.dynamic.fitting import Posterior
from nnedge.models.dynamic.response import DAMPING, Response
from nnedge.models.dynamic.units import wiring
from nnedge.records import Array

FOLDS, BLOCKS = 4, 16
LEAST_ROWS = 50  # mismatch correlates the errors too, and must not leave the prior in charge
EVIDENCE = 10, 50  # the least and most independent rows that a comparison counts
WHITENED_EVIDENCE = 500  # whitening leaves mostly noise, so small gains are real


@dataclass(frozen=True)
class Overrides:
    """What plant.toml settles."""

    order: int | None
    integrating: bool | None
    units: int | None
    delays: Array  # per path, in rows; NaN where the data decides
    longest_delay: float
    narrow: Mask  # per path: a disturbance that covered next to nothing of its range

    def of(self, paths: Indices) -> "Overrides":
        return replace(self, delays=self.delays[paths], narrow=self.narrow[paths])


@dataclass(frozen=True)
class Form:
    """Which weights a candidate may change."""

    order: int
    loops: bool = False  # whether the units may feed the level back into the drive


@dataclass(frozen=True)
class Candidate:
    form: Form
    fit: Fit  # made without the last fold
    error: Array  # per row, from the fit that left its fold out
    score: float  # the error to expect on new rows
    evidence: float  # how many independent rows the score rests on

    @property
    def price(self) -> float:
        """What it must gain over a simpler candidate, in twice the log likelihood."""
        response = self.fit.response
        curves = bool(response.valves.size) + bool(response.sensor.size)
        lags = 0 if response.integrating else self.form.order
        return float(lags + 3 * curves + 4 * np.sqrt(len(response.network)))


def choose(candidates: Sequence[Candidate]) -> Candidate:
    if candidates[0].fit.shares.size:
        rows = min(max(c.evidence for c in candidates), WHITENED_EVIDENCE)
    else:
        rows = np.clip(min(candidates, key=lambda c: c.score).evidence, *EVIDENCE)
    return min(candidates, key=lambda c: 2 * rows * np.log(c.score) + c.price)


class Trials:
    """The folds are blocks spread over the recording. A free run passes through them without seeing them."""

    def __init__(
        self, whole: Data, usual: Response, overrides: Overrides, price_spread: bool = False
    ) -> None:
        self.whole, self.usual, self.overrides, self._price_spread = whole, usual, overrides, price_spread
        count = len(whole.output)
        self._folds = np.where(whole.used, np.arange(count) * BLOCKS // count % FOLDS, -1)
        for _, _, rows in whole.runs():  # every fit needs the rows that tell a run's first state
            self._folds[rows.start : rows.start + max(3, (rows.stop - rows.start) // 30)] = -1
        self.tested = self._folds >= 0
        self.held_out = self._folds == self._folds.max()
        self.data = replace(whole, used=whole.used & ~self.held_out)
        inputs = whole.inputs
        mirrored = np.clip(2 * inputs.mean(axis=0) - inputs, inputs.min(axis=0), inputs.max(axis=0))
        self.novel_inputs = np.vstack([inputs[::-1], mirrored])

    def begin(self, response: Response) -> Fit:
        known = self.overrides.delays
        delay = np.where(np.isnan(known), np.maximum(response.delay, 0), known)
        return evaluate(replace(response, delay=delay), self.data)

    def effective_rows(self, fit: Fit) -> float:
        return max(LEAST_ROWS, independent_rows(fit.innovation[self.data.used]))

    def posterior(self, fit: Fit, form: Form, rows: float, data: Data) -> Posterior:
        response = fit.response
        at, free = response.spans, np.ones(len(response.weights), bool)
        free[DAMPING], free[at["rate"]] = form.order > 1, form.order > 2
        free[at["lead"]] = form.order > 2 and not response.integrating
        free[at["delay"]] = np.isnan(self.overrides.delays)
        free[at["network"]] = wiring(response).ravel() | form.loops
        return Posterior(
            fit, data, priors.fresh(response, self.usual, free, self.overrides.longest_delay), rows
        )

    def ranked(self, fits: Iterable[Fit], form: Form, rounds: int, rows: float) -> list[Fit]:
        """Each after some rounds of fitting, the most probable first."""
        improved = (self.posterior(fit, form, rows, self.data).improve(rounds) for fit in fits)
        return sorted(improved, key=lambda fit: fit.cost)

    def candidate(self, fit: Fit, form: Form, rounds: int) -> Candidate:
        for _ in range(2):  # a better fit leaves errors that are worth more rows
            fit = self.posterior(fit, form, self.effective_rows(fit), self.data).improve(rounds)
        error, innovation, rows, fits = (
            fit.error.copy(),
            fit.innovation.copy(),
            self.effective_rows(fit),
            [fit],
        )
        for fold in range(self._folds.max()):
            out = self._folds == fold
            without = replace(self.whole, used=self.whole.used & ~out)
            fits.append(self.posterior(fit, form, rows, without).improve(8))
            error[out], innovation[out] = fits[-1].error[out], fits[-1].innovation[out]
        # Roots, so that one block beyond the range of all the others does not decide alone.
        score = np.mean([rms(block) ** 0.5 for block in np.array_split(innovation[self.tested], 8)]) ** 2
        if self._price_spread:  # held-out rows resemble their neighbours, so also ask where the fits differ
            score = np.hypot(score, np.sqrt(self.novel_outputs(fits).var(axis=0).mean()))
        return Candidate(form, fit, error, float(score), independent_rows(innovation[self.tested]))

    def novel_outputs(self, fits: Iterable[Fit]) -> Array:
        """Each fit's scaled free run over inputs like those recorded, but new to it."""
        inputs = self.novel_inputs
        return np.array([f.response.run(f.response.rest(inputs[0]), inputs) / self.usual.scale for f in fits])

    def only_noise(self, candidate: Candidate) -> bool:
        """Whether it leaves so little beside white noise that units could not pay their price."""
        if self.data.whiten:
            return bool(candidate.evidence > 0.8 * self.tested.sum())
        error = candidate.error[self.tested]
        return rms(error) < 1.08 * white_noise(error)
