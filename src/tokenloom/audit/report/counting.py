"""The report's sink: exact counts for every tokenizer, and the sample."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenloom import _kernel
from tokenloom.audit.report.census import (
    BYTE_TOKENS,
    COLUMNS,
    DROPPED_BYTES,
    MEDIA_TOKENS,
    MOST_SEGMENTS,
    TOKENS,
    UNKNOWN_TOKENS,
    Census,
    GroupCounts,
    Partition,
    Tally,
)
from tokenloom.audit.report.labels import LANGUAGE, PARTITIONS, Labels, members
from tokenloom.audit.report.sampling import Sample, Sampler, places_of, room_of
from tokenloom.audit.report.tokens import Subject
from tokenloom.datasets import mixed
from tokenloom.datasets.encoding import IdSink
from tokenloom.media import id_ranges
from tokenloom.pipeline import Batch, Log
from tokenloom.pipeline.redaction.quoting import Quoter
from tokenloom.pipeline.sink import side_by_side, stretches
from tokenloom.tokenizer import engine

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class ReportCounter(IdSink[Census]):
    subjects: Sequence[Subject]
    # For a long document, whose counts are added up in order.
    threads: int
    label: str | None = None

    takes_mixed = True
    result_type = Census

    def empty(self) -> Census:
        return Census()

    def map(self, batch: Batch, log: Log) -> Census:
        if batch.mixed:
            batch, ids = mixed.encode_for_all(batch, [each.tok for each in self.subjects], log)
        else:
            ids = [_encoded(subject, batch.texts, 1) for subject in self.subjects]
        return self.map_ids(batch, *ids) if batch else Census()

    def map_ids(self, batch: Batch, *ids: engine.Batch) -> Census:
        counted = [
            _count_mixed(subject, batch, own) if batch.mixed else _count(subject, batch.texts, own)
            for subject, own in zip(self.subjects, ids, strict=True)
        ]
        labels, quoter = Labels(batch, batch.texts), Quoter()
        sampler = Sampler(batch.texts, places_of(batch.origins), quoter.read(batch.texts))
        samples = _samples(sampler, labels)
        tallies, rows = map(list, zip(*counted, strict=True))
        partitions = _partitions(batch, labels, np.array(batch.sizes), np.array(rows), samples)
        return Census(partitions, tallies, quoter.values)

    def map_long(
        self, batch: Batch, chunks: Iterator[str], log: Log
    ) -> Iterator[Callable[[], Census]]:
        quoter, sample, size = Quoter(), Sample(), 0
        marked = quoter.read_chunks(chunks)
        first = next(marked, ("", []))
        labels, room = Labels(batch, [first[0]]), max(room_of(each, 1) for each in PARTITIONS)

        def sampled() -> Iterator[str]:
            (place,) = places_of(batch.origins)
            for number, (chunk, findings) in enumerate(chain([first], marked)):
                sampler = Sampler([chunk], [f"{place} {number}"], {0: findings})
                for own in sampler.samples(np.zeros(1, np.int64), room).values():
                    sample.add(own)
                sample.trim(room)
                yield chunk

        uses = [np.zeros(len(subject.kinds), np.int64) for subject in self.subjects]
        rows = np.zeros((len(uses), 1, len(COLUMNS)), np.int64)

        def count(number: int, own: Iterator[str]) -> Iterator[Callable[[], Census]]:
            nonlocal size
            subject = self.subjects[number]
            # Every tokenizer cuts the text at seams of its own.
            for stretch in stretches(batch, own, subject.tok):
                ids = _encoded(subject, stretch.parts, self.threads)
                tally, more = _count(subject, stretch.parts, ids)
                uses[number] += tally.uses
                rows[number] += more.sum(axis=0)
                size += stretch.size * (number == 0)
                yield Census

        yield from side_by_side(sampled(), [partial(count, n) for n in range(len(uses))])
        samples = [{0: Sample([*sample.passages], sample.threshold)} for _ in PARTITIONS]
        partitions = _partitions(batch, labels, np.array([size]), rows, samples)
        yield partial(Census, partitions, list(map(Tally.of_one_document, uses)), quoter.values)

    def reduce(self, total: Census, later: Census) -> Census:
        return total.plus(later)


def _encoded(subject: Subject, texts: Sequence[str], threads: int) -> engine.Batch:
    return subject.tok.encode_batch(texts, add_special_tokens=False, threads=threads)


def _count(subject: Subject, texts: Sequence[str], batch: engine.Batch) -> tuple[Tally, Numbers]:
    """Also gives a row of sums for each text."""
    uses, by_kind, holders = _kernel.count_kinds(batch.ids, batch.bounds, subject.kinds)
    rows = np.zeros((len(texts), len(COLUMNS)), np.int64)
    rows[:, TOKENS] = np.diff(batch.bounds)
    rows[:, [BYTE_TOKENS, UNKNOWN_TOKENS]] = by_kind.reshape(-1, 2)
    if missing := subject.missing_bytes:
        data = map(str.encode, texts)
        rows[:, DROPPED_BYTES] = [len(d) - len(d.translate(None, missing)) for d in data]
    return Tally(uses.tobytes(), holders.tobytes()), rows


def _count_mixed(subject: Subject, batch: Batch, records: engine.Batch) -> tuple[Tally, Numbers]:
    ids, ranges = records.ids, id_ranges(subject.tok)
    inside = {kind: (ids >= own.ids.start) & (ids < own.ids.stop) for kind, own in ranges.items()}
    is_text = ~np.logical_or.reduce(list(inside.values()))
    text = engine.Batch(ids[is_text], np.append(0, np.cumsum(is_text))[records.bounds])
    tally, rows = _count(subject, ["".join(record.texts) for record in batch.mixed], text)
    for kind, own in ranges.items():
        tally.media[kind] = int((ids == own.start_marker).sum())
        tally.media_tokens[kind] = int(inside[kind].sum())
    rows[:, MEDIA_TOKENS] = np.diff(records.bounds) - rows[:, TOKENS]
    return tally, rows


def _samples(sampler: Sampler, labels: Labels) -> list[dict[int, Sample]]:
    return [
        sampler.samples(labels.numbers[number], room_of(number, len(names))) if names else {}
        for number, names in enumerate(labels.names)
    ]


def _partitions(
    batch: Batch, labels: Labels, sizes: Numbers, rows: Numbers, samples: list[dict[int, Sample]]
) -> list[Partition]:
    """`rows` is by tokenizer, document and column."""
    lengths = rows[:, :, TOKENS] + rows[:, :, MEDIA_TOKENS]
    partitions = [Partition() for _ in PARTITIONS]
    for number, names in enumerate(labels.names):
        for label, places in members(labels.numbers[number]) if names else ():
            group = GroupCounts(
                len(places),
                int(sizes[places].sum()),
                rows[:, places].sum(axis=1).tolist(),
                [dict(Counter(own)) for own in lengths[:, places].tolist()],
                samples[number].get(label) or Sample(),
            )
            if number == LANGUAGE:
                first = places[:MOST_SEGMENTS]
                hashes = [_hashed(batch.origins.ids[place]) for place in first.tolist()]
                columns = np.array(hashes), sizes[first], rows[:, first, TOKENS].T
                group.segments = np.column_stack(columns).tolist()
            if label < len(names):
                partitions[number].groups[names[label]] = group
            else:
                partitions[number].others = group
    return partitions


def _hashed(id_: str | None) -> int:
    """0 for none."""
    return 0 if id_ is None else xxh3_64_intdigest(id_.encode()) >> 1 | 1
