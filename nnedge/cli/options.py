"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

PlantFile = Annotated[Path, typer.Argument(metavar="PLANT.TOML", help="The file that describes the loop.")]
StateFolder = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help="The state folder. Default: plant.state beside it."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
