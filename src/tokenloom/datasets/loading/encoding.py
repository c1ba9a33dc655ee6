"""A corpus as the documents or windows that a dataset built from it would hold."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.encoding import chat_part
from tokenloom.datasets.loading.collating import Example, Row, split_at
from tokenloom.datasets.manifest import Separators
from tokenloom.datasets.mixed import encode_records
from tokenloom.datasets.sampling import own_ids
from tokenloom.pipeline import Corpus
from tokenloom.pipeline.sink import stretches

if TYPE_CHECKING:
    from tokenloom.tokenizer import Tokenizer
    from tokenloom.tokenizer.engine.sampling import Sampling

# Consecutive ids, and whether they end a document.
Piece = tuple[Example, bool]


def pieces(
    corpus: Corpus,
    tok: Tokenizer,
    separators: Separators,
    chats: ChatOptions,
    threads: int | None,
    sampling: Sampling | None,
) -> Generator[Piece]:
    """One pass, in which a long document comes in several pieces."""
    if corpus.chat:
        yield from _chats(corpus, tok, separators, chats)
        return
    before, after = (np.array(ids, np.int32) for ids in (separators.before, separators.after))
    if corpus.options.mixed:
        with closing(corpus.batches(mixed=True, steady=True)) as stream:
            for batch in stream:
                records, faults = encode_records(batch, tok)
                corpus.reject(batch, faults)
                for ids in records.values():
                    yield Example(np.concatenate([before, ids, after])), True
        return
    with closing(corpus.batches(steady=True)) as stream:
        for batch in stream:
            if batch.chunks is None:
                for ids in own_ids(tok, batch.texts, sampling, threads):
                    yield Example(np.concatenate([before, ids, after])), True
            else:
                for number, each in enumerate(stretches(batch, batch.chunks, tok)):
                    ids = own_ids(
                        tok, each.parts, sampling and sampling.branch(number), threads
                    ).ids
                    framed = [before] * each.first + [ids] + [after] * each.last
                    yield Example(np.concatenate(framed)), each.last
            sampling = sampling and sampling.after(len(batch))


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


def windows(stream: Iterable[Piece], length: int, boundaries: bool) -> Iterator[Row]:
    """The last one may be short."""
    held: list[NDArray[Any]] = []
    # Where documents end among the held ids, if that is asked for.
    ends: list[int] = []
    size = 0
    for piece, last in stream:
        held.append(piece.ids)
        size += len(piece.ids)
        if boundaries and last:
            ends.append(size)
        if size >= length:
            ids, end = np.concatenate(held), size - size % length
            for start in range(0, end, length):
                yield split_at(ids[start : start + length], start, ends)
                del ends[: bisect_right(ends, start + length)]
            held, size, ends = [ids[end:]], size - end, [each - end for each in ends]
    if size:
        yield split_at(np.concatenate(held), 0, ends)


def _chats(
    corpus: Corpus, tok: Tokenizer, separators: Separators, options: ChatOptions
) -> Iterator[Piece]:
    with closing(corpus.batches(steady=True)) as stream:
        for batch in stream:
            part, faults = chat_part(options, batch, tok, separators, None)
            corpus.reject(batch, faults)
            assert part.mask is not None
            for start, end in pairwise(accumulate(part.lengths.tolist(), initial=0)):
                yield Example(part.ids[start:end], part.mask[start:end]), True
