"""The candidates for one controlled tag: linear ones first, then curves, then units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnedge.kernel import lib
from nnedge.models.dynamic import guess
from nnedge.models.dynamic.data import Data, Fit, Indices, ahead_error, independent_rows, rms, usual_gains
from nnedge.models.dynamic.response import SENSOR_KNOTS, VALVE_KNOTS, WATCHED_DISTURBANCES, Response
from nnedge.models.dynamic.trials import Candidate, Form, Overrides, Trials, choose
from nnedge.models.dynamic.units import with_units
from nnedge.records import Array

FEW_UNITS, MORE_UNITS = 4, 10
ENOUGH_SWINGS = 12  # independent values of the reading, for held-out blocks to speak for new recordings


@dataclass(frozen=True)
class Selection:
    trials: Trials
    linear: Candidate
    chosen: Candidate
    networks: Sequence[Candidate]  # those with units, the best first


def search(data: Data, blank: Response, overrides: Overrides, rng: np.random.Generator) -> Selection:
    """`blank` has a path for every input that varies, and no weights yet."""
    rows = len(data.output)
    bounds = np.where(
        np.isnan(overrides.delays), np.array([[0], [overrides.longest_delay]]), overrides.delays
    )
    sketches = [guess.sketch(data, blank, bounds, memory) for memory in (rows / 20, max(3, rows / 500))]
    data = replace(data, lead_in=int(min(sketch.delay[sketch.main] for sketch in sketches)))
    data = replace(data, used=data.covered)
    # A gain fitted to a sensor's jitter is noise, and would slam the actuators once that tag really moves.
    evidence = np.max([sketch.evidence for sketch in sketches], axis=0)
    kept = np.flatnonzero(~overrides.narrow | (evidence > 3 * guess.CHANCE))
    blank, sketches, overrides = blank.of(kept), [sketch.of(kept) for sketch in sketches], overrides.of(kept)
    paths = _strongest_first(evidence[kept], blank.moves)
    if len(paths) > blank.moves + WATCHED_DISTURBANCES:
        screenings = (_screen(data, blank, sketch, overrides) for sketch in sketches)
        _, paths, best = min(screenings, key=lambda screening: screening[0])
        sketches = [best]
    sketches, overrides = [sketch.of(paths) for sketch in sketches], overrides.of(paths)
    usual = guess.plainest(blank.of(paths), sketches[0])

    plain = Trials(replace(data, whiten=False), usual, overrides, price_spread=not data.whiten)
    found = _with_nonlinear(plain, _linear(plain, sketches), sketches[-1], rng)
    if overrides.units is None and not data.whiten and _too_little_seen(found):
        found, overrides = replace(found, chosen=found.linear), replace(overrides, units=0)
    if not (data.whiten or _unsettled(found.chosen, rows) or found.chosen.evidence < rows / 10):
        return found
    return _allowing_for_loads(
        found, Trials(replace(data, whiten=True), usual, overrides), sketches, data.whiten, rng
    )


def _screen(
    data: Data, blank: Response, sketch: guess.Sketch, overrides: Overrides
) -> tuple[float, Indices, guess.Sketch]:
    """Of many disturbances, keep those that show an effect, and a few in any case. Also gives the misfit.

    A sketch's own misfit hides weak disturbances. A joint fit to what is new in each row uncovers them.
    """
    moves, evidence = blank.moves, sketch.evidence.copy()
    paths = _strongest_first(evidence, moves)
    start = guess.plainest(blank.of(paths), sketch.of(paths))
    trials = Trials(replace(data, whiten=True), start, overrides.of(paths))
    (fit,) = trials.ranked([trials.begin(start)], Form(3), 12, len(data.output) / 4)
    variances = (
        trials.posterior(fit, Form(3), trials.effective_rows(fit), trials.data).covariance().diagonal()
    )
    evidence[paths] = np.maximum(evidence[paths], fit.response.gain**2 / variances[start.spans["gain"]])
    count = max(WATCHED_DISTURBANCES, int(np.sum(evidence[moves:] > guess.CHANCE)))
    return rms(fit.innovation), _strongest_first(evidence, moves)[: moves + count], sketch


def _strongest_first(evidence: Array, moves: int) -> Indices:
    """Every move, then the disturbances in that order, as far as the kernel has room."""
    return np.append(np.arange(moves), moves + np.argsort(-evidence[moves:]))[: lib.NN_MAX_PATHS]


def _allowing_for_loads(
    plain: Selection, trials: Trials, sketches: Sequence[guess.Sketch], closed: bool, rng: np.random.Generator
) -> Selection:
    """A whitened fit, if there is feedback or drift to bias the plain one, or if it predicts better."""

    def ahead(candidate: Candidate, rows: float) -> float:
        return rms(ahead_error(candidate.error, trials.whole, rows)[trials.tested])

    def miss(candidate: Candidate) -> float:
        """Over the plain winner's: a few lags ahead and, with less weight, a few rows ahead."""
        far, near = (
            ahead(candidate, rows) / ahead(plain.chosen, rows) for rows in (4 * trials.usual.pace, 2)
        )
        return float(far * np.sqrt(near))

    linears, rows = _linear(trials, sketches), len(trials.whole.output)
    drifting = _unsettled(plain.chosen, rows) and not _unsettled(choose(linears), rows / 10)
    # An integrator sums up the noise on its inputs, so its errors always drift.
    biased = closed or drifting or plain.chosen.fit.response.integrating
    if closed and _unloaded(plain, choose(linears)):
        return plain
    if not biased and miss(choose(linears)) > 1.2:
        return plain
    found = _with_nonlinear(trials, linears, sketches[-1], rng)
    if not biased:
        return found if miss(found.chosen) < 0.85 else plain
    if plain.chosen is plain.linear:
        return found
    # A noise model can hide a nonlinearity from the search, so the plain winner gets its chance too.
    rival = trials.candidate(plain.chosen.fit, plain.chosen.form, 15)
    return replace(found, chosen=choose([found.chosen, rival]))


