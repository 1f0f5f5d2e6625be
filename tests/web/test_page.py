import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.rigs import need
from tests.running import NNEDGE, PATIENCE, eventually
from tools.browser import chromium

expect.set_options(timeout=PATIENCE * 1000)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    need("browser")
    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or errors.append(sent.url))
        yield page
        assert not errors


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def test_watching_the_demo_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    with subprocess.Popen(
        [*NNEDGE, "demo", "--steps", "9000", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            page.goto(next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line))))
            expect(page.locator("#summary")).to_have_text("Auto: nnedge is in control.")
            expect(page.locator("output").first).to_have_text(re.compile(r"619\.|620\."))
            expect(page.locator(".chart").first.locator("path.js-line")).not_to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
        finally:
            demo.terminate()
            demo.communicate()
    expect(page.locator("#stale")).to_contain_text("These values are old")


def test_an_operators_shift(page, site):
    site.edit("setpoint = 620", "trip = [300, 900]\nsetpoint = 620")
    site.edit('unit = "m³/h"', f"unit = {json.dumps(MARKUP)}")
    site.edit("tolerance = 1", "tolerance = 0.05 # 1")
    site.train()
    with site.running("shadow"), site.producing() as parts:
        page.goto(site.url)
        expect(page.get_by_text("what nnedge would do")).to_be_visible()
        expect(page.locator(".unit").nth(1)).to_have_text(MARKUP)
        assert not page.locator("img").count()
        expect(page.locator("output").first).to_have_text(re.compile(r"^\d{3}\.\d\d$"))

        expect(page.get_by_label("Stored model")).to_have_value('{"model":1,"as_trained":false}')
        page.get_by_label("Stored model").select_option("Model 1 as trained")
        click(page, "Use")
        expect(page.locator("#question")).to_contain_text("dropped for good")
        click(page, "Cancel")

        click(page, "Auto")
        click(page, "Cancel")
        page.get_by_label("New setpoint of Ts").fill("600")
        click(page, "Set")
        for token in ("wrong", (site.state / "token").read_text()):
            page.get_by_label("Token").fill(token)
            click(page, "Confirm")
        expect(page.get_by_text("Setpoint 600 ± 0.05")).to_be_visible()
        assert site.status()["mode"] == "shadow"

        click(page, "Auto")
        click(page, "Confirm")
        eventually(lambda: parts[-1].truth[0] == pytest.approx(600, abs=1))

        site.plc.forced["controlled.Ts.address"] = 950
        expect(page.locator("#alarms")).to_contain_text("Tripped: Ts = 950")
        page.set_viewport_size({"width": 360, "height": 700})
        page.locator("#events").scroll_into_view_if_needed()
        expect(page.locator("#alarms li").first).to_be_in_viewport()
        site.plc.forced.clear()
        eventually(lambda: site.status()["controlled"]["Ts"]["value"] != 950)
        click(page, "Reset the trip")
        expect(page.locator("#summary")).to_have_text("Auto: nnedge is in control.")
        expect(page.locator("#events")).to_contain_text("An operator reset the trip")
