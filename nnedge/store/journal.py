"""What the loop recorded: its control steps, the samples it learnt from, and events."""

import json
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.records import Event, Recording, Sample, stretch_starts
from nnedge.store.database import Store

MAX_BYTES = 1 << 30
MAX_EVENTS = 100_000
MAX_TYPED = 2000  # results of each tag
BATCH = 1 << 22  # bytes
GAP = 1000  # rows skipped at a restart, so that no engine takes the next sample for the neighbour of the last
NO_SAMPLES = "holds no samples of these tags yet: `nnedge run` records them"
Rows = NDArray[np.void]


class Journal:
    """Rows are kept in chunks, one per save, under the layout of tags that they were recorded with."""

    def __init__(self, store: Store, plant: Plant) -> None:
        self._store, self._plant = store, plant
        names = {role: list(getattr(plant, role)) for role in ("controlled", "manipulated", "disturbances")}
        period = plant.process.period if plant.process.kind == "dynamic" else None
        self._layout = json.dumps(names | {"period": period})
        results, moves = (len(plant.controlled),), (len(plant.manipulated),)
        shared = [("time", "<f8"), ("number", "<i8"), *((role, "<f4", (len(names[role]),)) for role in names)]
        shared += [("setpoints", "<f4", results)]
        self.sample_type = np.dtype([*shared, ("ours", "?")])
        # `manipulated` is where the actuators stood, `moves` the law's choice, `mode` an index of MODES.
        self.step_type = np.dtype([*shared, ("moves", "<f4", moves), ("mode", "u1")])

    def append(self, steps: bytes, samples: bytes) -> None:
        store, rows = self._store, np.frombuffer(steps, self.step_type)
        store.query("INSERT OR IGNORE INTO layouts (tags) VALUES (?)", self._layout)
        store.query(
            "INSERT INTO chunks SELECT NULL, id, ?, ?, ?, ? FROM layouts WHERE tags = ?",
            *(float(rows["time"].max()), int(rows["number"][-1]), steps, samples),
            self._layout,
        )
        if store.bytes_used() > MAX_BYTES:
            oldest = (
                "SELECT id FROM chunks ORDER BY id LIMIT (SELECT (max(id) - min(id)) / 100 + 1 FROM chunks)"
            )
            store.query(f"DELETE FROM chunks WHERE id IN ({oldest})")

    def add_events(self, events: Sequence[tuple[float, Event]]) -> None:
        for time, event in events:
            columns = time, event.kind, event.message, event.level
            self._store.query("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", *columns)
        self._store.query("DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?", MAX_EVENTS)

    def add_typed(self, name: str, sampled_at: float, value: float) -> None:
        """A result that an operator typed, which may belong to a sample that is already stored."""
        self._store.set(f"typed {name}", [*self._typed(name), (sampled_at, value)][-MAX_TYPED:])

    def events(self, limit: int) -> list[tuple[float, Event]]:
        """The newest events, oldest first, each with its time in seconds since 1970."""
        sql = "SELECT time, kind, message, level FROM events ORDER BY id DESC LIMIT ?"
        return [(time, Event(*rest)) for time, *rest in reversed(self._store.query(sql, limit))]

    def find_events(
        self, words: Sequence[str], before: int | None, limit: int
    ) -> list[tuple[int, float, Event]]:
        """The events that hold every word and come before the one numbered `before`, newest first."""
        holds = " AND instr(lower(level || ' ' || kind || ' ' || message), lower(?))" * len(words)
        sql = (
            f"SELECT id, time, kind, message, level FROM events WHERE id < ?{holds} ORDER BY id DESC LIMIT ?"
        )
        rows = self._store.query(sql, before or 1 << 62, *words, limit)
        return [(number, time, Event(*rest)) for number, time, *rest in rows]

    def gravest_events(self, since: float, until: float, limit: int) -> list[tuple[float, Event]]:
        """Up to `limit` of them, from all over that time: the gravest of each equal part of it."""
        gravest = "max((level = 'alarm') * 4 + (level = 'warning') * 2 + (kind NOT LIKE '%-ended'))"
        sql = f"SELECT time, kind, message, level, {gravest} FROM events WHERE time >= ?1 AND time < ?2"
        parts = "GROUP BY CAST((time - ?1) * ?3 AS INTEGER)"
        rows = self._store.query(f"{sql} {parts}", since, until, limit / (until - since))
        return [(time, Event(*rest)) for time, *rest, _ in rows]

    def other_layouts(self) -> list[str]:
        """The tags and periods of rows that were recorded under another plant.toml, newest first."""
        sql = "SELECT tags FROM layouts WHERE tags != ? ORDER BY id DESC"
        return [tags for (tags,) in self._store.query(sql, self._layout)]

    def last_number(self) -> int:
        found = self._store.query("SELECT number FROM chunks ORDER BY id DESC LIMIT 1")
        return int(found[0][0]) if found else 0

    def steps(self, since: float = 0, until: float = inf) -> Iterator[Rows]:
        """From the chunk that holds the time `since` to that of `until`, in batches of a few megabytes."""
        first = "SELECT min(+id) FROM chunks WHERE time >= ?"
        last = "SELECT ifnull(max(+id), 0) + 1 FROM chunks WHERE time BETWEEN ? AND ?"
        wanted = f"id >= ({first}) AND id <= max(({first}), ({last}))"
        return self._batches("steps", self.step_type, wanted, since, since, since, until)

    def steps_between(self, chunk: int, last: int, unsaved: bytes = b"") -> Iterator[Rows]:
        """From a chunk to the one that holds the row `last`, whatever the wall clock has done."""
        end = "SELECT id FROM chunks WHERE id >= ? AND number >= ? ORDER BY id LIMIT 1"
        wanted = f"id BETWEEN ? AND ifnull(({end}), 1 << 62)"
        yield from self._batches("steps", self.step_type, wanted, chunk, chunk, last)
        yield np.frombuffer(unsaved, self.step_type)

    def samples(self, after: int = 0, limit: int | None = None) -> Rows:
        """The samples whose numbers are above `after`, or the newest `limit` of them."""
        chunks = "SELECT id FROM chunks WHERE number > ? AND length(samples) ORDER BY id DESC LIMIT ?"
        wanted = f"id IN ({chunks})"
        rows = np.concatenate(list(self._batches("samples", self.sample_type, wanted, after, limit or -1)))
        newer: Rows = rows[rows["number"] > after]
        return newer[-limit:] if limit else newer

    def recording(self, after: int = 0) -> Recording:
        return recording_of(self.with_results(after))

    def with_results(self, after: int = 0) -> Rows:
        """The samples, with each typed result in the row in which it was due."""
        samples, period = self.samples(after), self._plant.process.period
        for name, sampled in self._plant.sampled.items():
            column = samples["controlled"][:, list(self._plant.controlled).index(name)]
            for sampled_at, value in self._typed(name):
                ended = sampled_at + sampled.delay + period  # a sample is stored as its row ends
                row = np.searchsorted(samples["time"], ended - period / 2)
                if row < len(samples) and samples["time"][row] < ended + period:
                    column[max(row - 1, 0) : row + 2] = np.nan  # it corrects any other of that time
                    column[row] = value
        return samples

    def _typed(self, name: str) -> list[tuple[float, float]]:
        return list(self._store.setting(f"typed {name}", []))

    def _batches(
        self, column: str, dtype: np.dtype[np.void], condition: str, *values: object
    ) -> Iterator[Rows]:
        layout = "layout = (SELECT id FROM layouts WHERE tags = ?)"
        sql = f"SELECT {column} FROM chunks WHERE {layout} AND {condition} ORDER BY id"
        batch = bytearray()
        for (blob,) in self._store.stream(sql, self._layout, *values):
            if len(batch) > BATCH:
                yield np.frombuffer(batch, dtype)
                batch = bytearray()
            batch += blob
        yield np.frombuffer(batch, dtype)


def recorded_in(folder: Path, plant: Plant) -> Recording:
    """All of a folder's samples, for a command that needs some."""
    with Store(folder) as store:
        journal = Journal(store, plant)
        if len(recording := journal.recording()):
            return recording
        for tags in journal.other_layouts()[:1]:
            raise InputError(
                f"the samples in {folder} are of other tags or another period: {tags}. "
                "With plant.toml as it was, `nnedge export --format csv` writes them as a history"
            )
    raise InputError(f"{folder} {NO_SAMPLES}")


def recording_of(samples: Rows) -> Recording:
    return Recording(starts=stretch_starts(samples["number"]), **_columns(samples))


def sample_of(row: np.void) -> Sample:
    return Sample(int(row["number"]), ours=bool(row["ours"]), **_columns(row))


def _columns(rows: Rows | np.void) -> dict[str, Any]:
    return {
        role: rows[role].astype(float) for role in ("controlled", "manipulated", "disturbances", "setpoints")
    }
