from pathlib import Path
from typing import Annotated, Literal

import typer

from nnedge.cli.options import PlantFile, StateFolder, state_folder


def command(
    plant_file: PlantFile,
    form: Annotated[
        Literal["c", "onnx", "csv"], typer.Option("--format", help="c and onnx: the model. csv: the samples.")
    ],
    out: Annotated[Path, typer.Option(metavar="PATH", help="A folder for c; otherwise a file.")],
    run: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="With csv: only run N of a program, with its times."),
    ] = None,
    state: StateFolder = None,
) -> None:
    """Write the model as C or ONNX, or the stored samples as CSV."""
    from nnedge.config import read_plant
    from nnedge.deploy.export import export_model, export_run, export_samples

    if run and form != "csv":
        raise typer.BadParameter("--run goes with --format csv")
    plant, folder = read_plant(plant_file), state_folder(plant_file, state, reading=True)
    if form != "csv":
        print(export_model(plant, folder, form, out))
    else:
        print(export_run(plant, folder, run, out) if run else export_samples(plant, folder, out))
