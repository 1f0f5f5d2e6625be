"""The inverse law: a network's forward pass, then the integer step of csrc/core/nn_inverse.h."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.control.dynamic.inverse_gains import feature_tags, model_moves, steady_gains
from nnedge.control.dynamic.scales import Scales
from nnedge.errors import InputError
from nnedge.kernel import lib, pointer
from nnedge.networks import files
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP
from nnedge.records import Array, Situation

SHORT_LAG = 6  # periods that a start may wait beyond two dead times


class Inverse:
    """`network` may be quantised or not. `rates` are those of the memories that it was taught with."""

    def __init__(self, plant: Plant, scales: Scales, network: MLP | FixedMLP, rates: Array) -> None:
        self.network, self._rates, self._speed = network, rates, plant.control.speed
        fixed = network if isinstance(network, FixedMLP) else network.quantize()
        self._tag_scaling, self._gain_scaling = fixed.word_scaling
        outputs, moves = len(plant.controlled), len(plant.manipulated)
        self._applied = slice(outputs, outputs + moves)
        offset, self._word = self._tag_scaling.offset[self._applied], self._tag_scaling.scale[self._applied]
        low, high = (plant.ranges(plant.manipulated.values()) - offset) / self._word
        self._sure = scales.model.usable  # an actuator with no sure effect stays still
        for name, step, word in zip(plant.manipulated, plant.max_steps, self._word, strict=True):
            if step < word:
                raise InputError(f"manipulated.{name}.max_step: the inverse law's least step is {word:.3g}")
        limits = [
            np.ceil(low).clip(-32768, 32767),
            np.floor(high).clip(-32768, 32767),
            np.floor(plant.max_steps / self._word).clip(max=65535) * self._sure,
        ]
        feature_words = self._tag_scaling.scale[feature_tags(outputs, network.inputs)]
        shifts = 8 + np.log2(np.outer(self._word, 1 / feature_words).ravel() / self._gain_scaling.scale)
        # A start waits for unseen moves to show. A very slow lag must not leave the process alone for long.
        refill = min(scales.refill, 2 * scales.model.memory + SHORT_LAG)
        header = lib.NN_INVERSE_VERSION, outputs, moves, len(plant.disturbances), refill
        steady = 65536 * steady_gains(scales, rates) * feature_words / self._word[:, None]
        parts = (
            header,
            65536 * rates,
            np.ravel(limits, "F"),
            shifts,
            steady.ravel(),
            self._model_moves(scales),
        )
        params = np.concatenate(parts).round().clip(-(2**31), 2**31 - 1)
        self.params: NDArray[np.int32] = params.astype(np.int32)
        size = lib.nn_inverse_state_size(pointer(self.params), len(params), network.inputs, network.outputs)
        if not size:
            raise InputError("the inverse network does not suit these tags and ranges: train again")
        self.memory = np.zeros(size, np.int32)
        self._tags, self._moves = np.zeros(network.inputs, np.int16), np.zeros(moves, np.int16)
        self._gains = np.zeros(network.outputs, np.int16)
        self._pointers = [*map(pointer, (self.params, self.memory, self._tags, self._gains, self._moves))]

    def start(self, situation: Situation) -> None:
        self._forward(situation)
        lib.nn_inverse_take_over(*self._pointers[:4])

    def move(self, situation: Situation) -> Array:
        """It must be called every period, to keep the memory up."""
        self._forward(situation)
        lib.nn_inverse_step(*self._pointers)
        words: Array = np.subtract(self._moves, self._tags[self._applied], dtype=np.float64)
        return situation.applied + words * self._word * self._sure

    def state(self) -> State:
        return {"network": self.network.state(), "rates": self._rates, "speed": self._speed}

    @classmethod
    def from_state(cls, plant: Plant, scales: Scales, state: State) -> Self:
        network = files.from_state(state["network"])
        assert isinstance(network, MLP | FixedMLP)
        return cls(plant, scales, network, state["rates"])

    def _forward(self, situation: Situation) -> None:
        parts = situation.controlled, situation.applied, situation.disturbances, situation.setpoints
        tags = np.concatenate(parts)
        self._tags[:] = _words(self._tag_scaling.to_network(tags))
        if isinstance(self.network, FixedMLP):
            self._gains[:] = self.network.predict_words(self._tags)
        else:
            self._gains[:] = _words(self.network.predict(tags) / self._gain_scaling.scale)

    def _model_moves(self, scales: Scales) -> Array:
        """In words, as the params hold them."""
        constant, gains = model_moves(scales)
        offset, word, others = self._tag_scaling.offset, self._tag_scaling.scale, self._applied.stop
        constant += gains @ offset[others:] - offset[self._applied]
        return np.asarray(np.c_[constant, 65536 * gains * word[others:]] / self._word[:, None]).ravel()


def _words(values: Array) -> Array:
    return np.floor(np.clip(values, -32768, 32767) + 0.5, dtype=np.float64)
