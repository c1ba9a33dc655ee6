"""Which text is held out of training, so that a tokenizer can be measured on text it never saw.

A text's rank, from 0 to 1, comes from its content, and the lowest ranks are held. So every copy of
a text goes the same way, and the choice is the same on any number of threads or workers.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from tokenloom.errors import InputError
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import Origins, utf8_size
from tokenloom.pipeline.redaction.private import shifted
from tokenloom.pipeline.redaction.scanning import Finding

# Of a longer document, passages are held, since a few such would be all that is measured.
LONGEST_WHOLE = 100_000
_PASSAGE, _REACH = 2000, 200
_SHARE = 1 / 50
# A small corpus spares a larger share, until that comes to so many bytes.
_SMALL_SHARE, _ENOUGH_BYTES = 1 / 20, 160_000
# No language, and no part of a mix, goes without most of its text.
_MOST_OF_A_GROUP = 1 / 4
_MOST_CHARACTERS = 8_000_000
# Tiny texts cost memory by their number rather than by their size.
_LEAST_WEIGHT = 100


class HeldOutError(InputError):
    """Training failed on what was left of a corpus, and might not on all of it."""


class Held(Struct, frozen=True, array_like=True, gc=False):
    """A document or a passage, with the labels of its document."""

    rank: float
    text: str
    # Found in the whole document, so they may reach past a passage's ends.
    private: list[Finding]
    is_whole: bool
    label: str
    lang: str
    domain: str
    file: str
    source: str


@dataclass
class Reserve:
    """All the texts of a part of a corpus whose rank is below `ceiling`."""

    texts: list[Held] = field(default_factory=list)
    ceiling: float = 1.0
    # The bytes of that part, by label and language.
    sizes: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, later: "Reserve") -> list[Held]:
        """Gives back the texts that no longer fit."""
        self.sizes.update(later.sizes)
        self.texts += later.texts
        self.texts.sort(key=attrgetter("rank"))
        self.ceiling, room = min(self.ceiling, later.ceiling), _MOST_CHARACTERS
        for place, held in enumerate(self.texts):
            room -= max(len(held.text), _LEAST_WEIGHT)
            if room < 0 or held.rank >= self.ceiling:
                self.ceiling = min(self.ceiling, held.rank)
                while place and self.texts[place - 1].rank == held.rank:
                    place -= 1
                self.texts, surplus = self.texts[:place], self.texts[place:]
                return surplus
        return []

    def settle(self, least_bytes: int) -> list[Held]:
        """At a corpus's end, gives back what it cannot spare, or all if too little would stay."""
        total = self.sizes.total()
        room = max(total * _SHARE, min(total * _SMALL_SHARE, _ENOUGH_BYTES))
        rooms = {group: size * _MOST_OF_A_GROUP for group, size in self.sizes.items()}
        kept: list[Held] = []
        surplus: list[Held] = []
        for _, alike in groupby(self.texts, attrgetter("rank")):
            copies, needs = list(alike), Counter[tuple[str, str]]()
            for held in copies:
                needs[held.label, held.lang] += utf8_size(held.text)
            if needs.total() > room or any(size > rooms[group] for group, size in needs.items()):
                surplus += copies
                continue
            kept += copies
            room -= needs.total()
            rooms.update({group: rooms[group] - size for group, size in needs.items()})
        if sum(utf8_size(held.text) for held in distinct(kept)) < least_bytes:
            kept, surplus = [], self.texts
        self.texts = kept
        return surplus


def distinct(texts: Sequence[Held]) -> list[Held]:
    return list({held.text: held for held in reversed(texts)}.values())[::-1]


def content_hash(text: str) -> int:
    """The same for copies. It reads the middle, since many documents start and end alike."""
    start = max(len(text) // 2 - _REACH, 0)
    return xxh3_64_intdigest(text[start : start + 2 * _REACH].encode(), len(text))


def set_aside(
    texts: Sequence[str],
    sizes: Sequence[int],
    labels: Sequence[str],
    origins: Origins,
    found: Mapping[int, list[Finding]],
    *,
    are_whole: bool,
) -> tuple[Reserve, dict[int, list[tuple[int, int]]]]:
    """A batch's reserve, and for each row that gave to it, the spans that are left."""
    reserve = Reserve(ceiling=min(max(_SHARE, _ENOUGH_BYTES / max(sum(sizes), 1)), 1.0))
    groups: dict[tuple[str, str | None], int] = {}
    for group, size in zip(zip(labels, origins.langs, strict=True), sizes, strict=True):
        groups[group] = groups.get(group, 0) + size
    for (label, lang), size in groups.items():
        reserve.sizes[label, without_surrogates(lang or "")] += size
    left: dict[int, list[tuple[int, int]]] = {}
    ceiling = int(reserve.ceiling * 2**64)
    for row, text in enumerate(texts):
        if is_whole := are_whole and len(text) <= LONGEST_WHOLE:
            if (rank := content_hash(text)) >= ceiling or not text.strip():
                continue
            spans = [(rank / 2**64, 0, len(text))]
        elif not (spans := list(_passages(text, min(reserve.ceiling, _SMALL_SHARE)))):
            continue
        columns = origins.langs, origins.domains, origins.files, origins.sources
        origin = [without_surrogates(column[row] or "") for column in columns]
        edges = [0]
        for own, start, end in spans:
            private = shifted(found.get(row, []), start, end)
            reserve.texts.append(
                Held(own, text[start:end], private, is_whole, labels[row], *origin)
            )
            edges += start, end
        rest = zip(edges[::2], [*edges[1::2], len(text)], strict=True)
        left[row] = [(start, end) for start, end in rest if start < end]
    return reserve, left


def _passages(text: str, ceiling: float) -> Iterator[tuple[float, int, int]]:
    """Each one's rank, start and end. Its first line gives the rank, so that a text which recurs
    is cut alike wherever it stands. A long line counts as several."""
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    starts = np.append(0, np.flatnonzero(points[:-1] == ord("\n")) + 1)
    ends = np.append(starts[1:], len(text))
    long = np.flatnonzero(ends - starts > 2 * _PASSAGE).tolist()
    more = [np.arange(starts[line] + _PASSAGE, ends[line] - _PASSAGE, _PASSAGE) for line in long]
    starts = np.sort(np.concatenate([starts, *more]))
    lengths = np.diff(starts, append=len(text))
    if not len(points):
        return
    hashes = lengths.astype(np.uint64)
    for eighth in range(8):
        hashes = (hashes ^ points[starts + lengths * eighth // 8]) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    # A line starts a passage as often as it is long, so that all text has the same chance.
    ranks = hashes / 2.0**64 * np.maximum(_PASSAGE / lengths, 1)
    done = 0
    for line in np.flatnonzero(ranks < ceiling).tolist():
        if (start := _seam(text, int(starts[line]))) >= done and start < len(text):
            after = int(np.searchsorted(starts, starts[line] + _PASSAGE))
            done = max(_seam(text, int(starts[after])) if after < len(starts) else len(text), start)
            yield float(ranks[line]), start, done


def _seam(text: str, place: int) -> int:
    """Within a line, before the next space if one is near."""
    is_inside = place and text[place - 1] != "\n"
    return max(text.find(" ", place, place + _REACH), place) if is_inside else place
