import pytest
from drift.material import documents

import tokenloom as tl


@pytest.fixture(scope="session")
def tok():
    texts = [*documents(0, 300), *documents(0, 30, thai=30)]
    return tl.train(tl.Corpus.from_texts(texts), vocab_size=600, chat_template="chatml")


@pytest.fixture(scope="session")
def other_tok():
    return tl.train(tl.Corpus.from_texts(documents(1, 50)), vocab_size=300)


@pytest.fixture(autouse=True)
def shard_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TOKENLOOM_SHARDS_DIR", str(tmp_path_factory.mktemp("cache")))
