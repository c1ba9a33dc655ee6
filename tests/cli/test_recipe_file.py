import json
import os
import re

import pytest

import tokenloom as tl
from tokenloom import cli

PROSE = "The loom weaves thread into cloth, and the cloth goes to market.\n" * 20
CODE = "def weave(thread):\n    return [knot for knot in thread]\n" * 20
RECIPE = """\
# Grüße
corpus = ["prose.txt", "code/*.py"]
out = "made"
vocab-size = 280
split = "line"
shard_tokens = 500
terms = "terms.txt"
special-token = ["<eos>"]
role = { eos = "<eos>" }

[weight]
"prose.txt" = 3
"*" = 1.0
"""
FLAGS = (
    "prose.txt code/*.py -o flagged --vocab-size 280 --split line --shard-tokens 500 --terms "
    "terms.txt --special-token <eos> --role eos=<eos> --weight prose.txt=3 --weight *=1.0"
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A recipe's folder, with a name that a glob would misread, seen from beside it."""
    folder = tmp_path / "project [1]"
    (folder / "code").mkdir(parents=True)
    (folder / "prose.txt").write_text(PROSE)
    (folder / "code" / "weave.py").write_text(CODE)
    (folder / "terms.txt").write_text("shuttle\n")
    (folder / "recipe.toml").write_text(RECIPE, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def run(capsys):
    """In this process, as there are many cases."""

    def finished(*arguments):
        cli._app()(["run", *map(str, arguments), "--json"], standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return finished


def test_a_recipe_makes_what_its_flags_make(project, tokenloom, run, monkeypatch):
    facts = json.loads(tokenloom("run", "--config", "project [1]/recipe.toml", "--json"))
    made = tl.open_dataset(facts["dataset"])
    assert made.path == project / "made" / "tokens"
    monkeypatch.chdir(project)
    assert made.manifest == tl.open_dataset(run(*FLAGS.split())["dataset"]).manifest


def test_flags_override_it_and_their_paths_start_where_the_user_stands(project, run, tmp_path):
    (tmp_path / "terms.txt").write_text("bobbin\n")
    flags = ["-o", "here", "--vocab-size", "290", "--terms", "terms.txt"]
    assert run("--config", project / "recipe.toml", *flags)["vocab_size"] == 290
    tok = tl.load(tmp_path / "here" / "tokenizer")
    assert tok.count("bobbin") == 1 < tok.count("shuttle")
    assert os.getcwd() == str(tmp_path)


def test_a_corpus_on_the_command_line_replaces_the_recipes(project, run, tmp_path):
    (tmp_path / "prose.txt").write_text(PROSE[: len(PROSE) // 2])
    facts = run("prose.txt", "--config", project / "recipe.toml", "--weight", "prose.txt=1")
    assert facts["documents"] == 10
    assert tl.load(project / "made" / "tokenizer").count("shuttle") == 1


def test_a_tokenizer_is_found_beside_the_recipe(project, run, tmp_path):
    tok = tl.train(project / "prose.txt", vocab_size=270)
    tok.save(project / "mine")
    (project / "recipe.toml").write_text('corpus = "prose.txt"\nout = "a"\ntokenizer = "mine"')
    (tmp_path / "other.txt").write_text(CODE)
    for more in ([], ["other.txt", "-o", "b"]):
        assert run("--config", project / "recipe.toml", *more)["fingerprint"] == tok.fingerprint


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(project, run, encoding):
    clean = run("--config", project / "recipe.toml", "-o", "clean")
    (project / "recipe.toml").write_text(RECIPE, encoding=encoding, newline="\r\n")
    assert run("--config", project / "recipe.toml")["fingerprint"] == clean["fingerprint"]


def test_every_flag_of_run_is_a_key(project, run, capsys):
    cli._app()(["run", "--help"], standalone_mode=False)
    flags = set(re.findall(r"^  (?:-\w, )?--([\w-]+)", capsys.readouterr().out, re.MULTILINE))
    assert {"out", "skip-bad", "normalization"} < flags
    for key in flags - {"help", "config"}:
        (project / "recipe.toml").write_text(f"{key} = 2024-01-01")
        with pytest.raises(tl.TokenloomError, match=f'{key} is "2024-01-01". Give it'):
            run("--config", project / "recipe.toml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"vocab-sise = 3", "'vocab-sise' is not an option. Did you mean 'vocab-size'?"),
        (b"term_files = 'a.txt'", "Did you mean 'terms'?"),
        (b"zzz = 1", "--help lists"),
        (b"config = 'other.toml'", "'config' is not an option"),
        (b"[run]\nout = 'a'", "no sections"),
        (b"vocab-size = '300'", 'vocab-size is "300". Give it a whole number.'),
        (b"threads = true", "threads is true. Give it a whole number."),
        (b"overwrite = 'no'", "Give it true or false."),
        (b"corpus = ['a', 3]", "corpus is 3. Give it text in quotes."),
        pytest.param(b"skip-bad = 0x" + b"f" * 5000, "skip-bad holds a number", id="huge"),
        pytest.param(
            b"weight = { a = [0x" + b"f" * 5000 + b"] }", "over 64 bits", id="huge inside"
        ),
        (b"reserved = 9223372036854775808", "reserved holds a number of over 64 bits"),
        pytest.param(b"dedup" + b".a" * 999 + b" = 1", "dedup is nested", id="deep"),
        (b"corpus = []", "corpus is empty"),
        (b"weight = { en.txt = 1 }", "a name with a dot in quotes"),
        (b"vocab-size = 1\nvocab_size = 2", "set twice"),
        (b'out = "a\\u0000"', "NUL"),
        (b'\nout = "C:\\data"', "line 2"),
        (b"\nout = 'caf\xe9'", "line 2, is not UTF-8"),
    ],
)
def test_a_mistake_is_named(project, run, content, message):
    (project / "recipe.toml").write_bytes(content)
    with pytest.raises(tl.TokenloomError, match=f"recipe.toml.*{re.escape(message)}"):
        run("--config", project / "recipe.toml")


def test_a_missing_recipe_is_a_users_mistake(project, tokenloom):
    assert "Cannot read nowhere.toml" in tokenloom("run", "--config", "nowhere.toml", exits=2)
