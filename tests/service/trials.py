"""What the tests of rollouts share."""

from released.documents import DOCUMENTS

import tokenloom as tl
from tokenloom.registry import api_keys

ROLLOUTS = "/v1/admin/rollouts"
ROUTES = {"X-Routes-By-Fingerprint": "true"}


def trained_versions():
    """A tokenizer, a compatible extension of it, and one that takes more tokens."""
    base = tl.train(tl.Corpus.from_texts(DOCUMENTS), vocab_size=300)
    other = tl.train(tl.Corpus.from_texts(DOCUMENTS[:1]), vocab_size=260)
    return dict(enumerate((base, tl.extend(base, terms=["shuttle"]), other), 1))


def stock(location, versions):
    registry = tl.Registry(location)
    for tok in versions.values():
        registry.publish("chat", tok)
    registry.promote("chat@1", "prod")
    secret = api_keys.create(registry.database, "operator", scope="admin").secret
    return registry, {"Authorization": f"Bearer {secret}"}


def newest(server):
    return server.get("/v1/status").json()["rollouts"][0]


def answered_by(server, versions, headers=None, text="a shuttle", **pins):
    answer = server.post("/v1/encode", headers, text=text, **pins).raise_for_status().json()
    tok = versions[answer["version"]]
    assert (answer["ids"], answer["fingerprint"]) == (tok.encode(text), tok.fingerprint)
    return answer["version"]
