"""Writing a recording as plain CSV that reads back the same."""

import csv
from os import PathLike
from pathlib import Path

import numpy as np

from nnedge.config import Plant
from nnedge.history.names import as_text, setpoint_columns, tag_columns
from nnedge.records import Recording


def write_recording(plant: Plant, recording: Recording, path: str | PathLike[str]) -> None:
    """A row of NaN marks each gap. A dynamic history also gets a column of elapsed seconds."""
    headings = list(tag_columns(plant).values())
    blocks = [recording.controlled, recording.manipulated, recording.disturbances]
    if recording.setpoints is not None:
        headings += setpoint_columns(plant).values()
        blocks.append(recording.setpoints)
    rows = np.insert(np.hstack(blocks), list(recording.starts[1:]), np.nan, axis=0)
    if plant.process.kind == "dynamic":
        headings.insert(0, "elapsed time (s)")
        rows = np.column_stack([np.round(np.arange(len(rows)) * plant.process.period, 9), rows])
    # Excel needs the byte-order mark to show names such as Φ, and other programs do better without it.
    encoding = "utf-8" if "".join(headings).isascii() else "utf-8-sig"
    with Path(path).open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, headings))
        writer.writerows(row.tolist() for row in rows)
