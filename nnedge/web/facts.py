"""What the page shows: the loop's status, and what the state folder adds to it."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from nnedge import archive
from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.control.engine import Engine
from nnedge.errors import Failure, InputError
from nnedge.records import Recording
from nnedge.runtime.changes import Change
from nnedge.store import Journal, Models, Store
from nnedge.store.journal import recording_of
from nnedge.web.trend import thinned

STATUS_AGE = 0.1  # seconds: however many ask, the loop answers this seldom
HEALTH_AGE = 5.0
HEALTH_SAMPLES = {"static": 20, "dynamic": 400}


class Facts:
    def __init__(
        self, plant: Plant, folder: Path, ask: Callable[..., Any], title: str, instance: str
    ) -> None:
        self._plant, self._folder, self._ask = plant, folder, ask
        self._fixed = {"title": title, "instance": instance}
        # Each takes the number of the present interval, and so is worked out once in it.
        self._status = lru_cache(1)(lambda _: ask("status"))
        self._stored = lru_cache(1)(lambda _, model: self._read_stored(model))

    def status(self) -> dict[str, Any]:
        now = time.monotonic()
        status: dict[str, Any] = self._status(now // STATUS_AGE)
        stored = self._stored(now // HEALTH_AGE, status["model"] and status["model"]["id"])
        since = status["events"][0]["time"] if status["events"] else np.inf
        events = [event for event in stored["events"] if event["time"] < since] + status["events"]
        return self._fixed | status | stored | {"events": events[-100:]}

    def change(self, change: Change) -> dict[str, Any]:
        self._ask("change", change)
        self._status.cache_clear()
        return self.status()

    def trend(self, seconds: float) -> dict[str, Any]:
        now, unsaved = time.time(), self._ask("unsaved")
        with Store(self._folder) as store:
            journal = Journal(store, self._plant)
            steps = chain(journal.steps(now - seconds), [np.frombuffer(unsaved, journal.step_type)])
            lines = thinned(self._plant, steps, seconds)
            switches = journal.times_of("weight-switch", now - seconds)
        switches += [event["time"] for event in self.status()["events"] if event["kind"] == "weight-switch"]
        return lines | {"now": now, "switches": sorted(set(switches))}

    def _read_stored(self, model: int | None) -> dict[str, Any]:
        stored: dict[str, Any] = {"models": [], "events": [], "prediction_error": None, "pace": None}
        try:
            with Store(self._folder) as store:
                models, journal = Models(store, self._plant), Journal(store, self._plant)
                stored["models"] = [{"id": m.id, "time": m.time, "source": m.source} for m in models.all()]
                stored["events"] = [{"time": when, **asdict(event)} for when, event in journal.events(100)]
                samples = journal.samples(0, HEALTH_SAMPLES[self._plant.process.kind])
                if len(samples) > 2:  # seconds per step; parts may be many periods apart
                    stored["pace"] = float(np.median(np.diff(samples["time"])))
                recent = recording_of(samples)
                if model and len(recent) >= 10 and (snapshot := self._ask("snapshot")):
                    learnt = build_engine(self._plant)
                    learnt.restore(archive.unpack(snapshot, "the running model"))
                    engines = {"now": learnt, "as_trained": models.load(model, as_trained=True).engine}
                    stored["prediction_error"] = {key: self._error(it, recent) for key, it in engines.items()}
        except (Failure, InputError, OSError):
            pass  # the loop raises its own alarm for a failing disk, and the rest of the page must still work
        return stored

    def _error(self, engine: Engine, recent: Recording) -> dict[str, float | None]:
        """Root mean square over recent samples. A dynamic model runs free over the later half."""
        shown = recent.controlled.copy()
        first = max(recent.starts[-1] + 1, len(recent) // 2) if self._plant.process.kind == "dynamic" else 0
        shown[first:] = np.nan
        misses = (engine.forecast(replace(recent, controlled=shown)) - recent.controlled)[first:]
        errors = np.sqrt((misses**2).sum(axis=0) / len(misses)) if len(misses) else np.nan * shown[0]
        pairs = zip(self._plant.controlled, errors.tolist(), strict=True)
        return {name: error if np.isfinite(error) else None for name, error in pairs}
