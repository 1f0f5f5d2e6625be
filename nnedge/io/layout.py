"""Which device holds which address, and the ports to reach them by."""

from collections import defaultdict

from nnedge.config import Plant
from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io.board import BoardPort
from nnedge.io.drivers import check_addresses, make_port
from nnedge.io.media import Medium
from nnedge.io.port import Port
from nnedge.io.usage import Usage

_NOT_ALONE = "board.standalone: a board that controls by itself needs every tag on it"
_WATCHDOGS = {
    "pi": 'name a pin for a hardware watchdog, such as "gpio:27"',
    "plc": 'add one for the PLC to watch, such as "holding:21:uint16"',
    "other": 'if it times out unless its outputs keep being written, write heartbeat = "outputs"',
}


def io_of(plant: Plant) -> Io:
    if plant.io is None:
        raise InputError('io: missing; add [io] with url = "modbus-tcp://HOST:502?unit=1"')
    return plant.io


def table_of(device: str | None) -> str:
    return "io" if device is None else f"devices.{device}"


def parts_of(plant: Plant) -> dict[str, Plant]:
    """Each device in use, by its table, as a plant of just its own tags."""
    io_of(plant)
    parts = {table_of(device): _as_bits(plant.on(device)) for device in (None, *plant.devices)}
    return {table: part for table, part in parts.items() if addresses_of(part, table)}


def _as_bits(part: Plant) -> Plant:
    """To its device, an on/off actuator is a plain bit."""
    outputs = dict(part.manipulated)
    for name, tag in outputs.items():
        if not tag.on_off:
            continue
        pin = {"board": "digital", "pi": "gpio"}.get(io_of(part).scheme, "")
        if not (tag.address or pin).strip().lower().startswith(pin):
            raise InputError(f'manipulated.{name}.address: on_off switches a bit, so write "{pin}:PIN"')
        if part.board.standalone:
            raise InputError(f'manipulated.{name}.on_off: a standalone board has "relay:PIN" for that')
        safe = tag.safe if tag.safe == "hold" else float(tag.safe == tag.range[1])
        bit = {"range": (0.0, 1.0), "safe": safe, "scale": 1.0, "offset": 0.0, "max_step": None, "unit": ""}
        outputs[name] = tag.model_copy(update=bit)
    return part.model_copy(update={"manipulated": outputs})


def addresses_of(part: Plant, table: str = "io") -> dict[str, str]:
    """Every address of one device, by its key."""
    found = {}
    for name, tag in part.tags.items():
        if tag.address is None:
            raise InputError(f'{part.table_of(name)}.address: missing; add one, such as "holding:0:float32"')
        for key in ("address", "readback", "setpoint_address", "enable"):
            found[f"{part.table_of(name)}.{key}"] = getattr(tag, key, None)
    found |= {f"{table}.{key}": address for key, address in io_of(part).signals.items()}
    found["process.running"] = part.process.running
    return {key: address for key, address in found.items() if address is not None}


def ports_of(plant: Plant) -> dict[str, Port]:
    """By table. Checks every URL and address, and opens nothing."""
    parts, ports = parts_of(plant), dict[str, Port]()
    media: dict[str, Medium] = {}
    by_url: dict[str, dict[str, str]] = defaultdict(dict)
    for table, part in parts.items():
        io, addresses = io_of(part), addresses_of(part, table)
        if io.is_board:
            if plant.board.standalone and len(parts) > 1:
                raise InputError(_NOT_ALONE)
            ports[table] = BoardPort(part)
            continue
        for name, tag in part.manipulated.items():
            if io.scheme == "pi" and tag.safe == "hold":
                raise InputError(f"manipulated.{name}.safe: nothing takes a pin over; give the safe value")
        ports[table] = make_port(io, Usage(addresses, plant.process.period, media), table)
        by_url[io.url] |= addresses
        if by_url[io.url] != addresses:  # two names for one device
            check_addresses(io, by_url[io.url], table)
    return ports


def board_of(plant: Plant, device: str | None) -> Plant:
    """The part of the plant that one board holds. `device` is needed only to choose among several."""
    parts = parts_of(plant)
    boards = {table.removeprefix("devices."): part for table, part in parts.items() if io_of(part).is_board}
    if plant.board.standalone and len(parts) > 1:
        raise InputError(_NOT_ALONE)
    if device is None and len(boards) < 2:
        return next(iter(boards.values()), plant)
    if device not in boards:
        raise InputError(f"--device: name one of the boards in use: {', '.join(boards) or 'there is none'}")
    return boards[device]


def require_time_outs(plant: Plant) -> None:
    """Refuse a plant with an output that would stay where it is if nnedge died."""
    for table, part in parts_of(plant).items():
        io = io_of(part)
        lone_instrument = io.scheme == "serial" and table == "io" and not plant.devices  # gets a warning
        if part.manipulated and io.heartbeat is None and not (io.is_board or lone_instrument):
            advice = _WATCHDOGS["plc" if io.is_plc else "pi" if io.scheme == "pi" else "other"]
            raise InputError(
                f"{table}.heartbeat: needed before nnedge may move {', '.join(part.manipulated)}, which "
                f'would stay as it is if nnedge died; {advice}, or write heartbeat = "none" to go without'
            )
