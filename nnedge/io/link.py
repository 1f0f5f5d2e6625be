"""The plant in engineering units, whatever devices its tags are on."""

import time
from collections.abc import Mapping
from itertools import accumulate, chain
from math import inf, isnan, nan

import numpy as np

from nnedge.config import Plant, Tag
from nnedge.io import raw
from nnedge.io.device import Device, Move, Order, Scan
from nnedge.io.layout import parts_of, ports_of, table_of
from nnedge.io.polling import Direct, Polling, Threaded
from nnedge.io.relay import Relay
from nnedge.records import Array, Event, Orders, Reading

_NOTHING = Scan(-inf, {})


class _Tags:
    """The four arrays of a `Reading`: where each value comes from, and its scaling."""

    def __init__(self, plant: Plant, devices: Mapping[str, Device]) -> None:
        outputs = {name: tag for device in devices.values() for name, tag in device.outputs.items()}
        groups: list[list[tuple[Tag, str | None]]] = [
            [(tag, tag.address) for tag in plant.controlled.values()],
            [(outputs[name], tag.readback or tag.address) for name, tag in plant.manipulated.items()],
            [(tag, tag.address) for tag in plant.disturbances.values()],
            [(tag, tag.setpoint_address) for tag in plant.controlled.values()],
        ]
        anywhere = next(iter(devices.values()))  # a value with no address reads as NaN
        self._sources = [
            (devices[table_of(tag.device)], address) if address else (anywhere, "")
            for tag, address in chain(*groups)
        ]
        self._scales, self._offsets = np.array([(tag.scale, tag.offset) for tag, _ in chain(*groups)]).T
        self._ends = list(accumulate(map(len, groups[:3])))

    def scaled(self, scans: Mapping[Device, Scan]) -> tuple[Array, Array, Array, Array]:
        values = [scans.get(device, _NOTHING).values.get(address, nan) for device, address in self._sources]
        row = np.array(values) * self._scales + self._offsets
        first, second, third = self._ends
        return row[:first], row[first:second], row[second:third], row[third:]


