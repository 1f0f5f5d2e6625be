"""The candidates for one CV, from the plainest up.

Each form is fitted twice: by maximum likelihood, which is the most precise if the form is right, and with
a weighting that forgives a wrong one. It takes the lead if it is both more likely and scores clearly better.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nnedge.kernel import lib
from nnedge.models.dynamic import guess, radiation
from nnedge.models.dynamic.consensus import consensus
from nnedge.models.dynamic.data import Data, Fit, independent_rows, rms
from nnedge.models.dynamic.fitting import SECOND_LAGS, Posterior
from nnedge.models.dynamic.loads import identify_noise, refined
from nnedge.models.dynamic.noise import Noise
from nnedge.models.dynamic.prepare import from_rest
from nnedge.models.dynamic.response import SENSOR_KNOTS, VALVE_KNOTS, WATCHED_DISTURBANCES, Response
from nnedge.models.dynamic.signs import turns_a_sign
from nnedge.models.dynamic.trials import BLOCKS, Candidate, Form, Overrides, Trials
from nnedge.models.dynamic.units import with_units, without
from nnedge.models.workers import each

UNITS = 4, 10
SHORT = 2000  # readings. Fewer leave false minima and unsettled networks, and are quick to fit many times
RESTARTS, PEERS = 10, 12
# The least share of the error that each kind of growth must save. A curve or a unit that gains little is
# as likely to be following a drift, and then costs more on the next recording.
FOR_LAGS, FOR_CURVES, FOR_UNITS = 0.01, 0.07, 0.4
TELLING, FOR_TELLING = 30, 0.03  # independent errors that leave no room for a drift, and the share then
CLOSER = 0.85  # of the leader's error: a free run within it is then worth testing, whatever its price
SWINGS = 12  # independent values of the CV, for held-out blocks to speak for other recordings
FOR_RADIATION = 4  # of a price: chance gains as much about once in a hundred
FOR_SETTLING = 6  # of a price: a long lag that gains less over an integrator shows no end
BLUR = 1.5  # times the exact fit's error one row ahead


@dataclass(frozen=True)
class Pair:
    form: Form
    exact: Fit  # by maximum likelihood, with its own noise model
    forgiving: Fit
    deviance: float  # twice its negative log likelihood
    weights: int  # how many were fitted

    @property
    def price(self) -> float:
        """Akaike's criterion, with a somewhat higher charge for each weight."""
        return self.deviance + 3 * self.weights

    @property
    def fits(self) -> tuple[Fit, Fit]:
        return self.forgiving, self.exact


