"""logix://: Allen-Bradley ControlLogix, CompactLogix and Micro800, by tag name."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from pylogix import PLC
from pylogix.lgx_comm import Connection
from pylogix.utils import parse_tag_name

from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io import tcp
from nnedge.io.place import Place
from nnedge.io.port import Port, PortError
from nnedge.io.raw import fitted
from nnedge.io.url import Url

_MEMBER = r"[a-z_][\w:]{0,90}(?:\[(?:0|[1-9]\d{0,8})(?:,(?:0|[1-9]\d{0,8})){0,2}\])?"
_TAG = re.compile(rf"({_MEMBER}(?:\.{_MEMBER}){{0,9}})(?:\.([1-5]?\d|6[0-3]))?", re.ASCII | re.IGNORECASE)
_TYPES = dict(enumerate(["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"], start=0xC2))  # CIP's
_HEADER = 24  # bytes of an EtherNet/IP frame; the third and fourth give the length of the rest


def locate(address: str) -> Place:
    if not (match := _TAG.fullmatch(address)):
        raise InputError("write the tag's name, as in Flow, Zone[2].PV, Program:Main.Flow or Flags.3")
    name = match[1].lower().removesuffix("[0]")
    return Place(name, int(match[2]), 1) if match[2] else Place(name, 0, 64)


def make(url: Url, io: Io, addresses: Sequence[str]) -> Port:
    url.allow("slot", "family")
    host, port = url.host_and_port(44818)
    micro800 = url.choice("family", "logix", ("logix", "micro800")) == "micro800"
    return LogixPort(host, port, url.number("slot", 0, 0, 255), micro800, io.timeout)


class _Connection(Connection):  # type: ignore[misc]
    """pylogix's own carries on after a time-out, and spins for ever if the peer closes in mid-frame."""

    def receive_data(self) -> bytes:
        timeout = self.parent.SocketTimeout
        deadline = time.monotonic() + timeout
        data = b""
        while len(data) < _HEADER + int.from_bytes(data[2:4], "little"):
            try:
                data += tcp.receive(self.Socket, deadline)
            except TimeoutError:
                raise PortError(f"no answer within {timeout:g} s") from None
            except OSError as error:  # which pylogix would swallow
                raise PortError(str(error)) from None
        return data


class LogixPort(Port):
    def __init__(self, host: str, port: int, slot: int, micro800: bool, timeout: float) -> None:
        self._name = f"{host}:{port}"
        self._settings = host, slot, timeout, micro800, port
        self._plc: Any = None
        self._types: dict[str, np.dtype[Any]] = {}

    def open(self) -> None:
        self.close()
        self._plc = PLC(*self._settings)  # a new one, since a download may have changed the tags' types
        self._plc.conn.Socket.close()
        self._plc.conn = _Connection(self._plc)
        with self._attempt():
            connected, problem = self._plc.conn.connect()
            if not connected:
                raise PortError(f"cannot connect: {problem}")

    def read(self, addresses: Sequence[str]) -> list[float]:
        with self._attempt():
            for address in addresses:
                if address not in self._types:
                    self._check_bit(address)
            replies = self._plc.Read(list(addresses)) if addresses else []
            return [self._value(address, reply) for address, reply in zip(addresses, replies, strict=True)]

    def write(self, values: Mapping[str, float]) -> None:
        self.read([address for address in values if address not in self._types])
        numbers = {address: fitted(value, self._types[address], address) for address, value in values.items()}
        with self._attempt():
            for address, number in numbers.items():  # one by one, since a Micro800 takes no batch
                if (status := self._plc.Write(address, number).Status) != "Success":
                    raise PortError(f"cannot write {address}: {status}")

    def number_type(self, address: str) -> np.dtype[Any]:
        return self._types[address]

    def close(self) -> None:
        if self._plc:
            with suppress(Exception):
                self._plc.Close()
        self._plc = None

    def _check_bit(self, address: str) -> None:
        """pylogix does not check that the word has such a bit, and then fails without naming the tag."""
        word, _, bit = address.rpartition(".")
        if bit.isdecimal() and (reply := self._plc.Read(word)).Status == "Success":
            bits = 8 * self._plc.CIPTypes[self._type_code(word)][0]
            if type(reply.Value) is not int or int(bit) >= bits:
                raise PortError(f"cannot read {address}: {word} has no bit {bit}")

    def _type_code(self, address: str) -> int:
        return int(self._plc.KnownTags[parse_tag_name(address)[1]][0])

    def _value(self, address: str, reply: Any) -> float:
        if reply.Status != "Success":
            raise PortError(f"cannot read {address}: {reply.Status}")
        code = self._type_code(address)
        if not isinstance(reply.Value, bool) and code not in _TYPES:
            raise PortError(f"{address} is not a number or a bit")
        self._types[address] = np.dtype(bool if isinstance(reply.Value, bool) else _TYPES[code])
        return float(reply.Value)

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        if not self._plc:
            raise PortError(f"{self._name}: not connected")
        try:
            yield
        except Exception as error:  # a malformed reply raises whatever the parser trips on
            tcp.discard_unsent(self._plc.conn.Socket)
            self._plc.conn.Socket.close()  # no polite goodbye, which would wait again
            self._plc = None
            raise PortError(f"{self._name}: {error}") from None
