"""A seeded order for any number of documents, in bounded memory.

Each document's key is a one-to-one function of its number and the seed, and the order is that of
the keys. Documents are dealt into buckets by their keys' leading bits, again and again until each
bucket can be sorted in memory, so the buckets' size has no bearing on the result. The ids are
rewritten once more each time that the corpus grows sixteenfold. No key comes from NumPy's random
generators, so the order is the same with every version of NumPy.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenloom.datasets.parts import Part, PartInfo, joined, write_part
from tokenloom.datasets.planning import Choice, units
from tokenloom.io import Location
from tokenloom.pipeline.checkpoints import once, task_name
from tokenloom.pipeline.executor import RunTasks

BUCKET_BYTES = 32 << 20
# About what a document's table row and origin take in memory.
_DOCUMENT_BYTES = 400
_BITS_AT_ONCE = 4


class _Pile(Struct, frozen=True, array_like=True):
    choice: Choice
    # The number in the corpus of the part's first document. None once the part holds its keys.
    first: int | None = None


class _Bucket(Struct, frozen=True):
    """The documents whose keys share their first `bits` bits with `low`."""

    low: int
    bits: int
    piles: list[_Pile]

    @property
    def is_too_large(self) -> bool:
        documents = sum(pile.choice.part.documents for pile in self.piles)
        return documents > 1 and sum(map(_memory, self.piles)) > BUCKET_BYTES


class _Cut(Struct, frozen=True):
    """A task: sort these documents by key, and write a part for each range between `stops`."""

    piles: list[_Pile]
    seed: int
    stops: list[int]


def order_keys(numbers: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """Two keyed rounds of SplitMix64's mixer. Each step can be undone, so keys differ."""
    keys = numbers.astype(np.uint64)
    for salt in np.frombuffer(hashlib.sha256(b"shuffle %d" % seed).digest()[:16], "<u8"):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + salt
        keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        keys ^= keys >> np.uint64(31)
    return keys


def shuffled(
    work: Location, choices: Sequence[Choice], seed: int, run_tasks: RunTasks
) -> list[Choice]:
    piles: list[_Pile] = []
    # A streamed document may be larger than any bucket, so it stays where it is.
    streamed: list[tuple[int, list[Choice]]] = []
    number = 0
    for unit in units(choices):
        if unit[0].part.streamed:
            streamed.append((int(order_keys(np.array([number], np.uint64), seed)[0]), unit))
            number += 1
        else:
            piles.append(_Pile(unit[0], number))
            number += len(unit[0].table(work))
    return _in_order(work, piles, streamed, seed, run_tasks)


def in_key_order(
    work: Location,
    parts: Sequence[PartInfo],
    streamed: list[tuple[int, list[Choice]]],
    run_tasks: RunTasks,
) -> list[Choice]:
    """Of documents that have their keys already, which must differ. This uses `parts` up."""
    return _in_order(work, [_Pile(Choice(part)) for part in parts], streamed, 0, run_tasks)


