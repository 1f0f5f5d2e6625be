import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from nnedge.sim.lines import Rebar
from nnedge.store import Journal, Store
from nnedge.web.address import NotRunning, address_of, call
from nnedge.web.trend import BUCKETS, thinned
from tests.running import PATIENCE, eventually, rebar_site
from tests.web.training import store_model

CHANGE = json.dumps({"setpoints": {"Ts": 600}})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with rebar_site(tmp_path_factory.mktemp("site")) as site, socket.create_server(("127.0.0.1", 0)) as busy:
        store_model(site)
        with site.running(port=busy.getsockname()[1]) as site.process, site.producing() as site.parts:
            yield site


def request(site, path, body=None, **headers):
    connection = HTTPConnection(urlsplit(site.url).netloc, timeout=PATIENCE)
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def fetch(site, path):
    return json.loads(request(site, path)[1])


def metrics(site):
    families = text_string_to_metric_families(request(site, "/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def bearer(site):
    return f"Bearer {(site.state / 'token').read_text().strip()}"


def test_a_busy_port_gives_way_to_a_free_one_on_loopback(site):
    eventually(lambda: "cannot be used" in site.log)
    assert site.url.startswith("http://127.0.0.1:") and site.status()["in_control"]


def test_the_token_is_its_owners_alone(site):
    assert stat.S_IMODE((site.state / "token").stat().st_mode) == 0o600
    assert bearer(site).split()[1] not in site.log + request(site, "/api/status")[1]


@pytest.mark.parametrize(
    ("headers", "body", "code"),
    [
        ({"Authorization": ""}, CHANGE, 401),
        ({"Authorization": "Bearer é"}, CHANGE, 401),
        ({"Origin": "http://other.example"}, CHANGE, 403),
        ({"Origin": "null"}, CHANGE, 403),
        ({"Host": "other.example"}, CHANGE, 403),
        ({"Host": "["}, CHANGE, 403),
        ({}, CHANGE + " " * 20_000, 413),
        ({}, "[" * 5000, 400),
        ({}, "[]", 400),
        ({}, b"\xff", 400),
        ({}, '{"setpoints": {"Ts": NaN}}', 400),
        ({}, '{"setpoints": {"Ts": true}}', 400),
        ({}, '{"setpoints": {"Ts": 600}, "mode": "fault"}', 400),
        ({}, '{"setpoints": {"Ts": 600}, "time": 1}', 400),
        ({}, '{"setpoints": {"Ts": 600}, "time": 1e12}', 400),
        ({}, '{"setpoint": {"Ts": 600}}', 400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refused_write_changes_nothing(site, headers, body, code):
    status, answer = request(site, "/api/set", body, **{"Authorization": bearer(site)} | headers)
    assert status == code and json.loads(answer)["error"]
    assert site.status()["controlled"]["Ts"]["setpoint"] == 620


def test_a_copy_of_the_folder_does_not_command_the_loop(site, tmp_path):
    for name in ("page.json", "token"):
        shutil.copy(site.state / name, tmp_path)
    with pytest.raises(NotRunning):
        call(tmp_path, json.loads(CHANGE))
    assert site.status()["controlled"]["Ts"]["setpoint"] == 620


def test_metrics_need_no_token(site):
    eventually(lambda: site.status()["steps"])
    values = metrics(site)
    assert all(name.startswith("nnedge_") for name, *_ in values)
    assert values["nnedge_mode", "auto"] == 1 and values["nnedge_value", "Ts"] == pytest.approx(620, abs=1)


def test_thinning_keeps_spikes_and_gaps(tmp_path):
    with Store(tmp_path) as store:
        rows = np.zeros(100_000, Journal(store, Rebar.plant).step_type)
    rows["number"] = np.arange(len(rows))
    rows["time"] = rows["number"] + 1e5 * (rows["number"] >= 60_000)
    rows["controlled"][[777, 778, 99_999], 0] = 5, np.nan, -3
    status = Rebar.plant.model_dump() | {"period": 1, "time": 2e5, "events": []}
    values = thinned(status, [rows[:0], rows[:800], rows[500:]], [], 2e5, 2e5)["controlled"]["Ts"]
    assert len(values) <= 2 * BUCKETS + 1 and [v for v in values if v != 0] == [5, None, -3]
    rows["controlled"][:, 0] = -rows["number"]
    values = thinned(status, [rows[:60_000]], [], 2e5, 2e5)["controlled"]["Ts"]
    assert values == sorted(values, reverse=True)


def servers_of(site):
    with suppress(OSError):  # a process ended while we looked
        tasks = Path(f"/proc/{site.process.pid}/task")
        children = " ".join(path.read_text() for path in tasks.glob("*/children")).split()
        return {int(pid) for pid in children if "web.server" in Path(f"/proc/{pid}/cmdline").read_text()}
    return set()


def test_training_says_that_the_running_loop_keeps_its_model(site):
    assert "nnedge set --model 2" in site.nnedge("train", "history.csv").stdout
    assert site.status()["model"]["id"] == 1


def test_a_stalled_client_or_a_dead_server_never_disturbs_control(site):
    address, first = urlsplit(site.url), len(site.parts)
    with (
        socket.create_connection((address.hostname, address.port)) as stalled,
        socket.create_connection(("127.0.0.1", address_of(site.state)["loop_port"])),
    ):
        stalled.sendall(b"GET /chart.js HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert fetch(site, "/api/status")["in_control"]
        [server] = servers_of(site)
        os.kill(server, signal.SIGKILL)
    eventually(lambda: "The page is down" in site.log)
    assert site.status() and not servers_of(site)  # the commands need none
    assert fetch(site, "/api/status")["in_control"] and servers_of(site)
    assert all(part.ours for part in site.parts[first:]) and "Traceback" not in site.log


@pytest.mark.parametrize(
    "line", [b'["", "change", {"mode": "shadow"}]', b'["", "plant", null]', b"[" * 99_999, b"\xff"], ids=len
)
def test_the_loop_itself_takes_no_change_without_the_token(site, line):
    with socket.create_connection(("127.0.0.1", address_of(site.state)["loop_port"])) as link:
        link.sendall(line + b"\n")
        assert "error" in json.loads(link.makefile().readlines()[1])
    assert site.status()["mode"] == "auto"


def test_an_idle_server_ends_and_leaves_the_port_open():
    program = (
        "from nnedge.web.server import *; from starlette.responses import Response; "
        "Server(Response(), 0.2).run_on(socket.socket(fileno=int(sys.argv[1])))"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [sys.executable, "-c", program, str(listener.fileno())]
        subprocess.run(words, pass_fds=[listener.fileno()], check=True, timeout=PATIENCE)
        socket.create_connection(listener.getsockname()).close()


# These wait for the first save, which has come by now.
def test_the_status_tells_the_pace_of_the_parts(site):
    assert eventually(lambda: fetch(site, "/api/status")["pace"]) > site.status()["period"] / 2


def test_the_trend_joins_saved_and_unsaved_steps(site):
    asked = eventually(lambda: fetch(site, "/api/status")["prediction_error"] and site.status()["time"])
    made = len(site.parts)
    eventually(lambda: len(site.parts) > made + 2)
    times = fetch(site, "/api/trend?seconds=600")["time"]
    assert times == sorted(times) and times[0] < asked - 3 and times[-1] > asked
    for query in ("trend?seconds=1e99", "trend?end=-1", "events?before=x", f"events?search={'a+' * 101}"):
        assert request(site, f"/api/{query}")[0] == 400
    assert (
        fetch(site, "/api/trend?end=1000")["time"] == [] == fetch(site, "/api/events?search=%25'")["events"]
    )
