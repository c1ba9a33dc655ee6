"""Writing documents' ids into shards of bounded size."""

import hashlib
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets import megatron
from tokenloom.datasets.manifest import DType, Shard, StoredFile

SHARD_GLOBS = ("shard-[0-9]*.bin", "shard-[0-9]*.idx")


class _HashedFile:
    def __init__(self, path: Path) -> None:
        self._name = path.name
        self._file = path.open("xb")
        self._hash = hashlib.sha256()

    def write(self, data: bytes | memoryview) -> None:
        self._file.write(data)
        self._hash.update(data)

    def finish(self) -> StoredFile:
        with self._file:
            return StoredFile(self._name, self._file.tell(), self._hash.hexdigest())

    def close(self) -> None:
        self._file.close()


class ShardWriter:
    """Where shards end depends only on the documents, not on how they were batched."""

    def __init__(self, folder: Path, dtype: DType, limit: int) -> None:
        self._folder, self._dtype, self._limit = folder, dtype, limit
        self._shards: list[Shard] = []
        self._bin: _HashedFile | None = None
        self._lengths: list[NDArray[np.int32]] = []
        self._tokens = 0
        self._continues = False
        # How much of the current shard belongs to a document that has not yet ended.
        self._unfinished = 0

    def add_documents(self, ids: NDArray[Any], bounds: NDArray[np.int64]) -> None:
        """Add whole documents. One that does not fit starts the next shard."""
        done = 0
        while done < len(bounds) - 1:
            room = self._limit - self._tokens
            end = int(np.searchsorted(bounds, bounds[done] + room, side="right")) - 1
            if end > done:
                self._write(ids[bounds[done] : bounds[end]])
                self._lengths.append(np.diff(bounds[done : end + 1]).astype(np.int32))
                done = end
            elif self._tokens:
                self._end_shard()
            else:
                self.add_part(ids[bounds[done] : bounds[done + 1]], last=True)
                done += 1

    def add_part(self, ids: NDArray[Any], *, last: bool) -> None:
        """Add the next ids of one document, which runs on into further shards as needed."""
        while len(ids):
            if self._tokens == self._limit:
                self._end_shard()
            head, ids = np.split(ids, [self._limit - self._tokens])
            self._write(head)
            self._unfinished += len(head)
        if last:
            self._end_sequence()

    def finish(self) -> tuple[Shard, ...]:
        self._end_shard()
        return tuple(self._shards)

    def close(self) -> None:
        if self._bin:
            self._bin.close()

    def _path(self, suffix: str) -> Path:
        return self._folder / f"shard-{len(self._shards):05}.{suffix}"

    def _write(self, ids: NDArray[Any]) -> None:
        self._bin = self._bin or _HashedFile(self._path("bin"))
        self._bin.write(ids.data)
        self._tokens += len(ids)

    def _end_sequence(self) -> None:
        if self._unfinished:
            self._lengths.append(np.array([self._unfinished], np.int32))
            self._unfinished = 0

    def _end_shard(self) -> None:
        if self._bin is None:
            return
        cuts_a_document = self._unfinished > 0
        self._end_sequence()
        lengths = np.concatenate(self._lengths)
        with closing(_HashedFile(self._path("idx"))) as idx:
            for part in megatron.index_parts(self._dtype, len(lengths), lambda: [lengths]):
                idx.write(part)
            files = self._bin.finish(), idx.finish()
        self._shards.append(Shard(len(lengths), self._tokens, self._continues, *files))
        self._bin, self._lengths, self._tokens, self._continues = None, [], 0, cuts_a_document