def copies_at_once(part: PartInfo) -> int:
    """How many times over its documents fit in a bucket."""
    return max(1, BUCKET_BYTES // _memory(_Pile(Choice(part))))


def _in_order(
    work: Location,
    piles: list[_Pile],
    streamed: list[tuple[int, list[Choice]]],
    seed: int,
    run_tasks: RunTasks,
) -> list[Choice]:
    streamed.sort(key=lambda entry: entry[0])
    stops = np.array([key for key, _ in streamed], np.uint64)

    job = seed, stops.tolist()
    buckets = [_Bucket(0, 0, piles)] if piles else []
    while any(bucket.is_too_large for bucket in buckets):
        deal = partial(_deal, work, buckets, seed, run_tasks)
        dealt = once(work, task_name("round", buckets, *job), list[_Bucket], deal)
        _discard(work, [bucket for bucket in buckets if bucket.is_too_large])
        buckets = dealt
    sort = partial(_sort, work, buckets, seed, stops, run_tasks)
    parts = once(work, task_name("sorted", buckets, *job), list[tuple[int, PartInfo]], sort)
    _discard(work, buckets)
    entries = [*((key, [Choice(part)]) for key, part in parts), *streamed]
    return [choice for _, unit in sorted(entries, key=lambda entry: entry[0]) for choice in unit]


def _memory(pile: _Pile) -> int:
    part = pile.choice.part
    return part.tokens * (np.dtype(part.dtype).itemsize + part.masked) + (
        part.documents * _DOCUMENT_BYTES
    )


def _loads(piles: list[_Pile]) -> Iterator[list[_Pile]]:
    load: list[_Pile] = []
    size = 0
    for pile in piles:
        if load and size + _memory(pile) > BUCKET_BYTES:
            yield load
            load, size = [], 0
        load.append(pile)
        size += _memory(pile)
    yield load


def _deal(work: Location, buckets: list[_Bucket], seed: int, run_tasks: RunTasks) -> list[_Bucket]:
    dealt = {bucket.low: bucket for bucket in buckets if not bucket.is_too_large}
    cuts, depths = [], []
    for bucket in buckets:
        if bucket.is_too_large:
            bits = bucket.bits + _BITS_AT_ONCE
            stops = [bucket.low + (n << (64 - bits)) for n in range(1, 1 << _BITS_AT_ONCE)]
            for load in _loads(bucket.piles):
                cuts.append(_Cut(load, seed, stops))
                depths.append(bits)
    for bits, parts in zip(depths, run_tasks(partial(_run_cut, work), cuts), strict=True):
        for key, part in parts:
            low = key >> (64 - bits) << (64 - bits)
            dealt.setdefault(low, _Bucket(low, bits, [])).piles.append(_Pile(Choice(part)))
    return [dealt[low] for low in sorted(dealt)]


def _sort(
    work: Location,
    buckets: list[_Bucket],
    seed: int,
    stops: NDArray[np.uint64],
    run_tasks: RunTasks,
) -> list[tuple[int, PartInfo]]:
    cuts = []
    for bucket in buckets:
        ends = np.array([bucket.low, bucket.low + (1 << (64 - bucket.bits)) - 1], np.uint64)
        first, last = np.searchsorted(stops, ends)
        cuts.append(_Cut(bucket.piles, seed, stops[first:last].tolist()))
    return [entry for parts in run_tasks(partial(_run_cut, work), cuts) for entry in parts]


def _discard(work: Location, buckets: list[_Bucket]) -> None:
    for bucket in buckets:
        for pile in bucket.piles:
            if pile.first is None:
                (work / pile.choice.part.name).remove_tree()


def _run_cut(work: Location, cut: _Cut) -> list[tuple[int, PartInfo]]:
    """Each part that was written, with its lowest key."""
    name = task_name("bucket", cut)

    def write() -> list[tuple[int, PartInfo]]:
        whole = joined([_keyed(work, pile, cut.seed) for pile in cut.piles])
        assert whole.keys is not None
        order = np.argsort(whole.keys)
        keys = whole.keys[order]
        bounds = [0, *np.searchsorted(keys, np.array(cut.stops, np.uint64)), len(keys)]
        return [
            (int(keys[start]), write_part(work, f"{name}-{n}-", whole.select(order[start:stop])))
            for n, (start, stop) in enumerate(pairwise(bounds))
            if stop > start
        ]

    def are_there(parts: list[tuple[int, PartInfo]]) -> bool:
        # A run over other inputs may have had this task too, and used its parts up.
        return all((work / part.name).exists() for _, part in parts)

    return once(work, name, list[tuple[int, PartInfo]], write, are_there)


def _keyed(work: Location, pile: _Pile, seed: int) -> Part:
    part = pile.choice.read(work)
    if pile.first is None:
        return part
    numbers = np.arange(pile.first, pile.first + len(part.lengths), dtype=np.uint64)
    return replace(part, keys=order_keys(numbers, seed))
