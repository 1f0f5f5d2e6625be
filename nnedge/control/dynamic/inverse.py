"""The inverse law: a network's forward pass, then the integer step of csrc/core/nn_inverse.h."""

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.control.dynamic.pace import Pace
from nnedge.kernel import lib, pointer
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP
from nnedge.records import Array, Situation

STAGES = lib.NN_INVERSE_STAGES
MEMORY = 2.0


def stage_rates(pace: Pace) -> Array:
    """Lags that grow geometrically from one period, until together they span what the law must recall."""
    lags = np.geomspace(1, 8, 400)[:, None] ** np.arange(STAGES)
    lags = lags[np.abs(lags.sum(axis=1) - MEMORY * pace.trial).argmin()]
    return np.ceil(65536 / lags) / 65536


def feature_tags(outputs: int, tags: int) -> NDArray[np.intp]:
    """The tag whose units each feature has: the errors, then the stages of every tag but the setpoints."""
    return np.r_[np.arange(outputs), np.arange(tags - outputs).repeat(STAGES)]


class Inverse:
    """`network` is what `teaching.teach` gives, quantised or not."""

    def __init__(self, plant: Plant, pace: Pace, network: MLP | FixedMLP) -> None:
        self.network = network
        fixed = network if isinstance(network, FixedMLP) else network.quantize()
        self._tag_scaling, self._gain_scaling = fixed.word_scaling
        outputs, moves = len(plant.controlled), len(plant.manipulated)
        self._applied = slice(outputs, outputs + moves)
        offset, self._word = self._tag_scaling.offset[self._applied], self._tag_scaling.scale[self._applied]
        self._low, self._high = plant.ranges(plant.manipulated.values())
        limits = [
            np.ceil((self._low - offset) / self._word).clip(-32768, 32767),
            np.floor((self._high - offset) / self._word).clip(-32768, 32767),
            np.floor(plant.max_steps / self._word).clip(1, 65535),
        ]
        feature_words = self._tag_scaling.scale[feature_tags(outputs, network.inputs)]
        shifts = 8 + np.log2(np.outer(self._word, 1 / feature_words).ravel() / self._gain_scaling.scale)
        header = lib.NN_INVERSE_VERSION, outputs, moves, len(plant.disturbances), pace.refill
        self.params = np.r_[header, 65536 * stage_rates(pace), np.ravel(limits, "F"), shifts.round()].astype(
            np.int32
        )
        size = lib.nn_inverse_state_size(
            pointer(self.params), len(self.params), network.inputs, network.outputs
        )
        if not size:
            raise ValueError("the inverse network does not suit these tags")
        self.memory = np.zeros(size, np.int32)
        self._tags, self._moves = np.zeros(network.inputs, np.int16), np.zeros(moves, np.int16)
        self._gains = np.zeros(network.outputs, np.int16)
        self._pointers = [
            pointer(a) for a in (self.params, self.memory, self._tags, self._gains, self._moves)
        ]

    def start(self, situation: Situation) -> None:
        self._encode(situation)
        lib.nn_inverse_start(*self._pointers[:3])

    def move(self, situation: Situation) -> Array:
        """It must be called every period, to keep the memory up."""
        tags = self._encode(situation)
        if isinstance(self.network, FixedMLP):
            self._gains[:] = self.network.predict_words(self._tags)
        else:
            self._gains[:] = _words(self.network.predict(tags) / self._gain_scaling.scale)
        lib.nn_inverse_step(*self._pointers)
        change = np.subtract(self._moves, self._tags[self._applied], dtype=np.float64) * self._word
        return np.minimum(np.maximum(situation.applied + change, self._low), self._high)

    def _encode(self, situation: Situation) -> Array:
        tags = np.concatenate(
            (situation.controlled, situation.applied, situation.disturbances, situation.setpoints)
        )
        self._tags[:] = _words(self._tag_scaling.to_network(tags))
        return tags


def _words(values: Array) -> Array:
    return np.floor(np.minimum(np.maximum(values, -32768), 32767) + 0.5)
