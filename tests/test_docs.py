import pkgutil
import re
import shlex
from importlib import import_module

import pytest
import typer

from nnedge.cli import commands
from nnedge.config import Controlled, Manipulated, parse_plant
from nnedge.config.section import Section
from nnedge.io.layout import ports_of, require_time_outs
from tests.rigs import ROOT
from tools.walk.manual import blocks

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES)
SOURCE = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "nnedge").rglob("*.py"))
PLANTS = [(page, text) for page in PAGES for text in blocks(page, "toml") if "[process]" in text]


def parser(name):
    app = typer.Typer(add_completion=False)
    app.command()(import_module(f"{commands.__name__}.{name}").command)
    return typer.main.get_command(app)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def command_lines(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [
        shlex.split(line.removesuffix("&"), comments=True) for line in lines if line.startswith("nnedge ")
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_command_option_and_key_is_described():
    for module in pkgutil.iter_modules(commands.__path__):
        assert f"`nnedge {module.name}" in MANUAL
        options = [name for each in parser(module.name).params for name in each.opts if name[:2] == "--"]
        assert [option for option in options if not re.search(rf"{option}(?![\w-])", MANUAL)] == []
    tables = [table for table in Section.__subclasses__() if table.__module__.startswith("nnedge.config")]
    for table in (Controlled, Manipulated, *tables):
        assert [key for key in table.model_fields if not re.search(rf"[`.\[\n]{key}\b", MANUAL)] == []


@pytest.mark.parametrize(("page", "text"), PLANTS, ids=[page.name for page, _ in PLANTS])
def test_each_job_has_a_plant_that_may_go_to_auto(page, text):
    plant = parse_plant(text)
    assert ports_of(plant)  # checks every URL and address, and opens nothing
    require_time_outs(plant)
    for words in command_lines(page):
        if "--bounds" in words:
            bounded = {word.partition("=")[0] for word in words if "=" in word}
            assert plant.manipulated.keys() <= bounded <= plant.tags.keys()


def test_every_job_in_the_readme_has_a_plant():
    rows = re.findall(r"^\| (?:Control|Work) .*", (ROOT / "README.md").read_text(encoding="utf-8"), re.M)
    jobs = {ROOT / name for name in re.findall(r"docs/[\w-]+\.md", "".join(rows))}
    assert jobs
    assert jobs <= {page for page, _ in PLANTS}


def test_the_commands_that_are_shown_can_be_parsed():
    lines = [words for page in PAGES for words in command_lines(page)]
    assert lines
    for _, name, *arguments in lines:
        parser(name).make_context(name, arguments)


def test_every_kind_of_event_is_listed():
    kinds = set(re.findall(r'(?:Event|alarms\.update)\(\s*"([a-z-]+)"', SOURCE))
    listed = (ROOT / "docs" / "events.md").read_text(encoding="utf-8")
    assert kinds
    assert [kind for kind in kinds if f"`{kind}`" not in listed] == []


def test_the_source_names_pages_that_exist():
    named = set(re.findall(r"docs/[\w-]+\.md", SOURCE))
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_architecture_names_files_that_exist():
    sources = [path for top in ("nnedge", "csrc", "firmware_bridge") for path in (ROOT / top).rglob("*.*")]
    named = re.findall(
        r"`([\w/]+\.(?:py|c|h))`", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    )
    assert named
    assert [name for name in named if not any(path.match(name) for path in sources)] == []