def _too_little_seen(found: Selection) -> bool:
    """Whether a nonlinear winner may be worse than the linear model on the next recording.

    Curves can follow a handful of swings for the wrong reasons, and held-out blocks of those same swings
    do not show it. So the fewer swings there are, the more it must gain, unless it leaves only noise.
    """
    trials, linear, chosen = found.trials, found.linear, found.chosen
    if linear.fit.response.integrating or chosen.evidence > trials.tested.sum() / 5:
        return False
    modelled = trials.whole.output / trials.usual.scale - linear.fit.error
    swings = independent_rows(modelled - modelled.mean())
    return chosen.score > linear.score * (swings / ENOUGH_SWINGS) ** 2 and swings < ENOUGH_SWINGS


def _unloaded(plain: Selection, whitened: Candidate) -> bool:
    """Whether a plain fit leaves so little that no load can have biased it, and a whitened one agrees."""
    data = plain.trials.whole
    ours, theirs = (usual_gains(c.fit.response, data) for c in (plain.chosen, whitened))
    close = np.abs(ours - theirs).max() < 0.3 * np.abs(ours).max()
    return bool(close and plain.chosen.score * plain.trials.usual.scale < 0.05 * data.output.std())


def _unsettled(candidate: Candidate, rows: float) -> bool:
    """Whether it has a lag of about a third of these rows or more, which can stand in for drift."""
    return candidate.fit.response.settling > 3 * rows


def _linear(trials: Trials, sketches: Sequence[guess.Sketch]) -> list[Candidate]:
    overrides, usual, count = trials.overrides, trials.usual, len(trials.data.output)
    rows = count / 4
    found: list[Candidate] = []
    for order in () if overrides.integrating else (overrides.order,) if overrides.order else (1, 2, 3):
        form = Form(order)
        fits = [trials.begin(guess.plainest(usual, sketch, order)) for sketch in sketches]
        if order == 3:
            fits += [trials.begin(shape) for sketch in sketches for shape in guess.variations(usual, sketch)]
            fits = trials.ranked(fits + [c.fit for c in found[-1:]], form, 6, rows)[:4]
        best = trials.ranked(fits, form, 20, rows)[0]
        # Between rows the inputs are interpolated, which leaves a false minimum on either side.
        nudged = [replace(best.response, delay=best.response.delay + step) for step in (-0.7, 0.7)]
        best = trials.ranked([best, *map(trials.begin, nudged)], form, 10, rows)[0]
        found.append(trials.candidate(best, form, 10))
    if overrides.integrating is False:
        return found
    form = Form(overrides.order or 3)
    fits = [trials.begin(guess.integrator(usual, sketch, form.order)) for sketch in sketches]
    ramp = trials.candidate(trials.ranked(fits, form, 25, rows)[0], form, 10)
    # Over a short time any lag looks like an integrator. It is one if no end is in sight.
    sight = count / 3 if trials.data.whiten else count
    if not found or choose(found[:2]).fit.response.lag > sight or ramp.score < 0.8 * choose(found).score:
        found.insert(0, ramp)
    return found


