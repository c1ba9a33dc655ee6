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
_FILTER_BITS = 24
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
            earlier, onward = mail.read(block, block), links.read(block, block)
            earlier = earlier[earlier["number"].argsort(kind="stable")]
            own = self._block(block)
            rows = _sharing(own, earlier["signature"].copy(), onward)
            own, own_numbers = own[rows], block * self._block_bytes // self._width + rows
            kept = int(own_numbers.searchsorted(unjudged))
            index = _kernel.DuplicateIndex(similarity)
            index.admit(earlier["signature"].copy(), earlier["tables"].copy())
            index.admit(own[:kept], np.full(kept, _EVERY_TABLE, np.uint32))
            survivors, exact = index.judge(own[kept:])
            numbers = np.concatenate([earlier["number"], own_numbers])
            targets, rows, tables = _onward(index, onward[onward["next"] != block])
            del index
            outgoing, is_own = np.empty(len(rows), sent), rows >= len(earlier)
            outgoing["signature"][is_own] = own[rows[is_own] - len(earlier)]
            outgoing["signature"][~is_own] = earlier["signature"][rows[~is_own]]
            outgoing["number"], outgoing["tables"] = numbers[rows], tables
            mail.add(outgoing, targets)
            rows = np.flatnonzero(survivors >= 0)
            columns = own_numbers[kept + rows], numbers[survivors[rows]], exact[rows]
            yield from zip(*(column.tolist() for column in columns), strict=True)

    def _block(self, block: int) -> NDArray[np.uint8]:
        start = block * self._block_bytes
        data = self._signatures.read(start, start + self._block_bytes)
        return np.frombuffer(data, np.uint8).reshape(-1, self._width)

    def _key_next_block(self) -> None:
        keys, tables = _keys(self._block(self._keyed))
        rows = keys.astype(np.uint64)
        rows <<= 32
        rows |= (tables << _BLOCK_BITS | self._keyed).astype(np.uint64)
        (rows := rows.ravel()).sort()
        # Two say enough, and a band that boilerplate gives to all would fill its partition.
        rows = np.delete(rows, np.flatnonzero(rows[2:] == rows[:-2]))
        self._keys.add(rows, rows >> 64 - HASH_BITS)
        self._keyed += 1


def _keys(signatures: NDArray[np.uint8]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """A row for each document, and the table of each column."""
    words = signatures.view(np.uint32)
    if words.shape[1] < _BANDS:
        return words[:, :1], np.array([_BANDS])
    # A MinHash ends in its bands. Where it has none they are 0, which nothing is filed under.
    return np.hstack([words[:, -_BANDS:], words[:, :1]]), np.arange(_BANDS + 1)


def _sharing(own: NDArray[np.uint8], earlier: NDArray[np.uint8], links: NDArray[Any]) -> Any:
    """The rows that may share a key with another document. Most do not, and need no index."""
    shared = np.zeros(1 << _FILTER_BITS, bool)
    shared[links["row"] >> 64 - _FILTER_BITS] = True
    shared[_keys(earlier)[0] >> 32 - _FILTER_BITS] = True
    return np.flatnonzero(shared.take(_keys(own)[0] >> 32 - _FILTER_BITS).any(axis=1))


def _links(rows: NDArray[np.uint64]) -> NDArray[Any]:
    """Those whose key comes again, in their own block or a later one. Their blocks ascend."""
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
