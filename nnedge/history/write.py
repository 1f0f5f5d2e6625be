"""Writing a recording as plain CSV that reads back the same."""

import csv
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from nnedge.config import Plant
from nnedge.history.names import as_text, setpoint_columns, tag_columns
from nnedge.records import Recording

_GAP = "#N/A"  # what spreadsheets and data frames take for a missing value


def write_recording(
    plant: Plant, recording: Recording, path: str | PathLike[str], extra: Mapping[str, Sequence[object]] = {}
) -> None:
    """A row of #N/A marks each gap. A dynamic history also gets a column of elapsed seconds.

    `extra` are further columns, by their headings.
    """
    headings = list(tag_columns(plant).values())
    values = [*recording.controlled.T, *recording.manipulated.T, *recording.disturbances.T]
    if recording.setpoints is not None:
        headings += setpoint_columns(plant).values()
        values += list(recording.setpoints.T[~np.isnan(plant.setpoints)])
    gaps = list(recording.starts[1:])
    # Samples are stored in 32 bits, and so 127.2 would be written as 127.19999694824219.
    values = [
        short if np.array_equal(short := column.astype(np.float32), column, equal_nan=True) else column
        for column in values
    ]
    columns = [np.insert(column, gaps, np.nan) for column in values]
    if plant.process.kind == "dynamic":
        headings.insert(0, "elapsed time (s)")
        columns.insert(0, np.round(np.arange(len(columns[0])) * plant.process.period, 9))
    headings += extra
    more = [np.insert(np.array(column, object), gaps, _GAP) for column in extra.values()]
    # Excel needs the byte-order mark to show names such as Φ, and other programs do better without it.
    encoding = "utf-8" if "".join(headings).isascii() else "utf-8-sig"
    with Path(path).open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, headings))
        for row in zip(*columns, *more, strict=True):
            missing = _GAP if np.isnan(row[len(columns) - 1]) else ""  # only a gap lacks an input
            writer.writerow([value if value == value else missing for value in row])
