"""Arguments and options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from nnedge.errors import InputError

PlantFile = Annotated[Path, typer.Argument(metavar="PLANT.TOML", help="The file that describes the loop.")]
StateFolder = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help="The state folder. Default: plant.state beside it."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def blaming(plant_file: Path) -> Iterator[None]:
    """Name the file in errors that name only a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{plant_file}: {error}") from None
