"""A split read as whole documents, even if packing cut some and stored their pieces apart."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets.dataset import Dataset


class Documents:
    """As they are stored. Places count ids from the start of the split."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def place(self, document: int) -> tuple[int, int]:
        return self.data.reader.place(document)

    def ids(self, start: int, stop: int) -> NDArray[Any]:
        return self.data.reader.ids(start, stop)

    def around(self, sequences: range) -> range:
        """The documents that may lie where these of the dataset's sequences do."""
        return sequences

    def number(self, document: int, is_reached: Callable[[int], bool]) -> int:
        """The dataset's number for the first of its pieces whose end `is_reached`."""
        return document


class _Rejoined(Documents):
    """Each document's pieces follow its first, so documents and places have other numbers."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._order = order = np.argsort(data.first_pieces, kind="stable")
        self._firsts = np.append(np.flatnonzero(data.first_pieces[order] == order), len(order))
        self._starts = np.append(0, np.cumsum(data.lengths[order]))
        # From where a piece lies here to where it is stored.
        self._shifts = np.cumsum(data.lengths)[order] - self._starts[1:]

    def place(self, document: int) -> tuple[int, int]:
        starts, firsts = self._starts, self._firsts
        return starts.item(firsts.item(document)), starts.item(firsts.item(document + 1))

    def ids(self, start: int, stop: int) -> NDArray[Any]:
        first, end = np.searchsorted(self._starts, [start + 1, stop])
        moves = first + np.flatnonzero(np.diff(self._shifts[first - 1 : end]))
        edges = pairwise([start, *self._starts[moves].tolist(), stop])
        runs = zip(edges, self._shifts[np.append(first - 1, moves)].tolist(), strict=True)
        read = self.data.reader.ids
        return np.concatenate([read(at + shift, to + shift) for (at, to), shift in runs])

    def around(self, sequences: range) -> range:
        return range(len(self._firsts) - 1)

    def number(self, document: int, is_reached: Callable[[int], bool]) -> int:
        first, end = self._firsts[document : document + 2].tolist()
        piece = bisect_left(self._starts, True, first + 1, end, key=is_reached) - 1
        return int(self._order[piece])


def whole_documents(data: Dataset) -> Documents:
    is_cut = any(shard.pieces for shard in data.manifest.shards)
    return _Rejoined(data) if is_cut else Documents(data)
