"""`find`: the documents of a dataset that hold a text or token ids, or that have a record's id."""

from __future__ import annotations

import os
import socket
from bisect import bisect_right
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import Any, Literal, NamedTuple

from tokenloom.arguments import whole_number
from tokenloom.datasets.dataset import (
    VALIDATION_SUFFIX,
    Dataset,
    Origin,
    open_dataset,
    require_made_by,
)
from tokenloom.datasets.manifest import MANIFEST_FILE
from tokenloom.datasets.queries import Ids, RecordIds, Runs, Texts
from tokenloom.datasets.rejoining import Documents, whole_documents
from tokenloom.datasets.stored_documents import splits_of
from tokenloom.errors import InputError
from tokenloom.io import Location, shown
from tokenloom.pipeline.executor import Executor, Progress, open_executor
from tokenloom.tokenizer import Tokenizer, require_tokenizer

# Few enough for their text to stay in the processor's cache.
_BLOCK_IDS = 1 << 17
_TASK_IDS = 1 << 21
# Documents among which something is found are searched again: one by one if they are few or long,
# and otherwise in a few groups.
_FEW_DOCUMENTS, _LONG_DOCUMENT_IDS = 16, 1000
_OPENING_IDS = 20

_Queries = Texts | Runs | RecordIds


@dataclass(frozen=True)
class Hit:
    """A document that `find` found."""

    # Its number in `data`, or in `data.validation`. If `pack` cut it, that of the piece in which
    # the first match ends.
    document: int
    split: Literal["training", "validation"]
    origin: Origin
    # Those of the texts, runs of token ids or record ids that it has.
    matched: tuple[Any, ...]
    count: int
    snippet: str


class _Found(NamedTuple):
    # Among whole documents, and in the dataset.
    document: int
    number: int
    # By the number of the query.
    counts: Counter[int]
    snippet: str


class _Task(NamedTuple):
    """The ids from `start` to `stop` of a split, and the shard that they lie in."""

    split: int
    shard: int
    sequences: range
    start: int
    stop: int


def find(
    data: Dataset | str | os.PathLike[str],
    tok: Tokenizer | None = None,
    text: str | bytes | Iterable[str | bytes] | None = None,
    *,
    token_ids: int | Iterable[int] | Iterable[Iterable[int]] | None = None,
    record_id: str | int | Iterable[str | int] | None = None,
    limit: int | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Hit]:
    """The documents that hold `text` or the run `token_ids`, or whose record has `record_id`.

    Each may be a list of several, of which any makes a hit. Hits come in order, and those of the
    validation split last, with `split == "validation"` and their numbers in `data.validation`.
    """
    if sum(query is not None for query in (text, token_ids, record_id)) != 1:
        raise InputError(
            "Say what to find, with just one of text, token_ids (--token-ids) and record_id "
            "(--record-id)."
        )
    if tok is not None or text is not None:
        require_tokenizer("tok", tok)
    if limit is not None:
        limit = whole_number("limit", limit, 1)
    data = data if isinstance(data, Dataset) else open_dataset(data)
    if tok is not None:
        require_made_by(data, tok)
    queries: _Queries
    if record_id is not None:
        queries = RecordIds(tok, record_id)
    elif tok is not None and text is not None:
        queries = Texts(tok, text)
    else:
        queries = Runs(tok, token_ids, data.manifest.tokenizer.vocab_size)
    with open_executor(threads, scheduler) as executor:
        splits = [whole_documents(split) for split in splits_of(data)]
        with closing(_hits(splits, queries, limit, executor, progress)) as hits:
            found = list(islice(hits, limit))
    if record_id is not None and not found and not any(map(_has_record_ids, splits_of(data))):
        raise InputError(
            f"{shown(data.path)} holds no record ids. Find the document by its text, or build "
            "from records that have an `id` field."
        )
    return found


def _hits(
    splits: list[Documents],
    queries: _Queries,
    limit: int | None,
    executor: Executor,
    progress: Progress | None,
) -> Generator[Hit]:
    def hit(data: Dataset, found: _Found) -> Hit:
        split: Any = "validation" if data.id.endswith(VALIDATION_SUFFIX) else "training"
        matched = tuple(queries.asked[number] for number in sorted(found.counts))
        origin = data.origin(found.number)
        return Hit(found.number, split, origin, matched, found.counts.total(), found.snippet)

    held: dict[int, _Found] = {}
    done, total = 0, sum(split.data.tokens for split in splits)
    tasks = _tasks(splits, executor.cluster is None and not isinstance(queries, RecordIds))
    with closing(executor.map(partial(_search, splits, queries, limit), tasks)) as results:
        for task, all_found in results:
            for found in all_found:
                if held.setdefault(found.document, found) is not found:
                    held[found.document].counts.update(found.counts)
            split = splits[task.split]
            # A document that the next task has more of waits for its count.
            for document in list(held):
                if isinstance(queries, RecordIds) or split.place(document)[1] <= task.stop:
                    yield hit(split.data, held.pop(document))
            done += task.stop - task.start
            if progress:
                progress("searching", done, total)


