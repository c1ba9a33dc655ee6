"""The verdicts of one index of duplicates, for more documents than it could hold.

Documents are cut into blocks. Their keys are partitioned, and each partition tells in which block a
key occurs next. Then the blocks are judged in order, each by a small index of its own, and a kept
document is sent on to the next block that has a key which it is filed under. So each index holds
all that its block would have met in a single large one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom import _kernel
from tokenloom.io.spooling import Spool
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.partitions import HASH_BITS, Partitions

# A key's row holds, from the top: its 32 bits, its table, and its block.
_BLOCK_BITS = 27
_BLOCK = (1 << _BLOCK_BITS) - 1
_BANDS = _kernel.MINHASH_BANDS
_EVERY_TABLE = 0xFFFFFFFF
_LINK = np.dtype([("row", np.uint64), ("next", np.uint32)])


class Blocks:
    """Takes signatures of `width` bytes in corpus order, and keeps them on disk."""

    def __init__(self, width: int, block_documents: int) -> None:
        self._width, self._block_bytes = width, width * block_documents
        self._signatures, self._keys = Spool(), Partitions(np.uint64)
        self._keyed = 0

    def add(self, signatures: bytes) -> None:
        self._signatures.add(signatures)
        while self._signatures.size >= (self._keyed + 1) * self._block_bytes:
            self._key_next_block()

    def repeats(
        self, similarity: float, unjudged: int, executor: Executor
    ) -> Iterator[tuple[int, int, bool]]:
        """Each duplicate's number, its survivor's, and whether they are equal.

        The first `unjudged` documents are kept whatever they repeat.
        """
        self._key_next_block()
        blocks, links = self._keyed, Partitions(_LINK, self._keyed)
        for found in executor.map(_links, self._keys.tasks()):
            links.add(found, found["row"] & _BLOCK)
        del self._keys
        sent = np.dtype([("signature", np.uint8, self._width), ("number", "i8"), ("tables", "u4")])
        mail = Partitions(sent, blocks)
        for block in range(blocks):
            index, own = _kernel.DuplicateIndex(similarity), self._block(block)
            first = block * self._block_bytes // self._width
            kept = min(max(unjudged - first, 0), len(own))
            earlier = mail.read(block, block)
            earlier = earlier[earlier["number"].argsort(kind="stable")]
            index.admit(earlier["signature"].copy(), earlier["tables"].copy())
            index.admit(own[:kept], np.full(kept, _EVERY_TABLE, np.uint32))
            survivors, exact = index.judge(own[kept:])
            numbers = np.concatenate([earlier["number"], first + np.arange(len(own))])
            targets, rows, tables = _onward(index, links.read(block, block))
            del index
            outgoing, is_own = np.empty(len(rows), sent), rows >= len(earlier)
            outgoing["signature"][is_own] = own[rows[is_own] - len(earlier)]
            outgoing["signature"][~is_own] = earlier["signature"][rows[~is_own]]
            outgoing["number"], outgoing["tables"] = numbers[rows], tables
            mail.add(outgoing, targets)
            rows = np.flatnonzero(survivors >= 0)
            columns = first + kept + rows, numbers[survivors[rows]], exact[rows]
            yield from zip(*(column.tolist() for column in columns), strict=True)

    def _block(self, block: int) -> NDArray[np.uint8]:
        start = block * self._block_bytes
        data = self._signatures.read(start, start + self._block_bytes)
        return np.frombuffer(data, np.uint8).reshape(-1, self._width)

    def _key_next_block(self) -> None:
        words = self._block(self._keyed).view(np.uint32)
        # A digest's key is its first word. A MinHash ends in its bands, all 0 if it has none.
        keys = [_rows(words[:, :1], np.array([_BANDS]), self._keyed)]
        if words.shape[1] > _BANDS:
            bands = words[words[:, -1] != 0, -_BANDS:]
            keys.append(_rows(bands, np.arange(_BANDS), self._keyed))
        rows = np.concatenate(keys)
        rows.sort()
        # Or a band that boilerplate gives to every document would fill its partition.
        rows = np.delete(rows, np.flatnonzero(rows[1:] == rows[:-1]))
        self._keys.add(rows, rows >> 64 - HASH_BITS)
        self._keyed += 1


def _rows(keys: NDArray[np.uint32], tables: NDArray[np.int64], block: int) -> NDArray[np.uint64]:
    rows = keys.astype(np.uint64)
    rows <<= 32
    rows |= (tables << _BLOCK_BITS | block).astype(np.uint64)
    return rows.ravel()


def _links(rows: NDArray[np.uint64]) -> NDArray[Any]:
    """Those whose key comes again, each with the block where it does, in the order of blocks."""
    rows = np.sort(rows)
    at = np.flatnonzero(rows[1:] ^ rows[:-1] <= _BLOCK)
    at = at[(rows[at] & _BLOCK).argsort()]
    links = np.empty(len(at), _LINK)
    links["row"], links["next"] = rows[at], rows[at + 1] & _BLOCK
    return links


def _onward(index: _kernel.DuplicateIndex, links: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Which later block needs which of the index's documents, in which tables. Blocks ascend."""
    tables = (links["row"] >> _BLOCK_BITS & 31).astype(np.uint32)
    asked, rows = index.filed(tables, (links["row"] >> 32).astype(np.uint32))
    pairs, pair = np.unique(links["next"][asked].astype(np.int64) << 32 | rows, return_inverse=True)
    bits = np.zeros(len(pairs), np.uint32)
    np.bitwise_or.at(bits, pair, np.uint32(1) << tables[asked])
    return pairs >> 32, pairs & 0xFFFFFFFF, bits
