"""Every model that was trained, and what each has learnt online since."""

import json
import time
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from nnedge import archive
from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.control.engine import Engine
from nnedge.errors import InputError
from nnedge.records import Path, Training
from nnedge.store.database import Store


@dataclass(frozen=True)
class StoredModel:
    id: int
    time: float
    source: str  # the histories it was trained on
    description: str
    error: dict[str, float]  # on held-out rows, per controlled tag
    paths: tuple[Path, ...]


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
            "paths": [asdict(path) for path in training.paths],
        }
        row = time.time(), json.dumps(_shape(self._plant)), json.dumps(summary), archive.pack(engine.state())
        [(model,)] = self._store.query("INSERT INTO models VALUES (NULL, ?, ?, ?, ?) RETURNING id", *row)
        return int(model)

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
            settings = json.dumps([_shape(self._plant), self._plant.control.model_dump(include={"pid"})])
            stored, state, checkpoint = None, None, -zlib.crc32(settings.encode())
        learnt = self._store.query("SELECT number, state FROM checkpoints WHERE model = ?", checkpoint)
        number, state = learnt[0] if learnt and not as_trained else (None, state)
        if state is not None:
            what = f"model {stored.id}" if stored else "what the law has learnt"
            engine.restore(archive.unpack(state, f"{what} in {self._store.path}"))
        return Loaded(engine, stored, checkpoint, number)

    def _find(self, model: int | None) -> tuple[StoredModel, bytes]:
        folder = self._store.folder
        if model is None:
            if self.all():
                raise InputError(f"no model in {folder} passed its checks: see its report, and train again")
            raise InputError(f"{folder} holds no model yet: run `nnedge train` first")
        sql = "SELECT time, summary, shape, state FROM models WHERE id = ?"
        if not (found := self._store.query(sql, min(model, 1 << 62))):
            raise InputError(f"{folder} holds no model {model}; `nnedge models` lists those it has")
        trained, summary, shape, state = found[0]
        stored = _stored(model, trained, summary)
        if differences := list(_differences(json.loads(shape), stored.paths, self._plant)):
            raise InputError(
                f"model {model} does not match plant.toml: {'; '.join(differences)}. "
                "Change plant.toml back, or train again."
            )
        return stored, state


def _stored(model: int, trained: float, summary: str) -> StoredModel:
    fields = json.loads(summary)
    return StoredModel(model, trained, **fields | {"paths": tuple(Path(**path) for path in fields["paths"])})


def _shape(plant: Plant) -> dict[str, Any]:
    """What a model depends on, by its name in plant.toml."""
    return {
        "process.kind": plant.process.kind,
        "process.period": plant.process.period if plant.process.kind == "dynamic" else None,
        "controlled": list(plant.controlled),
        "manipulated": list(plant.manipulated),
        "disturbances": list(plant.disturbances),
        "control.law": plant.control.law,
        "model.network": plant.model.network,
        "model.precision": plant.model.precision,
        "scales": {name: {"unit": tag.unit, "range": tag.range} for name, tag in plant.tags.items()},
    }


def _differences(then: dict[str, Any], paths: tuple[Path, ...], plant: Plant) -> Iterator[str]:
    """How plant.toml has changed so that a model no longer describes its process."""
    now = _shape(plant)
    for key, was in then.items():
        if key != "scales" and was != now[key]:
            yield f"{key} was {was!r} and is now {now[key]!r}"
    # Limits may be edited and a unit added, but numbers on another scale would be misread.
    for name, tag in plant.tags.items():
        scale = then["scales"].get(name, now["scales"][name])
        unit, (low, high) = scale["unit"], scale["range"]
        if unit and tag.unit and unit != tag.unit:
            yield f"the unit of {name} was {unit!r} and is now {tag.unit!r}"
        if high <= tag.range[0] or tag.range[1] <= low:
            yield f"the range of {name} was {low:g} to {high:g}, and now lies wholly outside that"
    for path in paths:
        move = plant.manipulated.get(path.source)
        if move and move.gain_sign.get(path.target, 0) * path.gain < 0:
            yield f"its gain from {path.source} to {path.target} is {path.gain:+.3g}, against gain_sign"
