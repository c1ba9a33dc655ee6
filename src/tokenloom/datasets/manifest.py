"""manifest.json, which says what a dataset holds and what made it.

Every version that was ever written must stay readable. Readers ignore fields that they do not
know, so a new field with a default needs no new version; one that changes how ids are read does.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType
from numpy.typing import NDArray

from tokenloom.datasets import megatron
from tokenloom.datasets.megatron import DType as DType
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.io import Location
from tokenloom.io.records import DATASET_FORMAT, OUTGOING, TOKENS_FOLDER
from tokenloom.io.records import MANIFEST_FILE as MANIFEST_FILE

FORMAT = DATASET_FORMAT
# A version is written only for what a reader of the one before would misread or overlook. That of
# version 2 takes the pieces of a document for documents that have lost their separators.
VERSION = 3

Layout = Literal["megatron", "flat", "parquet"]
_Count = Annotated[int, Meta(ge=0)]
# A line of an .origins file: a sequence's id, language and domain, and the number of its source.
OriginRow = tuple[str | None, str | None, str | None, _Count]
# A line of a .places file: the file and the line that a sequence was read from.
PlaceRow = tuple[str, int | None]
# A record of a .pieces file: a label that a document's pieces share, and how many of them come
# before and after this one. All are 0 for a whole document. Pieces are stored in order, and a label
# is used again only after its last piece, so records stay true as other documents come and go.
PIECE = np.dtype([("label", "<u4"), ("before", "<u4"), ("after", "<u4")])


def were_cut(pieces: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((pieces["before"] | pieces["after"]) != 0)


class StoredFile(Struct, frozen=True):
    # A bare name, so that a manifest cannot point outside its folder.
    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z")]
    size: _Count
    sha256: str


class Shard(Struct, frozen=True, omit_defaults=True):
    sequences: Annotated[int, Meta(ge=1)]
    tokens: _Count
    # Whether the first sequence is more of the previous shard's last document.
    continues: bool
    # The file that holds the ids: a Parquet file in that layout, which holds the mask too.
    bin: StoredFile
    idx: StoredFile
    mask: StoredFile | None = None
    rows: StoredFile | None = None
    origins: StoredFile | None = None
    # Those of the blocks of `bin`, and then of `mask`. Not for Parquet, which is read whole.
    sums: StoredFile | None = None
    # If packing cut any of its documents, a `PIECE` for each sequence.
    pieces: StoredFile | None = None
    # How many of the sequences are pieces other than their document's first.
    later_pieces: _Count = 0

    @property
    def documents(self) -> int:
        """Those that begin in it."""
        return self.sequences - self.continues - self.later_pieces

    @property
    def files(self) -> list[StoredFile]:
        """Those that it cannot be read without."""
        files = self.bin, self.idx, self.mask, self.rows, self.origins, self.pieces
        return [file for file in files if file]

    @property
    def places_name(self) -> str:
        """That of its file among the manifest's `logs`, if it has one."""
        return self.idx.name.replace(".idx", ".places")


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


class Tally(Struct, frozen=True):
    documents: _Count
    tokens: _Count


class Input(Struct, frozen=True):
    """A file that was read, or a range of one, with the hash of its stored bytes."""

    name: str
    start: _Count
    size: _Count
    sha256: str


class InputList(Struct, frozen=True):
    """Binds the side file that lists all inputs. The hash leaves their names out."""

    count: _Count
    sha256: str


class Split(Struct, frozen=True):
    counts: Counts
    shards: tuple[Shard, ...]
    # In the order of the manifest's `source_names`.
    sources: tuple[Tally, ...]
    languages: dict[str, Tally]
    profile: StoredFile | None = None


class Share(Struct, frozen=True):
    """What a mix took of one source, or of one language or domain."""

    # A source goes by its place in `source_names`, since the id must depend on no path.
    of: int | str
    # Of the tokens, as was asked for.
    share: float
    tokens: _Count
    epochs: float


class Change(Struct, frozen=True, omit_defaults=True):
    """A removal or an append, with how much it took or added in both splits."""

    operation: str
    # The dataset's id before it.
    parent: str
    documents: _Count
    tokens: _Count
    # The kinds of selector that a removal had. Their values may be private.
    by: tuple[str, ...] = ()
    # Of an append, as a manifest has them.
    options: dict[str, Any] = {}
    cleaning: dict[str, Any] = {}
    mix: tuple[Share, ...] = ()
    # A SHA-256 of its inputs' hashes.
    inputs: str = ""


