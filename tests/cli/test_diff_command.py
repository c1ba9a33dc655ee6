"""The diff command: its gates, and what it prints."""

import json

import commands
import pytest
from diff.material import GROWN, RECORDS, made, written

import tokenloom as tl
from tokenloom.tokenizer.spec import Spec, models


@pytest.fixture
def folders(tmp_path):
    made().save(tmp_path / "old")
    made(GROWN).save(tmp_path / "new")
    written(tmp_path, RECORDS)
    return tmp_path


@pytest.mark.parametrize(
    "arguments, status",
    [
        ("new old", 0),
        ("new old --fail-on breaking", 1),
        ("new old --fail-on compatible", 1),
        ("old new --fail-on breaking", 0),
        ("old new --fail-on compatible", 1),
        ("old new prompts.jsonl --fail-on breaking --fail-on prompts", 1),
        ("old old prompts.jsonl --fail-on compatible --fail-on prompts", 0),
    ],
)
def test_a_gate_sets_the_status_and_the_result_is_still_printed(folders, arguments, status):
    done = commands.run("diff", *arguments.split(), "--json", cwd=folders, exits=status)
    assert ("Failed: --fail-on" in done.stderr) == bool(status)
    a, b = (tl.load(folders / name) for name in arguments.split()[:2])
    assert json.loads(done.stdout)["changes"] == tl.diff(a, b).to_dict()["changes"]


@pytest.mark.parametrize(
    "options, message",
    [("--fail-on=any", "Choose from breaking"), ("--fail-on=prompts", "need a corpus")],
)
def test_a_gate_that_could_not_fail_is_refused(tokenloom, folders, options, message):
    assert message in tokenloom("diff", "old", "new", options, cwd=folders, exits=2)


def test_tokens_templates_and_prompts_stay_text_in_the_terminal(tokenloom, folders):
    odd = "\x1b[2J\u202e[bold]\r\nVerdict:"
    made(Spec(models.WordLevel(("?", odd), 0), chat_template=odd)).save(folders / "odd")
    made(chat_template="a").save(folders / "chat")
    written(folders, [{"text": odd, "lang": odd}])
    shown = tokenloom("diff", "chat", "odd", "prompts.jsonl", cwd=folders)
    lines = shown.split("\n")
    assert all(map(str.isprintable, lines))
    assert sum(line.startswith("Verdict:") for line in lines) == 1
    assert r"  1 \x1b[2J\u202e[bold]\r↵Verdict:" in lines


def test_byte_level_tokens_are_shown_as_their_text(tokenloom, tmp_path):
    old = tl.train(tl.Corpus.from_texts(["ab ab"]), vocab_size=258)
    old.save(tmp_path / "old")
    tl.extend(old, terms=["мир"]).save(tmp_path / "new")
    written(tmp_path, [{"text": "ab мир"}])
    word = tl.load(tmp_path / "new").encode(" мир")[0]
    shown = tokenloom("diff", "old", "new", "prompts.jsonl", "--examples", 6, cwd=tmp_path)
    assert f"  {word} ·мир\n" in shown and f"·мир[{word}]" in shown and r"\xd0[" in shown
