"""`nnedge site` and [publish], with real loops and a real Mosquitto."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest
from jinja2.sandbox import SandboxedEnvironment
from playwright.sync_api import expect

from nnedge.config import Plant, parse_plant
from nnedge.config.publish import NAME, Publish
from nnedge.errors import InputError
from nnedge.io.broker import Broker, Message, Session
from nnedge.runtime.changes import parse_change
from nnedge.runtime.publish.discovery import discovery_of
from nnedge.runtime.publish.publisher import Command, topics_of
from nnedge.runtime.publish.topics import Topics, default_name
from nnedge.web.address import address_of
from nnedge.web.site import folders
from nnedge.web.site.folders import Folders
from nnedge.web.site.remote import RemoteLoop
from nnedge.web.site.rows import Row, Summary, overview
from nnedge.web.site.subscriber import Subscriber
from tests.io.mosquitto import mosquitto
from tests.running import NNEDGE, PATIENCE, eventually, rebar_site
from tests.web.operating import MARKUP, PHONE, enter, expect_struck, first_chart, fits_the_screen, give_token
from tests.web.test_api import servers_of
from tests.web.training import store_model

SMALL_PLANT = """
process = { kind = "static", period = 1 }
controlled.y = { range = [0, 9], setpoint = 1 }
manipulated.u = { range = [0, 9], safe = 0 }
"""
IDLE = "idle dryer #2 <b>é"
EITHER = re.compile("kiln|oven")  # their order goes by their performance


@pytest.fixture(scope="module")
def works(tmp_path_factory):
    """Two running loops that publish. Only the oven takes commands."""
    folder = tmp_path_factory.mktemp("works")
    with ExitStack() as stack:
        port, process = stack.enter_context(mosquitto(folder))
        works = SimpleNamespace(
            folder=folder, port=port, broker=process, url=f"mqtt://127.0.0.1:{port}/works"
        )
        for name, more in (("kiln", ""), ("oven", "commands = true")):
            site = stack.enter_context(rebar_site(folder / name))
            site.plc.process.wear = lambda made: None
            site.edit("[io]", f'[publish]\nurl = "{works.url}"\nname = "{name}"\ninterval = 1\n{more}\n[io]')
            site.edit("tolerance = 1", "tolerance = 5\ntrip = [100, 1100] # 1")
            store_model(site)
            site.process = stack.enter_context(site.running())
            site.parts = stack.enter_context(site.producing())
            setattr(works, name, site)
        with listening(works, "works/+/online") as (_, heard):
            eventually(lambda: len({message.topic for message in heard}) == 2)
        yield works


@pytest.fixture
def stopped():
    """Ends a site's threads, which would go on calling ports that are another test's by then."""
    yield (stopped := threading.Event())
    stopped.set()


@pytest.fixture
def good(works):
    """A status as it is published, with live readings."""
    with listening(works, "works/oven/status") as (_, heard):
        return eventually(
            lambda: (
                heard
                and not (status := json.loads(heard[-1].payload))["stale"]
                and status["performance"]
                and status
            )
        )


@contextmanager
def site_page(page, folder, *places):
    words = [*NNEDGE, "site", *places, "--port", "0"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert b"The page is at" in process.stdout.readline()
            page.goto(address_of(folder / "site.state")["url"])
            page.evaluate("sessionStorage.clear()")
            yield
        finally:
            process.send_signal(signal.SIGINT)
            assert not process.communicate(timeout=PATIENCE)[1]


@contextmanager
def listening(works, *topics):
    heard = []
    with closing(Session(Broker(Publish(url=works.url)), topics, heard.append)) as session:
        session.open()
        yield session, heard


@contextmanager
def hung(site):
    site.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(site.process.pid, signal.SIGCONT)


def row(page, name):
    return page.locator("#loops tr").filter(has=page.get_by_role("link", name=name, exact=True))


def test_one_page_and_one_token_serve_a_machines_loops(page, works):
    (works.folder / IDLE).mkdir()
    (works.folder / IDLE / "plant.toml").touch()
    with site_page(page, works.folder, "kiln", "oven/plant.toml", "oven/plant.state", IDLE):
        expect(page.locator("#loops a")).to_have_text([IDLE, EITHER, EITHER])
        expect(row(page, IDLE)).to_contain_text("not running")
        expect(row(page, "kiln")).to_contain_text("in band")
        link = row(page, IDLE).get_by_role("link").get_attribute("href")
        assert "not running" in page.evaluate(
            "url => fetch(url).then((it) => it.text())", f"{link}api/status"
        )
        works.oven.plc.forced["disturbances.Tw.address"] = 99
        expect(page.locator("#loops a")).to_have_text(["oven", IDLE, "kiln"])
        expect(row(page, "oven")).to_contain_text("Tw = 99")
        works.oven.plc.forced.clear()
        page.set_viewport_size(PHONE)
        assert fits_the_screen(page)
        page.get_by_role("link", name="kiln").click()
        enter(page, "New setpoint of Ts", 615)
        give_token(page, works.folder / "site.state")
        expect(page.get_by_text("Setpoint 615")).to_be_visible()
        expect(first_chart(page).locator("path.trace")).not_to_have_count(0)
        page.get_by_role("link", name="All loops").click()
        expect_struck(row(page, "kiln").get_by_text("setpoint 615"), False)
        with hung(works.kiln):
            expect(row(page, "kiln")).to_contain_text("does not answer")
            expect_struck(row(page, "kiln").get_by_text("setpoint 615"))
            expect_struck(row(page, "oven").get_by_text("setpoint 620"), False)
    assert not servers_of(works.kiln) and not servers_of(works.oven)


def test_a_broker_shows_many_machines_and_carries_changes_where_allowed(page, works, good):
    with site_page(page, works.folder, works.url), listening(works) as (session, _):
        expect(row(page, "oven").locator("td").first).to_have_text("auto")
        odd = good | {"keep_alive": 600, "stale_reason": "the PLC is in STOP"}
        odd |= {"alarms": [{"message": f"{MARKUP} \udce9", "level": "alarm"}]}
        session.publish(Message("works/odd/status", json.dumps(odd).encode()))
        expect(row(page, "odd")).to_contain_text(MARKUP)
        expect_struck(row(page, "odd").get_by_text("in band"))
        page.get_by_role("link", name="oven").click()
        enter(page, "New setpoint of Ts", 617)
        give_token(page, works.folder / "site.state")
        expect(page.locator("#events")).to_contain_text(
            "A command from the broker set the setpoint of Ts to 617"
        )
        expect(first_chart(page).locator("path.trace")).not_to_have_count(0)
        page.get_by_role("link", name="All loops").click()
        page.get_by_role("link", name="kiln").click()
        enter(page, "New setpoint of Ts", 617)
        expect(page.locator("#refusal")).to_contain_text("takes no commands")
        with hung(works.kiln):
            expect_struck(page.locator("output").first)


def test_a_command_passes_the_pages_checks_and_an_old_one_is_ignored(works):
    def answer(command):
        count, payload = len(heard), command if isinstance(command, bytes) else json.dumps(command).encode()
        session.publish(Message("works/kiln/set", payload))
        session.publish(Message("works/oven/set", payload))
        return json.loads(eventually(lambda: heard[count:])[0].payload)["error"]

    with listening(works, "works/+/answer") as (session, heard):
        wanted = {"setpoints": {"Ts": 555}}
        assert '"time"' in answer(wanted)
        assert "s ago" in answer(wanted | {"time": time.time() - 30})
        assert "another run" in answer(wanted | {"time": time.time(), "instance": "0"})
        assert "from 100 to 1100" in answer({"setpoints": {"Ts": 5}, "time": time.time()})
        assert answer(b"\xff") and "bytes" in answer(b" " * 20_000)
        assert works.oven.status()["controlled"]["Ts"]["setpoint"] != 555
        assert answer({"setpoints": {"Ts": 618}, "time": time.time()}) is None
    assert works.oven.status()["controlled"]["Ts"]["setpoint"] == 618
    assert works.kiln.status()["controlled"]["Ts"]["setpoint"] != 618


def test_each_command_of_a_burst_is_answered_in_turn_and_by_its_id(works):
    with listening(works, "works/oven/answer") as (session, heard):
        for number in range(12):  # none changes anything, and every other one is ill-formed
            command = {"id": str(number), "time": 1, "mode": "auto" if number % 2 else 3}
            session.publish(Message("works/oven/set", json.dumps(command).encode()))
        eventually(lambda: heard and json.loads(heard[-1].payload)["id"] == "11")
    assert [json.loads(message.payload)["id"] for message in heard] == [str(number) for number in range(12)]


def test_two_loops_of_one_name_take_no_command_until_one_has_gone(works, tmp_path):
    def errors(count):
        del heard[:]
        command = {"setpoints": {"Ts": 611}, "time": time.time()}
        session.publish(Message("works/oven/set", json.dumps(command).encode()))
        eventually(lambda: len(heard) == count)
        return [json.loads(message.payload)["error"] for message in heard]

    def alarmed(site):
        return any(alarm["kind"] == "publish" for alarm in site.status()["alarms"])

    with rebar_site(tmp_path) as twin, listening(works, "works/oven/answer") as (session, heard):
        twin.edit(
            "[io]", f'[publish]\nurl = "{works.url}"\nname = "oven"\ninterval = 1\ncommands = true\n[io]'
        )
        store_model(twin)
        with twin.running("shadow"):
            eventually(lambda: alarmed(twin) and alarmed(works.oven))
            assert all("its own publish.name" in error for error in errors(2))
            assert 611 not in [site.status()["controlled"]["Ts"]["setpoint"] for site in (twin, works.oven)]
        eventually(lambda: not alarmed(works.oven))
        assert errors(1) == [None] and not alarmed(works.kiln)


def rendered(template, **values):
    """As Home Assistant does it."""
    return SandboxedEnvironment().from_string(template).render(now=datetime.now, **values)


def test_home_assistant_can_read_the_status_and_send_a_setpoint(works, good):
    with listening(works, "homeassistant/+/nnedge-works-oven/+/config") as (_, heard):
        eventually(lambda: len({message.topic for message in heard}) == 15)
    status, configs = good, [json.loads(message.payload) for message in heard]
    assert {config["expire_after"] for config in configs if "command_topic" not in config} == {
        good["keep_alive"]
    }
    states = {config["name"]: rendered(config["value_template"], value_json=status) for config in configs}
    assert len({config["unique_id"] for config in configs}) == len(states) == 15
    assert states["Mode"] == status["mode"] and float(states["Ts"]) == status["controlled"]["Ts"]["value"]
    assert float(states["Ts RMS error"]) == status["performance"]["rms_error"]["Ts"]
    templates = {config["name"]: config["value_template"] for config in configs}
    for name in ("Ts", "Ts RMS error"):
        assert rendered(templates[name], value_json=status | {"stale": True}) == "None"


def test_a_tags_name_stays_text_in_home_assistants_templates():
    name = "a\"'}} {{ 7 * 7 }}\\/#é"
    plant = Plant.model_validate(
        {
            "process": {"kind": "static", "period": 1},
            "controlled": {name: {"range": [0, 9], "setpoint": 1}},
            "manipulated": {"u": {"range": [0, 9], "safe": 0}},
            "publish": {"url": "mqtt://127.0.0.1", "commands": True},
        }
    )
    messages = list(discovery_of(plant, plant.publish, Topics("works", "oven")))
    [number] = [json.loads(message.payload) for message in messages if "/number/" in message.topic]
    assert all(message.topic.count("/") == 4 and "#" not in message.topic for message in messages)
    assert rendered(number["value_template"], value_json={"controlled": {name: {"setpoint": 3}}}) == "3"
    command = parse_change(rendered(number["command_template"], value=4), Command)
    assert command.setpoints == {name: 4} and command.time == pytest.approx(time.time(), abs=PATIENCE)


def test_among_equals_the_loop_that_is_least_in_its_band_comes_first(good):
    calm = good | {"alarms": [], "controlled": {}}
    rows = [
        Row(
            name,
            Summary.model_validate(
                calm | {"performance": good["performance"] | {"within_band": {"Ts": share}}}
            ),
        )
        for name, share in (("a", 1), ("b", 0.2), ("c", 0.6))
    ]
    assert [told["name"] for told in overview(rows, "", 0)["loops"]] == ["b", "c", "a"]


def test_a_loop_that_hangs_in_the_middle_of_an_answer_is_not_shown_as_live(
    good, stopped, tmp_path, monkeypatch
):
    answers = [good]
    monkeypatch.setattr(
        folders, "ask", lambda *_, **__: answers.pop() if answers else stopped.wait() and good
    )
    monkeypatch.setattr(folders, "PATIENCE", 0.1)
    (tmp_path / "plant.toml").touch()
    site = Folders([tmp_path])
    site.watch(stopped)
    eventually(lambda: (told := site.rows()[0]).summary and told.state == "unknown")


def test_a_loops_events_are_kept_when_its_clock_is_set_back(good):
    loop, events = RemoteLoop("oven", print), []
    for when in (900, 100, 101):
        events = [*events[-1:], {"time": when, "kind": "trip", "level": "alarm", "message": "Tripped"}]
        loop.take_status(good | {"events": events}, retained=False)
    assert [event["time"] for event in loop.events("", None)["events"]] == [101, 100, 900]


@pytest.mark.parametrize("runs", ["aba", "abca", "abcdefa"])
def test_controllers_that_share_a_name_are_noticed_and_restarts_are_not(good, runs):
    loop = RemoteLoop("raspberrypi-oven", print)
    for instance in runs:
        assert "two controllers" not in (loop.row().silence or "")
        loop.take_status(good | {"instance": instance, "keep_alive": 600}, retained=False)
    assert "two controllers" in loop.row().silence


def test_a_default_name_is_one_that_the_site_takes(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "pi.local")
    assert default_name(tmp_path / "oven" / "plant.toml") == "pi-oven"
    monkeypatch.setattr(socket, "gethostname", lambda: "m" * 63)
    assert NAME.fullmatch(default_name(tmp_path / ("é" * 9 + "f" * 70) / "plant.toml"))


def test_the_site_passes_over_what_is_no_status_and_trusts_no_stored_one(works, good, stopped):
    with listening(works) as (session, _):
        site = Subscriber(Broker(Publish(url=f"{works.url}/other")))

        def send(name, status, retained=False):
            payload = status if isinstance(status, bytes) else json.dumps(status).encode()
            session.publish(Message(f"works/other/{name}/status", payload, retained))

        def silences():
            return {row.name: row.silence for row in site.rows()}

        send("stored", good, retained=True)
        site.watch(stopped)
        eventually(lambda: site.problem is None)
        for bad in (
            b"on",
            b"[" * 99_999,
            [],
            good | {"mode": 3},
            good | {"age": float("nan")},
            good | {"format": 2},
        ):
            send("bad", bad)
        for instance in "aba":
            send("twins", good | {"instance": instance, "keep_alive": 600})
        eventually(lambda: "two controllers" in (silences().get("twins") or ""))
        assert set(silences()) == {"stored", "twins"} and "not been heard from" in silences()["stored"]
        send("stored", b"", retained=True)
        eventually(lambda: "stored" not in silences())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('url = "http://broker"', "publish.url: write it as mqtt://"),
        ('url = "mqtt://broker/a/+"', "publish.url: .* no wildcard"),
        ('url = "mqtt://broker"\nname = "a/b"', "publish.name"),
        ('url = "mqtt://broker"\ndiscovery = ""', "publish.discovery"),
        ('url = "mqtt://broker"\ncommands = "no"', "publish.commands"),
    ],
)
def test_a_wrong_key_of_publish_is_named(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        topics_of(parse_plant(f"{SMALL_PLANT}[publish]\n{keys}").publish, tmp_path / "plant.toml")


@pytest.mark.parametrize("place", ["nowhere", "."])
def test_a_place_that_is_no_loop_is_refused(tmp_path, place):
    with pytest.raises(InputError, match=str(tmp_path)):
        Folders([tmp_path / place])


def test_the_brokers_death_disturbs_no_loop_and_a_loops_death_is_told(works, tmp_path):
    oven = works.oven
    eventually(lambda: oven.status()["in_control"] and oven.parts[-1].ours)
    first = len(oven.parts)
    works.broker.kill()
    eventually(lambda: "publish" in [alarm["kind"] for alarm in oven.status()["alarms"]])
    with hung(oven):  # so that the broker, once back, has a command stored before the oven subscribes
        assert all(part.ours for part in oven.parts[first:])
        stack = ExitStack()
        stack.enter_context(mosquitto(tmp_path, port=works.port))
        session, heard = stack.enter_context(listening(works, "works/oven/online", "works/oven/answer"))
        stored = {"setpoints": {"Ts": 444}, "time": time.time()}
        session.publish(Message("works/oven/set", json.dumps(stored).encode(), retained=True))
    with stack:
        eventually(lambda: b"retained command is ignored" in b"".join(message.payload for message in heard))
        eventually(lambda: "publish" not in [alarm["kind"] for alarm in oven.status()["alarms"]])
        assert b"online" in [message.payload for message in heard]
        session.publish(Message("works/oven/online", b"offline", retained=True))  # an earlier run's will
        eventually(lambda: b"offlineonline" in b"".join(message.payload for message in heard))
        assert oven.status()["controlled"]["Ts"]["setpoint"] != 444
        oven.process.kill()
        eventually(lambda: heard[-1].payload == b"offline")
