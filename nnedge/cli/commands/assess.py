import json
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from nnedge.cli.options import AsJson, PlantFile, StateFolder, state_folder


def command(
    plant_file: PlantFile,
    histories: Annotated[
        list[Path] | None,
        typer.Argument(metavar="HISTORY...", help="Recordings of the loop. Default: what `run` has stored."),
    ] = None,
    days: Annotated[float | None, typer.Option(help="Only the last days of what `run` has stored.")] = None,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Show how well the loop is controlled, and what nnedge would gain or has gained."""
    from nnedge.assess.sources import assess_history, assess_stored
    from nnedge.assess.words import findings, tables
    from nnedge.cli.terminal import console, table
    from nnedge.config import read_plant
    from nnedge.history.read import read_recording

    if days is not None and (histories or not days > 0):
        raise typer.BadParameter("--days takes a number above 0, and no HISTORY")
    plant, folder = read_plant(plant_file), state_folder(plant_file, state)
    if histories:
        found = assess_history(plant, folder, read_recording(plant, histories))
    else:
        found = assess_stored(plant, folder, days or inf)
    if as_json:
        print(json.dumps(found.as_json() | {"findings": list(findings(plant, found))}, indent=2))
        return
    for each in tables(plant, found):
        console.print(table(*each), "")
    console.print(*findings(plant, found), sep="\n")
