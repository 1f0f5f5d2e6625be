"""The kernel's C, built for each processor that the desktop can run or emulate."""

import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
CSRC = ROOT / "csrc"
SOURCES = [
    *(CSRC / "core" / f"nn_{name}.c" for name in ("fixed", "float")),
    *(CSRC / "host" / f"nn_{name}.c" for name in ("linear", "mlp", "packed", "width")),
    *sorted(CSRC.glob("host/vector/*.c")),
]
INCLUDES = [f"-I{CSRC}/core", f"-I{CSRC}/host"]
FLAGS = ["-std=gnu99", "-Wall", "-Wextra", "-Werror", *INCLUDES]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@dataclass(frozen=True)
class Target:
    name: str
    compiler: list[str]
    emulator: list[str]

    def build(self, program: Path, *arguments: str | Path) -> list[str | Path]:
        """Link the kernel with more sources, and give the command that runs the result."""
        subprocess.run([*self.compiler, *FLAGS, *SOURCES, *arguments, "-lm", "-o", program], check=True)
        return [*self.emulator, program]


NATIVE = Target(platform.machine(), ["cc", "-O3"], [])
SANITIZED = Target("ASan and UBSan", ["cc", "-O1", *SANITIZERS], [])
AARCH64 = Target(
    "aarch64, emulated", ["aarch64-linux-gnu-gcc", "-O3", "-static"], ["qemu-aarch64", "-cpu", "cortex-a53"]
)
ARMHF = Target("armhf, emulated", ["arm-linux-gnueabihf-gcc", "-O3", "-static"], ["qemu-arm"])
