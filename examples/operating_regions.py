"""Map the operating regions in a history. Usage: operating_regions.py [plant.toml HISTORY...]"""

import sys

import numpy as np
from rich.console import Console
from rich.table import Table

from nnedge import SOM, InputError
from nnedge.config import Plant, read_plant
from nnedge.history.read import read_recording
from nnedge.records import Recording
from nnedge.sim.loops import Exchanger

ROWS, COLUMNS = 3, 4


def show_regions(plant: Plant, history: Recording) -> None:
    rows = np.hstack([history.controlled, history.manipulated, history.disturbances])
    som = SOM([rows.shape[1], ROWS, COLUMNS]).fit(rows)
    shares = np.bincount(som.predict(rows), minlength=ROWS * COLUMNS) / len(rows)

    cells = [
        "\n".join([f"{share:.0%} of rows", *map("{} {:.4g}".format, plant.tags, centre)])
        for share, centre in zip(shares, som.centres, strict=True)
    ]
    table = Table(title="Operating regions: neighbours are alike", show_header=False, show_lines=True)
    for first in range(0, len(cells), COLUMNS):
        table.add_row(*cells[first : first + COLUMNS])
    Console(markup=False).print(table)
    distances = som.distance(rows)
    print(f"Row {distances.argmax()} is the least typical: {distances.max():.1f} deviations from its cell.")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        process = Exchanger()
        show_regions(process.plant, process.history())
    elif len(sys.argv) == 2:
        sys.exit(__doc__)
    else:
        try:
            plant = read_plant(sys.argv[1])
            show_regions(plant, read_recording(plant, sys.argv[2:]))
        except InputError as error:
            sys.exit(str(error))
