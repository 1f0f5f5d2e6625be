"""Several devices in one plant."""

import threading
from contextlib import ExitStack
from math import isnan, nan

import numpy as np
import pytest

from nnedge.errors import InputError
from nnedge.io.layout import board_of, ports_of, require_time_outs
from nnedge.io.port import PortError
from nnedge.records import Orders
from tests.io.instruments import Unit, on_serial, on_tcp
from tests.io.plants import linked, moves, plant, safe, until

FAR = {"address": "holding:1:int16", "device": "far"}
LOAD = {"d": {"address": "holding:0:int16", "device": "far"}}
TCP, RTU = "modbus-tcp://127.0.0.1", "modbus-rtu:///nowhere"


@pytest.fixture
def pair():
    """Two devices, each with a sensor at 0 and an actuator at 1, and a function that links them."""
    with ExitStack() as stack:
        units = Unit([11] + [0] * 9), Unit([22] + [0] * 9)
        urls = [stack.enter_context(on_tcp(unit)) for unit in units]

        def link(io=(), far=()):
            tables = [
                {"url": url, "timeout": 20, **dict(more)} for url, more in zip(urls, (io, far), strict=True)
            ]
            outputs = {"u": "holding:1:int16", "v": FAR}
            link = stack.enter_context(
                linked(tables[0], None, outputs, LOAD, 0.04, devices={"far": tables[1]})
            )
            until(lambda: link.read().disturbances == [22])
            return link

        yield *units, link


def scanning(link, happened):
    return until(lambda: happened(link.read()))


def test_one_address_on_two_devices_is_two_places(pair):
    near, far, link = pair
    link = link()
    assert link.write(moves(3.2, 4.7)).tolist() == [3, 5]
    reading = scanning(link, lambda reading: (near.registers[1], far.registers[1]) == (3, 5) and reading)
    assert (reading.controlled, reading.manipulated.tolist(), link.problem) == ([11], [3, 5], None)
    assert reading.resolution.tolist() == [1, 1]


def test_a_stated_resolution_replaces_that_of_the_address():
    outputs = {"u": {"address": "holding:1:int16", "resolution": 5}, "v": "holding:2:float32"}
    with on_tcp(Unit([11] + [0] * 9)) as url, linked({"url": url, "timeout": 20}, None, outputs) as link:
        assert link.read().resolution.tolist() == [5, 0]


def test_a_stalled_device_ages_its_own_tags_and_gets_no_queue_of_moves(pair):
    near, far, link = pair
    link = link(far={"max_age": 0.3})
    far.gate = threading.Event()
    scanning(link, lambda reading: isnan(reading.disturbances[0]))
    assert "devices.far" in link.problem
    for value in range(1, 20):  # all while the other's one request is unanswered
        near.registers[0] = value
        until(lambda value=value: link.write(moves(value, value))[0] == value)
        scanning(link, lambda reading, value=value: reading.controlled[0] == near.registers[1] == value)
    far.gate.set()
    scanning(link, lambda reading: reading.disturbances == [22])
    assert far.registers[1] == 1


def test_a_pause_of_our_own_makes_no_reading_bad(pair):
    _, far, link = pair
    link = link(far={"max_age": 2})
    far.gate, far.registers[0] = threading.Event(), 23
    polling = link._polling
    with polling._lock:  # as if the process had been stopped for a minute
        polling._read_at -= 60
        for slot in polling._slots.values():
            slot.scan.time -= 60
    threading.Timer(0.1, far.gate.set).start()
    assert link.read().disturbances[0] in (22, 23)


def test_a_dead_device_is_owed_its_safe_values_but_no_old_move(pair):
    near, far, link = pair
    link = link(far={"timeout": 0.2})
    far.dead = True
    scanning(link, lambda reading: isnan(reading.manipulated[1]))
    assert isnan(link.write(moves(50, 50))[1])
    link.write(safe(6, 7))
    scanning(link, lambda _: near.registers[1] == 6)
    assert link.owes_safe
    with pytest.raises(PortError, match=r"^devices\.far: "):
        link.write(safe(6, 7), last=True)
    far.dead = False
    scanning(link, lambda reading: reading.manipulated[1] == 7 and not link.owes_safe and not link.problem)


