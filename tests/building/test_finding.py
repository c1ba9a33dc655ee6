"""`find` at a URL and on Dask, with every socket on loopback."""

import pytest
from building import jobs
from distributed import LocalCluster
from s3_server import s3, s3_endpoint  # noqa: F401

import tokenloom as tl

QUERIES = [{"text": ["the object", "猫"]}, {"token_ids": 300}, {"record_id": ["1-7", "1-150"]}]


@pytest.fixture
def built(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENLOOM_SHARDS_DIR", str(tmp_path / "cache"))
    (tmp_path / "a.jsonl").write_bytes(jobs.records(1, 200))
    tok, options = tl.load(tokenizer), {"pack": 256, "shard_tokens": 30_000, "validation": 0.2}
    return tok, lambda out: tl.build(tmp_path / "a.jsonl", tok, out, **options)


def test_a_url_gives_the_hits_of_a_folder(built, tmp_path, s3):  # noqa: F811
    tok, build = built
    here, there = build(tmp_path / "tokens"), build(f"{s3}/tokens")
    for query in QUERIES:
        found = [(hit.document, hit.origin.id, hit.count) for hit in tl.find(here, tok, **query)]
        hits = tl.find(there, tok, **query)
        assert [(hit.document, hit.origin.id, hit.count) for hit in hits] == found != []


def test_a_cluster_gives_the_hits_of_threads(built, tmp_path):
    tok, build = built
    data = build(tmp_path / "tokens")
    with LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        processes=False,
        n_workers=2,
        threads_per_worker=1,
        silence_logs=50,
    ) as cluster:
        for query in QUERIES:
            hits = tl.find(data, tok, scheduler=cluster.scheduler_address, **query)
            assert hits == tl.find(data, tok, **query) != []
