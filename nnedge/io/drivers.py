"""From a device's url to a `Port`.

A driver is a module with `locate(address) -> Place` and `make(url, io, usage) -> Port`. If some
of its addresses are read-only, its `WRITABLE` tells users which are not. It sets `NEEDS_READBACK` if
an output that cannot be read must have a readback.
"""

import logging
from collections.abc import Mapping
from importlib import import_module
from itertools import product
from types import ModuleType

from nnedge.config.io import Io
from nnedge.errors import InputError, nearest
from nnedge.io.place import Place
from nnedge.io.port import Port
from nnedge.io.settings import blaming_table
from nnedge.io.url import Url
from nnedge.io.usage import Usage, is_written, readback_key

# scheme → module, the library under it, and the extra that installs the library
_DRIVERS = {
    "modbus-tcp": ("modbus.port", "pymodbus", None),
    "modbus-rtu": ("modbus.port", "pymodbus", None),
    "modbus-rtu-tcp": ("modbus.port", "pymodbus", None),
    "board": ("modbus.port", "pymodbus", None),
    "s7": ("s7", "snap7", "s7"),
    "opc.tcp": ("opcua", "asyncua", "opcua"),
    "logix": ("logix", "pylogix", "logix"),
    "serial": ("text", "serial", None),
    "mqtt": ("mqtt", "paho", None),
    "mqtts": ("mqtt", "paho", None),
    "pi": ("pi.port", "gpiod", None),
}


def make_port(io: Io, usage: Usage | Mapping[str, str], table: str = "io") -> Port:
    """Check the URL and the addresses, given by their keys in plant.toml. Opens nothing."""
    usage = usage if isinstance(usage, Usage) else Usage(usage)
    check_addresses(io, usage.addresses, table)
    with blaming_table(table):
        port: Port = _load(io.scheme).make(Url(io), io, usage)
    return port


def check_addresses(io: Io, addresses: Mapping[str, str], table: str) -> None:
    with blaming_table(table):
        driver = _load(Url(io).scheme)
    places = {key: _locate(driver, key, addresses) for key in addresses}
    for ours, other in product(filter(is_written, places), places):
        own_readback = other == readback_key(ours) and places[ours] == places[other]
        if other != ours and places[ours].overlaps(places[other]) and not own_readback:
            raise InputError(
                f"{ours} = {addresses[ours]!r} overlaps {other} = {addresses[other]!r}, "
                "so writing the one would change the other; move one of them"
            )


def tag_name(key: str) -> str:
    """The name in a key such as "manipulated.Qy.readback". It may hold dots; a signal has none."""
    return "" if key.startswith("devices.") else key.partition(".")[2].rpartition(".")[0]


def _locate(driver: ModuleType, key: str, addresses: Mapping[str, str]) -> Place:
    try:
        place: Place = driver.locate(addresses[key])
        if is_written(key) and not place.writable:
            raise InputError(f"nnedge writes this, but it can only be read; {driver.WRITABLE}")
        if not place.readable and not is_written(key):
            raise InputError("nnedge reads this, but it is a command; write what to read, with no {}")
        needs_readback = not place.readable and getattr(driver, "NEEDS_READBACK", False)
        if needs_readback and key.endswith(".address") and readback_key(key) not in addresses:
            raise InputError('a command cannot be read, so add a question, such as readback = "R1"')
    except InputError as error:
        raise InputError(f"{key} = {addresses[key]!r:.80}: {error}") from None
    return place


def _load(scheme: str) -> ModuleType:
    if scheme not in _DRIVERS:
        hint = f"did you mean {nearest(scheme, _DRIVERS)}://? " if scheme[:1].isalpha() else ""
        raise InputError(f"unknown protocol; {hint}It starts with one of {'://, '.join(_DRIVERS)}://")
    module, library, extra = _DRIVERS[scheme]
    # Each fault reaches the user once, as a PortError. The libraries would log it again, with tracebacks.
    logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    try:
        return import_module(f"nnedge.io.{module}")
    except ModuleNotFoundError:
        if not extra:
            raise
        raise InputError(
            f"{scheme}:// needs an extra; install it with: pip install 'nnedge[{extra}]'"
        ) from None
