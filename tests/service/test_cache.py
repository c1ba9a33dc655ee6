"""The cache repeats only a tenant's own answers, bills them alike, and stays within its bytes."""

import re

import pytest
from msgspec.structs import replace
from servers import serving

import tokenloom as tl
from tokenloom.registry import api_keys


@pytest.fixture(scope="module")
def tenants(sources, tmp_path_factory):
    database = tl.Registry(tmp_path_factory.mktemp("cache") / "registry.db").database
    secrets = [api_keys.create(database, name).secret for name in ("first", "second")]
    keys = [{"Authorization": f"Bearer {secret}"} for secret in secrets]
    models = (f"{name}={sources[name]}" for name in ("chat", "bert"))
    with serving(*models, f"--registry={database.path}", "--cache-mb=1") as server:
        yield server, *keys


def total(server, key, series):
    metrics = server.get("/metrics", headers=key).text
    return sum(map(float, re.findall(rf"^tokenloom_{series}.* (\S+)$", metrics, re.MULTILINE)))


def is_hit(server, key, text, model="chat", max_tokens=50):
    hits = r'cache_lookups_total.*result="hit"'
    before = total(server, key, hits)
    server.post("/v1/chunk", key, model=model, text=text, max_tokens=max_tokens).raise_for_status()
    return total(server, key, hits) > before


def test_a_hit_needs_the_same_tenant_tokenizer_and_options(tenants):
    server, first, second = tenants
    assert [is_hit(server, key, "kite") for key in (first, first, second)] == [False, True, False]
    assert not is_hit(server, first, "kite", model="bert")
    assert not is_hit(server, first, "kite", max_tokens=51)


def test_a_hit_counts_its_tokens(tenants):
    server, key, _ = tenants
    totals = [total(server, key, "request_tokens_sum")]
    for expected in (False, True):
        assert is_hit(server, key, "plum trees") == expected
        totals.append(total(server, key, "request_tokens_sum"))
    assert totals[2] - totals[1] == totals[1] - totals[0] > 0


def test_old_answers_make_room_and_huge_ones_are_not_kept(tenants):
    server, key, _ = tenants
    texts = [f"{number} " + "red kite " * 2000 for number in range(40)]
    assert not any(is_hit(server, key, text, "bert", 9000) for text in texts)
    assert is_hit(server, key, texts[-1], "bert", 9000)
    assert not is_hit(server, key, texts[0], "bert", 9000)
    assert not any(is_hit(server, key, texts[0] * 4, "bert", 9000) for _ in range(2))


def test_a_template_that_reads_the_clock_is_not_cached(sources, tmp_path):
    spec = replace(tl.load(sources["chat"]).spec, chat_template="{{ strftime_now('%X %f') }}")
    tl.Tokenizer(spec).save(tmp_path / "dated")
    with serving(tmp_path / "dated") as server:
        answers = [
            server.post("/v1/chat", messages=[{"role": "user", "content": "a"}]) for _ in range(2)
        ]
        assert answers[0].json()["text"] != answers[1].json()["text"]
