"""An even sample of a corpus, in bounded memory and time, and the part of it that is held out.

Documents are cut into excerpts, each gets a random priority, and the lowest that fit are kept.
"""

import heapq
import itertools
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from tokenloom.errors import InputError
from tokenloom.pipeline import Batch, Corpus, Progress
from tokenloom.pipeline.documents import utf8_size
from tokenloom.pipeline.duplicates import Duplicates, without_repeats
from tokenloom.pipeline.sections import SectionReader
from tokenloom.pipeline.step import apply_steps
from tokenloom.pipeline.steps.dedup import Deduplicate

_Item = TypeVar("_Item")

_EXCERPT = 8000
# A longer document, such as a whole corpus in one text file, counts as several.
_EXCERPTS_IN_A_DOCUMENT = 32
# Tiny excerpts cost memory by their number rather than by their size.
_LEAST_WEIGHT = 100
# One section may take this share of the time, however small its share of the corpus.
_SECTION_SHARE = 1 / 16
_HELD_OUT_SHARE = 0.1
_ENOUGH_DOCUMENTS = 50
# Shorter lines recur by chance.
_TELLING_LINE = 30
_MOST_SHARED = 0.5


class Excerpt(NamedTuple):
    priority: int
    # A hash of its start, so that copies of a document are never on both sides of the split.
    document: int
    # Tells those copies apart.
    copy: int
    place: int
    text: str
    language: str
    # What a mix goes by.
    label: str


@dataclass(frozen=True)
class Sample:
    excerpts: list[Excerpt]
    # Of text, after cleaning.
    bytes_read: int
    read_all: bool
    # Of all that was read, drawn or not.
    labels: set[str]


def draw(
    corpus: Corpus, room: int, seconds: float, label: str | None, progress: Progress | None
) -> Sample:
    """About `room` bytes. It is the same on every run that has the time to read everything."""
    reading = _Reading(corpus, seconds, label, progress)
    # Priorities are negative, so the heap gives up the highest.
    kept: list[Excerpt] = []
    threshold, weight, bytes_read, copies = -(1 << 64), 0, 0, itertools.count()
    met: set[str] = set()
    for batch in reading.batches():
        met.update(labels := batch.labels or [""] * len(batch))
        for text, language, name in zip(batch.texts, batch.origins.langs, labels, strict=True):
            chunks = [text] if batch.chunks is None else reading.in_time(batch.chunks)
            for place, part in enumerate(_excerpts(chunks)):
                if not place % _EXCERPTS_IN_A_DOCUMENT:
                    document, copy = xxh3_64_intdigest(part.encode()), next(copies)
                bytes_read += (size := utf8_size(part))
                if (priority := -xxh3_64_intdigest(b"%d %d" % (copy, place))) > threshold:
                    about = (language or "").strip(), name
                    heapq.heappush(kept, Excerpt(priority, document, copy, place, part, *about))
                    weight += max(size, _LEAST_WEIGHT)
                    while weight > room and len(kept) > 1:
                        threshold = (gone := heapq.heappop(kept)).priority
                        weight -= max(utf8_size(gone.text), _LEAST_WEIGHT)
    if not kept:
        raise corpus.empty_error()
    return Sample(kept, bytes_read, reading.read_all, met)


def in_enough_documents(excerpts: Sequence[Excerpt]) -> list[Excerpt]:
    """Where documents are too few to split or to resample, each excerpt counts as one."""
    if len({each.document for each in excerpts}) >= _ENOUGH_DOCUMENTS:
        return list(excerpts)
    return [e._replace(document=xxh3_64_intdigest(e.text.encode())) for e in excerpts]


def split(excerpts: Sequence[Excerpt]) -> tuple[list[Excerpt], list[Excerpt]]:
    """Those to train on, and those of a tenth of the documents."""
    excerpts = in_enough_documents(excerpts)
    documents = sorted({each.document for each in excerpts})
    if len(documents) < 2:
        raise InputError(
            "The corpus has too little distinct text to hold some out. Give more text, or "
            "held_out (--held-out)."
        )
    first_kept = documents[max(round(len(documents) * _HELD_OUT_SHARE), 1)]
    return (
        [each for each in excerpts if each.document >= first_kept],
        [each for each in excerpts if each.document < first_kept],
    )


