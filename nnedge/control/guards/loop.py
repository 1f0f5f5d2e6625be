"""The guard on the closed loop. It watches every law alike, and may detune it, overrule it or trip."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from math import ceil, isnan

import numpy as np

from nnedge.config import Plant
from nnedge.control.alarms import Alarms
from nnedge.control.guards.deviation import Deviation
from nnedge.control.guards.probe import Probe
from nnedge.control.guards.response import ResponseGuard
from nnedge.control.guards.sensors import CvSensor
from nnedge.control.guards.stability import StabilityGuard
from nnedge.control.guards.stalls import Stalls
from nnedge.control.guards.stiction import StictionGuard
from nnedge.control.guards.trend import Trend
from nnedge.control.limits import Limits
from nnedge.records import Array, Decision, Event, Flags, Path, Target

CLOSING = 0.7  # of an error: what is left of it after two reaction times, if it is still on its way
BRIEF = 5  # steps in a row that someone else may have the MVs without ending a test
LOST_PROBE = 10  # times its length: a test whose results never come is given up


class Watch:
    """All that is kept of one CV."""

    def __init__(self, plant: Plant, trend: Trend, limits: Limits) -> None:
        self.trend = trend
        self.stalls = Stalls(trend)
        self.response = ResponseGuard(trend, self.stalls, limits)
        self.deviation = Deviation(trend, trend.tag.deviation) if trend.tag.deviation else None
        self.judged = plant.guards.response and trend.effect > 0
        self.row = 0  # of its last good reading
        self.short_for, self.short_by = 0.0, 0.0  # of its setpoint, with no MV left to close the gap


class LoopGuard:
    def __init__(
        self, plant: Plant, paths: Sequence[Path], sensors: Sequence[CvSensor], alarms: Alarms
    ) -> None:
        self.misled = False  # the last trip was for a reading that does not show the process
        self._limits, self._alarms = Limits(plant), alarms
        trends = [Trend(plant, paths, sensor) for sensor in sensors]
        self._watches = [Watch(plant, trend, self._limits) for trend in trends]
        self.stiction = StictionGuard(plant, trends, alarms)
        self._settling = max(trend.settling for trend in trends)
        self.stability = StabilityGuard(plant, trends, alarms)
        self._by_period = plant.process.kind == "dynamic"
        self._stops = [
            (i, *ends)
            for i, ends in enumerate(self._limits.stops)
            if any(trend.mv_weights[i] for trend in trends)
        ]
        self._probing: Watch | None = None
        self._lapse = 0  # steps since the MVs were last ours
        self._row = 0
        self._passed, self._mvs, self._moves = 1, self._limits.resting, list[float]()
        self._held: list[int] = []
        self._zones = plant.limits.T.tolist() if plant.goals else None
        self._target: Target | None = None  # the law's latest

    @property
    def detuning(self) -> float:
        return self.stability.ladder.depth

    @property
    def doubtful(self) -> bool:
        """A reading is not answering, or is far off its setpoint, and it is not yet known why."""
        return any(
            watch.response.doubtful or abs(watch.trend.error) > 3 * watch.trend.band
            for watch in self._watches
        )

    def worth(self, steps: int) -> int:
        """How many steps the expected row counts for, so that `steps` slow ones outlast no settling time."""
        if self._passed == 1:
            return 1
        return min(ceil(self._passed * steps / self._settling), self._passed, ceil(steps / 2))

    def reset(self) -> None:
        self.stability.ladder.reset()
        self._start_over()

    def forget(self) -> None:
        """Someone else has the MVs for this step, so what the readings do says nothing of the law.

        A sensor is no less dead for that, so its test outlasts a brief lapse.
        """
        self._lapse += 1
        if self._lapse > BRIEF:
            self._drop_tests()
        self.stiction.forget()
        self.stability.forget()
        for watch in self._watches:
            watch.short_for = 0.0
            if watch.deviation:
                watch.deviation.forget()

    def _start_over(self) -> None:
        self._drop_tests()
        self.forget()

    def _drop_tests(self) -> None:
        self._probing = None
        for watch in self._watches:
            watch.response.forget()
            watch.stalls.start_over()

    def hold(self, held: Flags | None) -> None:
        """These MVs are out of service, so no test may count on them."""
        if (places := [] if held is None else np.flatnonzero(held).tolist()) != self._held:
            self._held = places
            for watch in self._watches:
                watch.response.held = places
            self._start_over()

    def expect(self, row: int, mvs: Array) -> None:
        """Take the MVs that led to a row's readings, by which those are validated."""
        self._passed, self._row = max(row - self._row, 1) if self._by_period else 1, row
        self._mvs, self._moves = mvs, mvs.tolist()
        for watch in self._watches:
            watch.trend.follow_mvs(self._moves)

    def watch(self, cvs: Array, dvs: Array, setpoints: Array, ours: bool) -> str | None:
        """Take the readings of the row that is expected. Returns why to trip."""
        row, passed, mvs, moves, loads = self._row, self._passed, self._mvs, self._moves, dvs.tolist()
        failure, free, self.misled = None, 0, False
        for i, low, high in self._stops:
            free += low < moves[i] < high and i not in self._held
        for watch, value, setpoint in zip(
            self._watches, cvs.tolist(), self._aims(cvs, setpoints), strict=True
        ):
            trend = watch.trend
            trend.follow_dvs(loads, passed)
            # A jump that awaits its second reading counts here: the window outvotes it if it is false.
            if isnan(read := trend.sensor.suspect if isnan(value) else value):
                continue
            # One reading after a long gap must not pass for a long stretch of evidence.
            gap = row - watch.row
            periods = min(gap, int(trend.reaction / 2)) if gap > 1 and self._by_period else 1
            watch.row = row
            trend.follow_reading(read, setpoint, periods)
            watch.stalls.follow(read, periods)
            if ours and read == value:
                failure = failure or self._check(watch, row, value, mvs, periods, free)
        if ours:
            self._lapse = 0
        if ours and self._by_period and not self._probing:
            self.stiction.watch(mvs, passed)
        self.stability.recover(passed * ours)
        return failure

    def amend(self, number: int, decision: Decision, present: Array) -> Decision:
        """The decision, with the moves of a test or of a rest in place of the law's."""
        self._target = decision.target
        self.stability.note(decision)
        moves = self.stiction.resting
        if self._probing and (probe := self._probing.response.probe):
            moves = probe.moves
            if number - probe.row > LOST_PROBE * probe.length:
                self._drop_tests()
        return decision if moves is None else replace(decision, moves=self._limits.apply(moves, present))

    def lost_limits(self, decision: Decision) -> str | None:
        if not (names := self._lost(decision, 0)):
            return None
        return (
            f"The limits of {', '.join(names)} give way: no moves keep them along with the goals above them"
        )

    def out_of_reach(self, decision: Decision, setpoints: Array) -> str | None:
        """Names the CVs that the law's forecast, or else the plant itself, leaves short."""
        if names := self._lost(decision, 1):
            subject = (
                f"setpoint of {names[0]} gives"
                if len(names) == 1
                else f"setpoints of {', '.join(names)} give"
            )
            return f"The {subject} way: the actuators in service cannot meet every goal"
        short = (w.trend for w in self._watches if w.short_for > 2 * w.trend.reaction)
        names = [trend.name for trend in short if trend.tag.setpoint is not None]
        if not (names or decision.reachable or decision.target):
            ends = setpoints if decision.forecast is None else decision.forecast[-1]
            sizes = np.array([w.trend.tag.tolerance or w.trend.band or 1 for w in self._watches])
            misses = abs(ends - setpoints) / sizes
            out = misses >= min(misses.max(), 1)
            names = [watch.trend.name for watch in compress(self._watches, out)]
        if not names:
            return None
        subject = f"setpoint of {names[0]} is" if len(names) == 1 else f"setpoints of {', '.join(names)} are"
        return f"The {subject} out of reach; the moves give the nearest result that their limits allow"

    def _lost(self, decision: Decision, kind: int) -> list[str]:
        lost = decision.target.lost if decision.target else None
        return [] if lost is None else [watch.trend.name for watch in compress(self._watches, lost[kind])]

    def _aims(self, cvs: Array, setpoints: Array) -> list[float]:
        """What each CV is judged against. With no setpoint, that is a limit that it rests on or has passed.

        A goal that the model says must give way still counts, since a frozen sensor looks just like that.
        """
        aims: list[float] = setpoints.tolist()
        target = self._target
        for i, (low, high) in enumerate(target.zone.T.tolist() if target else self._zones or ()):
            if isnan(aims[i]):
                aims[i] = target.results.item(i) if target and target.binds[i] else cvs.item(i)
            aims[i] = min(max(aims[i], low), high)
        return aims

    def _check(self, watch: Watch, row: int, value: float, mvs: Array, periods: int, free: int) -> str | None:
        trend = watch.trend
        if watch.deviation and (failure := watch.deviation.check(value, trend.setpoint)):
            return failure
        enough = free >= len(self._watches)  # otherwise one CV may be sacrificed to another
        if not self._probing and (watch.short_for or not enough):
            self._note_shortfall(watch, periods, not enough and free < len(self._stops))
        if not watch.judged:
            return None
        may_probe = not self._probing and self.stiction.resting is None
        if failure := watch.response.check(row, mvs, periods, may_probe):
            self.misled = True
            return failure
        if watch.response.probe and not self._probing:
            self._probing = watch
            self._tell_of_probe(watch.response.probe)
        elif watch is self._probing and not watch.response.probe:
            self._probing = None
        if self._probing or not self._by_period:
            self.stability.interrupt(trend)
            return None
        return self.stability.check(trend, periods, enough and self.stiction.resting is None)

    def _tell_of_probe(self, probe: Probe) -> None:
        if "unreachable" not in self._alarms.active:  # while that lasts, tests are routine
            done = "are eased toward their safe values" if probe.eases else "keep up their push"
            message = (
                f"{probe.trend.name} is not answering, so its actuators {done}, to see whether it follows"
            )
            self._alarms.tell(Event("response-test", message))

    def _note_shortfall(self, watch: Watch, periods: int, constrained: bool) -> None:
        trend = watch.trend
        error = abs(trend.error)
        if (
            not (constrained or watch.short_for > trend.settling)
            or error < CLOSING * watch.short_by
            or error <= (trend.tag.tolerance or max(2 * trend.sensor.noise, trend.band / 10))
        ):
            watch.short_for = watch.short_by = 0.0
        else:
            watch.short_for, watch.short_by = (
                watch.short_for + periods,
                watch.short_by if watch.short_for else error,
            )
