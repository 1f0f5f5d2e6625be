"""The regulator network of a state folder, with all that it has learnt."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant, Tag
from nnedge.control.limits import Limits
from nnedge.errors import InputError
from nnedge.kernel import Struct, lib, pointer
from nnedge.networks.fixed import FixedMLP
from nnedge.networks.mlp import MLP
from nnedge.records import Array
from nnedge.store import Models, Store


@dataclass(frozen=True)
class Regulator:
    network: MLP | FixedMLP
    inputs: list[str]  # each with its unit
    outputs: list[str]
    law: NDArray[np.int32] | None = None  # of a dynamic process: what csrc/core/nn_inverse.h calls params
    safe: Array | None = None  # its moves before any is known
    limits: Limits | None = None  # of a static law's moves
    trained: float = 0.0  # when, if it comes from a state folder

    @property
    def state_size(self) -> int:
        """The 32-bit words that a dynamic law remembers."""
        if self.law is None:
            return 0
        net = self.network
        return int(lib.nn_inverse_state_size(pointer(self.law), self.law.size, net.inputs, net.outputs))


def stored_regulator(plant: Plant, folder: Path) -> Regulator:
    with Store(folder) as store:
        loaded = Models(store, plant).load()
    return replace(regulator_of(plant, loaded.engine), trained=loaded.model.time if loaded.model else 0.0)


def regulator_of(plant: Plant, engine: Any) -> Regulator:
    network = getattr(engine, "regulator_network", None)
    if not isinstance(network, MLP | FixedMLP):
        raise InputError(
            f'only an MLP can be exported, and law = "{plant.control.law}" with network = '
            f'"{plant.model.network}" regulates with none; train with law = "inverse"'
        )
    results, moves, conditions = (
        _labels(tags) for tags in (plant.controlled, plant.manipulated, plant.disturbances)
    )
    setpoints = [f"setpoint of {result}" for result in results]
    if plant.process.kind == "dynamic":
        inputs = results + moves + conditions + setpoints
        return Regulator(network, inputs, moves, engine.inverse_params, Limits(plant).resting)
    if plant.control.law == "inverse":
        return Regulator(network, conditions + setpoints, moves, limits=Limits(plant))
    return Regulator(network, conditions + moves, results)


def opened(network: FixedMLP) -> Any:
    """The sizes that C finds in the network's words. Its pointers are not kept alive."""
    net, words = Struct("nn_fixed").c, network.words
    lib.nn_fixed_open(net, pointer(words), words.size)
    return net


def _labels(tags: Mapping[str, Tag]) -> list[str]:
    return [f"{name} ({tag.unit})" if tag.unit else name for name, tag in tags.items()]
