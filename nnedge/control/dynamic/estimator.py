"""The state estimator of csrc/host/nn_estimator.h, with its settings derived from the model."""

import numpy as np

from nnedge.control.dynamic.pace import Pace
from nnedge.kernel import Struct, lib, pointer
from nnedge.models.dynamic import ProcessModel
from nnedge.records import Array, Recording

K = dict(
    timing=0.0,
    tf=0.0,
    along=0.0,
    drift=1e-3,
    motion=1e-3,
    surprise=0.3,
    rate=0.3,
    sigmas=3,
    load=1.0,
    b=1.0,
    g=1.0,
    c=0.01,
    level=0.1,
    mlevel=1.0,
    mload=1.0,
    mg=1.0,
    mb=0.0,
    gdrift=1.0,
    fade=1e-4,
    gmax=0.3,
    look=2,
    noise=1.0,
    tdrift=0.1,
    tlevel=1.0,
)


class Estimator:
    """With `steady`, it never changes its pace or a gain, and so acts as a linear filter."""

    def __init__(self, model: ProcessModel, pace: Pace, steady: bool = False) -> None:
        self.model = model
        outputs, moves = model.signs.shape
        n, size = model.states, model.states + 2 * moves + outputs
        shape, motion = np.zeros((2, outputs, size))
        ceiling, fade = np.full(size, np.inf), np.zeros(size)
        rest = model.rest(model.centre)
        inputs = np.tile(model.centre, (int(pace.reaction.max()) + 2 + int(K["look"]), 1))
        base = model.run(rest, inputs)
        b, g = slice(n, n + moves), slice(n + moves, n + 2 * moves)
        for o, (level, load) in enumerate(zip(model.level_states, model.load_states)):
            look = max(int(pace.reaction[o]) - int(model.parts[o].delay[:moves].min()), 0) + int(K["look"])
            nudged = rest.copy()
            nudged[load] += 1e-3
            effect = np.abs(model.run(nudged, inputs) - base)[: look + 1, o].max() / 1e-3
            reach = np.square(
                np.abs(pace.rises[: int(pace.reaction[o]) + int(K["look"]) + 1, o]).max(axis=0)
            ).sum()
            for table, w in (
                (shape, (K["tlevel"], 1, 0, 0) if steady else (K["level"], K["load"], K["b"], K["g"])),
                (motion, (K["mlevel"], K["mload"], K["mb"], K["mg"])),
            ):
                table[o, level] = w[0] / model.parts[o].scale ** 2
                table[o, load] = w[1] / effect**2
                table[o, b] = w[2] * pace.stroke**2 / reach
                table[o, g] = w[3] * 4 / reach
            shape[o, size - outputs + o] = K["c"]
            ceiling[[level, load]] = 1
        ceiling[b] = (0.3 * pace.stroke) ** 2
        ceiling[g] = K["gmax"] ** 2
        ceiling[-outputs:] = (0.05 * pace.span) ** 2
        if steady:
            ceiling[n:] = 0
        fade[n:] = K["fade"]
        drift = K["tdrift" if steady else "drift"] * pace.noise**2 @ shape
        drift[g] *= K["gdrift"]
        self._first = np.zeros(size)
        self._first[:n] = 0.01
        self._first[model.level_states + 1] = 1e-4
        self._first[n:] = ceiling[n:] / 100
        self.mean, self._covariance = np.zeros(size), np.zeros((size, size))
        self._past = np.zeros((model.memory + 1, len(model.centre)))
        self.output, self.misses = np.zeros(outputs), np.zeros((2, outputs))
        self._trial, self._bias = np.zeros(size + outputs), np.zeros((3, outputs))
        self.offsets = self.mean[b]
        self.row, self._readings = model.centre.copy(), np.zeros(outputs)
        self._pointers = pointer(self.row), pointer(self._readings)
        a = not steady
        self._struct = Struct(
            "nn_estimator",
            model=model.handle,
            size=size,
            pivot=model.centre,
            noise=K["noise"] * pace.noise**2,
            drift=drift,
            motion=a * K["motion"] * motion,
            surprise=a * K["surprise"] * shape,
            ceiling=ceiling,
            fade=fade,
            timing=a * K["timing"],
            timing_fade=K["tf"],
            along=a * K["along"],
            blur=self._bias[2],
            bias_rate=K["rate"],
            bias_sigmas=K["sigmas"],
            trial_length=pace.trial,
            mean=self.mean,
            covariance=self._covariance,
            past=self._past,
            output=self.output,
            bias=self._bias[0],
            excess=self._bias[1],
            trial=self._trial,
            misses=self.misses,
        )
        self.handle = self._struct.c
        self._struct.set(work=np.zeros(lib.nn_estimator_work(self.handle)))

    def start(self, readings: Array) -> None:
        """Begin afresh, as if the process rested at these readings under `row`."""
        self.mean[:], self._bias[:], self.handle.trial_age = 0, 0, 0
        self.mean[: self.model.states] = self.model.rest(self.row, readings)
        self._covariance[:] = np.diag(self._first)
        self._past[:], self.output[:] = self.row, readings
        self._trial[:] = np.r_[self.mean, readings]

    def advance(self) -> None:
        """Let one period pass under `row`: the moves, then the disturbances."""
        lib.nn_estimator_advance(self.handle, self._pointers[0])

    def correct(self, readings: Array) -> None:
        self._readings[:] = readings
        lib.nn_estimator_correct(self.handle, self._pointers[1])

    def miss(self, recording: Recording, skip: int = 0) -> Array:
        """Each output's mean distance from the trials' forecasts, after the first `skip` rows."""
        inputs = np.hstack([recording.manipulated, recording.disturbances])
        misses = [self.replay(recording.controlled[rows], inputs[rows])[:, 0] for rows in recording.stretches]
        return np.asarray(np.concatenate(misses)[skip:].mean(axis=0))

    def replay(self, readings: Array, inputs: Array) -> Array:
        """Start at the first of these consecutive rows and follow them. Returns each row's `misses`."""
        readings, inputs = np.ascontiguousarray(readings), np.ascontiguousarray(inputs)
        self.row[:] = inputs[0]
        self.start(readings[0])
        misses = np.empty((len(readings), *self.misses.shape))
        lib.nn_estimator_replay(
            self.handle, len(readings), pointer(readings), pointer(inputs), pointer(misses)
        )
        self.row[:] = inputs[-1]
        return misses
