import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nnedge import archive
from nnedge.config import Plant
from nnedge.control.build import build_engine
from nnedge.errors import Failure, InputError
from nnedge.records import Event
from nnedge.sim.lines import Rebar
from nnedge.store import Journal, Models, Store, journal
from nnedge.store.journal import recorded_in
from tests.control.bench import plant_of


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "plant.state") as store:
        yield store


def train(store, plant=Rebar.plant, active=True):
    engine, models = build_engine(plant), Models(store, plant)
    model = models.add(engine, engine.fit(Rebar().history(100), lambda done: None), "history.csv")
    if active:
        models.activate(model)


def append(log, numbers):
    steps, samples = np.zeros(len(numbers), log.step_type), np.zeros(len(numbers), log.sample_type)
    steps["number"] = samples["number"] = steps["time"] = numbers
    log.append(steps.tobytes(), samples.tobytes())


def test_training_again_keeps_the_earlier_model_and_the_samples(store):
    models, log = Models(store, Rebar.plant), Journal(store, Rebar.plant)
    with pytest.raises(InputError, match="nnedge train"):
        models.load()
    train(store, active=False)
    with pytest.raises(InputError, match="passed its checks"):
        models.load()
    models.activate(1)
    append(log, [1, 2, 3, 7, 8])
    train(store, active=False)
    assert [model.id for model in models.all()] == [1, 2] and models.load().model.id == 1
    assert models.load(2).engine.ready and log.recording().starts == (0, 3)
    with pytest.raises(InputError, match="no model 3"):
        models.load(3)


def test_other_tags_are_refused_with_the_difference_and_see_no_samples(store):
    train(store)
    append(Journal(store, Rebar.plant), [1, 2])
    tables = Rebar.plant.model_dump(exclude_unset=True)
    tables["disturbances"]["Tx"] = tables["disturbances"].pop("Tf")
    plant = Plant.model_validate(tables)
    with pytest.raises(InputError, match=r"disturbances was .*'Tf'\] and is now .*'Tx'\]"):
        Models(store, plant).load()
    assert not len(Journal(store, plant).recording())
    with pytest.raises(InputError, match=r'other tags or another period: .*"Tf".*nnedge export'):
        recorded_in(store.folder, plant)


def test_another_scale_or_sign_is_refused_but_narrower_limits_are_not(store):
    def edited(**keys):
        tables = Rebar.plant.model_dump(exclude_unset=True)
        tables["manipulated"]["Qy"] |= keys
        return Models(store, Plant.model_validate(tables))

    train(store)
    assert edited(range=[100, 300], unit="", gain_sign={"Ts": -1}).load().model.id == 1
    for keys, words in (
        ({"unit": "l/s"}, "unit of Qy was 'm³/h' and is now 'l/s'"),
        ({"range": [2, 8], "safe": 2}, "range of Qy was 20 to 520"),
        ({"range": [0, 100], "safe": 40}, "leaves out its history"),
        ({"range": [0, 32767]}, "another scale"),
        ({"gain_sign": {"Ts": 1}}, "from Qy to Ts is -4.1"),
    ):
        with pytest.raises(InputError, match=words):
            edited(**keys).load()


def test_a_conversion_that_changes_what_the_numbers_mean_is_another_scale(store):
    def plant(**keys):
        tables = Rebar.plant.model_dump(exclude_unset=True)
        tables["manipulated"]["Qy"] |= {"address": "holding:0:int16"} | keys
        return Plant.model_validate(tables)

    train(store, plant())
    assert Models(store, plant(scale=0.1, address="holding:9:int16")).load().model  # the same flow
    assert Models(store, plant(scale=1.01, offset=-2)).load().model  # a calibration
    moved = {"address": "holding:9:int16", "range": [40, 1040]}
    for keys in ({"scale": 2} | moved, {"scale": 0.5}, {"scale": -1, "offset": 540}, {"offset": 200}):
        with pytest.raises(InputError, match="another scale"):
            Models(store, plant(**keys)).load()


