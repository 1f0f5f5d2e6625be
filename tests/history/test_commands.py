"""`nnedge init`, `nnedge inspect` and `nnedge train`."""

import json
import sys
import tomllib

import numpy as np
import pytest

from nnedge.cli import main
from nnedge.config import parse_plant, read_plant
from nnedge.report import verdict
from tests.history.made import VALUES, comma, entries, iso, long, wide

ROLES = ("--controlled", "temp", "--manipulated", "steam", "--disturbance", "feed")


@pytest.fixture
def nnedge(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["nnedge", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output.out + output.err

    return run


@pytest.mark.parametrize(
    "text",
    [
        wide("Zeit;temp [°C];steam [%];feed", sep=";", number=comma),
        long(log=entries(on_change=True)),
        wide('"Plot Title: 1"\n"Date Time, GMT-04:00","temp, °C",steam,feed'),
        wide("Report,,,\nLine 2,Inputs,,\ntime,temp,steam,feed\ns,degC,%,kg/h", lambda k: 2 * k),
    ],
    ids=["units", "long", "zone in a heading", "titles"],
)
def test_init_then_inspect(nnedge, tmp_path, text):
    (tmp_path / "log.csv").write_text(text, "cp1252")
    nnedge("init", "log.csv", *ROLES)
    plant = read_plant("plant.toml")
    assert (plant.process.kind, plant.process.period) == ("dynamic", 2)
    assert plant.manipulated["steam"].range == (VALUES[:, 1].min(), VALUES[:, 1].max())
    account = json.loads(nnedge("inspect", "plant.toml", "log.csv", "--json"))
    assert account["rows"] == 90
    temp = VALUES[:, 0]
    assert account["tags"]["temp"] == pytest.approx(
        {"min": temp.min(), "max": temp.max(), "mean": temp.mean()}
    )


def test_the_suggested_trip_lies_between_the_history_and_the_range(nnedge, tmp_path):
    (tmp_path / "log.csv").write_text(wide())
    nnedge("init", "log.csv", *ROLES)
    tag = parse_plant((tmp_path / "plant.toml").read_text().replace("# trip", "trip")).controlled["temp"]
    assert tag.range[0] < tag.trip[0] < VALUES[:, 0].min() and VALUES[:, 0].max() < tag.trip[1] < tag.range[1]


def test_only_a_sensor_gets_room_past_zero_and_full(nnedge, tmp_path):
    rows = "".join(f"{k % 7},{k % 5 * 25},{k % 3 * 50}\n" for k in range(40))
    (tmp_path / "log.csv").write_text(f"temp,steam,feed\n{rows}")
    nnedge("init", "log.csv", *ROLES)
    tags = read_plant("plant.toml").tags
    assert (tags["feed"].range, tags["steam"].range) == ((-30, 130), (0, 100))
    assert tags["temp"].range[0] == 0  # it clamps there
    nnedge("init", "log.csv", "--out", "open.toml")
    assert tomllib.loads((tmp_path / "open.toml").read_text())["disturbances"]["steam"]["range"] == [0, 100]


def test_roles_are_assigned_by_editing(nnedge, tmp_path):
    (tmp_path / "log.csv").write_text(wide('time,"a ""b"" \\ [x]",steam,feed').replace("936.7", "-9999", 1))
    nnedge("init", "log.csv")
    text = (tmp_path / "plant.toml").read_text("utf-8")
    text = text.replace('[disturbances."a', '[controlled."a').replace("# setpoint", "setpoint", 1)
    text = text.replace("[disturbances.steam]", "[manipulated.steam]\nsafe = 40")
    (tmp_path / "plant.toml").write_text(text, "utf-8")
    shown = nnedge("inspect", "plant.toml", "log.csv")
    for words in (
        "utf-8",
        "wide",
        "89 rows, 1 left out",
        "'feed' is outside its range",
        "2025-05-20 23:58:30",
    ):
        assert words in shown


def test_a_doubt_is_left_in_the_file_to_settle(nnedge, tmp_path):
    (tmp_path / "log.csv").write_text(wide(time=lambda k: f"03/04/2026 10:{k // 30:02}:{2 * k % 60:02}"))
    assert "history.date_order" in nnedge("init", "log.csv", *ROLES)
    assert "date_order" in nnedge("inspect", "plant.toml", "log.csv", status=2)
    text = (tmp_path / "plant.toml").read_text("utf-8")
    (tmp_path / "plant.toml").write_text(text.replace("# date_order", "date_order", 1), "utf-8")
    assert "90 rows" in nnedge("inspect", "plant.toml", "log.csv")


def test_unrelated_rows_are_taken_for_parts(nnedge, tmp_path):
    (tmp_path / "log.csv").write_text(
        wide(time=lambda k: iso(1800 * (k * 73 % 90)), rows=[k * 37 % 90 for k in range(90)])
    )
    nnedge("init", "log.csv", *ROLES)
    process = read_plant("plant.toml").process
    assert (process.kind, process.period) == ("static", 1)  # an hour between parts is not the scan's period


def test_init_overwrites_nothing_and_leaves_nothing_on_failure(nnedge, tmp_path):
    (tmp_path / "log.csv").write_text(wide())
    assert "did you mean 'temp'" in nnedge("init", "log.csv", "--controlled", "tmep", status=2)
    assert "No such file" in nnedge("init", "none.csv", status=2)
    nnedge("init")
    before = read_plant("plant.toml")
    assert "overwrites nothing" in nnedge("init", "log.csv", status=2)
    assert read_plant("plant.toml") == before


def test_init_passes_over_a_row_counter_and_gives_each_tag_an_address(nnedge, tmp_path):
    (tmp_path / "log.csv").write_text(wide("Record,time,温度,steam,feed", lambda k: f"{k},{iso(k)}"), "gbk")
    assert "not an encoding" in nnedge("init", "log.csv", "--encoding", "chinois", status=2)
    nnedge("init", "log.csv", "--encoding", "gbk")
    text = (tmp_path / "plant.toml").read_text("utf-8").replace("# address", "address")
    written = tomllib.loads(text)
    addresses = {name: tag["address"] for name, tag in written["disturbances"].items()}
    assert addresses == {name: f"holding:{2 * i}:float32" for i, name in enumerate(["温度", "steam", "feed"])}
    assert written["history"] == {"encoding": "gbk"}


def test_ten_rows_a_second_are_not_parts(nnedge, tmp_path):
    rows = [k * 37 % 90 for k in range(90)]
    (tmp_path / "log.csv").write_text(wide(time=lambda k: rows.index(k) / 10, rows=rows))
    nnedge("init", "log.csv", *ROLES)
    process = read_plant("plant.toml").process
    assert (process.kind, process.period) == ("dynamic", 0.1)


def test_smooth_readings_beside_unrelated_test_signals_are_dynamic(nnedge, tmp_path):
    moves = np.random.default_rng(0).choice([20, 80], (2000, 2))
    readings = np.column_stack([np.convolve(move, 0.9 ** np.arange(50))[:2000] for move in moves.T])
    for name, results in (("dynamic", readings), ("static", np.column_stack([moves.sum(1), readings[:, 0]]))):
        np.savetxt(tmp_path / "log.csv", np.hstack([moves, results]), delimiter=",", header="a,b,y,z")
        nnedge("init", "log.csv", "--out", name)
        assert tomllib.loads((tmp_path / name).read_text("utf-8"))["process"]["kind"] == name


def test_a_distrusted_model_is_stored_but_never_made_active(nnedge, tmp_path, monkeypatch):
    rows = np.random.default_rng(0).uniform(20, 80, (100, 3))
    rows[:, 0] = rows[:, 0] / 100 + rows[:, 1] - rows[:, 2] / 2
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header="temp,steam,feed")
    nnedge("init", "log.csv", *ROLES)
    train = ("train", "plant.toml", "log.csv")

    def distrusted():
        with monkeypatch.context() as strict:
            strict.setattr(verdict, "POOR", 0)
            strict.setattr(verdict, "GAIN_MARGIN", 0.5)
            return nnedge(*train, status=1)

    assert "there is no active model" in distrusted()
    assert "Model 2 is stored in plant.state, and is now the active one" in nnedge(*train)
    said = distrusted()
    for words in ("Do not use this model", "model 2 stays the active one", "--use 3"):
        assert words in said


def test_init_names_its_guess_and_gives_a_line_its_handshake(nnedge, tmp_path):
    assert "--kind static" in nnedge("init", "--out", "my loop.toml")
    assert "inspect 'my line.toml'" in nnedge("init", "--kind", "static", "--out", "my line.toml")
    assert ["# trigger =" in (tmp_path / f"my {name}.toml").read_text() for name in ("loop", "line")] == [
        False,
        True,
    ]


def test_a_line_that_is_taken_to_have_memory_is_told_so(nnedge, tmp_path):
    steam, feed, noise = np.random.default_rng(0).normal([50, 20, 0], [5, 8, 0.1], (200, 3)).T
    rows = np.c_[2 * steam + feed + noise, steam, feed]
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header="temp,steam,feed", comments="")
    assert "Set period" in nnedge("init", "log.csv", *ROLES, "--kind", "dynamic")
    assert 'kind = "static"' in " ".join(nnedge("train", "plant.toml", "log.csv").split())
