"""Rows that are written in corpus order and read back by key, from a temporary file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokenloom.io.spooling import Spool

# Rows whose key is a 64-bit hash go by its top bits.
HASH_BITS = 12
_TASK_BYTES = 4 << 20


class Partitions:
    """Within a partition, rows keep the order in which they were added."""

    def __init__(self, dtype: DTypeLike, count: int = 1 << HASH_BITS) -> None:
        self._dtype, self._spool = np.dtype(dtype), Spool()
        self._sizes = np.zeros(count, np.int64)
        # For each call of `add`: where its rows start, and the row at which each partition does.
        self._runs: list[tuple[int, NDArray[np.uint32]]] = []

    def add(self, rows: NDArray[Any], partitions: NDArray[Any]) -> None:
        """`partitions` has a number for each row, and ascends."""
        if len(rows):
            bounds = partitions.searchsorted(
                np.arange(len(self._sizes) + 1, dtype=partitions.dtype)
            )
            self._sizes += np.diff(bounds) * self._dtype.itemsize
            self._runs.append((self._spool.size, bounds.astype(np.uint32)))
            self._spool.add(rows.view(np.uint8).data)

    def read(self, first: int, last: int) -> NDArray[Any]:
        size = self._dtype.itemsize
        spans = ((at, int(bounds[first]), int(bounds[last + 1])) for at, bounds in self._runs)
        pieces = [self._spool.read(at + a * size, at + b * size) for at, a, b in spans if a < b]
        return np.frombuffer(b"".join(pieces), self._dtype)

    def tasks(self) -> Iterator[NDArray[Any]]:
        """All the rows, in a few megabytes of whole partitions at a time."""
        first = held = 0
        for last, size in enumerate(self._sizes.tolist()):
            held += size
            if held >= _TASK_BYTES or (held and last == len(self._sizes) - 1):
                yield self.read(first, last)
                first, held = last + 1, 0
