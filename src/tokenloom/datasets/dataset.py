"""`Dataset`: what a build stored, as documents or as windows of ids."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokenloom.arguments import whole_number
from tokenloom.datasets import megatron
from tokenloom.datasets.fetching import check_size
from tokenloom.datasets.manifest import (
    MANIFEST_FILE,
    Manifest,
    damaged,
    misfits,
    read_manifest,
)
from tokenloom.datasets.reading import ShardReader
from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import Location, shown

if TYPE_CHECKING:
    from tokenloom.tokenizer import Tokenizer

# What the id of a validation split has after its dataset's.
VALIDATION_SUFFIX = "-validation"


class NoSuchIndexError(TokenloomError, IndexError):
    pass


class Origin(NamedTuple):
    id: str | None
    lang: str | None
    domain: str | None
    source: str | None
    file: str | None
    line: int | None


class Dataset:
    """Documents as read-only arrays of ids, separators included. `open_dataset` makes one.

    Each piece of a document that `pack` cut has a number of its own: see `first_pieces`.
    """

    def __init__(self, path: Path | str, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest
        self.reader = ShardReader(Location(path), manifest)
        self._count = manifest.counts.documents + sum(s.later_pieces for s in manifest.shards)

    @property
    def tokens(self) -> int:
        """The number of ids, separators included."""
        return self.manifest.counts.tokens

    @property
    def text_bytes(self) -> int:
        """The size in UTF-8 of the text that was encoded."""
        return self.manifest.counts.text_bytes

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the ids: uint16 if the tokenizer's largest fits, or else int32."""
        return megatron.stored_type(self.manifest.dtype)

    @property
    def fingerprint(self) -> str:
        """The fingerprint of the tokenizer that made the ids."""
        return self.manifest.tokenizer.fingerprint

    @property
    def id(self) -> str:
        """A hash of the inputs, options, tokenizer, counts and shards."""
        return self.manifest.id

    @cached_property
    def validation(self) -> Dataset | None:
        """The documents that were held out, if that was asked for."""
        if (split := self.manifest.validation) is None:
            return None
        fields = msgspec.structs.asdict(split)
        fields |= {"validation": None, "id": self.id + VALIDATION_SUFFIX}
        return Dataset(self.path, msgspec.structs.replace(self.manifest, **fields))

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        """Every document's number of ids."""
        return self.reader.lengths()

    @cached_property
    def packs(self) -> NDArray[np.int64] | None:
        """If packed, row `n` holds the documents from `packs[n]` to before `packs[n + 1]`."""
        return None if self.manifest.pack is None else self.reader.packs()

    @cached_property
    def first_pieces(self) -> NDArray[np.int64]:
        """For each `i`, where its document begins: at `i`, unless `pack` cut it into pieces.

        Pieces lie in order, so those of one document are `np.flatnonzero(first_pieces == first)`.
        """
        return self.reader.first_pieces()

    def span(self, start: int, stop: int) -> NDArray[Any]:
        """A range of all the ids, laid end to end."""
        start = whole_number("start", start, 0, self.tokens, flag=False)
        stop = whole_number("stop", stop, start, self.tokens, flag=False)
        return self.reader.ids(start, stop)

    def loss_mask(self, index: SupportsIndex) -> NDArray[np.bool_] | None:
        """Which of a chat's ids are the assistant's. None if the dataset is not of chats."""
        document = self._number(index)
        return self.reader.mask(*self.reader.place(document)) if self.manifest.masked else None

    def origin(self, index: SupportsIndex) -> Origin:
        """A document's id, language and domain, its corpus argument, and its file and line."""
        (id_, lang, domain, number), (file, line) = self.reader.origin(self._number(index))
        names = self.manifest.source_names
        source = names[number] if number < len(names) else None
        return Origin(id_, lang, domain, source, file or None, line)

    def windows(self, length: int) -> Windows:
        """The ids laid end to end, as arrays of one length."""
        return Windows(self, length)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        return self.reader.ids(*self.reader.place(self._number(index)))

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return self.reader.documents()

    def __repr__(self) -> str:
        documents = self.manifest.counts.documents
        return f"<Dataset {shown(self.path)!r}: {documents:,} documents, {self.tokens:,} tokens>"

    def __reduce__(self) -> tuple[Callable[..., Dataset], tuple[Path | str, Manifest]]:
        return Dataset, (self.path, self.manifest)

    def _number(self, index: SupportsIndex) -> int:
        document = operator.index(index)
        if not -len(self) <= document < len(self):
            raise NoSuchIndexError(
                f"There is no document {document} in {shown(self.path)}, which has {len(self):,}."
            )
        return document % len(self)


class Windows:
    """Read-only arrays of `length` ids. `leftover` counts the ids after the last of them."""

    def __init__(self, data: Dataset, length: int) -> None:
        self._data = data
        self.length = whole_number("length", length, 1, flag=False)
        self._count, self.leftover = divmod(data.tokens, self.length)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        start = place_among(self._count, index, "window") * self.length
        return self._data.span(start, start + self.length)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(self._count))

    def __repr__(self) -> str:
        return f"<{self._count:,} windows of {self.length:,} ids, and {self.leftover:,} left over>"


def place_among(count: int, index: SupportsIndex, noun: str) -> int:
    number = operator.index(index)
    if not -count <= number < count:
        raise NoSuchIndexError(f"There is no {noun} {number} among {count:,}.")
    return number % count


def open_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Open the folder or URL that `build` wrote. Reads no ids, but checks local files' sizes."""
    folder = Location(path)
    manifest = read_manifest(folder)
    for reason in misfits(manifest):
        raise damaged(folder / MANIFEST_FILE, reason)
    if folder.local_path:
        for file in {*manifest.files} - {*manifest.side_files}:
            check_size(folder, file)
    return Dataset(folder.local_path or folder.address, manifest)


def require_made_by(data: Dataset, tok: Tokenizer) -> None:
    if tok.fingerprint != data.fingerprint:
        raise InputError(
            f"Another tokenizer made {shown(data.path)}: {data.fingerprint:.16}, not "
            f"{tok.fingerprint:.16}. Give the one that it was built with."
        )
