import re
import runpy
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run(capsys, monkeypatch):
    def output(name):
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return output


def test_the_rules_find_the_sign_and_follow_the_wear(run):
    text = run("learning_rules.py")
    frozen, learning = map(int, re.findall(r"(\d+) of 900", text))
    assert "more water lowers" in text
    assert learning < frozen / 3


def test_hopfield_names_the_fault_and_reaches_the_setpoint(run):
    text = run("hopfield_control.py")
    assert "Recalled: stuck valve" in text
    assert text.split()[-1] == "60.0"


def test_the_regions_share_out_the_history(run):
    shares = list(map(int, re.findall(r"(\d+)% of rows", run("operating_regions.py"))))
    assert (len(shares), sum(shares)) == (12, pytest.approx(100, abs=6))
