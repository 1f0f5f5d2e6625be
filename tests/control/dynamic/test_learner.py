from dataclasses import replace

import numpy as np
import pytest

from nnedge import Controller, archive
from nnedge.config import Plant
from nnedge.control.dynamic.engine import DynamicEngine
from nnedge.models.dynamic import online
from nnedge.sim.catalogue import PROCESSES
from tests.control.dynamic.rig import Rig, history, plant


def worn(law="predictive", learning=True):
    rig = Rig(law, learning=learning)
    rig.tank.gain, rig.tank.lag = 1.2, 6.0
    rig.tank.pipe.append(50.0)
    return rig


def model_of(rig):
    return rig.engine._trained.regulator.model


def forecast(rig):
    return rig.engine.forecast(history())


@pytest.mark.parametrize("law", ["predictive", "inverse"])
def test_it_follows_wear(law):
    on, off = worn(law), worn(law, learning=False)
    on.script(12)
    off.script(12)
    assert on.told("weight-switch")
    assert on.script(6)[0] < 0.93 * off.script(6)[0]


def test_a_good_model_is_left_alone():
    rig = Rig(learning=True)
    rig.script(12)
    assert not rig.told("weight-switch")


def test_loads_at_one_setpoint_leave_the_responses_as_they_are_and_events_are_few():
    rig = Rig(learning=True)
    before = model_of(rig).parts
    for rig.tank.load in np.random.default_rng(0).uniform(-10, 10, 100):
        rig.run(80)
    assert model_of(rig).parts is before
    assert len(rig.events) <= 8


def spoilt(model, *_):
    part = model.parts[0]
    return online.Refit(
        replace(model, parts=(replace(part, gain=part.gain * np.nan),)), np.ones(1), np.ones(1)
    )


def singular(*_):
    raise np.linalg.LinAlgError("Singular matrix")


@pytest.mark.parametrize("refit", [spoilt, singular])
def test_a_learner_that_diverges_never_reaches_the_regulator(monkeypatch, refit):
    monkeypatch.setattr(online, "refit", refit)
    rig = worn()
    before = forecast(rig)
    rig.script(8)
    assert (forecast(rig) == before).all()
    assert any("diverged" in event.message and event.level == "warning" for event in rig.events)
    monkeypatch.undo()
    rig.script(24)
    assert rig.told("weight-switch")


def test_a_candidate_that_flips_a_sign_is_refused(monkeypatch):
    monkeypatch.setattr(online, "keeps_signs", lambda model, candidate: False)
    rig = worn()
    rig.script(10)
    assert not rig.told("weight-switch")
    assert any("sign" in event.message for event in rig.events)


def test_a_switch_from_a_lagging_learner_causes_no_bump():
    rig = worn(learning=False)
    for _ in range(6):
        rig.script(2)
        rig.run(60, 57)
        for _ in range(5):
            rig.events += rig.engine.learn()
        errors, _ = rig.run(40, 57)
        assert np.abs(errors).max() < 0.5
    assert rig.told("weight-switch")


def test_what_was_learnt_survives_a_restart():
    rig = worn()
    before = forecast(rig)
    rig.script(10)
    restored = DynamicEngine(plant())
    restored.restore(archive.unpack(archive.pack(rig.engine.state()), "the checkpoint"))
    assert (restored.forecast(history()) == forecast(rig)).all()
    assert (forecast(rig) != before).any()
    assert archive.pack(restored.state()) == archive.pack(rig.engine.state())


def test_equal_inputs_give_equal_moves():
    assert worn().script(8) == worn().script(8)


def test_it_learns_through_scattered_missed_periods():
    rig = worn()
    for hold in range(40):
        for _ in range(2):
            rig.run(35, (42, 57, 47, 60)[hold % 4])
            rig.miss(1)
    assert rig.told("weight-switch")
    for hold in range(120):
        rig.tank.gain = 0.8
        rig.run(8, (42, 57)[hold // 6 % 2])
        rig.miss(1)
    assert all(event.level == "info" for event in rig.events)


@pytest.mark.parametrize("seed", [0, 2])
def test_a_healthy_plants_model_is_not_traded_for_one_that_knows_a_single_region(seed):
    kind = PROCESSES["exchanger"]
    process, unseen = kind(10**9, seed), kind(seed=1).history()
    tables = process.plant.model_dump(exclude_unset=True)
    tables["manipulated"]["valve"]["max_step"] = 5.0
    controller = Controller(Plant.model_validate(tables))
    controller.fit(kind().history())
    before = np.std(controller.forecast(unseen)["outlet"] - unseen.controlled[:, 0])
    for _ in range(1200):
        values = [*process.controlled, *process.disturbances]
        readings = dict(zip(["outlet", "flow", "inlet"], values, strict=True))
        moves = controller.step(readings, setpoints={"outlet": process.setpoints[0]})
        controller.learn()
        process.advance(np.array([moves["valve"]]))
    assert np.std(controller.forecast(unseen)["outlet"] - unseen.controlled[:, 0]) < 1.5 * before
