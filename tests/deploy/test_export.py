import ctypes
import subprocess
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from nnedge.config import Plant, read_plant
from nnedge.control.build import build_engine
from nnedge.deploy.regulator import Regulator, regulator_of
from nnedge.deploy.to_c import write_c
from nnedge.deploy.to_onnx import write_onnx
from nnedge.history.read import read_recording
from nnedge.kernel import lib
from nnedge.networks.mlp import MLP
from nnedge.networks.network import Scaling
from nnedge.records import Situation
from nnedge.sim.lines import Rebar
from nnedge.sim.loops import Exchanger
from nnedge.store import Models, Store
from tests.rigs import need
from tests.running import eventually
from tools.emulators.standalone import wired

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2"]
SHAPES = {
    "paper": {"layers": [6, 12, 12, 1]},
    "linear": {"layers": [3, 2]},
    "linear path": {"layers": [5, 7, 3, 2], "activation": ["tanh", "relu"], "linear_path": True},
}


def example(shape, fixed):
    network = MLP(**SHAPES[shape], seed=1)
    network.weights = np.random.default_rng(0).normal(0, 0.5, network.weights.shape)
    inputs, outputs = np.arange(1, network.inputs + 1), np.arange(1, network.outputs + 1)
    network.scaling = Scaling(100.1 * inputs, 3.0 * inputs), Scaling(-50.0 * outputs, 7.0 * outputs)
    names = [f'T*/ #error "{n}" ??/ Φ\\' for n in inputs], [f"/*{n}" for n in outputs]
    return Regulator(network.quantize() if fixed else network, *names)


def rows_for(network, reach=1.0):
    spread = np.random.default_rng(2).uniform(-reach, reach, (200, network.inputs))
    return network.scaling[0].from_network(spread).astype(np.float32)


def library(folder):
    subprocess.run(
        ["cc", *STRICT, "-shared", "-fPIC", *folder.glob("*.c"), "-o", folder / "lib.so"], check=True
    )
    return ctypes.CDLL(str(folder / "lib.so"))


def through(function, rows, width, dtype=np.float32, first=()):
    answers = np.zeros((len(rows), width), dtype)
    for row, answer in zip(rows, answers, strict=True):
        function(*first, row.ctypes, answer.ctypes)
    return answers


def assert_matches(answers, network, rows, share):
    misses = (answers - network.predict(rows.astype(float))) / network.scaling[1].scale
    assert np.abs(misses).max() < share


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_c_and_onnx_match_predict(tmp_path, shape, fixed):
    regulator = example(shape, fixed)
    network, rows = regulator.network, rows_for(regulator.network)
    write_c(regulator, tmp_path)
    built = library(tmp_path)
    spoilt = rows[:1].copy()
    spoilt[0, -1] = np.nan
    assert np.isnan(through(built.nnedge_model_predict, spoilt, network.outputs)).all()
    assert built.main() == 0
    assert_matches(
        through(built.nnedge_model_predict, rows, network.outputs), network, rows, 2e-3 if fixed else 1e-5
    )
    if fixed:
        words = network.encode(rows_for(network, reach=50))
        answers = through(built.nnedge_model_predict_words, words, network.outputs, np.int16)
        assert (answers == network.predict_words(words)).all()

    write_onnx(regulator, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_matches(session.run(None, {"inputs": rows})[0], network, rows, 2e-3 if fixed else 1e-5)


def test_fixed_point_saturates_alike_everywhere(tmp_path):
    regulator = example("paper", fixed=True)
    network, rows = regulator.network, rows_for(regulator.network, reach=1e6)
    write_c(regulator, tmp_path)
    write_onnx(regulator, tmp_path / "model.onnx")
    assert_matches(through(library(tmp_path).nnedge_model_predict, rows, 1), network, rows, 1e-5)
    assert_matches(
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"inputs": rows})[0],
        network,
        rows,
        2e-3,
    )


@pytest.mark.parametrize("fixed", [False, True])
def test_the_self_test_notices_a_changed_model(tmp_path, fixed):
    write_c(example("paper", fixed), tmp_path)
    source = tmp_path / "nnedge_model.c"
    source.write_text(source.read_text().replace("-5.00000000e+01f", "-5.00100000e+01f"))
    assert library(tmp_path).main() == 16


def assert_freestanding(folder):
    need("cortex-m")
    need("avr")
    for tools, machine in (("", []), ("arm-none-eabi-", ["-mcpu=cortex-m0"]), ("avr-", ["-mmcu=atmega328p"])):
        own = subprocess.check_output([f"{tools}gcc", "-print-file-name=include"], text=True).strip()
        flags = [*STRICT, *machine, "-ffreestanding", "-nostdinc", "-isystem", own, "-nostdlib", "-r"]
        subprocess.run([f"{tools}gcc", *flags, *folder.glob("*.c"), "-o", folder / "all.o"], check=True)
        needed = subprocess.check_output([f"{tools}nm", "-u", folder / "all.o"], text=True).split()[1::2]
        # On small processors, names with two underscores are the compiler's own arithmetic.
        assert {name for name in needed if not (tools and name.startswith("__"))} <= {
            "memcpy",
            "memset",
            "memmove",
        }


