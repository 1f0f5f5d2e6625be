import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnedge.errors import InputError
from nnedge.io.board import BoardPort
from nnedge.io.board.image import pack_image
from nnedge.io.board.wiring import Kind, channels_of
from tests.firmware.plants import oven


@pytest.mark.parametrize(("address", "pin"), [("analog:A2", 16), (" Analog: p2 ", 2), ("analog:10", 10)])
def test_pins_go_by_the_names_on_the_board(address, pin):
    sensor = channels_of(oven(address=('"analog:0"', f'"{address}"')))[3]
    assert (sensor.kind, sensor.pin) == (Kind.ANALOG, pin)


def test_a_negative_scale_inverts_a_pin():
    heater = channels_of(oven(safe=(10, "10\nscale = -1\noffset = 100")))[0]
    assert (heater.low, heater.high, heater.rest) == (2000, 19000, 18000)


def test_a_host_cannot_share_the_line_with_the_master_of_a_register():
    plant = oven(address=('"analog:0"', '"register"'), deadline=(0.5, "0.5\nstandalone = true"))
    with pytest.raises(InputError, match=r"controlled\.T\.address: the master"):
        BoardPort(plant)


@given(st.floats(1, 40), st.floats(41, 99), st.floats(1, 1e4), st.booleans())
def test_rounding_never_leaves_the_range(low, high, scale, safe_is_low):
    low, high = low * scale, high * scale
    plant = oven(range=([5, 90], [low, high]), safe=(10, f"{low if safe_is_low else high}\nscale = {scale}"))
    heater, tag = channels_of(plant)[0], plant.manipulated["heater"]
    assert heater.low <= heater.rest <= heater.high
    assert -1e-6 <= (heater.value(tag, heater.low) - low) / scale * 200 < 1
    assert -1e-6 <= (high - heater.value(tag, heater.high)) / scale * 200 < 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"safe": (10, '"hold"')}, r'manipulated\.heater\.safe: "hold" needs a PLC'),
        ({"address": ('"pwm:9"', '"holding:0:uint16"')}, r'heater\.address: .* "pwm:PIN" or "relay:PIN"'),
        ({"address": ('"pwm:9"', '"analog:1"')}, "is not valid"),
        ({"address": ('"pwm:9"', None)}, r"heater\.address: missing"),
        ({"address": ('"pwm:9"', '"pwm:D7"')}, "heater.address and manipulated.fan.address use the same pin"),
        ({"address": ('"analog:0"', '"register"')}, "needs board.standalone"),
        ({"range": ([5, 90], [5, 505])}, "heater cannot cover its range.* scale = 5 and offset = 5"),
        ({"scale": (2, 0.5)}, "T cannot cover its setpoint"),
        ({"scale": (2, 1)}, "T could never pass its trip limit of 0 or 150"),
        ({"scale": (2, 1), "trip": ([0, 150], [5, 150])}, "T could never pass its trip limit of 150"),
        ({"scale": (2, "2\noffset = 20"), "trip": ([0, 150], [5, 150])}, "its trip limit of 5:"),
        ({"deadline": (0.5, 0.1)}, "at least 0.15"),
        ({"enable": ('"digital:8"', '"digital:8"\nack = "digital:2"')}, "io.ack is for a PLC"),
        ({"url": ('"board:///dev/null"', '"modbus-tcp://127.0.0.1"')}, "does not name a board"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        pack_image(oven(**changes))
