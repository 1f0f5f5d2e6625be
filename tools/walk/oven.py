"""An oven and its PLC program, in real time, on libmodbus's registers. They share no code with nnedge."""

import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pymodbus.client import ModbusTcpClient

from tools.faults.libmodbus import free_port, serving

# Holding registers: the temperature, the power and nnedge's request, all in tenths; then nnedge's heartbeat.
TEMPERATURE, REQUEST = 0, 2
LAG, DEAD_TIME = 1.5, 0.3  # seconds
RECIPE = 40.0  # the power that the PLC gives by itself
WATCHDOG = 2.0  # seconds


def settled(power: float) -> float:
    return 20 + 3 * power - 0.008 * power**2


class Oven:
    def __init__(self, port: int) -> None:
        self.port = port
        self.temperature, self.power = settled(RECIPE), RECIPE
        self.request, self.beats = RECIPE, 0
        self.stopped = threading.Event()

    def run(self) -> None:
        noise, last, heard = random.Random(0), time.monotonic(), -WATCHDOG
        on_its_way, felt = deque[tuple[float, float]](), RECIPE
        with ModbusTcpClient("127.0.0.1", port=self.port) as registers:
            registers.write_register(REQUEST, round(10 * RECIPE))
            while not self.stopped.wait(0.01):
                now = time.monotonic()
                request, beats = registers.read_holding_registers(REQUEST, count=2).registers
                heard = now if beats != self.beats else heard
                self.request, self.beats = request / 10, beats
                self.power = self.request if now - heard < WATCHDOG else RECIPE
                on_its_way.append((now + DEAD_TIME, self.power))
                while on_its_way[0][0] <= now:
                    felt = on_its_way.popleft()[1]
                self.temperature += (settled(felt) - self.temperature) * min(1, (now - last) / LAG)
                last, reading = now, noise.gauss(self.temperature, 0.15)
                registers.write_registers(TEMPERATURE, [round(10 * reading), round(10 * self.power)])


@contextmanager
def running_oven(folder: Path) -> Iterator[Oven]:
    oven = Oven(free_port())
    program = threading.Thread(target=oven.run)
    with serving(folder, "tcp", oven.port):
        program.start()
        try:
            yield oven
        finally:
            oven.stopped.set()
            program.join()
