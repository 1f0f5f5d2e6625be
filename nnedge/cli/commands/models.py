import json
import time
from dataclasses import asdict
from typing import Annotated

import typer

from nnedge.cli.options import AsJson, PlantFile, StateFolder, state_folder
from nnedge.errors import InputError


def command(
    plant_file: PlantFile,
    use: Annotated[int | None, typer.Option(metavar="N", min=1, help="Make model N the active one.")] = None,
    as_trained: Annotated[
        bool, typer.Option("--as-trained", help="With --use: drop what that model has learnt online.")
    ] = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """List the stored models, or go back to one."""
    from nnedge.cli.terminal import console, table
    from nnedge.config import read_plant
    from nnedge.runtime.host import sole_owner
    from nnedge.store import Models, Store
    from nnedge.store.models import NO_MODEL

    if as_trained and use is None:
        raise typer.BadParameter("--as-trained goes with --use")
    plant, folder = read_plant(plant_file), state_folder(plant_file, state)
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist, so it {NO_MODEL}")
    with Store(folder) as store:
        models = Models(store, plant)
        if use is not None:
            with sole_owner(folder, "use `nnedge set --model`"):
                models.load(use, as_trained)
                models.activate(use, as_trained)
        stored, active = models.all(), models.active
    if as_json:
        print(json.dumps({"active": active, "models": [asdict(model) for model in stored]}, indent=2))
    elif not stored:
        console.print(f"{folder} {NO_MODEL}.")
    else:
        rows = [
            (
                f"{model.id}{' (active)' if model.id == active else ''}",
                time.strftime("%Y-%m-%d %H:%M", time.localtime(model.time)),
                model.source,
                model.description,
                ", ".join(f"{name} {error:.3g}" for name, error in model.error.items()),
                {True: "usable", False: "do not use", None: "-"}[model.trusted],
            )
            for model in stored
        ]
        console.print(table(("Model", "Trained", "On", "Kind", "Held-out error", "Verdict"), rows))
