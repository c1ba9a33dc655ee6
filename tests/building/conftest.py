import pytest
from building import jobs

import tokenloom as tl


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    for setting in jobs.SMALL:
        monkeypatch.setattr(*setting)


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    """The folder of a small one, which loads at once."""
    folder = tmp_path_factory.mktemp("tokenizer")
    corpus = tl.Corpus.from_texts([" ".join(jobs.WORDS)])
    tl.train(corpus, vocab_size=1000, chat_template="chatml").save(folder)
    return folder


@pytest.fixture
def corpus(tmp_path):
    return jobs.write_corpus(tmp_path / "corpus")
