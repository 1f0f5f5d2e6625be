"""Every model that was trained, and what each has learnt online since."""

import json
import time
import zlib
from dataclasses import dataclass
from typing import Any

from nnedge import archive
from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.control.engine import Engine
from nnedge.errors import InputError
from nnedge.records import Path, Training
from nnedge.store.database import Store
from nnedge.store.fit import conversions_of, differences, shape_of

NO_MODEL = "holds no model yet: run `nnedge train` on a history, or `nnedge commission` if you have none"
# The keys of a stored path. They are part of the format, and format 1 began without the intervals.
_PATH_KEYS = "source", "target", "gain", "time_constant", "dead_time", "integrating"
_INTERVAL_KEYS = "gain_interval", "time_constant_interval", "dead_time_interval"


@dataclass(frozen=True)
class StoredModel:
    id: int
    time: float
    source: str  # the histories it was trained on
    description: str
    error: dict[str, float]  # on held-out rows, per controlled tag
    paths: tuple[Path, ...]
    trusted: bool | None  # its report's verdict, if one was kept
    headline: str | None


@dataclass(frozen=True)
class Loaded:
    engine: Engine
    model: StoredModel | None = None  # none if the law needs no model
    checkpoint: int | None = None  # what `save_learnt` files its online learning under; none keeps nothing
    number: int | None = None  # the last sample that its online learning had seen

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.model.paths if self.model else ()


class Models:
    def __init__(self, store: Store, plant: Plant) -> None:
        self._store, self._plant = store, plant

    @property
    def active(self) -> int | None:
        active: int | None = self._store.setting("model")
        return active

    def all(self) -> list[StoredModel]:
        return [_stored(*row) for row in self._store.query("SELECT id, time, summary FROM models")]

    def add(self, engine: Engine, training: Training, source: str) -> int:
        """Keep a newly trained model, without making it the active one."""
        self._store.check()
        summary = {
            "source": source,
            "description": training.model,
            "error": dict(zip(self._plant.controlled, training.error.tolist(), strict=True)),
            "paths": [_summary_of(path) for path in training.paths],
            "conversions": conversions_of(self._plant),
        }
        row = (
            time.time(),
            json.dumps(shape_of(self._plant)),
            json.dumps(summary),
            archive.pack(engine.state()),
        )
        self._store.query("INSERT INTO models VALUES (NULL, ?, ?, ?, ?)", *row)
        return int(self._store.query("SELECT last_insert_rowid()")[0][0])

    def keep_verdict(self, model: int, trusted: bool, headline: str) -> None:
        [(summary,)] = self._store.query("SELECT summary FROM models WHERE id = ?", model)
        judged = json.loads(summary) | {"verdict": {"trusted": bool(trusted), "headline": headline}}
        self._store.query("UPDATE models SET summary = ? WHERE id = ?", json.dumps(judged), model)

    def activate(self, model: int, as_trained: bool = False) -> None:
        self._store.set("model", model)
        if as_trained:
            self._store.query("DELETE FROM checkpoints WHERE model = ?", model)

    def save_learnt(self, checkpoint: int, number: int, state: bytes) -> None:
        row = checkpoint, time.time(), number, state
        self._store.query("REPLACE INTO checkpoints VALUES (?, ?, ?, ?)", *row)

    def load(self, model: int | None = None, as_trained: bool = False) -> Loaded:
        """An engine that goes on from a model (by default the active one) and from all it has learnt."""
        engine = build_engine(self._plant)
        try:
            stored, state = self._find(model or self.active)
            checkpoint = stored.id
        except InputError:
            if model or not engine.ready:
                raise
            # A law that needs no model keeps what it learnt until its own settings are edited.
            settings = json.dumps([shape_of(self._plant), self._plant.control.model_dump(include={"pid"})])
            stored, state, checkpoint = None, None, -zlib.crc32(settings.encode())
        learnt = self._store.query("SELECT number, state FROM checkpoints WHERE model = ?", checkpoint)
        number = None
        if learnt and not as_trained:
            what = f"model {stored.id}" if stored else "what the law has learnt"
            number, state = learnt[0][0], archive.unpack(learnt[0][1], f"{what} in {self._store.path}")
        if state is not None:
            engine.restore(state)
        return Loaded(engine, stored, checkpoint, number)

    def _find(self, model: int | None) -> tuple[StoredModel, archive.State]:
        folder = self._store.folder
        if model is None:
            if self.all():
                raise InputError(f"no model in {folder} passed its checks: see its report, and train again")
            raise InputError(f"{folder} {NO_MODEL}")
        sql = "SELECT time, summary, shape, state FROM models WHERE id = ?"
        if not (found := self._store.query(sql, min(model, 1 << 62))):
            raise InputError(f"{folder} holds no model {model}; `nnedge models` lists those it has")
        trained, summary, shape, packed = found[0]
        stored, conversions = _stored(model, trained, summary), json.loads(summary).get("conversions", {})
        state = archive.unpack(packed, f"model {model} in {self._store.path}")
        if edits := list(differences(json.loads(shape), conversions, stored.paths, state, self._plant)):
            raise InputError(
                f"model {model} does not match plant.toml: {'; '.join(edits)}. "
                "Change plant.toml back, or train again."
            )
        return stored, state


def _stored(model: int, trained: float, summary: str) -> StoredModel:
    kept = json.loads(summary)
    paths, verdict = tuple(map(_path_of, kept["paths"])), kept.get("verdict", {})
    described = kept["source"], kept["description"], kept["error"]
    return StoredModel(model, trained, *described, paths, verdict.get("trusted"), verdict.get("headline"))


def _summary_of(path: Path) -> dict[str, Any]:
    return {key: getattr(path, key) for key in (*_PATH_KEYS, *_INTERVAL_KEYS)}


def _path_of(kept: dict[str, Any]) -> Path:
    intervals: dict[str, Any] = {key: tuple(kept[key]) for key in _INTERVAL_KEYS if kept.get(key)}
    return Path(**{key: kept[key] for key in _PATH_KEYS}, **intervals)
