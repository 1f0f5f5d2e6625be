"""Policy distillation: a student network learns the moves that the predictive law makes on the model."""

from collections.abc import Iterator

import numpy as np

from nnedge.config import Plant
from nnedge.control.dynamic.estimator import Estimator
from nnedge.control.dynamic.horizon import Horizon
from nnedge.control.dynamic.inverse import Inverse
from nnedge.control.dynamic.inverse_gains import STAGES, feature_tags, recent_changes
from nnedge.control.dynamic.scales import Scales
from nnedge.control.limits import Limits
from nnedge.errors import InputError
from nnedge.models.dynamic import ProcessModel
from nnedge.networks.mlp import MLP
from nnedge.networks.network import Scaling
from nnedge.records import Array, Situation

MAX_TAGS = 32  # the network grows with their square
ROWS, TEST_ROWS = 6000, 2000
MAX_IAE_RATIO = 1.5  # times the teacher's error
WORTH_A_CHANGE = 0.85  # times the present network's error
UNITS = 10
DITHER = 0.03  # of a stroke: moves that the teacher did not choose show how it recovers from them
WEAR = 0.15  # of a stroke: the largest change of a move's offset
PENALTIES = (0.3, 3, 1000)  # on how much the gains vary with the operating point
PROBES = 2000  # random points, far and near, where the gains must still be sane
WIDEST = 16  # spans either side of the history that a reading's word covers, if its range is wider still


class DistillationRefused(InputError):
    """The student failed its closed-loop test. Nothing has diverged."""


def distil_policy(
    plant: Plant, model: ProcessModel, scales: Scales, seed: int, present: Inverse | None = None
) -> Inverse:
    """The hidden layer is random, so one regression fits the network. Then it must control the model well.

    A `present` network stays, unless the new one controls this model clearly better.
    """
    tags, changes = _roll_out(plant, model, scales, seed, ROWS)
    outputs, moves = model.signs.shape
    rng, spread = np.random.default_rng(seed), np.ptp(tags, axis=0)
    first = rng.normal(size=(len(spread), UNITS)) * 3 / np.sqrt(len(spread))
    first /= np.where(spread > 0, spread, np.inf)[:, None]
    biases = -np.sum(rng.choice(tags, UNITS).T * first, axis=0)  # each unit turns at a visited point
    inputs = _cover(plant, tags)
    anywhere = np.r_[
        inputs.from_network(rng.uniform(-1, 1, (PROBES, len(spread)))),
        tags.mean(axis=0) + rng.uniform(-0.7, 0.7, (PROBES, len(spread))) * spread,
    ]
    hidden, probes = (np.c_[np.tanh(rows @ first + biases), np.ones(len(rows))] for rows in (tags, anywhere))
    rates, free = _stage_rates(scales), ~np.isnan(changes).any(axis=1)
    for last in _regressions(hidden[free], probes, _features(tags, outputs, rates)[free], changes[free]):
        if _opposes_errors((probes @ last).reshape(len(probes), moves, -1)[..., :outputs], scales):
            break

    # Each gain's scale is a power of two in words, so that the integer step needs only a shift.
    per_word = np.outer(inputs.scale[outputs:][:moves], 1 / inputs.scale[feature_tags(outputs, len(spread))])
    scale = per_word.ravel() * 2 ** np.ceil(np.log2(np.abs(last).sum(axis=0) / per_word.ravel() + 1e-4))
    network = MLP([len(spread), UNITS, len(scale)], "tanh", seed)
    network.scaling = inputs, Scaling(np.zeros(len(scale)), scale)
    first_layer = np.vstack([first * inputs.scale[:, None], biases + inputs.offset @ first])
    network.weights = np.r_[first_layer.ravel(), (last / scale).ravel()]
    student = Inverse(
        plant, scales, network.quantize() if plant.model.precision == "fixed" else network, rates
    )

    def iae(tags: Array) -> float:
        return float(np.mean(np.abs(tags[:TEST_ROWS, -outputs:] - tags[:TEST_ROWS, :outputs]) / scales.span))

    student_iae = iae(_roll_out(plant, model, scales, seed, TEST_ROWS, student)[0])
    if present:
        twin = Inverse.from_state(plant, scales, present.state())  # the control thread is using its memory
        if student_iae > WORTH_A_CHANGE * iae(_roll_out(plant, model, scales, seed, TEST_ROWS, twin)[0]):
            return twin
    if student_iae > MAX_IAE_RATIO * iae(tags):
        raise DistillationRefused(
            'the inverse network controls the model poorly: lower control.speed, or use law = "predictive"'
        )
    return student


