import json
import logging
import shlex
import signal
import sys

import pytest

from tokenloom import cli


@pytest.fixture
def tokenloom(location, tmp_path, monkeypatch, capsys):
    """Runs the command in this process, and gives its stdout and its stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKENLOOM_REGISTRY", location)
    monkeypatch.setattr(logging.getLogger("tokenloom"), "handlers", [])

    def finished(line, exits=0):
        monkeypatch.setattr(sys, "argv", ["tokenloom", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == exits, printed.err
        return printed

    handler = signal.getsignal(signal.SIGTERM)
    yield finished
    signal.signal(signal.SIGTERM, handler)


def test_from_publishing_to_rolling_back(tokenloom, family, tmp_path):
    assert "There is no registry" in tokenloom("registry list", exits=2).err
    for number, tok in enumerate(family, 1):
        tok.save(f"v{number}")
        assert tokenloom(f"registry publish chat -t v{number}").out == f"chat@{number}\n"
    assert tokenloom("registry promote chat@1 prod").out == "chat@prod is version 1.\n"
    (tmp_path / "past.jsonl").write_text('{"text": "a shuttle"}\n{"text": "warp"}\n')
    assert "2 prompts: 1 change" in tokenloom("registry promote chat@2 prod past.jsonl").out
    assert json.loads(tokenloom("encode -t chat@prod --json 'a shuttle'").out)["ids"] == family[
        1
    ].encode("a shuttle")

    refused = tokenloom("registry promote chat@3 prod --json", exits=1)
    assert json.loads(refused.out)["diff"]["verdict"] == "breaking"
    assert "--allow-breaking" in refused.err
    tokenloom("registry promote chat@3 prod --allow-breaking --expect 2 --note 'new \x1b[2J model'")
    assert tokenloom("registry rollback chat@prod").out == "chat@prod is version 2 (was 3).\n"

    assert "new \\x1b[2J model" in tokenloom("registry history chat@prod").out
    moves = json.loads(tokenloom("registry history chat --json").out)["moves"]
    assert [move["version"] for move in moves] == [1, 2, 3, 2]
    listed = json.loads(tokenloom("registry list --json").out)["versions"]
    assert [version["aliases"] for version in listed] == [[], ["prod"], ["latest"]]
    elsewhere = tokenloom("registry publish copy -t chat@prod --registry other.db", exits=2)
    assert "other.db" in elsewhere.err


def test_recording_and_asking(tokenloom, stocked, tmp_path):
    (tmp_path / "web.txt").write_text("warp and weft")
    tokenloom("build web.txt -t chat@prod -o data")
    assert tokenloom("registry record --dataset data").out.startswith("Recorded dataset")
    tokenloom("registry record --checkpoint run-7 -t chat@prod --dataset data")
    assert "checkpoint run-7 was trained on dataset" in tokenloom("registry lineage web.txt").out
    found = json.loads(tokenloom("registry lineage run-7 --json").out)
    assert ["web.txt"] in [link["source"]["labels"] for link in found["upstream"]]
    assert "Give --dataset" in tokenloom("registry record", exits=2).err
