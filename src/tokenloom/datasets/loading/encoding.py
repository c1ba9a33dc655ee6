"""A corpus as the documents or windows that a dataset built from it would hold."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.corpus import Corpus, portions
from tokenloom.corpus.batches import Batch
from tokenloom.corpus.skips import Skip
from tokenloom.datasets.loading.collating import Example
from tokenloom.datasets.manifest import Separators
from tokenloom.datasets.running.framing import chat_part, origins_of
from tokenloom.errors import InputError

if TYPE_CHECKING:
    from tokenloom.engine.tokenizer import Tokenizer

# Consecutive ids, and whether they end a document.
Piece = tuple[Example, bool]


def pieces(
    corpus: Corpus, tok: Tokenizer, separators: Separators, threads: int | None
) -> Generator[Piece]:
    """One pass, in which a long document comes in several pieces."""
    if corpus.chat:
        yield from _chats(corpus, tok, separators)
        return
    before, after = (np.array(ids, np.int32) for ids in (separators.before, separators.after))
    inside = False
    with closing(portions(corpus, tok)) as stream:
        for portion in stream:
            batch = tok.encode_batch(portion.texts, add_special_tokens=False, threads=threads)
            for ids in batch if portion.whole else [batch.ids]:
                framed = [before] * (not inside) + [ids] + [after] * portion.last
                yield Example(np.concatenate(framed)), portion.last
                inside = not portion.last


def documents(stream: Iterable[Piece], max_length: int | None) -> Iterator[Example]:
    held: list[NDArray[Any]] = []
    for piece, last in stream:
        if last and not held:
            yield piece.cut(max_length)
            continue
        if max_length is None or sum(map(len, held)) < max_length:
            held.append(piece.ids)
        if last:
            yield Example(np.concatenate(held)).cut(max_length)
            held = []


def windows(stream: Iterable[Piece], length: int) -> Iterator[Example]:
    """The last one may be short."""
    held: list[NDArray[Any]] = []
    size = 0
    for piece, _ in stream:
        held.append(piece.ids)
        size += len(piece.ids)
        if size >= length:
            ids, end = np.concatenate(held), size - size % length
            yield from map(Example, ids[:end].reshape(-1, length))
            held, size = [ids[end:]], size - end
    if size:
        yield Example(np.concatenate(held))


def _chats(corpus: Corpus, tok: Tokenizer, separators: Separators) -> Iterator[Piece]:
    with closing(corpus.batches(origins=True)) as stream:
        for batch in stream:
            assert isinstance(batch, Batch), "A chat is never read in parts."
            part, faults = chat_part(batch, tok, separators, None)
            origins = origins_of(batch)
            for row, fault in faults.items():
                skip = Skip(origins.files[row], fault, origins.lines[row])
                if not corpus.options.skip_bad:
                    raise InputError(
                        f"{skip.place}: {fault}. Mend the record, or leave such records out with "
                        "skip_bad=True."
                    )
                corpus.skipped.add(skip)
            assert part.mask is not None
            for start, end in pairwise(accumulate(part.lengths.tolist(), initial=0)):
                yield Example(part.ids[start:end], part.mask[start:end]), True
