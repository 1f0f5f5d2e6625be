"""The model section of a board image, which firmware_bridge/core/model.h reads."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant, Tag
from nnedge.deploy.regulator import Regulator, opened, state_size, stored_regulator
from nnedge.errors import InputError
from nnedge.io.board.wiring import NO_READING, Channel, channels_of
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.network import Scaling

MAX_MOVES = 4
_NO_CHANNEL = 0xFF
_MAX_SHIFT = 46
_DEFAULT_TOLERANCE = 1e-3  # of a controlled tag's range


@dataclass(frozen=True)
class BoardModel:
    section: bytes = b""
    memory: int = 0  # bytes of the board's RAM


@dataclass(frozen=True)
class _Law:
    parameters: bytes
    words: Scaling  # of the moves, the results, the conditions and the setpoints
    tolerances: list[int]  # of the moves, in words


def stored_model(plant: Plant, folder: Path) -> BoardModel:
    if not plant.board.standalone:
        return BoardModel()
    if plant.control.law != "inverse" or plant.model.precision != "fixed":
        raise InputError(
            'board.standalone: a board runs the inverse law in fixed point; write law = "inverse" in '
            '[control] and precision = "fixed" in [model], then run `nnedge train`'
        )
    if len(plant.manipulated) > MAX_MOVES:
        raise InputError(f"board.standalone: a board controls at most {MAX_MOVES} manipulated tags by itself")
    if not 0.02 <= plant.process.period <= 86400:
        raise InputError(
            "board.standalone: process.period must be from 0.02 s, a board's fastest reading, to a day"
        )
    return board_model(plant, stored_regulator(plant, folder))


def board_model(plant: Plant, regulator: Regulator) -> BoardModel:
    network = regulator.network
    assert isinstance(network, FixedMLP)
    law = (
        _static_law(plant, network) if regulator.law is None else _dynamic_law(plant, network, regulator.law)
    )
    channels = channels_of(plant)
    keys = [channel.key for channel in channels]
    roles = plant.manipulated, plant.controlled, plant.disturbances
    section = struct.pack(
        "<7BxIHH",
        plant.process.kind == "dynamic",
        plant.control.learning,
        *map(len, roles),
        *(keys.index(key) if key in keys else _NO_CHANNEL for key in ("io.trigger", "io.enable")),
        round(1000 * plant.process.period),
        min(plant.guards.bad_steps, 0xFFFF),
        len(_padded(law.parameters)) // 4,
    )
    tags: list[tuple[Tag, tuple[float, float]]] = [
        (tag, tag.range) for role in roles for tag in role.values()
    ]
    tags += [(tag, tag.setpoint_limits) for tag in plant.controlled.values()]
    lines = [
        _counts_to_words(channel, tag, offset, scale)
        for channel, (tag, _), offset, scale in zip(
            channels, tags, law.words.offset, law.words.scale, strict=False
        )
    ]
    for channel, (tag, bounds), line in zip(channels, tags, lines, strict=False):
        low, high = channel.within(tag, bounds)
        section += struct.pack("<HH", low, min(high, channel.top)) + _conversion(*line)
    for n, moved in enumerate(plant.manipulated.values()):
        step = abs((moved.max_step or math.inf) / moved.scale) * channels[n].per_raw + 1e-6
        if step < 1:
            raise InputError(f"{keys[n].removesuffix('address')}max_step is less than one step of the pin")
        gain, offset = lines[n]
        section += struct.pack("<HH", int(min(step, NO_READING)), law.tolerances[n]) + _conversion(
            1 / gain, -offset / gain
        )
    section += _padded(law.parameters) + _padded(network.words.astype("<i2").tobytes())
    return BoardModel(section, 2 * opened(network).signal_count + 4 * state_size(regulator))


def _static_law(plant: Plant, network: FixedMLP) -> _Law:
    """The wear layer's words reach over the actuators' ranges, and it sees the conditions at half size."""
    conditions, (inputs, outputs), net = len(plant.disturbances), network.word_scaling, opened(network)
    bits = round(math.log2(network.scaling[1].scale[0] / outputs.scale[0]))
    reach = np.abs(outputs.to_network(plant.ranges(plant.manipulated.values()))).max() / 32767
    widened = min(math.ceil(math.log2(max(reach, 1))), bits)
    formats = bytes([bits - widened, widened, np.clip(net.input_bits - bits + widened + 1, 0, 15)])

    scale = outputs.scale * 2**widened
    slopes = network.jacobian(np.r_[inputs.offset[:conditions], plant.setpoints])[:, conditions:]
    allowed = [tag.tolerance or _DEFAULT_TOLERANCE * tag.span for tag in plant.controlled.values()]
    tolerances = np.minimum(np.abs(slopes) @ allowed / np.abs(scale), 0xFFFF)
    words = Scaling(
        np.r_[outputs.offset, inputs.offset[conditions:], inputs.offset],
        np.r_[scale, inputs.scale[conditions:], inputs.scale],
    )
    return _Law(formats, words, tolerances.astype(int).tolist())


def _dynamic_law(plant: Plant, network: FixedMLP, parameters: NDArray[np.int32]) -> _Law:
    results, moves, inputs = len(plant.controlled), len(plant.manipulated), network.word_scaling[0]
    order = np.r_[results : results + moves, :results, results + moves : network.inputs]
    return _Law(
        parameters.astype("<i4").tobytes(), Scaling(inputs.offset[order], inputs.scale[order]), [0] * moves
    )


def _counts_to_words(channel: Channel, tag: Tag, offset: float, scale: float) -> tuple[float, float]:
    return tag.scale / channel.per_raw / scale, (tag.offset - offset) / scale


def _conversion(gain: float, offset: float) -> bytes:
    """round(value × gain + offset) in integers, with as many fraction bits as fit."""
    offset = (offset + 0.5) / 2**16
    shift = min(_MAX_SHIFT, 30 - math.frexp(max(abs(gain), abs(offset)))[1])
    if shift < 0:
        raise InputError("board.standalone: a tag's scale is far too coarse for the range that the model saw")
    return struct.pack("<iiI", round(gain * 2**shift), round(offset * 2**shift), shift)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
