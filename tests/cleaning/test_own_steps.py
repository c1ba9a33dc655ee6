"""Users' own steps, and the documents that they see."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from commands import run
from sectioning import sections_of

import tokenloom as tl

ROWS = [{"id": f"n{n}", "text": f"note {n}", "meta": {"score": n % 4}} for n in range(40)]


@pytest.fixture
def notes(tmp_path):
    # The blank line keeps lines and records from having the same numbers.
    (file := tmp_path / "notes.jsonl").write_text("\n" + "\n".join(map(json.dumps, ROWS)))
    return file


@pytest.fixture(scope="module")
def tok():
    return tl.train(tl.Corpus.from_texts(["note NOTE"]), vocab_size=260)


def best(document):
    return document.text.upper() if document.fields["meta"]["score"] == 3 else None


def test_documents_have_their_fields_and_places(notes):
    found = [(d.text, d.fields, d.file, d.line) for d in tl.Corpus(notes).documents()]
    assert found == [(row["text"], row, str(notes), n) for n, row in enumerate(ROWS, 2)]


@pytest.mark.parametrize("section", [200, 1 << 20])
def test_what_a_step_keeps_and_drops_can_be_traced(notes, tok, tmp_path, section):
    corpus = tl.Corpus(notes, steps=[best])
    with sections_of(section):
        data = tl.build(corpus, tok, tmp_path / "out", shuffle=1)
    origins = [data.origin(n) for n in range(len(data))]
    kept = {(o.id, o.file, o.line, tok.decode(data[n][:-1])) for n, o in enumerate(origins)}
    assert kept == {(f"n{n}", "notes.jsonl", n + 2, f"NOTE {n}") for n in range(3, 40, 4)}
    dropped = [(each.reason, each.document.line) for each in corpus.dropped]
    assert dropped == [("best", n + 2) for n in range(40) if n % 4 != 3]


def test_steps_run_in_order_and_before_the_built_in_ones(notes):
    steps = [lambda d: d.text[:6], lambda d: f"{d.text} a@example.com"]
    corpus = tl.Corpus(notes, steps=steps, redact="email", dedup="exact")
    assert list(corpus) == [f"note {n} <EMAIL>" for n in range(10)]


@pytest.mark.parametrize(
    ("step", "problem"),
    [(lambda d: d.fields["score"], "raised KeyError"), (lambda d: True, "returned a bool")],
)
def test_a_faulty_step_is_named_with_the_document(notes, step, problem):
    with pytest.raises(tl.TokenloomError, match=rf"notes\.jsonl, line 2: the step .* {problem}"):
        list(tl.Corpus(notes, steps=[step]))


def test_a_step_is_named_on_the_command_line(notes, tok, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tok.save("tok")
    (tmp_path / "own_filters.py").write_text("def few(d): return d.text if d.line < 5 else None")
    result = run("count", notes, "-t", "tok", "--step", "own_filters:few", "--json")
    assert json.loads(result.stdout)["documents"] == 3


def test_the_report_s_advice_repeats_a_step(notes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = " ".join(f"w{n * 7919:x}" for n in range(2000))
    tl.train(tl.Corpus.from_texts([words]), vocab_size=700).save("tok")
    (tmp_path / "advised.py").write_text("def longer(d): return d.text * 100")
    result = run("report", notes.name, "-t", "tok", "--step", "advised:longer")
    (advice,) = re.findall(r"tokenloom (prune .*)", result.stdout)
    assert "--step advised:longer" in advice
    run(*shlex.split(advice.replace("TRAINING_TEXT", notes.name)))
    assert tl.load("tok-pruned").vocab_size < 700


def test_resuming_depends_on_a_step_s_helpers_and_not_on_the_process(tmp_path):
    (tmp_path / "own.py").write_text(
        "from helper import tidy\n"
        "BANNED = set('abcdefgh')\n"
        "class Keep:\n"
        "    def __call__(self, d): return None if d.text in BANNED else tidy(d.text)\n"
        "keep = Keep()\n"
    )
    code = (
        "import tokenloom as tl; print(tl.Corpus('own.py', steps='own:keep').snapshot().steps_key)"
    )
    path = os.pathsep.join(map(os.path.abspath, sys.path))

    def key(seed, method):
        (tmp_path / "helper.py").write_text(f"def tidy(text): return text.{method}()")
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": path}
        return subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path, env=env)

    assert key("1", "lower") == key("2", "lower") != key("1", "upper")


def test_redaction_reaches_the_fields_and_a_steps_error(tmp_path):
    record = {"text": "a@example.com", "id": "b@example.com", "meta": {"to": ["c@example.com", 1]}}
    (file := tmp_path / "a.jsonl").write_text(json.dumps(record))
    (document,) = tl.Corpus(file, redact="email").documents()
    assert document.fields == {"text": "<EMAIL>", "id": "<EMAIL>", "meta": {"to": ["<EMAIL>", 1]}}
    with pytest.raises(tl.TokenloomError, match=r"KeyError\('<EMAIL>'\)"):
        list(tl.Corpus(file, redact="email", steps=[lambda d: {}[d.text]]))


def test_a_work_folder_quotes_no_bad_record_under_redaction(tok, tmp_path):
    (file := tmp_path / "a.jsonl").write_text('{"text": "note"}\n{"a@example.com": 1}\n')

    def stop(stage, done, total):
        if done == total:
            raise KeyboardInterrupt

    corpus = tl.Corpus(file, redact="email", skip_bad=True)
    with pytest.raises(KeyboardInterrupt):
        tl.build(corpus, tok, tmp_path / "out", progress=stop)
    (log,) = tmp_path.glob("**/section-*.log")
    assert '"line":2' in log.read_text()
    assert "example.com" not in log.read_text()