def test_a_model_keeps_its_intervals_and_its_verdict(store):
    engine, models = build_engine(Rebar.plant), Models(store, Rebar.plant)
    training = engine.fit(Rebar().history(100), lambda done: None)
    paths = (replace(training.paths[0], gain_interval=(-2.0, -1.0)), *training.paths[1:])
    assert [models.add(engine, replace(training, paths=paths), "history.csv") for _ in range(2)] == [1, 2]
    models.keep_verdict(2, np.False_, "Do not use")
    assert [(m.trusted, m.headline) for m in models.all()] == [(None, None), (False, "Do not use")]
    assert models.load(2).paths == paths


def test_a_law_with_no_model_keeps_what_it_learnt_until_its_gains_are_edited(store):
    def neuron(gain):
        control = {"law": "neuron", "pid": {"u": {"gain": gain, "integral_time": 10.0}}}
        return Models(store, plant_of("dynamic", control=control))

    fresh = neuron(1.0).load()
    state = fresh.engine.state()
    first = state["neuron"]["weights"]
    state["neuron"]["weights"] = 3 * first
    neuron(1.0).save_learnt(fresh.checkpoint, 7, archive.pack(state))
    assert neuron(1.0).load().engine.state()["neuron"]["weights"] == pytest.approx(3 * first)
    assert neuron(2.0).load().engine.state()["neuron"]["weights"] == pytest.approx(2 * first)
    with pytest.raises(InputError, match="no model 1"):
        neuron(1.0).load(1)


def test_the_oldest_rows_and_events_give_way_at_the_cap(store, monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 500_000)
    monkeypatch.setattr(journal, "MAX_EVENTS", 10)
    monkeypatch.setattr(journal, "BATCH", 50_000)
    log = Journal(store, Rebar.plant)
    with store.transaction():
        for first in range(0, 30_000, 100):
            append(log, range(first, first + 100))
            log.add_events([(first, Event("kind", "message"))])
    assert store.bytes_used() <= 500_000 and len(log.events(100)) == 10
    numbers = np.concatenate(list(log.steps()))["number"]
    assert (
        numbers[-1] == log.last_number() == 29_999 and len(numbers) > 3000 and (np.diff(numbers) == 1).all()
    )
    assert log.samples(29_000, 150)["number"].tolist() == list(range(29_850, 30_000))
    assert next(log.steps(29_850))["number"][0] == 29_800


@pytest.mark.parametrize("keep", [0, 100, 4096, 20_000])
def test_a_damaged_database_is_reported_and_left_alone(tmp_path, keep):
    with Store(tmp_path) as store:
        train(store)
    data = store.path.read_bytes()
    damaged = data[:keep] + b"\xa5" * (len(data) - keep)
    store.path.write_bytes(damaged)
    for use in (lambda store: Models(store, Rebar.plant).load(), train):
        with pytest.raises(Failure, match="damaged"), Store(tmp_path) as store:
            use(store)
        assert store.path.read_bytes() == damaged


@pytest.mark.parametrize("left", [None, b"", b"S"])
def test_an_emptied_database_is_damaged_and_its_log_is_spared(tmp_path, left):
    (tmp_path / "nnedge.db-wal").write_bytes(b"the last steps")
    if left is not None:
        (tmp_path / "nnedge.db").write_bytes(left)
    with pytest.raises(Failure, match="damaged"):
        Store(tmp_path)
    assert (tmp_path / "nnedge.db-wal").read_bytes() == b"the last steps"


def test_training_finds_damage_among_the_samples_and_writes_nothing(tmp_path):
    with Store(tmp_path) as store:
        train(store)
        append(Journal(store, Rebar.plant), range(2000))
    data = store.path.read_bytes()
    damaged = data[:-20_000] + bytes(20_000)
    store.path.write_bytes(damaged)
    with pytest.raises(Failure, match="damaged"), Store(tmp_path) as store:
        train(store)
    assert store.path.read_bytes() == damaged


@pytest.mark.parametrize(
    ("sql", "words"), [("PRAGMA user_version = 3", "upgrade"), ("CREATE TABLE other (a)", "not an nnedge")]
)
def test_a_later_format_or_a_strangers_database_is_refused(tmp_path, sql, words):
    with closing(sqlite3.connect(tmp_path / "nnedge.db")) as db:
        db.execute(sql)
    with pytest.raises(Failure, match=words):
        Store(tmp_path)
