import json
import random

import published
import pytest

import tokenloom as tl

WORDS = ["the", "loom", "weaves", "猫", "naïve", "42", "owl", "\n", "tokens", "🦉"]


@pytest.fixture(scope="session")
def gpt2():
    return tl.load(published.path("gpt2"))


@pytest.fixture(autouse=True)
def shard_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TOKENLOOM_SHARDS_DIR", str(folder))
    return folder


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="session")
def records():
    rng = random.Random(1)
    return [
        {
            "id": f"doc-{number}",
            "lang": rng.choice(["en", "ja", None]),
            "domain": "web" if number % 2 else None,
            "text": f"{number} " + " ".join(rng.choices(WORDS, k=rng.choice([0, 3, 20, 60]))),
        }
        for number in range(300)
    ]


@pytest.fixture(scope="session")
def corpus(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    return [save(folder / "a.jsonl", records[:200]), save(folder / "b.jsonl", records[200:])]


@pytest.fixture(scope="session")
def chatml(records):
    texts = tl.Corpus.from_texts([record["text"] for record in records])
    return tl.train(texts, vocab_size=300, chat_template="chatml")


@pytest.fixture(scope="session")
def chats():
    rng = random.Random(2)
    return [
        [
            {"role": role, "content": " ".join(rng.choices(WORDS, k=rng.randint(1, 12)))}
            for role in ["user", "assistant"] * rng.randint(1, 3)
        ]
        for _ in range(200)
    ]


@pytest.fixture(scope="session")
def chat_file(chats, tmp_path_factory):
    rows = [{"id": str(number), "messages": chat} for number, chat in enumerate(chats)]
    return save(tmp_path_factory.mktemp("chats") / "chats.jsonl", rows)
