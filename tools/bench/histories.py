"""Benchmark of `nnedge inspect`: CPU time and peak memory, beside pandas reading the same files.

With arguments, it runs only the cases whose names hold one of them.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np
from openpyxl import Workbook

from nnedge.history.parse.text import MAX_BYTES

SECONDS, MEGABYTES = 5, 600  # the targets for a million rows of ten tags
BATCH = 10_000


@dataclass(frozen=True)
class Case:
    rows: int
    tags: int = 10
    files: int = 1
    german: bool = False  # semicolons, decimal commas, local dates, and a cell in 1,000 that says Bad
    precise: bool = False  # microseconds of jitter, a UTC offset, and 17 digits
    long: bool = False
    workbook: bool = False


CASES = {
    "small": Case(100_000),
    "plain": Case(1_000_000),
    "German": Case(1_000_000, german=True),
    "precise": Case(1_000_000, precise=True),
    "long": Case(100_000, long=True),
    "200 columns": Case(50_000, tags=200),
    "100 files": Case(150_000, files=100),
    "workbook": Case(20_000, workbook=True),
}


def rows_of(case: Case) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    spelt = [
        repr(value if case.precise else round(value, 3)) for value in random.uniform(0, 100, 10**5).tolist()
    ]
    cells = np.array(
        [cell.replace(".", ",") for cell in spelt] + ["Bad"] * 100 if case.german else spelt, object
    )
    for start in range(0, case.rows, BATCH):
        moments = np.datetime64("2025-01-13T00:00:00") + np.arange(start, start + BATCH)
        if case.precise:
            moments = moments + random.integers(0, 20_000, BATCH).astype("timedelta64[us]")
        batch = random.choice(cells, (BATCH, case.tags)).tolist()
        for iso, row in zip(moments.astype(str).tolist(), batch, strict=True):
            stamp = f"{iso[8:10]}.{iso[5:7]}.{iso[:4]} {iso[11:]}" if case.german else iso
            if case.long:
                yield from ([stamp, f"tag{index}", cell] for index, cell in enumerate(row))
            else:
                yield [stamp + "+01:00" * case.precise, *row]


def write(folder: Path, case: Case) -> list[Path]:
    """The plant.toml, and then the histories."""
    tags, rows = [f"tag{index}" for index in range(case.tags)], rows_of(case)
    (folder / "plant.toml").write_text(
        'process = {kind = "dynamic", period = 1}\ncontrolled.tag0 = {range = [0, 100], setpoint = 50}\n'
        "manipulated.tag1 = {range = [0, 100], safe = 0}\n"
        + "".join(f"disturbances.{tag}.range = [0, 100]\n" for tag in tags[2:])
    )
    headings, separator = ["time", *(["tag", "value"] if case.long else tags)], ";" if case.german else ","
    paths = [folder / f"{index}.{'xlsx' if case.workbook else 'csv'}" for index in range(case.files)]
    for path in paths:
        if case.workbook:
            book = Workbook(write_only=True)
            sheet = book.create_sheet()
            sheet.append(headings)
            for stamp, *cells in rows:
                sheet.append([datetime.fromisoformat(stamp), *map(float, cells)])
            book.save(path)
            continue
        with path.open("w") as file:
            print(*headings, sep=separator, file=file)
            share = islice(rows, case.rows // case.files) if case.files > 1 else rows
            file.writelines(separator.join(row) + "\n" for row in share)
    return [folder / "plant.toml", *paths]


def cost(*arguments: object, status: int = 0) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one Python process, from start to exit."""
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, outcome, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(outcome)
    if child.returncode != status:
        sys.exit(f"{arguments} ended with status {child.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(name: str, case: Case, folder: Path) -> None:
    plant, *paths = write(folder, case)
    seconds, megabytes = cost("-m", "nnedge", "inspect", plant, *paths)
    dialect = "sep=';', decimal=','" if case.german else ""
    call = "read_excel(path)" if case.workbook else f"read_csv(path, low_memory=False, {dialect})"
    bare = cost("-c", f"import pandas, sys; [pandas.{call} for path in sys.argv[1:]]", *paths)
    missed = seconds > SECONDS or megabytes > MEGABYTES
    print(
        f"{name:12} {case.rows:9,} rows {seconds:5.2f} s {megabytes:4.0f} MB   "
        f"pandas alone {bare[0]:5.2f} s {bare[1]:4.0f} MB{'  MISSED' * missed}",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name_of_folder:
        folder = Path(name_of_folder)
        for name, case in CASES.items():
            if any(word in name for word in sys.argv[1:] or [""]):
                measure(name, case, folder)
        plant, history = write(folder, Case(BATCH))
        os.truncate(history, 2 * MAX_BYTES)
        print(f"refusing a file of 2 GB {cost('-m', 'nnedge', 'inspect', plant, history, status=2)[0]:.2f} s")


if __name__ == "__main__":
    main()
