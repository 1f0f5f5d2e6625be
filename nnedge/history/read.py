"""From history files to a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.history.names import tag_columns
from nnedge.records import Recording

Paths = Sequence[str | PathLike[str]]


@dataclass(frozen=True)
class History:
    """A recording, and how its files were understood."""

    recording: Recording

    def summary(self) -> str:
        return f"{len(self.recording):,} rows"


def read_recording(plant: Plant, paths: Paths, for_forecast: bool = False) -> Recording:
    return read_history(plant, paths, for_forecast).recording


def read_history(plant: Plant, paths: Paths, for_forecast: bool = False) -> History:
    try:
        table = pd.concat(pd.read_csv(path, float_precision="round_trip") for path in paths)
        values = table[list(tag_columns(plant).values())].to_numpy(float)
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{paths[0]}: {error}") from None
    low, high = plant.ranges(plant.tags.values())
    good = (values >= low) & (values <= high)
    values = np.where(good, values, np.nan)
    rows = np.flatnonzero(good[:, len(plant.controlled) if for_forecast else 0 :].all(axis=1))
    blocks = np.hsplit(values[rows], np.cumsum([len(plant.controlled), len(plant.manipulated)]))
    controlled, manipulated, disturbances = map(np.ascontiguousarray, blocks)
    starts = (0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist())
    return History(Recording(controlled, manipulated, disturbances, starts))
