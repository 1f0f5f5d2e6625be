"""One device, above its `Port`: reconnecting, the handshake, and every write to an actuator."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from math import inf, isfinite, isnan
from typing import Any, NamedTuple

import numpy as np

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.io import raw
from nnedge.io.backoff import Backoff
from nnedge.io.drivers import tag_name
from nnedge.io.layout import addresses_of, io_of
from nnedge.io.port import Port, PortError, Refusal
from nnedge.records import Event

_REREADS = 3
_IDLE = 10.0  # seconds; a PLC may drop a connection that is idle for longer, which is no fault
_LONG_WAIT = 10.0  # seconds; to fail this slowly once more would only hold up the exit
_ECHO = Event("serial-echo", "The serial line echoes our own bytes; they are dropped, and control goes on")
_UNWATCHED = Event(
    "no-time-out", "If the computer dies or the cable is pulled, the outputs stay as they are", "warning"
)


class Move(NamedTuple):
    value: float
    window: tuple[float, float]  # what rounding must stay within


@dataclass(frozen=True, slots=True)
class Order:
    moves: dict[str, Move] = field(default_factory=dict)  # by tag
    safe: bool = False  # the moves are the safe values
    heartbeat: bool = False
    ack: int | None = None
    last: bool = False  # no later one will come, so connect even if it is too soon


@dataclass(slots=True)
class Scan:
    time: float  # when it began
    values: dict[str, float]  # raw, by address
    counts: list[int] = field(default_factory=list)  # the trigger's, then result_part's


class Device:
    """Any call connects if need be and the back-off allows, so the next call is the retry."""

    def __init__(self, part: Plant, table: str, port: Port) -> None:
        self.table, self.io, self.outputs = table, io_of(part), part.manipulated
        self.max_age = self.io.oldest(part.process.period)
        self.signals = self.io.signals | ({"running": part.process.running} if part.process.running else {})
        self._backoff = Backoff()
        self._port, self._addresses = port, addresses_of(part, table)
        self._counters = [self.signals[key] for key in ("trigger", "result_part") if key in self.signals]
        self._written = [str(tag.address) for tag in self.outputs.values()]
        # Some devices go to their safe values unless their outputs keep being written. So these are read
        # in each scan, and written back. An older move would make a device that went safe jump.
        self._renewed = self._written if self.io.renews_outputs else []
        self._standing: dict[str, float] = {}
        sources = [tag.address for tag in part.controlled.values()]
        sources += [tag.readback or tag.address for tag in self.outputs.values()]
        sources += [tag.address for tag in part.disturbances.values()]
        sources += [tag.setpoint_address for tag in part.controlled.values()]
        sources += [tag.enable for tag in self.outputs.values()]
        sources += [self.signals.get(key) for key in ("ack", "enable", "alive", "running")]
        self._scanned = list(dict.fromkeys(filter(None, [*sources, *self._renewed])))
        self._types: dict[str, np.dtype[Any]] = {}  # as last learnt
        self._checked: set[str] = set()  # on this connection
        self._open = self._driven = self._fails_slowly = False
        self._failure = ""
        self._count: int | None = None  # the trigger's, as last read
        self._beats, self._read_at = 0, 0.0
        self._told: set[Event] = set()
        self.events: list[Event] = []  # each is told once in a run; any thread may take them
        self.trips: list[str] = []

    @property
    def line(self) -> object:
        """Equal for devices that must take turns."""
        return self._port.medium() or self

    def read(self) -> Scan:
        last, self._read_at = self._read_at, time.monotonic()
        if self._open and self._read_at - last > _IDLE:
            with suppress(PortError):
                return self._read()
        return self._read()

    def write(self, order: Order) -> None:
        try:
            self._write(order)
        except PortError:
            # One output that is refused must not keep the others from their safe values.
            for name, move in order.moves.items() if order.safe and len(order.moves) > 1 else ():
                # A link that is down ends the attempt here, and does not cost a time-out for each output.
                with self._connected(order.last), suppress(PortError):
                    self._write(Order({name: move}, safe=True, last=order.last))
            raise
        if order.safe:
            self._port.release()

    def raw_values(self, order: Order) -> dict[str, float]:
        """What the order's moves become, by address. Valid once the device has been read."""
        values = {}
        for name, move in order.moves.items():
            tag = self.outputs[name]
            values[str(tag.address)] = raw.of_move(tag, self._types[str(tag.address)], *move)
        return values

    def held(self, order: Order) -> dict[str, float]:
        """The order's moves as the device holds them, by tag; as they are, if it has never been read."""
        if not all(self.outputs[name].address in self._types for name in order.moves):
            return {name: move.value for name, move in order.moves.items()}
        values = zip(order.moves, self.raw_values(order).values(), strict=True)
        return {name: raw.scaled(self.outputs[name], value) for name, value in values}

    def resolution(self, name: str) -> float:
        """An output's smallest step, as stated or else one count; 0 for a float, and while it is unknown."""
        tag = self.outputs[name]
        kind = self._types.get(str(tag.address))
        return tag.resolution or (0.0 if kind is None or kind.kind == "f" else abs(tag.scale))

    def type_of(self, signal: str) -> np.dtype[Any]:
        return self._types[self.signals[signal]]

    def close(self) -> None:
        self._open = False
        self._checked.clear()
        self._standing = {}
        self._port.close()

    def _read(self) -> Scan:
        with self._connected():
            self._learn_types([*self.signals.values(), *self._written])
            start = time.monotonic()
            counts, values = self._read_one_part()
        self._count = counts[0] if counts else None
        self._standing = {address: values[address] for address in self._renewed if not isnan(values[address])}
        if trip := self._port.take_trip():
            self.trips.append(trip)
        if self._port.echoes():
            self._tell(_ECHO)
        for key, address in self._addresses.items() if isnan(sum(values.values())) else ():
            if isnan(values.get(address, 0)) and (doubt := self._port.doubt(address)):
                self._tell(Event("bad-value", f"{tag_name(key) or key}: {doubt}", "warning"))
        return Scan(start, values, counts)

    def _tell(self, event: Event) -> None:
        if event not in self._told and len(self._told) < 10 * len(self._addresses):
            self._told.add(event)
            self.events.append(event)

    def _read_one_part(self) -> tuple[list[int], dict[str, float]]:
        """The counters, and tags that belong to them: a new count is read again after its tags."""
        counts = self._read_counters()
        for _ in range(_REREADS):
            values = dict(zip(self._scanned, self._port.read(self._scanned), strict=True))
            if not counts or counts[0] == self._count:
                return counts, values
            before, counts = counts, self._read_counters()
            if counts == before:
                return counts, values
        raise Refusal("the trigger changes faster than the tags can be read")

    def _read_counters(self) -> list[int]:
        counts = self._port.read(self._counters) if self._counters else []
        if not isfinite(sum(counts)):
            raise Refusal("the trigger's count has bad quality")
        return [int(count) for count in counts]

    def _write(self, order: Order) -> None:
        self._beats += order.heartbeat
        due = {"heartbeat": self._beats if order.heartbeat else None, "ack": order.ack}
        counts = {key: count for key, count in due.items() if count is not None and key in self.signals}
        renewing = order.heartbeat and (self._driven or self.io.is_board)
        if not (order.moves or counts or (renewing and self._standing)):
            return
        with self._connected(order.last):
            self._learn_types([str(self.outputs[name].address) for name in order.moves])
            if order.moves:
                self._driven = not order.safe
                if self._driven and self.io.heartbeat is None and not self.io.is_board:
                    self._tell(_UNWATCHED)
            if outputs := (self._standing if renewing else {}) | self.raw_values(order):
                self._port.write(outputs)
                self._standing |= {at: value for at, value in outputs.items() if at in self._renewed}
            if counts:  # apart, so that no ack overtakes its moves
                self._learn_types([self.signals[key] for key in counts])
                self._port.write(
                    {self.signals[k]: raw.wrapped(n, self.type_of(k)) for k, n in counts.items()}
                )

    @contextmanager
    def _connected(self, last: bool = False) -> Iterator[None]:
        if not (self._open or self._backoff.due or (last and not self._fails_slowly)):
            raise PortError(self._failure)
        start = time.monotonic()
        try:
            if not self._open:
                self._port.open()
                self._open = True
            yield
        except PortError as error:
            if self._open and isinstance(error, Refusal):
                self._checked.clear()  # a download may have changed the types
            else:
                self.close()
                self._backoff.failed()
                self._failure, self._fails_slowly = str(error), time.monotonic() - start > _LONG_WAIT
            raise
        except InputError:
            self.close()
            raise
        self._backoff.worked()

    def _learn_types(self, addresses: list[str]) -> None:
        if not (unknown := [address for address in addresses if address not in self._checked]):
            return
        self._port.read(unknown)  # some protocols learn an address's type only by reading it
        self._types |= {address: self._port.number_type(address) for address in unknown}
        safe = {}
        for name, tag in self.outputs.items():
            if tag.address in unknown:
                self._check_output(name, kind := self._types[tag.address])
                if tag.safe != "hold":
                    safe[tag.address] = raw.of_move(tag, kind, tag.safe, tag.range)
        self._port.entrust(safe)
        self._checked.update(unknown)

    def _check_output(self, name: str, kind: np.dtype[Any]) -> None:
        tag, (least, most) = self.outputs[name], raw.limits(kind)
        if kind.kind == "f":
            return
        if not all(least <= round(raw.unscaled(tag, end)) <= most for end in tag.range):
            raise InputError(f"manipulated.{name}: its range does not fit {kind}; change scale or type")
        if abs(tag.scale) > min(tag.max_step or inf, tag.span):
            raise InputError(f"manipulated.{name}: one count of {kind} is too big a move; lower scale")
