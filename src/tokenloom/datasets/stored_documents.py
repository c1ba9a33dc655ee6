"""A dataset's documents, read back whole: with their origins, and with their pieces together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from tokenloom.datasets.dataset import Dataset
from tokenloom.datasets.reading import Entry

# No more of a document is in memory at once.
IDS_AT_ONCE = 1 << 22


@dataclass(slots=True)
class StoredDocument:
    data: Dataset
    # One, unless packing cut it.
    pieces: list[Entry]

    @property
    def tokens(self) -> int:
        return sum(piece.stop - piece.start for piece in self.pieces)

    def blocks(self, *, mask: bool = False) -> Iterator[NDArray[Any]]:
        """Its own ids, without separators, or their part of the loss mask."""
        separators, reader = self.data.manifest.separators, self.data.reader
        skipped, left = len(separators.before), self.tokens - len(separators.after)
        for piece in self.pieces:
            start, stop = piece.start + skipped, min(piece.stop, piece.start + left)
            for at in range(start, stop, IDS_AT_ONCE):
                yield (reader.mask if mask else reader.ids)(at, min(at + IDS_AT_ONCE, stop))
            length = piece.stop - piece.start
            skipped, left = max(0, skipped - length), left - length

    def ids(self) -> NDArray[Any]:
        blocks = list(self.blocks())
        return blocks[0] if len(blocks) == 1 else np.concatenate([self.data.span(0, 0), *blocks])


def hash_of(arrays: Iterable[Any]) -> str:
    digest = xxh3_128()
    for values in arrays:
        digest.update(np.asarray(values, "<i4").data)
    return digest.hexdigest()


def splits_of(data: Dataset) -> list[Dataset]:
    return [data] if data.validation is None else [data, data.validation]


def documents_in(data: Dataset, numbers: range) -> Iterator[StoredDocument]:
    """Those that begin at these numbers. One that was cut comes when its last piece does."""
    begun: dict[int, StoredDocument] = {}
    for entry in data.reader.entries(numbers.start) if numbers else ():
        label, before, after = entry.piece
        if before and label in begun:
            begun[label].pieces.append(entry)
            if not after:
                yield begun.pop(label)
        elif not before and entry.number in numbers:
            if after:
                begun[label] = StoredDocument(data, [entry])
            else:
                yield StoredDocument(data, [entry])
        if entry.number + 1 >= numbers.stop and not begun:
            return
