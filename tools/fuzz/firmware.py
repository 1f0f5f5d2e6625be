"""Fuzz the board image and the firmware's frames under ASan and UBSan.

Usage: python -m tools.fuzz.firmware [LIBFUZZER OPTION...], by default for a minute.
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from nnedge.io.board.registers import ACTIVE_IMAGE, CHANNELS, IMAGE_SIZE, STAGED_IMAGE, STATE
from tools.emulators.desktop import compile_core
from tools.emulators.emulator import HERE

IMAGES = Path(__file__).parents[2] / "tests" / "formats"
_FRAME, _READING, _PAUSE = 0, 2, 3  # as in firmware.c


def _write(register: int, data: bytes) -> bytes:
    frame = struct.pack(">BBHHB", 1, 16, register, len(data) // 2, len(data)) + data
    return bytes([_FRAME, len(frame)]) + frame


def _script(image: bytes) -> bytes:
    """Steps of control, and then the image flashed again."""
    kinds = image[20 : 20 + 8 * image[16] : 8]
    written = [n for n, kind in enumerate(kinds) if kind == 3] or [0]  # the registers, or else an output
    script = bytes([_FRAME, 6, 1, 3, 0, 0, 0, CHANNELS, _READING, 1, 200, _PAUSE + 4 * 45, 0])
    for step in range(6):
        script += _write(
            CHANNELS + written[0], struct.pack(">H", 8000 + 300 * step) * max(len(written) - 1, 1)
        )
        script += _write(CHANNELS + written[-1], struct.pack(">H", step + 1))
    script += bytes([_FRAME, 6, 1, 4, *ACTIVE_IMAGE.to_bytes(2), 0, 8]) + _write(STATE, b"\0\1")
    return script + b"".join(
        [
            *(_write(STAGED_IMAGE + at // 2, image[at : at + 240]) for at in range(0, len(image), 240)),
            _write(IMAGE_SIZE, struct.pack(">H", len(image))),
        ]
    )


def fuzz(folder: Path, *options: str) -> subprocess.CompletedProcess[str]:
    """A failing input is left in the working folder."""
    sanitizers = "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"
    fuzzer = compile_core(
        "clang", folder / "fuzzer", Path(__file__).with_suffix(".c"), f"-I{HERE}", *sanitizers
    )
    corpus = folder / "corpus"
    corpus.mkdir()
    for path in IMAGES.glob("board-*.bin"):
        (corpus / path.name).write_bytes(path.read_bytes() + _script(path.read_bytes()))
    command = [str(fuzzer), str(corpus), "-len_control=0", "-timeout=60", *options]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        done = fuzz(Path(scratch), "-max_total_time=60", *sys.argv[1:])
    print("\n".join(done.stderr.splitlines()[-40 if done.returncode else -2 :]))
    sys.exit(done.returncode)
