"""What the running loop can tell of itself, as plain data. Any thread may ask."""

import time
from dataclasses import asdict
from math import isfinite
from typing import Any

from nnedge.runtime.loop import Loop

EVENTS = 50
STALE_AFTER = 3.0  # seconds, or periods if they are longer


def status_of(loop: Loop) -> dict[str, Any]:
    plant, supervisor, last = loop.plant, loop.supervisor, loop.reading
    step, model = supervisor.step, loop.learner.loaded.model
    decision = step.decision if step else None
    age = last and time.monotonic() - last[0]
    tags: dict[str, dict[str, dict[str, Any]]] = {}
    for role in ("controlled", "manipulated", "disturbances"):
        tags[role] = {
            name: {"value": _number(last and getattr(last[1], role)[i]), "unit": tag.unit, "range": tag.range}
            for i, (name, tag) in enumerate(getattr(plant, role).items())
        }
    for i, (name, tag) in enumerate(plant.controlled.items()):
        path = decision.forecast[:, i] if decision and decision.forecast is not None else ()
        tags["controlled"][name] |= {
            "setpoint": float(supervisor.setpoints[i]),
            "setpoint_limits": tag.setpoint_limits,
            "setpoint_from_plc": tag.setpoint_address is not None,
            "tolerance": tag.tolerance,
            "forecast": [_number(value) for value in path],
        }
    for i, name in enumerate(plant.manipulated):
        tags["manipulated"][name] |= {
            "move": _number(decision.moves[i]) if decision else None,
            "manual": _number(supervisor.manual_moves[i]) if supervisor.request == "manual" else None,
        }
    return {
        "time": time.time(),
        "kind": plant.process.kind,
        "period": plant.process.period,
        "law": plant.control.law,
        "mode": supervisor.mode,
        "requested_mode": supervisor.request,
        "in_control": supervisor.driving and "link-lost" not in supervisor.alarms.active,
        "trip": supervisor.trip,
        "learning": loop.learner.enabled,
        "age": age,
        "stale": age is None or age > STALE_AFTER * max(1, plant.process.period),
        "steps": loop.steps[-1][0] if loop.steps else 0,
        "switches": loop.switches,
        "lateness": loop.timer.lateness,
        **tags,
        "model": model and {"id": model.id, "description": model.description},
        "familiar": not decision or decision.familiar,
        "alarms": [asdict(event) for event in supervisor.alarms.active.copy().values()],
        "events": [{"time": when, **asdict(event)} for _, when, event in list(loop.events.copy())[-EVENTS:]],
    }


def _number(value: float | None) -> float | None:
    return float(value) if value is not None and isfinite(value) else None
