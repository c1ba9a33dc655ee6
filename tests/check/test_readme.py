"""The README's way from a model to production, run as written on a tiny model."""

import json
import random
import re
import shlex
import string
from pathlib import Path

from typer.testing import CliRunner

import tokenloom as tl
from tokenloom import cli

README = Path(__file__).parents[2] / "README.md"


def test_from_a_published_model_to_production(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKENLOOM_REGISTRY", str(tmp_path / "registry.db"))
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=8)) for _ in range(300)]
    for name in ("old.jsonl", "new.jsonl"):
        texts = (" ".join(chance.choices(words, k=30)) for _ in range(100))
        Path(name).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    Path("glossary.txt").write_text("HIPAA\n")

    script = re.search(r"^MODEL=.*?\n(.*?)```", README.read_text("utf-8"), re.M | re.S)[1]
    lines = script.replace("$MODEL", shlex.quote(str(model))).splitlines()
    *steps, serve = (shlex.split(line, comments=True)[1:] for line in lines if line)
    app = cli._app()
    # With --help, the server's options are parsed and it does not start.
    for step in (*steps, [*serve, "--help"]):
        result = CliRunner().invoke(app, step, catch_exceptions=False)
        assert result.exit_code == 0, (step, result.output)

    assert tl.load("chat@2").vocab_size == tl.load("chat@prod").vocab_size + 500
    assert tl.check("chat@2", model="resized", dataset="tokens")
    assert not tl.check("chat@prod", model="resized")
