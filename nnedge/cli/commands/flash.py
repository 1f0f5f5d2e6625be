from typing import Annotated

import typer

from nnedge.cli.options import AsJson, PlantFile, StateFolder, blaming, state_folder


def command(
    plant_file: PlantFile,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the image and check it; write nothing.")
    ] = False,
    device: Annotated[str | None, typer.Option(help="Which board, if plant.toml has several.")] = None,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Put the pin map, the limits, the safe values and the model on a board."""
    import json

    from nnedge.cli.terminal import console, progress_bar, table
    from nnedge.config import read_plant
    from nnedge.deploy.flash import channel_rows, deliver
    from nnedge.deploy.standalone import stored_model
    from nnedge.io.board.image import deadline_of, pack_image
    from nnedge.io.layout import board_of

    plant = read_plant(plant_file)
    folder = state_folder(plant_file, state, reading=plant.board.standalone)
    with blaming(plant_file):
        board = board_of(plant, device)
        plant = plant if plant.board.standalone else board
        rows = channel_rows(plant)
        model = stored_model(plant, folder)
        image = pack_image(plant, model.section)
        with progress_bar("Flashing") as progress:
            outcome = deliver(plant, image, model.memory, dry_run, progress)
    if as_json:
        print(json.dumps({"channels": rows, "bytes": len(image), "outcome": outcome}))
        return
    console.print(table(list(rows[0]), [list(map(str, row.values())) for row in rows]))
    if plant.board.standalone:
        console.print(
            f"\nWith this image the board controls by itself, with {len(model.section)} bytes of model."
        )
    else:
        console.print(f"\nThe outputs go safe {deadline_of(plant):g} s after the last write to them.")
    console.print(f"The image has {len(image)} bytes. {outcome}")
