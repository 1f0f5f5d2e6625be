"""The loop in this process, where a test can break its parts."""

import socket
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from nnedge.cli.training import fit_and_store
from nnedge.config import read_plant
from nnedge.errors import Failure, InputError
from nnedge.runtime.changes import Change, make_change
from nnedge.runtime.loop import open_loop
from nnedge.store import Journal, Models, Store
from tests.running import PATIENCE, eventually

MOVE = "manipulated.Qy.address"


@pytest.fixture
def site(site):
    fit_and_store(read_plant(site.plant_file), site.plc.process.history(), site.state, "history")
    return site


@contextmanager
def running(site, mode="auto"):
    errors = []

    def run():
        try:
            loop.run()
        except Exception as error:
            errors.append(error)

    with open_loop(read_plant(site.plant_file), site.state, mode) as loop:
        thread = threading.Thread(target=run)
        thread.start()
        try:
            eventually(lambda: loop.reading)
            yield loop
        finally:
            loop.stop()
            thread.join()
    if errors:
        raise errors[0]


def results(site, parts):
    return [site.plc.step(PATIENCE).truth[0] for _ in range(parts)]


def kinds(site):
    with Store(site.state) as store:
        return [event.kind for _, event in Journal(store, read_plant(site.plant_file)).events(100)]


def test_a_restart_goes_on_from_what_was_learnt_and_set(site):
    site.plc.process.offset = 25
    with running(site) as loop:
        results(site, 30)
        eventually(lambda: loop.switches)
        make_change(loop, Change(setpoints={"Ts": 600.0}, learning=False))
    assert site.plc[MOVE] == 220
    with running(site) as loop:
        assert results(site, 2) == pytest.approx([600, 600], abs=1) and not loop.learner.enabled
        assert sum("as an operator set it" in event.message for *_, event in loop.events.copy()) == 2
    site.edit("setpoint = 620", "setpoint = 610")
    with running(site):
        assert results(site, 1) == pytest.approx([610], abs=1)
    site.edit("setpoint = 610", "setpoint = 620")
    with running(site):
        assert results(site, 1) == pytest.approx([620], abs=1)
    assert {"started", "weight-switch", "operator", "safe-values", "stopped"} <= set(kinds(site))


def test_what_no_checkpoint_holds_is_learnt_again_from_the_samples(site, monkeypatch):
    site.plc.process.offset = 25
    with running(site) as loop:
        eventually(lambda: loop.learner.snapshot and not loop.writer._saves)
        monkeypatch.setattr(Models, "save_learnt", lambda *_: None)
        results(site, 30)
    with running(site):
        assert results(site, 1) == pytest.approx([620], abs=1)


def test_control_waits_for_neither_the_learner_nor_the_disk(site):
    with running(site) as loop:
        release = threading.Event()
        loop.learner.loaded.engine.learn = lambda: release.wait() and []
        loop.writer.save("stalled", release.wait)
        assert results(site, 20) == pytest.approx([620] * 20, abs=1)
        release.set()


@pytest.mark.parametrize("where", ["learn", "decide", "writer"])
def test_an_exception_in_any_thread_leaves_the_safe_values(site, where):
    def fail(*_):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError), running(site) as loop:
        results(site, 2)
        if where == "writer":
            loop.writer.save("broken", fail)
        setattr(loop.learner.loaded.engine, where, fail)
        site.plc.step(0.1)
        assert loop.stopped.wait(PATIENCE)
    assert site.plc[MOVE] == 220 and kinds(site)[-2:] == ["safe-values", "stopped"]


def test_a_failing_disk_raises_an_alarm_and_loses_nothing(site):
    with running(site) as loop:
        loop.writer.save("lock", lambda: loop.writer._store.query("SELECT * FROM nowhere"))
        results(site, 5)
        eventually(lambda: "store" in loop.supervisor.alarms.active)
        loop.writer.save("lock", lambda: None)
        eventually(lambda: "store" not in loop.supervisor.alarms.active)
    with Store(site.state) as store:
        assert len(next(Journal(store, loop.plant).steps())) == 5


def test_a_trip_outlasts_a_restart(site):
    site.edit("setpoint = 620", "trip = [500, 700]\nsetpoint = 620")
    with running(site):
        results(site, 2)
        site.plc.process.offset = 100
        results(site, 2)
    site.plc.process.offset, site.plc[MOVE] = 0, 300
    with running(site) as loop:
        eventually(lambda: site.plc[MOVE] == 220)
        assert loop.supervisor.mode == "fault" and "trip limits" in loop.supervisor.trip
        make_change(loop, Change(reset=True))
        assert results(site, 3)[-1] == pytest.approx(620, abs=1)


def test_what_a_dead_process_taught_is_dropped(site):
    process, random = site.plc.process, np.random.default_rng(0)
    with running(site) as loop:
        results(site, 3)
        process.result = lambda *_: random.normal([700], 0.1)
        eventually(lambda: site.plc.step(0.5) and loop.supervisor.trip)
        assert "does not respond" in loop.supervisor.trip
    del process.result
    with running(site) as loop:
        make_change(loop, Change(reset=True))
        assert results(site, 3) == pytest.approx([620] * 3, abs=1)


def test_an_earlier_model_can_be_taken_back(site):
    site.plc.process.offset = 25
    with running(site) as loop:
        results(site, 30)
        eventually(lambda: loop.switches)
        make_change(loop, Change(model=1))
        assert results(site, 1) == pytest.approx([620], abs=5)
        site.plc.process.offset = 0
        make_change(loop, Change(model=1, as_trained=True))
        assert results(site, 1) == pytest.approx([620], abs=1)


@pytest.mark.parametrize(
    "change",
    [
        {"setpoints": {"Ts": 1300}},
        {"moves": {"Qy": 100}},
        {"mode": "manual", "moves": {"Qy": 10}},
        {"model": 9},
    ],
)
def test_a_change_is_refused_whole(site, change):
    with running(site) as loop:
        with pytest.raises(InputError):
            make_change(loop, Change(**change, learning=False))
        assert loop.learner.enabled and loop.supervisor.mode == "auto"


def test_without_a_heartbeat_it_only_watches(site):
    site.edit("heartbeat =", "# heartbeat =")
    with pytest.raises(InputError, match="heartbeat"), running(site):
        pass
    with running(site, "shadow") as loop, pytest.raises(InputError, match="heartbeat"):
        make_change(loop, Change(mode="auto"))


def test_without_enable_even_the_exit_writes_nothing(site):
    with running(site):
        results(site, 2)
        site.plc.enable = site.plc["io.enable"] = False
        last = site.plc[MOVE]
    assert site.plc[MOVE] == last != 220


def test_one_folder_admits_one_controller(site):
    with running(site), pytest.raises(Failure, match="already running"), running(site, "shadow"):
        pass


def test_systemd_hears_from_the_scan(site, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(site.folder / "n"))
        systemd.settimeout(PATIENCE)
        monkeypatch.setenv("NOTIFY_SOCKET", str(site.folder / "n"))
        with running(site):
            assert systemd.recv(99) == systemd.recv(99) == b"READY=1\nWATCHDOG=1"
