from pathlib import Path
from typing import Annotated

import typer

from nnedge.cli.options import PlantFile, StateFolder, state_folder


def command(
    plant_file: PlantFile,
    bounds: Annotated[
        list[str], typer.Option(metavar="TAG=LOW:HIGH", help="How far an actuator may go. One for each.")
    ],
    settling: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="About how long a dynamic process takes to settle after a step."
        ),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Rows to record. Default: 200 parts, or 15 settling times.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The history to write. It must not exist.")] = Path(
        "steptest.csv"
    ),
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    state: StateFolder = None,
) -> None:
    """Record a history by moving the actuators within given bounds."""
    from nnedge.cli.stepping import plan, record
    from nnedge.config import read_plant

    plant = read_plant(plant_file)
    record(plant, state_folder(plant_file, state), plan(plant, bounds, settling, steps), out, yes)
