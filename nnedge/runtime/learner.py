"""The learner's thread: rounds of learning in the time that control leaves, and checkpoints of the result."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from nnedge import archive
from nnedge.control.build import build_engine
from nnedge.control.supervisor import Supervisor
from nnedge.records import Event
from nnedge.runtime.writer import Writer
from nnedge.store import Loaded, Models

IDLE = 0.05  # seconds between rounds when no step wakes it
CHECKPOINT_INTERVAL = 60.0


class Learner:
    def __init__(
        self,
        loaded: Loaded,
        supervisor: Supervisor,
        models: Models,
        writer: Writer,
        swap: Callable[[Loaded], None],
    ) -> None:
        self.loaded = loaded  # the scan thread replaces it when the model changes
        self.enabled = supervisor.plant.control.learning
        self.events: deque[Event] = deque()
        self.rounds = 0
        self.wake = threading.Event()
        self._supervisor, self._models, self._writer, self._swap = supervisor, models, writer, swap
        self._saved: tuple[Loaded | None, int, float] = (None, 0, 0.0)
        self._trusted = b""  # the last checkpoint taken while the process was near its setpoint
        self._stopping = False

    def run(self) -> None:
        while not self._stopping:
            loaded, (saved, number, when) = self.loaded, self._saved
            if loaded is not saved:
                if saved:
                    self._checkpoint(saved)
                self._trusted = self._checkpoint(loaded)
            elif self._supervisor.misled:
                self._unlearn(loaded)
            elif number != self._supervisor.number and time.monotonic() - when > CHECKPOINT_INTERVAL:
                state = self._checkpoint(loaded)
                if not self._supervisor.response.doubtful:
                    self._trusted = state
            self.wake.wait(IDLE)
            self.wake.clear()
            if self.enabled:
                self.events.extend(loaded.engine.learn())
                self.rounds += 1
        self._checkpoint(self.loaded)

    def stop(self) -> None:
        self._stopping = True
        self.wake.set()

    def _checkpoint(self, loaded: Loaded) -> bytes:
        # The newest sample is numbered one below the step that finished it.
        number, state = self._supervisor.number, archive.pack(loaded.engine.state())
        self._saved = loaded, number, time.monotonic()
        if model := loaded.model:
            self._writer.save(
                f"model {model.id}", lambda: self._models.save_learnt(model.id, number - 1, state)
            )
        return state

    def _unlearn(self, loaded: Loaded) -> None:
        self._supervisor.misled = False
        engine = build_engine(self._supervisor.plant)
        engine.restore(archive.unpack(self._trusted, "the last checkpoint"))
        self.loaded = replace(loaded, engine=engine)
        self._checkpoint(self.loaded)
        self._swap(self.loaded)
        self.events.append(Event("unlearnt", "What was learnt since the process went wrong has been dropped"))
