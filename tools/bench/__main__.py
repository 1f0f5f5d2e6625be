"""Run the named benchmarks, or all of them, each in its own process on one thread."""

import os
import subprocess
import sys
from pathlib import Path

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def benchmarks() -> list[str]:
    """A module here is one if its docstring begins with "Benchmark"."""
    modules = sorted(Path(__file__).parent.glob("*.py"))
    return [path.stem for path in modules if path.read_text(encoding="utf-8").startswith('"""Benchmark')]


def run(names: list[str]) -> int:
    if unknown := set(names) - set(benchmarks()):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(benchmarks())}")
    failed = False
    for name in names or benchmarks():
        print(f"\n== {name}", flush=True)
        command = [sys.executable, "-m", f"tools.bench.{name}"]
        failed |= subprocess.run(command, env=os.environ | ONE_THREAD).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
