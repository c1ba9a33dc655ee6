import functools
import itertools
import json

import published
import pytest
import tokenizers
from decoding.chains import tokenizer_file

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
        path = tmp_path / str(next(numbers)) / "tokenizer.json"
        path.parent.mkdir()
        path.write_text(json.dumps(tokenizer_file(tokens, decoder, added, normalizer)))
        return tokenloom.load(path), tokenizers.Tokenizer.from_file(str(path))

    return load
