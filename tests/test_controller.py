from math import nan

import numpy as np
import pytest

import nnedge
from nnedge.history.write import write_recording
from nnedge.sim.lines import Rebar

PART = {"t": 1.2, "Tw": 25, "Phi": 22, "C": 0.2, "Tf": 1000}


@pytest.fixture
def controller():
    controller = nnedge.Controller(Rebar.plant)
    controller.fit(Rebar().history())
    return controller


def result(moves, offset=0.0):
    return Rebar().result(np.array(list(PART.values())), [moves["Qy"]])[0] + offset


def test_it_fits_a_file_and_forecasts_one(tmp_path):
    history = Rebar().history()
    write_recording(Rebar.plant, history, tmp_path / "history.csv")
    controller = nnedge.Controller(Rebar.plant)
    with pytest.raises(nnedge.InputError, match="fit"):
        controller.step(PART)
    assert controller.fit(tmp_path / "history.csv").error[0] < 0.2
    assert controller.forecast(tmp_path / "history.csv")["Ts"] == pytest.approx(
        history.controlled[:, 0], abs=0.5
    )


def test_it_follows_a_jump_and_tells_of_the_weight_switch(controller):
    moves = controller.step(PART)
    assert result(moves) == pytest.approx(620, abs=0.2)
    for _ in range(10):
        moves = controller.step(PART | {"Ts": result(moves, 25)})
        controller.learn()
    assert result(moves, 25) == pytest.approx(620, abs=0.3)
    assert "weight-switch" in [event.kind for event in controller.events()]


def test_it_takes_a_row_of_a_table_but_wants_a_history_as_a_file(controller):
    import pandas as pd

    assert result(controller.step(pd.Series(PART), pd.Series({"Ts": 600}))) == pytest.approx(600, abs=0.2)
    with pytest.raises(nnedge.InputError, match="not as a DataFrame"):
        controller.fit(pd.DataFrame([PART]))


def test_a_setpoint_lasts_for_its_call(controller):
    assert result(controller.step(PART, {"Ts": 600})) == pytest.approx(600, abs=0.2)
    assert result(controller.step(PART)) == pytest.approx(620, abs=0.2)


def test_an_unreachable_setpoint_says_so(controller):
    assert controller.step(PART | {"t": 2, "Phi": 10}, {"Ts": 1200}) == {"Qy": 20}
    assert not controller.decision.reachable and "unreachable" in [
        event.kind for event in controller.events()
    ]


@pytest.mark.parametrize("bad", [{"Ts": nan}, {"Ts": 1e9}, {"Tf": None}, {"Tf": 0}, {"Qy": nan}])
def test_a_bad_reading_holds_the_move(controller, bad):
    moves = controller.step(PART)
    assert controller.step(PART | {"Ts": 620, "Phi": 27} | bad) == moves
    controller.learn()
    assert controller.step(PART)["Qy"] == pytest.approx(moves["Qy"], abs=0.05)


def test_a_run_of_bad_readings_ends_at_the_safe_value(controller):
    moves = controller.step(PART)
    assert [controller.step(PART | {"Ts": nan}) for _ in range(10)] == [moves] * 9 + [{"Qy": 220}]
    assert controller.step(PART) == pytest.approx(moves)


def test_learning_uses_the_move_that_was_really_applied(controller):
    controller.step(PART)
    for applied in range(180, 230, 5):
        moves = controller.step(PART | {"Qy": applied, "Ts": result({"Qy": applied})})
        controller.learn()
    assert result(moves) == pytest.approx(620, abs=0.2)


@pytest.mark.parametrize(
    ("readings", "setpoints", "words"),
    [
        (PART | {"ts": 1}, None, "did you mean 'Ts'"),
        ({"t": 1}, None, "lack C, Phi, Tf, Tw"),
        (PART | {"Tf": "hot"}, None, "Tf must be a number"),
        (PART, {"Ts": nan}, "from 0 to 1200"),
        (PART, {"Tz": 1}, "did you mean 'Ts'"),
        (PART, 600, "by tag"),
        (list(PART.values()), None, "by tag"),
    ],
)
def test_mistakes_are_named(controller, readings, setpoints, words):
    with pytest.raises(nnedge.InputError, match=words):
        controller.step(readings, setpoints)
