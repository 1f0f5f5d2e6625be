"""One control step, the same under `Controller` and `nnedge run`: validate, learn, guard and decide."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import inf, nan
from typing import TypeVar

import numpy as np

from nnedge.config import Plant
from nnedge.config.pulses import pulsed
from nnedge.control.alarms import LINGER, Alarms
from nnedge.control.engine import Engine, KnowsJumps
from nnedge.control.guards.loop import LoopGuard
from nnedge.control.guards.sensors import BadShare, Validator, trip_of
from nnedge.control.inference import Inference
from nnedge.control.limits import Limits
from nnedge.control.modes import Mode, Request, mode_of
from nnedge.control.sequencing import ByPart, ByPeriod
from nnedge.errors import Failure
from nnedge.records import Array, Decision, Flags, Frame, Mvs, Path, Sample, Situation, finite

Value = TypeVar("Value")
LEAST_JUMP = 1e-3  # of a CV's range
UNFAMILIAR = "The process is outside the region that the model has seen"
FALLBACK = "The model is not predicting the process, so a PID chooses the moves"


@dataclass(slots=True)
class Step:
    """One control step, for the record."""

    situation: Situation
    position: Array
    decision: Decision
    sample: Sample | None
    mode: Mode


class Pipeline:
    def __init__(self, plant: Plant, engine: Engine, paths: Sequence[Path], alarms: Alarms) -> None:
        self.plant, self.limits = plant, Limits(plant)
        self.rows = (ByPart if plant.process.kind == "static" else ByPeriod)(plant)
        self.learning = plant.control.learning
        self.blindness = BadShare(plant.guards.bad_steps)
        self.failed_writes = BadShare(plant.guards.bad_steps)
        self.frame: Frame | None = None  # the latest
        self.trip: str | None = None  # its reason
        self.misled = False  # the trip shows that recent samples were not to be believed
        self.beyond: str | None = None  # a reading that is outside its trip limits
        self.fallback = False
        self.steady: Array | None = None  # where the law's moves would come to rest, while it has control
        self.out: frozenset[str] = frozenset()  # the tags that someone has taken out of service
        self.inference = Inference(plant, alarms) if plant.inferred else None
        self._alarms = alarms
        self._sensors = {**plant.controlled, **plant.disturbances}
        self._has_trips = any(tag.trip for tag in self._sensors.values())
        self._spare = set(plant.spare_sensors)
        self._held: Flags | None = None
        self._pulsed = pulsed(plant)
        self._first_judged = -inf  # earlier parts were made at the safe values, before a reset
        self.use(engine, paths)

    def use(self, engine: Engine, paths: Sequence[Path]) -> None:
        plant, self.engine = self.plant, engine
        usual = [LEAST_JUMP * tag.span if self.rows.continuous else inf for tag in plant.controlled.values()]
        if isinstance(engine, KnowsJumps):
            self.validator = Validator(plant, usual + engine.dv_jumps)
            for sensor, row in zip(self.validator.cvs, engine.steepness, strict=True):
                sensor.steepness = row
        else:
            self.validator = Validator(plant, usual + [inf] * len(plant.disturbances))
        paths = self.inference.use(engine, paths) if self.inference else paths
        self.guard = LoopGuard(plant, paths, self.validator.cvs, self._alarms)

    def reset(self) -> None:
        self.trip, self._first_judged = None, inf  # the next step's row, whichever that is
        self.guard.reset()

    def check_trips(self, values: Sequence[float], armed: bool) -> None:
        """On the CVs and DVs as they came: a trip limit does not wait for a second reading."""
        if self._has_trips:
            if self.inference:
                values = self.inference.with_results(values)
            self.beyond = trip_of(self._sensors, self._in_service(values))
            self.trip = self.trip or (self.beyond if armed else None)
            self._alarms.update("trip-limit", None if self.trip else self.beyond, "alarm")

    def note_problems(self, problems: Sequence[str], steps: int = 1) -> None:
        if problems:
            self.blindness.bad(steps)
        else:
            self.blindness.good()
        ignored = f"Bad reading, which is ignored: {'; '.join(problems)}" if problems else None
        self._alarms.update("bad-reading", ignored)

    def step(
        self,
        number: int,
        now: float,
        values: list[float | None],
        row: int | None,
        mvs: Mvs,
        setpoints: Array,
        request: Request,
        before: Array | None = None,
        preview: Array | None = None,
    ) -> Step:
        """`values` are the CVs, which belong to `row`, and then the DVs. None is a result that is not due.

        `before` is where the MVs stood a scan ago, if the device chose them itself.
        """
        frame = self._validate(number, now, values, row, mvs, request != "shadow")
        mode, position = self.mode(request), self._position(mvs)
        sample = None if mode == "fault" else self._finish_row(number, frame, mvs, position, row, before)
        acting = mode in ("auto", "fallback")
        self._watch(frame, mvs, sample, setpoints, acting, row if row == number - 1 else None)
        acting &= not self.trip

        situation = Situation(number, frame.cvs, frame.dvs, mvs.present, setpoints, position)
        situation.ours, situation.transfer = mvs.ours, acting and not mvs.ours
        situation.detuning, situation.preview = self.guard.detuning, preview
        situation.latency, situation.held = mvs.latency, mvs.held
        seen = self.inference.for_engine(situation) if self.inference else situation
        decision = self._decide(seen, frame)
        if acting:
            decision = self.guard.amend(number, decision, mvs.present)
            self.steady = decision.steady
            if self._spare and frame.problems and decision.estimates is not None:
                self.trip = self._estimate_beyond(frame, decision.estimates)
        if mvs.held is not None:
            decision.moves = np.where(mvs.held, mvs.present, decision.moves)
        mode = self.mode(request)
        self.rows.open = None if mode == "fault" else seen
        if self.inference:
            sample, self.inference.target = sample and self.inference.as_read(sample), decision.target
        return Step(situation, position, decision, sample, mode)

    def replay(self, situation: Situation) -> None:
        """Show the engine a step that was recorded. Its moves are dropped."""
        if self.inference:
            self.inference.advance(situation.number, situation.disturbances, situation.applied)
            situation = self.inference.for_engine(situation)
        self.engine.decide(situation)

    def mode(self, request: Request) -> Mode:
        return mode_of(request, self.trip is not None, self.blind, self.fallback)

    @property
    def blind(self) -> bool:
        return self.blindness.exceeded or self.failed_writes.exceeded

    def _position(self, mvs: Mvs) -> Array:
        """For the engine and the record, a slow relay's pulses. The guards see its duty."""
        if mvs.delivered is None:
            return mvs.position
        return np.where(self._pulsed & ~np.isnan(mvs.delivered), mvs.delivered, mvs.position)

    def _validate(
        self, number: int, now: float, values: list[float | None], row: int | None, mvs: Mvs, armed: bool
    ) -> Frame:
        if number < self._first_judged:
            self._first_judged = number
        if self.rows.continuous:
            self.guard.expect(number, mvs.command)
        due = self.inference.continuous(values) if self.inference else values
        frame = self.validator.frame(now, self._in_service(due), mvs.position)
        if self.inference:
            stood = np.where(np.isnan(mvs.position), mvs.present, self._position(mvs))
            self.inference.complete(number, frame, values, stood, self.out)
        if self.out:
            frame.problems |= {
                name: f"{name} is out of service" for name in self._sensors if name in self.out
            }
        self.frame = frame
        if self._has_trips:
            read = [nan if value is None else value for value in values]
            if row is None or row < self._first_judged:
                read[: len(frame.cvs)] = [nan] * len(frame.cvs)
            self.check_trips(read, armed)
        frame.problems |= mvs.problems
        problems = self._essential(frame.problems) if self._spare else frame.problems
        if problems:
            self.note_problems([*problems.values()], self.guard.worth(self.plant.guards.bad_steps))
        elif "suspect" not in frame.status:
            self.note_problems(())
        return frame

    def _in_service(self, values: Sequence[Value]) -> Sequence[Value | float]:
        if not self.out:
            return values
        return [nan if name in self.out else value for name, value in zip(self._sensors, values, strict=True)]

    def _essential(self, problems: dict[str, str]) -> dict[str, str]:
        """Without those of sensors that are not `required`, as long as any controlled tag is still read."""
        if self._spare.isdisjoint(problems) or problems.keys() >= self.plant.controlled.keys():
            self._alarms.update("sensor-out", None, linger=LINGER)
            return problems
        failed = sorted(problems.keys() & self._spare)
        told = f"Control goes on by the model's estimate: {'; '.join(problems[name] for name in failed)}"
        self._alarms.update("sensor-out", told)
        return {name: problem for name, problem in problems.items() if name not in failed}

    def _estimate_beyond(self, frame: Frame, estimates: Array) -> str | None:
        """A CV that is steered by its estimate also trips by it."""
        spared = self._spare.intersection(frame.problems)
        values = np.where([name in spared for name in self.plant.controlled], estimates, nan)
        beyond = trip_of(self.plant.controlled, values.tolist(), measured=False)
        return beyond and f"{beyond}, by the model's estimate"

    def _finish_row(
        self, number: int, frame: Frame, mvs: Mvs, applied: Array, row: int | None, before: Array | None
    ) -> Sample | None:
        """Give the engine its sample, unless it is in doubt."""
        for sensor in self.validator.cvs:
            if sensor.stuck:
                return None
        if before is not None and row == number - 1 and self.engine.ready:
            applied = self.rows.move_made(self.engine, frame, applied, before)
        sample = self.rows.finish(number, frame, mvs, applied, row, self.learning)
        if sample and self.engine.ready:
            self.engine.observe(sample)
        return sample

    def _watch(
        self,
        frame: Frame,
        mvs: Mvs,
        sample: Sample | None,
        setpoints: Array,
        acting: bool,
        latest: int | None,
    ) -> None:
        """`latest` is the part just made, if the results are of that."""
        guard, failure = self.guard, None
        if mvs.held is not None or self._held is not None:
            self._held = mvs.held
            guard.hold(mvs.held)
            names = "" if mvs.held is None else ", ".join(compress(self.plant.manipulated, mvs.held))
            self._alarms.update("actuator-out", names and f"Out of service, and left alone: {names}")
        if not (ours := acting and mvs.ours):
            guard.forget()
        if self.rows.continuous:
            failure = guard.watch(frame.cvs, frame.dvs, setpoints, ours)
            guard.stiction.watch_position(mvs, acting)
        elif sample and sample.ours and acting:
            guard.expect(sample.number, sample.manipulated)
            failure = guard.watch(sample.controlled, sample.disturbances, sample.setpoints, True)
        elif ours and latest is not None and not sample and finite(frame.cvs):
            # Parts went by unseen, so this one teaches nothing. But it was made with the moves that stood.
            guard.expect(latest, mvs.command)
            failure = guard.watch(frame.cvs, frame.dvs, setpoints, True)
        if failure:
            self.trip, self.misled = failure, guard.misled
            self.steady = None if guard.misled else self.steady
        if self.inference and (failure := self.inference.watch(frame, mvs, setpoints, ours)):
            self.trip, self.steady = failure, None

    def _decide(self, situation: Situation, frame: Frame) -> Decision:
        usable = self.rows.continuous or (not frame.problems and finite(frame.dvs))
        if not (usable and self.engine.ready and finite(situation.applied)):
            return Decision(situation.applied)
        decision = self.engine.decide(situation)
        if not finite(decision.moves):
            raise Failure("the control law gave a move that is not a number")
        alarms, self.fallback = self._alarms, decision.fallback
        if decision.events:
            alarms.tell(*decision.events)
        unreached = self.guard.out_of_reach(decision, situation.setpoints)
        alarms.update("unreachable", unreached, linger=LINGER)
        if decision.target or "limit-gives-way" in alarms.active:
            alarms.update("limit-gives-way", self.guard.lost_limits(decision), linger=LINGER)
        alarms.update("unfamiliar", None if decision.familiar else UNFAMILIAR, linger=LINGER)
        alarms.update("fallback", FALLBACK if decision.fallback else None)
        decision.reachable &= not unreached
        return decision
