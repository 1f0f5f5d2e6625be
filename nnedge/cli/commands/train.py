from pathlib import Path
from typing import Annotated

import typer

from nnedge.cli.options import AsJson, PlantFile, StateFolder, state_folder


def command(
    plant_file: PlantFile,
    histories: Annotated[
        list[Path] | None, typer.Argument(metavar="HISTORY...", help="Recordings of the process.")
    ] = None,
    recorded: Annotated[
        bool,
        typer.Option("--recorded", help="Train on what the controller itself recorded, in place of files."),
    ] = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model, check it, and make it the active one.

    If it fails the check, it is only stored, and the exit status is 1.
    """
    from nnedge.cli.training import train
    from nnedge.config import read_plant

    if bool(histories) == recorded:
        raise typer.BadParameter("give either HISTORY files or --recorded")
    train(read_plant(plant_file), histories or [], state_folder(plant_file, state), as_json)
