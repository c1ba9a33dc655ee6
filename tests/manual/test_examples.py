"""Every page's examples, in order, in a scratch folder."""

import os
import re
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from manual import inputs, pages
from manual.following import Reader
from manual.scenes import SCENES
from s3_server import s3_endpoint  # noqa: F401

# A command or a Python block that starts so is not run.
EXEMPT = {
    r"make ": "It would run these tests again, or take minutes. test_names.py checks the target.",
    r"pip install ": "It would change the tests' environment. test_names.py checks the extra.",
    r"(\.venv/bin/)?python benchmarks/": "It needs large corpora and a quiet machine.",
    r"tokenloom convert .*--converter |llama-": "It needs llama.cpp. make test-ecosystem runs it.",
    r"dask ": "It names other machines. The page's build runs on a local cluster instead.",
    r"\w+=1 vllm ": "make test-vllm runs it.",
    r"encoding = tiktoken\.": "It downloads from OpenAI. tests/compat covers the stand-in.",
}
RUN, SHOWN = {"python", "sh"}, {"json", "text", "toml"}


def is_exempt(example):
    return any(re.match(start, example) for start in EXEMPT)


def examples(page):
    for block in pages.blocks(page):
        if block.language in RUN:
            yield from pages.commands(block) if block.language == "sh" else [block.text]


@pytest.fixture(scope="module")
def brought(tmp_path_factory):
    inputs.write(folder := tmp_path_factory.mktemp("inputs"), inputs.files())
    return folder


@pytest.fixture
def reader(brought, s3_endpoint, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(shutil.copytree(brought, tmp_path / "work"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("TOKENLOOM_REGISTRY", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("TOKENLOOM_SHARDS_DIR", str(tmp_path / "shards"))
    monkeypatch.setenv("TOKENLOOM_ENCODINGS_URL", (tmp_path / "no-encodings").as_uri())
    yield (reader := Reader(monkeypatch))
    reader.stop_serving()


@pytest.mark.parametrize(
    "page",
    [page for page in pages.PAGES if not all(map(is_exempt, examples(page)))],
    ids=lambda page: page.name,
)
def test_a_page(page, reader):
    with SCENES.get(page.name, nullcontext)(reader):
        command = ""
        for block in pages.blocks(page):
            if block.language == "json" and command.startswith("curl "):
                reader.expect_json(block.text)
            command = ""
            if block.language == "python" and not is_exempt(block.text):
                reader.python(block.text, str(page), block.line)
            elif block.language == "sh":
                for command in pages.commands(block):
                    if not is_exempt(command):
                        reader.shell(command)


def test_no_block_escapes_under_another_label():
    labels = {block.language for page in pages.PAGES for block in pages.blocks(page)}
    assert labels <= RUN | SHOWN


def test_every_exemption_and_scene_is_needed():
    written = [example for page in pages.PAGES for example in examples(page)]
    assert [start for start in EXEMPT if not any(re.match(start, e) for e in written)] == []
    assert set(SCENES) <= {page.name for page in pages.PAGES}


@pytest.mark.parametrize(
    ("language", "example"),
    [
        ("python", "'é'.upper()  # 'E'"),
        ("sh", 'tokenloom --version  # prints "no such words"'),
        ("sh", "tokenloom --no-such-option"),
        ("sh", "false | cat"),
        ("sh", "echo tcp://scheduler.invalid:8786"),
    ],
)
def test_a_wrong_example_fails(reader, language, example):
    with pytest.raises(AssertionError):
        reader.python(example, "page", 1) if language == "python" else reader.shell(example)
