"""Benchmark the C kernel beside FANN: forward, one training step, and forward in fixed point."""

import ctypes
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnedge import MLP
from nnedge.kernel import address, aligned, chosen_width, widths
from tools.bench.timing import Burst, compare, race
from tools.cross.build import INCLUDES, ROOT

RATE, MOMENTUM = ctypes.c_float(0.002), ctypes.c_float(0.5)
WORKS = "forward", "training step", "fixed forward"
TARGETS = {(6, 12, 12, 1): (6, 6, 4), (16, 32, 32, 2): (13, 12, 15), (32, 128, 128, 4): (18, 14, 30)}
OTHER_SHAPES = [(1, 1), (64, 1), (7, 33), (2, 3, 1), (5, 17, 3), (3, 49, 1), (63, 65, 5), (9, 31, 7, 19, 2)]


def main() -> None:
    subprocess.run([ROOT / "tools" / "install_rigs.sh", "peers"], check=True)
    width = next(name for name, kernels in widths().items() if kernels == chosen_width())
    share = {"avx512": 1, "avx2": 0.75}.get(width)
    print(f"From C, on {width}")
    with TemporaryDirectory() as folder:
        libraries = _build(Path(folder), "float"), _build(Path(folder), "fixed")
        for sizes in [*TARGETS, *OTHER_SHAPES]:
            for number, pair in enumerate(_contenders(sizes, *libraries, Path(folder) / "fixed.net")):
                best = race(dict(zip(("ours", "FANN"), pair, strict=True)), 1.0 if sizes in TARGETS else 0.2)
                target = share * TARGETS[sizes][number] if share and sizes in TARGETS else None
                work = f"{'-'.join(map(str, sizes))} {WORKS[number]}"
                compare(work, best["ours"], "FANN", best["FANN"], target)


def _build(folder: Path, arithmetic: str) -> ctypes.CDLL:
    library = folder / f"{arithmetic}.so"
    command = ["cc", "-O2", "-shared", "-fPIC", *INCLUDES, f"-D{arithmetic.upper()}", "-o", str(library)]
    subprocess.run([*command, Path(__file__).with_name("loops.c"), f"-l{arithmetic}fann"], check=True)
    return ctypes.CDLL(str(library))


def _contenders(sizes: tuple[int, ...], floats: Any, fixed: Any, file: Path) -> list[tuple[Burst, Burst]]:
    floats.fann_make.restype = fixed.fann_create_from_file.restype = ctypes.c_void_p
    fann = ctypes.c_void_p(floats.fann_make(len(sizes), (ctypes.c_uint * len(sizes))(*sizes), RATE, MOMENTUM))
    floats.fann_save_to_fixed(fann, bytes(file))
    fann_fixed = ctypes.c_void_p(fixed.fann_create_from_file(bytes(file)))

    net, random = MLP(sizes), np.random.default_rng(0)
    x, y = (random.uniform(-1, 1, (64, n)).astype(np.float32) for n in (sizes[0], sizes[-1]))
    quantized = net.quantize()
    words, wide = quantized.encode(x).ravel(), (x[0] * 1024).astype(np.int32)
    ours, packed = net._core, quantized._core
    work, signals = aligned(ours.c.work_count, np.float32), aligned(packed.c.signal_count, np.int16)
    return [
        (_burst(floats.our_forward, ours, x[0].copy(), work), _burst(floats.fann_forward, fann, x[0].copy())),
        (_burst(floats.our_steps, ours, x, y, RATE, MOMENTUM, work), _burst(floats.fann_steps, fann, x, y)),
        (_burst(fixed.our_forward, packed, words, signals), _burst(fixed.fann_forward, fann_fixed, wide)),
    ]


def _burst(loop: Any, *arguments: Any) -> Burst:
    def burst(count: int) -> float:
        converted = [*map(_for_c, arguments), ctypes.c_long(count)]
        start = time.perf_counter()
        loop(*converted)
        return time.perf_counter() - start

    return burst


def _for_c(value: NDArray[Any] | Any) -> Any:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.c_void_p(address(value.c)) if hasattr(value, "c") else value


if __name__ == "__main__":
    main()
