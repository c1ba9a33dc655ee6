"""Reading a dataset back, whole or damaged."""

import json
import pickle
import shutil

import pytest

import tokenloom as tl

HELLO, THE = [15496, 11, 995, 0, 50256], [464, 50256]


@pytest.fixture
def folder(gpt2, tmp_path):
    tl.build(tl.Corpus.from_texts(["Hello, world!", "The"]), gpt2, tmp_path / "out")
    return tmp_path / "out"


def edit_manifest(folder, edit):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_dataset_is_a_read_only_sequence(folder, gpt2):
    data = tl.open_dataset(folder)
    assert (len(data), data.tokens, data.fingerprint) == (2, 7, gpt2.fingerprint)
    assert (data[0].tolist(), data[-1].tolist()) == (HELLO, THE)
    assert not data[0].flags.writeable
    with pytest.raises(IndexError, match="no document 2"):
        data[2]


def test_a_dataset_can_be_moved_and_sent_to_a_worker(folder, tmp_path):
    data = tl.open_dataset(shutil.move(folder, tmp_path / "moved"))
    assert data[1].tolist() == pickle.loads(pickle.dumps(data))[1].tolist() == THE


def test_fields_that_a_later_release_adds_are_ignored(folder):
    edit_manifest(folder, lambda manifest: manifest.update(novelty=1))
    assert tl.open_dataset(folder)[0].tolist() == HELLO


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest.update(version=99), "version 99.*Upgrade"),
        (lambda manifest: manifest.update(format="other"), "not tokenloom's"),
        (lambda manifest: manifest.update(dtype="int32"), "do not add up"),
        (lambda manifest: manifest.pop("shards"), "damaged.*shards"),
        (lambda manifest: manifest["counts"].update(documents=3), "do not match"),
        (lambda manifest: manifest["shards"][0]["bin"].update(name="../a.bin"), "damaged.*name"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(folder, edit, message):
    edit_manifest(folder, edit)
    with pytest.raises(tl.TokenloomError, match=message):
        tl.open_dataset(folder)


@pytest.mark.parametrize("name", ["manifest.json", "shard-00000.bin", "shard-00000.idx"])
def test_a_short_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-2])
    with pytest.raises(tl.TokenloomError, match=f"{name} is damaged"):
        tl.open_dataset(folder)
    (folder / name).unlink()
    with pytest.raises(tl.TokenloomError, match=name):
        tl.open_dataset(folder)


def test_a_changed_index_hands_out_no_ids(folder):
    index = bytearray((folder / "shard-00000.idx").read_bytes())
    index[34] -= 1
    (folder / "shard-00000.idx").write_bytes(index)
    with pytest.raises(tl.TokenloomError, match="checksum"):
        tl.open_dataset(folder)[0]
