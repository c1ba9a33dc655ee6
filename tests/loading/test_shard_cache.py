"""The cache of shards keeps within its limit, and no reader notices."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate

import fsspec
import pytest

import tokenloom as tl
from tokenloom.datasets import shard_cache

LIMIT = "TOKENLOOM_SHARD_CACHE_MB"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENLOOM_SHARDS_DIR", str(tmp_path))
    # Room for three shards.
    monkeypatch.setenv(LIMIT, "0.0065")
    return tmp_path


@pytest.fixture(scope="module")
def url(data):
    for path in data.path.iterdir():
        fsspec.filesystem("memory").pipe(f"memory://cached/{path.name}", path.read_bytes())
    return "memory://cached"


def read(data, *shards):
    starts = [0, *accumulate(shard.tokens for shard in data.manifest.shards)]
    return [data.span(starts[n], starts[n + 1]).tolist() for n in shards]


def held(cache):
    return sorted(int(path.stem[-5:]) for path in cache.glob("*/*.bin"))


def test_the_least_recently_used_goes_and_nothing_of_anothers(url, cache):
    theirs = [cache / "notes", cache / ("0" * 32) / "notes", cache / "mine" / "a.sums"]
    for path in (*theirs, cache / "mine" / "a"):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(9000))
        os.utime(path, (0, 0))
    for shard in (0, 1, 2, 0, 3):
        read(tl.open_dataset(url), shard)
    assert held(cache) == [0, 2, 3]
    assert all(path.exists() for path in (*theirs, cache / "mine" / "a"))


def test_a_shard_in_use_outlives_its_copy(data, url, cache, monkeypatch):
    monkeypatch.setenv(LIMIT, "0")
    remote = tl.open_dataset(url)
    assert read(remote, 0, 1) == read(data, 0, 1)
    remote.reader._block.cache_clear()
    assert (read(remote, 0), held(cache)) == (read(data, 0), [1])


def test_one_that_is_idle_is_let_go_and_fetched_again(data, url, cache, monkeypatch, caplog):
    monkeypatch.setenv(LIMIT, "0")
    monkeypatch.setattr(shard_cache, "_IN_USE_SECONDS", -1)
    remote = tl.open_dataset(url)
    for shard in [0, 1] * 3:
        remote.reader._block.cache_clear()
        assert (read(remote, shard), held(cache)) == (read(data, shard), [shard])
    assert caplog.text.count("fetched again and again") == 1


def read_anew(url):
    return [read(tl.open_dataset(url), n) for n in [0, 1, 2, 3, 4] * 2]


def test_processes_that_delete_each_others_shards_read_them_all(data, url, cache):
    with ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as pool:
        assert list(pool.map(read_anew, [url] * 3)) == [read_anew(data.path)] * 3
    assert len(held(cache)) <= 4


def test_a_wrong_limit_is_named(url, monkeypatch):
    monkeypatch.setenv(LIMIT, "50G")
    with pytest.raises(tl.TokenloomError, match=f"{LIMIT} is '50G'"):
        tl.open_dataset(url)[0]
