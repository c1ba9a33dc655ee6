"""The manual names all that is public, and nothing that is gone."""

import re
import tomllib

import pytest
import typer
from manual import pages, reference

import tokenloom as tl
from tokenloom import cli
from tokenloom.service.app import create_app
from tokenloom.service.catalog import StartupSnapshot
from tokenloom.service.request_record import STREAM_PATH
from tokenloom.service.settings import Settings

MANUAL = "\n".join(page.read_text("utf-8") for page in pages.PAGES)
DOCS = pages.ROOT / "docs"
FLAG = r"(?<![\w-])--[a-z][a-z-]+"


def _commands(name, command):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", inner)


@pytest.fixture(scope="module")
def commands():
    return dict(_commands("tokenloom", typer.main.get_command(cli._app())))


@pytest.fixture(scope="module")
def flags(commands):
    options = (each for command in commands.values() for p in command.params for each in p.opts)
    return {option for option in options if re.fullmatch(FLAG, option)}


def test_the_reference_is_what_the_code_gives():
    assert reference.PAGE.read_text("utf-8") == reference.text(), "Run tests/manual/reference.py."


def test_every_public_name_has_a_docstring():
    assert [name for name in reference.names() if not reference.summary(name)] == []


def test_every_public_name_is_on_the_page_that_the_reference_gives():
    assert [name for name in reference.names() if not reference.is_explained(name)] == []


def test_every_command_is_in_the_table(commands):
    leaves = {name for name, command in commands.items() if not hasattr(command, "commands")}
    table = re.findall(
        r"^\| `([a-z][a-z\\| -]*[a-z])[ `]", (DOCS / "command-line.md").read_text(), re.M
    )
    listed = set()
    for row in table:
        *group, choices = row.split()
        listed.update(" ".join(["tokenloom", *group, last]) for last in choices.split(r"\|"))
    assert leaves
    assert sorted(leaves - listed) == []


def test_every_route_is_on_the_services_page(tmp_path):
    tok = tl.load(pages.ROOT / "tests/released/stored/tokenizer-1-bpe")
    tl.Registry(registry := str(tmp_path / "registry.db")).publish("any", tok)
    app = create_app(Settings(registry=registry), StartupSnapshot())
    routes = app.fastapi_app.openapi()["paths"]
    named = {span.split()[-1] for span in pages.code_spans(DOCS / "service.md")}
    assert routes
    assert sorted({*routes, STREAM_PATH} - named) == []


def test_every_flag_is_explained(flags):
    assert flags
    assert sorted(flags - set(re.findall(FLAG, MANUAL))) == []


def test_every_flag_in_the_prose_exists(flags):
    spans = [span for page in pages.PAGES for span in pages.code_spans(page)]
    ours = " ".join(
        span for span in spans if not re.search(r"\.py\b|^(pip|zstd|xcode-select) ", span)
    )
    assert sorted(set(re.findall(FLAG, ours)) - flags - {"--help"}) == []


def test_make_targets_extras_and_paths_exist():
    targets = re.findall(r"^([a-z-]+):", (pages.ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"(?:^|`)make ([a-z][a-z-]*)", MANUAL, re.M)) == set(targets)

    project = tomllib.loads((pages.ROOT / "pyproject.toml").read_text())["project"]
    extras = ",".join(re.findall(r"pip install '[\w.]+\[(.+?)\]", MANUAL)).split(",")
    assert set(extras) <= set(project["optional-dependencies"])

    paths = re.findall(
        r"(?<=[` ])(?:benchmarks|kernel|scripts|src|tests)/[a-z_/.]+\b(?=[` \n])", MANUAL
    )
    assert [path for path in paths if not (pages.ROOT / path).exists()] == []