@pytest.mark.parametrize("fixed", [False, True])
def test_it_needs_no_c_library(tmp_path, fixed):
    write_c(example("linear path", fixed), tmp_path)
    assert_freestanding(tmp_path)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_static_law_keeps_range_and_max_step(tmp_path, fixed):
    tables = Rebar.plant.model_dump(exclude_unset=True)
    tables["manipulated"]["Qy"] |= {"range": [-55, -45], "safe": -54, "max_step": 1}
    plant = Plant.model_validate(tables | {"control": {"law": "inverse"}})
    network = example("paper", fixed).network
    regulator, rows = regulator_of(plant, SimpleNamespace(regulator_network=network)), rows_for(network)
    write_c(regulator, tmp_path)
    write_onnx(regulator, tmp_path / "model.onnx")
    built, bare = library(tmp_path), network.predict(rows.astype(float))
    assert built.main() == 0 and not ((bare > -56) & (bare < -44)).all()
    in_onnx = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"inputs": rows})[0]
    for answers in (through(built.nnedge_model_predict, rows, 1), in_onnx):
        assert answers == pytest.approx(bare.clip(-55, -45), abs=0.02)
    moves, last = np.full(1, np.nan, np.float32), -54
    rows[::5, 0] = np.nan
    for row, wanted in zip(rows, bare.clip(-55, -45)[:, 0], strict=True):
        built.nnedge_model_move(row.ctypes, moves.ctypes)
        last = last if np.isnan(row[0]) else np.clip(wanted, last - 1, last + 1)
        assert moves[0] == pytest.approx(last, abs=0.02)
    assert_freestanding(tmp_path)


def test_a_dynamic_law_in_c_gives_the_engine_s_moves(tmp_path):
    process = Exchanger()
    plant = wired(process.plant)
    engine = build_engine(plant)
    engine.fit(process.history(1200), lambda done: None)
    write_c(regulator_of(plant, engine), tmp_path)
    built, state, moves = library(tmp_path), ctypes.create_string_buffer(4096), np.array([60.0])
    for number in range(150):
        tags = process.controlled, moves, process.disturbances, process.setpoints
        row = np.concatenate(tags).astype(np.float32)
        if not number:
            built.nnedge_model_start(state, row.ctypes)
        ours = through(built.nnedge_model_step, [row], 1, first=[state])[0].astype(float)
        decision = engine.decide(Situation(number, tags[0], tags[2], moves, tags[3]))
        refilled = number >= engine.inverse_params[lib.NN_INVERSE_REFILL]
        assert decision.fallback or not refilled or ours == pytest.approx(decision.moves, abs=0.05)
        process.advance(moves := ours)
    assert abs(moves - 60) > 1
    row[0] = np.nan
    steady = through(built.nnedge_model_step, [row], 1, first=[state])[0]
    row[1] = np.inf
    assert through(built.nnedge_model_step, [row], 1, first=[state])[0] == steady
    for spoilt in range(4):  # a plant at rest stays so after a start on a bad reading
        rest = np.concatenate([tags[3], [60], tags[2], tags[3]]).astype(np.float32)
        bad = np.where(np.arange(len(rest)) == spoilt, np.nan, rest).astype(np.float32)
        built.nnedge_model_start(state, bad.ctypes)
        first = through(built.nnedge_model_step, [bad], 1, first=[state])[0]
        assert first == (plant.manipulated["valve"].safe if spoilt == 1 else 60)
        assert through(built.nnedge_model_step, [rest] * 60, 1, first=[state]) == pytest.approx(60, abs=1)
    assert built.main() == 0
    assert_freestanding(tmp_path)


@pytest.mark.parametrize("form", ["c", "csv"])
def test_a_mistyped_state_folder_is_not_made(site, form):
    refused = site.nnedge("export", "--format", form, "--out", "out", "--state", "typo")
    assert "--state typo: No such folder" in refused.stderr and not (site.folder / "typo").exists()


def test_the_command(site):
    assert "nnedge train" in site.nnedge("export", "--format", "c", "--out", "model").stderr
    site.train()
    assert "no samples" in site.nnedge("export", "--format", "csv", "--out", "samples.csv").stderr
    with site.running(), site.producing() as parts:
        eventually(lambda: len(parts) > 25)
    for form, out in (("c", "model"), ("onnx", "new/model.onnx"), ("csv", "samples.csv")):
        assert site.nnedge("export", "--format", form, "--out", out).returncode == 0
    history = site.history_file.read_bytes()
    for form in ("c", "onnx", "csv"):
        assert site.nnedge("export", "--format", form, "--out", "history.csv").returncode == 2
    assert site.history_file.read_bytes() == history

    plant = read_plant(site.plant_file)
    samples = read_recording(plant, [site.folder / "samples.csv"])
    rows = np.hstack([samples.disturbances, samples.manipulated]).astype(np.float32)
    with Store(site.state) as store:
        network = Models(store, plant).load().engine.regulator_network
    in_c = through(library(site.folder / "model").nnedge_model_predict, rows, 1)
    in_onnx = onnxruntime.InferenceSession(site.folder / "new/model.onnx").run(None, {"inputs": rows})[0]
    assert len(rows) > 5
    assert in_c == pytest.approx(samples.controlled, abs=1)
    for answers in (in_c, in_onnx):
        assert_matches(answers, network, rows, 1e-5)
