"""What work costs on a Pi 3's core: its instructions under qemu, and llvm-mca's cycles for them."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CPU, HERTZ = "cortex-a53", 1.2e9
HEADING = f"Emulated, and modelled for a {CPU} that never misses its cache or mispredicts a branch"
WINDOW = 250  # consecutive instructions in each sample
MOST_WINDOWS = 400  # that are modelled, of work that is sampled


class Cost(NamedTuple):
    instructions: float
    cycles: float


def costs(command: Sequence[str | Path], gap: int = 0) -> dict[str, Cost]:
    """The mean cost of each work. The program prints its name and a tab, and brackets it with getsid.

    With a gap, only a window of instructions in so many is modelled.
    """
    with TemporaryDirectory() as folder:
        plugin, file = Path(folder, "sampler.so"), Path(folder, "samples")
        source = Path(__file__).with_name("sampler.c")
        subprocess.run(
            ["cc", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", source, "-o", plugin], check=True
        )
        setting = {"QEMU_PLUGIN": f"{plugin},out={file},window={WINDOW},gap={gap}"}
        printed = subprocess.check_output(command, env=os.environ | setting, text=True)
        code = np.fromfile(file, np.uint32)
    counts, places, first = defaultdict(list), defaultdict(list), 0
    for name, count, saved in re.findall(r"(?m)^(.+)\t(\d+) (\d+)$", printed):
        counts[name].append(int(count))
        places[name].append(np.arange(first, first := int(saved)))
    found = {}
    for name, instructions in counts.items():
        mean, taken = float(np.mean(instructions)), np.concatenate(places[name])
        stride = 1 + len(taken) // (WINDOW * MOST_WINDOWS) if gap else 1
        sample = code[taken[np.arange(len(taken)) // WINDOW % stride == 0]]
        found[name] = Cost(mean, mean * _cycles(sample) / len(sample))
    return found


def _cycles(code: NDArray[np.uint32]) -> int:
    """Calls become branches, as llvm-mca would charge each 100 cycles."""
    listing = _llvm("llvm-mc", " ".join(map(hex, code.tobytes())), "--disassemble", "--triple=aarch64")
    source = re.sub(r"(?m)^\tbl(r?)\t", r"\tb\1\t", re.sub(r"(?m)^\tsvc\t.*", "", listing))
    options = "--mtriple=aarch64", "--iterations=1", "--instruction-info=false", "--resource-pressure=false"
    return int(re.findall(r"Total Cycles: +(\d+)", _llvm("llvm-mca", source, *options))[0])


def _llvm(tool: str, text: str, *options: str) -> str:
    command = [tool, f"--mcpu={CPU}", *options]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
