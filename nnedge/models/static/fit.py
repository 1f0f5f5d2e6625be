"""From a static history to a forward model that is judged on held-out rows, or to a refusal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nnedge.config import Plant
from nnedge.models import checks
from nnedge.models.static.bayesian import OUTLIER, BayesianFit, Examples
from nnedge.models.static.model import StaticModel, inputs_of
from nnedge.models.static.refusals import require_excitation, require_open_loop
from nnedge.models.static.region import Region
from nnedge.models.static.search import Search, stated_tolerances
from nnedge.records import Array, Path, Progress, Recording, Training

MAX_VALUES = 6000  # results that are fitted; a longer history is thinned
HELD_OUT = 0.2
FINAL_EFFORT = 5  # at most, on the chosen network: a converged fit of a short history extrapolates better
OPEN_CURVE = 10.0  # tolerances that each hidden unit may add where the history says nothing


@dataclass(frozen=True)
class Fitted:
    model: StaticModel
    covariance: Array  # of the model's parameters
    noise: Array  # standard deviation of each result
    tolerances: Array  # the misses that matter
    region: Region
    training: Training


def fit_model(plant: Plant, recording: Recording, seed: int, progress: Progress) -> Fitted:
    inputs, conditions = inputs_of(recording), len(plant.disturbances)
    checks.require_rows(len(recording), 10 + 3 * inputs.shape[1])
    count = min(len(recording), max(MAX_VALUES // len(plant.controlled), 10 * inputs.shape[1]))
    random = np.random.default_rng(seed)
    used = np.sort(random.permutation(len(recording))[:count])
    examples = Examples(inputs[used], recording.controlled[used], _ramps(count))
    require_excitation(plant, examples)

    held = random.permutation(count) < HELD_OUT * count
    linear, best = Search(plant, examples[~held], random).run(progress)
    errors, linear_errors = best.errors(examples[held]), linear.errors(examples[held])
    best.run(examples, int(np.clip(MAX_VALUES // examples.results.size, 1, FINAL_EFFORT)))

    model = StaticModel.unworn(best.network, len(plant.manipulated))
    # If the tolerance is missing, very wide or lost in the noise, the noise says how well we can do.
    scales = best.network.scaling[1].scale
    tolerances = stated_tolerances(plant).clip(best.noise / 3, np.maximum(3 * best.noise, 0.02 * scales))
    covariance = _covariance(best, model, tolerances / scales)
    gains, gain_errors = _gains(model, covariance, examples.inputs)
    require_open_loop(plant, recording, used, gains[:, conditions:])
    checks.require_signs(plant, gains[:, conditions:], gain_errors[:, conditions:])

    inliers = (np.abs(best.errors(examples)) <= OUTLIER * best.noise).all(axis=1)
    training = Training(
        model=f"{best.network.shape}" + (", linear so far" if best is linear else ""),
        held_out=used[held],
        predicted=examples.results[held] - errors,
        error=np.sqrt((errors**2).mean(axis=0)),
        linear_error=np.sqrt((linear_errors**2).mean(axis=0)),
        paths=tuple(
            Path(source, target, float(gains[row, column]))
            for row, target in enumerate(plant.controlled)
            for column, source in enumerate([*plant.disturbances, *plant.manipulated])
        ),
        notes=tuple(_notes(plant, recording, examples, best, int((~inliers).sum()))),
    )
    region = Region.of(examples.inputs[inliers], best.network.scaling[0].scale)
    return Fitted(model, covariance, best.noise, tolerances, region, training)


def _ramps(rows: int) -> Array:
    """Each falls from 1 to 0 over its own stretch of rows, so the model is that of the history's end."""
    count = min(rows // 20, 20)
    ramps: Array = (np.arange(1, count + 1) - np.linspace(0, count, rows)[:, None]).clip(0, 1)
    return ramps


def _covariance(fit: BayesianFit, model: StaticModel, tolerances: Array) -> Array:
    """What the history left open stays open: a gentle curve, and any slope."""
    layer = model.output_layer
    least_prior = np.ones(layer.shape)
    least_prior[: model.network.shape.sizes[-2]] = (OPEN_CURVE * tolerances) ** 2
    return np.pad(fit.covariance(layer.ravel(), least_prior.ravel()), (0, len(model.parameters) - layer.size))


def _gains(model: StaticModel, covariance: Array, rows: Array) -> tuple[Array, Array]:
    """The mean slope of each result by each input, and its standard error."""
    rows = rows[:: len(rows) // 200 + 1]
    errors = []
    for step in np.diag(0.1 * model.network.scaling[0].scale):
        change = (model.linearised(rows + step)[1] - model.linearised(rows - step)[1]).mean(axis=0)
        errors.append(np.sqrt(((change @ covariance) * change).sum(axis=1).clip(0)) / (2 * step.sum()))
    return model.gains(rows), np.column_stack(errors)


def _notes(
    plant: Plant, recording: Recording, examples: Examples, fit: BayesianFit, outliers: int
) -> Iterator[str]:
    if len(examples.results) < len(recording):
        yield f"{len(examples.results):,} of the {len(recording):,} rows were used, drawn at random."
    if outliers:
        yield f"{outliers} of the rows lie far from the rest, and had next to no say in the fit."
    for name, column in zip(plant.disturbances, recording.disturbances.T, strict=True):
        if not np.ptp(column):
            yield f"{name} never changes in the history, so its effect will be learnt when it first does."
    if len(plant.manipulated) < len(plant.controlled):
        yield "There are fewer actuators than results: the moves give the least miss, counted in tolerances."
    drifts = np.ptp(fit.drift(examples), axis=0)
    columns = zip(plant.controlled.items(), fit.noise, drifts, strict=True)
    for (name, tag), noise, drift in columns:
        if tag.tolerance and noise > tag.tolerance / 2:
            yield (
                f"{name} scatters by {noise:.3g} about the model, against a tolerance of {tag.tolerance:g}. "
                "Unless that is its sensor's noise, parts will be off: look for an unmeasured condition."
            )
        if drift > 2 * noise:
            yield (
                f"{name} drifts by {drift:.3g} through the history. The model is that of its end, "
                "and the held-out errors leave the drift out."
            )
