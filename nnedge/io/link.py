"""The plant in engineering units, above any `Port`. Every write to an actuator passes through here."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf, isfinite, isnan, nan
from typing import Any

import numpy as np

from nnedge.config import Plant, Tag
from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io.drivers import make_port
from nnedge.io.port import Port, PortError
from nnedge.records import Array, Orders, Reading

_SIGNALS = ("trigger", "result_part", "heartbeat", "ack", "enable", "alive")
_REREADS = 3
_IDLE = 10.0  # seconds; a PLC may drop a connection that is idle for longer, which is no fault


def io_of(plant: Plant) -> Io:
    if plant.io is None:
        raise InputError('io: missing; add [io] with url = "modbus-tcp://HOST:502?unit=1"')
    return plant.io


def addresses_of(plant: Plant) -> dict[str, str]:
    """Every address in plant.toml, by its key."""
    io, found = io_of(plant), {}
    for role in ("controlled", "manipulated", "disturbances"):
        for name, tag in getattr(plant, role).items():
            if tag.address is None:
                raise InputError(f'{role}.{name}.address: missing; add one, such as "holding:0:float32"')
            for key in ("address", "readback", "setpoint_address"):
                found[f"{role}.{name}.{key}"] = getattr(tag, key, None)
    found |= {f"io.{key}": getattr(io, key) for key in _SIGNALS}
    return {key: address for key, address in found.items() if address not in (None, "none")}


def port_of(plant: Plant) -> Port:
    if io_of(plant).url.startswith("board:"):
        from nnedge.io.board import BoardPort

        return BoardPort(plant)
    return make_port(io_of(plant), addresses_of(plant))


class Link:
    """Any call opens the port if need be, and one that fails closes it, so the next call is the retry."""

    def __init__(self, plant: Plant) -> None:
        addresses = addresses_of(plant)
        self._port, self._open = port_of(plant), False
        self._outputs = {name: (tag, str(tag.address)) for name, tag in plant.manipulated.items()}
        self._signals = {key: addresses[f"io.{key}"] for key in _SIGNALS if f"io.{key}" in addresses}
        self._counters = [self._signals[key] for key in ("trigger", "result_part") if key in self._signals]
        self._sources: list[tuple[Tag, str | None]] = [
            *((tag, tag.address) for tag in plant.controlled.values()),
            *((tag, tag.readback or tag.address) for tag in plant.manipulated.values()),
            *((tag, tag.address) for tag in plant.disturbances.values()),
            *((tag, tag.setpoint_address) for tag in plant.controlled.values()),
        ]
        flags = [self._signals.get(key) for key in ("ack", "enable", "alive")]
        self._values = list(dict.fromkeys(filter(None, [*(address for _, address in self._sources), *flags])))
        edges = np.cumsum(
            [0, len(plant.controlled), len(plant.manipulated), len(plant.disturbances)]
        ).tolist()
        self._roles = [slice(*ends) for ends in zip(edges, [*edges[1:], None], strict=True)]
        self._ranges = plant.ranges(plant.manipulated.values())
        # A board has no heartbeat: it goes to the safe values unless its outputs keep being written.
        self._rewrites = io_of(plant).url.startswith("board:")
        self._position = self._written = np.full(len(self._outputs), nan)
        self._count: int | None = None
        self._beats, self._read_at = 0, 0.0

    def read(self) -> Reading:
        last, self._read_at = self._read_at, time.monotonic()
        if self._open and self._read_at - last > _IDLE:
            with suppress(PortError):
                return self._read()
        return self._read()

    def write(self, orders: Orders) -> Array:
        """Returns the moves as the device holds them, with NaN for those not written."""
        try:
            return self._write(orders)
        except PortError:
            if orders.moves is not None and orders.window is None and len(orders.moves) > 1:
                # One output that is refused must not keep the others from their safe values.
                for alone in np.eye(len(orders.moves), dtype=bool):
                    with suppress(PortError):
                        self._write(Orders(np.where(alone, orders.moves, nan)))
            raise

    def close(self) -> None:
        self._open = False
        self._port.close()

    def _read(self) -> Reading:
        with self._connected():
            counts, raw = self._read_whole()
            values = np.array([raw[at] * tag.scale + tag.offset if at else nan for tag, at in self._sources])
            controlled, self._position, disturbances, setpoints = (values[role] for role in self._roles)
            signals = {key: raw.get(address, nan) for key, address in self._signals.items()}
            advance, unanswered, result_age = None, False, 1
            if counts:
                count, wrap = counts[0], self._wrap("trigger")
                advance, self._count = 0 if self._count is None else (count - self._count) % wrap, count
                unanswered = "ack" in signals and signals["ack"] != self._as_counter("ack", count)
                if len(counts) > 1:
                    result_age = (count - counts[1]) % min(wrap, self._wrap("result_part"))
        enabled = abs(signals.get("enable", 1)) > 0  # and not NaN
        tags = controlled, self._position, disturbances, setpoints
        return Reading(*tags, advance, unanswered, result_age, enabled, signals.get("alive"))

    def _write(self, orders: Orders) -> Array:
        written = np.full(len(self._outputs), nan)
        moves = written if orders.moves is None else orders.moves
        if self._rewrites and orders.heartbeat:
            standing = np.where(np.isnan(self._written), self._position, self._written)
            moves = np.where(np.isnan(moves), standing, moves)
        lows, highs = orders.window or self._ranges
        with self._connected():
            outputs, signals = {}, {}
            for i, (tag, address) in enumerate(self._outputs.values()):
                if not isnan(moves[i]):
                    outputs[address] = _to_raw(
                        tag, self._port.number_type(address), moves[i], lows[i], highs[i]
                    )
                    written[i] = outputs[address] * tag.scale + tag.offset
            if orders.heartbeat and "heartbeat" in self._signals:
                self._beats += 1
                signals[self._signals["heartbeat"]] = self._as_counter("heartbeat", self._beats)
            if orders.ack and "ack" in self._signals and self._count is not None:
                signals[self._signals["ack"]] = self._as_counter("ack", self._count)
            for values in (outputs, signals):  # apart, so that no ack overtakes its moves
                if values:
                    self._port.write(values)
        self._written = written
        return written

    def _read_whole(self) -> tuple[list[int], dict[str, float]]:
        """The counters, and tags that belong to them: a new count is read again after its tags."""
        counts = self._read_counters()
        for _ in range(_REREADS):
            raw = dict(zip(self._values, self._port.read(self._values), strict=True))
            if not counts or counts[0] == self._count:
                return counts, raw
            before, counts = counts, self._read_counters()
            if counts == before:
                return counts, raw
        raise PortError("the trigger changes faster than the tags can be read")

    def _read_counters(self) -> list[int]:
        counts = self._port.read(self._counters) if self._counters else []
        if not isfinite(sum(counts)):
            raise PortError("the trigger's count has bad quality")
        return [int(count) for count in counts]

    def _wrap(self, signal: str) -> int:
        kind = self._port.number_type(self._signals[signal])
        if kind.kind == "f":
            return 2 ** (np.finfo(kind).nmant + 1)  # type: ignore[no-any-return]
        return 2 if kind.kind == "b" else 1 << 8 * min(kind.itemsize, 4)

    def _as_counter(self, signal: str, count: int) -> float:
        wrap = self._wrap(signal)
        lowest = -wrap // 2 if self._port.number_type(self._signals[signal]).kind == "i" else 0
        return (count - lowest) % wrap + lowest

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            if not self._open:
                self._port.open()
                self._check_outputs()
                self._open = True
            yield
        except (PortError, InputError):
            self.close()
            raise

    def _check_outputs(self) -> None:
        # Some protocols learn an address's type only by reading it.
        self._port.read([*self._signals.values(), *(address for _, address in self._outputs.values())])
        for name, (tag, address) in self._outputs.items():
            kind = self._port.number_type(address)
            if kind.kind == "f":
                continue
            least, most = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
            if not all(least <= round((end - tag.offset) / tag.scale) <= most for end in tag.range):
                raise InputError(
                    f"manipulated.{name}: its range does not fit {kind}; change scale or the type"
                )
            if abs(tag.scale) > min(tag.max_step or inf, tag.span):
                raise InputError(
                    f"manipulated.{name}: one count of {kind} is more than it may move; lower scale"
                )


def _to_raw(tag: Tag, kind: np.dtype[Any], value: float, low: float, high: float) -> float:
    """The nearest value that the device can hold and that lies from `low` to `high`."""
    least, most = sorted((end - tag.offset) / tag.scale for end in (low, high))
    exact = min(max((value - tag.offset) / tag.scale, least), most)
    if kind.kind != "f":
        slack = 1e-9  # so that 0.3 / 0.1 counts as 3
        return float(np.clip(round(exact), np.ceil(least - slack), np.floor(most + slack)))
    raw = kind.type(exact)
    if not least <= float(raw) <= most:
        raw = np.nextafter(raw, kind.type(inf if float(raw) < least else -inf))
    return float(raw)
