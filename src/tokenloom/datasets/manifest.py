"""manifest.json, which says what a dataset holds and what made it.

Every version that was ever written must stay readable. Readers ignore fields that they do not
know, so a new field with a default needs no new version; one that changes how ids are read does.
"""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tokenloom.errors import InputError, UnsupportedError

MANIFEST_FILE = "manifest.json"
FORMAT = "tokenloom-dataset"
VERSION = 1

DType = Literal["uint16", "int32"]
_Count = Annotated[int, Meta(ge=0)]


class StoredFile(Struct, frozen=True):
    # A bare name, so that a manifest cannot point outside its folder.
    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z")]
    size: _Count
    sha256: str


class Shard(Struct, frozen=True):
    sequences: Annotated[int, Meta(ge=1)]
    tokens: _Count
    # Whether the first sequence is more of the previous shard's last document.
    continues: bool
    bin: StoredFile
    idx: StoredFile


class TokenizerIdentity(Struct, frozen=True):
    fingerprint: str
    vocab_size: int


class Separators(Struct, frozen=True):
    """The ids around each document's own: the tokenizer's framing, and EOS."""

    before: tuple[int, ...]
    after: tuple[int, ...]


class Counts(Struct, frozen=True):
    documents: _Count
    empty_documents: _Count
    tokens: _Count
    text_bytes: _Count
    skipped_records: _Count
    skipped_files: _Count


class Manifest(Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    created_by: str
    layout: Literal["megatron"]
    dtype: DType
    tokenizer: TokenizerIdentity
    separators: Separators
    counts: Counts
    shards: tuple[Shard, ...]


class _Stamp(Struct):
    format: str = ""
    version: int = 0


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    try:
        data = path.read_bytes()
        stamp = msgspec.json.decode(data, type=_Stamp)
        if stamp.format != FORMAT:
            raise InputError(f"{path} is not tokenloom's. Open a folder that `build` wrote.")
        if stamp.version > VERSION:
            raise UnsupportedError(
                f"{path} has dataset format version {stamp.version}, and this tokenloom reads up "
                f"to version {VERSION}. Upgrade tokenloom."
            )
        manifest = msgspec.json.decode(data, type=Manifest)
    except (FileNotFoundError, NotADirectoryError) as error:
        inner = folder / "tokens"
        remedy = f"Open {inner}" if (inner / MANIFEST_FILE).exists() else "Check the path"
        raise InputError(f"{folder} is not a dataset: no {MANIFEST_FILE}. {remedy}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(path, str(error)) from error
    shards, counts = manifest.shards, manifest.counts
    if (
        any(shard.continues for shard in shards[:1])
        or counts.tokens != sum(shard.tokens for shard in shards)
        or counts.documents != sum(shard.sequences - shard.continues for shard in shards)
    ):
        raise damaged(path, "its counts do not match its shards")
    return manifest


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is damaged: {reason}. Copy the dataset again, or build it again.")