class Search:
    """`best` leads so far, and is one fit of `pair`. `linear` is the best without curves or units."""

    def __init__(self, data: Data, blank: Response, overrides: Overrides, feedback: bool, seed: int) -> None:
        """`blank` has a path for every input that may act, and no weights yet."""
        self._feedback, self._rng = feedback, np.random.default_rng(seed)
        self._form, rows = Form(overrides.order or 3), len(data.output)
        stated = overrides.delays[blank.columns]
        bounds = np.where(np.isnan(stated), np.array([[0], [overrides.longest_delay]]), stated)
        sketches = [guess.sketch(data, blank, bounds, memory) for memory in (rows / 20, max(3, rows / 500))]
        evidence = np.max([sketch.evidence for sketch in sketches], axis=0)
        paths = np.r_[: blank.moves, blank.moves + np.argsort(-evidence[blank.moves :])][: lib.NN_MAX_PATHS]
        blank, self._sketches = blank.of(paths), [sketch.of(paths) for sketch in sketches]
        rested, lead_in = from_rest(data), int(min(sketch.delay[sketch.main] for sketch in sketches))
        usual = guess.plainest(blank, self._sketches[0])
        self.trials = Trials(replace(data, lead_in=lead_in), usual, overrides)
        self.tried: list[Pair] = []
        self._start(Trials(replace(rested, lead_in=lead_in), usual, overrides) if rested else None)
        self.pair = self._linear()
        self._follow(self.pair)
        self.best = self.linear = self._judged(self.pair)

    def _start(self, rested: Trials | None) -> None:
        """A first fit, for the noise that it leaves, and to drop the DVs that show no effect."""
        trials, form = self.trials, self._form
        starts = [guess.plainest(trials.usual, sketch, form.order) for sketch in self._sketches]
        fit = trials.fitted(starts, Noise.drift(trials.pace / 4), form, 8)
        # A move that is still in its dead time only looks like rest.
        if rested and rms((other := rested.fitted(starts, fit.noise, form, 8)).innovation) < 2 * rms(
            fit.innovation
        ):
            self.trials = trials = rested
            fit = other
        self._noise, response = identify_noise(fit.error, trials.data), fit.response
        if len(response.columns) > response.moves + WATCHED_DISTURBANCES:
            exact = trials.improved(trials.reweighed(fit, self._noise), replace(form, exact=True), 8)
            posterior = Posterior(exact, trials.data, trials.prior(response, form), trials.worth(exact))
            evidence = exact.response.gain**2 / posterior.covariance().diagonal()[response.spans["gain"]]
            order = response.moves + np.argsort(-evidence[response.moves :])
            kept = np.r_[: response.moves, order[: max(WATCHED_DISTURBANCES, np.sum(evidence[order] > 4))]]
            trials.usual, self._sketches = trials.usual.of(kept), [s.of(kept) for s in self._sketches]

    def _paired(
        self, form: Form, forgiving: Sequence[Response], exact: Sequence[Response], rounds: int
    ) -> Pair:
        """The best of these starts under each weighting."""
        trials = self.trials
        soft = trials.fitted(forgiving, self._noise.floored(1 / trials.pace), form, rounds)
        fit = (
            trials.fitted([*exact, soft.response], self._noise, form, 6)
            if exact and len(self._noise)
            else soft
        )
        return self._priced(
            form, trials.reweighed(fit, refined(self._noise, fit.error, trials.data)[1]), soft
        )

    def _priced(self, form: Form, fit: Fit, forgiving: Fit) -> Pair:
        trials = self.trials
        fit = trials.improved(fit, replace(form, exact=True), 12)
        weights = int(trials.prior(fit.response, form).free.sum()) + fit.noise.weights.size
        deviance = 2 * trials.data.count * np.log(rms(fit.innovation))
        self.tried.append(Pair(form, fit, forgiving, deviance, weights))
        return self.tried[-1]

    def _judged(self, pair: Pair) -> Candidate:
        """The fit that scores better. Feedback biases the forgiving one, and so does an integrated load."""
        trials, fits = self.trials, [(pair.exact, replace(pair.form, exact=True))]
        if len(pair.exact.noise) and not (self._feedback or self._integrating) and self._is_sound(pair):
            fits.append((pair.forgiving, pair.form))
        if trials.data.count > SHORT:  # so many rows that holding some out would not change the choice
            fits = [min(fits, key=lambda both: trials.scores(both[0].error).mean())]
        found = [trials.candidate(*both) for both in fits]
        return min(found, key=lambda candidate: candidate.scores.mean())

    @property
    def _integrating(self) -> bool:
        return self.pair.exact.response.integrating

    def _is_sound(self, pair: Pair) -> bool:
        """Whether its forgiving fit follows the process, and has not bought a better free run with the loads.

        Control rests on the first rows of a response, and held-out blocks cannot vouch for a longer lag.
        """
        soft, exact, data = pair.forgiving, pair.exact, self.trials.data
        blur = rms(self.trials.reweighed(soft, exact.noise).innovation) / rms(exact.innovation)
        longest = max(len(data.output) / BLOCKS, 2 * exact.response.slowest)
        return blur <= BLUR and soft.response.slowest < longest

    def _offer(self, pair: Pair) -> bool:
        """Let it take the lead if it has earned that."""
        data, leader = self.trials.data, self.pair
        errors = self.best.fit.error[data.used]
        # Held-out blocks can speak alone once the errors that they must beat come and go many times.
        telling = not self._feedback and independent_rows(errors) > TELLING
        closer = rms(pair.forgiving.error[data.used]) < CLOSER * rms(errors)
        if pair.price > leader.price and not (telling and closer):
            return False
        found, margin = self._judged(pair), self._margin(pair, telling)
        better = found.beats(self.best, margin) and not (margin > FOR_LAGS and self.trials.unsettled(found))
        # An integrator's free run sums every load, so its blocks say little. Schwarz's criterion decides.
        likelier = leader.deviance - pair.deviance > np.log(data.count) * (pair.weights - leader.weights)
        if not (better or (self._integrating and likelier)) or turns_a_sign(found.fit.response, data.inputs):
            return False
        self.pair, self.best = pair, found
        return True

    def _margin(self, pair: Pair, telling: bool) -> float:
        """The log of the factor by which it must beat the leader's error."""
        new, old = pair.exact.response, self.best.fit.response
        if new.is_linear or telling:
            return FOR_LAGS if new.is_linear else FOR_TELLING
        margin = FOR_UNITS if new.network.size and not old.network.size else FOR_CURVES
        if not (old.is_linear and len(pair.exact.noise)):
            return margin
        # Curves can follow a handful of swings for the wrong reasons, and blocks of those same swings do not
        # show it. So the fewer there are, the more they must gain, unless they leave only noise.
        return max(margin, 2 * float(np.log(SWINGS / self._swings())))

    def _swings(self) -> float:
        modelled = self.best.predicted[self.trials.data.used]
        return independent_rows(modelled - modelled.mean())

    def _follow(self, pair: Pair) -> Pair:
        """Weigh later fits by the errors that this one leaves."""
        self._noise = identify_noise(pair.exact.error, self.trials.data, pair.exact.noise)
        if len(self._noise) == len(pair.exact.noise):
            return pair
        other = self._priced(pair.form, self.trials.reweighed(pair.exact, self._noise), pair.forgiving)
        self.pair = other if self.pair is pair else self.pair
        return other

    def _linear(self) -> Pair:
        """The most likely of the low orders, or an integrator."""
        stated, usual, sketches = self.trials.overrides, self.trials.usual, self._sketches
        pairs: list[Pair] = []
        for order in (stated.order,) if stated.order else (1, 2, 3):
            starts = [guess.plainest(usual, sketch, order) for sketch in sketches]
            if order == 3:
                starts += [shape for sketch in sketches for shape in guess.variations(usual, sketch)]
            starts += [guess.raised(pair.exact.response, order) for pair in pairs[-1:]]
            pairs.append(self._paired(Form(order), starts if order == 3 else starts[-1:], starts, 20))
            self._noise = min(pairs, key=_price).exact.noise
        if pairs[-1].form.order == 3 and self.trials.data.count < SHORT:
            starts = [guess.shaken(min(pairs, key=_price).exact.response, self._rng) for _ in range(RESTARTS)]
            pairs.append(self._paired(Form(3), [pairs[-1].forgiving.response], starts, 20))
            pairs[-2:] = sorted(pairs[-2:], key=_price, reverse=True)
        # Over a short time any lag looks like an integrator. It is one if no end is in sight.
        lag = min(pairs, key=_price)
        long = lag.exact.response.slowest > len(self.trials.data.output) / BLOCKS
        if stated.integrating or (long and stated.integrating is None):
            ramps = self._integrators(pairs)
            if stated.integrating or min(ramps, key=_price).price < lag.price + FOR_SETTLING:
                pairs = ramps
        self._base = pairs[-1]
        return min(pairs, key=_price)

    def _integrators(self, lags: Sequence[Pair]) -> list[Pair]:
        """One of each order, with an integrator in place of the slowest lag."""
        pairs: list[Pair] = []
        for lag in lags[:3]:
            if lag.form.order == 3 and pairs:  # its slowest lag may be a path's
                soft, exact = ([guess.raised(fit.response, 3)] for fit in pairs[-1].fits)
            else:
                soft, exact = ([guess.integrator(fit.response)] for fit in lag.fits)
            pairs.append(self._paired(lag.form, soft, exact, 20))
        return pairs

    def borrow(self, others: Iterable[Response]) -> None:
        """Try the lags and dead times of other CVs, which may show them more clearly."""
        usual = self.trials.usual
        starts = [
            replace(other, centre=usual.centre, scale=usual.scale)
            for other in others
            if other.integrating == self._integrating and set(other.columns) == set(usual.columns)
        ]
        if starts and not self.trials.overrides.order:
            pair = self._paired(replace(self._form, shared=True), starts, starts, 4)
            if pair.price < self.pair.price:  # it is the simpler, so it need not score clearly better
                found = self._judged(pair)
                if found.scores.mean() < self.best.scores.mean():
                    self.pair, self.best = pair, found

    def grow(self) -> Self:
        """Try second paths, curves and units, for as long as they pay."""
        trials, stated, form, base = self.trials, self.trials.overrides, self._form, self._base
        response = base.exact.response
        # Where two lags were enough, more paths would not pay.
        wanting = not (stated.order or response.integrating) and self.pair.form.order == 3
        if wanting and len(response.columns) + response.moves <= lib.NN_MAX_PATHS:
            lags = np.geomspace(2, len(trials.data.output) / SECOND_LAGS, 3)
            soft, exact = ([fit.response.with_second_paths(lag) for lag in lags] for fit in base.fits)
            if self._offer(second := self._paired(form, soft, exact, 20)):
                base = self._follow(second)
        self.linear = self.best
        if stated.units != 0:
            self._add_units(self._add_curves(base))
        if stated.units is None and self.best is self.linear and self._swings() < SWINGS:
            self._add_radiation(base)
        return self

    def _add_radiation(self, base: Pair) -> None:
        """Where the swings are too few to vouch for curves, the likelihood can still judge one weight."""
        response, rows = base.exact.response, len(self.trials.data.output)
        if (
            response.integrating
            or response.kind != "mlp"
            or response.states + response.moves > lib.NN_MAX_PATHS
        ):
            return
        soft, exact = ([radiation.with_radiation(fit.response, rows)] for fit in base.fits)
        pair = self._paired(self._form, soft, exact, 20)
        if pair.price < self.pair.price - FOR_RADIATION:
            found = self._judged(pair)
            if radiation.is_stable(found.fit.response) and found.scores.mean() < self.best.scores.mean():
                self.pair, self.best = pair, found

    def _add_curves(self, base: Pair) -> Pair:
        """Returns the curved fits that units may start from, whether or not they lead."""
        data, form = self.trials.data, self._form
        # A curve needs rows all along it. That of a very coarse sensor would be a staircase.
        moves = (move for move in data.inputs.T[: base.exact.response.moves] if np.ptp(move))
        gaps = (np.diff(np.quantile(move, np.linspace(0, 1, 50))).max() / np.ptp(move) for move in moves)
        valves = VALVE_KNOTS if max(gaps) < 0.4 else 3
        sensor = SENSOR_KNOTS if len(np.unique(data.output[data.used])) > SENSOR_KNOTS else 0

        def curved(*knots: int) -> Pair:
            soft, exact = ([fit.response.with_curves(*knots)] for fit in base.fits)
            return self._paired(form, soft, exact if self.trials.is_cheap(exact[0]) else [], 20)

        best = both = curved(valves, sensor)
        if sensor and self.trials.is_cheap(best.exact.response):
            best = min(curved(valves, 0), curved(0, sensor), best, key=_price)
        if self._offer(best):
            best = self._follow(best)
        bent = best.forgiving.response
        if form.order == 3 and len(self._noise) and not bent.integrating and self.trials.is_cheap(bent):
            # With the curves known, a start the wrong way may show that the linear fits took for dead time.
            bent = bent.of(np.arange(len(self.trials.usual.columns)))
            shapes = list(guess.variations(bent, replace(self._sketches[-1], gain=bent.gain)))
            if (other := self._paired(form, shapes, [], 12)).price < best.price:
                self._offer(both := other)
        return both

    def _add_units(self, base: Pair) -> None:
        trials, stated = self.trials, self.trials.overrides.units
        for count in (stated,) if stated else UNITS:
            tries = 3 if trials.is_cheap(base.forgiving.response) else 1
            starts = [with_units(base.forgiving, trials.data, count, self._rng) for _ in range(tries)]
            pair = self._paired(self._form, starts, [], 30)
            if not stated:
                self._offer(pair)
            elif not turns_a_sign((found := self._judged(pair)).fit.response, trials.data.inputs):
                self.pair, self.best = pair, found
            if self.pair is not pair or not len(pair.exact.noise):  # more units would have nothing to add
                return
            if (trials.data.count < SHORT and self._agreed(base.forgiving, count)) or count == UNITS[-1]:
                return
            base = self._follow(pair)

    def _agreed(self, parent: Fit, units: int) -> bool:
        """Where the rows are too few to settle a network, let it give way to the consensus of several."""
        trials = self.trials
        if self._feedback or self._integrating:
            return False
        starts = [with_units(parent, trials.data, units, self._rng) for _ in range(PEERS)]
        peers = each(lambda start: trials.fitted([start], parent.noise, self._form, 30), starts)
        fit = consensus(trials, peers, self._form)
        if not fit or turns_a_sign(fit.response, trials.data.inputs):
            return False
        self.best = trials.candidate(fit, self._form)
        return True

    def drop(self, columns: Sequence[int]) -> bool:
        """Fit the best again without these DVs, unless its units need them, as for a flow that sets a lag."""
        soft, exact = ([without(fit.response, columns)] for fit in self.pair.fits)
        self._noise = self.pair.exact.noise
        found = self._judged(pair := self._paired(self.pair.form, soft, exact, 15))
        needed = found.fit.response.network.size and self.best.beats(found, FOR_UNITS)
        if needed or turns_a_sign(found.fit.response, self.trials.data.inputs):
            self.tried.pop()
            return False
        self.pair, self.best = pair, found
        return True


def _price(pair: Pair) -> float:
    return pair.price