def test_an_actuator_that_refuses_its_moves_has_no_position(pair):
    _, far, link = pair
    link = link()
    far.function_16 = 4
    link.write(moves(1, 1))
    reading = scanning(link, lambda reading: isnan(reading.manipulated[1]) and reading)
    assert reading.disturbances == [22] and "refused to write" in link.problem


def test_the_ack_waits_for_the_moves_on_every_device(pair):
    near, far, link = pair
    link = link({"trigger": "holding:5:uint16", "ack": "holding:6:uint16"}, {"timeout": 0.3, "max_age": 20})
    near.registers[5] = 1
    scanning(link, lambda reading: reading.unanswered)
    until(lambda: not isnan(link.write(moves(1, 2, ack=True))[1]) and not link.read().unanswered)
    assert (far.registers[1], near.registers[6]) == (2, 1)
    near.registers[5], far.dead = 2, True
    scanning(link, lambda reading: reading.unanswered)
    link.write(moves(3, 4, ack=True))
    scanning(link, lambda _: near.registers[1] == 3)
    assert link.read().unanswered


@pytest.mark.parametrize("cause", ["enable", "death"])
def test_outputs_that_the_plc_cannot_take_over_go_safe_with_its_permission(pair, cause):
    near, far, link = pair
    near.registers[7] = 1
    beat = {"heartbeat": "holding:8:uint16"}
    link = link({"enable": "holding:7:uint16", "timeout": 0.5, **beat}, beat)
    until(lambda: link.write(moves(40, 40)).sum() == 80)
    scanning(link, lambda _: near.registers[1] == far.registers[1] == 40)
    near.registers[7], near.dead = cause != "enable", cause == "death"
    scanning(link, lambda _: far.registers[1] == 0)
    beats = far.registers[8]
    link.write(Orders(heartbeat=True))
    link.write(safe(nan, nan), last=True)
    assert (near.registers[1], far.registers[8]) == (40, beats)


def test_safe_values_that_are_on_their_way_outlast_the_close(pair):
    _, far, link = pair
    link = link()
    far.gate = threading.Event()
    link.read()
    link.write(safe(6, 7))
    threading.Timer(0.05, far.gate.set).start()
    link.close()
    assert far.registers[1] == 7


def test_a_mistake_found_on_one_unit_spares_the_safe_values_of_the_next():
    units = Unit(), Unit()
    with on_tcp(*units, rtu=True) as url:
        outputs = {"u": "holding:1:int16", "v": FAR | {"scale": 1e-3}}
        with linked(url, None, outputs, devices={"far": {"url": f"{url}?unit=2"}}) as link:
            with pytest.raises(InputError, match=r"manipulated\.v: its range does not fit"):
                until(lambda: not link.read())
            with pytest.raises(PortError, match=r"^devices\.far"):
                link.write(safe(6, 7), last=True)
    assert units[0].registers[1] == 6


def test_a_device_whose_program_stands_still_has_bad_tags(pair):
    _, far, link = pair
    link = link(far={"alive": "holding:9:uint16"})
    link._stale_after = 0.05
    assert scanning(link, lambda reading: isnan(reading.disturbances[0]) and reading).controlled == [11]
    far.registers[9] += 1
    link._stale_after = 60
    scanning(link, lambda reading: reading.disturbances == [22])


def test_a_watchdog_on_the_outputs_is_fed_only_while_we_drive(pair):
    _, far, link = pair
    link = link(far={"heartbeat": "outputs"})

    def writes():
        return sum(function == 16 for function, _, _ in far.heard)

    link.write(moves(nan, 9))
    until(lambda: link.read() and link.write(Orders(heartbeat=True)).size and writes() > 5)
    assert far.registers[1] == 9
    link.write(safe(0, 0), last=True)
    before = writes()
    link.write(Orders(heartbeat=True))
    far.registers[0] = 23
    scanning(link, lambda reading: reading.disturbances == [23])
    assert writes() == before


