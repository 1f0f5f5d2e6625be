"""From a static history to a forward model that is judged on held-out rows, or to a refusal."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.models.checks import SURE
from nnedge.models.glitches import glitches
from nnedge.models.static import notes, refusals
from nnedge.models.static.alignment import find_lags, realigned
from nnedge.models.static.bayesian import OUTLIER, BayesianFit, Examples
from nnedge.models.static.causality import driven_disturbances
from nnedge.models.static.gains import Gains, estimate_gains, idle_inputs
from nnedge.models.static.model import StaticModel, inputs_of
from nnedge.models.static.region import Region
from nnedge.models.static.roles import Roles
from nnedge.models.static.search import Search, stated_tolerances
from nnedge.records import Array, Path, Progress, Recording, Training

MAX_VALUES = 6000  # results that are fitted; a longer history is thinned
HELD_OUT = 0.2
FINAL_EFFORT = 5  # at most, on the chosen network: a converged fit of a short history extrapolates better
OPEN_CURVE = 10.0  # tolerances that each hidden unit may add where the history says nothing
MISTAKES = 0.1  # of the rows: more outliers than that are the process, and count in the held-out error


@dataclass(frozen=True)
class Fitted:
    model: StaticModel
    covariance: Array  # of the model's parameters
    noise: Array  # standard deviation of each result
    tolerances: Array  # the misses that matter
    region: Region
    roles: Roles
    training: Training


class _Pass(NamedTuple):
    """One search, and the final fit of the network that it chose."""

    fit: BayesianFit
    model: StaticModel
    covariance: Array
    tolerances: Array
    gains: Gains
    predicted: Array  # the held-out rows, before they joined the fit
    is_linear: bool


def fit_model(plant: Plant, recording: Recording, seed: int, progress: Progress) -> Fitted:
    conditions, random = len(plant.disturbances), np.random.default_rng(seed)
    refusals.require_results(plant, recording)
    lags = find_lags(plant, recording)
    recording, glitched = _without_glitches(realigned(recording, lags))
    refusals.require_results(plant, recording)
    used = _drawn(recording, random)
    measured = Recording(
        recording.controlled[used], recording.manipulated[used], recording.disturbances[used]
    )
    driven = driven_disturbances(measured)
    stand_ins = np.full(conditions, np.nan)
    stand_ins[list(driven)] = measured.disturbances.mean(axis=0)[list(driven)]
    roles = Roles(lags, np.zeros(len(plant.manipulated), bool), stand_ins)
    recording = replace(recording, disturbances=roles.conditions(recording.disturbances))
    examples = Examples(inputs_of(recording)[used], measured.controlled, _ramps(len(used)))
    doubts = refusals.unexcited(plant, examples.inputs)
    refusals.require_an_actuator(plant, doubts)

    # Actuators are judged with every input in the model. Then it is fitted again without the idle ones.
    held, unused = _held_out(examples, random), np.ptp(examples.inputs, axis=0) == 0
    first = final = _fit(plant, examples, held, unused, random, lambda done: progress(0.7 * done))
    gains, errors = (values[:, conditions:] for values in first.gains)
    answering = refusals.under_feedback(plant, recording, gains)
    doubts = answering | doubts
    doubts |= refusals.unsure(plant, gains, errors, doubts)
    refusals.require_an_actuator(plant, doubts)
    roles = replace(roles, still=np.isin(list(plant.manipulated), list(doubts)))
    idle = unused | idle_inputs(first.fit, first.gains, examples, conditions)
    idle[conditions:] |= np.isin(list(plant.manipulated), list(answering))
    if (idle != unused).any():
        final = _fit(plant, examples, held, idle, random, lambda done: progress(0.7 + 0.3 * done))

    fit, outliers = final.fit, np.abs(final.fit.errors(examples)) > OUTLIER * final.fit.noise
    mistakes = outliers & (outliers.sum(axis=0) <= MISTAKES * examples.present.sum(axis=0))
    tested = np.where(mistakes, np.nan, examples.results)[held]
    strays = glitched + outliers.any(axis=1).sum()
    usable = np.isfinite(recording.controlled).any(axis=1).sum()
    steered = np.asarray((np.abs(gains) > SURE * errors)[:, ~roles.still].any(axis=1))
    training = Training(
        model=f"{fit.network.shape}" + ", linear so far" * final.is_linear,
        held_out=used[held],
        predicted=final.predicted,
        error=np.sqrt(np.nanmean((tested - final.predicted) ** 2, axis=0)),
        linear_error=np.sqrt(np.nanmean((tested - _regression(examples, held, outliers)) ** 2, axis=0)),
        paths=_paths(
            plant,
            first.gains,
            final.model.gains(examples.inputs),
            idle | np.r_[idle[:conditions], roles.still],
            unused,
        ),
        notes=(
            *notes.on_lags(plant, lags),
            *notes.on_actuators(plant, doubts, steered),
            *notes.on_disturbances(plant, measured.disturbances, driven, idle),
            *notes.on_rows(len(used), int(usable), int(strays), counted=bool((outliers != mistakes).any())),
            *notes.on_results(plant, fit.noise, np.ptp(fit.drift(examples), axis=0)),
        ),
        result_lags=lags,
    )
    region = Region.of(examples.inputs[~outliers.any(axis=1)], fit.network.scaling[0].scale)
    return Fitted(final.model, final.covariance, fit.noise, final.tolerances, region, roles, training)


def _without_glitches(recording: Recording) -> tuple[Recording, int]:
    """A glitch in an input voids its row's results, and one in a result only itself. Also counts the rows."""
    of_inputs, of_results = (
        np.apply_along_axis(glitches, 0, values) for values in (inputs_of(recording), recording.controlled)
    )
    void = of_inputs.any(axis=1, keepdims=True) | of_results
    return replace(recording, controlled=np.where(void, np.nan, recording.controlled)), void.any(axis=1).sum()


