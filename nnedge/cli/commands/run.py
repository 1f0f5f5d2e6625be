from enum import StrEnum
from typing import Annotated

import typer

from nnedge.cli.options import PlantFile, StateFolder, blaming


class StartMode(StrEnum):
    shadow = "shadow"
    auto = "auto"


def command(
    plant_file: PlantFile,
    mode: Annotated[
        StartMode, typer.Option(help="shadow writes nothing to the plant; auto moves its actuators.")
    ] = StartMode.shadow,
    state: StateFolder = None,
) -> None:
    """Control the plant, and keep learning."""
    from nnedge.cli.view import shown
    from nnedge.config import read_plant
    from nnedge.runtime.loop import open_loop
    from nnedge.store import state_folder

    plant, folder = read_plant(plant_file), state_folder(plant_file, state)
    with blaming(plant_file), open_loop(plant, folder, mode.value) as loop, shown(loop):
        loop.run()
