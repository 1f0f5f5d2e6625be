"""What a killed loop leaves behind on devices that have no time-out."""

import subprocess
import sys

import pytest

from tests.io import servers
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
