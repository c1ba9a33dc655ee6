"""A dataset as the rows that batches are made of."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from tokenloom.datasets.dataset import Dataset
from tokenloom.datasets.loading.collating import Example, Row, split_at
from tokenloom.datasets.loading.plan import BatchPlan
from tokenloom.errors import InputError


class Rows:
    """A dataset as windows, as packed rows or as documents."""

    def __init__(self, data: Dataset, plan: BatchPlan) -> None:
        self.data = data
        self._window, self._max_length = plan.window, plan.max_length
        self._boundaries, self._masked = plan.boundaries, data.manifest.masked
        self._first_tokens = data.reader.first_tokens
        self._first_documents = data.reader.first_documents
        if not len(data):
            raise InputError(f"{data} is empty, so it has no batches. Build it from more text.")
        packs = data.packs
        self.packed = packs is not None
        if self.packed and (plan.window or plan.max_length):
            raise InputError(
                f"{data} is packed, so its rows have their length already. "
                "Leave out window and max_length."
            )
        if plan.window and data.manifest.masked:
            raise windows_of_chats(data)
        if plan.window:
            self.count = -(-data.tokens // plan.window)
        else:
            self.count = len(data) if packs is None else len(packs) - 1

    def shard_bounds(self) -> list[float]:
        """The row at which each shard begins, and the last one ends. It may be inside a window."""
        if self._window:
            return [first / self._window for first in self._first_tokens]
        if self.data.packs is None:
            return [*self._first_documents]
        return [*map(int, self.data.packs.searchsorted(self._first_documents))]

    def row(self, number: int) -> Row:
        reader = self.data.reader
        if self._window:
            start = number * self._window
            ids = reader.ids(start, stop := min(start + self._window, self._first_tokens[-1]))
            return split_at(ids, start, self._ends(start, stop) if self._boundaries else ())
        return [
            Example(reader.ids(*place), reader.mask(*place) if self._masked else None)
            for place in self._places(number)
        ]

    def length(self, number: int) -> int:
        # Not `data.lengths`, which has an entry for every document.
        return sum(stop - start for start, stop in self._places(number))

    def _ends(self, start: int, stop: int) -> Iterator[int]:
        """Where documents end in this range. The index tells, as text may hold the separator."""
        place, shard = self.data.reader.place, bisect_right(self._first_tokens, start) - 1
        # Within its shard, so that no other's index is fetched.
        low, high = self._first_documents[shard : shard + 2]
        document = bisect_right(range(high), start, low, key=lambda number: place(number)[0]) - 1
        while (end := place(document)[1]) < stop:
            yield end
            document += 1

    def _places(self, row: int) -> Iterator[tuple[int, int]]:
        """Of the ids that the row keeps, so that the rest of a long document is never read."""
        for start, stop in map(self.data.reader.place, self._documents(row)):
            yield start, min(stop, start + self._max_length) if self._max_length else stop

    def _documents(self, row: int) -> range:
        packs = self.data.packs
        return range(row, row + 1) if packs is None else range(packs[row], packs[row + 1])


def windows_of_chats(source: object) -> InputError:
    return InputError(
        f"{source} holds chats, which windows would cut apart. Leave out window, and use "
        "bucket=True or a dataset that was built with pack=."
    )
