"""A file that is no tokenizer is named for what it is."""

import io
import pickle
import sqlite3
import struct
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from formats.examples import BYTE_RANKS, write_ranks

import tokenloom as tl
from tokenloom.errors import InputError


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(file, name):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "a")


def tarred(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model_config.yaml"))


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table a (b)")
        return connection.serialize()


KINDS = {
    "safetensors": struct.pack("<Q", 8) + b'{"a":{}}',
    "PyTorch checkpoint": written(lambda file: zipped(file, "archive/data.pkl")),
    "Unpack it first": written(lambda file: zipped(file, "tokenizer.json")),
    "pickle": pickle.dumps({"a": 0}),
    "ONNX": b"\x08\x07\x12\x07pytorch",
    "GGJT": b"tjgg\3\0\0\0",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "NumPy": written(lambda file: np.save(file, [1])),
    "array data": written(lambda file: np.savez(file, [1])),
    "Parquet": written(lambda file: pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), file)),
    "SQLite": database(),
    "an image": b"\xff\xd8\xff\xe0\0\x10JFIF\0",
    r"\.nemo": written(tarred),
    "llama2": struct.pack("<ifi", 27, 0, 5) + b"<unk>",
    r"\.vocab listing": "<unk>\t0\n<s>\t0\n▁a\t-2.5\n".encode(),
    r"dict\.txt": b"the 900\n, 800\nof 700\n",
    "subword-nmt": b"#version: 0.2\nt h\nth e</w>\n",
    r"vocab\.yml": b"</s>: 0\n<unk>: 1\n",
    "JSON Lines": b'{"text": "a"}\r\n{"text": "b"}\r\n',
    "JSON array": b'[\n {"text": "a"}]',
}
SMALL_KINDS = {
    "a tokenizer's settings": b'{"tokenizer_class": "BertTokenizer"}',
    "a model's settings": b'{"model_type": "a", "b": 1, "c": 2, "d": 3, "e": 4}',
    "binary data": b"\x07\0\0\0\xfe\x01\x02",
    "save it as UTF-8": "[UNK]\né\n".encode("latin-1"),
    "UTF-16 without": "[UNK]\na\n".encode("utf-16-le"),
}


@pytest.mark.parametrize("kind", KINDS | SMALL_KINDS)
def test_each_kind_is_named(kind, tmp_path):
    (path := tmp_path / "file").write_bytes((KINDS | SMALL_KINDS)[kind])
    with pytest.raises(InputError, match=f"file: .*{kind}"):
        tl.load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_a_huge_file_is_named_by_its_start(kind, tmp_path):
    with (path := tmp_path / "file").open("wb") as file:
        file.write(KINDS[kind])
        file.truncate(2**36)
    with pytest.raises(InputError, match=f"file: .*{kind}"):
        tl.load(path)


def test_a_vocabulary_may_start_with_a_signature(tmp_path):
    (path := tmp_path / "vocab.txt").write_text("PAR1\n[UNK]\n")
    assert tl.load(path).token_to_id("[UNK]") == 1


@pytest.mark.parametrize("gap", [b" ", b"\t"])
def test_a_rank_file_is_no_list_of_scores_or_counts(gap, tmp_path):
    path = write_ranks(tmp_path / "ranks", dict(reversed(BYTE_RANKS.items())))
    path.write_bytes(path.read_bytes().replace(b" ", gap))
    assert tl.load(path, pattern="gpt2").encode("a") == [97]