class Link:
    """A lone device's failure is raised, and the next call is the retry. One of several reads as NaN."""

    def __init__(self, plant: Plant) -> None:
        parts = parts_of(plant)
        devices = {table: Device(parts[table], table, port) for table, port in ports_of(plant).items()}
        self._devices, self._default = list(devices.values()), devices.get("io")
        several = len(devices) > 1
        self._polling: Polling = (
            Threaded(self._devices, plant.process.period) if several else Direct(*self._devices)
        )
        self._outputs = [
            (name, tag, devices[table_of(tag.device)]) for name, tag in plant.manipulated.items()
        ]
        self._ranges = plant.ranges(plant.manipulated.values())
        self._resolution: Array = np.zeros(len(self._outputs))
        self._relays = {
            i: Relay(tag.on_off, min(plant.process.period, 1), time.monotonic(), plant.process.period)
            for i, tag in enumerate(plant.manipulated.values())
            if tag.on_off
        }
        # A minimum time can keep a relay on after the law has turned to its opponent, which must then wait.
        pairs = (way for pair in plant.opposed for way in (pair, pair[::-1]))
        self._opponents = {i: self._relays[other] for i, other in pairs if other in self._relays}
        for i, relay in self._relays.items():
            relay.opponent = self._opponents.get(i)
        self._tags = _Tags(plant, devices)
        self.out: frozenset[str] = frozenset()  # the tags that an operator has taken out of service
        self._stale_after = plant.guards.stale_after
        self._pulses: dict[Device, tuple[float, float]] = {}  # `alive`, and when it changed
        self._stopped: set[Device] = set()  # their `alive` stands still
        self._count: int | None = None  # the trigger's, as last read
        self._driven: set[Device] = set()  # their outputs stand where our moves put them
        self._unattended: set[Device] = set()  # we may not control, and their own program will not

    @property
    def problem(self) -> str | None:
        """Which of several devices cannot be reached, and why."""
        problems = dict.fromkeys(self._stopped, "its program has stopped") | self._polling.problems()
        return "; ".join(f"No link to {device.table}: {why}" for device, why in problems.items()) or None

    @property
    def owes_safe(self) -> bool:
        """Whether one of several devices has yet to take the safe values that it was ordered."""
        return self._polling.owes_safe()

    @property
    def next_switch(self) -> float:
        """When an on/off actuator next needs a scan, on the monotonic clock."""
        return min((relay.next_switch for relay in self._relays.values()), default=inf)

    def read(self) -> Reading:
        scans = self._polling.read()
        self._stopped = {device for device, scan in scans.items() if self._stands_still(device, scan)}
        for device in self._stopped:
            del scans[device]
        advance, unanswered, result_age = self._handshake(scans)
        forbidding = {device for device in self._devices if not _flag(device, scans, "enable")}
        # Without its trigger no step is made, so nothing else would end the moves.
        enabled = not forbidding and (advance is None or self._default in scans)
        # A PLC sees its own permission. Of another device, we may merely have stopped hearing it.
        attended = {
            d for d in forbidding if d.io.is_plc or (d.io.has_gate and _signal(d, scans, "enable") == 0)
        }
        self._unattended = set() if enabled else set(self._devices) - attended
        controlled, positions, disturbances, setpoints = self._tags.scaled(scans)
        held = [
            tag.enable is not None and not abs(scans.get(device, _NOTHING).values.get(tag.enable, nan)) > 0
            for _, tag, device in self._outputs
        ]
        for i, relay in self._relays.items():
            _, tag, _ = self._outputs[i]
            positions[i] = tag.range[0] + tag.span * relay.observe(now := time.monotonic(), positions[i])
            if held[i] or not enabled:
                relay.stop(now)
        if self.out:  # nobody else takes these over, so an on/off one keeps its duty
            held = [flag or name in self.out for flag, (name, _, _) in zip(held, self._outputs, strict=True)]
        if abandoned := self._unattended & self._driven:
            self._send({device: _safe_order(device) for device in abandoned})
        resolution = [0 if tag.on_off else device.resolution(name) for name, tag, device in self._outputs]
        if resolution != self._resolution.tolist():  # a new array tells the guards of a change
            self._resolution = np.array(resolution)
        return Reading(
            controlled,
            positions,
            disturbances,
            setpoints,
            advance,
            unanswered,
            result_age,
            enabled,
            _signal(self._default, scans, "alive"),
            next((device.trips.pop(0) for device in self._devices if device.trips), None),
            running=_flag(self._default, scans, "running"),
            resolution=self._resolution,
            held=np.array(held) if any(held) else None,
            delivered=self._delivered() if self._relays else None,
        )

    def write(self, orders: Orders, *, last: bool = False) -> Array:
        """Returns the moves as the devices hold them, with NaN for those not written.

        The `last` orders ignore the back-off, and raise unless every device takes its moves.
        """
        safe = orders.moves is not None and orders.window is None
        wanted: dict[Device, dict[str, Move]] = {device: {} for device in self._devices}
        if orders.moves is not None:
            lows, highs = orders.window or self._ranges
            for i, (name, _, device) in enumerate(self._outputs):
                # It still obeys its address, so to follow its readback would make it creep.
                if name in self.out and device in self._driven and not safe:
                    continue
                if i not in self._relays and not isnan(move := orders.moves.item(i)):
                    if not safe and i in self._opponents and self._opponents[i].on:
                        move = lows.item(i)
                    wanted[device][name] = Move(move, (lows.item(i), highs.item(i)))
        for i in self._relays:
            name, _, device = self._outputs[i]
            if not isnan(bit := self._switch(i, nan if orders.moves is None else orders.moves.item(i), safe)):
                wanted[device][name] = Move(bit, (0, 1))
        sent = {}
        for device, moves in wanted.items():
            heartbeat = orders.heartbeat and device not in self._unattended
            ack = self._count if orders.ack and "ack" in device.signals else None
            if moves or heartbeat or ack is not None or (safe and device.outputs):
                sent[device] = Order(moves, safe and bool(device.outputs), heartbeat, ack, last)
        held = {device: device.held(sent[device]) for device in self._send(sent)}
        written = np.array([held.get(device, {}).get(name, nan) for name, _, device in self._outputs])
        for i in self._relays:
            written[i] = nan if orders.moves is None else orders.moves[i]
        return written

    def take_events(self) -> list[Event]:
        """What has happened on the link that raised no error."""
        return [device.events.pop(0) for device in self._devices for _ in range(len(device.events))]

    def close(self) -> None:
        self._polling.close()

    def _delivered(self) -> Array:
        shares = [self._relays[i].share if i in self._relays else nan for i in range(len(self._outputs))]
        return np.asarray(self._ranges[0] + np.ptp(self._ranges, axis=0) * shares)

    def _switch(self, i: int, move: float, safe: bool) -> float:
        """The bit that an on/off actuator needs now, or NaN. Its duty stands until the next move."""
        relay, (_, tag, device), now = self._relays[i], self._outputs[i], time.monotonic()
        duty = float(np.clip((move - tag.range[0]) / tag.span, 0, 1))
        if safe:
            relay.stop(now, bit := duty if isnan(duty) else float(round(duty)))
            return bit
        if not isnan(duty):
            relay.duty = duty
            self._driven.add(device)
        return relay.switch(now)

    def _send(self, orders: dict[Device, Order]) -> set[Device]:
        self._driven |= {device for device, order in orders.items() if order.moves and not order.safe}
        taken = self._polling.write(orders) if orders else set()
        self._driven -= {device for device in taken if orders[device].safe}
        return taken

    def _stands_still(self, device: Device, scan: Scan) -> bool:
        """The default device's `alive` is the supervisor's to judge, since it stops the whole plant."""
        if device is self._default or "alive" not in device.signals:
            return False
        count = scan.values[device.signals["alive"]]
        if device not in self._pulses or (count != self._pulses[device][0] and not isnan(count)):
            self._pulses[device] = count, scan.time
        return scan.time - self._pulses[device][1] > self._stale_after

    def _handshake(self, scans: Mapping[Device, Scan]) -> tuple[int | None, bool, int]:
        """`advance`, `unanswered` and `result_age`."""
        device = self._default
        if not device or "trigger" not in device.signals:
            return None, False, 1
        if device not in scans:
            return 0, False, 1
        count, *result_part = scans[device].counts
        modulus, ack = raw.modulus(device.type_of("trigger")), _signal(device, scans, "ack")
        advance, self._count = 0 if self._count is None else (count - self._count) % modulus, count
        unanswered = ack is not None and ack != raw.wrapped(count, device.type_of("ack"))
        if not result_part:
            return advance, unanswered, 1
        modulus = min(modulus, raw.modulus(device.type_of("result_part")))
        return advance, unanswered, (count - result_part[0]) % modulus


def _signal(device: Device | None, scans: Mapping[Device, Scan], key: str) -> float | None:
    if not device or key not in device.signals:
        return None
    return scans.get(device, _NOTHING).values.get(device.signals[key], nan)


def _flag(device: Device | None, scans: Mapping[Device, Scan], key: str) -> bool:
    """True if there is no such signal, and false if it cannot be read."""
    value = _signal(device, scans, key)
    return value is None or abs(value) > 0


def _safe_order(device: Device) -> Order:
    moves = {name: Move(tag.safe, tag.range) for name, tag in device.outputs.items() if tag.safe != "hold"}
    return Order(moves, safe=True)
