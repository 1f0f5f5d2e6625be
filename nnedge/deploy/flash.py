"""Sending an image to a board, so that it always holds the old one or the new one."""

from collections.abc import Sequence

from nnedge.errors import Failure, InputError
from nnedge.io.board.image import FORMAT
from nnedge.io.board.registers import ACTIVE_IMAGE, IMAGE_SIZE, STAGED_IMAGE, Facts, Registers
from nnedge.io.board.wiring import UNO_A0, Channel, Kind
from nnedge.records import Progress

_CHUNK = 32  # bytes in one request; an Uno's EEPROM takes 0.11 s for them


def check_fit(facts: Facts, image: bytes, channels: Sequence[Channel], widest_layer: int) -> None:
    if facts.format < FORMAT:
        raise InputError(f"the firmware reads format {facts.format}, not {FORMAT}: upload a newer one")
    if len(image) > facts.slot_size:
        raise InputError(
            f"the image has {len(image)} bytes, and this board holds {facts.slot_size}; "
            + (
                "reduce model.hidden"
                if facts.widest_layer
                else "it is only a bridge, so remove board.standalone"
            )
        )
    if widest_layer and not facts.widest_layer:
        raise InputError("this board is only a bridge, and cannot run a model: remove board.standalone")
    if widest_layer > facts.widest_layer:
        raise InputError(
            f"the network has a layer of {widest_layer} units, and this board has memory for "
            f"{facts.widest_layer}; reduce model.hidden"
        )
    for channel in channels:
        able = {Kind.ANALOG: facts.analog_pins, Kind.PWM: facts.pwm_pins}.get(
            channel.kind, facts.digital_pins
        )
        if channel.kind is not Kind.REGISTER and not able >> channel.pin & 1:
            lettered = facts.analog_pins >> UNO_A0  # as on an Uno
            pins = [
                f"A{n - UNO_A0}" if lettered and n >= UNO_A0 else str(n) for n in range(32) if able >> n & 1
            ]
            raise InputError(
                f"{channel.key} = {channel.address!r}: this board has that on pins {', '.join(pins)}"
            )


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
