"""The state estimator of csrc/host/nn_estimator.h, with its settings derived from the model."""

import numpy as np

from nnedge.control.dynamic.scales import Scales
from nnedge.kernel import Struct, lib, pointer
from nnedge.models.dynamic import ProcessModel
from nnedge.models.dynamic.data import inputs_of
from nnedge.records import Array, Recording, filled, finite

# The header says what each of these does. None has a unit.
DRIFT, STEADY_DRIFT = 0.002, 0.3  # removes the last of an offset
PROCESS_NOISE_GAIN = 0.5  # meets a sudden load
MOTION = 0.0025  # a steep curve is least sure while the process moves along it
TIMING = 0.003  # an inverse response that comes a little early is no load
SENSOR_NOISE_INFLATION = 0.5  # spares the actuators while the dynamics are wrong
SWING_MEMORY = 8  # lookaheads
FADE = 0.001  # per settling time
# Each one's share of the process noise, beside a load's.
LEVEL, MOVE_OFFSET, MOVE_GAIN, OUTPUT_OFFSET = 1.5, 0.5, 0.5, 1.0
# The widest standard deviations: of a stroke, of the gain, and of a span.
WIDEST_MOVE_OFFSET, WIDEST_GAIN, WIDEST_OUTPUT_OFFSET = 0.3, 0.23, 0.035
WIDEST_LOAD = 10  # times its own


class Estimator:
    """With `steady`, it follows only levels and loads, at one rate, and so acts as a linear filter."""

    def __init__(self, model: ProcessModel, scales: Scales, steady: bool = False) -> None:
        self.model = model
        outputs, moves = model.signs.shape
        widest = (
            WIDEST_MOVE_OFFSET * scales.stroke,
            np.full(moves, WIDEST_GAIN),
            WIDEST_OUTPUT_OFFSET * scales.span,
        )
        adapts = not steady
        ceiling = np.r_[np.ones(model.states), adapts * np.concatenate(widest) ** 2]
        _, kicks, stiffness, _ = model.loads.T
        variances = [each.white**2 * v for each in model.unexplained for v in each.loads.variances]
        sizes = adapts * WIDEST_LOAD**2 * np.array(variances)
        ceiling[model.states - 2 * len(sizes) : model.states] = np.ravel([sizes, sizes * stiffness], "F")
        size, self._fitted_kicks, self._kicks = len(ceiling), adapts * kicks, adapts * kicks
        self._first_variances = ceiling / WIDEST_LOAD**2  # so each load starts as unsure as it is large
        # A start takes the process to be at rest. On an integrator that can mean a load as large as any move.
        reaches = [abs(part.gain[part.columns < moves]).sum() for part in model.parts]
        ceiling[model.load_states] = np.maximum(scales.ramps * reaches, 1) ** 2
        self.row = model.centre.copy()  # the moves, then the disturbances
        self.output, self.misses = np.zeros(outputs), np.zeros((2, outputs))
        self._mean, self._covariance = np.zeros(size), np.zeros((size, size))
        self.move_offsets = self._mean[model.states : model.states + moves]
        self._past, self._free_run = np.zeros((model.memory + 1, len(self.row))), np.zeros(size + outputs)
        self._readings, self._errors = np.zeros(outputs), np.zeros((6, outputs))
        bias, excess, extra_noise, self.swing = self._errors[:4]
        self._pointers = pointer(self.row), pointer(self._readings)
        self._struct = Struct(
            "nn_estimator",
            model=model.handle,
            size=size,
            pivot=model.centre,
            noise=scales.noise**2,
            drift=DRIFT if adapts else STEADY_DRIFT,
            motion=adapts * MOTION,
            process_noise_gain=adapts * PROCESS_NOISE_GAIN,
            process_noise_share=_process_noise_share(model, scales),
            ceiling=ceiling,
            kicks=self._kicks,
            timing=adapts * TIMING,
            fade=FADE / scales.settling.max(),
            sensor_noise_inflation=adapts * SENSOR_NOISE_INFLATION * scales.reaction.max(),
            inflation_rate=1 / (1 + scales.reaction.max()),
            free_run_length=scales.lookahead,
            mean=self._mean,
            covariance=self._covariance,
            past=self._past,
            output=self.output,
            bias=bias,
            excess=excess,
            extra_noise=extra_noise,
            sides=self._errors[4:],
            swing=self.swing,
            swing_rate=1 / (SWING_MEMORY * scales.lookahead),
            free_run=self._free_run,
            misses=self.misses,
        )
        self.handle = self._struct.c
        self._struct.set(work=np.zeros(lib.nn_estimator_work(self.handle)))

    def start(self, readings: Array) -> None:
        """Begin afresh, as if the process rested under `row`, at those of these readings that are numbers."""
        if not finite(readings):
            readings = filled(readings, self.model.settled(self.row))
        self._mean[:], self._errors[:], self.handle.free_run_age = 0, 0, 0
        self._mean[: self.model.states] = self.model.rest(self.row, readings)
        self._covariance[:] = np.diag(self._first_variances)
        self._past[:], self.output[:] = self.row, readings
        self._free_run[:] = np.r_[self._mean, readings]

    def scale_loads(self, share: float) -> None:
        """Expect the loads to change by this share of the variance that the history showed."""
        self._kicks[:] = share * self._fitted_kicks

    def advance(self) -> None:
        """Let one period pass under `row`."""
        lib.nn_estimator_advance(self.handle, self._pointers[0])

    def correct(self, readings: Array) -> None:
        """A reading that is NaN corrects nothing."""
        self._readings[...] = readings
        lib.nn_estimator_correct(self.handle, self._pointers[1])

    def replay(self, recording: Recording) -> Array:
        """Follow each stretch from its start. Returns each row's distance from the free runs' forecasts."""
        inputs = inputs_of(recording)
        readings = np.ascontiguousarray(recording.controlled, np.float64)
        misses = np.empty((len(readings), *self.misses.shape))
        for rows in recording.stretches:
            self.row[:] = inputs[rows.start]
            self.start(readings[rows.start])
            tables = (pointer(table[rows]) for table in (readings, inputs, misses))
            lib.nn_estimator_replay(self.handle, rows.stop - rows.start, *tables)
        self.row[:] = inputs[-1]
        return misses[:, 0]


