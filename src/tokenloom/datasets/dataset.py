"""Reading a dataset by memory map."""

from __future__ import annotations

import hashlib
import operator
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets import megatron
from tokenloom.datasets.manifest import (
    MANIFEST_FILE,
    Manifest,
    StoredFile,
    damaged,
    read_manifest,
)
from tokenloom.errors import TokenloomError

# Each map holds a file open, and some systems allow a process only 256 of those.
_MAPPED_SHARDS = 64


class NoSuchDocumentError(TokenloomError, IndexError):
    pass


@dataclass(frozen=True)
class _MappedShard:
    ids: NDArray[Any]
    lengths: NDArray[np.int32]
    starts: NDArray[np.int64]

    def sequence(self, number: int) -> NDArray[Any]:
        start = int(self.starts[number]) // self.ids.itemsize
        return self.ids[start : start + int(self.lengths[number])]


class Dataset:
    """Documents as read-only arrays of ids, separators included. `open_dataset` makes one."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest
        begun = (shard.sequences - shard.continues for shard in manifest.shards)
        self._first_documents = [0, *accumulate(begun)]
        self._shard = lru_cache(_MAPPED_SHARDS)(partial(_map_shard, path, manifest, set()))

    @property
    def tokens(self) -> int:
        return self.manifest.counts.tokens

    @property
    def text_bytes(self) -> int:
        """The size in UTF-8 of the text that was encoded."""
        return self.manifest.counts.text_bytes

    @property
    def dtype(self) -> np.dtype[Any]:
        return megatron.stored_type(self.manifest.dtype)

    @property
    def fingerprint(self) -> str:
        """The fingerprint of the tokenizer that made the ids."""
        return self.manifest.tokenizer.fingerprint

    def __len__(self) -> int:
        return self.manifest.counts.documents

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        document = operator.index(index)
        if not -len(self) <= document < len(self):
            raise NoSuchDocumentError(
                f"There is no document {document} in {self.path}, which has {len(self):,}."
            )
        document %= len(self)
        shards = self.manifest.shards
        number = bisect_right(self._first_documents, document) - 1
        sequence = document - self._first_documents[number] + shards[number].continues
        parts = [self._shard(number).sequence(sequence)]
        while (
            sequence == shards[number].sequences - 1
            and number + 1 < len(shards)
            and shards[number + 1].continues
        ):
            number, sequence = number + 1, 0
            # A copy, so that a document in many shards does not keep them all open.
            parts.append(self._shard(number).sequence(0).copy())
        if len(parts) == 1:
            return parts[0]
        joined = np.concatenate(parts)
        joined.flags.writeable = False
        return joined

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Dataset {str(self.path)!r}: {len(self):,} documents, {self.tokens:,} tokens>"

    def __reduce__(self) -> tuple[Callable[..., Dataset], tuple[Path, Manifest]]:
        return Dataset, (self.path, self.manifest)


def open_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Open the folder that `build` wrote. Checks its files' sizes, and reads no ids."""
    folder = Path(path)
    manifest = read_manifest(folder)
    width = megatron.stored_type(manifest.dtype).itemsize
    for shard in manifest.shards:
        sizes = shard.tokens * width, megatron.index_size(shard.sequences)
        if (shard.bin.size, shard.idx.size) != sizes:
            raise damaged(folder / MANIFEST_FILE, f"the sizes of {shard.bin.name} do not add up")
        _check_size(folder, shard.bin)
        _check_size(folder, shard.idx)
    return Dataset(folder.absolute(), manifest)


def _check_size(folder: Path, file: StoredFile) -> None:
    path = folder / file.name
    if not path.is_file():
        raise damaged(folder, f"{file.name} is missing")
    if (size := path.stat().st_size) != file.size:
        raise damaged(path, f"it has {size:,} bytes, and the manifest says {file.size:,}")


def _map_shard(folder: Path, manifest: Manifest, checked: set[int], number: int) -> _MappedShard:
    shard = manifest.shards[number]
    index = _map(folder, shard.idx)
    # An index is small, and a wrong one would hand out the wrong ids in silence.
    if number not in checked and hashlib.sha256(index.data).hexdigest() != shard.idx.sha256:
        raise damaged(folder / shard.idx.name, "its checksum is not the manifest's")
    checked.add(number)
    ids = _map(folder, shard.bin).view(megatron.stored_type(manifest.dtype))
    return _MappedShard(ids, *megatron.read_index(index, shard.sequences))


def _map(folder: Path, file: StoredFile) -> NDArray[np.uint8]:
    _check_size(folder, file)
    try:
        return np.asarray(np.memmap(folder / file.name, np.uint8, mode="r"))
    except OSError as error:
        raise TokenloomError(f"Cannot map {folder / file.name}: {error.strerror}.") from error