def _with_nonlinear(
    trials: Trials, linears: Sequence[Candidate], sketch: guess.Sketch, rng: np.random.Generator
) -> Selection:
    linear, units = choose(linears), trials.overrides.units
    if units == 0:
        return Selection(trials, linear, linear, [])
    simpler, starts = _curved(trials, linears, sketch)
    networks: list[Candidate] = []
    form = Form(trials.overrides.order or 3)

    def grow(fits: Sequence[Fit], count: int, keep: int) -> Candidate:
        grown = [with_units(fit, trials.data, count, rng) for fit in fits]
        ranked = trials.ranked(grown, form, 15, trials.effective_rows(choose(simpler + networks).fit))
        networks.extend(trials.candidate(fit, form, 30) for fit in ranked[:keep])
        networks.sort(key=lambda c: c.score)
        return choose(simpler + networks)

    if units:
        grow(starts, units, 3)
        return Selection(trials, linear, choose(networks), networks)
    best = choose(simpler)
    if not trials.only_noise(best):
        best = grow(starts, FEW_UNITS, 3)
    if networks and not trials.only_noise(best) and networks[0].score < min(c.score for c in simpler):
        # Held-out rows flatter a large network on a short history. Second runs are worth more there.
        short = best.evidence < 100 and len(trials.data.output) < 2000
        best = grow(starts, FEW_UNITS, 3) if short else grow([c.fit for c in networks[:2]], MORE_UNITS, 2)
        if trials.usual.kind == "mlp" and not trials.only_noise(best):
            looped = trials.candidate(networks[0].fit, replace(form, loops=True), 30)
            best = looped if looped.score < 0.6 * best.score else best
    return Selection(trials, linear, best, networks)


def _curved(
    trials: Trials, linears: Sequence[Candidate], sketch: guess.Sketch
) -> tuple[list[Candidate], list[Fit]]:
    """All candidates without units, and varied fits that units can start from."""
    linear, form = choose(linears).fit, Form(trials.overrides.order or 3)
    bases = [c.fit for c in linears if c.fit.response.integrating == linear.response.integrating][-2:]
    found, starts = list(linears), list(bases)
    # A curve needs more levels than knots. That of a very coarse sensor would be a staircase, with no gain.
    levels = min(len(np.unique(move)) for move in trials.data.inputs.T[: linear.response.moves])
    valve_knots = VALVE_KNOTS if levels > VALVE_KNOTS else 3
    sensor_knots = SENSOR_KNOTS if len(np.unique(trials.data.output)) > SENSOR_KNOTS else 0
    for valves, sensor in (valve_knots, 0), (0, sensor_knots), (valve_knots, sensor_knots):
        straight = [replace(fit, response=fit.response.with_curves(valves, sensor)) for fit in bases]
        ranked = trials.ranked(straight, form, 12, trials.effective_rows(linear))
        found.append(trials.candidate(ranked[0], form, 15))
        starts += ranked
    # With the curves known, a start the wrong way may show that the linear fits took for dead time.
    curved = min(found[-3:], key=lambda c: c.score).fit.response
    if form.order == 3 and not curved.integrating and not trials.only_noise(choose(found)):
        shapes = guess.variations(curved, replace(sketch, gain=curved.gain))
        ranked = trials.ranked(map(trials.begin, shapes), form, 8, trials.effective_rows(choose(found).fit))
        found.append(trials.candidate(ranked[0], form, 15))
        starts += ranked[:3]
    return found, starts
