"""From a history to a forward model: refuse it, or choose among networks and judge the best on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.models import checks
from nnedge.models.static import Region, StaticModel
from nnedge.models.static_evidence import WILD, EvidenceFit, Examples
from nnedge.networks.mlp import MLP
from nnedge.networks.network import Scaling
from nnedge.records import Array, Path, Progress, Recording, Training

WIDTHS = (2, 3, 4, 4, 6, 6, 8, 8, 12, 12, 16, 24)  # hidden units that are fitted; a repeat is a new start
SPARE = 8  # further units with random inputs, on which the learner can build curves that are new
MAX_VALUES = 6000  # results that are fitted; a longer history is thinned
MAX_WEIGHTS = 2000
ROUNDS = 40
PRIOR = 1.0


@dataclass(frozen=True)
class Fitted:
    model: StaticModel
    covariance: Array  # of the model's parameters
    noise: Array  # standard deviation of each result
    tolerances: Array  # the misses that matter
    region: Region
    training: Training


def fit_model(plant: Plant, recording: Recording, seed: int, progress: Progress) -> Fitted:
    inputs = np.hstack([recording.disturbances, recording.manipulated])
    checks.require_rows(len(recording), 10 + 3 * inputs.shape[1])
    checks.require_movement(plant, recording.manipulated)
    checks.require_own_moves(plant, recording.manipulated, recording.disturbances, "the conditions")

    count = min(len(recording), MAX_VALUES // len(plant.controlled))
    used = np.linspace(0, len(recording) - 1, count).round().astype(np.intp)
    examples = Examples(inputs[used], recording.controlled[used], _ramps(count))
    random = np.random.default_rng(seed)
    held = random.permutation(count) < count // 5

    fits: list[EvidenceFit] = []
    for fit in _candidates(plant, examples, random):
        fit.run(examples[~held], ROUNDS)
        fits.append(fit)
        progress(len(fits) / (len(WIDTHS) + 2))
        best = max(fits, key=lambda fit: fit.evidence - (3 if fit is not fits[0] else 0))
        if len(fits) - fits.index(best) > 4:
            break
    errors, linear_errors = best.errors(examples[held]), fits[0].errors(examples[held])
    best.run(examples, ROUNDS)

    model = StaticModel(best.network, np.ones(len(plant.manipulated)))
    tolerances = _tolerances(plant, best)
    outputs = model.output_layer
    least_prior = np.broadcast_to(
        (PRIOR * tolerances / best.network.scaling[1].scale) ** 2, outputs.shape
    ).copy()
    least_prior[best.network.shape.sizes[-2] :] = 1.0
    covariance = np.pad(best.covariance(outputs.ravel(), least_prior.ravel()), (0, len(model.effects)))
    gains, spreads = _gains(model, covariance, examples.inputs)
    moves = slice(len(plant.disturbances), None)
    checks.require_signs(plant, gains[:, moves], spreads[:, moves])

    training = Training(
        model=("a linear model, in a " if best is fits[0] else "a ")
        + f"{'-'.join(map(str, best.network.shape.sizes))} network with a linear path",
        held_out=used[held],
        predicted=examples.results[held] - errors,
        error=np.sqrt((errors**2).mean(axis=0)),
        linear_error=np.sqrt((linear_errors**2).mean(axis=0)),
        paths=tuple(
            Path(source, target, float(gains[row, column]))
            for row, target in enumerate(plant.controlled)
            for column, source in enumerate([*plant.disturbances, *plant.manipulated])
        ),
        notes=(),
    )
    sound = (np.abs(best.errors(examples)) <= WILD * best.noise).all(axis=1)
    region = Region.of(examples.inputs[sound], best.network.scaling[0].scale)
    return Fitted(model, covariance, best.noise, tolerances, region, training)


def _ramps(rows: int) -> Array:
    """Each falls from 1 to 0 over its own stretch of rows, so the model is that of the history's end."""
    count = min(rows // 20, 20)
    ramps: Array = (np.arange(1, count + 1) - np.linspace(0, count, rows)[:, None]).clip(0, 1)
    return ramps


def _candidates(plant: Plant, examples: Examples, random: np.random.Generator) -> Iterator[EvidenceFit]:
    """The linear model, then ever wider networks."""
    inputs, results = examples.inputs, examples.results
    spans = np.ptp(plant.ranges([*plant.disturbances.values(), *plant.manipulated.values()]), axis=0)
    spreads = np.where(inputs.std(axis=0) > 1e-9 * spans, inputs.std(axis=0), spans / 4)
    scaled = (inputs - inputs.mean(axis=0)) / spreads
    slopes = np.linalg.lstsq(scaled, results - results.mean(axis=0), rcond=1e-4)[0]
    # Under a recipe the results hardly vary, however strongly the moves act.
    swings = np.sqrt(results.var(axis=0) + (slopes[len(plant.disturbances) :] ** 2).sum(axis=0))
    scaling = Scaling(inputs.mean(axis=0), spreads), Scaling(results.mean(axis=0), swings)
    stated = np.array([tag.tolerance or np.inf for tag in plant.controlled.values()])
    least_noise = np.minimum(0.02 * stated, 1e-4 * swings).clip(1e-6 * swings)
    noise = (results - results.mean(axis=0) - scaled @ slopes).std(axis=0).clip(least_noise)

    for active in (0, *WIDTHS):
        sizes = [inputs.shape[1], active + SPARE, results.shape[1]]
        network = MLP(sizes, activation="tanh", seed=0, linear_path=True)
        network.scaling = scaling
        network.weights, groups = _start(sizes, active, slopes / swings, random)
        yield EvidenceFit(network, groups, examples.ramps.shape[1], noise, least_noise)


def _start(
    sizes: list[int], active: int, slopes: Array, random: np.random.Generator
) -> tuple[Array, NDArray[np.intp]]:
    """Weights near the linear fit, and their groups. Each input has its own, so one that is idle fades."""
    inputs, *_, units, results = sizes
    weights, groups = [], []
    for layer, (fan_in, fan_out) in enumerate(pairwise(sizes[:-1])):
        weights.append(random.normal(0, 0.5, (fan_in + 1, fan_out)))
        weights[-1][:-1] /= np.sqrt(fan_in)
        group = np.full(fan_in + 1, inputs + layer) if layer else np.arange(inputs + 1)
        groups.append(np.where(np.arange(fan_out) < active, group[:, None], -1))
    roles = np.repeat([0, 1, 2, 3], [min(active, units), max(units - active, 0), inputs, 1])
    groups.append(inputs + len(sizes) + roles[:, None] * results + np.arange(results))
    weights.append(np.vstack([random.normal(0, 0.03, (units, results)), slopes, np.zeros(results)]))
    return np.concatenate([w.ravel() for w in weights]), np.concatenate([g.ravel() for g in groups])


def _tolerances(plant: Plant, fit: EvidenceFit) -> Array:
    """As stated, unless that is missing or so wide that there is much to gain by doing better."""
    stated = np.array([tag.tolerance or np.inf for tag in plant.controlled.values()])
    tolerances: Array = np.minimum(stated, np.maximum(3 * fit.noise, 0.02 * fit.network.scaling[1].scale))
    return tolerances


def _gains(model: StaticModel, covariance: Array, rows: Array) -> tuple[Array, Array]:
    """The mean slope of each result by each input, and its standard error."""
    rows = rows[:: len(rows) // 200 + 1]
    gains = model.gains(rows)
    errors = []
    for step in np.diag(0.1 * model.network.scaling[0].scale):
        change = (model.linearised(rows + step)[1] - model.linearised(rows - step)[1]).mean(axis=0)
        errors.append(np.sqrt(((change @ covariance) * change).sum(axis=1)) / (2 * step.sum()))
    return gains, np.column_stack(errors)
