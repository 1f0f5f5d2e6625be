import pkgutil
import re

import pytest

from nnedge.cli import commands
from nnedge.config import Controlled, Manipulated, parse_plant
from nnedge.config.section import Section
from tests.rigs import ROOT
from tools.walk.manual import blocks

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_command_and_key_is_described():
    for module in pkgutil.iter_modules(commands.__path__):
        assert f"`nnedge {module.name}" in MANUAL
    tables = [table for table in Section.__subclasses__() if table.__module__.startswith("nnedge.config")]
    for table in (Controlled, Manipulated, *tables):
        assert [key for key in table.model_fields if not re.search(rf"[`.\[\n]{key}\b", MANUAL)] == []


def test_the_sample_configuration_is_valid():
    assert parse_plant(blocks(ROOT / "docs" / "configuration.md", "toml")[0]).io.trigger
