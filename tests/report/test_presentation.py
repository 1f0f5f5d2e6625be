"""How the report reads: its numbers, its charts, and its page on a phone and on paper."""

from dataclasses import replace

import numpy as np
import pytest

from nnedge.config import parse_plant
from nnedge.control.build import build_engine
from nnedge.history.read import History
from nnedge.models.glitches import seen
from nnedge.quantities import duration, estimates, number
from nnedge.records import Path, Recording
from nnedge.report.charts import BUCKETS, dots, line
from nnedge.report.training import write_report
from tests.rigs import need
from tools.browser import chromium

LONG = "Plant.Line4.Dryer_outlet_temperature_PV"
PLANT = f"""
process = {{kind = "dynamic", period = 600}}
controlled."{LONG}" = {{range = [0, 400], setpoint = 110, unit = "°C"}}
manipulated."{LONG.replace("PV", "OP")}" = {{range = [0, 100], safe = 0, unit = "m³/h"}}
disturbances.d = {{range = [0, 50]}}
"""
CUT = "[...document.querySelectorAll('td, th')].filter(e => e.getBoundingClientRect().right > innerWidth)"


@pytest.fixture(scope="module")
def fitted():
    random, plant = np.random.default_rng(0), parse_plant(PLANT)
    u, d = (random.uniform(*ends, 30).repeat(15)[:, None] for ends in ((30, 70), (10, 30)))
    y = 2 * u - d + 30
    for k in range(1, len(y)):
        y[k] = 0.8 * y[k - 1] + 0.2 * (2 * u[k - 1] - d[k - 1] + 30)
    history, engine = History(Recording(random.normal(y, 0.1), u, d)), build_engine(plant)
    training = engine.fit(history.recording, lambda done: None)
    paths = [replace(path, gain_interval=(-1.5, 2.5), dead_time_interval=(0, 900)) for path in training.paths]
    return plant, history, replace(training, paths=tuple(paths)), engine.state()


@pytest.fixture(scope="module")
def report(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, *fitted, 7, 3)
    return path


def test_times_and_numbers_have_no_exponent():
    times = {0: "0 s", 0.0123: "0.012 s", 95: "95 s", 150: "2.5 min", 14300: "4 h", 4e5: "4.6 days"}
    assert {seconds: duration(seconds) for seconds in times} == times
    assert [number(value, 3) for value in (14321, 1234567, -0.0, 0.00123456)] == [
        "14300",
        "1230000",
        "0",
        "0.00123",
    ]


def test_a_path_is_shown_with_its_units_and_intervals():
    plant = parse_plant(PLANT)
    path = Path("d", LONG, 2.0, 14300, 0, False, (-0.5, 4.25), (7200, 20000), None)
    assert estimates(plant, path) == [("+2 °C per d", "-0.5 to +4.25"), ("4 h", "2 h to 5.6 h"), ("0 s", "")]
    assert estimates(plant, Path("d", LONG, 0.0))[0] == ("none found", "")


def test_dots_keep_every_spike_and_skip_missing_readings():
    values = np.random.default_rng(0).normal(size=50_003)
    values[::3] = np.nan
    values[[7, 20_002, -1]] = 50, -60, 70
    drawn = dots(np.arange(len(values)), values, "")["y"]
    assert len(drawn) <= 4 * BUCKETS
    assert {50, -60, 70} <= set(drawn)
    assert None not in drawn


def test_a_line_joins_sparse_readings_but_not_across_an_outage():
    values = np.full(1000, np.nan)
    values[:400:10] = values[700::10] = 1
    assert line(np.arange(1000), values, "", "")["y"] == [1] * 40 + [None] + [1] * 30


def test_a_glitch_is_not_seen_but_an_excursion_is():
    for seed in range(20):
        values = np.random.default_rng(seed).uniform(50, 150, 400)
        assert len(seen(values)) == 400
        assert seen(np.r_[0, values, np.nan, 400, 390]).tolist() == values.tolist()
        assert seen(np.r_[values, 150:300:10]).max() == 290


def test_the_report_names_its_model_and_whether_it_is_active(fitted, report, tmp_path):
    assert "<b>Model 7</b>, trained on 20" in report.read_text("utf-8")
    assert "made the active model, in place of model 3" in report.read_text("utf-8")
    plant, history, training, state = fitted
    useless = replace(training, error=training.error * 1e4, predicted=-training.predicted)
    assert not write_report(tmp_path / "poor.html", plant, history, useless, state, 7, 3).trusted
    assert "<b>not</b> made active: model 3 stayed" in (tmp_path / "poor.html").read_text("utf-8")


def test_on_a_phone_no_table_is_cut_and_a_swipe_scrolls(report):
    need("browser")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True)
        page.goto(report.as_uri())
        assert "-1.5 to +2.5" in page.inner_text(".gains")
        assert page.evaluate(f"{CUT}.length") == 0
        chart = page.locator(".chart").first
        chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
        span = chart.evaluate("chart => chart.span")
        top, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 8]):
            point = {"x": 200 + 3 * step, "y": 450 - 15 * step}
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        while page.evaluate("scrollY") <= top:
            assert chart.evaluate("chart => chart.span") == span
        assert chart.evaluate("chart => chart.span") == span


def test_a_chart_tells_its_values_and_zooms(fitted, report):
    need("browser")
    with chromium() as browser:
        page = browser.new_page()
        page.goto(report.as_uri())
        chart = page.locator(".chart").first
        chart.scroll_into_view_if_needed()
        box, (_, hours) = chart.locator("svg").first.bounding_box(), chart.evaluate("chart => chart.span")
        page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
        value, at = map(float, page.locator("output").first.inner_text().split(" at "))
        assert value == pytest.approx(fitted[1].recording.controlled[round(6 * at), 0])
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
        page.mouse.up()
        assert chart.evaluate("chart => chart.span") == pytest.approx([hours / 4, hours / 2], rel=0.02)
        chart.dblclick()
        assert chart.evaluate("chart => chart.span") == [0, hours]

        low, high = chart.evaluate("chart => chart.scale")
        page.mouse.move(box["x"] + 10, box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + 200, box["y"] + box["height"] + 10)
        page.mouse.up()
        assert chart.evaluate("chart => chart.scale") == pytest.approx([low, (low + high) / 2], rel=0.02)

        figure = page.locator("figure").filter(has=page.locator("button[value=predicted]"))
        for shown in (["measured"], ["measured", "predicted"]):
            figure.get_by_role("button", name="predicted").click()
            names = figure.locator(".chart").evaluate("chart => chart.shown.map(({ name }) => name)")
            assert list(filter(None, names)) == shown


def test_on_paper_each_chart_stays_in_its_place(report):
    need("browser")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.goto(report.as_uri())
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 700, "height": 900})  # A4, less its margins
        spare = "chart => chart.clientWidth - chart.querySelector('svg').getBoundingClientRect().width"
        assert {chart.evaluate(spare) for chart in page.locator(".chart").all()} == {72}  # for the labels
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
        assert page.evaluate(f"{CUT}.length") == 0