def _roll_out(
    plant: Plant, model: ProcessModel, scales: Scales, seed: int, rows: int, student: Inverse | None = None
) -> tuple[Array, Array]:
    """Each period's tags and change of moves, as setpoints, disturbances and wear step in turn.

    The changes are NaN where a limit shaped the teacher's plan: the integer step applies the limits itself.
    """
    process, estimator = Estimator(model, scales, steady=True), Estimator(model, scales, steady=True)
    teacher = Horizon(plant, estimator, scales, smooth=True)
    law, limits, rng = student or teacher, Limits(plant), np.random.default_rng(seed)
    low, high = limits.low + 1e-5 * scales.stroke, limits.high - 1e-5 * scales.stroke
    outputs, moves = model.signs.shape
    hold = int(min(2 * scales.lookahead + scales.settling.max() // 2, ROWS // 100))
    # An input with no sure effect stands still, so the network learns neither to move it nor to heed it.
    sure = np.r_[model.usable, model.gains()[:, moves:].any(axis=0)]
    still = ~sure[:moves]
    dither = rng.normal(size=(ROWS, moves)) * np.minimum(DITHER * scales.stroke, plant.max_steps / 2)
    noises = rng.normal(size=(ROWS, outputs)) * scales.noise
    row, setpoints = estimator.row, model.seen[:, -outputs:].mean(axis=0)
    process.start(setpoints)
    estimator.start(setpoints)
    law.start(Situation(0, setpoints, row[moves:], row[:moves], setpoints))
    tags, changes = np.empty((rows, 2 * outputs + len(row))), np.full((rows, moves), np.nan)
    for k in range(rows):
        if k % hold == 0:
            inputs, levels = np.split(rng.uniform(model.seen[0], model.seen[1]), [len(row)])
            inputs = np.where(sure, inputs, row)
            # Wear moves the inputs that a setpoint needs, but not the setpoints that are wanted.
            setpoints = np.where(model.integrating, levels, scales.model.settled(inputs))
        elif k % hold == hold // 4:
            process.move_offsets *= 0.7
            process.move_offsets += rng.uniform(-WEAR, WEAR, moves) * scales.stroke
        elif k % hold == hold // 2:
            row[moves:] = inputs[moves:]
        readings, applied = process.output + noises[k], row[:moves]
        estimator.correct(readings)
        tags[k] = np.concatenate((readings, row, setpoints))
        chosen = law.move(Situation(k, readings, row[moves:], applied, setpoints))
        if chosen is not None:
            if k > hold and ((low < teacher.plan) & (teacher.plan < high) | still).all():
                changes[k] = np.where(still, 0, chosen - applied)
            applied[:] = np.where(still, applied, limits.apply(chosen + dither[k], applied))
        process.row[:] = row
        process.advance()
        estimator.advance()
    return tags, changes


def _stage_rates(scales: Scales) -> Array:
    """Of lags that grow geometrically from one period, until together they span two lookaheads."""
    lags = np.geomspace(1, 8, 400)[:, None] ** np.arange(STAGES)
    return np.asarray(np.ceil(65536 / lags[np.abs(lags.sum(axis=1) - 2 * scales.lookahead).argmin()]) / 65536)


def _features(tags: Array, outputs: int, rates: Array) -> Array:
    return np.hstack([tags[:, -outputs:] - tags[:, :outputs], recent_changes(tags[:, :-outputs], rates)])


def _regressions(hidden: Array, probes: Array, features: Array, changes: Array) -> Iterator[Array]:
    """Last layers, (units and a bias, moves × features), whose gains vary ever less among the probes."""
    sizes = np.linalg.norm(features, axis=0)
    sizes[sizes == 0] = np.inf
    table = (hidden[:, :, None] * (features / sizes)[:, None]).reshape(len(hidden), (UNITS + 1) * len(sizes))
    gram, moments = table.T @ table + 1e-7 * np.eye(table.shape[1]), table.T @ changes
    variation = np.cov(probes.T) + np.diag([0.1] * UNITS + [0])
    for penalty in PENALTIES:
        weights = np.linalg.solve(gram + penalty * np.kron(variation, np.eye(len(sizes))), moments)
        by_move = weights.reshape(UNITS + 1, len(sizes), -1).transpose(0, 2, 1) / sizes
        yield by_move.reshape(UNITS + 1, -1)


def _opposes_errors(error_gains: Array, scales: Scales) -> bool:
    """Whether a lasting error is pushed back at every probe. Otherwise it could pin a move at a limit."""
    moved, answering = scales.model.usable, scales.model.steered
    process = (scales.rises[-1] / scales.stroke)[answering][:, moved]
    error_gains = error_gains[:, moved][..., answering]
    loops = process @ error_gains if answering.sum() <= moved.sum() else error_gains @ process
    weakest = np.linalg.eigvals(loops).real.min(axis=1)
    return bool(weakest.min() > 0.1 * np.median(weakest) > 0)


def _cover(plant: Plant, tags: Array) -> Scaling:
    """The scaling under which each tag's word covers all that it may need to."""
    outputs = len(plant.controlled)
    low, high = plant.ranges([*plant.tags.values(), *plant.controlled.values()])
    middle, reach = tags.mean(axis=0).clip(low, high), WIDEST * np.ptp(tags, axis=0)
    reach[reach == 0] = reach[outputs : outputs + len(plant.manipulated)] = np.inf
    ends = np.array([np.maximum(low, middle - reach), np.minimum(high, middle + reach)])
    ends[:, -outputs:] = ends[:, :outputs]  # a setpoint's word is compared with its reading's
    return Scaling(ends.mean(axis=0), np.ptp(ends, axis=0) / 2)