def _drawn(recording: Recording, random: np.random.Generator) -> NDArray[np.intp]:
    """The rows to fit: a random share of each result's own, so that a rare one keeps all that it has."""
    most = max(MAX_VALUES // recording.controlled.shape[1], 10 * inputs_of(recording).shape[1])
    order = random.permutation(len(recording))
    present = np.isfinite(recording.controlled[order])
    return np.sort(order[(present & (present.cumsum(axis=0) <= most)).any(axis=1)])


def _held_out(examples: Examples, random: np.random.Generator) -> NDArray[np.bool_]:
    """The same share of each result's rows, from the rarest result to the commonest."""
    ranks = random.permutation(len(examples.results))
    held, undecided = np.zeros(len(ranks), bool), np.ones(len(ranks), bool)
    for present in sorted(examples.present.T, key=np.count_nonzero):
        if (rows := present & undecided).any():
            held[rows], undecided[rows] = ranks[rows] <= np.quantile(ranks[rows], HELD_OUT), False
    return held


def _fit(
    plant: Plant,
    examples: Examples,
    held: NDArray[np.bool_],
    unused: NDArray[np.bool_],
    random: np.random.Generator,
    progress: Progress,
) -> _Pass:
    search = Search(plant, examples[~held], unused, random)
    linear, best = search.run(progress)
    predicted = best.predict(examples[held])
    of_inputs, of_results = best.network.scaling
    effort = np.clip(MAX_VALUES // examples.results.size, 1, FINAL_EFFORT)
    best.run(examples.pinned(unused, of_inputs.offset), int(effort))

    model = StaticModel.unworn(best.network, len(plant.manipulated))
    # If the tolerance is missing, very wide or lost in the noise, the noise says how well we can do.
    widest = np.maximum(3 * best.noise, 0.02 * of_results.scale)
    tolerances = stated_tolerances(plant).clip(best.noise / 3, widest)
    covariance = output_covariance(best, model, examples, tolerances, search.widening[:, None])
    gains = estimate_gains(best, examples)
    return _Pass(best, model, covariance, tolerances, gains, predicted, best is linear)


def _regression(examples: Examples, held: NDArray[np.bool_], outliers: NDArray[np.bool_]) -> Array:
    """What a linear model, with the same allowance for drift, predicts for the held-out rows."""
    scaled = (examples.inputs - examples.inputs[0]) / (np.ptp(examples.inputs, axis=0) + 1e-300)
    terms, fitted = np.c_[np.ones(len(held)), scaled, examples.ramps], examples.present & ~outliers
    slopes = [
        np.linalg.lstsq(terms[rows & ~held], result[rows & ~held], rcond=None)[0]
        for result, rows in zip(examples.results.T, fitted.T, strict=True)
    ]
    return np.asarray(terms[held] @ np.transpose(slopes))


def _ramps(rows: int) -> Array:
    """Each falls from 1 to 0 over its own stretch of rows, so the model is that of the history's end."""
    count = min(rows // 20, 20)
    ramps: Array = (np.arange(1, count + 1) - np.linspace(0, count, rows)[:, None]).clip(0, 1)
    return ramps


def output_covariance(
    fit: BayesianFit, model: StaticModel, examples: Examples, tolerances: Array, widening: Array | float = 1.0
) -> Array:
    """What the history left open stays open: a gentle curve, and any slope, an unused input's too."""
    least_prior, units = np.ones(model.network.shape.weight_count), model.network.shape.sizes[-2]
    layer = model.network.shape.split(least_prior)[-1]
    layer[:units] = (OPEN_CURVE * tolerances / model.network.scaling[1].scale) ** 2
    layer[units:-1] = widening**2
    covariance = fit.covariance(examples, least_prior, hidden_too=False)
    return np.pad(covariance, (0, len(model.parameters) - layer.size))


def _paths(
    plant: Plant, first: Gains, used: Array, inert: NDArray[np.bool_], unknown: NDArray[np.bool_]
) -> tuple[Path, ...]:
    """Intervals come from the fit with every input, which assumed no gain to be nil."""
    paths = []
    for row, target in enumerate(plant.controlled):
        for column, source in enumerate([*plant.disturbances, *plant.manipulated]):
            gain = 0.0 if inert[column] else float(used[row, column])
            interval = None if unknown[column] else first.interval(row, column, gain)
            paths.append(Path(source, target, gain, gain_interval=interval))
    return tuple(paths)
