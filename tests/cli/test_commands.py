import json
import re
import signal
import subprocess
from importlib import metadata

import numpy as np
import pytest

from nnedge.cli.options import assignments
from nnedge.config import read_plant
from nnedge.errors import InputError
from nnedge.history.read import read_recording
from tests.running import NNEDGE, PATIENCE, eventually
from tools.faults.relays import Network

MOVE = "manipulated.Qy.address"


@pytest.mark.parametrize("law", ["predictive", "inverse"])
def test_the_demo_beats_its_rival(law):
    words = [*NNEDGE, "demo", "--law", law, "--steps", "120", "--port", "0"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=2 * PATIENCE)
    ours, rivals = re.search(r"Parts outside 620 ± 1 °C, of 120 +(\d+) +(\d+)", done.stdout).groups()
    assert done.returncode == 0 and not done.stderr and 2 * int(ours) < int(rivals)


def test_train_reports_in_the_tags_units_and_models_are_kept(site):
    assert site.nnedge("run").returncode == 2
    assert re.search(
        r"Ts: RMS error on \d+ held-out rows 0\.1\d* °C", site.nnedge("train", "history.csv").stdout
    )
    trained = json.loads(site.nnedge("train", "history.csv", "--json").stdout)
    assert (
        trained["model"] == 2
        and trained["active"]
        and trained["paths"][-1]["gain"] == pytest.approx(-4.1, abs=0.01)
    )
    listed = json.loads(site.nnedge("models", "--use", "1", "--json").stdout)
    assert listed["active"] == 1 and len(listed["models"]) == 2


def test_shadow_writes_nothing_and_its_samples_can_be_trained_on(site):
    site.train()
    network = Network(site.plc.port)
    site.edit(f":{site.plc.port}?", f":{network.port}?")
    with site.running("shadow"), site.producing():
        eventually(lambda: site.log.count("would be") > 8)
    network.unplug()
    assert {request[7] for request in network.requests} == {1, 3}  # the functions that read
    assert re.search(r"shadow  Ts=6\d\d\S* \(setpoint 620\)  Qy=\S+ \(would be \S+\)  t=", site.log)
    refused = site.nnedge("train", "--recorded")
    assert refused.returncode == 2 and "rows" in refused.stderr


def test_every_stopping_signal_leaves_the_safe_values(site):
    site.train()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        with site.started("run", "--mode", "auto", "--port", "0") as process:
            eventually(lambda: site.plc.step(0.5).ours and site.plc[MOVE] != 220)
            process.send_signal(number)
            assert process.wait(PATIENCE) == 0 and site.plc[MOVE] == 220 and "Traceback" not in site.log


def test_status_and_set(site):
    site.train()
    assert site.nnedge("status").returncode == 1
    with site.running("shadow"), site.producing() as parts:
        assert site.nnedge("set", "--mode", "auto", answer="n\n").returncode == 1
        assert site.nnedge("set", "--setpoint", "Ts=6,5").returncode == 2
        assert "from 0 to 1200" in site.nnedge("set", "--setpoint", "Ts=6200").stderr
        assert "Mode shadow" in site.nnedge("status").stdout
        site.nnedge("set", "--mode", "auto", "--setpoint", "Ts=600", answer="y\n")
        eventually(lambda: parts[-1].truth[0] == pytest.approx(600, abs=1))
        status = json.loads(site.nnedge("set", "--mode", "manual", "--move", "Qy=200", "--json").stdout)
        assert status["mode"] == "manual"
        eventually(lambda: parts[-1].moves[0] == 200)


def test_a_step_test_stays_within_its_bounds_and_gives_a_history_that_trains(site):
    site.edit("safe = 220", "max_step = 30\nsafe = 220")
    start, plan = site.plc[MOVE], ["--bounds", "Qy=140:240", "--steps", "120"]
    assert site.nnedge("steptest", *plan, answer="n\n").returncode == 1
    assert "outside its bounds" in site.nnedge("steptest", "--bounds", "Qy=300:400", "--yes").stderr
    assert site.plc["io.heartbeat"] == 0
    site.plc.process.wear, made = lambda made: None, []
    draw = site.plc.process.draw
    with site.started("steptest", *plan, "--yes") as process:
        assert site.plc.await_controller(PATIENCE)
        while process.poll() is None:
            site.plc.process.disturbances = draw(
                site.plc.process.plant.disturbances, site.plc.process._random
            )
            if (part := site.plc.step(1)).ours:
                made.append(part.moves[0])
    assert process.returncode == 0 and made[0] == start and site.plc[MOVE] == 220
    assert 140 <= min(made) < 160 and 220 < max(made) <= 240 and abs(np.diff(made[:-1])).max() <= 30
    trained = json.loads(site.nnedge("train", "steptest.csv", "--json").stdout)
    assert trained["paths"][-1]["gain"] == pytest.approx(-4.1, abs=0.02)
    assert "exists" in site.nnedge("steptest", *plan, "--yes").stderr


@pytest.mark.parametrize("ending", ["ctrl-c", "trip"])
def test_a_step_test_that_ends_early_goes_safe_and_keeps_its_rows(site, ending):
    site.edit("setpoint = 620", "trip = [100, 1000]\nsetpoint = 620")
    with site.started("steptest", "--bounds", "Qy=140:180", "--yes") as process:
        assert site.plc.await_controller(PATIENCE)
        for _ in range(11):
            site.plc.step(PATIENCE)
        if ending == "trip":
            site.plc.forced["controlled.Ts.address"] = 1100
            site.plc.step(1)
        else:
            process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == (ending == "trip") and site.plc[MOVE] == 220
    assert len(read_recording(read_plant(site.plant_file), [site.folder / "steptest.csv"])) == 10
    if ending == "trip":
        again = ["--bounds", "Qy=300:400", "--yes", "--out", "again.csv"]
        assert "latched" in site.nnedge("steptest", *again).stderr
        assert site.nnedge("set", "--reset").returncode == 0
        assert "latched" not in site.nnedge("steptest", *again).stderr


def test_it_tells_its_version():
    told = subprocess.run([*NNEDGE, "--version"], capture_output=True, text=True, check=True)
    assert told.stdout == f"nnedge {metadata.version('nnedge')}\n"


@pytest.mark.parametrize("command", ["status", "set --mode shadow", "models"])
def test_a_command_in_the_wrong_folder_says_so_and_creates_nothing(command, tmp_path):
    words = [*NNEDGE, *command.split(), "plant.toml"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "plant.toml: No such file" in done.stderr and not any(tmp_path.iterdir())


def test_a_mistyped_value_is_refused_after_a_good_one():
    with pytest.raises(InputError, match="T=1x"):
        assignments("--setpoint", ["T=190", "T=1x"])


def test_control_outlives_whoever_reads_its_output(site):
    site.train()
    words = [*NNEDGE, "run", "plant.toml", "--mode=auto", "--port=0"]
    with subprocess.Popen(words, cwd=site.folder, stdout=subprocess.PIPE) as run, site.producing():
        try:
            run.stdout.readline()
            run.stdout.close()
            first = site.status()["steps"]
            eventually(lambda: site.status()["steps"] > first + 40)
        finally:
            run.terminate()
    assert run.returncode == 0


def test_a_history_in_place_of_the_plant_file_is_recognised(site):
    with pytest.raises(InputError, match="looks like a history"):
        read_plant(site.history_file)
