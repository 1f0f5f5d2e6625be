"""The firmware on emulated boards, each with a serial port and with probes on its pins."""

from tools.emulators.emulator import Emulator
from tools.emulators.microbit import Microbit
from tools.emulators.uno import Uno

__all__ = ["BOARDS", "Emulator", "Microbit", "Uno"]

BOARDS: dict[str, type[Emulator]] = {"uno": Uno, "microbit": Microbit}