class Manifest(Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = 1
    created_by: str
    id: str = ""
    layout: Layout
    dtype: DType
    tokenizer: TokenizerIdentity
    separators: Separators
    masked: bool = False
    pack: Annotated[int, Meta(ge=1)] | None = None
    options: dict[str, Any] = {}
    cleaning: dict[str, Any] = {}
    counts: Counts
    source_names: tuple[str, ...] = ()
    sources: tuple[Tally, ...] = ()
    languages: dict[str, Tally] = {}
    shards: tuple[Shard, ...]
    profile: StoredFile | None = None
    validation: Split | None = None
    # Only the first few, if there is `all_inputs`.
    inputs: tuple[Input, ...] = ()
    all_inputs: InputList | None = None
    # The lists that name the corpus's files, and so are no part of the id: what was read, skipped
    # and dropped, and each shard's places.
    logs: tuple[StoredFile, ...] = ()
    # Neither is written unless there is one.
    mix: tuple[Share, ...] | UnsetType = UNSET
    history: tuple[Change, ...] | UnsetType = UNSET

    def log(self, name: str) -> StoredFile | None:
        """By its usual name, which it gives up while a revision is published."""
        return next((file for file in self.logs if file.name in (name, name + OUTGOING)), None)

    @property
    def splits(self) -> list[Split]:
        training = Split(self.counts, self.shards, self.sources, self.languages, self.profile)
        return [training, self.validation] if self.validation else [training]

    @property
    def files(self) -> Iterator[StoredFile]:
        for split in self.splits:
            for shard in split.shards:
                yield from shard.files
        yield from self.side_files

    @property
    def side_files(self) -> list[StoredFile]:
        """Those that the ids can be read without."""
        sums = (shard.sums for split in self.splits for shard in split.shards)
        profiles = (split.profile for split in self.splits)
        return [file for file in (*sums, *profiles, *self.logs) if file]


class _Stamp(Struct):
    format: str = ""
    version: int = 0


def dataset_id(fields: Mapping[str, Any]) -> str:
    """A hash of a manifest's JSON, but for what tells where, and by which release, it was made."""
    unbound = ("id", "created_by", "source_names", "logs")
    bound = {name: value for name, value in fields.items() if value and name not in unbound}
    bound["inputs"] = [{**entry, "name": None} for entry in fields.get("inputs", ())]
    text = json.dumps(bound, sort_keys=True).replace(f'{OUTGOING}"', '"')
    return hashlib.sha256(text.encode()).hexdigest()


def write_manifest(folder: Location, manifest: Manifest) -> Manifest:
    """Gives it as it was written, with its id."""
    fields = msgspec.json.decode(msgspec.json.encode(manifest))
    manifest = msgspec.structs.replace(manifest, id=dataset_id(fields))
    (folder / MANIFEST_FILE).write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def read_manifest(folder: Location) -> Manifest:
    return parse_manifest(folder, manifest_bytes(folder))


def manifest_bytes(folder: Location) -> bytes:
    try:
        return (folder / MANIFEST_FILE).read()
    except (FileNotFoundError, NotADirectoryError) as error:
        inner = folder / TOKENS_FOLDER
        remedy = f"Open {inner}" if (inner / MANIFEST_FILE).exists() else "Check the path"
        raise InputError(f"{folder} is not a dataset: no {MANIFEST_FILE}. {remedy}.") from error
    except OSError as error:
        raise InputError(
            f"Cannot read {folder / MANIFEST_FILE}: {error.strerror}. Check its permissions."
        ) from error


def parse_manifest(folder: Location, data: bytes) -> Manifest:
    path = folder / MANIFEST_FILE
    with decoding(folder):
        stamp = msgspec.json.decode(data, type=_Stamp)
        if stamp.format != FORMAT:
            raise InputError(f"{path} is not tokenloom's. Open a folder that `build` wrote.")
        if stamp.version > VERSION:
            raise UnsupportedError(
                f"{path} has dataset format version {stamp.version}, and this tokenloom reads up "
                f"to version {VERSION}. Upgrade tokenloom."
            )
        return msgspec.json.decode(data, type=Manifest)


@contextmanager
def decoding(folder: Location) -> Iterator[None]:
    """Reports what a JSON library raises as damage to the manifest."""
    try:
        yield
    except InputError:
        raise
    except RecursionError as error:
        raise damaged(folder / MANIFEST_FILE, "it is nested too deeply") from error
    except (msgspec.DecodeError, ValueError) as error:
        raise damaged(folder / MANIFEST_FILE, str(error)) from error


def misfits(manifest: Manifest) -> Iterator[str]:
    """The ways in which a manifest contradicts itself."""
    for split in manifest.splits:
        shards, counts = split.shards, split.counts
        if (
            any(shard.continues for shard in shards[:1])
            or counts.tokens != sum(shard.tokens for shard in shards)
            or counts.documents != sum(shard.documents for shard in shards)
        ):
            yield "its counts do not match its shards"
        for shard in shards:
            if not sizes_add_up(manifest, shard):
                yield f"the sizes of {shard.bin.name} do not add up"


def sizes_add_up(manifest: Manifest, shard: Shard) -> bool:
    is_bare = manifest.layout != "parquet"
    width = megatron.stored_type(manifest.dtype).itemsize
    return (
        shard.idx.size == megatron.index_size(shard.sequences)
        and (not is_bare or shard.bin.size == shard.tokens * width)
        and (shard.mask and shard.mask.size)
        == (shard.tokens if is_bare and manifest.masked else None)
        and (shard.rows is None) == (manifest.pack is None)
        and not (shard.rows and shard.rows.size % 8)
        and (shard.pieces is None or shard.pieces.size == shard.sequences * PIECE.itemsize)
        and shard.later_pieces <= (shard.sequences if shard.pieces else 0)
    )


class DamagedError(InputError):
    """`fault` is the message without its remedy."""

    fault = ""


def damaged(path: object, reason: str) -> DamagedError:
    fault = f"{path} is damaged: {reason}."
    error = DamagedError(f"{fault} Copy the dataset again, or build it again.")
    error.fault = fault
    return error
