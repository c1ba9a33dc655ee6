"""The report command, and the report that `run` leaves."""

import json
import re
import subprocess
import sys

import published
import pytest

import tokenloom as tl

TEXT = "The zorblax met a zorblax."


@pytest.fixture
def tokenloom(tmp_path):
    def finished(*arguments, stdin="", exits=0):
        command = [sys.executable, "-m", "tokenloom", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == exits, done.stderr
        return done.stderr if exits else done.stdout

    return finished


def test_standard_input_gives_a_table_a_page_and_words_for_extend(tokenloom, tmp_path, gpt2, bert):
    path, outputs = published.path("gpt2"), ["-o", "r.html", "--worst-words", "words.txt"]
    table = tokenloom("report", "-t", path, "-t", published.path("bert"), *outputs, stdin=TEXT)
    rows = {cells[0]: cells[1:] for cells in (re.split("  +", line) for line in table.splitlines())}
    counts = [gpt2.count(TEXT), bert.count(TEXT, add_special_tokens=False)]
    assert table.split()[:2] == ["gpt2", "bert"]
    assert rows["Tokens"] == [str(count) for count in counts]
    assert rows["Bytes per token"] == [f"{len(TEXT) / count:.2f}" for count in counts]
    assert "zorblax" in (tmp_path / "r.html").read_text()
    tokenloom("extend", "-t", path, "--terms", "words.txt", "-o", "extended")
    assert tl.load(tmp_path / "extended").count(TEXT) == 6
    assert "--overwrite" in tokenloom("report", "-t", path, *outputs, stdin=TEXT, exits=2)


def test_json_is_printed_and_written_alike(tokenloom, jsonl, tmp_path):
    (tmp_path / "terms.txt").write_bytes("\ufeffmet\r\nzorblax\r\n".encode())
    options = ["--terms", "terms.txt", "--price", 1e6, "--context", 3, "--width", 2, "--json"]
    corpus = jsonl([{"text": TEXT}])
    printed = tokenloom("report", corpus, "-t", published.path("gpt2"), *options, "-o", "r.json")
    assert json.loads(printed) == json.loads((tmp_path / "r.json").read_text())
    (found,) = json.loads(printed)["tokenizers"]
    assert found["overall"]["price"] == found["overall"]["tokens"]
    assert (found["glossary"]["coverage"], found["context"]) == (0.5, 3)
    assert found["vocabulary"]["embedding_parameters"] == 2 * 50257


def test_labels_do_not_act_on_the_terminal(tokenloom, jsonl):
    corpus = jsonl([{"text": "猫", "lang": "\x1b[2J"}, {"text": "b", "lang": "en"}])
    table = tokenloom("report", corpus, "-t", published.path("gpt2"))
    assert "\x1b" not in table and "\\x1b[2J" in table


def test_run_reports_on_a_pipe_unless_its_recipe_says_not_to(tokenloom, tmp_path):
    arguments = ["run", "-t", published.path("gpt2"), "-o", "out"]
    assert "out/report.html" in tokenloom(*arguments, stdin=TEXT)
    data = json.loads((tmp_path / "out/report.json").read_text())
    assert data["bytes"] == len(TEXT)
    assert data["tokenizers"][0]["name"].endswith("/gpt2/tokenizer.json")
    assert "<title>Tokenizer health: gpt2<" in (tmp_path / "out/report.html").read_text()
    (tmp_path / "recipe.toml").write_text("no-report = true")
    printed = tokenloom(*arguments, "--overwrite", "--config", "recipe.toml", stdin=TEXT)
    assert "report" not in printed
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["tokenizer", "tokens"]


def test_the_report_of_a_run_shows_only_cleaned_text(jsonl, tmp_path):
    letter = {
        "text": "Write to quixby@zorblax.org, quixby@zorblax.org",
        "domain": "quixby@zorblax.org",
    }
    records = [letter, letter, {"text": "vexmo vexmo", "domain": "short"}]
    corpus = tl.Corpus(jsonl(records), redact=["email"], dedup="exact", min_chars=12)
    tl.run(corpus, tmp_path / "out", vocab_size=260)
    data = json.loads((tmp_path / "out/report.json").read_text())
    pieces = data["tokenizers"][0]["overall"]["example"]["pieces"]
    assert "".join(piece["text"] for piece in pieces) == "Write to <EMAIL>, <EMAIL>"
    assert data["documents"] == 1
    for name in ("report.html", "report.json"):
        text = (tmp_path / "out" / name).read_text()
        assert not any(word in text for word in ("quixby", "zorblax", "vexmo"))
