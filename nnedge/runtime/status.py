"""What the running loop can tell of itself, as plain data. Any thread may ask."""

import secrets
import time
from collections import deque
from dataclasses import asdict
from functools import lru_cache
from math import floor, inf, isfinite, isnan, log10
from typing import Any

from nnedge.config import Controlled, Disturbance, Tag
from nnedge.control.programs.programmer import Programmer
from nnedge.control.programs.run import ALLOWED
from nnedge.control.programs.words import progress
from nnedge.control.results import Results
from nnedge.runtime.laboratory import Laboratory
from nnedge.runtime.loop import Loop
from nnedge.runtime.performance import band_of, performance_of
from nnedge.runtime.timer import LONGEST_WAIT

EVENTS, RESULTS = 50, 20
STALE_AFTER = 3.0  # seconds, on top of a request's time-out
STATUS_AGE = 0.1  # seconds: however many ask, the loop works it out this seldom
PERFORMANCE_AGE = 2.0
_HEADLINES = {
    "manual": "Manual: nnedge holds the moves that you set.",
    "auto": "Auto: nnedge is in control.",
    "fallback": "Fallback: nnedge's PID is in control, in place of the model.",
    "fault": "Fault: nnedge has stopped controlling. The alarm says why.",
}


class Reporter:
    """The status for other processes and machines, with what tells this run from any other."""

    def __init__(self, loop: Loop, title: str) -> None:
        self.instance = secrets.token_hex(8)
        self._loop, self._title = loop, title
        # Each takes the number of the present interval, and so is worked out once in it.
        self._status = lru_cache(1)(lambda _: status_of(loop))
        self._performance = lru_cache(1)(lambda _: performance_of(loop.plant, loop.steps.copy()))

    def status(self, fresh: bool = False) -> dict[str, Any]:
        now = time.monotonic()
        if fresh:
            self._status.cache_clear()
        run = {"title": self._title, "instance": self.instance}
        return (
            run | self._status(now // STATUS_AGE) | {"performance": self._performance(now // PERFORMANCE_AGE)}
        )


def status_of(loop: Loop) -> dict[str, Any]:
    plant, supervisor, last = loop.plant, loop.supervisor, loop.reading
    step, model, stale = supervisor.step, loop.learner.loaded.model, staleness_of(loop)
    decision, first_moves, bad = step.decision if step else None, supervisor.first_moves, supervisor.bad_tags
    tags: dict[str, dict[str, dict[str, Any]]] = {}
    dispensable = set(plant.dispensable)
    for role in ("controlled", "manipulated", "disturbances"):
        tags[role] = {
            name: _described(tag, _number(last and getattr(last[1], role)[i]), bad.get(name))
            for i, (name, tag) in enumerate(getattr(plant, role).items())
        }
        for name, told in tags[role].items():
            told |= {"dispensable": name in dispensable, "taken_out": name in supervisor.pipeline.out}
    for name, told in tags["disturbances"].items():
        told["observed"] = name in plant.observed
    for name, results in loop.laboratory.results.items():
        tags["controlled"][name] |= _estimated(loop.laboratory, results, bad.get(name))
    for i, (name, tag) in enumerate(plant.controlled.items()):
        path = decision.forecast[:, i] if decision and decision.forecast is not None else ()
        told, setpoint = tags["controlled"][name], float(supervisor.setpoints[i])
        told |= {
            "setpoint": _number(setpoint),
            "limits": tag.limits and [_number(end) for end in tag.limits],
            "at_limit": bool(decision and decision.target and decision.target.binds[i]),
            "setpoint_limits": tag.setpoint_limits,
            "setpoint_from_plc": tag.setpoint_address is not None,
            "tolerance": tag.tolerance,
            "band": band_of(tag),
            "forecast": [_number(value) for value in path],
        }
        low, high = tag.limits or (-inf, inf)
        if not told["level"] and (
            abs(told["value"] - setpoint) > told["band"] or not low <= told["value"] <= high
        ):
            told["level"] = "warning"
    for i, name in enumerate(plant.manipulated):
        tags["manipulated"][name] |= {
            "move": _number(decision.moves[i]) if decision else None,
            "in_service": not (last and last[1].held is not None and last[1].held[i]),
            "first_move": None if first_moves is None else _number(first_moves[i]),
            "manual": _number(supervisor.manual_moves[i]) if supervisor.request == "manual" else None,
        }
    return {
        "time": time.time(),
        "kind": plant.process.kind,
        "period": loop.timer.period,
        "law": plant.control.law,
        "mode": supervisor.mode,
        "requested_mode": supervisor.request,
        "headline": _headline(loop, stale),
        "in_control": supervisor.driving and not stale,
        "trip": supervisor.trip,
        "learning": loop.learner.enabled,
        "age": last and time.monotonic() - last[0],
        "stale": stale is not None,
        "stale_reason": stale,
        "steps": loop.steps[-1][0] if loop.steps else 0,
        "switches": loop.switches,
        "lateness": loop.timer.lateness,
        **tags,
        "programs": list(plant.programs),
        "program": _program(supervisor.programmer),
        "model": model and {"id": model.id, "description": model.description, "trusted": model.trusted},
        "familiar": not decision or decision.familiar,
        "alarms": [asdict(event) for event in supervisor.alarms.active.copy().values()],
        "events": [{"time": when, **asdict(event)} for _, when, event in deque(loop.events.copy(), EVENTS)],
    }


def staleness_of(loop: Loop) -> str | None:
    """Why the last reading does not show the plant as it is now."""
    age, io = time.monotonic() - loop.reading[0] if loop.reading else inf, loop.plant.io
    # While one of several devices is lost, the others are still read.
    if age == inf or ("link-lost" in loop.supervisor.alarms.active and age > 1.5 * LONGEST_WAIT):
        return "the plant is not answering"
    if age > STALE_AFTER + (io.timeout if io else 0):
        return f"the plant has not been read for {age:.0f} s"
    return loop.supervisor.stale


def _headline(loop: Loop, stale: str | None) -> str:
    mode = loop.supervisor.mode
    if mode == "shadow":
        doing = "watching and learning" if loop.learner.enabled else "watching, with learning off"
        return f"Shadow: {stale or doing}. The plant's own controller has the actuators."
    if mode != "fault" and (stale or not loop.supervisor.driving):
        awaited = "the PLC" if loop.supervisor.running else "the process to start"
        return f"Not in control: {stale or f'{mode} waits for {awaited}'}."
    if mode != "fault" and loop.supervisor.parked:
        return "Auto: no program is under way, so nnedge keeps the actuators at their safe values."
    return _HEADLINES[mode]


def _program(programmer: Programmer) -> dict[str, Any] | None:
    if not (batch := programmer.batch):
        return None
    run = batch.run
    return {
        "run": batch.id,
        "name": batch.name,
        "tag": batch.tag,
        "phase": run.phase,
        "segment": run.index + 1,
        "held": run.held,
        "waiting": run.waiting,
        "parked": batch.parked,
        "governs": batch.parked or run.active,
        "message": programmer.describe(batch),
        "progress": progress(run, batch.tag),
        "actions": ALLOWED.get(run.phase, ()),
        "ahead": run.corners() if run.active else [],
        "last_row": batch.last,
    }


def _described(tag: Tag, value: float | None, problem: str | None) -> dict[str, Any]:
    trip = tag.trip if isinstance(tag, Disturbance) else None
    level = "warning" if problem or value is None else None
    if trip and value is not None and isnan(tag.within(value, trip)):
        level = "alarm"
    finest = tag.span / 1000  # that its digits must show, whatever the value
    if isinstance(tag, Controlled):
        finest = band_of(tag) / (3 if tag.tolerance else 20)
    decimals = min(max(-floor(log10(finest)), 0), 12)
    return {
        "value": value,
        "unit": tag.unit,
        "range": tag.range,
        "trip": trip,
        "decimals": decimals,
        "level": level,
        "problem": problem,
    }


def _estimated(laboratory: Laboratory, results: Results, problem: str | None) -> dict[str, Any]:
    assert results.tag.sampled
    believed, latest = results.believed[-RESULTS:], results.latest
    listed = [*believed, latest] if latest and latest not in believed else believed
    sampled = {
        "delay": results.tag.sampled.delay,
        "band": _number(2 * results.deviation),  # none without a model: the value is then the last result
        "results": [
            {"time": laboratory.time_of(each.row), "value": each.value, "believed": each in believed}
            for each in listed
        ],
    }
    return _described(results.tag, _number(results.estimate), problem) | {"sampled": sampled}


def _number(value: float | None) -> float | None:
    return float(value) if value is not None and isfinite(value) else None
