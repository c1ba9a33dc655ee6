"""Output, temporary files and caches on a real file system that runs out of bytes or of inodes."""

import gzip
import itertools
import json
import os
import shutil
from pathlib import Path

import commands
import fsspec
import numpy as np
import published
import pyarrow.json
import pyarrow.parquet
import pytest
from formats.test_hub import assert_whole, hub  # noqa: F401
from limits.isolation import Disk, command, isolated, start
from safetensors.numpy import save_file

import tokenloom as tl
import tokenloom.audit.report.page
import tokenloom.registry.registry
from tokenloom.tokenizer.loading import find_files

BUILD = "build a.jsonl -t tokenizer --shard-tokens 12000 -o disk/out"
EARLIER = BUILD.replace("a.jsonl", "b.jsonl")
# What makes the earlier output, if there is one, and the command.
WRITERS = {
    "run": ("", "run a.jsonl --vocab-size 300 -o disk/out"),
    "train": (
        "train b.jsonl --vocab-size 280 -o disk/out",
        "train a.jsonl --vocab-size 300 -o disk/out --overwrite",
    ),
    "megatron": (EARLIER, f"{BUILD} --shuffle 1 --dedup exact --overwrite"),
    "flat": ("", f"{BUILD} --layout flat --pack 256"),
    "parquet": (f"{EARLIER} --layout parquet", f"{BUILD} --layout parquet --append"),
    "clean": ("", "clean a.jsonl --layout parquet -o disk/out"),
    "remove": (BUILD, "remove disk/out 3 -o disk/out --overwrite"),
    "convert": (
        "convert -t extended -o disk/out.json",
        "convert -t tokenizer -o disk/out.json --overwrite",
    ),
    "extend": ("", "extend b.jsonl -t tokenizer --new-tokens 9 -o disk/out"),
    "report": ("", "report a.jsonl -t tokenizer -o disk/out.json"),
    "profile": ("", "profile a.jsonl -t tokenizer -o disk/out.json"),
    "resize": ("", "resize model -t extended -o disk/out"),
}
NEED_TEMPORARY_FILES = {
    "compressed table": "clean a.parquet.gz -o out",
    "long document": "clean long.txt --dedup exact -o out",
    "conversion": "convert -t tokenizer -o out --to tokenizer.json",
    "build at a URL": "build a.jsonl -t tokenizer -o memory://full",
    "tokenizer at a URL": "train a.jsonl --vocab-size 300 -o memory://full",
}


@pytest.fixture(scope="module")
def material(inputs, tmp_path_factory):
    folder = shutil.copytree(inputs, tmp_path_factory.mktemp("material"), dirs_exist_ok=True)
    tl.extend(tl.load(folder / "tokenizer"), terms=["heron"]).save(folder / "extended")
    shutil.copytree(folder / "tokenizer", model := folder / "model")
    rows = np.random.default_rng(0).random((300, 16), np.float32)
    save_file({"model.embed_tokens.weight": rows}, model / "model.safetensors")
    config = {"model_type": "llama", "vocab_size": 300, "tie_word_embeddings": True}
    (model / "config.json").write_text(json.dumps(config))
    with gzip.open(folder / "a.parquet.gz", "wb") as file:
        pyarrow.parquet.write_table(pyarrow.json.read_json(folder / "a.jsonl"), file)
    (folder / "long.txt").write_text("the heron " * 1_000_000)
    return folder