def without(excerpts: Iterable[Excerpt], held_out: Sequence[Excerpt]) -> list[Excerpt]:
    """Those that are not also held out. Lines tell, since the same text may be cut elsewhere."""
    documents = {each.document for each in held_out}
    lines = list(map(_lines, held_out))
    holders = {line: number for number, own in enumerate(lines) for line in own}
    sizes = [sum(map(len, own)) for own in lines]

    def is_held(excerpt: Excerpt) -> bool:
        own, shared = _lines(excerpt), Counter[int]()
        for line in own & holders.keys():
            shared[holders[line]] += len(line)
        # A licence or a footer that both have is only a small part of either.
        return shared.total() > sum(map(len, own)) * _MOST_SHARED or any(
            size > sizes[number] * _MOST_SHARED for number, size in shared.items()
        )

    if kept := [e for e in excerpts if e.document not in documents and not is_held(e)]:
        return kept
    raise InputError(
        "held_out (--held-out) is the corpus's own text. Give other text, or leave it out."
    )


def _lines(excerpt: Excerpt) -> set[str]:
    lines = map(str.strip, excerpt.text.splitlines())
    return {line for line in lines if len(line) >= _TELLING_LINE}


def joined(excerpts: Iterable[Excerpt]) -> list[Excerpt]:
    """One for each document, with all that was drawn of it."""
    ordered = sorted(excerpts, key=attrgetter("copy", "place"))
    groups = (list(own) for _, own in itertools.groupby(ordered, attrgetter("copy", "document")))
    return [own[0]._replace(text="".join(each.text for each in own)) for own in groups]


def _excerpts(chunks: Iterable[str]) -> Iterator[str]:
    """Cut after a line or before a space, where one is near."""
    rest = ""
    for chunk in chunks:
        text, start = rest + chunk, 0
        while (end := start + _EXCERPT) < len(text):
            near = end - _EXCERPT // 4
            cut = text.rfind("\n", near, end) + 1 or text.rfind(" ", near, end)
            yield text[start : (start := cut if cut > 0 else end)]
        rest = text[start:]
    if rest:
        yield rest


class _Reading:
    """Takes the sections in random order, each for its share of the time.

    So what is read of a corpus that is too large for the time still comes from all over it.
    """

    def __init__(
        self, corpus: Corpus, seconds: float, label: str | None, progress: Progress | None
    ) -> None:
        self._corpus, self._seconds, self._label, self._progress = corpus, seconds, label, progress
        self._section_end = self._end = time.monotonic() + seconds
        self.read_all = True
        # A long document that was left unfinished ends its section.
        self._stopped_inside = False

    def batches(self) -> Iterator[Batch]:
        corpus = self._corpus
        request = corpus.begin_pass(label=self._label, mixed=False)
        duplicates = (dedup := corpus.step(Deduplicate)) and Duplicates(dedup)
        # What is left out is listed by its line, which is unknown in the middle of a file.
        lists_lines = corpus.options.skip_bad or any(step.drops for step in corpus.steps)
        sections = list(corpus.sections(request, cut=not lists_lines))
        random.Random(0).shuffle(sections)
        unread, done = sum(section.size or 1 for section in sections), 0
        for section in sections:
            left = self._end - (now := time.monotonic())
            if done and left < 0:
                self.read_all = False
                break
            share = left * (section.size or 1) / unread
            self._section_end = min(now + max(share, self._seconds * _SECTION_SHARE), self._end)
            reader = SectionReader(section, request, corpus.skipped)
            with closing(iter(reader)) as batches:
                for raw in self.in_time(batches):
                    batch, log = apply_steps(corpus.steps, raw)
                    if batch and duplicates:
                        batch = without_repeats(batch, duplicates.verdict_on(batch), log)
                    yield batch
                    corpus.add_log(log)
                    if self._progress:
                        self._progress("sampling", done + reader.bytes_read, corpus.size)
                    if self._stopped_inside:
                        break
            unread, done = unread - (section.size or 1), done + reader.bytes_read
        corpus.end_pass()

    def in_time(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """The first, and then those that come before the section's time is over."""
        self._stopped_inside = False
        for number, item in enumerate(items):
            if number and time.monotonic() > self._section_end:
                self.read_all, self._stopped_inside = False, True
                return
            yield item
