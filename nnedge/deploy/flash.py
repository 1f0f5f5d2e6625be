"""Sending an image to a board, so that it always holds the old one or the new one."""

from collections.abc import Sequence
from contextlib import closing

from nnedge.config import Manipulated, Plant
from nnedge.errors import Failure, InputError
from nnedge.io.board.image import PREFIX
from nnedge.io.board.registers import ACTIVE_IMAGE, CHANNELS, IMAGE_SIZE, STAGED_IMAGE, Facts, Registers
from nnedge.io.board.wiring import NO_READING, UNO_A0, Channel, Kind, channels_of
from nnedge.io.drivers import make_port, tag_name
from nnedge.io.layout import io_of
from nnedge.io.port import PortError
from nnedge.records import Progress

_DRY = "Dry run: nothing was written."
_UNO_ANALOG = 0b111111 << UNO_A0
_CHUNK = 32  # bytes in one request; an Uno's EEPROM takes 0.11 s for them


def check_fit(facts: Facts, image: bytes, channels: Sequence[Channel], memory: int) -> None:
    """`memory` is the RAM that the image's model needs."""
    if facts.format < (needed := PREFIX.unpack_from(image)[1]):
        raise InputError(f"the firmware reads format {facts.format}, not {needed}: upload a newer one")
    if len(image) > facts.slot_size or memory > facts.model_memory:
        smaller = "Use fewer tags or, on a static process, reduce model.hidden"
        advice = smaller if facts.model_memory else "It is only a bridge: remove standalone"
        raise InputError(
            f"the image does not fit: it needs {len(image)} bytes of storage and {memory} of memory, "
            f"and this board has {facts.slot_size} and {facts.model_memory}. {advice}"
        )
    special = {Kind.ANALOG: facts.analog_pins, Kind.PWM: facts.pwm_pins}
    for channel in channels:
        mask = special.get(channel.kind, facts.digital_pins)
        names = {pin: _pin_name(facts, pin) for pin in range(mask.bit_length()) if mask >> pin & 1}
        lettered = "a" in channel.address.lower().partition(":")[2]
        # Only on an Uno are A0 and 14 the same pin.
        either = facts.analog_pins == _UNO_ANALOG and not lettered
        named = channel.pin in names and (either or names[channel.pin].startswith("A") == lettered)
        if channel.kind is not Kind.REGISTER and not named:
            pins = ", ".join(names.values())
            raise InputError(f"{channel.key} = {channel.address!r}: this board has that on pins {pins}")


def _pin_name(facts: Facts, pin: int) -> str:
    lettered = facts.analog_pins >> UNO_A0 & facts.analog_pins >> pin & 1
    return f"A{pin - UNO_A0}" if lettered else str(pin)


def holds(board: Registers, image: bytes) -> bool:
    return board.facts().image_size == len(image) and board.read_bytes(ACTIVE_IMAGE, len(image)) == image


def flash(board: Registers, image: bytes, progress: Progress) -> None:
    for offset in range(0, len(image), _CHUNK):
        board.write_bytes(STAGED_IMAGE + offset // 2, image[offset : offset + _CHUNK])
        progress(offset / len(image))
    if board.read_bytes(STAGED_IMAGE, len(image)) != image:
        raise Failure(
            "the image read back wrong, so the board keeps its old one; its storage may be worn out"
        )
    board.write(IMAGE_SIZE, [len(image)])
    if not holds(board, image):
        raise Failure("the board did not start the new image; flash it again")


def deliver(plant: Plant, image: bytes, memory: int, dry_run: bool, progress: Progress) -> str:
    """Check the image against the board, and flash it. Returns what happened, in plain words."""
    with closing(make_port(io_of(plant), {})) as modbus:
        try:
            modbus.open()
        except PortError as error:
            if dry_run:
                return f"{_DRY} Its size and pins are unchecked, for want of a board ({error})."
            raise
        board = Registers(modbus)
        facts = board.facts()
        check_fit(facts, image, channels_of(plant), memory)
        if dry_run:
            other = "another" if facts.image_size else "none yet"
            held = "this image already" if holds(board, image) else other
            return f"{_DRY} It fits the board's {facts.slot_size}; the board holds {held}."
        flash(board, image, progress)
    return "Flashed, read back and verified."


def channel_rows(plant: Plant) -> list[dict[str, str | int]]:
    """What the board will enforce, in engineering units, after rounding to its counts."""
    return [
        {
            "tag": channel.key.removesuffix(".address"),
            "address": channel.address,
            "register": register,
            "limits": _limits(plant, channel),
        }
        for register, channel in enumerate(channels_of(plant), CHANNELS)
    ]


def _limits(plant: Plant, channel: Channel) -> str:
    if (channel.low, channel.high) == (0, NO_READING):
        return ""
    tag = plant.tags[tag_name(channel.key)]
    low, high = sorted(channel.value(tag, min(end, channel.top)) for end in (channel.low, channel.high))
    if isinstance(tag, Manipulated):
        return f"{low:g} to {high:g}, safe at {channel.value(tag, channel.rest):g}"
    return f"trips outside {low:g} to {high:g}"
