"""Run one set of vectors on every build of the kernel, and compare each with plain C on this processor."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nnedge.records import Array
from tools.cross.build import AARCH64, ARMHF, NATIVE, ROOT, SANITIZED, Target

FLOAT_BOUND = 1e-5  # on values of about one, before and after 1,000 training steps

Results = dict[tuple[str, str], Array]  # by case and quantity


def run(target: Target, folder: Path) -> dict[str, Results]:
    """The results of each of the target's kernels."""
    command = target.build(folder / "vectors", Path(__file__).with_name("vectors.c"))
    kernels: dict[str, Results] = defaultdict(dict)
    for line in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines():
        kernel, case, quantity, *values = line.split()
        kernels[kernel][case, quantity] = np.array(values, float)
    return kernels


def distance(results: Results, expected: Results, arithmetic: str) -> float:
    gaps = [results[key] - values for key, values in expected.items() if key[1].startswith(arithmetic)]
    return float(np.abs(np.concatenate(gaps)).max())


def main() -> int:
    subprocess.run([ROOT / "tools" / "install_rigs.sh", "arm"], check=True)
    expected: Results = {}
    failed = False
    for target in (NATIVE, SANITIZED, AARCH64, ARMHF):
        with TemporaryDirectory() as folder:
            kernels = run(target, Path(folder))
        expected = expected or kernels["scalar"]
        for kernel, results in kernels.items():
            fixed, floating = distance(results, expected, "fixed"), distance(results, expected, "float")
            good = fixed == 0 and floating <= FLOAT_BOUND
            failed |= not good
            verdict = f"fixed {'DIFFERENT' if fixed else 'identical'}, float within {floating:.1e}"
            print(f"{target.name:18} {kernel:7} {verdict}  {'ok' if good else 'FAILED'}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
