"""One loop's page, in a browser. The tests share a running loop, and each finds it in auto."""

import json
import os
import re
import signal
import subprocess
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from playwright.sync_api import expect

from nnedge.config import read_plant
from nnedge.records import Event
from nnedge.sim.loops import Exchanger
from nnedge.sim.plc import Plc
from nnedge.store import Journal, Models, Store
from nnedge.web.address import call
from tests.running import NNEDGE, Site, eventually, rebar_site
from tests.web.operating import (
    MARKUP,
    PHONE,
    click,
    enter,
    expect_struck,
    first_chart,
    fits_the_screen,
    give_token,
)
from tests.web.test_api import metrics, servers_of
from tests.web.training import store_model
from tools.faults.relays import Network

READING = "controlled.Ts.address"
IN_CONTROL = "Auto: nnedge is in control."
CHARTS = "[...document.querySelectorAll('#charts .chart')]"


def record_a_past(site, plant):
    """Two hours of steps, with an upset in the middle, and 200 events since. Returns the upset's time."""
    with Store(site.state) as store, store.transaction():
        journal = Journal(store, plant)
        rows = np.zeros(7000, journal.step_type)
        rows["number"] = np.arange(len(rows))
        rows["time"] = time.time() - 7200 + rows["number"]
        rows["controlled"], rows["setpoints"] = 620 + np.sin(rows["number"])[:, None], 620
        rows["controlled"][3600], rows["disturbances"][3600] = 777, 33
        for chunk in rows.reshape(-1, 5):
            journal.append(chunk.tobytes(), b"")
        upset = float(rows["time"][3600])
        chatter = [(upset + 600 + i, Event("note", f"Note {i}")) for i in range(200)]
        journal.add_events([(upset, Event("trip", "The pump stalled", "alarm")), *chatter])
    return upset


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    with rebar_site(tmp_path_factory.mktemp("site")) as site:
        site.plc.process.wear = lambda made: None
        # Products that are alike, or a move that is held in manual could trip the next one.
        site.plc.process.used = site.plc.process.used | {"Phi": (21, 23), "t": (1.15, 1.25)}
        site.edit("setpoint = 620", "trip = [300, 900]\nsetpoint = 620")
        site.edit('unit = "m³/h"', f"unit = {json.dumps(MARKUP)}")
        site.edit("tolerance = 1", "# tolerance = 1")
        plant = read_plant(site.plant_file)
        for trusted, headline in ((True, "A good model."), (False, "Do not use this model in auto.")):
            model = store_model(site, activate=trusted)
            with Store(site.state) as store:
                Models(store, plant).keep_verdict(model, trusted, headline)
        site.upset = record_a_past(site, plant)
        with site.running() as site.process, site.producing() as site.parts:
            yield site


@pytest.fixture
def site(running_site, page):
    site = running_site
    site.plc.forced.clear()
    site.plc.enable = site.plc.running = True
    eventually(
        lambda: (
            (status := site.status()) and not status["stale"] and status["controlled"]["Ts"]["value"] < 900
        )
    )
    usual = {"mode": "auto", "reset": True, "learning": True, "setpoints": {"Ts": 620}}
    call(site.state, usual)
    if page.url != site.url:
        page.goto(site.url)
    page.keyboard.press("Escape")
    page.get_by_label("Search the events").fill("")
    page.get_by_label("Time shown").select_option("8 hours")  # which is seldom redrawn
    page.evaluate("scrollTo(0, 0)")
    page.evaluate("token => sessionStorage.token = token", (site.state / "token").read_text().strip())
    expect(page.locator("#summary")).to_have_text(IN_CONTROL)
    return site


def in_new_york(seconds):
    return datetime.fromtimestamp(seconds, ZoneInfo("America/New_York")).strftime("%Y-%m-%d %H:%M:%S")


def until(page, condition):
    """`wait_for_function` needs eval, which the page forbids."""
    return eventually(lambda: page.evaluate(condition))


def spans(page):
    """The stretch of time on each chart, once all are drawn."""
    until(page, f"{CHARTS}.filter((chart) => chart.span).length == 7")
    return {tuple(span) for span in page.evaluate(f"{CHARTS}.map((chart) => chart.span)")}


