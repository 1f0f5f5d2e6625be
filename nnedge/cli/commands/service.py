from pathlib import Path
from typing import Annotated, Literal

import typer

from nnedge.cli.options import DEFAULT_PORT, PagePort, PlantFile, StateFolder, blaming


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
    from shlex import join

    from nnedge.config import read_plant
    from nnedge.deploy.service import unit_name, unit_text
    from nnedge.errors import Failure, InputError
    from nnedge.io.link import port_of
    from nnedge.store import state_folder

    if os.name != "posix":
        raise Failure("a service needs Linux; run this command on the machine that will control the plant")
    plant = read_plant(plant_file)
    with blaming(plant_file):
        port_of(plant)
    plant_file = plant_file.absolute()
    folder, owner = state_folder(plant_file, state).absolute(), plant_file.owner()
    user = user or ("nnedge" if owner == "root" else owner)
    text = unit_text(plant, plant_file, folder, user, ["--mode", mode, "--port", str(port)])
    out = out or plant_file.parent
    out = out / unit_name(plant_file.resolve()) if out.is_dir() else out
    if out.suffix != ".service":
        raise InputError(f"--out {out}: a unit's name must end in .service")
    folder.mkdir(parents=True, exist_ok=True)
    out.write_text(text, encoding="utf-8")

    print(f"Wrote {out}. It starts in {mode}, as the user {user}. To install it:\n")
    if folder.owner() != user:
        print(
            f"  id {user} || sudo useradd --system {user}\n  sudo {join(['chown', '-R', user, str(folder)])}"
        )
    print(f"  sudo {join(['cp', str(out), '/etc/systemd/system/'])}\n  sudo systemctl daemon-reload")
    print(f"  sudo {join(['systemctl', 'enable', '--now', out.name])}")
