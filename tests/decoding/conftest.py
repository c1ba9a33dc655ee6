import functools
import itertools
import json

import published
import pytest
import tokenizers

import tokenloom


@pytest.fixture(scope="session")
def load_published():
    return functools.cache(lambda name: tokenloom.load(published.path(name)))


@pytest.fixture(scope="session")
def gpt2(load_published):
    return load_published("gpt2")


@pytest.fixture
def load_both(tmp_path, monkeypatch):
    """Makes a tokenizer.json of the given parts, and opens it with tokenloom and tokenizers."""
    monkeypatch.setenv("TOKENLOOM_TABLES_DIR", str(tmp_path / "tables"))
    numbers = itertools.count()

    def load(tokens, decoder, added=(), normalizer=None):
        vocab = {token: number for number, token in enumerate(tokens) if token is not None}
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        file = {
            "version": "1.0",
            "model": {"type": "BPE", "vocab": vocab, "merges": []},
            "added_tokens": [{"id": 0, **flags, **token} for token in added],
            "normalizer": normalizer,
            "decoder": {"type": "Sequence", "decoders": decoder} if decoder is not None else None,
        }
        path = tmp_path / str(next(numbers)) / "tokenizer.json"
        path.parent.mkdir()
        path.write_text(json.dumps(file))
        return tokenloom.load(path), tokenizers.Tokenizer.from_file(str(path))

    return load
