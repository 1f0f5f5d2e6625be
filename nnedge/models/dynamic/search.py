"""Fit candidate responses for one controlled tag, and choose by their free run over held-out rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnedge.models.dynamic import guess
from nnedge.models.dynamic.data import Data, Fit, Mask, evaluate, independent_rows, rms
from nnedge.models.dynamic.fitting import Posterior, Prior
from nnedge.models.dynamic.priors import E, fresh_prior
from nnedge.models.dynamic.response import DAMPING, Response
from nnedge.models.dynamic.units import wiring, with_units
from nnedge.records import Array

VALVE_KNOTS, SENSOR_KNOTS = 7, 17
UNITS = 4, 10
FOLDS, BLOCKS = 4, int(E("B", 16))
LOG = []


@dataclass(frozen=True)
class Wishes:
    """What the user has settled."""

    order: int | None
    integrating: bool | None
    units: int | None
    delays: Array  # per path, in rows; NaN where the data decides
    longest_delay: float


@dataclass(frozen=True)
class Form:
    """Which weights a candidate may change."""

    order: int = 3
    loops: bool = False  # whether the units may feed the level back into the drive


@dataclass(frozen=True)
class Candidate:
    form: Form
    fit: Fit  # fitted without the last fold
    error: Array  # per row, from the fit that left its fold out
    score: float  # the size of those errors, or of their surprises
    evidence: float  # how many independent rows the score rests on
    price: float  # what it must gain over a simpler candidate, in twice the log likelihood


class Search:
    def __init__(self, data: Data, blank: Response, sketches: Sequence[guess.Sketch], wishes: Wishes) -> None:
        self.whole, self._blank, self._sketches, self._wishes = data, blank, sketches, wishes
        self._usual = guess.plainest(blank, sketches[0])
        self._folds = _folds(data)
        self.held_out, self.tested = self._folds == FOLDS - 1, self._folds >= 0
        self._data = replace(data, used=data.used & ~self.held_out)
        self._usual_row = data.inputs.mean(axis=0)
        mirrored = np.clip(2 * self._usual_row - data.inputs, data.inputs.min(axis=0), data.inputs.max(axis=0))
        self._fresh = np.vstack([data.inputs[::-1], mirrored])
        self.networks = []
        self.linears = self._linear_candidates()

    def best(self, rng: np.random.Generator) -> Candidate:
        """Add curves and units to the linear candidates, for as long as something is left to explain."""
        linear, wishes = choose(self.linears), self._wishes
        found = list(self.linears)
        if wishes.units == 0:
            return linear
        form, rows = Form(wishes.order or 3), self._worth(linear.fit)
        bases = [c.fit for c in found if c.fit.response.integrating == linear.fit.response.integrating][-2:]
        curves = {"valves": np.zeros((self._blank.moves, VALVE_KNOTS)), "sensor": np.zeros(SENSOR_KNOTS)}
        starts = list(bases)
        for names in ["valves"], ["sensor"], ["valves", "sensor"]:
            bent = [_changed(fit, **{name: curves[name] for name in names}) for fit in bases]
            starts += (raced := self._race(bent, form, 12, rows))
            found.append(self._candidate(raced[0], form, 15))

        # With the curves known, a start the wrong way may show that the linear fit took for dead time.
        curved = min(found[-3:], key=lambda c: c.score).fit.response
        if form.order == 3 and not curved.integrating and not self._exhausted(choose(found)):
            shapes = guess.variations(curved, replace(self._sketches[1], gain=curved.gain))
            raced = self._race([self._begin(shape) for shape in shapes], form, 8, self._worth(choose(found).fit))
            found.append(self._candidate(raced[0], form, 15))
            starts += raced[:3]

        forced = wishes.units is not None or (self._blank.kind != "mlp")
        networks: list[Candidate] = []
        def grow(fits, count, keep):
            grown = [with_units(fit, self._data, count, rng) for fit in fits]
            raced = self._race(grown, form, 15, self._worth(choose(found + networks).fit))
            networks.extend(self._candidate(fit, form, 30) for fit in raced[:keep])
            networks.sort(key=lambda c: c.score)

        if forced or not self._exhausted(choose(found)):
            grow(starts, wishes.units or UNITS[0], 3)
            leader = choose(found + networks)
            if not self._exhausted(leader) and networks[0].score < min(c.score for c in found):
                if wishes.units or (leader.evidence < 100 and leader.score > E("OV", 2) * rms(leader.fit.surprise[self._data.used])):
                    grow(starts, wishes.units or UNITS[0], 3)
                else:
                    grow([c.fit for c in networks[:2]], UNITS[1], 2)
                if self._blank.kind == "mlp" and not self._exhausted(choose(found + networks)):
                    networks.append(self._candidate(networks[0].fit, replace(form, loops=True), 30))
        self.networks = networks
        LOG.append((found + networks, self))
        return choose(networks if wishes.units else found + networks)

    def finish(self, candidate: Candidate) -> Posterior:
        """The candidate, fitted to every row."""
        posterior = self._posterior(candidate.fit, candidate.form, self._worth(candidate.fit), self.whole)
        fit = posterior.improve(30)
        if self.whole.whiten:
            for _ in range(int(E("IR", 4))):
                s = 1.5 * np.median(np.abs(fit.surprise[self.whole.used])) + 1e-9
                self.whole = replace(self.whole, trust=1 / np.sqrt(1 + (fit.surprise / (E("HU", 3) * s)) ** 2))
                posterior = self._posterior(fit, candidate.form, self._worth(fit), self.whole)
                fit = posterior.improve(8)
        peers = sorted((c for c in self.networks if c.score < E("PEER", 2) * candidate.score), key=lambda c: c.score)[: int(E("COM", 6))]
        if fit.response.network.size and len(peers) > 2 and not self.whole.whiten:
            fits = [self._posterior(c.fit, c.form, self._worth(c.fit), self.whole).improve(20) for c in peers]
            probes = np.array([self._probe(f.response) for f in fits])
            agreed = np.median(probes, axis=0) if E("MED", 0) else probes.mean(axis=0)
            if rms(probes - agreed) > rms(fit.error) / 2:
                near = int(np.argmin(np.sum((probes - agreed) ** 2, axis=1)))
                w, n = self.whole, len(self.whole.output)
                data = replace(w, inputs=np.vstack([w.inputs, self._fresh]), output=np.r_[w.output, agreed * fit.response.scale], stretches=[*w.stretches, slice(n, n + len(agreed))])
                data = replace(data, used=data.covered)
                start = evaluate(fits[near].response, data)
                start.starts[:-1] = fits[near].starts
                taught = self._posterior(start, peers[near].form, 3 * self._worth(candidate.fit), data).improve(int(E("TR", 30)))
                posterior.fit = evaluate(taught.response, w, taught.starts[:-1])
        if self.whole.whiten:
            free = np.arange(len(fit.response.weights)) == 0
            prior = Prior(fit.response.weights, np.zeros((len(free),) * 2), free, 0)
            plain = replace(self.whole, whiten=False, trust=None)
            centred = Posterior(evaluate(fit.response, plain), plain, prior, 50).improve(5)
            drifts = independent_rows(centred.error[plain.used]) < 8
            posterior.fit = replace(fit, response=replace(centred.response, loaded=drifts))
        return posterior

    def covariance(self, fit: Fit, form: Form) -> Array:
        """Of the weights, counting only as many rows as the errors are worth."""
        rows = independent_rows(fit.surprise[self.whole.used])
        return self._posterior(fit, form, rows, self.whole).covariance()

    def _linear_candidates(self) -> list[Candidate]:
        wishes, blank, sketches = self._wishes, self._blank, self._sketches
        rows, found = len(self._data.output) / 4, []
        for order in ((wishes.order,) if wishes.order else (1, 2, 3)) * (not wishes.integrating):
            form = Form(order)
            fits = [self._begin(guess.plainest(blank, sketch, order)) for sketch in sketches]
            if order == 3:
                fits += [self._begin(g) for sketch in sketches for g in guess.variations(blank, sketch)]
                fits = self._race(fits + [c.fit for c in found[-1:]], form, 6, rows)[:4]
            best = self._race(fits, form, 20, rows)[0]
            # Between rows the inputs are interpolated, which leaves a false minimum on either side.
            nudged = [replace(best.response, delay=best.response.delay + step) for step in (-0.7, 0.7)]
            best = self._race([best, *map(self._begin, nudged)], form, 10, rows)[0]
            found.append(self._candidate(best, form, 10))
        if wishes.integrating is not False:
            form = Form(wishes.order or 3)
            fits = [self._begin(guess.integrator(blank, sketch, form.order)) for sketch in sketches]
            ramp = self._candidate(self._race(fits, form, 25, rows)[0], form, 10)
            # Over a short time any lag looks like an integrator. It is one if no end is in sight.
            if not found or 1 / np.divide(*choose(found[:2]).fit.response.rates) > rows * (0.4 if self.whole.whiten else 4) or ramp.score < 0.8 * choose(found).score:
                found.insert(0, ramp)
        return found

    def _probe(self, response: Response) -> Array:
        return response.run(response.rest(self._usual_row), self._fresh) / response.scale

    def _begin(self, response: Response) -> Fit:
        known = self._wishes.delays
        delay = np.where(np.isnan(known), np.maximum(response.delay, 0), known)
        return evaluate(replace(response, delay=delay), self._data)

    def _worth(self, fit: Fit) -> float:
        """Independent rows. Mismatch also correlates the errors, and must not leave the prior in charge."""
        return max(E("MINR", 50), independent_rows(fit.surprise[self._data.used]))

    def _exhausted(self, candidate: Candidate) -> bool:
        return bool(candidate.evidence > 0.8 * self.tested.sum())

    def _posterior(self, fit: Fit, form: Form, rows: float, data: Data) -> Posterior:
        response, longest = fit.response, self._wishes.longest_delay
        at, free = response.spans, np.ones(len(response.weights), bool)
        free[DAMPING], free[at["rate"]] = form.order > 1, form.order > 2
        free[at["lead"]] = form.order > 2 and not response.integrating
        free[at["delay"]] = np.isnan(self._wishes.delays)
        free[at["network"]] = wiring(response).ravel() | form.loops
        mean, precision = fresh_prior(self._usual, response, longest)
        return Posterior(fit, data, Prior(np.where(free, mean, response.weights), precision, free, longest), rows)

    def _race(self, fits: Iterable[Fit], form: Form, rounds: int, rows: float) -> list[Fit]:
        improved = (self._posterior(fit, form, rows, self._data).improve(rounds) for fit in fits)
        return sorted(improved, key=lambda fit: fit.cost)

    def _candidate(self, fit: Fit, form: Form, rounds: int) -> Candidate:
        for _ in range(2):  # a better fit leaves errors that are worth more rows
            fit = self._posterior(fit, form, self._worth(fit), self._data).improve(rounds)
        error, surprise, rows = fit.error.copy(), fit.surprise.copy(), self._worth(fit)
        probes = [self._probe(fit.response)]
        for fold in range(FOLDS - 1):
            out = self._folds == fold
            other = self._posterior(fit, form, rows, replace(self.whole, used=self.whole.used & ~out)).improve(8)
            error[out], surprise[out] = other.error[out], other.surprise[out]
            probes.append(self._probe(other.response))
        surprise, response = surprise[self.tested], fit.response
        # One block beyond the range of all the others must not decide alone.
        score = np.mean([rms(block) ** E("PW", 0.5) for block in np.array_split(surprise, 8)]) ** (1 / E("PW", 0.5))
        score = np.hypot(score, E("PR", 1) * np.sqrt(np.var(probes, axis=0).mean()) * (not self.whole.whiten))
        price = E("PO", 1) * form.order * (not response.integrating)
        price += E("PC", 3) * (bool(response.valves.size) + bool(response.sensor.size))
        price += E("PN", 4) * len(response.network) ** 0.5 + E("PL", 10) * form.loops
        return Candidate(form, fit, error, float(score), independent_rows(surprise), price)


def choose(candidates: Sequence[Candidate]) -> Candidate:
    rows = np.clip(min(candidates, key=lambda c: c.score).evidence, E("MINN", 10), E("MAXN", 500))
    return min(candidates, key=lambda c: 2 * rows * np.log(c.score) + c.price)


def _changed(fit: Fit, **blocks: Array) -> Fit:
    return replace(fit, response=replace(fit.response, **blocks))  # type: ignore[arg-type]


def _folds(data: Data) -> Array:
    """Each row's fold, in blocks spread over the recording; -1 for those that fix a run's first state."""
    count = len(data.output)
    folds = np.where(data.used, np.arange(count) * BLOCKS // count % FOLDS, -1)
    for _, _, rows in data.runs():
        folds[rows.start : rows.start + max(3, (rows.stop - rows.start) // 30)] = -1
    return folds
