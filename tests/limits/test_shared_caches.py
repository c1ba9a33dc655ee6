"""Two users with one cache folder. Neither can read, change or stop what the other does."""

import hashlib
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import published
import pytest
from limits.isolation import GROUP, Disk, as_user, isolated, open_to_all

import tokenloom as tl
from tokenloom.datasets.sums import Summer
from tokenloom.tokenizer.engine import table_cache
from tokenloom.tokenizer.loading import find_files

FIRST, SECOND = 54321, 54322
MODES = {"open": 0o777, "sticky": 0o1777, "group": 0o2770}
TEXT = "the heron stood in the reeds"


@pytest.fixture
def use(inputs, remote, tmp_path, monkeypatch):
    """Goes through each cache, and checks what comes out."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(inputs / "tokenizer", "tokenizer")
    ranks = Path(shutil.copy(published.path("cl100k"), tmp_path))
    ids, (url, documents) = tl.load("tokenizer").encode(TEXT), remote
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o755)
    for name in ("TOKENLOOM_TABLES_DIR", "TOKENLOOM_SHARDS_DIR", "TIKTOKEN_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("TOKENLOOM_ENCODINGS_URL", tmp_path.as_uri())

    def used(meanwhile=lambda: None):
        assert tl.load("tokenizer").encode(TEXT) == ids
        assert [each.tolist() for each in tl.open_dataset(url)] == documents
        with find_files("cl100k_base") as sources:
            meanwhile()
            assert Path(sources.main).read_bytes() == ranks.read_bytes()

    return used


def share(mode):
    # Python may be in a home folder, as pytest's own folder is closed too.
    open_to_all(here := Path.cwd(), sys.base_prefix, sys.prefix, Path(tl.__file__).parent)
    os.chdir(here)
    for name, bits in (("cache", MODES[mode]), ("tmp", 0o1777)):
        Disk(name).path.chmod(bits)
    with suppress(OSError):
        os.chown("cache", 0, GROUP)


def files(*, of=None):
    paths = (Path(folder, name) for folder, _, names in os.walk("cache") for name in names)
    return [path for path in paths if of in (None, path.lstat().st_uid) and path.name != ".ballast"]


def readable():
    return {path.name for path in files() if os.access(path, os.R_OK)}


@isolated
def test_a_users_own_folders_inside_a_shared_one_follow_the_umask(use):
    share("sticky")
    os.environ["XDG_CACHE_HOME"] = os.path.abspath("cache/mine/cache")
    as_user(FIRST, use, umask=0o077)()
    folders = [path for path in Path("cache").rglob("*") if path.is_dir()]
    assert {path.stat().st_mode & 0o777 for path in folders} == {0o700}


@pytest.mark.parametrize("umask", [0o022, 0o077], ids=oct)
@pytest.mark.parametrize("mode", MODES)
@isolated
def test_each_user_has_a_cache_that_the_other_cannot_read(mode, umask, use):
    share(mode)
    as_user(FIRST, use, umask=umask)()
    assert as_user(SECOND, readable)() == {"cl100k_base.tiktoken"}
    as_user(SECOND, use, umask=umask)()
    for user in (FIRST, SECOND):
        kept = {path: path.stat().st_ino for path in files(of=user)}
        assert {".tables", ".bin"} <= {path.suffix for path in kept}
        as_user(user, use, umask=umask)()
        assert kept == {path: path.stat().st_ino for path in files(of=user)}


@pytest.mark.parametrize("mode", MODES)
@isolated
def test_users_that_evict_at_once_delete_only_their_own(mode, use):
    share(mode)
    as_user(third := SECOND + 1, use)()
    theirs = [path for path in files(of=third) if path.suffix != ".tiktoken"]
    os.environ["TOKENLOOM_SHARD_CACHE_MB"] = "0"
    table_cache._MOST_BYTES = 0
    for result in [as_user(user, use) for user in (FIRST, SECOND, FIRST, 0)]:
        result()
    assert all(path.exists() for path in theirs)
    assert not [path for path in files() if path.suffix == ".lock"]
    assert not [path for path in files(of=FIRST) if path.suffix == ".tables"]


def forge():
    """Changes every cached file, and gives it the checksum that goes with the change."""
    (entry,) = (path for path in files() if path.suffix == ".tables")
    tl.load("extended")
    (other,) = {path for path in files() if path.suffix == ".tables"} - {entry}
    body = other.read_bytes()[32:]
    entry.write_bytes(hashlib.sha256(entry.name.encode() + body).digest() + body)
    for shard in tl.open_dataset("memory://limits").manifest.shards:
        (copy,) = (path for path in files() if path.name == shard.bin.name)
        copy.write_bytes(zeros := bytes(shard.bin.size))
        (summer := Summer()).add(zeros)
        Path(f"{copy}.sums").write_bytes(summer.sums(f"{shard.bin.sha256} {copy.name}"))


@pytest.mark.parametrize("how", ["opened to all", "another's"])
@isolated
def test_a_file_that_another_user_could_have_written_is_not_believed(how, use):
    share("open")
    as_user(FIRST, use)()
    tl.train(tl.Corpus.from_texts([TEXT] * 9), vocab_size=270).save("extended")
    forge()
    for path in Path("cache").rglob("*"):
        path.chmod(0o777 if how == "opened to all" else 0o755)
        if how == "another's":
            os.chown(path, SECOND, SECOND)
    as_user(FIRST, use)()


IN_THE_WAY = {
    "pipe": os.mkfifo,
    "folder": lambda path: path.mkdir(0),
    "closed file": lambda path: path.touch(0),
    "link": lambda path: path.symlink_to(Path("tmp/notes").absolute()),
}


@pytest.mark.parametrize("thing", IN_THE_WAY)
@pytest.mark.parametrize("mode", ["open", "sticky"])
@isolated
def test_what_another_user_leaves_under_our_names_does_no_harm(mode, thing, use):
    share(mode)
    as_user(FIRST, use)()
    as_user(FIRST, Path("tmp/notes").write_text, "mine")()
    for path in [*Path("cache").glob("tokenloom/*/*")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        as_user(SECOND, IN_THE_WAY[thing], path)()
    as_user(FIRST, use)()
    assert Path("tmp/notes").read_text() == "mine"


@isolated
def test_a_rank_file_cannot_be_changed_after_its_check(use):
    share("open")
    as_user(SECOND, use)()

    def replace():
        (file := Path("cache/tokenloom/encodings/cl100k_base.tiktoken")).unlink()
        file.write_text("YQ== 0")

    as_user(FIRST, use, replace)()


@isolated
def test_a_cache_that_is_closed_to_a_user_stops_nothing(use):
    share("sticky")
    as_user(FIRST, Path("cache/tokenloom").mkdir, 0o700)()
    as_user(SECOND, use)()
    assert as_user(FIRST, os.access, f"tmp/tokenloom-{SECOND}", os.X_OK)() is False
