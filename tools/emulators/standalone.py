"""A simulated plant wired to a standalone board, with a Modbus master in place of its transmitters."""

from typing import Any

import numpy as np

from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.deploy.regulator import Regulator, regulator_of
from nnedge.deploy.standalone import board_model
from nnedge.io.board.image import pack_image
from nnedge.io.board.registers import CHANNELS, Registers
from nnedge.io.board.wiring import FULL_SCALE
from nnedge.records import Array
from nnedge.sim.process import Process

_PWM_PINS = (8, 12, 13, 14)


def wired(plant: Plant, **model: Any) -> Plant:
    """Each channel spans its tag's range. `model` holds keys of [model]."""
    tables, pins = plant.model_dump(exclude_unset=True), iter(_PWM_PINS)
    for role in ("controlled", "manipulated", "disturbances"):
        for tag in tables.get(role, {}).values():
            low, high = tag["range"]
            address = f"pwm:{next(pins)}" if role == "manipulated" else "register"
            tag |= {"address": address, "scale": (high - low) / 100, "offset": low}
            if tag.get("safe") == "hold":
                tag["safe"] = low
    tables["control"] = {"law": "inverse"}
    tables["model"] = {"precision": "fixed", **model}
    tables["io"] = {"url": "board:///dev/ttyACM0", "trigger": "register"}
    return Plant.model_validate(tables | {"board": {"standalone": True}})


def trained(plant: Plant, process: Process) -> Regulator:
    engine = build_engine(plant)
    engine.fit(process.history(), lambda done: None)
    return regulator_of(plant, engine)


def image_of(plant: Plant, regulator: Regulator) -> bytes:
    return pack_image(plant, board_model(plant, regulator).section)


class Master:
    """Writes a step's readings and its count in one request, and reads back the moves."""

    def __init__(self, plant: Plant, board: Registers) -> None:
        self._board, self.count = board, 0
        results = [*plant.controlled.values()]
        self._inputs = plant.ranges([*results, *plant.disturbances.values(), *results])
        self._outputs = plant.ranges(plant.manipulated.values())

    def law(self, results: Array | None, conditions: Array, setpoints: Array) -> Array:
        return self.moves(
            self.step(self.counts(setpoints if results is None else results, conditions, setpoints))
        )

    def counts(self, *tags: Array) -> list[int]:
        (low, high), readings = self._inputs, np.concatenate(tags)
        return [round(share * FULL_SCALE) for share in ((readings - low) / (high - low)).clip(0, 1).tolist()]

    def step(self, counts: list[int]) -> list[int]:
        moves = self._outputs.shape[1]
        self.count += 1
        self._board.write(CHANNELS + moves, [*counts, self.count % 65536])
        return self._board.read(CHANNELS, moves)

    def moves(self, counts: list[int]) -> Array:
        low, high = self._outputs
        return np.asarray(low + (high - low) * counts / FULL_SCALE)


def misses(master: Master, process: Process, steps: int) -> Array:
    """The largest at each step, in tolerances where the tags have them."""
    units, found = [tag.tolerance or 1 for tag in process.plant.controlled.values()], []
    for _ in range(steps):
        process.advance(master.law(process.controlled, process.disturbances, process.setpoints))
        found.append((abs(process.truth - process.setpoints) / units).max())
    return np.array(found)
