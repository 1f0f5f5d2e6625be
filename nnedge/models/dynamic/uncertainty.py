"""How sure a fitted response is: its step responses with their spread, and others that the rows allow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnedge.models.checks import SURE
from nnedge.models.dynamic.data import Data, Fit, relative_variance
from nnedge.models.dynamic.fitting import Posterior
from nnedge.models.dynamic.noise import MAX_SOURCES, Noise
from nnedge.models.dynamic.response import EFFECTS, Response
from nnedge.models.dynamic.search import Search
from nnedge.models.dynamic.trials import FOLDS, Form
from nnedge.records import Array

DRAWS, TIMES = 400, 250  # of a step response
ALTERNATIVES, RIVALS = 12, 6
TEMPER = 20  # the difference in price that makes a rival e times less likely. No form is quite right
HIDDEN = 0.3  # of the loads' variance
LONGEST = 20_000  # rows of a step response
OVERSHOOT = 5  # times the gain: an effect that fades further has no sure sign
AGREED = 0.7
TAILS, NINETY = (0.05, 0.95), 1.645  # of an interval, and its half-width in standard deviations
Interval = tuple[float, float]


@dataclass(frozen=True)
class Rise:
    """A step response, per unit, or its slope if it integrates."""

    times: Array  # rows
    fitted: Array
    draws: Array  # (draws, times)
    own_spread: Array  # its standard deviation if its form is right
    agreement: float  # the odds of the rival forms that give it the same sign

    @cached_property
    def spread(self) -> Array:
        spread: Array = self.draws.std(axis=0) + 1e-30
        return spread

    @property
    def sign(self) -> float:
        """Of the gain, or 0 if unsure. A slow process shows its sign long before its gain."""
        sure = self.fitted[np.abs(self.fitted) > SURE * self.own_spread]
        lasts = len(sure) and sure[-1] * self.fitted[-1] > 0 and self.agreement > AGREED
        return float(
            np.sign(self.fitted[-1])
            * (lasts and OVERSHOOT * abs(self.fitted[-1]) > np.abs(self.fitted).max())
        )

    @property
    def likely_sign(self) -> float:
        """The same, on less evidence: enough to confirm a sign that is expected."""
        likely = np.abs(self.fitted) > NINETY * self.own_spread
        return float(np.sign(self.fitted[-1]) * (self.fitted[likely] * self.fitted[-1] > 0).any())

    @property
    def is_plain(self) -> bool:
        """Whether it stands so far above its errors that no search over dead times could find it by luck."""
        return bool((np.abs(self.fitted) > 2 * SURE * self.own_spread).any())

    @property
    def is_known(self) -> bool:
        """Whether feedforward would help: at some time it surely acts, and is hardly off by its size."""
        size = np.abs(self.fitted)
        return bool((size > np.maximum(SURE * self.own_spread, NINETY * self.spread)).any())

    def gain_interval(self, gain: float) -> Interval:
        reach = NINETY * self.spread[-1]
        if not self.sign:
            return float(gain - reach), float(gain + reach)
        # A gain of sure sign is mostly uncertain by a factor, along with its lag.
        share = reach / abs(self.fitted[-1])
        low, high = sorted(gain * np.array([np.exp(-share), min(np.exp(min(share, 2)), 1 + 2 * share)]))
        return float(low), float(high)

    def timing(self) -> tuple[Array, Array]:
        """The lag and the dead time, and a row of their low ends and one of their high ends."""
        rises = np.vstack([self.fitted, self.draws])
        rises = np.maximum.accumulate(np.c_[np.zeros(len(rises)), rises / (rises[:, -1:] + 1e-300)], axis=1)
        times = np.r_[self.times[0] - 1, self.times]
        # They are those of the first-order response that passes 28% and 63% at the same times.
        early, late = np.transpose([np.interp(-np.expm1([-1 / 3, -1]), rise, times) for rise in rises])
        dead = np.maximum(1.5 * early - 0.5 * late, 0)
        both = np.transpose([np.maximum(late - dead, 0), dead])
        ends = np.quantile(both[1:], TAILS, axis=0)
        return both[0], np.array([np.minimum(ends[0], both[0]), np.maximum(ends[1], both[0])])


class Uncertainty:
    """The Laplace posterior under the identified noise, widened by the jackknife and by rival forms.

    The units' own weights count as known, since the response is far from linear in them.
    """

    def __init__(self, search: Search, seed: int) -> None:
        trials, best = search.trials, search.best
        response, self._rng = best.fit.response, np.random.default_rng(seed)
        self._response, self._trials = response, trials
        # Each is another response, and the share of the variance that its difference stands for.
        self._refits = [(fold.response, (FOLDS - 1) / FOLDS) for fold in best.folds]
        self._refits += _rivals(search)
        prior = trials.prior(response, Form(trials.overrides.order or 3))
        if response.network.size:
            prior.free[response.spans["network"]].reshape(response.network.shape)[:, :-EFFECTS] = False
        fit = trials.reweighed(best.fit, _with_hidden_drift(search.pair.exact.noise, best.fit, trials.data))
        self._posterior = Posterior(fit, trials.data, prior, trials.worth(fit), fit_noise=True)
        variances, directions = np.linalg.eigh(self._posterior.covariance())
        self._root = directions * np.sqrt(variances.clip(0))

    def rise(self, at: Array, column: int, nudge: float) -> Rise:
        response = self._response
        rows, first = (
            min(response.settling, LONGEST),
            int(response.delay[response.columns == column].min(initial=response.memory)),
        )
        times = np.unique(np.geomspace(1, rows - first, TIMES).round().astype(int)) + first - 1

        def seen(rise: Array) -> Array:
            return np.asarray((np.diff(rise, axis=0, prepend=0) if response.integrating else rise)[times])

        slopes, level = np.empty((rows, len(response.weights))), self._level(at)
        fitted = seen(response.rise(rows, at, column, nudge, slopes, level))
        others = np.array(
            [seen(other.rise(rows, at, column, nudge, level=level)) for other, _ in self._refits]
        )
        shares = np.array([share for _, share in self._refits])
        ways = np.vstack([(seen(slopes) @ self._root).T, (others - fitted) * np.sqrt(shares)[:, None]])
        draws = fitted + self._rng.standard_normal((DRAWS, len(ways))) @ ways
        own = np.linalg.norm(ways[: len(self._root) + FOLDS], axis=0)
        agreement = 1 - shares[FOLDS:] @ (others[FOLDS:, -1] * fitted[-1] < 0)
        # An integrator's slope between two rows belongs to the time halfway.
        return Rise(times - 0.5 * response.integrating, fitted, draws, own, float(agreement))

    def early(self, at: Array, move: int, nudge: float) -> tuple[float, float]:
        """An MV's effect at these inputs once it has clearly begun, and its standard deviation."""
        response = self._response
        rows = int(response.delay[move] + self._trials.pace / 2) + 2
        slopes, level = np.empty((rows, len(response.weights))), self._level(at)
        effect = response.rise(rows, at, move, nudge, slopes, level)[-1]
        refits = [
            (r.rise(rows, at, move, nudge, level=level)[-1] - effect) * np.sqrt(share)
            for r, share in self._refits
        ]
        return float(effect), float(np.linalg.norm([*slopes[-1] @ self._root, *refits]))

    def _level(self, at: Array) -> float:
        """Where these inputs lead, but within the readings: a slow process would settle where none was."""
        response = self._response
        away = 0 if response.integrating else response.settled(at) - response.centre
        return float(response.centre + np.clip(away, -response.scale, response.scale))

    def alternatives(self) -> Array:
        """(alternatives, weights): draws from the posterior, each drawn in until the rows could allow it."""
        weights, posterior = self._response.weights, self._posterior
        steps = self._rng.standard_normal((ALTERNATIVES // 2, len(weights))) @ self._root.T
        found = []
        for step in (way * step for step in steps for way in (1, -1)):
            for _ in range(4):
                trial = posterior.moved_by(step)
                if trial.cost < posterior.fit.cost + 3 * len(weights) + 20:
                    break
                step = step / 2
            found.append(trial.response.weights)
        return np.array(found)


def _rivals(search: Search) -> list[tuple[Response, float]]:
    """The forms that were about as likely as the winner, or more so, with their odds."""
    best = search.best.fit.response
    # A network that lost was likelier only because it could follow the loads.
    alike = [
        pair
        for pair in search.tried
        if pair.exact.response.integrating <= best.integrating
        and len(pair.exact.response.network) <= len(best.network)
    ]
    alike = sorted(alike, key=lambda pair: pair.price)[:RIVALS]
    odds = np.exp(np.minimum([search.pair.price - pair.price for pair in alike], 0) / TEMPER)
    shares = zip(alike, odds / odds.sum(), strict=True)
    return [(pair.exact.response, float(share)) for pair, share in shares if share > 0.01]


def _with_hidden_drift(noise: Noise, fit: Fit, data: Data) -> Noise:
    """A fit takes up part of any drift, so its errors show less of one than there was."""
    if not 0 < len(noise) < MAX_SOURCES:
        return noise
    coloured = max(relative_variance(noise, fit.error, data) - 1, 1e-3)
    return noise.plus(HIDDEN * coloured, 2.5 / len(data.output), 0.5)
