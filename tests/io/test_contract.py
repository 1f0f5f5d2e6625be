"""What `Port` promises, checked for every driver against a real server."""

import math
import threading
from contextlib import closing

import pytest

from nnedge.io.port import PortError
from tests.io import servers
from tools.faults.relays import Cable

IMPATIENT = 0.3


@pytest.fixture(scope="module", params=["modbus_tcp", "modbus_rtu", "s7", "opcua", "logix", "tclab"])
def rig(request, tmp_path_factory):
    with getattr(servers, request.param)(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def port(rig, capfd):
    with closing(rig.port()) as port:
        port.open()
        port.write({rig.real[0]: 12.5, rig.other[0]: 87.25, rig.whole[0]: 42})
        yield port
    assert "Traceback" not in capfd.readouterr().err


def persevere(port, address):
    """Read as a caller would: after each failure, close and open again."""
    for _ in range(50):
        try:
            port.open()
            return port.read([address])[0]
        except PortError:
            port.close()
    raise AssertionError("the port never recovered")


def test_values_come_back_in_the_order_asked(rig, port):
    assert port.read([rig.whole[1], rig.real[1], rig.other[1], rig.real[1]]) == [42, 12.5, 87.25, 12.5]
    assert port.read([]) == []
    assert port.number_type(rig.real[0]).kind == "f"
    assert port.number_type(rig.whole[0]).kind == "i"


def test_bits(rig, port):
    for value in (1, 0) if rig.bit else ():
        port.write({rig.bit: value})
        assert port.read([rig.real[1], rig.bit]) == [12.5, value]
        assert port.number_type(rig.bit).kind == "b"


@pytest.mark.parametrize("value", [2**40, -(2**40), 1.5, math.nan, math.inf])
def test_a_value_that_does_not_fit_stops_the_whole_write(rig, port, value):
    with pytest.raises(PortError, match="does not fit"):
        port.write({rig.real[0]: 50, rig.whole[0]: value})
    assert port.read([rig.real[1], rig.whole[1]]) == [12.5, 42]


def test_a_wrong_address_is_an_error(rig, port):
    port.close()
    with closing(rig.port(1.0 if isinstance(rig.wire, Cable) else 10.0)) as port:
        persevere(port, rig.real[1])
        with pytest.raises(PortError):
            port.read([rig.real[1], rig.missing])
        assert persevere(port, rig.real[1]) == 12.5


def test_a_closed_port_refuses_work(rig, port):
    port.close()
    port.close()
    with pytest.raises(PortError):
        port.read([rig.real[1]])
    with pytest.raises(PortError):
        port.write({rig.real[0]: 1})


def test_a_lost_link_is_an_error_until_it_returns(rig, port):
    rig.wire.unplug()
    try:
        with pytest.raises(PortError):
            port.read([rig.real[1]])
        port.close()
        with pytest.raises(PortError):
            port.open()
    finally:
        rig.wire.plug_in()
    port.open()
    assert port.read([rig.real[1]]) == [12.5]


@pytest.mark.parametrize("lateness", [0.15, 0.75])
def test_a_late_reply_is_not_taken_for_the_next(rig, port, lateness):
    port.close()
    with closing(rig.port(IMPATIENT)) as port:
        persevere(port, rig.real[1])
        rig.wire.flowing.clear()
        rig.wire.reset_by_client = False
        try:
            with pytest.raises(PortError):
                port.read([rig.real[1]])
            port.close()
        finally:
            threading.Timer(lateness, rig.wire.flowing.set).start()
        assert persevere(port, rig.other[1]) == 87.25
    # Only a reset stops the system from delivering a request that it still holds.
    assert isinstance(rig.wire, Cable) or rig.wire.reset_by_client


def test_a_broken_or_damaged_reply_gives_no_wrong_value(rig, port):
    if not isinstance(rig.wire, Cable):
        rig.wire.halve = True
        with pytest.raises(PortError):
            port.read([rig.real[1]])
        return
    port.close()
    rig.wire.noise, rig.wire.echoes = 0.15, True
    try:
        with closing(rig.port(0.1)) as port:
            values = [persevere(port, rig.real[1]) for _ in range(12)]
    finally:
        rig.wire.noise, rig.wire.echoes = 0, False
    assert {value for value in values if not math.isnan(value)} == {12.5}


def test_an_echo_is_dropped_and_reported(rig, port):
    assert not port.echoes()
    if isinstance(rig.wire, Cable):
        rig.wire.echoes = True
        try:
            port.write({rig.other[0]: 3.5})
            assert port.read([rig.real[1], rig.other[1]]) == [12.5, 3.5]
        finally:
            rig.wire.echoes = False
        assert port.echoes()
