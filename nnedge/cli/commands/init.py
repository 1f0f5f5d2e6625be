import re
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nnedge.errors import InputError


class Kind(StrEnum):
    static = "static"
    dynamic = "dynamic"


def command(
    history: Annotated[Path | None, typer.Argument(help="A recording whose columns become the tags.")] = None,
    controlled: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Holds a setpoint.")] = None,
    manipulated: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="May be moved.")] = None,
    disturbance: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Is only measured.")] = None,
    kind: Annotated[
        Kind | None, typer.Option(case_sensitive=False, help="Default: a guess from the history.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The history's code page, such as cp1251 or gb18030.")
    ] = None,
    clock: Annotated[
        str | None, typer.Option(metavar="mm:ss|hh:mm", help="What a time such as 12:30 is, where both fit.")
    ] = None,
    time_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="Of elapsed time that has none, such as ms or s.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("plant.toml"),
) -> None:
    """Write a commented plant.toml to start from.

    Repeat --controlled, --manipulated and --disturbance to give columns their roles, or edit the file.
    """
    from nnedge.cli.terminal import console
    from nnedge.history.starter import starter

    if out.exists() or out.is_symlink():
        raise InputError(f"{out} exists, and init overwrites nothing; choose another name with --out")
    roles = {
        "controlled": controlled or [],
        "manipulated": manipulated or [],
        "disturbances": disturbance or [],
    }
    given = {"encoding": encoding, "clock": clock, "time_unit": time_unit}
    text = starter(history, kind, roles, {key: value for key, value in given.items() if value})
    with out.open("x", encoding="utf-8") as file:
        file.write(text)
    for problem, key in re.findall(r"(?m)^# Choose one: (.*)\.\n# (\w+)", text):
        console.print(f"Choose a line for history.{key} in {out}: {problem}.", style="yellow")
    unassigned = history and not (controlled and manipulated)
    edits = "give the tags their roles" if unassigned else "set the ranges and setpoints"
    if guess := re.search(r"(?m)^period = .*# (.*): set this", text):
        console.print(f"Set period in {out}, which is only a guess: the {guess[1]}.", style="yellow")
    if not kind and 'kind = "dynamic"' in text:
        console.print("The process is taken to have memory. For a line of parts, give --kind static.")
    console.print(f"Wrote {out}. Open it, {edits}, and check kind. Then:")
    console.print(f"  {shlex.join(['nnedge', 'inspect', str(out), str(history or 'HISTORY')])}")
