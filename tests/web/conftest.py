import os

import pytest
from playwright.sync_api import expect

from tests.rigs import need
from tests.running import PATIENCE
from tools.browser import chromium, firefox

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    in_firefox = os.environ.get("NNEDGE_BROWSER") == "firefox"
    need("firefox" if in_firefox else "browser")
    with (firefox if in_firefox else chromium)() as browser:
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """In a zone that is not UTC, with a touch screen. The tests share it."""
    page, errors = browser.new_page(timezone_id="America/New_York", has_touch=True), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on(
        "request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or errors.append(sent.url)
    )
    return page, errors


@pytest.fixture
def page(tab):
    page, errors = tab
    errors.clear()
    page.set_viewport_size({"width": 1280, "height": 900})
    yield page
    assert not errors
