"""One control step, the same under `Controller` and `nnedge run`: finish a sample, then choose a move."""

from math import isfinite

from nnedge.config import Plant
from nnedge.control.alarms import Alarms
from nnedge.control.engine import Engine
from nnedge.control.limits import Limits
from nnedge.errors import Failure
from nnedge.records import Array, Decision, Sample, Situation

MAX_WAITING = 1000  # parts whose results may still arrive
LINGER = 20  # steps that an alarm outlasts its cause
UNREACHABLE = "The setpoint is out of reach; the moves give the nearest result that their limits allow"
UNFAMILIAR = "The process is outside the region that the model has seen"
FALLBACK = "The model is not predicting the process, so a PID chooses the moves"


def finite(values: Array) -> bool:
    return isfinite(sum(values.tolist()))  # several times quicker than NumPy on a few values


class Cycle:
    """A bad reading is NaN here. It reaches neither the engine nor the moves."""

    def __init__(self, plant: Plant, engine: Engine, alarms: Alarms) -> None:
        self.engine = engine
        self.limits = Limits(plant)
        self.bad_steps = 0  # in a row
        self._alarms = alarms
        self._static = plant.process.kind == "static"
        self._open: Situation | None = None  # the row whose move is being applied
        self._waiting: dict[int, tuple[Situation, Array, bool]] = {}  # rows that lack only their result

    def forget(self) -> None:
        """Learn nothing from the row that is under way."""
        self._open = None

    def note_problems(self, problems: list[str], steps: int = 1) -> None:
        """Say what is wrong with this step's readings, if anything."""
        self.bad_steps = self.bad_steps + steps if problems else 0
        held = f"Bad reading, so the move is held: {'; '.join(problems)}" if problems else None
        self._alarms.update("bad-reading", held)

    def finish(
        self, number: int, applied: Array, ours: bool, result: Array, part: int | None
    ) -> Sample | None:
        """At the start of row `number`, take the move that was applied since the last step.

        On a static process, `result` is that of the row `part`, if one came.
        """
        row, self._open = self._open, None
        if row and row.number == number - 1 and finite(applied):
            self._waiting[row.number] = row, applied, ours
            if len(self._waiting) > MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]
        if not self._static:
            part = number - 1
        if part not in self._waiting:
            return None
        row, applied, ours = self._waiting.pop(part)
        controlled = result if self._static else row.controlled
        if not finite(controlled):
            return None
        sample = Sample(part, controlled, applied, row.disturbances, row.setpoints, ours)
        if self.engine.ready:
            self.engine.observe(sample)
        return sample

    def decide(self, situation: Situation, hold: bool) -> Decision:
        self._open = situation if finite(situation.disturbances) else None
        if hold or not self.engine.ready:
            return Decision(situation.applied)
        decision = self.engine.decide(situation)
        if not finite(decision.moves):
            raise Failure("the control law gave a move that is not a number")
        alarms = self._alarms
        alarms.tell(*decision.events)
        alarms.update("unreachable", None if decision.reachable else UNREACHABLE, linger=LINGER)
        alarms.update("unfamiliar", None if decision.familiar else UNFAMILIAR, linger=LINGER)
        alarms.update("fallback", FALLBACK if decision.fallback else None)
        return decision
