"""Benchmark NEON beside Debian's arm64 FANN: instructions under qemu, and llvm-mca's cycles for them."""

import ctypes
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.bench.kernel import TARGETS, WORKS
from tools.bench.peers import HOME
from tools.cross.build import AARCH64, ROOT

CPU = "cortex-a53"  # the Pi 3's
PACKAGES = HOME.with_name("fann-arm64")


def main() -> None:
    subprocess.run([ROOT / "tools" / "install_rigs.sh", "arm", "arm-python", "peers"], check=True)
    if not PACKAGES.exists():
        options = "--quiet", "--variant=extract", "--arch=arm64", "--include=libfann-dev"
        subprocess.run(["mmdebstrap", *options, "bookworm", PACKAGES], check=True)
    print(f"Modelled for a {CPU} whose caches always hit and whose branches are always predicted")
    print(f"{'instructions':>42}{'FANN':>11}{'cycles':>19}{'FANN':>11}")
    with TemporaryDirectory() as name:
        folder = Path(name)
        programs = [_Program(folder / arithmetic) for arithmetic in ("float", "fixed")]
        for sizes in TARGETS:
            _save_fixed_fann(sizes, folder / "net")
            traces = [
                trace for program in programs for trace in program.traces(folder / "net", *map(str, sizes))
            ]
            for work, ours, theirs in zip(WORKS, traces[::2], traces[1::2], strict=True):
                pairs = (len(ours), len(theirs)), (_cycles(ours), _cycles(theirs))
                figures = "".join(f"{a:>12,}{b:>11,}{b / a:6.1f}×" for a, b in pairs)
                print(f"{'-'.join(map(str, sizes)) + ' ' + work:30}{figures}", flush=True)


class _Program:
    def __init__(self, path: Path) -> None:
        library = PACKAGES / "usr" / "lib" / "aarch64-linux-gnu" / f"lib{path.name}fann.a"
        includes = "-idirafter", PACKAGES / "usr" / "include"
        self.command = AARCH64.build(
            path, f"-D{path.name.upper()}", *includes, Path(__file__).with_name("trace.c"), library
        )
        listing = subprocess.check_output(
            ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", path], text=True
        )
        self.code = {int(at, 16): text for at, text in re.findall(r"(?m)^ +(\w+):\t(.*)", listing)}
        self.mark = int(re.findall(r"(?m)^(\w+) <mark>:", listing)[0], 16)

    def traces(self, *arguments: str | Path) -> list[list[str]]:
        """The instructions that ran between each pair of marks."""
        *emulator, program = self.command
        tracing = [*emulator, "-singlestep", "-d", "exec,nochain", "-D", "/dev/stdout", program, *arguments]
        stretches: list[list[str]] = [[]]
        with subprocess.Popen(tracing, stdout=subprocess.PIPE) as run:
            for line in run.stdout or ():
                if (at := int(line.split(b"/", 2)[1], 16)) == self.mark:
                    stretches.append([])
                elif len(stretches) % 2 == 0:
                    stretches[-1].append(self.code[at])
        return stretches[1::2]


def _save_fixed_fann(sizes: tuple[int, ...], file: Path) -> None:
    fann = ctypes.CDLL("libfloatfann.so")
    fann.fann_create_standard_array.restype = ctypes.c_void_p
    net = ctypes.c_void_p(fann.fann_create_standard_array(len(sizes), (ctypes.c_uint * len(sizes))(*sizes)))
    fann.fann_set_activation_function_output(net, 0)  # linear
    fann.fann_save_to_fixed(net, bytes(file))


def _cycles(trace: list[str]) -> int:
    """Branches get one target, and calls become branches, as llvm-mca would charge each 100 cycles."""
    source = re.sub(r"\w+ <.*|//.*", lambda found: "" if found[0][0] == "/" else ".", "\n".join(trace))
    source = re.sub(r"(?m)^bl(r?)\t", r"b\1\t", source)
    views = "--instruction-info=false", "--resource-pressure=false"
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={CPU}", "--iterations=1", *views]
    report = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


if __name__ == "__main__":
    main()
