"""Benchmark the C kernel beside FANN: forward, one training step, and forward in fixed point."""

import ctypes
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnedge import MLP
from nnedge.kernel import address, aligned, chosen_width, widths
from tools.bench.timing import Burst, compare, race

ROOT = Path(__file__).parents[2]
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
        for sizes in [*TARGETS, *([] if "--quick" in sys.argv else OTHER_SHAPES)]:
            for number, pair in enumerate(_contenders(sizes, *libraries, Path(folder) / "fixed.net")):
                best = race(dict(zip(("ours", "FANN"), pair, strict=True)), 1.0 if sizes in TARGETS else 0.2)
                target = share * TARGETS[sizes][number] if share and sizes in TARGETS else None
                compare(
                    f"{'-'.join(map(str, sizes))} {WORKS[number]}", best["ours"], "FANN", best["FANN"], target
                )


def _build(folder: Path, arithmetic: str) -> ctypes.CDLL:
    library = folder / f"{arithmetic}.so"
    flags = [
        "-O2",
        "-shared",
        "-fPIC",
        f"-D{arithmetic.upper()}",
        f"-I{ROOT}/csrc/core",
        f"-I{ROOT}/csrc/host",
    ]
    subprocess.run(
        ["cc", *flags, Path(__file__).with_name("loops.c"), f"-l{arithmetic}fann", "-o", library], check=True
    )
    return ctypes.CDLL(str(library))


def _contenders(sizes: tuple[int, ...], floats: Any, fixed: Any, file: Path) -> list[tuple[Burst, Burst]]:
    floats.fann_make.restype = fixed.fann_create_from_file.restype = ctypes.c_void_p
    fann = ctypes.c_void_p(floats.fann_make(len(sizes), (ctypes.c_uint * len(sizes))(*sizes), RATE, MOMENTUM))
    floats.fann_save_to_fixed(fann, bytes(file))
    fann_fixed = ctypes.c_void_p(fixed.fann_create_from_file(bytes(file)))

    net = MLP(sizes)
    quantized = net.quantize()
    packed, work = quantized._core.c, aligned(net._core.c.work_count, np.float32)
    x, y = (
        np.random.default_rng(0).uniform(-1, 1, (64, n)).astype(np.float32) for n in (sizes[0], sizes[-1])
    )
    words, signals = quantized.encode(x).ravel(), aligned(packed.signal_count, np.int16)
    fann_words = (x[0] * 1024).astype(np.int32)
    return [
        (_burst(floats.our_forward, net._core, x[0].copy(), work), _burst(floats.fann_forward, fann, x[0].copy())),
        (_burst(floats.our_steps, net._core, x, y, RATE, MOMENTUM, work), _burst(floats.fann_steps, fann, x, y)),
        (
            _burst(fixed.our_forward, quantized._core, words, signals),
            _burst(fixed.fann_forward, fann_fixed, fann_words),
        ),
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
