"""The manual names all that is public, and nothing that is gone."""

import re
import tomllib

import pytest
from manual import pages, reference
from released import surface

import tokenloom as tl

MANUAL = "\n".join(page.read_text("utf-8") for page in pages.PAGES)
DOCS = pages.ROOT / "docs"
FLAG = r"(?<![\w-])--[a-z][a-z-]+"


@pytest.fixture(scope="module")
def present():
    return surface.declared()


@pytest.fixture(scope="module")
def flags(present):
    return {line.split()[-1] for line in present if re.fullmatch(f"tokenloom .*{FLAG}", line)}


def test_the_reference_is_what_the_code_gives():
    assert set(tl.__all__) <= set(reference.names()), "Run tests/released/surface.py."
    assert reference.PAGE.read_text("utf-8") == reference.text(), "Run tests/manual/reference.py."


def test_every_public_name_has_a_docstring():
    assert [name for name in reference.names() if not reference.summary(name)] == []


def test_every_public_name_is_on_the_page_that_the_reference_gives():
    def explained(name):
        page = DOCS / reference.home(name).partition("#")[0]
        code = [*pages.code_spans(page), *(block.text for block in pages.blocks(page))]
        word = name.rpartition(".")[2]
        return word.startswith("__") or re.search(rf"\b{word}\b", " ".join(code))

    assert [name for name in reference.names() if not explained(name)] == []


def test_every_command_is_in_the_table(present):
    commands = {line for line in present if re.fullmatch(r"tokenloom( \w[\w-]*)+", line)}
    leaves = {name for name in commands if not any(c.startswith(f"{name} ") for c in commands)}
    table = re.findall(
        r"^\| `([a-z][a-z\\| -]*[a-z])[ `]", (DOCS / "command-line.md").read_text(), re.M
    )
    listed = set()
    for row in table:
        *group, choices = row.split()
        listed.update(" ".join(["tokenloom", *group, last]) for last in choices.split(r"\|"))
    assert leaves
    assert sorted(leaves - listed) == []


def test_every_route_is_on_the_services_page(present):
    routes = {found[1] for line in present if (found := re.fullmatch(r"[A-Z]+ (/\S*)", line))}
    named = {span.split()[-1] for span in pages.code_spans(DOCS / "service.md")}
    assert routes
    assert sorted(routes - named) == []


def test_every_flag_is_explained(flags):
    assert flags
    assert sorted(flags - set(re.findall(FLAG, MANUAL))) == []


def test_every_flag_in_the_prose_exists(flags):
    spans = [span for page in pages.PAGES for span in pages.code_spans(page)]
    ours = " ".join(
        span for span in spans if not re.search(r"\.py\b|^(pip|zstd|cibuildwheel) ", span)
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
