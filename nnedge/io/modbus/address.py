"""`table:offset:type[:order]`, and the registers that hold such a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from struct import pack, unpack
from typing import Any

import numpy as np

from nnedge.errors import InputError, nearest
from nnedge.io.place import Place

TABLES = ("holding", "input", "coil", "discrete")
BIT_TABLES = ("coil", "discrete")
TYPES = ("int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
ORDERS = ("ABCD", "CDAB", "BADC", "DCBA")
_CODES = dict(zip(TYPES, "hHiIqQfd", strict=True)) | {"bool": "H"}  # for `struct`; a bit fills a cell
_SPELLINGS = dict(zip(("ABCDEFGH", "GHEFCDAB", "BADCFEHG", "HGFEDCBA"), ORDERS, strict=True))


@dataclass(frozen=True)
class Address(Place):
    type: str = "bool"
    order: str = "ABCD"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type)

    @cached_property
    def code(self) -> str:
        return _CODES[self.type]

    @cached_property
    def byte_order(self) -> list[int]:
        """Where each of its bytes lies, from the highest. Each order is its own inverse."""
        words = range(self.size)[:: -1 if self.order in ("CDAB", "DCBA") else 1]
        halves = (1, 0) if self.order in ("BADC", "DCBA") else (0, 1)
        return [2 * word + half for word in words for half in halves]

    def decode(self, cells: Sequence[int]) -> float:
        return float(unpack(f">{self.code}", self._arranged(pack(f">{self.size}H", *cells)))[0])

    def encode(self, value: float) -> Sequence[int]:
        return unpack(f">{self.size}H", self._arranged(pack(f">{self.code}", value)))

    def _arranged(self, data: bytes) -> bytes:
        return data if self.order == "ABCD" else bytes(data[at] for at in self.byte_order)


@lru_cache(maxsize=4096)
def locate(text: str) -> Address:
    table, *fields = (field.strip() for field in text.lower().split(":"))
    if not 1 <= len(fields) <= 3:
        raise InputError("write table:offset:type, as in holding:0:float32 (register 40001) or coil:0")
    if table not in TABLES:
        raise InputError(f"there is no table '{table:.20}'; choose from {', '.join(TABLES)}")
    if not fields[0].isdecimal() or len(fields[0]) > 9:
        raise InputError("the offset is a whole number, counted from 0: register 40001 is holding:0")
    if table in BIT_TABLES:
        if fields[1:] not in ([], ["bool"]):
            raise InputError(f"a bit has no type; write {table}:{fields[0]}")
        address = Address(table, int(fields[0]), 1, table == "coil")
    else:
        kind, order = _type_and_order(*fields[1:])
        address = Address(
            table, int(fields[0]), np.dtype(kind).itemsize // 2, table == "holding", kind, order
        )
    if address.end > 1 << 16:
        raise InputError("it lies past offset 65535, the end of the table; register 400001 is holding:0")
    return address


def _type_and_order(kind: str = "", order: str = "ABCD") -> tuple[str, str]:
    if kind not in TYPES:
        hint = f"did you mean '{nearest(kind, TYPES)}'? " if kind else ""
        raise InputError(f"a register needs a type; {hint}The types are {', '.join(TYPES)}")
    spellings = {"AB": "ABCD", "BA": "BADC"} if kind.endswith("16") else _SPELLINGS
    order = spellings.get(order.upper(), order.upper())
    if order not in ORDERS:
        raise InputError(f"the order is one of {', '.join(ORDERS)}, where A is the highest byte")
    return kind, order


def lookalikes(text: str) -> list[str]:
    """The addresses that people mean when they write this one, likeliest first."""
    place = locate(text)
    if place.area in BIT_TABLES:
        return []
    table, start, kind = place.area, place.start, place.type
    orders = [place.order, *(order for order in ORDERS if order != place.order and place.size > 1)]
    # Manuals count from 1, and put a digit for the table in front.
    starts = [start, start - 1, start + 1, *(start - first for first in (30001, 40001))]
    guesses = [
        (table, at, kind, order) for at in starts for order in orders if 0 <= at <= (1 << 16) - place.size
    ]
    guesses += [(table, start, other, place.order) for other in TYPES if other[-2:] == kind[-2:]]
    guesses.append(("input" if table == "holding" else "holding", start, kind, place.order))
    written = (":".join(map(str, guess)).removesuffix(":ABCD") for guess in guesses)
    return [address for address in written if locate(address) != place]
