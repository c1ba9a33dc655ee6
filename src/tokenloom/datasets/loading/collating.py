"""From rows of ids to the arrays that a model takes."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets.manifest import Separators
from tokenloom.datasets.packing import position_ids

# The label that torch's cross-entropy leaves out.
IGNORED = -100
Arrays = dict[str, NDArray[np.int64]]


class Example(NamedTuple):
    """A document, a window or a chat. Without a loss mask, every id is a label."""

    ids: NDArray[Any]
    loss_mask: NDArray[Any] | None = None

    def cut(self, length: int | None) -> "Example":
        if length is None or len(self.ids) <= length:
            return self
        # Copies, so that the rest of a long document can be freed.
        mask = None if self.loss_mask is None else self.loss_mask[:length].copy()
        return Example(self.ids[:length].copy(), mask)


# Several examples if it is packed or a window with boundaries, and otherwise one.
Row = Sequence[Example]


def split_at(window: NDArray[Any], start: int, edges: Iterable[int]) -> Row:
    """A window that begins at `start`, as an example for each document that it touches."""
    inside = [edge - start for edge in edges if start < edge < start + len(window)]
    return [Example(window[a:b]) for a, b in pairwise([0, *inside, len(window)])]


def row_length(row: Row) -> int:
    return len(row[0].ids) if len(row) == 1 else sum(len(example.ids) for example in row)


def padding_id(pad_id: int | None, separators: Separators) -> int:
    return pad_id if pad_id is not None else (0, *separators.after)[-1]


def collate(rows: Sequence[Row], pad_id: int, *, width: int | None, packed: bool) -> Arrays:
    """Pad on the right, to `width` or to the longest row. Labels are not shifted."""
    if not rows:
        # A rank with nothing left still has to join the others' backward pass.
        rows = [[Example(np.full(width or 2, pad_id), np.zeros(width or 2, bool))]]
    lengths = np.array([row_length(row) for row in rows])
    columns = np.arange(width or lengths.max(), dtype=np.int64)
    ids = np.empty((len(rows), len(columns)), np.int64)
    labels = np.empty_like(ids)
    for number, row in enumerate(rows):
        end = 0
        for example in row:
            start, end = end, end + len(example.ids)
            ids[number, start:end] = labels[number, start:end] = example.ids
            if example.loss_mask is not None:
                labels[number, start:end][example.loss_mask == 0] = IGNORED
        if end < len(columns):
            ids[number, end:], labels[number, end:] = pad_id, IGNORED
    if not packed:
        mask = (columns < lengths[:, None]).astype(np.int64)
        return {"input_ids": ids, "attention_mask": mask, "labels": labels}
    # The padding counts as one more example.
    sizes = [
        size
        for row, padding in zip(rows, len(columns) - lengths, strict=True)
        for size in (*(len(example.ids) for example in row), padding)
    ]
    positions = position_ids(np.array(sizes)).reshape(ids.shape)
    # Or an example's first id would be predicted from the example before it.
    labels[positions == 0] = IGNORED
    # Given an attention mask, transformers lets the examples of a row attend to each other.
    return {"input_ids": ids, "position_ids": positions, "labels": labels}
