"""A removal or an append that is cut short leaves the old dataset or the new, and is completed."""

import os
import shutil
from itertools import count

import pytest
from building import jobs
from building.jobs import build, files, killed, parts
from building.test_urls import stored
from s3_server import s3, s3_endpoint  # noqa: F401

import tokenloom as tl
from tokenloom.io import Location


@pytest.fixture
def revisions(tmp_path, tokenizer):
    """Each job as a function of the dataset's place, with the first dataset in `old`."""
    for seed in (1, 2):
        (tmp_path / f"{seed}.jsonl").write_bytes(jobs.records(seed, 4, words=30) + b"oops\n")
    reading = {"dedup": "exact", "skip_bad": True}
    build(tmp_path / "1.jsonl", tokenizer, tmp_path / "old", reading, shard_tokens=150)
    return {
        "remove": lambda out: ((jobs.remove, out, [1]), {}),
        "append": lambda out: (
            (build, tmp_path / "2.jsonl", tokenizer, out, reading),
            {"append": True},
        ),
    }


def run(arguments, options):
    return arguments[0](*arguments[1:], **options)


@pytest.mark.parametrize("name", ["remove", "append"])
def test_a_kill_leaves_the_old_dataset_or_the_new(revisions, tmp_path, name):
    old = tl.open_dataset(tmp_path / "old")
    new = run(*revisions[name](shutil.copytree(old.path, tmp_path / "new")))
    arguments, options = revisions[name](out := tmp_path / "place/out")
    seen = set()
    for step in count(0, 4):
        shutil.copytree(old.path, out)
        if not killed(step, *arguments, **options):
            break
        found = tl.verify(out)
        assert (found.faults, found.id in (old.id, new.id)) == ((), True)
        seen.add((found.id, files(out) in (files(old.path), files(new.path))))
        if found.id == old.id or name == "append":
            run(arguments, options)
            assert os.listdir(out.parent) == ["out"]
        assert files(out) == files(new.path)
        shutil.rmtree(out.parent)
    assert seen >= {(old.id, True), (old.id, False)}


def test_a_stopped_append_keeps_its_sections(revisions, tmp_path):
    arguments, options = revisions["append"](tmp_path / "old")
    for _ in range(2):
        before = parts(tmp_path)
        with pytest.raises(KeyboardInterrupt):
            run(arguments, options | {"progress": jobs.stop_after_encoding})
    assert before and parts(tmp_path) == before


def stopping_at(monkeypatch, method, suffix):
    original = getattr(Location, method)

    def stopping(file, *rest):
        if file.name.endswith(suffix):
            raise KeyboardInterrupt
        return original(file, *rest)

    monkeypatch.setattr(Location, method, stopping)


def test_a_url_holds_a_whole_dataset_while_its_files_are_replaced(
    revisions,
    tmp_path,
    s3,  # noqa: F811
    monkeypatch,
):
    monkeypatch.setenv("TOKENLOOM_SHARDS_DIR", str(tmp_path / "cache"))
    local, url = tl.remove(tmp_path / "old", 3, tmp_path / "local").path, f"{s3}/out"
    tl.remove(tmp_path / "old", 3, url)
    for name in ("remove", "append"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            stopping_at(patch, "move_to", ".idx")
            run(*revisions[name](url))
        found = tl.verify(url)
        assert (found.faults, found.id) == ((), tl.open_dataset(local).id)
        for place in (local, url):
            run(*revisions[name](place))
        assert stored(url) == files(local)


@pytest.mark.parametrize(("method", "suffix"), [("move_to", ".idx"), ("unlink", "-outgoing")])
def test_a_removal_that_was_cut_short_never_takes_another_document(
    revisions, tmp_path, monkeypatch, method, suffix
):
    out, expected = tmp_path / "old", tl.remove(tmp_path / "old", 1, tmp_path / "new")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        # Making a second name begins by unlinking it.
        patch.setattr(
            Location, "copy_to", lambda file, goal: shutil.copy(file.address, goal.address)
        )
        stopping_at(patch, method, suffix)
        jobs.remove(out, [1])
    if tl.open_dataset(out).id == expected.id:
        jobs.remove(out, [1])
    else:
        with pytest.raises(tl.TokenloomError, match="may have other numbers"):
            jobs.remove(out, [2])
    assert files(out) == files(expected.path)