def miss_in_history(model: ProcessModel, scales: Scales, history: Recording) -> Array:
    """Per CV, how far the history's readings are from the forecasts of a steady estimator."""
    return np.asarray(
        np.nanmean(Estimator(model, scales, steady=True).replay(model.aligned(history)), axis=0)
    )


def _process_noise_share(model: ProcessModel, scales: Scales) -> Array:
    """(outputs, entries): the variance that would make each output uncertain by one unit, soon after."""
    outputs, moves = model.signs.shape
    rest, inputs = model.rest(model.centre), np.tile(model.centre, (scales.reaction.max() + 3, 1))
    loaded = rest.copy()
    loaded[model.load_states] += 1e-3
    by_load = np.abs(model.run(loaded, inputs) - model.run(rest, inputs)) / 1e-3
    rows = []
    for output, (part, reaction) in enumerate(zip(model.parts, scales.reaction, strict=True)):
        own = np.zeros(model.states)
        own[model.level_states[output]] = LEVEL / part.scale**2
        soon = max(reaction - int(part.delay[:moves].min()), 0) + 3  # a load has no dead time
        own[model.load_states[output]] = by_load[:soon, output].max() ** -2
        by_moves = np.square(scales.rises[: reaction + 3, output]).max(axis=0).sum()
        differences = np.r_[MOVE_OFFSET * scales.stroke**2, np.full(moves, MOVE_GAIN)] / (by_moves or np.inf)
        rows.append(np.r_[own, differences, OUTPUT_OFFSET * np.eye(outputs)[output]])
    return np.array(rows)
