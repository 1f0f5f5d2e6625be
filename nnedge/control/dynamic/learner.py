"""Online learning, and the weight switch that stands between it and the regulator."""

from collections import deque

from nnedge.config import Plant
from nnedge.control.buffer import SampleBuffer
from nnedge.control.dynamic.pace import Pace
from nnedge.control.dynamic.regulator import Regulator
from nnedge.records import Array, Event, Sample

CAPACITY = 3000


class Learner:
    def __init__(self, plant: Plant, pace: Pace, usual_miss: Array, regulator: Regulator, seed: int) -> None:
        self.regulator = regulator
        self.buffer = SampleBuffer(plant, CAPACITY)
        self.queue: deque[Sample] = deque(maxlen=CAPACITY)

    def learn(self) -> list[Event]:
        while self.queue:
            self.buffer.add(self.queue.popleft())
        return []
