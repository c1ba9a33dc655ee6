"""What every public function has in common."""

import inspect
import pickle
from pathlib import Path

import pytest
import typer

import tokenloom as tl
from tokenloom import cli, media

STORED = Path(__file__).parent / "released" / "stored"
TEXTS = tl.Corpus.from_texts(["warp and weft"])
TAKERS = {
    "batches": lambda tok: tl.batches(TEXTS, 1, tokenizer=tok),
    "build": lambda tok: tl.build(TEXTS, tok, "out"),
    "chunk": lambda tok: tl.chunk(tok, "warp", 4),
    "convert": lambda tok: tl.convert(tok, "out.json"),
    "diff": lambda tok: tl.diff(tok, tok),
    "drift": lambda tok: tl.drift(TEXTS, TEXTS, tokenizer=tok),
    "encode_chat": lambda tok: tl.encode_chat(tok, [{"role": "user", "content": "warp"}]),
    "extend": lambda tok: tl.extend(tok, terms=["warp"]),
    "media.encode": lambda tok: media.encode(tok, ["warp"]),
    "profile": lambda tok: tl.profile(TEXTS, tokenizer=tok),
    "prune": lambda tok: tl.prune(tok, TEXTS, vocab_size=300),
    "publish": lambda tok: tl.Registry("registry.db").publish("chat", tok),
    "rename": lambda tok: tl.rename(tok, "<a>", "<b>"),
    "report": lambda tok: tl.report(TEXTS, [tok]),
    "resize": lambda tok: tl.resize("model", tok, "out"),
    "truncate": lambda tok: tl.truncate(tok, "warp", 4),
    "verify": lambda tok: tl.verify(STORED / "dataset-1", tokenizer=tok),
}


@pytest.mark.parametrize("function", TAKERS)
@pytest.mark.parametrize(
    ("given", "remedy"),
    [("mine", r"pass tokenloom\.load\('mine'\)"), (3, r"Give a tokenizer from tokenloom\.load")],
)
def test_what_is_no_tokenizer_gets_one_remedy(function, given, remedy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tl.TokenloomError, match=remedy):
        TAKERS[function](given)
    assert list(tmp_path.iterdir()) == []


def test_what_is_no_path_is_refused_as_a_dataset():
    with pytest.raises(tl.TokenloomError, match="3 names no file or folder"):
        tl.open_dataset(3)
    with pytest.raises(tl.TokenloomError, match="3 names no file or folder"):
        tl.check(STORED / "tokenizer-1-bpe", dataset=3)


def test_encode_can_be_inspected_and_pickled():
    tok = tl.load(STORED / "tokenizer-1-bpe")
    signature = "(text, *, add_special_tokens=True, parse_special=False, dropout=None, seed=None)"
    assert str(inspect.signature(tok.encode)) == signature
    assert pickle.loads(pickle.dumps(tok.encode))(text="warp") == tok.encode("warp")


@pytest.mark.parametrize("name", ["check", "evaluate", "resize", "search"])
def test_a_models_revision_has_one_name(name):
    command = typer.main.get_command(cli._app()).commands[name]
    assert ["--model-revision"] in [parameter.opts for parameter in command.params]
