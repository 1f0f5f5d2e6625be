import json
from pathlib import Path
from typing import Annotated

import typer

from nnedge.cli.options import AsJson, PlantFile


def command(
    plant_file: PlantFile,
    paths: Annotated[list[Path], typer.Argument(metavar="HISTORY...", help="CSV, text or Excel files.")],
    every: Annotated[bool, typer.Option("--all", help="List every place where rows were left out.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how history files are understood."""
    import numpy as np

    from nnedge.cli.terminal import console, table
    from nnedge.config import read_plant
    from nnedge.history.read import read_history

    plant = read_plant(plant_file)
    history = read_history(plant, paths)
    recording = history.recording
    columns = [*recording.controlled.T, *recording.manipulated.T, *recording.disturbances.T]
    figures, readings = {}, {}
    for name, column in zip(plant.tags, columns, strict=True):
        values = column[np.isfinite(column)] if name in plant.controlled else column
        figures[name] = {"min": float(values.min()), "max": float(values.max()), "mean": float(values.mean())}
        readings[name] = len(values)
    if as_json:
        left_out = [{"reason": g.reason, "rows": g.rows, "where": list(g.places())} for g in history.left_out]
        account = {
            "rows": len(recording),
            "tags": figures,
            "readings": readings,
            "columns": history.columns,
            "period": plant.process.period,
            "stretches": len(recording.starts),
            "files": [{"name": name, **facts} for name, facts in history.files],
            "left_out": left_out,
            "notes": history.notes,
        }
        print(json.dumps(account))
        return

    for name, facts in history.files:
        console.print(name, style="bold")
        for subject, fact in facts.items():
            console.print(f"  {subject:10} {fact}")
    each = "a part" if plant.process.kind == "static" else f"a period of {plant.process.period:g} s"
    console.print(f"\n{history.summary()}. Each row is {each}.", *history.notes, "", sep="\n")
    rows = [
        [
            name,
            history.columns[name],
            f"{readings[name]:,}",
            *map("{:.6g}".format, figures[name].values()),
            tag.unit,
        ]
        for name, tag in plant.tags.items()
    ]
    console.print(table(["Tag", "Column", "Readings", "Min", "Max", "Mean", "Unit"], rows))
    for name in plant.tags:
        if figures[name]["min"] == figures[name]["max"]:
            console.print(
                f"\n'{name}' never changes, so this history cannot show its effect.", style="yellow"
            )
    if history.left_out:
        rows = [
            [f"{g.rows:,}" if g.rows else "", g.reason, g.first_places(len(g.spans) if every else 5)]
            for g in history.left_out
        ]
        console.print("", table(["Left out", "Reason", "Where"], rows))