def held_span(page, seconds):
    def found():
        (start, end), *others = spans(page)
        return not others and end - start == pytest.approx(seconds, rel=0.05) and (start, end)

    return eventually(found)


def test_an_upset_of_an_hour_ago_is_found_and_shown_in_the_browsers_zone(page, site):
    expect(page.locator("#events")).to_contain_text("Note 199")
    click(page, "Older")
    expect(page.locator("#events")).to_contain_text("Note 130")
    click(page, "Newer")
    expect(page.locator("#events")).to_contain_text("Note 199")
    page.get_by_label("Search the events").fill("PUMP alarm")
    expect(page.locator("#events li")).to_have_text([f"{in_new_york(site.upset)}The pump stalled"])

    page.get_by_label("Time shown").select_option("1 hour")
    click(page, in_new_york(site.upset))
    start, end = eventually(lambda: (span := held_span(page, 3600))[1] < site.upset + 1900 and span)
    ticks = [
        (tick.text_content(), tick.get_attribute("x")) for tick in first_chart(page).locator(".tick").all()
    ]
    times = [round(start + (end - start) * float(x.rstrip("%")) / 100) for _, x in ticks]
    assert times and [f"{label[:5]}:00" for label, _ in ticks] == [in_new_york(at)[11:] for at in times]
    for chart, value in ((0, 777), (3, 33)):  # the second is a disturbance
        *_, line, _, _, alarms = page.evaluate(f"{CHARTS}[{chart}].data")
        assert line["x"][line["y"].index(value)] == pytest.approx(site.upset, abs=6)
        assert site.upset in alarms["x"]

    box = first_chart(page).bounding_box()
    across = 56 + (box["width"] - 70) * (site.upset - start) / (end - start)
    page.mouse.move(box["x"] + across, box["y"] + 50)
    expect(page.locator("#hover")).to_contain_text("The pump stalled")
    assert (
        in_new_york(site.upset - 30) < page.locator("#hover time").inner_text() < in_new_york(site.upset + 30)
    )
    expect(page.locator("#hover")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_zoom_stays_on_all_charts_with_finer_data_and_a_way_back(page, site):
    held_span(page, 28800)
    box = first_chart(page).bounding_box()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"] + (box["width"] - 70) / 16, box["y"] + 60, steps=3)
    page.mouse.up()
    span = held_span(page, 1800)
    times = page.evaluate(f"{CHARTS}[0].data.at(-4).x")
    assert len(times) > 1000 and times[0] == pytest.approx(span[0], abs=5)

    with page.expect_response(re.compile("api/trend")):  # a redraw, as when the live window is changed
        page.evaluate("import('./timeline.js').then(({ timeline }) => timeline.onchange())")
    made = len(site.parts)
    eventually(lambda: len(site.parts) > made + 30)
    assert spans(page) == {span}
    low, high = page.evaluate(f"{CHARTS}[0].scale")
    values = page.evaluate(f"{CHARTS}[0].data.at(-4).y.filter(Number.isFinite)")
    assert low < min(values) < max(values) < high and high - low < 2 * np.ptp(values) + 20

    page.locator("#charts").press("+")
    start, _ = held_span(page, 900)
    page.locator("#charts").press("ArrowLeft")
    eventually(lambda: held_span(page, 900)[0] == pytest.approx(start - 450, abs=20))
    click(page, "Zoom out")
    held_span(page, 1800)
    click(page, "Back to live")
    assert held_span(page, 28800)[1] > time.time() - 60
    for seconds in (14400, 7200):
        click(page, "Zoom in")
        assert held_span(page, seconds)[1] > time.time() - 120
    click(page, "Back to live")


def test_a_finger_zooms_on_a_phone_whose_mode_line_stays_in_view(page, site):
    page.set_viewport_size(PHONE)
    page.get_by_label("Time shown").select_option("1 hour")
    held_span(page, 3600)
    first_chart(page).scroll_into_view_if_needed()
    box = first_chart(page).bounding_box()
    points = [{"x": box["x"] + x, "y": box["y"] + 100} for x in (100, 120, 100 + (box["width"] - 70) / 4)]
    if page.context.browser.browser_type.name == "chromium":
        screen = page.context.new_cdp_session(page)
        for kind, point in zip(("touchStart", "touchMove", "touchMove"), points, strict=True):
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    else:  # Playwright can drag a finger only in Chromium
        page.mouse.move(**points[0])
        page.mouse.down()
        page.mouse.move(**points[-1])
        page.mouse.up()
    held_span(page, 900)
    page.locator("#events").scroll_into_view_if_needed()
    expect(page.locator("#summary")).to_be_in_viewport()
    assert fits_the_screen(page)


def test_a_plc_in_stop_strikes_the_values_through(page, site):
    expect_struck(page.locator("output").first, False)
    site.plc.running = False
    expect_struck(page.locator("output").first)
    expect(page.locator("#summary")).to_contain_text(re.compile("Not in control|stopped controlling"))
    found = metrics(site)
    assert found[("nnedge_stale",)] == 1 and found[("nnedge_in_control",)] == 0
    assert ("nnedge_value", "Ts") not in found


def test_one_bad_sensor_is_struck_through_alone(page, site):
    site.plc.forced["disturbances.Tw.address"] = 99
    expect_struck(page.locator("dd").nth(1))
    expect_struck(page.locator("dd").first, False)
    assert {("nnedge_value", "Tw"), ("nnedge_value", "t")} & set(metrics(site)) == {("nnedge_value", "t")}


def test_a_model_that_is_not_to_be_used_is_marked_and_asks(page, site):
    menu = page.get_by_label("Stored model")
    expect(menu.locator("option:checked")).to_have_text("Model 1, running")
    assert "--untrusted" in site.nnedge("set", "--model", "2").stderr
    menu.select_option("⚠ Do not use: model 2, as trained")
    click(page, "Use")
    expect(page.locator("#question")).to_contain_text(re.compile("Do not use this model.*dropped for good"))
    assert site.status()["model"]["id"] == 1
    click(page, "Confirm")
    expect(page.locator("#distrust")).to_be_visible()
    call(site.state, {"model": 1})
    expect(menu.locator("option:checked")).to_have_text("Model 1, running")
    expect(page.locator("#health")).to_contain_text(re.compile("Prediction of Ts is (good|fair|poor)"))


def test_a_reading_takes_colour_and_its_trip_is_reset_only_with_care(page, site):
    reading = page.locator("output").first
    expect(page.locator(".scale").first.locator("span")).to_have_text(
        ["240", "trips outside 300 to 900", "960"]
    )
    expect(reading).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    call(site.state, {"learning": False})
    site.plc.forced[READING] = 638
    expect(reading).to_have_css("background-color", "rgb(255, 200, 61)")
    site.plc.forced |= {READING: 950}
    expect(reading).to_have_css("background-color", "rgb(179, 22, 28)")
    expect(page.locator("#alarms")).to_contain_text("Tripped: Ts = 950")
    site.plc.forced.clear()
    eventually(lambda: site.status()["controlled"]["Ts"]["value"] != 950)
    click(page, "Reset the trip")
    expect(page.locator("#question")).to_contain_text(re.compile(r"First move: Qy from [\d.]+ toward \d"))
    assert site.status()["trip"]
    click(page, "Confirm")
    expect(page.locator("#events")).to_contain_text("An operator reset the trip: Ts = 950")


def test_a_held_enter_key_confirms_nothing(page, site):
    call(site.state, {"mode": "shadow", "learning": False})
    expect(page.locator("#summary")).to_contain_text("watching, with learning off")
    expect(page.get_by_text("what nnedge would do")).to_be_visible()
    page.get_by_role("button", name="Auto").focus()
    for _ in range(6):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    expect(page.locator("#question")).to_contain_text(re.compile(r"First move: Qy from [\d.]+ toward"))
    page.keyboard.press("Enter")
    expect(page.locator("#question")).to_be_hidden()
    assert site.status()["mode"] == "shadow"
    click(page, "Auto")
    click(page, "Confirm")
    expect(page.locator("#summary")).to_have_text(IN_CONTROL)


def test_a_move_is_refused_while_enable_is_withheld(page, site):
    call(site.state, {"mode": "manual"})
    site.plc.enable = False
    expect(page.locator("#summary")).to_contain_text("waits for the PLC")
    expect(page.get_by_text("New move, 20 to 520")).to_be_visible()
    enter(page, "New move of Qy", 201.5)
    expect(page.locator("#refusal")).to_contain_text("while the PLC withholds permission")
    assert not any(
        "201.5" in event["message"] for event in site.status()["events"] if event["kind"] == "operator"
    )
    site.plc.enable = True
    expect(page.locator("#summary")).to_contain_text("Manual")
    page.get_by_label("New move of Qy").press("Enter")
    expect(page.locator("#refusal")).to_be_hidden()
    eventually(lambda: site.parts[-1].moves[0] == 201.5)


def test_a_change_to_a_hung_controller_fails_and_is_never_made(page, site):
    hung = [site.process.pid, *servers_of(site)]  # as when the whole machine stalls
    try:
        for process in hung:
            os.kill(process, signal.SIGSTOP)
        enter(page, "New setpoint of Ts", 555)
        expect(page.locator("#pending")).to_be_visible()
        expect(page.locator("#refusal")).to_contain_text("Failed")
        expect(page.locator("#summary")).to_contain_text("not known")
    finally:
        for process in hung:
            os.kill(process, signal.SIGCONT)
    expect(page.locator("#stale")).to_be_hidden()
    enter(page, "New setpoint of Ts", 610)
    expect(page.locator("#events")).to_contain_text("setpoint of Ts to 610")
    expect(page.locator("#events")).not_to_contain_text("setpoint of Ts to 555")


def test_a_change_needs_the_token_and_the_plants_words_stay_text(page, site):
    page.evaluate("sessionStorage.clear()")
    expect(page.locator(".unit").nth(1)).to_have_text(MARKUP)
    expect(page.locator("output").nth(1)).to_have_text(re.compile(r"^\d+\.\d$"))
    enter(page, "New setpoint of Ts", 600)
    page.get_by_label("Token").fill("wrong")
    click(page, "Confirm")
    expect(page.locator("#question")).to_contain_text("That was not the token")
    give_token(page, site.state)
    expect(page.get_by_text("Setpoint 600", exact=True)).to_be_visible()
    assert spans(page) and not page.locator("img").count()


def test_a_slow_loop_refuses_a_vain_reset_and_shows_a_cut_link(page, tmp_path):
    with Plc(Exchanger(100), period=60, lockstep=False) as plc:
        site, network = Site(plc, tmp_path), Network(plc.port)
        site.edit(f":{plc.port}?", f":{network.port}?")
        site.edit("[io]", '[control]\nlaw = "pid"\npid.valve = { gain = 1, integral_time = 600 }\n[io]')
        site.edit("[disturbances.inlet]", "[disturbances.inlet]\ntrip = [5, 30]")
        plc["disturbances.inlet.address"] = 35
        with site.running():
            page.goto(site.url)
            expect(page.locator("#alarms")).to_contain_text("Tripped: inlet = 35")
            plc["disturbances.inlet.address"] = 37
            expect(page.locator("dd").nth(1)).to_contain_text("37")
            click(page, "Reset the trip")
            click(page, "Confirm")
            give_token(page, site.state)
            expect(page.locator("#refusal")).to_contain_text("cannot be reset while inlet = 37")
            assert "inlet = 35" in site.status()["trip"] and "reset the trip" not in site.log
            page.locator("#refusal").click()
            expect(page.locator("#refusal")).to_be_hidden()
            steps = site.status()["steps"]
            network.unplug()
            expect_struck(page.locator("output").first)
            assert site.status()["steps"] == steps and ("nnedge_value", "outlet") not in metrics(site)


def test_watching_the_demo_to_its_end(page):
    with subprocess.Popen(
        [*NNEDGE, "demo", "--steps", "9000", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            page.goto(next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line))))
            expect(page.locator("#summary")).to_have_text(IN_CONTROL)
            expect(page.locator("output").first).to_have_text(re.compile(r"619\.|620\."))
            expect(first_chart(page).locator("path.trace")).not_to_have_count(0)
        finally:
            demo.terminate()
            demo.communicate()
    expect(page.locator("#stale")).to_contain_text("These values are old")
