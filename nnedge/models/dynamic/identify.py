"""From a recording to a process model, with an account of how good it is."""

from dataclasses import dataclass, replace

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError, nearest
from nnedge.kernel import lib
from nnedge.models import checks
from nnedge.models.dynamic.data import Data, Fit, ahead_error, rms
from nnedge.models.dynamic.feedback import under_feedback
from nnedge.models.dynamic.guess import CHANCE, sketch
from nnedge.models.dynamic.model import ProcessModel
from nnedge.models.dynamic.priors import E
from nnedge.models.dynamic.response import STIFFNESS, WATCHED_DISTURBANCES, Response
from nnedge.models.dynamic.search import Candidate, Search, Wishes, choose
from nnedge.records import Array, Progress, Recording, Training

LONGEST_DELAY = 2000  # rows
DEBUG = []


@dataclass(frozen=True)
class Outcome:
    """What was found for one controlled tag."""

    search: Search
    chosen: Candidate
    final: Fit


def identify(plant: Plant, recording: Recording, seed: int, progress: Progress) -> tuple[ProcessModel, Training]:
    """Raises InputError, saying what to record, if the history cannot support control."""
    checks.require_rows(len(recording), 60)
    checks.require_movement(plant, recording.manipulated)
    closed = under_feedback(plant, recording)
    inputs = np.hstack([recording.manipulated, recording.disturbances])
    table = np.hstack([inputs, recording.controlled])
    seen = np.array([table.min(axis=0), table.max(axis=0)])
    centres, scales = seen.mean(axis=0), np.ptp(seen, axis=0) / 2
    columns = np.flatnonzero(scales[: inputs.shape[1]]).astype(np.int32)
    moves, rng, outcomes = len(plant.manipulated), np.random.default_rng(seed), []
    for index, name in enumerate(plant.controlled, inputs.shape[1]):
        blank = Response(moves, columns, centres[columns], scales[columns], centres[index], scales[index], plant.model.network)
        data = Data(inputs, table[:, index].copy(), recording.stretches, 0, np.ones(len(table), bool), closed)
        outcomes.append(_respond(data, blank, _wishes(plant, name, blank, len(table)), rng))
        progress(len(outcomes) / len(plant.controlled))
    parts = tuple(o.final.response for o in outcomes)
    noise = np.array([rms(np.diff(o.final.error)) * o.final.response.scale / 2**0.5 for o in outcomes])
    gains, errors, loose = np.transpose([_gains(o, inputs) for o in outcomes], (1, 0, 2))
    DEBUG[:] = closed, gains, errors, loose, outcomes
    signs = checks.require_signs(plant, gains, errors)
    scale = np.where(scales > 0, scales, 1)[: inputs.shape[1]]
    model = ProcessModel(parts, inputs.mean(axis=0), scale, seen, noise, signs)
    held_out = np.flatnonzero(np.all([o.search.held_out for o in outcomes], axis=0))
    misses = np.transpose([o.chosen.fit.error[held_out] * o.final.response.scale for o in outcomes])
    linear = np.array([rms(choose(o.search.linears).fit.error[held_out]) * o.final.response.scale for o in outcomes])
    predicted = recording.controlled[held_out] - misses
    error = np.sqrt(np.mean(misses**2, axis=0))
    return model, Training("time-delay network", held_out, predicted, error, linear, model.paths(plant))


def _wishes(plant: Plant, target: str, blank: Response, rows: int) -> Wishes:
    model, sources = plant.model, [*plant.manipulated, *plant.disturbances]
    stated = [model.dead_time.get(sources[column]) for column in blank.columns]
    seconds = np.array([time.get(target) if isinstance(time, dict) else time for time in stated], float)
    units = None if model.hidden is None else sum(model.hidden)
    delays = seconds / plant.process.period
    return Wishes(model.order, model.integrating.get(target), units, delays, min(rows // 4, LONGEST_DELAY))


def _respond(data: Data, blank: Response, wishes: Wishes, rng: np.random.Generator) -> Outcome:
    rows = len(data.output)
    bounds = np.where(np.isnan(wishes.delays), [[0], [wishes.longest_delay]], wishes.delays)
    memories = (rows / 20, max(3, rows / 500))
    sketches = [sketch(data, blank, bounds, memory) for memory in memories]
    evidence = np.max([s.evidence[blank.moves :] for s in sketches], axis=0)
    count = max(WATCHED_DISTURBANCES, np.count_nonzero(evidence > CHANCE))
    paths = np.r_[: blank.moves, blank.moves + np.argsort(-evidence)[:count]][: lib.NN_MAX_PATHS]
    blank = replace(blank, columns=blank.columns[paths], centres=blank.centres[paths], scales=blank.scales[paths])
    sketches, wishes = [s.of(paths) for s in sketches], replace(wishes, delays=wishes.delays[paths])
    data = replace(data, lead_in=int(min(s.delay[s.main] for s in sketches)))
    data = replace(data, used=data.covered)

    search = Search(data, replace(blank, loaded=data.whiten), sketches, wishes)
    chosen = search.best(rng)
    if not data.whiten and chosen.evidence < rows / 10 and E("LOAD", 1):
        other = Search(replace(data, whiten=True), replace(blank, loaded=True), sketches, wishes)
        def ahead(c: Candidate) -> float:
            return rms(ahead_error(c.error, data, 4 * chosen.fit.response.pace)[search.tested])
        if ahead(choose(other.linears)) < 1.2 * ahead(chosen):
            rival = other.best(rng)
            if ahead(rival) < ahead(chosen):
                search, chosen = other, rival
    return Outcome(search, chosen, search.finish(chosen).fit)


def _gains(outcome: Outcome, inputs: Array) -> Array:
    response = outcome.final.response
    at, nudges = inputs.mean(axis=0), inputs[:, : response.moves].std(axis=0)
    covariance = outcome.search.covariance(outcome.final, outcome.chosen.form)
    gains, steps = response.gains(at, nudges), 1e-5 * np.eye(len(covariance))
    slopes = np.array([response.with_weights(response.weights + step).gains(at, nudges) - gains for step in steps]) / 1e-5
    loose = np.sqrt(np.abs(np.sum(slopes * (covariance @ slopes), axis=0)))
    known = covariance[STIFFNESS] @ slopes
    return np.array([gains, np.sqrt(np.abs(loose**2 - known**2 / covariance[STIFFNESS, STIFFNESS])), loose])
