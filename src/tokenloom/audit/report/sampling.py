"""A bounded random sample of passages from every group, the same on every run.

Each passage gets a random priority, and a group keeps the lowest that fit its room, so the samples
of any two parts of a corpus join into one of both. Groups share their priorities, so their samples
overlap and are measured once.
"""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenloom.audit.report.labels import DOMAIN, KIND, LANGUAGE, SCRIPT, SOURCE, WHOLE, members
from tokenloom.pipeline.documents import Origins, utf8_size
from tokenloom.pipeline.redaction.private import shifted
from tokenloom.pipeline.redaction.scanning import Finding
from tokenloom.training.holding import LONGEST_WHOLE, content_hash

PASSAGE = 1000
# In characters, shared evenly by a partition's groups.
ROOM = {
    WHOLE: 500_000,
    LANGUAGE: 1_000_000,
    SCRIPT: 1_000_000,
    DOMAIN: 500_000,
    SOURCE: 500_000,
    KIND: 400_000,
}
_LEAST_ROOM = 3 * PASSAGE
# Tiny passages cost time by their number rather than by their size.
_LEAST_WEIGHT = 100
_REACH = 200
_SEED = 100


class Passage(Struct, frozen=True, array_like=True, gc=False):
    priority: int
    text: str
    # In the corpus, with the space or line end that it was cut at.
    size: int
    # Found in the whole document, so they may reach past the passage's ends.
    private: list[Finding]
    # The same for a document's passages and those of its copies, unless it is very long.
    document: int


class Sample(Struct, array_like=True):
    """All of a group's passages whose priority is below `threshold`."""

    passages: list[Passage] = []
    threshold: int = (1 << 64) - 1

    def add(self, other: "Sample") -> None:
        self.passages += other.passages
        self.threshold = min(self.threshold, other.threshold)

    def trim(self, room: int) -> None:
        self.passages.sort(key=attrgetter("priority"))
        for place, passage in enumerate(self.passages):
            room -= _weight(passage)
            if room < 0 or passage.priority > self.threshold:
                self.threshold = min(self.threshold, passage.priority)
                del self.passages[place:]
                return


def places_of(origins: Origins) -> list[str]:
    """Within their corpus arguments, so that moving a corpus leaves its sample as it is."""
    places = zip(origins.files, origins.sources, origins.lines, strict=True)
    return [f"{file.removeprefix(source)} {line}" for file, source, line in places]


def room_of(partition: int, groups: int) -> int:
    return max(ROOM[partition] // max(groups, 1), _LEAST_ROOM)


class Sampler:
    """Of one batch. It cuts out only the passages that some group keeps.

    A text's priorities come from its start and its `place`, which tells copies apart.
    """

    def __init__(
        self, texts: Sequence[str], places: Iterable[str], private: Mapping[int, list[Finding]]
    ) -> None:
        self._texts, self._private = texts, private
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        counts = -(-lengths // PASSAGE)
        owners = np.repeat(np.arange(len(texts)), counts)
        starts = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * PASSAGE
        keys = (f"{place} {text[:_SEED]}" for place, text in zip(places, texts, strict=True))
        seeds = [xxh3_64_intdigest(key.encode(errors="replace")) for key in keys]
        priorities = _scrambled(np.array(seeds, np.uint64)[owners] + starts.astype(np.uint64))
        order = np.argsort(priorities)
        self._owners, self._starts = owners[order], starts[order]
        self._priorities = priorities[order]
        self._made: dict[int, Passage] = {}

    def samples(self, groups: NDArray[np.int64], room: int) -> dict[int, Sample]:
        """`groups` has each text's."""
        return {group: self._sample(rows, room) for group, rows in members(groups[self._owners])}

    def _sample(self, rows: NDArray[np.intp], room: int) -> Sample:
        passages: list[Passage] = []
        for row in rows[: room // _LEAST_WEIGHT + 1].tolist():
            if row not in self._made:
                owner, start = int(self._owners[row]), int(self._starts[row])
                findings, priority = self._private.get(owner, []), int(self._priorities[row])
                self._made[row] = _cut(self._texts[owner], findings, start, priority)
            room -= _weight(passage := self._made[row])
            if room < 0:
                return Sample(passages, passage.priority)
            passages.append(passage)
        return Sample(passages)


def _weight(passage: Passage) -> int:
    return max(len(passage.text), _LEAST_WEIGHT)


def _cut(text: str, findings: list[Finding], start: int, priority: int) -> Passage:
    first = _seam(text, start)[1] if start else 0
    last, after = _seam(text, start + PASSAGE)
    private = shifted(findings, first, last) if findings else []
    document = content_hash(text if len(text) <= LONGEST_WHOLE else text[first:last])
    return Passage(priority, text[first:last], utf8_size(text[first:after]), private, document)


def _seam(text: str, place: int) -> tuple[int, int]:
    """Where one passage ends and the next starts: around a line end or a space, if one is near."""
    if place >= len(text):
        return len(text), len(text)
    for mark in "\n ":
        if (found := text.find(mark, place, place + _REACH)) >= 0:
            return found, found + 1
    return place, place


def _scrambled(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64, which gives no two numbers the same value."""
    mixed: NDArray[np.uint64] = (numbers + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed
