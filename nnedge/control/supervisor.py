"""From one scan's reading to what is written: guards, then the law, then the mode. It is told the time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nnedge.config import Plant
from nnedge.control.actuators import Actuators
from nnedge.control.alarms import Alarms
from nnedge.control.cycle import LINGER, Cycle
from nnedge.control.engine import Engine
from nnedge.control.guards.response import Response
from nnedge.control.guards.sensors import Pulse, Sensor, Wipe, screen, trip_of
from nnedge.control.modes import DRIVING, Mode, Request, mode_of
from nnedge.control.move_timing import MoveTiming
from nnedge.records import Array, Decision, Event, Orders, Path, Reading, Sample, Situation


@dataclass(frozen=True, slots=True)
class Step:
    """One control step, for the record."""

    situation: Situation
    position: Array
    decision: Decision
    sample: Sample | None
    mode: Mode


class Supervisor:
    def __init__(self, plant: Plant, engine: Engine, paths: Sequence[Path], request: Request) -> None:
        self.plant = plant
        self.request = request
        self.number = 0
        self.setpoints = plant.setpoints
        self.manual_moves = np.full(len(plant.manipulated), np.nan)  # NaN keeps an actuator where it is
        self.script: Callable[[], Array] | None = None  # gives the manual moves, step by step
        self.trip: str | None = None
        self.misled = False  # the trip shows that recent samples were not to be believed
        self.enabled = True
        self.owes_safe = request != "shadow"
        self.step: Step | None = None
        self.alarms = Alarms()
        self.cycle = Cycle(plant, engine, self.alarms)
        self.response = Response(plant, paths)
        self._actuators = Actuators(plant, self.cycle.limits)
        self._sensors = [Sensor(plant, name) for name in plant.controlled]
        self._pulse = Pulse(plant.guards.stale_after)
        self._timing = MoveTiming()
        self._static = plant.process.kind == "static"
        self.wipe = Wipe(plant)
        self._bad_steps = self._failed_writes = 0
        self._last_part: int | None = None  # whose result came last
        self._unset_results = 0
        self._due = self._interrupted = self._model_failing = self._just_reset = self._drove = False

    @property
    def mode(self) -> Mode:
        return mode_of(self.request, self.trip is not None, self._blind, self._model_failing)

    @property
    def _blind(self) -> bool:
        return max(self._bad_steps, self._failed_writes) >= self.plant.guards.bad_steps

    @property
    def driving(self) -> bool:
        return self.enabled and self.mode in DRIVING

    @property
    def _decided(self) -> bool:
        return self.step is not None and self.step.situation.number == self.number

    def use(self, engine: Engine, paths: Sequence[Path]) -> None:
        self.cycle.engine, self.response = engine, Response(self.plant, paths)

    def reset(self) -> None:
        self.trip, self._just_reset = None, self._static

    def scan(self, now: float, periods: int, reading: Reading) -> Orders:
        """`periods` have passed since the last scan. After writing the orders, call `wrote` or `lost`."""
        before, self.enabled = self._actuators.position, reading.enabled
        self._actuators.locate(reading.manipulated)
        self._follow_setpoints(reading.setpoints)
        advance = periods if reading.advance is None else reading.advance
        self.number += advance
        stale = self._pulse.stale(now, reading.alive)
        stale |= not self._static and self.wipe.wiped(reading)
        waiting = not (self._decided or advance) and reading.unanswered and self.request != "shadow"
        if advance > 1:
            self._unset_results = 0
        if reading.advance:
            skipped = (
                f"The trigger jumped by {advance}; what cannot be paired with its part is not learnt from"
            )
            self.alarms.update("skipped-count", skipped if advance > 1 else None, linger=LINGER)
        if stale:
            self._note_bad(["the PLC's program has stopped or restarted"], periods)
            self.cycle.forget()
        elif self._static and advance > 1 and self.wipe.blank(reading):
            self.cycle.forget()  # a restart has zeroed the trigger too, which is no part
        elif advance or waiting:
            self._control(now, reading, before)
        elif not self._static:
            self._check_trips(screen(self.plant.controlled, reading.controlled, []), reading)
        if reading.unanswered and not self._due and self.driving and self._decided:
            self._due = True  # the PLC still waits for moves that were chosen while they could not be written
            self.cycle.forget()
        if waiting:
            self.cycle.forget()
        self.alarms.update("not-enabled", None if self.enabled else "The PLC withholds permission to control")
        self.alarms.update("trip", self.trip and f"Tripped: {self.trip}", "alarm")
        self.alarms.update("blind", "Too many bad steps in a row" if self._blind else None, "alarm")
        return self._orders(reading, stale)

    def wrote(self, orders: Orders, written: Array) -> None:
        driving, self._failed_writes = self.driving, 0
        if orders.moves is None:
            return
        if driving:
            self._actuators.wrote(written)
            self.wipe.told = self._actuators.command
            self._due, self._drove = False, self._drove or orders.ack
        else:
            self.owes_safe = False
            self.alarms.tell(Event("safe-values", "The actuators were left at their safe values", "warning"))

    def lost(self, writing: bool = False) -> None:
        """The link failed, so nothing is known of what the PLC holds or has done."""
        self._failed_writes += writing
        self._interrupted = True
        self.owes_safe |= self.mode == "fault"
        self._actuators.release()
        self.cycle.forget()

    def discard(self) -> None:
        """The orders came too late to be written, so the moves stay as they were."""
        self._due = False
        self._failed_writes += 1

    def let_go(self) -> Orders:
        """The last orders before the loop ends."""
        self.request = "shadow"
        return Orders(self.cycle.limits.safe)

    def _orders(self, reading: Reading, stale: bool) -> Orders:
        if self.driving:
            self.owes_safe = True
            if stale:
                return Orders()
            if not (self._due and self.step):
                if self._actuators.request_unknown:
                    return self._actuators.orders(self._actuators.present, ack=False)
                return Orders(heartbeat=True)
            moves = self.step.decision.moves
            if self.mode == "manual":
                moves = np.where(np.isnan(self.manual_moves), self._actuators.present, self.manual_moves)
            return self._actuators.orders(moves)
        self._due = self._drove = False
        self._actuators.release()
        self.response.forget()
        self.manual_moves = np.full_like(self.manual_moves, np.nan)
        if self.mode == "shadow":
            self.wipe.told = None
        if not self.enabled:
            self.owes_safe &= self.mode != "shadow"
            return Orders(heartbeat=self.mode in DRIVING and not stale)
        answer = self.mode == "fault" and reading.unanswered
        return Orders(self.cycle.limits.safe if self.owes_safe else None, ack=answer)

    def _control(self, now: float, reading: Reading, position_before: Array) -> None:
        cycle, actuators, last = self.cycle, self._actuators, self.step
        problems = actuators.problems()
        part = self._result_part(reading)
        controlled = np.full(len(self._sensors), np.nan)
        if part is not None:
            controlled = screen(self.plant.controlled, reading.controlled, problems)
        disturbances = screen(self.plant.disturbances, reading.disturbances, problems)
        self._check_trips(controlled, reading)
        expected = self.response.expected(actuators.position, disturbances)
        for i in np.flatnonzero(~np.isnan(controlled)):
            if last and last.mode == "shadow" and self.mode != "shadow":
                self._sensors[i].forget()
            if problem := self._sensors[i].check(controlled[i], actuators.position, expected[i]):
                problems.append(problem)
                controlled[i] = np.nan
        self._note_bad(problems, 1)
        if self.driving and self._drove:
            self.trip = actuators.follow(now)

        applied, ours = actuators.position, self._drove and self.mode != "manual"
        if self._static and not self._drove and last and cycle.engine.ready and reading.result_age == 1:
            conditions = last.situation.disturbances
            applied = self._timing.move_made(cycle.engine, conditions, controlled, applied, position_before)
        sample = None
        if self.mode != "fault" and not any(sensor.stuck for sensor in self._sensors):
            sample = cycle.finish(self.number, applied, ours, controlled, part)
        if sample and ours and (failure := self.response.check(sample)):
            self.trip, self.misled = failure, True

        situation = Situation(self.number, controlled, disturbances, actuators.present, self.setpoints)
        hold = bool(problems) or self.mode == "fault"
        decision = cycle.decide(situation, hold)
        if not hold:
            self._model_failing = decision.fallback
            if self.script and self.driving:
                self.manual_moves = self.script()
        # After an outage, the PLC may still make this row with a move of its own.
        if self.mode == "fault" or self._interrupted or (problems and not self._static):
            cycle.forget()
        self._interrupted = False
        self.step, self._due = Step(situation, actuators.position, decision, sample, self.mode), True

    def _result_part(self, reading: Reading) -> int | None:
        """The row that the controlled readings belong to, if they are news."""
        part, last = self.number - reading.result_age, self._last_part
        self._last_part = part
        if not self._static:
            return part
        # A line that has just started, or restarted, has no result to show for its first few steps.
        patience = self.plant.guards.bad_steps
        unset = self.wipe.no_result(reading) or (last is None and np.isnan(reading.controlled).all())
        self._unset_results = self._unset_results + 1 if unset else patience
        return None if part == last or (unset and self._unset_results <= patience) else part

    def _check_trips(self, controlled: Array, reading: Reading) -> None:
        plant = self.plant
        # The first result after a reset was made at the safe values, and would trip again.
        beyond = None if self._just_reset else trip_of(plant.controlled, controlled)
        beyond = beyond or trip_of(plant.disturbances, screen(plant.disturbances, reading.disturbances, []))
        self._just_reset = False
        if self.request != "shadow" and self.enabled:
            self.trip = self.trip or beyond
        self.alarms.update("trip-limit", None if self.trip else beyond, "alarm")

    def _note_bad(self, problems: list[str], steps: int) -> None:
        self._bad_steps = self._bad_steps + steps if problems else 0
        held = f"Bad reading, so the move is held: {'; '.join(problems)}" if problems else None
        self.alarms.update("bad-reading", held)

    def _follow_setpoints(self, read: Array) -> None:
        refused = None
        for i, (name, tag) in enumerate(self.plant.controlled.items()):
            if tag.setpoint_address and read[i] != self.setpoints[i]:
                low, high = tag.setpoint_limits
                if low <= read[i] <= high:
                    self.setpoints = self.plant.with_setpoints(self.setpoints, {name: read[i]})
                else:
                    refused = (
                        f"The PLC's setpoint of {name}, {read[i]:g}, is outside {low:g} to {high:g}; ignored"
                    )
        self.alarms.update("bad-setpoint", refused)
