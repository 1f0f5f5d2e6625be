"""From one scan's reading to what is written: the modes and the PLC's handshake, around the pipeline.

It is told the time.
"""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from nnedge.config import Plant
from nnedge.control.actuators import PROGRESS, Actuators
from nnedge.control.alarms import LINGER, Alarms
from nnedge.control.engine import Engine
from nnedge.control.guards.plc import AliveWatchdog
from nnedge.control.guards.sensors import trip_of
from nnedge.control.modes import DRIVING, Mode, Request
from nnedge.control.pipeline import Pipeline, Step
from nnedge.control.programs.programmer import Programmer
from nnedge.control.sequencing import MAX_WAITING
from nnedge.records import Array, Event, Mvs, Orders, Path, Reading, finite

PROMPT_PERIODS, PROMPT_SECONDS = 5, 0.5  # a PLC may not have waited for an ack that took longer than both
STALE = "the PLC's program has stopped or restarted"
SKIPPED = (
    "The trigger jumped by {}, so a part got no move and is not learnt from. If this recurs, shorten "
    "process.period"
)
NO_STEP = "No control step has come for too long, so the heartbeat has stopped"


class Supervisor:
    def __init__(self, plant: Plant, engine: Engine, paths: Sequence[Path], request: Request) -> None:
        self.plant = plant
        self.request = request  # the operator's; see `mode` for what came of it
        self.setpoints = plant.setpoints
        self.manual_moves = np.full(len(plant.manipulated), np.nan)  # NaN keeps an actuator where it is
        self.script: Callable[[], Array] | None = None  # gives the manual moves, step by step

        self.number = 0  # of the present row
        self.step: Step | None = None  # the latest
        self.enabled = self.running = True  # as the PLC says
        self.stale: str | None = None  # why no reading can be believed
        self.owes_safe = request != "shadow"  # the safe values must go out when driving ends

        self.alarms = Alarms()
        self.pipeline = Pipeline(plant, engine, paths, self.alarms)
        self.limits = self.pipeline.limits
        self.programmer = Programmer(plant, self.alarms)
        self._rows, self._restart = self.pipeline.rows, self.pipeline.rows.restart
        self._actuators = Actuators(plant, self.limits)
        self._alive = AliveWatchdog(plant.guards.stale_after)
        self._failed_writes = self.pipeline.failed_writes

        self._due = False  # the latest step's moves are still to be written
        self._chosen_by: Request = "shadow"  # the mode that the latest step was made for
        self._drove = False  # the actuators stand where our moves put them
        self._interrupted = False  # the link has failed since the latest step
        self._parked = False  # the safe values have gone out for a program that is not under way
        self._latency = self._kept_waiting = 0  # periods; the second from the scan before the trigger's
        self._seen_applied = self._rows.continuous or all(tag.readback for tag in plant.manipulated.values())
        self._dv_beyond: str | None = None
        self._now, self._beat_until = 0.0, inf  # without a fresh move, the heartbeat ends then

    @property
    def trip(self) -> str | None:
        return self.pipeline.trip

    @trip.setter
    def trip(self, reason: str | None) -> None:
        self.pipeline.trip = reason

    @property
    def mode(self) -> Mode:
        return self.pipeline.mode(self.request)

    @property
    def driving(self) -> bool:
        return self.enabled and self.running and self.mode in DRIVING

    @property
    def parked(self) -> bool:
        return self.request == "auto" and self.programmer.parked

    @property
    def parking(self) -> Array:
        """Where the actuators are left when control ends."""
        return self.limits.parked(self.pipeline.steady)

    @property
    def bad_tags(self) -> dict[str, str]:
        """Why each reading is not believed."""
        return self.pipeline.frame.problems if self.pipeline.frame else {}

    @property
    def first_moves(self) -> Array | None:
        """The law's latest choice, whatever the mode."""
        return self.step.decision.moves if self.step and not self.bad_tags else None

    @property
    def _decided(self) -> bool:
        return self.step is not None and self.step.situation.number == self.number

    @property
    def _in_effect(self) -> Request:
        if not (self.enabled and self.running):
            return "shadow"
        # The heartbeat and the trips go on, so that no other controller takes up what a program has ended.
        return "manual" if self.parked else self.request

    def use(self, engine: Engine, paths: Sequence[Path]) -> None:
        self.pipeline.use(engine, paths)

    def reset_refusal(self) -> str | None:
        """Why a reset would trip again at once."""
        return self.pipeline.beyond if self._rows.continuous else self._dv_beyond

    def reset(self) -> None:
        self.pipeline.reset()

    def vouch(self) -> None:
        """An operator has chosen a mode, or reset: zeros are real readings, and the law gets a fresh try."""
        self._restart.seen = False
        self.pipeline.guard.reset()

    def scan(self, now: float, periods: int, reading: Reading) -> Orders:
        """`periods` have passed since the last scan. After writing the orders, call `wrote` or `lost`."""
        before, self._now = self._actuators.position, now
        self._kept_waiting = periods * reading.unanswered
        self.enabled, self.running = reading.enabled, reading.running
        self._actuators.locate(reading.manipulated, reading.resolution, reading.held)
        self._follow_setpoints(reading.setpoints)
        self.trip = self.trip or reading.tripped
        self._dv_beyond = (
            trip_of(self.plant.disturbances, reading.disturbances.tolist()) if self.trip else None
        )
        advance = self._count_rows(periods, reading)
        stale = self._alive.stale(now, reading.alive) | self._rows.wiped(reading)
        self.stale = STALE if stale else None
        # The trigger changed before we were there, and the PLC still waits for its moves.
        overdue = not (self._decided or advance) and reading.unanswered and self.request != "shadow"
        if stale:
            self.pipeline.note_problems([STALE], periods)
        if stale or not self.running or not self._rows.is_row(advance, reading):
            self._rows.open = None
        elif advance or overdue:
            self._control(now, reading, before)
        elif self._rows.continuous:
            values = reading.controlled.tolist() + reading.disturbances.tolist()
            self.pipeline.check_trips(values, self._in_effect != "shadow")
        # The moves were chosen while they could not be written.
        unsent = reading.unanswered and not self._due and self.driving and self._decided
        self._due |= unsent
        if overdue or unsent:
            self._rows.open = None  # the PLC may have given up, and made this row with a move of its own
        if stale or not (self.driving and self.request == "auto"):
            self.programmer.interrupt()
        self._parked &= self.parked and self.driving
        orders = self._drive(stale) if self.driving else self._stand_back(reading, stale)
        self._tell()
        return orders

    def wrote(self, orders: Orders, written: Array, latency: int = 0) -> None:
        """`latency` is the whole periods that have passed since the reading."""
        driving = self.driving
        if orders.ack or not driving:
            self._failed_writes.good()
        if orders.moves is None:
            return
        if driving:
            self._actuators.wrote(written)
            self._restart.told, self._parked = self._actuators.command, self.parked
            self._due, self._drove = False, self._drove or orders.ack
            if orders.ack:
                self._latency, self._beat_until = latency, self._now + self._rows.bearable
                if self._kept_waiting and not (
                    self._seen_applied or self._is_prompt(self._kept_waiting + latency)
                ):
                    self._rows.open = None  # nothing will show which move made this part
        else:
            self.owes_safe, self.pipeline.steady = False, None
            where = "to the PLC" if np.isnan(orders.moves).all() else "at their safe values"
            self.alarms.tell(Event("safe-values", f"The actuators were left {where}", "warning"))

    def lost(self, writing: bool = False) -> None:
        """The link failed, so nothing is known of what the PLC holds or has done."""
        if writing:
            self._failed_writes.bad()
        self._interrupted, self._parked = True, False
        self.programmer.interrupt()
        self.owes_safe |= self.mode == "fault"
        self._actuators.release()
        self._rows.open = None

    def unread(self, periods: int) -> Orders | None:
        """No reading came for these periods. Returns the safe values, if they are due."""
        if periods:
            self.pipeline.blindness.bad(periods)
        due = self.mode == "fault" and self.owes_safe and self.enabled
        return Orders(self.parking) if due else None

    def discard(self) -> None:
        """The orders came too late to be written, so the moves stay as they were."""
        self._due = False
        self._failed_writes.bad()

    def let_go(self) -> Orders:
        """The last orders before the loop ends."""
        self.request = "shadow"
        return Orders(self.parking)

    def _is_prompt(self, periods: int) -> bool:
        return periods <= max(PROMPT_PERIODS, PROMPT_SECONDS / self.plant.process.period)

    def _drive(self, stale: bool) -> Orders:
        self.owes_safe = True
        if self._beat_until == inf:
            self._beat_until = self._now + self._rows.bearable
        if stale:
            return Orders()
        actuators = self._actuators
        if self.parked and not self._parked:
            actuators.release()
            return Orders(self.parking, ack=True, heartbeat=True)
        if not (self._due and self.step):
            if self._now > self._beat_until:
                self._drove = False
                self.programmer.interrupt()
                actuators.release()
                return Orders()
            return (
                actuators.orders(actuators.present, ack=False)
                if actuators.request_unknown
                else Orders(heartbeat=True)
            )
        moves = self.step.decision.moves
        if self._in_effect == "manual":
            wanted = self.limits.safe if self.parked else self.manual_moves
            moves = np.where(np.isnan(wanted), actuators.present, wanted)
            self.pipeline.steady = None
        elif self._rows.continuous and self._chosen_by != "auto":
            moves = actuators.present  # that move was chosen with no thought of a transfer
        return actuators.orders(moves)

    def _stand_back(self, reading: Reading, stale: bool) -> Orders:
        self._due = self._drove = False
        self._beat_until = inf
        self._actuators.release()
        self.manual_moves = np.full_like(self.manual_moves, np.nan)
        if self.mode == "shadow" or not self.running:
            self._restart.told = None
        if not self.enabled:
            self.owes_safe &= self.mode != "shadow"
            self.pipeline.steady = None
            return Orders(heartbeat=self.mode in DRIVING and self.running and not stale)
        answer = self.mode == "fault" and reading.unanswered
        return Orders(self.parking if self.owes_safe else None, ack=answer)

    def _tell(self) -> None:
        alarms = self.alarms
        alarms.update("not-enabled", None if self.enabled else "The PLC withholds permission to control")
        alarms.update("not-running", None if self.running else "The plant is stopped")
        alarms.update("trip", self.trip and f"Tripped: {self.trip}", "alarm")
        alarms.update("blind", "Too many bad steps" if self.pipeline.blind else None, "alarm")
        alarms.update("no-step", NO_STEP if self._now > self._beat_until and not self._due else None, "alarm")

    def _count_rows(self, periods: int, reading: Reading) -> int:
        """Returns how many rows have begun since the last scan."""
        advance = periods if reading.advance is None else reading.advance
        self.number += advance
        if reading.advance:
            self.alarms.update(
                "skipped-count", SKIPPED.format(advance) if advance > 1 else None, linger=LINGER
            )
        return advance

    def _control(self, now: float, reading: Reading, position_before: Array) -> None:
        pipeline, actuators, request = self.pipeline, self._actuators, self._in_effect
        if self.driving and self._drove:
            self.trip = actuators.follow(now, pipeline.guard.stiction.resting is not None)
        if self._chosen_by == "shadow" != request:
            for sensor in pipeline.validator.cvs:
                sensor.forget()
        row = self._rows.row_of(self.number, reading)
        cvs = [None] * len(reading.controlled) if row is None else reading.controlled.tolist()
        problems = actuators.problems()
        if reading.result_age > MAX_WAITING and not self._rows.continuous:
            problems |= {name: f"{name} has had no result for too long" for name in self.plant.controlled}
        command = actuators.command if finite(actuators.command) else actuators.position
        mvs = Mvs(
            actuators.present,
            actuators.position,
            command,
            self._ours(),
            problems,
            actuators.resolution,
            self._latency,
            actuators.held,
            reading.delivered,
        )
        rows = self.number - self.step.situation.number if self.step else 1
        self.step = pipeline.step(
            *(self.number, now, cvs + reading.disturbances.tolist(), row, mvs, self.setpoints, request),
            None if self._drove else position_before,
            self.programmer.preview(self.setpoints),
        )
        if self.bad_tags and rows > 1 and not self._rows.continuous:  # the parts between had no fresh move
            pipeline.blindness.bad(min(rows, self.plant.guards.bad_steps // 2) - 1)
        self._follow_program(rows * self.plant.process.period)
        if self.script and self.driving and not self.bad_tags:
            self.manual_moves = self.script()
        if self._interrupted:  # after an outage, the PLC may still make this row with a move of its own
            self._rows.open = None
        self._due, self._chosen_by, self._interrupted, self._latency = True, request, False, 0

    def _follow_program(self, seconds: float) -> None:
        programmer, frame = self.programmer, self.pipeline.frame
        in_control = self.driving and self.request == "auto" and seconds <= self._rows.bearable
        assert frame
        self.setpoints = programmer.follow(
            self.number, seconds if in_control else None, frame.cvs, self.setpoints
        )
        self.trip = self.trip or programmer.strayed()

    def _ours(self) -> bool:
        """Whether the actuators stand where the law put them. In an outage, the PLC may have taken them."""
        if not (self._drove and self._chosen_by == "auto"):
            return False
        if not self._interrupted or self._restart.told is None:
            return True
        moved = abs(self._actuators.position - self._restart.told)
        return bool((moved <= PROGRESS * (self.limits.high - self.limits.low)).all())

    def _follow_setpoints(self, read: Array) -> None:
        refused = None
        for i, (name, tag) in enumerate(self.plant.controlled.items()):
            if tag.setpoint_address and read[i] != self.setpoints[i]:
                if not np.isnan(setpoint := tag.within(read[i], tag.setpoint_limits)):
                    self.setpoints = self.plant.with_setpoints(self.setpoints, {name: setpoint})
                else:
                    bounds = "{:g} to {:g}".format(*tag.setpoint_limits)
                    refused = f"The PLC's setpoint of {name}, {read[i]:g}, is outside {bounds}; ignored"
        self.alarms.update("bad-setpoint", refused)
