from pathlib import Path
from typing import Annotated, Literal

import typer

from nnedge.cli.options import DEFAULT_PORT, PagePort, PlantFile, StateFolder, blaming, state_folder


def command(
    plant_file: PlantFile,
    mode: Annotated[
        Literal["shadow", "auto"], typer.Option(help="The mode that each start begins in.")
    ] = "shadow",
    user: Annotated[
        str | None,
        typer.Option(help="Who runs it. Default: the owner of plant.toml, or nnedge if that is root."),
    ] = None,
    port: PagePort = DEFAULT_PORT,
    out: Annotated[Path | None, typer.Option(help="The unit file. Default: beside plant.toml.")] = None,
    state: StateFolder = None,
) -> None:
    """Write a systemd unit that runs the loop from boot."""
    import os

    from nnedge.config import read_plant
    from nnedge.control.build import build_engine
    from nnedge.deploy.service import install_commands, owner_of, unit_name, unit_text
    from nnedge.errors import Failure, InputError
    from nnedge.io.layout import ports_of
    from nnedge.runtime.loop import require_drivable
    from nnedge.runtime.publish.publisher import topics_of
    from nnedge.store import Models, Store

    if os.name != "posix":
        raise Failure("a service needs Linux; run this command on the machine that will control the plant")
    plant = read_plant(plant_file)
    folder = state_folder(plant_file, state).absolute()
    user = user or owner_of(plant_file) or "nnedge"
    with blaming(plant_file):  # what would stop each start is better said now
        ports_of(plant)
        if plant.publish:
            topics_of(plant.publish, plant_file)
        if mode == "auto":
            require_drivable(plant)
    plant_file = plant_file.absolute()
    text = unit_text(plant, plant_file, folder, user, ["--mode", mode, "--port", str(port)])
    out = out or plant_file.parent
    out = out / unit_name(plant_file.resolve()) if out.is_dir() else out
    if out.suffix != ".service":
        raise InputError(f"--out {out}: a unit's name must end in .service")
    if not build_engine(plant).ready:  # the law needs a model that matches plant.toml
        with Store(folder) as store:
            Models(store, plant).load()
    folder.mkdir(parents=True, exist_ok=True)
    out.write_text(text, encoding="utf-8")

    print(f"Wrote {out}. It starts in {mode}, as the user {user}. To install it:\n")
    for line in install_commands(out, folder, user):
        print(f"  {line}")
