import json
import random

import pytest

import tokenloom as tl

WORDS = ["loom", "thread", "cloth", "knot", "weave", "猫", "é", "12", "\n"]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="session")
def texts():
    """Each starts with its number, so that no two are alike."""
    words = random.Random(0)
    return [f"{n} " + " ".join(words.choices(WORDS, k=words.randrange(60))) for n in range(203)]


@pytest.fixture(scope="session")
def tok(texts):
    return tl.train(tl.Corpus.from_texts(texts), vocab_size=290, chat_template="chatml")


@pytest.fixture(scope="session")
def corpus(texts, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "texts.jsonl"
    return write_records(path, ({"text": text} for text in texts))


@pytest.fixture(scope="session")
def build(tok, tmp_path_factory):
    def built(source, tok=tok, **options):
        source = tl.Corpus.from_texts(source) if isinstance(source, list) else source
        return tl.build(source, tok, tmp_path_factory.mktemp("data"), **options)

    return built


@pytest.fixture(scope="session")
def data(build, corpus):
    return build(corpus, shard_tokens=1000)


@pytest.fixture(scope="session")
def chats(texts):
    return [
        [{"role": "user", "content": text[:40]}, {"role": "assistant", "content": text[:90]}]
        for text in texts[:30]
    ]


@pytest.fixture(scope="session")
def chat_corpus(chats, tmp_path_factory):
    path = tmp_path_factory.mktemp("chats") / "chats.jsonl"
    return tl.Corpus(write_records(path, ({"messages": chat} for chat in chats)), chat=True)


@pytest.fixture(scope="session")
def listed():
    return lambda batches: [{name: a.tolist() for name, a in b.items()} for b in batches]
