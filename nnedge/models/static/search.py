"""Which network a static history supports: the linear model, or the curved one with the most evidence."""

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.models.checks import SURE, unexplained
from nnedge.models.static.bayesian import EvidenceFit, Examples
from nnedge.networks.competitive import place_units
from nnedge.networks.layered import Layered
from nnedge.networks.mlp import MLP
from nnedge.networks.network import Scaling
from nnedge.networks.rbf import RBF
from nnedge.records import Array, Progress

WIDTHS = {"mlp": (2, 3, 4, 6, 8, 12, 16, 24), "rbf": (6, 12, 24, 40)}  # hidden units that are fitted
# Further units whose inputs are not fitted, on which the learner can build curves that are new.
SPARE = {"mlp": 8, "rbf": 32}
RESTARTS = 3
CURVES_PRICE = 3.0  # of evidence: trying many networks gives luck many chances
MAX_WEIGHTS = 1500
WORK = 2e8  # values × weights² past which no wider network is tried, and none twice


class Search:
    def __init__(self, plant: Plant, examples: Examples, random: np.random.Generator) -> None:
        self._plant, self._examples, self._random = plant, examples, random
        spreads = _spreads(plant, examples)
        centre, level = examples.inputs.mean(axis=0), examples.results.mean(axis=0)
        self._scaled, results = (examples.inputs - centre) / spreads, examples.results - level
        slopes = np.linalg.lstsq(self._scaled, results, rcond=1e-3)[0]
        # Under a recipe the results hardly vary, however strongly the moves act.
        swings = np.sqrt(results.var(axis=0) + (slopes[len(plant.disturbances) :] ** 2).sum(axis=0))
        self._scaling = Scaling(centre, spreads), Scaling(level, swings)
        self._slopes = slopes / swings
        self._least_noise = np.clip(0.02 * stated_tolerances(plant), 1e-6 * swings, 1e-4 * swings)
        # It starts low, or the curves would pass for noise.
        self._noise = (0.3 * (results - self._scaled @ slopes).std(axis=0)).clip(self._least_noise)

    def run(self, progress: Progress) -> tuple[EvidenceFit, EvidenceFit]:
        """The linear model, and the best, which may be the same."""
        kind, hidden = self._plant.model.network, self._plant.model.hidden
        if hidden and kind == "rbf":
            shapes = [(hidden, (hidden[0] + 1) // 2)]
        elif hidden and self._plant.control.law != "inverse":  # under that law, it is the inverse's
            shapes = [(hidden, max(hidden))]
        else:
            least = min(1.5 * len(self._plant.controlled), WIDTHS[kind][-1])
            shapes = [((width + SPARE[kind],), width) for width in WIDTHS[kind] if width >= least]
        linear = self._fitted(shapes[0][0], 0)

        fits: list[EvidenceFit] = []
        best = 0
        for index, shape in enumerate(shapes):
            # Each grows from the last, so that its new units take up what that one missed.
            fits.append(self._fitted(*shape, (fits[-1].network, shapes[index - 1][1]) if fits else None))
            progress(len(fits) / (len(shapes) + RESTARTS + 1))
            best = int(np.argmax([fit.evidence for fit in fits]))
            if len(fits) - best > 2 or self._is_costly(fits[-1]):
                break
        if not self._is_costly(fits[best]):
            fits += [self._fitted(*shapes[min(best + k, len(shapes) - 1)]) for k in range(RESTARTS)]
        return linear, max([linear, *fits], key=lambda fit: fit.evidence - CURVES_PRICE * (fit is not linear))

    def _is_costly(self, fit: EvidenceFit) -> bool:
        weights = fit.network.shape.weight_count
        return self._examples.results.size * len(fit.free) ** 2 > WORK or weights > 0.7 * MAX_WEIGHTS

    def _fitted(
        self, hidden: tuple[int, ...], active: int, parent: tuple[Layered, int] | None = None
    ) -> EvidenceFit:
        """Fit the first `active` units of each layer, from near the linear fit or from a parent's units."""
        inputs, results = self._slopes.shape
        sizes, units = [inputs, *hidden, results], hidden[-1]
        network = RBF(sizes) if self._plant.model.network == "rbf" else MLP(sizes, "tanh", linear_path=True)
        require_small(network)
        weights, groups = network.weights, np.zeros(network.shape.weight_count, np.intp)
        *layers, output = network.shape.split(weights)
        (self._place if isinstance(network, RBF) else self._scatter)(layers, active)
        output[:] = np.vstack([self._random.normal(0, 0.03, (units, results)), self._slopes, [0] * results])
        if parent:
            (first, last), kept = parent[0].shape.split(parent[0].weights), parent[1]
            layers[0][:, :kept], output[:kept], output[units:] = (
                first[:, :kept],
                last[:kept],
                last[-inputs - 1 :],
            )
        network.weights, network.scaling = weights, self._scaling

        # Each input's weights are a group, so that an input with no curve fades from the hidden layer.
        *inner, outer = network.shape.split(groups)
        for depth, group in enumerate(inner):
            group[:] = inputs + depth if depth else np.arange(inputs + 1)[:, None]
            group[:, active:] = -1
        roles = np.repeat([0, 1, 2, 3], [min(active, units), max(units - active, 0), inputs, 1])
        outer[:] = inputs + len(sizes) + roles[:, None] * results + np.arange(results)
        fit = EvidenceFit(network, groups, self._examples.ramps.shape[1], self._noise, self._least_noise)
        fit.run(self._examples)
        return fit

    def _scatter(self, layers: list[Array], active: int) -> None:
        for matrix in layers:
            matrix[:] = self._random.normal(0, 0.5, matrix.shape)
            matrix[:-1] /= np.sqrt(len(matrix) - 1)
        # Units must not bend along a direction that the history never took, such as a constant condition.
        moments = self._scaled.T @ self._scaled / len(self._scaled)
        layers[0][:-1] = np.linalg.solve(moments + 0.01 * np.eye(len(moments)), moments @ layers[0][:-1])

    def _place(self, layers: list[Array], active: int) -> None:
        """Wide Gaussians fit the history well. The spare ones are narrow, so learning on them is local."""
        for units, width in zip(np.hsplit(layers[0], [active]), (3.0, 1.0), strict=True):
            if units.size:
                centres, gaps = place_units(self._scaled, units.shape[1], int(self._random.integers(1 << 30)))
                units[:-1], units[-1] = centres.T, 1 / (width * gaps)


def stated_tolerances(plant: Plant) -> Array:
    return np.array([tag.tolerance or np.inf for tag in plant.controlled.values()])


def require_small(network: Layered) -> None:
    if network.shape.weight_count > MAX_WEIGHTS:
        raise InputError(
            f"a network of {network.shape} has {network.shape.weight_count:,} weights, and a static process "
            f"allows {MAX_WEIGHTS:,}: make model.hidden smaller, or use fewer tags"
        )


def _spreads(plant: Plant, examples: Examples) -> Array:
    """Each input's standard deviation. But a condition that only jitters must not be magnified."""
    spreads: Array = examples.inputs.std(axis=0)
    for column, tag in enumerate(plant.disturbances.values()):
        if spreads[column] < 0.01 * tag.span:
            others = np.delete(examples.inputs, column, axis=1)
            own, left = unexplained(examples.inputs[:, column], others), unexplained(examples.results, others)
            chance = SURE * np.linalg.norm(own) * left.std(axis=0)
            if np.ptp(examples.inputs[:, column]) == 0 or (np.abs(own @ left) <= chance).all():
                spreads[column] = tag.span / 4
    return spreads
