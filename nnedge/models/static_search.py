"""Which network a static history supports: the linear model, or the curved one with the most evidence."""

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.models.checks import SURE, unexplained
from nnedge.models.static_evidence import EvidenceFit, Examples
from nnedge.networks.mlp import MLP
from nnedge.networks.network import Scaling
from nnedge.records import Array, Progress

WIDTHS = (2, 3, 4, 6, 8, 12, 16, 24)  # hidden units that are fitted
SPARE = 8  # further units with random inputs, on which the learner can build curves that are new
RESTARTS = 3
CURVES_PRICE = 3.0  # of evidence: trying many networks gives luck many chances
MAX_WEIGHTS = 1500
WORK = 3e8  # values × weights² past which no wider network is tried, and none twice


class Search:
    def __init__(self, plant: Plant, examples: Examples, random: np.random.Generator) -> None:
        self._plant, self._examples, self._random = plant, examples, random
        spreads = _spreads(plant, examples)
        centre, level = examples.inputs.mean(axis=0), examples.results.mean(axis=0)
        scaled, results = (examples.inputs - centre) / spreads, examples.results - level
        slopes = np.linalg.lstsq(scaled, results, rcond=1e-3)[0]
        # Under a recipe the results hardly vary, however strongly the moves act.
        swings = np.sqrt(results.var(axis=0) + (slopes[len(plant.disturbances) :] ** 2).sum(axis=0))
        self._scaling = Scaling(centre, spreads), Scaling(level, swings)
        self._slopes = slopes / swings
        self._least_noise = np.clip(0.02 * stated_tolerances(plant), 1e-6 * swings, 1e-4 * swings)
        self._noise = (results - scaled @ slopes).std(axis=0).clip(self._least_noise)
        # Units must not bend along a direction that the history never took, such as a constant condition.
        moments = scaled.T @ scaled / len(scaled)
        self._onto_history = np.linalg.solve(moments + 0.01 * np.eye(len(moments)), moments)

    def run(self, progress: Progress) -> tuple[EvidenceFit, EvidenceFit]:
        """The linear model, and the best, which may be the same."""
        inverse = self._plant.control.law == "inverse"  # then `hidden` is that of the inverse network
        hidden = None if inverse else self._plant.model.hidden
        linear = self._fitted(hidden or (SPARE,), 0)
        fits: list[EvidenceFit] = []
        if hidden:
            shapes = [(hidden, max(hidden))]
        else:
            shapes = [((width + SPARE,), width) for width in WIDTHS]
        best = 0
        for shape in shapes:
            fits.append(self._fitted(*shape))
            progress(len(fits) / (len(shapes) + RESTARTS + 1))
            best = int(np.argmax([fit.evidence for fit in fits]))
            if len(fits) - best > 2 or self._is_costly(fits[-1]):
                break
        if not self._is_costly(fits[best]):
            fits += [
                self._fitted(*shapes[min(best + again % 2, len(shapes) - 1)]) for again in range(RESTARTS)
            ]
        return linear, max([linear, *fits], key=lambda fit: fit.evidence - CURVES_PRICE * (fit is not linear))

    def _is_costly(self, fit: EvidenceFit) -> bool:
        return self._examples.results.size * len(fit.free) ** 2 > WORK

    def _fitted(self, hidden: tuple[int, ...], active: int) -> EvidenceFit:
        """Start near the linear fit. Each input's weights are a group, so that one that is idle fades."""
        inputs, results = self._slopes.shape
        network = MLP([inputs, *hidden, results], "tanh", linear_path=True)
        require_small(network)
        weights, groups = network.weights, np.zeros(network.shape.weight_count, np.intp)
        layers = list(zip(network.shape.split(weights), network.shape.split(groups), strict=True))
        for depth, (matrix, group) in enumerate(layers[:-1]):
            matrix[:] = self._random.normal(0, 0.5, matrix.shape)
            matrix[:-1] /= np.sqrt(len(matrix) - 1)
            group[:] = inputs + depth if depth else np.arange(inputs + 1)[:, None]
            group[:, active:] = -1
        layers[0][0][:-1] = self._onto_history @ layers[0][0][:-1]

        (matrix, group), units = layers[-1], hidden[-1]
        matrix[:] = np.vstack(
            [self._random.normal(0, 0.03, (units, results)), self._slopes, np.zeros(results)]
        )
        roles = np.repeat([0, 1, 2, 3], [min(active, units), max(units - active, 0), inputs, 1])
        group[:] = inputs + len(layers) + roles[:, None] * results + np.arange(results)
        network.weights, network.scaling = weights, self._scaling
        fit = EvidenceFit(network, groups, self._examples.ramps.shape[1], self._noise, self._least_noise)
        fit.run(self._examples)
        return fit


def stated_tolerances(plant: Plant) -> Array:
    return np.array([tag.tolerance or np.inf for tag in plant.controlled.values()])


def require_small(network: MLP) -> None:
    if network.shape.weight_count > MAX_WEIGHTS:
        raise InputError(
            f"a network of {network.shape} has {network.shape.weight_count:,} weights, and a static process "
            f"allows {MAX_WEIGHTS:,}: make model.hidden smaller, or use fewer tags"
        )


def _spreads(plant: Plant, examples: Examples) -> Array:
    """Each input's standard deviation. But a condition that only jitters must not be magnified."""
    spreads = examples.inputs.std(axis=0)
    for column, tag in enumerate(plant.disturbances.values()):
        if spreads[column] < 0.01 * tag.span:
            others = np.delete(examples.inputs, column, axis=1)
            own, left = unexplained(examples.inputs[:, column], others), unexplained(examples.results, others)
            chance = SURE * np.linalg.norm(own) * left.std(axis=0)
            if np.ptp(examples.inputs[:, column]) == 0 or (np.abs(own @ left) <= chance).all():
                spreads[column] = tag.span / 4
    return spreads
