import json

import published
import pytest

import tokenloom as tl


@pytest.fixture(scope="session")
def gpt2():
    return tl.load(published.path("gpt2"))


@pytest.fixture(scope="session")
def bert():
    return tl.load(published.path("bert"))


@pytest.fixture
def jsonl(tmp_path):
    def written(records, name="corpus.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return written
