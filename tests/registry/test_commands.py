import json
import shlex

import commands
import pytest

from tokenloom.registry import audit_log


@pytest.fixture
def tokenloom(location, tmp_path, monkeypatch):
    """Runs a line of the command, and gives its stdout and its stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKENLOOM_REGISTRY", location)
    return lambda line, exits=0: commands.run(*shlex.split(line), exits=exits)


def test_from_publishing_to_rolling_back(tokenloom, family, tmp_path):
    assert "There is no registry" in tokenloom("registry list", exits=2).stderr
    for number, tok in enumerate(family, 1):
        tok.save(f"v{number}")
        assert tokenloom(f"registry publish chat -t v{number}").stdout == f"chat@{number}\n"
    assert tokenloom("registry promote chat@1 prod").stdout == "chat@prod is version 1.\n"
    (tmp_path / "past.jsonl").write_text('{"text": "a shuttle"}\n{"text": "warp"}\n')
    assert "2 prompts: 1 change" in tokenloom("registry promote chat@2 prod past.jsonl").stdout
    assert json.loads(tokenloom("encode -t chat@prod --json 'a shuttle'").stdout)["ids"] == family[
        1
    ].encode("a shuttle")

    refused = tokenloom("registry promote chat@3 prod --json", exits=1)
    assert json.loads(refused.stdout)["diff"]["verdict"] == "breaking"
    assert "--allow-breaking" in refused.stderr
    tokenloom("registry promote chat@3 prod --allow-breaking --expect 2 --note 'new \x1b[2J model'")
    assert tokenloom("registry rollback chat@prod").stdout == "chat@prod is version 2 (was 3).\n"

    assert "new \\x1b[2J model" in tokenloom("registry history chat@prod").stdout
    moves = json.loads(tokenloom("registry history chat --json").stdout)["moves"]
    assert [move["version"] for move in moves] == [1, 2, 3, 2]
    listed = json.loads(tokenloom("registry list --json").stdout)["versions"]
    assert [version["aliases"] for version in listed] == [[], ["prod"], ["latest"]]
    elsewhere = tokenloom("registry publish copy -t chat@prod --registry other.db", exits=2)
    assert "other.db" in elsewhere.stderr


def test_recording_and_asking(tokenloom, stocked, tmp_path):
    (tmp_path / "web.txt").write_text("warp and weft")
    tokenloom("build web.txt -t chat@prod -o data")
    assert tokenloom("registry record --dataset data").stdout.startswith("Recorded dataset")
    tokenloom("registry record --checkpoint run-7 -t chat@prod --dataset data")
    assert "checkpoint run-7 was trained on dataset" in tokenloom("registry lineage web.txt").stdout
    found = json.loads(tokenloom("registry lineage run-7 --json").stdout)
    assert ["web.txt"] in [link["source"]["labels"] for link in found["upstream"]]
    assert "Give --dataset" in tokenloom("registry record", exits=2).stderr


def test_showing_and_setting_the_audit_logs_retention(tokenloom, stocked):
    with stocked.database.write() as connection:
        audit_log.record(connection, "refuse", "/v1/count", when=0)
    assert "keeps entries forever" in tokenloom("registry audit-retention").stdout
    for wrong in ("0", "90d", "1.5", "''", "9" * 5000):
        assert "Give a" in tokenloom(f"registry audit-retention {wrong}", exits=2).stderr
    assert "for 90 days.\nEntries deleted: 1" in tokenloom("registry audit-retention 90").stdout
    for words, days in (("", 90), ("forever", None)):
        told = tokenloom(f"registry audit-retention {words} --json").stdout
        assert json.loads(told) == {"days": days, "deleted": 0}
