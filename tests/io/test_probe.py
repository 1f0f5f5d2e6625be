import json
import subprocess
import sys
from contextlib import closing

import pytest

from nnedge.config.file import parse_plant
from nnedge.io.modbus import survey
from nnedge.io.probe import probe
from tests.io import servers

PLANT = """
[process]
kind = "static"
period = 1.0
[controlled.Ts]
range = [0, 1200]
setpoint = 620
unit = "°C"
address = "{reading}"
[manipulated.Qy]
range = [20, 520]
safe = 220
scale = 0.1
address = "{move}"
{more}
[io]
url = "{url}"
timeout = 10.0
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with servers.modbus_tcp(tmp_path_factory.mktemp("rig")) as rig:
        with closing(rig.port()) as port:
            port.open()
            port.write({"holding:0:float32": 620, "holding:10:float32:CDAB": 618.3})
            port.write({"holding:20:int16": 6205, "holding:50:int16": 2200})
        rig.wire.requests.clear()
        yield rig
        assert {request[7] for request in rig.wire.requests} <= {1, 2, 3, 4}


def plant_text(rig, reading):
    return PLANT.format(url=rig.url, reading=reading, move="holding:50:int16", more="")


@pytest.mark.parametrize(
    ("address", "note"),
    [
        ("holding:0:float32:CDAB", "too near 0 to be a measurement; holding:0:float32 would give 620"),
        ("holding:10:float32", "holding:10:float32:CDAB would give 618.3"),
        ("holding:11:float32:DCBA", "holding:10:float32:CDAB would give 618.3"),
        ("holding:0:int32", "holding:0:float32 would give 620"),
        ("holding:40001:float32", "holding:0:float32 would give 620"),
        ("holding:20:int16", "outside its range, 0 to 1200; scale = 0.1 would give 620.5"),
    ],
)
def test_it_says_what_would_have_made_sense(rig, address, note):
    (reading, move), _ = probe(parse_plant(plant_text(rig, address)))
    assert note in reading.note
    assert (move.raw, move.value, move.note) == (2200, 220, None)


def test_an_actuators_enable_is_a_flag_and_not_one_of_its_values(rig):
    more = 'enable = "coil:0"'
    text = PLANT.format(url=rig.url, reading="holding:0:float32", move="holding:50:int16", more=more)
    (*_, flag), _ = probe(parse_plant(text))
    assert (flag.key, flag.value, flag.note) == ("manipulated.Qy.enable", 0, None)


def test_the_command(rig, tmp_path):
    def run(address, *options):
        (tmp_path / "plant.toml").write_text(plant_text(rig, address))
        command = [sys.executable, "-m", "nnedge", "probe", tmp_path / "plant.toml", *options]
        return subprocess.run(command, capture_output=True, text=True)

    shown = run("holding:0:float32")
    assert shown.returncode == 0
    assert "Qy holding:50:int16 2200 220" in " ".join(shown.stdout.split())
    assert "Round trip" in shown.stdout
    failed = run("holding:900:float32", "--json")
    assert (failed.returncode, failed.stderr) == (1, "nnedge: 1 of 2 addresses could not be read\n")
    reading, move = json.loads(failed.stdout)["addresses"]
    assert "no such address" in reading["error"]
    assert move["value"] == 220


def test_it_sends_no_command_to_an_instrument(tmp_path):
    with servers.tclab(tmp_path) as rig:
        text = PLANT.format(url=rig.url, reading="T1", move="Q1 {}", more='readback = "R1"')
        findings, _ = probe(parse_plant(text))
    assert findings[0].value == pytest.approx(21, abs=1)
    assert set(b"".join(rig.wire.requests).split()) == {b"T1", b"R1"}


def test_it_gives_up_on_a_device_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setitem(survey._LADDERS, "settle", (1,))
    more = "\n".join(f'[disturbances.d{n}]\nrange = [0, 1]\naddress = "input:{n}:int16"' for n in range(20))
    with servers.modbus_tcp(tmp_path) as silent:
        silent.wire.flowing.clear()
        text = PLANT.format(url=silent.url, reading="holding:0:float32", move="holding:50:int16", more=more)
        findings, seconds = probe(parse_plant(text.replace("timeout = 10.0", "timeout = 0.1")))
    assert len(silent.wire.requests) <= 4  # the last is the search for quirks
    assert [finding.error.startswith("not tried") for finding in findings] == [False] * 3 + [True] * 19
    assert seconds is None
