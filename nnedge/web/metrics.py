"""The status, in Prometheus's terms."""

from collections.abc import Iterator
from math import nan
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nnedge.control.modes import MODES


def exposition(status: dict[str, Any]) -> bytes:
    return generate_latest(_Status(status))


class _Status(Collector):
    def __init__(self, status: dict[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield CounterMetricFamily("nnedge_steps", "Control steps since the start", status["steps"])
        yield CounterMetricFamily(
            "nnedge_weight_switches", "Weight switches since the start", status["switches"]
        )
        for name, meaning, value in (
            ("in_control", "1 while nnedge moves the actuators", status["in_control"]),
            ("tripped", "1 while a trip is latched", status["trip"] is not None),
            ("stale", "1 while the readings are old", status["stale"]),
            ("learning", "1 while learning is on", status["learning"]),
            ("familiar", "1 inside the region that the model has seen", status["familiar"]),
            ("reading_age_seconds", "Time since the plant last answered", status["age"]),
            ("scan_lateness_seconds", "How late the last scan started", status["lateness"]),
        ):
            yield GaugeMetricFamily(f"nnedge_{name}", meaning, nan if value is None else float(value))
        tags = status["controlled"] | status["manipulated"] | status["disturbances"]
        live = {name: tag for name, tag in tags.items() if not (status["stale"] or tag["problem"])}
        fresh = {} if status["stale"] else status
        errors, performance = fresh.get("prediction_error") or {}, fresh.get("performance") or {}
        for name, meaning, label, values in (
            ("mode", "1 for the present mode", "mode", {mode: mode == status["mode"] for mode in MODES}),
            ("alarm", "1 for each active alarm", "kind", {alarm["kind"]: 1 for alarm in status["alarms"]}),
            ("value", "The last reading", "tag", _field(live, "value")),
            ("setpoint", "The setpoint", "tag", _field(status["controlled"], "setpoint")),
            ("move", "The move that the law chose", "tag", _field(fresh.get("manipulated", {}), "move")),
            ("prediction_error", "RMS error of the model on recent samples", "tag", errors.get("now", {})),
            ("control_error", "RMS error over the latest steps", "tag", performance.get("rms_error", {})),
        ):
            family = GaugeMetricFamily(f"nnedge_{name}", meaning, labels=[label])
            for key, value in values.items():
                if value is not None:
                    family.add_metric([key], float(value))
            yield family


def _field(tags: dict[str, dict[str, Any]], field: str) -> dict[str, Any]:
    return {name: tag[field] for name, tag in tags.items()}
