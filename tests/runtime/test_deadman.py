"""What a killed loop leaves behind on devices that have no time-out."""

import subprocess
import sys

import numpy as np
import pytest

from nnedge.config import parse_plant
from nnedge.runtime.deadman import Deadman
from tests.io import servers
from tests.io.instruments import Unit, on_tcp
from tests.running import eventually
from tools.faults.kernel_files import KernelFiles

PLANT = """
process = {{ kind = "dynamic", period = 0.2 }}
controlled.y = {{ range = [0, 100], setpoint = 90, address = "{reading}" }}
manipulated.u = {{ range = [0, 100], safe = 0, {output} }}
control = {{ law = "pid", pid.u = {{ gain = 20, integral_time = 1 }} }}
io = {{ url = "{url}"{more} }}
"""


def killed(folder, when, **keys):
    """What is printed by the time that every process has gone."""
    (folder / "plant.toml").write_text(PLANT.format(**keys))
    command = [sys.executable, "-m", "nnedge", "run", "plant.toml", "--mode", "auto", "--port", "0"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as run:
        try:
            eventually(lambda: run.poll() is not None or when())
        finally:
            run.kill()
        return run.stderr.read()


def test_an_instrument_is_left_safe(tmp_path):
    lab = servers.tclab_model()
    with servers.instrument(tmp_path, servers.tclab_firmware(lab)) as wire:
        keys = {"reading": "T1", "output": 'address = "Q1 {}", readback = "R1"', "more": ""}
        said = killed(tmp_path, lambda: lab.Q1() > 0, url=f"serial://{wire.path}", **keys)
        assert "left at their safe values" in said and lab.Q1() == 0


def test_a_relay_on_a_pin_is_left_off(tmp_path, monkeypatch):
    pytest.importorskip("gpiod")
    pi = KernelFiles(tmp_path)
    pi.chip("hwmon", "a", "a", temp1_input=20_000)
    for name, value in pi.gpio(pi.root).items():
        monkeypatch.setenv(name, str(value))
    keys = {"reading": "hwmon:a:temp1", "output": 'address = "gpio:17", on_off = { cycle = 1 }'}
    said = killed(tmp_path, lambda: pi.level(17) == 1, url=pi.url, more=', heartbeat = "gpio:27"', **keys)
    assert "left at their safe values" in said and pi.level(17) == 0


@pytest.mark.parametrize(("device", "left_safe"), [('device = "far", ', True), ("", False)])
def test_a_plc_that_withholds_permission_keeps_only_its_own_outputs(tmp_path, device, left_safe):
    plc, far = Unit([20, 0, 1]), Unit([0, 0])
    with on_tcp(plc) as url, on_tcp(far) as far_url:
        more = ', enable = "holding:2:uint16", heartbeat = "none"'
        text = PLANT.format(
            reading="holding:0:int16", output=f'{device}address = "holding:1:int16"', url=url, more=more
        )
        deadman = Deadman(
            parse_plant(text + f'devices.far = {{ url = "{far_url}", heartbeat = "none" }}' * left_safe)
        )
        deadman.owe(np.zeros(1))
        owner = far if left_safe else plc
        owner.registers[1], plc.registers[2] = 70, 0  # the loop hangs, so someone withdraws the permission
        deadman._shell.communicate()  # the pipe closes, as at a kill
        assert owner.registers[1] == (0 if left_safe else 70)
