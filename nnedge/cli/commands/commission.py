from typing import Annotated

import typer

from nnedge.cli.options import PlantFile, StateFolder, state_folder


def command(
    plant_file: PlantFile,
    bounds: Annotated[
        list[str],
        typer.Option(
            metavar="TAG=LOW:HIGH",
            help="How far an actuator may go, one for each; or a controlled tag's reading.",
        ),
    ],
    steps: Annotated[
        int | None, typer.Option(min=1, help="Train after this many rows at most. Default: 20,000.")
    ] = None,
    afresh: Annotated[bool, typer.Option("--afresh", help="Leave out an unfinished test's rows.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    state: StateFolder = None,
) -> None:
    """Go from no history to a trained model: test the plant until the model is good.

    With bounds for controlled tags alone, it steps the setpoint of the plant's own PID.
    """
    from nnedge.cli.commissioning import commission, set_up
    from nnedge.config import read_plant

    plant = read_plant(plant_file)
    commission(plant, set_up(plant, bounds), state_folder(plant_file, state), steps, afresh, yes)