@pytest.mark.parametrize("line", ["serial", "gateway"])
def test_units_share_a_line_and_the_dead_cost_one_time_out_a_round(line, tmp_path):
    log = []
    units = [Unit([n] + [0] * 9) for n in (1, 2, 3)]
    for n, unit in enumerate(units):
        unit.answer = lambda *request, n=n, answer=unit.answer: log.append(n) or answer(*request)
    loads = {name: {"address": "holding:0:int16", "device": name} for name in "bc"}
    with on_serial(tmp_path, *units) if line == "serial" else on_tcp(*units, rtu=True) as url:
        devices = {name: {"url": f"{url}?unit={n}", "timeout": 0.15} for n, name in enumerate("bc", 2)}
        with linked(url, disturbances=loads, period=0.01, devices=devices) as link:
            scanning(link, lambda reading: reading.disturbances.tolist() == [2, 3])
            units[1].dead = units[2].dead = True
            scanning(link, lambda reading: np.isnan(reading.disturbances).all())
            log.clear()
            scanning(link, lambda reading: reading.controlled == [1] and {1, 2} <= set(log) and log[-1] == 0)
            assert log.count(0) >= 2 and log.count(1) + log.count(2) <= 4
            link.write(safe(5), last=True)
            units[1].dead = False
            scanning(link, lambda reading: reading.disturbances[0] == 2)
    assert [unit.registers[1] for unit in units] == [5, 0, 0]
    assert units[0].connections == (line == "gateway")


@pytest.mark.parametrize(
    ("io", "far", "tag", "message"),
    [
        (TCP, {"url": TCP}, FAR, r"manipulated\.u\.address .* overlaps manipulated\.v"),
        (TCP, {"url": f"{TCP}?unti=2"}, FAR, r"^devices\.far\.url: unknown option"),
        (TCP, {"url": RTU, "heartbeat": "input:0:int16"}, FAR, r"^devices\.far\.heartbeat .* only be read"),
        (TCP, {"url": RTU, "trigger": "input:0:int16"}, FAR, r"devices\.far\.trigger: parts are counted in"),
        (TCP, {"url": RTU}, FAR | {"device": "Fra"}, "did you mean 'far'"),
        (RTU, {"url": f"{RTU}?unit=1"}, FAR, "give each its own unit"),
        (RTU, {"url": f"{RTU}?unit=2&baud=9600"}, FAR, "another baud"),
        (RTU, {"url": "serial:///nowhere"}, FAR | {"address": "Q {}", "readback": "R"}, "only Modbus units"),
        (TCP, {"url": "pi://"}, FAR | {"address": "gpio:4", "safe": "hold"}, "nothing takes a pin over"),
    ],
)
def test_mistakes_are_named(io, far, tag, message):
    with pytest.raises(ValueError, match=message):
        ports_of(plant(io, None, {"u": "holding:1:int16", "v": tag}, devices={"far": far}))


@pytest.mark.parametrize("url", [RTU, "mqtt://127.0.0.1", "pi://", "serial:///nowhere"])
def test_an_output_needs_a_device_that_times_out(url):
    def on(**far):
        return plant(TCP, None, {"v": FAR}, devices={"far": {"url": url, **far}})

    with pytest.raises(InputError, match=r'^devices\.far\.heartbeat: .* move v, .* heartbeat = "none"'):
        require_time_outs(on())
    for heartbeat in ("none", "outputs") if url != "pi://" else ("none", "gpio:4"):
        require_time_outs(on(heartbeat=heartbeat))


def test_a_board_can_be_one_of_the_devices():
    tag = {"address": "pwm:9", "device": "uno"}
    mixed = plant(TCP, None, {"v": tag}, devices={"uno": {"url": "board:///nowhere"}})
    require_time_outs(mixed)
    assert list(board_of(mixed, None).tags) == list(board_of(mixed, "uno").tags) == ["v"]
    with pytest.raises(InputError, match="boards in use: uno"):
        board_of(mixed, "mega")
    assert [channel.key for channel in ports_of(mixed)["devices.uno"]._channels] == ["manipulated.v.address"]
