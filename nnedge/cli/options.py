"""Arguments and options that several commands share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from nnedge.errors import Failure, InputError

PlantFile = Annotated[Path, typer.Argument(metavar="PLANT.TOML", help="The file that describes the loop.")]
StateFolder = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help="The state folder. Default: plant.state beside it."),
]
PagePort = Annotated[
    int, typer.Option("--port", min=0, max=65535, metavar="P", help="The page's port; 0 takes any free one.")
]
PageHost = Annotated[str, typer.Option("--host", help="The address that the page listens on.")]
DEFAULT_PORT = 8620
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def state_folder(plant_file: Path, chosen: Path | None, reading: bool = False) -> Path:
    """A command that is only `reading` refuses a mistyped name, and so does not make a folder of it."""
    if not plant_file.is_file():  # or a command in the wrong folder would report that no loop is running
        raise InputError(f"{plant_file}: No such file")
    folder = chosen or plant_file.with_suffix(".state")
    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder with --state")
    if reading and chosen and not chosen.is_dir():
        raise InputError(f"--state {chosen}: No such folder")
    return folder


@contextmanager
def blaming(plant_file: Path) -> Iterator[None]:
    """Name the file in errors that name only a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{plant_file}: {error}") from None


def ask(question: str) -> None:
    try:
        agreed = typer.confirm(question, err=True)
    except typer.Abort:
        typer.echo(err=True)  # ends the question's line
        raise Failure("there was no answer, so nothing was done; --yes skips the question") from None
    if not agreed:
        raise Failure("nothing was done")


def assignments(option: str, given: Iterable[str], form: str = "TAG=VALUE") -> dict[str, list[float]]:
    """The numbers in options such as `--bounds valve=20:60`."""
    found: dict[str, list[float]] = {}
    for text in given:
        if re.search(r"=[^=]*\d[,; ]+[^=]+=", text):
            raise InputError(f"{option} {text}: give each tag its own {option}")
        name, _, numbers = text.rpartition("=")
        found[name] = []
        with suppress(ValueError):
            found[name] = [float(number) for number in numbers.split(":")]
        if not name or len(found[name]) != form.count(":") + 1:
            raise InputError(f"{option} {text}: write it as {form}, with a point for decimals")
    return found
