"""The Uno's firmware, unchanged, on simavr."""

import subprocess
from pathlib import Path

from tools.emulators.emulator import HERE, Emulator, make_firmware

_HERTZ = 16e6
_DDRB, _DDRC, _DDRD, _ICR1 = 0x24, 0x27, 0x2A, 0x86
# pin → its timer's control register, the bit there that connects the pin, and the compare register
_TIMERS = {
    3: (0xB0, 5, 0xB4),
    5: (0x44, 5, 0x48),
    6: (0x44, 7, 0x47),
    9: (0x80, 7, 0x88),
    10: (0x80, 5, 0x8A),
    11: (0xB0, 7, 0xB3),
}


class Uno(Emulator):
    @staticmethod
    def build(folder: Path) -> Path:
        flags = "-O2", "-Wall", "-Werror", "-isystem", "/usr/include/simavr", "-lsimavr", "-lelf"
        subprocess.run(["cc", HERE / "uno_bench.c", *flags, "-o", folder / "uno_bench"], check=True)
        return make_firmware("uno", folder)

    def __init__(self, firmware: Path) -> None:
        super().__init__(firmware)
        self._process = subprocess.Popen(
            [firmware.with_name("uno_bench"), firmware, str(self._board_end)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self._board_end],
            bufsize=0,
        )

    def _ask(self, command: str, a: int = 0, b: int = 0) -> tuple[int, int]:
        """The answer, and the cycle count."""
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(f"{command} {a:d} {b:d}\n".encode())
        while (line := self._process.stdout.readline()).startswith(b"Loaded"):  # simavr's own words
            pass
        answer, cycle = map(int, line.split())
        return answer, cycle

    def _peek(self, address: int) -> int:
        return self._ask("peek", address)[0]

    def clock(self) -> float:
        return self._ask("clock")[1] / _HERTZ

    def set_analog(self, pin: int, reading: int) -> None:
        self._ask("analog", pin, reading)

    def set_digital(self, pin: int, level: bool) -> None:
        self._ask("digital", pin, level)

    def duty(self, pin: int) -> float:
        # From the chip's registers: simavr does not draw the waveform of every timer mode.
        direction, bit = (_DDRD, pin) if pin < 8 else (_DDRB, pin - 8) if pin < 14 else (_DDRC, pin - 14)
        port = self._peek(direction)  # the direction, then the level
        if not port >> bit & 1:
            return 0
        if pin in _TIMERS:
            control, connected, compare = _TIMERS[pin]
            top = self._peek(_ICR1) if pin in (9, 10) else 0xFF
            if self._peek(control) >> connected & 1:
                return ((self._peek(compare) & (1 << top.bit_length()) - 1) + 1) / (top + 1)
        return port >> 8 + bit & 1

    def cut_power_after(self, writes: int) -> None:
        self._ask("cut", writes)

    def restart(self) -> bool:
        return bool(self._ask("restart")[0])

    def hang(self) -> None:
        """Send the program into an endless loop."""
        self._ask("hang")

    def longest_turn(self) -> int:
        return self._ask("turn")[0]
