"""A seeded order of any number of rows, worked out one place at a time."""

import hashlib
import math
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, count

import numpy as np


class Order:
    """`order[place]` is the row at that place. Without a seed, each row stays in its own.

    A Feistel network permutes the numbers below a power of four, and a result that is too large
    goes through it again. Checkpoints rely on the order, so it uses no library's generator.
    """

    def __init__(self, size: int, seed: int | None, *purpose: int | str) -> None:
        self._size = size
        # Narrower halves leave too few round functions to mix well.
        self._half = max(3, ((size - 1).bit_length() + 1) // 2)
        self._rounds = [] if seed is None else _round_tables(self._half, (seed, *purpose))

    def __getitem__(self, place: int) -> int:
        if not 0 <= place < self._size:
            raise IndexError(place)
        half = self._half
        while True:
            left, right = divmod(place, 1 << half)
            for table in self._rounds:
                left, right = right, left ^ table[right]
            place = left << half | right
            if place < self._size:
                return place


class ShareOrder:
    """One epoch's order of one of several `shares` of the rows, `at_once` shards at a time.

    The shards lie in a ring, which is turned by the seed and cut into equal shares, wherever the
    shards end. Shard `n` has the rows from `bounds[n]` to before `bounds[n + 1]`.
    """

    def __init__(
        self, bounds: Sequence[float], share: int, shares: int, at_once: int, seed: int, *key: int
    ) -> None:
        self._seed, self._key, self._at_once = seed, (*key, share), at_once
        self._rows = rows = math.ceil(bounds[-1])
        each, extra = divmod(rows, shares)
        turn = math.ceil(bounds[Order(len(bounds) - 1, seed, "turn", *key)[0]])
        start = turn + share * each + min(share, extra)
        stop = start + each + (share < extra)
        ring = (laps * rows + bound for laps in range(2) for bound in bounds[:-1])
        cuts = [start, *(cut for cut in ring if start < cut <= stop - 1), stop]
        order = Order(len(cuts) - 1, seed, "shards", *self._key)
        turns = [order[place] for place in range(len(cuts) - 1)]
        # A window that spans two shards goes with the later, when the other has been fetched.
        when = dict(zip(turns, count(), strict=False))
        for n in range(1, len(turns)):
            rounded = math.floor if when[n] > when[n - 1] else math.ceil
            cuts[n] = max(rounded(cuts[n]), cuts[n - 1])
        self._starts = [int(cuts[n]) for n in turns]
        self._before = [0, *accumulate(int(cuts[n + 1] - cuts[n]) for n in turns)]
        self._last_group: tuple[int, Order | None] = -1, None

    def __getitem__(self, place: int) -> int:
        before = self._before
        shard = bisect_right(before, place) - 1
        first = shard - shard % self._at_once
        held, order = self._last_group
        if order is None or held != first:
            size = before[min(first + self._at_once, len(self._starts))] - before[first]
            order = Order(size, self._seed, "group", *self._key, first)
            self._last_group = first, order
        place = before[first] + order[place - before[first]]
        shard = bisect_right(before, place) - 1
        return (self._starts[shard] + place - before[shard]) % self._rows


def row_order(size: int, seed: int | None, epoch: int, *, source: int = 0, block: int = 0) -> Order:
    """One epoch's order of a mix's `source`, or of a corpus's `block`."""
    return Order(size, seed, "rows", epoch, source, block)


def _round_tables(bits: int, secret: tuple[int | str, ...]) -> list["array[int]"]:
    """Each round's function in full. Its size is about the square root of the number of rows."""
    keys = np.frombuffer(hashlib.blake2b(repr(secret).encode()).digest(), "<u8")
    mixed = (np.arange(1 << bits, dtype=np.uint64) ^ keys[:, None]) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x94D049BB133111EB)
    return [array("I", row.tobytes()) for row in (mixed >> np.uint64(64 - bits)).astype(np.uintc)]
