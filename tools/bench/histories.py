"""Benchmark of `nnedge inspect`: time and peak memory for ten tags, beside pandas reading the same file."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from nnedge.history.parse.text import MAX_BYTES

TAGS = [f"tag{index}" for index in range(10)]
PLANT = (
    'process = {kind = "dynamic", period = 1}\n'
    "controlled.tag0 = {range = [0, 100], setpoint = 50}\nmanipulated.tag1 = {range = [0, 100], safe = 0}\n"
) + "".join(f"disturbances.{tag}.range = [0, 100]\n" for tag in TAGS[2:])
# How each is saved: the separator, the date, and the share of cells that say Bad.
STYLES = {"plain": (",", "{y}-{m}-{d}T", 0.0), "German, with Bad cells": (";", "{d}.{m}.{y} ", 0.001)}
SECONDS, MEGABYTES = 5, 600  # the targets for a million rows


def write(path: Path, rows: int, style: str, long: bool = False) -> None:
    separator, date, bad = STYLES[style]
    random = np.random.default_rng(0)
    cells = np.array(
        [f"{i / 1000:.3f}".replace(".", "," if separator == ";" else ".") for i in range(10**5)], object
    )
    with path.open("w") as file:
        print("time", *(["tag", "value"] if long else TAGS), sep=separator, file=file)
        for start in range(0, rows, 10_000):
            block = np.where(random.random((10_000, 10)) < bad, "Bad", random.choice(cells, (10_000, 10)))
            moments = np.datetime64("2025-01-13T00:00:00") + np.arange(start, start + 10_000)
            for moment, row in zip(moments.astype(str).tolist(), block.tolist(), strict=True):
                stamp = date.format(y=moment[:4], m=moment[5:7], d=moment[8:10]) + moment[11:]
                for entry in zip(TAGS, row, strict=True) if long else [row]:
                    file.write(f"{stamp}{separator}{separator.join(entry)}\n")


def cost(*arguments: object, status: int = 0) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one Python process, from start to exit."""
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, outcome, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(outcome)
    if child.returncode != status:
        sys.exit(f"{arguments} ended with status {child.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    cases = [(style, rows, False) for style in STYLES for rows in (100_000, 1_000_000)]
    with tempfile.TemporaryDirectory() as folder:
        plant, history = Path(folder, "plant.toml"), Path(folder, "history.csv")
        plant.write_text(PLANT)
        inspect = ("-m", "nnedge", "inspect", plant, history)
        for style, rows, long in [*cases, ("plain", 100_000, True)]:
            write(history, rows, style, long)
            seconds, megabytes = cost(*inspect)
            separator = STYLES[style][0]
            bare = cost(
                "-c", f"import pandas; pandas.read_csv({str(history)!r}, sep={separator!r}, low_memory=False)"
            )
            missed = seconds > SECONDS or megabytes > MEGABYTES
            print(
                f"{style + ', long' * long:24} {rows:9,} rows {seconds:5.2f} s {megabytes:4.0f} MB   "
                f"pandas.read_csv alone {bare[0]:5.2f} s {bare[1]:4.0f} MB{'  MISSED' * missed}",
                flush=True,
            )
        os.truncate(history, 2 * MAX_BYTES)
        print(f"refusing a file of 2 GB {cost(*inspect, status=2)[0]:.2f} s")


if __name__ == "__main__":
    main()
