"""The firmware's core, compiled for this machine, on a board made of variables."""

import ctypes
import subprocess
from pathlib import Path

from pymodbus import ModbusPdu
from pymodbus.framer.base import FramerRTU

from nnedge.io.board.registers import Registers
from nnedge.io.modbus.port import ModbusPort
from tools.emulators.emulator import FIRMWARE, HERE

KERNEL = FIRMWARE.parent / "csrc" / "core"
RELEASED = 0xFFFF


def compile_core(compiler: str, target: Path, *more: str | Path) -> Path:
    core = [path for path in (FIRMWARE / "core").glob("*.c") if path.name != "main.c"]
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-DSTANDALONE=1", f"-I{FIRMWARE / 'core'}", f"-I{KERNEL}"]
    subprocess.run(
        [compiler, *flags, *core, *KERNEL.glob("*.c"), HERE / "desktop.c", *more, "-o", target], check=True
    )
    return target


class Desktop:
    """Also the Modbus `Wire` to itself. A library holds one board, so use one at a time."""

    name = "the desktop board"

    @staticmethod
    def build(folder: Path) -> Path:
        return compile_core("cc", folder / "desktop.so", "-shared", "-fPIC")

    def __init__(self, firmware: Path) -> None:
        self._core = ctypes.CDLL(str(firmware))
        self._framer = FramerRTU(False, None)
        self.storage = (ctypes.c_char * 16384).in_dll(self._core, "desktop_storage")
        self.inputs = (ctypes.c_uint16 * 32).in_dll(self._core, "desktop_inputs")
        self.duties = (ctypes.c_uint16 * 32).in_dll(self._core, "desktop_duties")
        self.registers = Registers(ModbusPort(self, 1))
        self.storage.raw = b"\xff" * len(self.storage)
        self.inputs[:] = [0] * len(self.inputs)
        self.restart()
        self.run(100)

    def run(self, milliseconds: int) -> None:
        self._core.desktop_run(milliseconds)

    def hear(self, data: bytes) -> bytes:
        size = self._core.desktop_hear(data, len(data)) & 0xFFFF
        return (ctypes.c_char * size).in_dll(self._core, "desktop_sent").raw

    def cut_power_during(self, write: int, bits_done: int) -> None:
        ctypes.c_uint32.in_dll(self._core, "desktop_cut_at").value = write
        ctypes.c_uint32.in_dll(self._core, "desktop_torn").value = bits_done

    def restart(self) -> bool:
        """Power up again, and tell whether the cut had come."""
        cut = not ctypes.c_bool.in_dll(self._core, "desktop_powered").value
        self._core.desktop_boot()
        return cut

    def exchange(self, request: ModbusPdu) -> ModbusPdu:
        reply = self._framer.handleFrame(self.hear(self._framer.buildFrame(request)), 0, 0)[1]
        assert reply
        return reply

    def open(self) -> None:
        pass

    def close(self) -> None:
        pass