def _tasks(splits: list[Documents], is_shared: bool) -> Iterator[_Task]:
    """One for each shard, or several if threads share its ids."""
    for number, split in enumerate(splits):
        reader = split.data.reader
        for shard in range(len(split.data.manifest.shards)):
            sequences, places = reader.extent(shard)
            if is_shared:
                # Or each thread would fetch or unpack the shard for itself.
                reader.place(sequences[0])
                reader.ids(places.start, places.start + 1)
            starts = places[::_TASK_IDS] if is_shared else places[:1]
            for edges in pairwise([*starts, places.stop]):
                yield _Task(number, shard, sequences, *edges)


def _search(
    splits: list[Documents], queries: _Queries, limit: int | None, task: _Task
) -> tuple[_Task, list[_Found]]:
    split = splits[task.split]
    folder = Location(split.data.path)
    # Or a sound dataset would be called damaged.
    if folder.local_path and not (folder / MANIFEST_FILE).exists():
        raise InputError(
            f"{socket.gethostname()} does not see {folder}. Put the dataset at a URL or on a path "
            "that all workers share."
        )
    if isinstance(queries, RecordIds):
        return task, list(_records(split.data, queries, task.shard))
    documents = split.around(task.sequences)

    def holder(place: int) -> int:
        return documents[bisect_right(documents, place, key=lambda n: split.place(n)[1])]

    found: list[_Found] = []
    for start, stop in pairwise([*range(task.start, task.stop, _BLOCK_IDS), task.stop]):
        found += _in_block(split, queries, range(holder(start), holder(stop - 1) + 1), start, stop)
        # Only the last of them can be unfinished.
        if limit and len({each.document for each in found}) > limit:
            break
    return task, found


def _in_block(
    split: Documents, queries: Texts | Runs, documents: range, start: int, stop: int
) -> Iterator[_Found]:
    """The matches that end from `start` to `stop`.

    Documents are searched together, which is quick and can only find too much. What counts is
    found in one document alone, without its separators.
    """
    separators = split.data.manifest.separators
    base = max(split.place(documents[0])[0], start - queries.reach)
    # The decoder is slow on an array whose type spells out its byte order.
    block = split.ids(base, stop).view(split.data.manifest.dtype)

    def ids(first: int, end: int) -> Ids:
        return block[max(0, first - base) : max(0, end - base)]

    def in_one(document: int, among: Iterable[int]) -> Iterator[_Found]:
        first, end = split.place(document)
        first, end = first + len(separators.before), end - len(separators.after)

        def counts_before(place: int) -> Counter[int]:
            return queries.search(ids(first, min(place, end)), among)[0]

        counts, snippet = queries.search(ids(first, end), among)
        if counts and first < start:
            counts -= counts_before(start)
        if counts:
            number = split.number(document, lambda place: bool(counts_before(place)))
            yield _Found(document, number, counts, snippet)

    def narrowed(group: range, among: Iterable[int]) -> Iterator[_Found]:
        first, end = split.place(group[0])[0], split.place(group[-1])[1]
        if len(group) > 1 and not (among := queries.possible(ids(first, end), among)):
            return
        if len(group) <= _FEW_DOCUMENTS or end - first > len(group) * _LONG_DOCUMENT_IDS:
            for document in group:
                yield from in_one(document, among)
        else:
            size = -(-len(group) // _FEW_DOCUMENTS)
            for at in range(0, len(group), size):
                yield from narrowed(group[at : at + size], among)

    return narrowed(documents, range(len(queries.asked)))


def _records(data: Dataset, queries: RecordIds, shard: int) -> Iterator[_Found]:
    has_pieces = data.manifest.shards[shard].pieces
    for number, (id_, *_) in data.reader.origins(shard):
        if id_ in queries.numbers and not (has_pieces and data.first_pieces[number] < number):
            start, stop = data.reader.place(number)
            opening = partial(data.span, start, min(stop, start + _OPENING_IDS))
            yield _Found(number, number, Counter([queries.numbers[id_]]), queries.snippet(opening))


def _has_record_ids(data: Dataset) -> bool:
    shards = range(len(data.manifest.shards))
    return any(row[0] is not None for shard in shards for _, row in data.reader.origins(shard))
