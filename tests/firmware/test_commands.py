"""The commands, from plant.toml to an emulated board's pins."""

import json
import re
import subprocess
import sys

import pytest

from nnedge.config import read_plant
from nnedge.deploy.regulator import stored_regulator
from nnedge.errors import InputError
from nnedge.history.write import write_recording
from nnedge.io.board import require_flashed
from nnedge.io.board.registers import State
from nnedge.sim.lines import Rebar
from tests.firmware.plants import HEATER, connected, sensor_address, sensor_pin
from tests.rigs import ROOT
from tests.running import NNEDGE, eventually
from tools.emulators.standalone import Master, misses, wired

OVEN = """
[process]
kind = "dynamic"
period = 0.05

[controlled.T]
range = [0, 200]
setpoint = 80
address = "{sensor}"
scale = 2

[manipulated.heater]
range = [0, 90]
safe = 10
address = "pwm:{heater}"

[control]
law = "pid"
pid.heater = {{ gain = 0.3, integral_time = 1.0 }}

[io]
url = "{url}"
timeout = 5

[board]
deadline = 1.0
"""


def nnedge(folder, command, *arguments):
    done = subprocess.run(
        [*NNEDGE, command, "plant.toml", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    return done


def write_oven(folder, board, heater=HEATER):
    (folder / "plant.toml").write_text(
        OVEN.format(sensor=sensor_address(board), heater=heater, url=board.url)
    )


def state_of(board):
    with connected(board) as registers:
        return registers.status().state


def test_flash_control_and_kill_the_host(board, tmp_path):
    write_oven(tmp_path, board)
    script = [sys.executable, ROOT / "tools" / "flash_config.py", "plant.toml"]
    assert "verified" in subprocess.check_output(script, cwd=tmp_path, text=True)
    temperature, then, settled = 35.0, board.clock(), 0.0

    def holds_the_setpoint():
        nonlocal temperature, then, settled
        now = board.clock()
        passed, then = min(now - then, 0.2), now
        temperature += (20 + 150 * board.duty(HEATER) - temperature) * passed
        board.set_analog(sensor_pin(board), round(temperature / 200 * 1023))
        settled = settled + passed if abs(temperature - 80) < 3 else 0
        return settled > 0.5

    holds_the_setpoint()
    command = [*NNEDGE, "run", "plant.toml", "--mode", "auto", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as host:
        try:
            eventually(lambda: holds_the_setpoint() and board.duty(HEATER) > 0.25)
        finally:
            host.kill()
    board.wait(1.0 + 0.02)  # and the time of a last frame on the line
    assert board.duty(HEATER) == pytest.approx(0.1)
    assert state_of(board) == State.LATE


def test_a_brief_trip_is_latched_even_if_its_reading_is_out_of_range(microbit, tmp_path):
    write_oven(tmp_path, microbit)
    text = (
        (tmp_path / "plant.toml").read_text().replace("range = [0, 200]", "range = [0, 90]\ntrip = [0, 90]")
    )
    (tmp_path / "plant.toml").write_text(text)
    assert nnedge(tmp_path, "flash").returncode == 0
    microbit.set_analog(0, 300)
    command, log = [*NNEDGE, "run", "plant.toml", "--mode", "auto", "--port", "0"], tmp_path / "log"

    def trips():  # a board judges its limits only while it is driven
        if microbit.duty(HEATER) > 0.12:
            microbit.set_analog(0, 1023)
            microbit.wait(0.06)
            microbit.set_analog(0, 300)
        return "Tripped: the board went to its safe values: T was" in log.read_text()

    with log.open("w") as output, subprocess.Popen(command, cwd=tmp_path, stdout=output) as host:
        try:
            eventually(trips)
            microbit.wait(0.5)
            assert microbit.duty(HEATER) == pytest.approx(0.1)
        finally:
            host.kill()


def test_a_dry_run_and_a_wrong_pin_write_nothing(uno, tmp_path):
    write_oven(tmp_path, uno)
    uno.cut_power_after(1)
    shown = json.loads(nnedge(tmp_path, "flash", "--dry-run", "--json").stdout)
    assert shown["channels"][0]["limits"] == "0 to 90, safe at 10"
    assert "It fits the board's 512" in shown["outcome"]
    write_oven(tmp_path, uno, heater=8)
    refused = nnedge(tmp_path, "flash")
    assert refused.returncode == 2
    assert "pins 3, 5, 6, 9, 10, 11" in refused.stderr
    assert not uno.restart()  # so there was not one write


def test_a_mistyped_state_folder_is_not_made(tmp_path):
    text = OVEN.format(sensor="analog:0", heater=9, url=f"board://{tmp_path}/absent")
    (tmp_path / "plant.toml").write_text(text + "standalone = true\n")
    assert nnedge(tmp_path, "flash", "--state", "typo").stderr == "nnedge: --state typo: No such folder\n"
    assert not (tmp_path / "typo").exists()


def test_a_dry_run_needs_no_board(tmp_path):
    (tmp_path / "plant.toml").write_text(
        OVEN.format(sensor="analog:0", heater=9, url=f"board://{tmp_path}/absent")
    )
    assert "unchecked" in nnedge(tmp_path, "flash", "--dry-run").stdout
    assert nnedge(tmp_path, "flash").returncode == 1


def test_a_trained_model_goes_on_a_microbit_and_not_on_an_uno(microbit, uno, tmp_path):
    plant = wired(Rebar.plant)
    tables = plant.model_dump(exclude_unset=True, mode="json")

    def write_plant(url):
        tables["io"] |= {"url": url, "timeout": 5}
        (tmp_path / "plant.toml").write_text("\n".join(dotted(tables)))

    write_plant(uno.url)
    write_recording(plant, Rebar().history(), tmp_path / "history.csv")
    assert "nnedge train" in nnedge(tmp_path, "flash").stderr
    assert nnedge(tmp_path, "train", "history.csv").returncode == 0
    uno.cut_power_after(1)
    refused = nnedge(tmp_path, "flash")
    assert refused.returncode == 2
    assert re.search(
        r"needs \d+ bytes of storage and \d+ of memory, and this board has 512 and 0", refused.stderr
    )
    assert not uno.restart()  # so there was not one write

    write_plant(microbit.url)
    assert nnedge(tmp_path, "flash").returncode == 0
    with connected(microbit) as registers:
        assert misses(Master(plant, registers), Rebar(), 40).max() < 1

    plant = read_plant(tmp_path / "plant.toml")
    trained = stored_regulator(plant, tmp_path / "plant.state").trained
    require_flashed(plant, trained)
    with pytest.raises(InputError, match=r"another model than the active one.*nnedge flash"):
        require_flashed(plant, trained + 60)


def dotted(tables, prefix=""):
    for key, value in tables.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {json.dumps(value)}"
