"""Lets a character of several bytes start out as its token, where that cannot change the result.

Until the character is whole, only merges up to the latest of its own can run. So it is safe
unless such a merge joins a neighbour to the character or to the part at its edge, and that
depends only on the neighbouring byte.
"""

import functools
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenloom.tokenizer.engine.compiling.merges import (
    LEFT,
    PRODUCT,
    RANK,
    RIGHT,
    Rows,
    Tokens,
    edge_bytes,
)
from tokenloom.tokenizer.engine.compiling.packing import NONE, Section, sizes_of, sparse_table

# As Fold in kernel/models/bpe.cpp.
_FOLD = np.dtype([("before", np.uint64, 2), ("after", np.uint64, 2), ("id", np.uint64)])
_BITS = [1 << (byte & 63 | byte >> 7 << 6) for byte in range(256)]
# In valid text a character comes after ASCII or a continuation, and before ASCII or a lead.
_BITS_BEFORE = [bit if byte < 0xC0 else 0 for byte, bit in enumerate(_BITS)]
_BITS_AFTER = [0 if 0x80 <= byte < 0xC0 else bit for byte, bit in enumerate(_BITS)]


def folds(rows: Rows, tokens: Tokens, byte_ids: Sequence[int | None]) -> Section:
    """`rows` holds one merge for each token that is ever made, in order of rank."""
    first, last = edge_bytes(tokens)
    # A byte without a token vanishes, and what lies beyond it is not known.
    missing = [byte for byte, token_id in enumerate(byte_ids) if token_id is None]
    # Only these can be a character of several bytes, or a part of one.
    short = (sizes_of(tokens) <= 4) & (first >= 0x80)
    rights, lefts = (rows.compress(short[rows[:, side]], axis=0) for side in (RIGHT, LEFT))
    before = _Neighbours(rights, RIGHT, last[rights[:, LEFT]], _BITS_BEFORE, missing)
    after = _Neighbours(lefts, LEFT, first[lefts[:, RIGHT]], _BITS_AFTER, missing)
    made_by = {row[PRODUCT]: row for row in rows[short[rows[:, PRODUCT]]].tolist()}

    @functools.cache
    def latest(token_id: int) -> int:
        row = made_by.get(token_id)
        return max(row[RANK], latest(row[LEFT]), latest(row[RIGHT])) if row else -1

    def threats(token_id: int, side: int, neighbours: _Neighbours) -> tuple[int, int]:
        deadline = latest(token_id)
        mask = neighbours.mask(token_id, deadline)
        while token_id in made_by:
            token_id = made_by[token_id][side]
            mask |= neighbours.mask(token_id, deadline)
        return mask & 2**64 - 1, mask >> 64

    numbers, entries = {}, [((0, 0), (0, 0), NONE)]
    for token_id in made_by:
        text = (tokens[token_id] or b"").decode(errors="surrogateescape")
        if len(text) == 1 and len(entries) < 2**16:
            numbers[ord(text)] = len(entries)
            entries.append(
                (threats(token_id, LEFT, before), threats(token_id, RIGHT, after), token_id)
            )
    return {"fold_numbers": sparse_table(numbers, 0, np.uint16), "folds": np.array(entries, _FOLD)}


class _Neighbours:
    """For each token, the bytes next to it in the merges that have it on one side."""

    def __init__(
        self, rows: Rows, side: int, bytes_: NDArray[np.uint8], bits: list[int], always: list[int]
    ) -> None:
        # By token, the ranks at which its mask grows, and the mask before the first and after each.
        self._growth: dict[int, tuple[list[int], list[int]]] = {}
        self._always = sum({bits[byte] for byte in always})
        columns = rows[:, side].tolist(), rows[:, RANK].tolist(), bytes_.tolist()
        for token_id, rank, byte in zip(*columns, strict=True):
            if token_id not in self._growth:
                self._growth[token_id] = [], [self._always]
            ranks, masks = self._growth[token_id]
            if bits[byte] & ~masks[-1]:
                ranks.append(rank)
                masks.append(masks[-1] | bits[byte])

    def mask(self, token_id: int, deadline: int) -> int:
        if token_id not in self._growth:
            return self._always
        ranks, masks = self._growth[token_id]
        return masks[bisect_right(ranks, deadline)]
