import math
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest

from nnedge.config import read_plant
from nnedge.config.file import parse_plant
from nnedge.errors import InputError
from nnedge.history.read import read_recording
from nnedge.io.layout import ports_of
from nnedge.io.port import PortError
from nnedge.sim.catalogue import PROCESSES
from nnedge.sim.files import write_files
from nnedge.sim.plc import Plc

PATIENT = 30.0


@contextmanager
def connected(name):
    with (
        Plc(PROCESSES[name]()) as plc,
        closing(ports_of(parse_plant(f"{plc.plant_toml()}timeout = 30"))["io"]) as port,
    ):
        port.open()
        plc.watchdog = PATIENT
        yield plc, port


def answer(plc, port, move, count, beat=True):
    request = next(key for key in plc.addresses if key.startswith("manipulated") and key.endswith(".address"))
    port.write({plc.addresses[request]: move, plc.addresses["io.ack"]: count})
    if beat:
        port.write({plc.addresses["io.heartbeat"]: plc["io.heartbeat"] + 1})


def test_it_waits_for_the_ack_and_clamps_the_request():
    with connected("rebar") as (plc, port):
        (controller := threading.Timer(0.1, answer, [plc, port, 9000, 1])).start()
        step = plc.step(PATIENT)
        controller.join()  # a port serves one thread at a time
        assert (step.number, step.ours, step.moves.tolist()) == (1, True, [520])
        plc.step(0)
        shown = port.read([plc.addresses[key] for key in ("io.trigger", "manipulated.Qy.readback")])
        assert shown == [2, 520]


@pytest.mark.parametrize("lack", ["heartbeat", "ack", "enable", "number"])
def test_its_own_recipe_makes_the_part_if_anything_is_missing(lack):
    with connected("rebar") as (plc, port):
        answer(plc, port, 500, 7 if lack == "ack" else 1, beat=lack != "heartbeat")
        plc.enable = lack != "enable"
        plc.forced = {"manipulated.Qy.address": math.nan} if lack == "number" else {}
        step = plc.step(0)
        assert not step.ours
        assert step.truth == pytest.approx([620], abs=1)
        assert port.read([plc.addresses["io.enable"]]) == [plc.enable]


def test_its_pid_takes_over_without_a_bump_when_the_heartbeat_stops():
    with connected("exchanger") as (plc, port):
        answer(plc, port, 40, 1)
        assert all(plc.step(0).ours for _ in range(5))
        plc.watchdog = 0
        steps = [plc.step(0) for _ in range(110)]
        assert not any(step.ours for step in steps)
        assert steps[0].moves == pytest.approx([40])
        errors = [abs(step.truth - step.setpoints)[0] for step in steps]
        assert np.mean(errors[-20:]) < max(errors) / 3


def test_enabling_finds_no_old_request():
    with connected("exchanger") as (plc, port):
        answer(plc, port, 3, 1)
        plc.enable = False
        own = plc.step(0)
        plc.enable = True
        assert plc.step(0).moves == pytest.approx(own.moves)


def test_the_alive_counter_stands_still_in_stop():
    with connected("rebar") as (plc, port):
        alive = [plc.addresses["io.alive"]]
        assert port.read(alive) != port.read(alive)
        plc.running = False
        assert port.read(alive) == port.read(alive)
        with pytest.raises(PortError, match="no such address"):
            port.read(["holding:999:int16"])


@pytest.mark.parametrize("name", PROCESSES)
def test_its_files_match_the_plant(name, tmp_path):
    process = PROCESSES[name]()
    with Plc(process, period=0.05) as plc:
        plant_file, history_file = write_files(plc, tmp_path)
    plant = read_plant(plant_file)
    assert list(plant.tags) == list(process.plant.tags)
    assert read_recording(plant, [history_file]).controlled == pytest.approx(process.history().controlled)


@pytest.mark.parametrize("name", ["plant.toml", "history.csv"])
def test_a_file_of_the_user_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with Plc(PROCESSES["rebar"]()) as plc, pytest.raises(InputError, match="--dir"):
        write_files(plc, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_command_keeps_edits_to_its_own_files(tmp_path):
    with Plc(PROCESSES["rebar"](), period=0.001) as plc:
        plant_file, _ = write_files(plc, tmp_path)
    plant_file.write_text(edited := plant_file.read_text().replace("safe = 220", "safe = 200"))
    options = ["--dir", tmp_path, "--port", str(plc.port), "--period", "0.01", "--steps", "3"]
    done = subprocess.run(
        [sys.executable, "-m", "nnedge", "sim", "rebar", *options], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count("by the PLC")) == (0, 3)
    assert plant_file.read_text() == edited
