import postgres_server
import pytest
from released.documents import DOCUMENTS

import tokenloom as tl


@pytest.fixture(scope="package")
def postgres():
    with postgres_server.running() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "a folder?" / "50% #1.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def registry(location):
    opened = tl.Registry(location)
    yield opened
    opened.database.close()


@pytest.fixture(scope="package")
def family():
    """A tokenizer, a compatible extension of it, and one that breaks both."""
    base = tl.train(tl.Corpus.from_texts(DOCUMENTS), vocab_size=300)
    other = tl.train(tl.Corpus.from_texts(DOCUMENTS[:1]), vocab_size=265)
    return base, tl.extend(base, terms=["shuttle"]), other


@pytest.fixture
def stocked(registry, family):
    """With the family as chat@1 to chat@3, and chat@prod at 1."""
    for tok in family:
        registry.publish("chat", tok)
    registry.promote("chat@1", "prod")
    return registry
