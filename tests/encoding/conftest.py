import functools
import itertools
import json

import published
import pytest

import tokenloom
from tokenloom import _kernel


@pytest.fixture(scope="session")
def load_published():
    @functools.cache
    def load(name):
        pattern = published.LLAMA3_PATTERN if name == "llama3-ranks" else None
        return tokenloom.load(published.path(name), pattern=pattern)

    return load


@pytest.fixture(scope="session")
def gpt2(load_published):
    return load_published("gpt2")


@pytest.fixture
def load_written(tmp_path, monkeypatch):
    """Loads a tokenizer.json's contents, or the bytes of any other format."""
    numbers = itertools.count()

    def load(content, name="tokenizer.json", **options):
        path = tmp_path / str(next(numbers)) / name
        path.parent.mkdir()
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        with monkeypatch.context() as patch:
            patch.setenv("TOKENLOOM_TABLES_DIR", "")
            return tokenloom.load(path, **options)

    return load


@pytest.fixture(params=_kernel.backends())
def every_backend(request):
    before = _kernel.backend()
    _kernel.use_backend(request.param)
    yield request.param
    _kernel.use_backend(before)