@pytest.fixture(autouse=True)
def here(material, tmp_path, monkeypatch):
    shutil.copytree(material, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("TOKENLOOM_SHARDS_DIR", str(tmp_path / "shards"))


def visible_files(disk):
    paths = (path for path in disk.path.rglob("*") if path.is_file())
    names = (str(path.relative_to(disk.path)) for path in paths)
    return {name: (disk.path / name).read_bytes() for name in names if "/." not in f"/{name}"}


def failures(disk, lacking, line, **env):
    """The messages of a command that gets more room on each try, until it succeeds."""
    for room in (0, 2, 5, 10, 17, 26, 40, 60, 100, 1000):
        disk.leave(**{lacking: room})
        status, told = command(line, **env)
        if not status:
            return
        *notes, last = told.splitlines()
        assert status == 1, told
        assert all(note.startswith("Resuming") for note in notes), told
        yield last
    raise AssertionError(told)


@pytest.mark.parametrize("name", WRITERS)
@isolated
def test_a_full_disk_spoils_nothing_and_the_command_resumes(name):
    earlier, line = WRITERS[name]
    disk = Disk("disk")
    if earlier:
        commands.run(*earlier.split())
    before = visible_files(disk)
    shutil.copytree("disk", "before")
    commands.run(*line.split())
    expected = visible_files(disk)
    for lacking in ("pages", "inodes"):
        disk.leave()
        for path in disk.path.glob("out*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree("before", "disk", dirs_exist_ok=True)
        message = None
        for message in failures(disk, lacking, line):
            place, reason, remedy = message.removeprefix("Error: ").replace(". ", ": ").split(": ")
            assert place.removesuffix(".json") == f"Cannot write {disk.path}/out"
            assert ("inodes" if lacking == "inodes" else "No space left") in reason
            assert remedy.startswith("Free some space")
            assert visible_files(disk) == before
        assert message
        assert visible_files(disk) == expected
        assert not list(disk.path.rglob(".tokenloom*"))


@isolated
def test_a_revision_that_cannot_begin_leaves_no_file_in_the_dataset():
    disk = Disk("disk")
    commands.run(*BUILD.split())
    before, data = visible_files(disk), tl.open_dataset("disk/out")
    for room in itertools.count(8, 2):
        disk.leave(inodes=room)
        try:
            tl.remove("disk/out", [3], "disk/out", overwrite=True)
            break
        except tl.TokenloomError:
            assert visible_files(disk) == before
    assert len(tl.open_dataset("disk/out")) == len(data) - 1


@pytest.mark.parametrize("lacking", ["pages", "inodes"])
@isolated
def test_a_registry_on_a_full_disk_gets_a_version_whole_or_not_at_all(lacking):
    disk = Disk("disk")
    for version, name in enumerate(("tokenizer", "extended"), 1):
        line = f"registry publish mine -t {name} --registry disk/out.db"
        messages = list(failures(disk, lacking, line))
        assert messages
        for message in messages:
            assert message.startswith(f"Error: Cannot write the registry {disk.path}/out.db")
            assert "Free some space" in message
        loaded = tl.Registry("disk/out.db").load(f"mine@{version}")
        assert loaded.fingerprint == tl.load(name).fingerprint


@pytest.mark.parametrize("name", NEED_TEMPORARY_FILES)
@isolated
def test_a_full_temporary_folder_is_named_and_the_output_is_not(name):
    disk = Disk("disk")
    # Python passes over a folder that is full from the start, so this one begins with a page.
    for pages in (1,) if name == "conversion" else (1, 2):
        disk.leave(pages=pages)
        status, told = command(NEED_TEMPORARY_FILES[name], TMPDIR=disk.path)
        assert (status, told.count("\n")) == (1, 1), told
        assert told.startswith(f"Error: Cannot write to the temporary folder {disk.path}:")
        assert "set TMPDIR" in told
        assert os.listdir("disk") == [".ballast"]
        assert not os.path.exists("out")
    disk.leave()
    assert command(NEED_TEMPORARY_FILES[name], TMPDIR=disk.path) == (0, "")


def documents_of(url):
    return [ids.tolist() for ids in tl.open_dataset(url)]


def rank_file():
    with find_files("cl100k_base") as sources:
        return Path(sources.main).read_bytes()


@pytest.fixture
def ranks(tmp_path, monkeypatch):
    file = published.path("cl100k")
    monkeypatch.setenv("TOKENLOOM_ENCODINGS_URL", file.parent.as_uri())
    return file.read_bytes()


def caches_on(disk):
    from huggingface_hub import constants

    del os.environ["TOKENLOOM_TABLES_DIR"], os.environ["TOKENLOOM_SHARDS_DIR"]
    os.environ["XDG_CACHE_HOME"] = str(disk.path)
    constants.HF_HUB_CACHE = str(disk.path / "hub")


@pytest.mark.parametrize("room", ["read-only", "pages=0", "pages=3", "inodes=0", "inodes=7"])
@pytest.mark.usefixtures("hub")
@isolated
def test_a_cache_with_no_room_stops_nothing(room, remote, ranks):
    expected = tl.load("tokenizer").encode("the heron")
    caches_on(disk := Disk("disk"))
    lacking, _, number = room.partition("=")
    disk.leave(**{lacking: int(number)}) if number else disk.make_read_only()
    url, documents = remote
    for _ in ("first", "again"):
        assert documents_of(url) == documents
        assert tl.load("tokenizer").encode("the heron") == expected
        assert rank_file() == ranks
        assert_whole()
    assert not list(disk.path.rglob(".tokenloom-partial*"))


@isolated
def test_a_cache_of_shards_that_fills_before_its_limit_makes_room(remote):
    caches_on(disk := Disk("disk"))
    os.environ["TOKENLOOM_SHARD_CACHE_MB"] = "1000"
    disk.leave(pages=8)
    assert documents_of(remote[0]) == remote[1]
    assert not os.listdir("tmp")


@pytest.mark.parametrize("shards", [0.5, 1.2, 1.6, 5])
@isolated
def test_a_cache_with_room_for_a_parquet_file_but_not_for_its_ids_stops_nothing(shards):
    expected = tl.build("a.jsonl", tl.load("tokenizer"), "out", layout="parquet")[3].tolist()
    fsspec.filesystem("memory").put("out", "memory://parquet", recursive=True)
    caches_on(disk := Disk("disk"))
    (shard,) = Path("out").glob("*.parquet")
    disk.leave(pages=int(shards * shard.stat().st_size / 4096) + 1)
    assert tl.open_dataset("memory://parquet")[3].tolist() == expected


@pytest.mark.usefixtures("hub")
@isolated
def test_with_no_room_in_the_temporary_folder_either_the_cache_is_named(remote, ranks):
    caches_on(disk := Disk("disk"))
    disk.make_read_only()
    os.environ["TMPDIR"] = str((temporary := Disk("temporary")).path)
    temporary.leave(pages=1)
    uses = {
        "TOKENLOOM_SHARDS_DIR": lambda: documents_of(remote[0]),
        "XDG_CACHE_HOME": rank_file,
        "HF_HUB_CACHE": assert_whole,
    }
    for variable, use in uses.items():
        with pytest.raises(tl.TokenloomError, match=f"the cache {disk.path}.*set {variable}"):
            use()
    temporary.leave()
    for use in uses.values():
        start(use)()


@isolated
def test_a_removal_reaches_the_shards_in_the_temporary_folder():
    caches_on(disk := Disk("disk"))
    disk.make_read_only()
    data = tl.build("a.jsonl", tl.load("tokenizer"), "out", layout="parquet")
    ids = data[3].astype(np.uint16).tobytes()

    def is_held():
        return any(ids in path.read_bytes() for path in Path("tmp").rglob("*") if path.is_file())

    assert is_held()
    tl.remove("out", [3], "out", overwrite=True)
    assert not is_held()
