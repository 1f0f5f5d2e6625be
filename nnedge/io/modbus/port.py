"""The Modbus `Port`: which requests carry a set of addresses."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from struct import Struct, pack
from typing import Any

import numpy as np
from pymodbus import ModbusPdu
from pymodbus.pdu import data_message as pdu
from pymodbus.pdu import unpack_bitstring

from nnedge.config.io import Io
from nnedge.io import serial_line
from nnedge.io.modbus.address import BIT_TABLES, locate
from nnedge.io.modbus.wires import Request, Rtu, Tcp, Wire
from nnedge.io.place import Place, neighbours
from nnedge.io.port import Port, PortError, Refusal
from nnedge.io.raw import fitted
from nnedge.io.url import Url

__all__ = ["locate", "make"]

WRITABLE = "use a holding register or a coil"
_LONGEST = 123  # registers in one write; a read may have two more
_READS = {
    "coil": pdu.PDUreadCoils,
    "discrete": pdu.PDUreadDiscreteInputs,
    "holding": pdu.PDUreadHoldingRegisters,
    "input": pdu.PDUreadInputRegisters,
}
_WRITES = {"coil": pdu.PDUwriteMultipleCoils, "holding": pdu.PDUwriteMultipleRegisters}
_SINGLE_WRITES = {"coil": pdu.PDUwriteSingleCoil, "holding": pdu.PDUwriteSingleRegister}
_REFUSED = 0x80  # a bit of the reply's function; the exception code follows
_NO_SUCH_FUNCTION = 1
_REFUSALS = {
    _NO_SUCH_FUNCTION: "it does not offer that function",
    2: "it has no such address; offsets count from 0",
    3: "it does not accept that value or length",
    4: "it has a fault",
    6: "it is busy",
    10: "the gateway has no path to that unit",
    11: "the unit behind the gateway did not answer",
}


def make(url: Url, io: Io, addresses: Sequence[str]) -> Port:
    if url.scheme == "modbus-tcp":
        url.allow("unit")
        return ModbusPort(Tcp(*url.host_and_port(502), io.timeout), url.number("unit", 1, 0, 255))
    url.allow("unit", *serial_line.OPTIONS)
    unit = url.number("unit", 1, 1, 247)
    line = serial_line.SerialLine(url, io.timeout, 115200 if io.is_board else 19200)
    registers = (place for place in map(locate, addresses) if place.area not in BIT_TABLES)
    return ModbusPort(Rtu(line, unit, next(registers, Place("holding"))), unit)


class _ReadPlan:
    """The requests that cover some addresses, and how to pick each value out of all their replies."""

    def __init__(self, unit: int, addresses: Sequence[str]) -> None:
        places = [locate(address) for address in addresses]
        self.requests: list[tuple[Place, Request]] = []
        first_cell: dict[Place, int] = {}
        cells = 0
        for run, members in neighbours(places, _LONGEST):
            message = _READS[run.area](True, unit, address=run.start, count=run.size)
            self.requests.append((run, Request(message)))
            first_cell |= {place: cells + place.start - run.start for place in members}
            cells += run.size
        order = [2 * first_cell[place] + at for place in places for at in place.byte_order]
        in_order = order == list(range(2 * cells))
        self._pick: Callable[[bytes], Any] = bytes if in_order else itemgetter(*order)
        self._layout = Struct(">" + "".join(place.code for place in places))

    def values(self, cells: bytes) -> list[float]:
        return list(map(float, self._layout.unpack(bytes(self._pick(cells)))))


class ModbusPort(Port):
    def __init__(self, wire: Wire, unit: int) -> None:
        self._wire = wire
        self._unit = unit
        self._plan = lru_cache(maxsize=16)(partial(_ReadPlan, unit))  # each scan asks for the same addresses

    def open(self) -> None:
        self._wire.open()

    def read(self, addresses: Sequence[str]) -> list[float]:
        if not addresses:
            return []
        plan, cells = self._plan(tuple(addresses)), b""
        for run, request in plan.requests:
            data = self._accepted(self._wire.exchange(request), "read", run)[3:]
            if run.area in BIT_TABLES:
                data = pack(f">{run.size}H", *unpack_bitstring(data)[: run.size])
            cells += data
        return plan.values(cells)

    def write(self, values: Mapping[str, float]) -> None:
        encoded = {}
        for address, value in values.items():
            if not (place := locate(address)).writable:
                raise PortError(f"{address} cannot be written")
            encoded[place] = place.encode(fitted(value, place.dtype, address))
        for run, members in neighbours(encoded, _LONGEST):
            reply = self._send(_WRITES, run, [cell for place in members for cell in encoded[place]])
            unknown = reply[1] & _REFUSED and reply[2] == _NO_SUCH_FUNCTION
            # Small controllers write only one register at a time, which would tear a wider value.
            if unknown and run.size == len(members):
                for place in members:
                    self._accepted(self._send(_SINGLE_WRITES, place, encoded[place]), "write", place)
            else:
                self._accepted(reply, "write", run)

    def _send(self, functions: Mapping[str, type[ModbusPdu]], run: Place, cells: Sequence[int]) -> bytes:
        fields: dict[str, Any] = {"address": run.start, "bits" if run.area == "coil" else "registers": cells}
        return self._wire.exchange(Request(functions[run.area](True, self._unit, **fields)))

    def _accepted(self, reply: bytes, verb: str, run: Place) -> bytes:
        if reply[1] & _REFUSED:
            code = reply[2]
            span = f"{run.area}:{run.start}" + (f" to {run.end - 1}" if run.size > 1 else "")
            reason = f": {_REFUSALS[code]}" if code in _REFUSALS else ""
            raise Refusal(f"{self._wire.name} refused to {verb} {span} (exception {code}){reason}")
        return reply

    def number_type(self, address: str) -> np.dtype[Any]:
        return locate(address).dtype

    def echoes(self) -> bool:
        return self._wire.echoes()

    def close(self) -> None:
        self._wire.close()
