import os

import pytest
from hypothesis import Phase, settings
from threadpoolctl import threadpool_limits

from tests.running import rebar_site

threadpool_limits(1)  # the workers already fill the cores
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, phases=(Phase.explicit, Phase.generate)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr}"
    return report


@pytest.fixture
def site(tmp_path):
    with rebar_site(tmp_path) as site:
        yield site
