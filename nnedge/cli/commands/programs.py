import json
import time
from typing import Any

from nnedge.cli.options import AsJson, PlantFile, StateFolder, state_folder


def command(plant_file: PlantFile, state: StateFolder = None, as_json: AsJson = False) -> None:
    """Show what the model says of each program, and list the latest runs."""
    from nnedge.cli.terminal import console, table
    from nnedge.config import read_plant
    from nnedge.store import Runs, Store
    from nnedge.web.address import NotRunning, call
    from nnedge.web.programs import listed, outlook

    plant, folder = read_plant(plant_file), state_folder(plant_file, state, reading=True)
    status: dict[str, Any] | None
    try:
        status = call(folder)
    except NotRunning:
        status = None
    with Store(folder) as store:
        outlooks = [outlook(store, plant, name, b"", status) for name in plant.programs]
        runs = listed(Runs(store, plant))
    if as_json:
        print(json.dumps({"programs": outlooks, "runs": runs}, indent=2))
        return
    for message in [each["message"] for each in outlooks] or [f"{plant_file} has no [programs.NAME] table."]:
        console.print(message)
    if runs:
        rows = [
            (
                str(run["run"]),
                time.strftime("%Y-%m-%d %H:%M", time.localtime(run["time"])),
                run["name"],
                run["phase"],
            )
            for run in runs
        ]
        console.print()
        console.print(table(("Run", "Started", "Program", "State"), rows))
