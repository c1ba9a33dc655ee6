"""What a pass over a corpus leaves for the report. The censuses of two parts add up."""

from collections.abc import Iterable
from operator import add
from typing import TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from tokenloom.audit.report.labels import LANGUAGE, MOST_COUNTED, MOST_SHOWN, PARTITIONS, SCRIPT
from tokenloom.audit.report.results import OTHERS, UNLABELLED
from tokenloom.audit.report.sampling import Sample, room_of
from tokenloom.pipeline.redaction.quoting import Quoter, Values, pool

# The columns of a tokenizer's sums. TOKENS are those of text.
TOKENS, BYTE_TOKENS, UNKNOWN_TOKENS, DROPPED_BYTES, MEDIA_TOKENS = COLUMNS = range(5)
MOST_SEGMENTS = 1000
# A token's documents are counted up to this many, as in the kernel.
HOLDERS = 3
_LONGEST_LABEL = 200
_Key = TypeVar("_Key")


class GroupCounts(Struct, array_like=True):
    """Of the documents that share a label. `sums` and `lengths` are by tokenizer."""

    documents: int
    bytes: int
    sums: list[list[int]]
    # Documents by their tokens. n tokens make at most √(2n) lengths, so all can be kept.
    lengths: list[dict[int, int]]
    sample: Sample
    # For a language's first documents: the id's hash, the size, and each tokenizer's count.
    segments: list[list[int]] = []

    def add(self, other: "GroupCounts") -> None:
        self.documents += other.documents
        self.bytes += other.bytes
        self.sums = [list(map(add, *pair)) for pair in zip(self.sums, other.sums, strict=True)]
        for own, more in zip(self.lengths, other.lengths, strict=True):
            _add_counts(own, more)
        self.sample.add(other.sample)
        self.segments += other.segments[: MOST_SEGMENTS - len(self.segments)]


class Partition(Struct, array_like=True):
    """`groups` are by label, and their counts are exact. `others` holds all that did not fit."""

    groups: dict[str, GroupCounts] = {}
    others: GroupCounts | None = None

    def add(self, later: "Partition", number: int) -> None:
        is_full = self.others is not None
        if later.others:
            # A label that is not among the later groups may have documents among their others.
            unsure = [label for label in self.groups if label not in later.groups]
            self.fold([later.others, *map(self.groups.pop, unsure)])
        for label, group in later.groups.items():
            if label in self.groups:
                self.groups[label].add(group)
            elif is_full or len(self.groups) >= MOST_COUNTED:
                self.fold([group])
            else:
                self.groups[label] = group
        room = room_of(number, len(self.groups))
        for changed in filter(None, [*map(self.groups.get, later.groups), self.others]):
            changed.sample.trim(room)

    def fold(self, groups: Iterable[GroupCounts]) -> None:
        for group in groups:
            if self.others is None:
                self.others = group
            else:
                self.others.add(group)

    def shown(self, number: int, quoter: Quoter) -> dict[str, GroupCounts]:
        """By the names that a report may show. This uses the partition up."""
        by_size = sorted(self.groups, key=lambda label: -self.groups[label].bytes)
        self.fold(map(self.groups.pop, by_size[MOST_SHOWN:]))
        named: dict[str, GroupCounts] = {OTHERS: self.others} if self.others else {}
        for label, group in self.groups.items():
            name = name_of(label, quoter)
            if named.setdefault(name, group) is not group:
                named[name].add(group)
        for group in named.values():
            group.sample.trim(room_of(number, len(named)))
        return named


class Tally(Struct, array_like=True):
    """One tokenizer's counts over all text."""

    # How often each id occurs, as int64.
    packed_uses: bytes
    # For each id, the hashes of the different documents that hold it, and then zeros.
    packed_holders: bytes
    # By modality: how many images or sounds there are, and their tokens.
    media: dict[str, int] = {}
    media_tokens: dict[str, int] = {}

    @property
    def uses(self) -> NDArray[np.int64]:
        return np.frombuffer(self.packed_uses, "<i8")

    @classmethod
    def of_one_document(cls, uses: NDArray[np.int64]) -> "Tally":
        holders = np.zeros((len(uses), HOLDERS), "<u4")
        holders[uses > 0, 0] = xxh32_intdigest(uses.tobytes()) | 1
        return cls(uses.tobytes(), holders.tobytes())

    @property
    def holders(self) -> NDArray[np.uint32]:
        return np.frombuffer(self.packed_holders, "<u4").reshape(-1, HOLDERS)

    def add(self, other: "Tally") -> None:
        own, more = self.holders.copy(), other.holders
        ids = np.flatnonzero((own[:, -1] == 0) & (more[:, 0] != 0))
        both = np.sort(np.hstack([own[ids], more[ids]]))
        both[:, 1:] *= both[:, 1:] != both[:, :-1]
        own[ids] = np.sort(both)[:, : -HOLDERS - 1 : -1]
        self.packed_holders = own.tobytes()
        self.packed_uses = (self.uses + other.uses).tobytes()
        _add_counts(self.media, other.media)
        _add_counts(self.media_tokens, other.media_tokens)


class Census(Struct, array_like=True):
    """Without documents, its lists are empty."""

    partitions: list[Partition] = []
    tallies: list[Tally] = []
    private: Values = {}

    @property
    def has_languages(self) -> bool:
        return any(self.partitions[LANGUAGE].groups) or bool(self.partitions[LANGUAGE].others)

    def plus(self, later: "Census") -> "Census":
        """This uses both up."""
        if not (self.tallies and later.tallies):
            return self if self.tallies else later
        for number in PARTITIONS:
            self.partitions[number].add(later.partitions[number], number)
        if self.has_languages:
            self.partitions[SCRIPT] = Partition()
        for tally, more in zip(self.tallies, later.tallies, strict=True):
            tally.add(more)
        pool(self.private, later.private)
        return self


def name_of(label: str, quoter: Quoter) -> str:
    return quoter.label(label)[:_LONGEST_LABEL] or UNLABELLED


def _add_counts(total: dict[_Key, int], more: dict[_Key, int]) -> None:
    for key, count in more.items():
        total[key] = total.get(key, 0) + count
