"""Benchmark NEON beside Debian's arm64 FANN: instructions under qemu, and llvm-mca's cycles for them."""

import ctypes
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.bench.a53 import HEADING, costs
from tools.bench.kernel import TARGETS, WORKS
from tools.bench.peers import HOME
from tools.cross.build import AARCH64, ROOT

PACKAGES = HOME.with_name("fann-arm64")


def main() -> None:
    subprocess.run([ROOT / "tools" / "install_rigs.sh", "arm", "arm-python", "peers"], check=True)
    if not PACKAGES.exists():
        options = "--quiet", "--variant=extract", "--arch=arm64", "--include=libfann-dev"
        subprocess.run(["mmdebstrap", *options, "bookworm", PACKAGES], check=True)
    print(HEADING)
    print(f"{'instructions':>42}{'FANN':>11}{'cycles':>19}{'FANN':>11}")
    with TemporaryDirectory() as name:
        folder = Path(name)
        programs = [_build(folder / arithmetic) for arithmetic in ("float", "fixed")]
        for sizes in TARGETS:
            _save_fixed_fann(sizes, folder / "net")
            found = [c for run in programs for c in costs([*run, folder / "net", *map(str, sizes)]).values()]
            for work, ours, theirs in zip(WORKS, found[::2], found[1::2], strict=True):
                figures = "".join(
                    f"{a:>12,.0f}{b:>11,.0f}{b / a:6.1f}×" for a, b in zip(ours, theirs, strict=True)
                )
                print(f"{'-'.join(map(str, sizes)) + ' ' + work:30}{figures}", flush=True)


def _build(path: Path) -> list[str | Path]:
    library = PACKAGES / "usr" / "lib" / "aarch64-linux-gnu" / f"lib{path.name}fann.a"
    includes = "-idirafter", PACKAGES / "usr" / "include"
    return AARCH64.build(
        path, f"-D{path.name.upper()}", *includes, Path(__file__).with_name("trace.c"), library
    )


def _save_fixed_fann(sizes: tuple[int, ...], file: Path) -> None:
    fann = ctypes.CDLL("libfloatfann.so")
    fann.fann_create_standard_array.restype = ctypes.c_void_p
    net = ctypes.c_void_p(fann.fann_create_standard_array(len(sizes), (ctypes.c_uint * len(sizes))(*sizes)))
    fann.fann_set_activation_function_output(net, 0)  # linear
    fann.fann_save_to_fixed(net, bytes(file))


if __name__ == "__main__":
    main()
