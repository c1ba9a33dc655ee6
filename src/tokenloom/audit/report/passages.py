"""The sampled passages laid end to end, with their words and each tokenizer's tokens."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tokenloom import _kernel
from tokenloom.audit.report.sampling import Passage
from tokenloom.audit.report.tokens import UNKNOWN, Subject, place
from tokenloom.pipeline.redaction.quoting import quoted
from tokenloom.unicode import CODE_POINTS, class_edges

Numbers = NDArray[np.int64]
_SPACED, _UNSPACED = 1, 2
_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
_MORE_UNSPACED = ("Yi", "TaiTham", "TaiLe", "NewTaiLue", "TaiViet", "Javanese", "Balinese")
# Kana's long vowel marks belong to no one script.
_LONG_VOWELS = [0x30FC, 0xFF70]


class Spans:
    """Stretches of the joined text, in order."""

    def __init__(self, starts: Numbers, ends: Numbers, passage_starts: Numbers) -> None:
        self.starts, self.ends = starts, ends
        self.bounds = np.searchsorted(starts, passage_starts)

    def within(self, passages: Numbers) -> Numbers:
        return ranges(self.bounds, passages)


class Sheet:
    """`text` has a line end after each passage, so that no word runs on into the next.

    It is the real text, to be measured. Only `quotes`, and what `is_public`, may be shown.
    """

    def __init__(self, samples: Iterable[Sequence[Passage]]) -> None:
        distinct = {(each.priority, each.text): each for sample in samples for each in sample}
        self._numbers = {key: number for number, key in enumerate(distinct)}
        self.texts = [passage.text for passage in distinct.values()]
        self.documents = np.array([passage.document for passage in distinct.values()], np.uint64)
        self.text = "\n".join(self.texts)
        self.starts = np.cumsum([0, *(len(text) + 1 for text in self.texts)])
        self.quotes = [
            quoted(p.text, p.private) if p.private else p.text for p in distinct.values()
        ]
        hidden = np.zeros(len(self.text) + 1, np.bool_)
        for at, passage in zip(self.starts.tolist(), distinct.values(), strict=False):
            for start, end, _ in passage.private:
                hidden[at + 1 + max(start, 0) : at + 1 + min(end, len(passage.text))] = True
        self._hidden_before = np.cumsum(hidden, dtype=np.int32)
        points = np.frombuffer(self.text.encode("utf-32-le"), "<u4")
        classes = letter_classes().take(points)
        self.words = self._runs(classes == _SPACED)
        self.unspaced_runs = self._runs(classes == _UNSPACED)
        places = np.flatnonzero(classes == _UNSPACED)
        self.characters = Spans(places, places + 1, self.starts)
        # Equal words get equal keys, and so do equal characters.
        self.character_keys = points[places].astype(np.int64)
        self.word_keys = _kernel.first_alike(points, self.words.starts, self.words.ends)

    def numbers_of(self, sample: Sequence[Passage]) -> Numbers:
        return np.array([self._numbers[each.priority, each.text] for each in sample], np.int64)

    def share_of_visible(self, characters: int, passages: Numbers) -> float | None:
        texts = [self.texts[number] for number in passages.tolist()]
        if not characters:
            return 0.0 if any(map(str.strip, texts)) else None
        return share(characters, sum(len("".join(text.split())) for text in texts))

    def is_public(self, starts: Numbers, ends: Numbers) -> NDArray[np.bool_]:
        clear: NDArray[np.bool_] = self._hidden_before[starts] == self._hidden_before[ends]
        return clear

    def _runs(self, inside: NDArray[np.bool_]) -> Spans:
        edges = np.flatnonzero(np.diff(inside, prepend=False, append=False))
        return Spans(edges[::2].copy(), edges[1::2].copy(), self.starts)


class Encoded:
    """A sheet as one tokenizer sees it. `decoded` and `lost` hold only passages that change."""

    def __init__(self, sheet: Sheet, subject: Subject) -> None:
        self.sheet, self.subject = sheet, subject
        self.decoded: dict[int, str] = {}
        self.lost: dict[int, Counter[str]] = {}
        ids, spans = [], []
        for number, text in enumerate(sheet.texts):
            placed = place(subject.tok, text)
            ids.append(placed.ids)
            spans.append(placed.offsets + np.int32(sheet.starts[number]))
            if (decoded := subject.tok.decode(placed.ids)) != text:
                self.decoded[number] = decoded
                if lost := self._lost(text, placed.ids):
                    self.lost[number] = lost
        # Records of media alone leave no passage.
        self.ids = np.concatenate([np.empty(0, np.int32), *ids])
        self.bounds = np.cumsum([0, *map(len, ids)])
        offsets = np.vstack([np.empty((0, 2), np.int32), *spans])
        self._private_before = np.append(0, np.cumsum(~sheet.is_public(*offsets.T)))
        starts, ends = np.maximum.accumulate(offsets).T
        # For each place in the text, how many tokens start before it, and how many end by it.
        size = len(sheet.text) + 1
        self._started = np.cumsum(np.bincount(starts + 1, minlength=size), dtype=np.int32)
        self._ended = np.cumsum(np.bincount(ends, minlength=size), dtype=np.int32)

    def covering(self, starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
        """The first of the tokens that hold any character of each span, and their number."""
        first = self._ended[starts].astype(np.int64)
        return first, np.maximum(self._started[ends] - first, 0)

    def are_public(self, firsts: Numbers, counts: Numbers | int) -> NDArray[np.bool_]:
        """Which runs of tokens hold no private character."""
        before = self._private_before
        clear: NDArray[np.bool_] = before[firsts] == before[firsts + counts]
        return clear

    def _lost(self, text: str, ids: NDArray[np.int32]) -> Counter[str]:
        # The letters of "<unk>" must not pass for letters of the text.
        decoded = self.subject.tok.decode(ids[self.subject.kinds[ids] != UNKNOWN])
        words, back = text.split(), decoded.split()
        if "".join(words) == "".join(back):
            return Counter()
        return _missing(Counter("".join(words)), Counter("".join(back)))


def _missing(wanted: Counter[str], found: Counter[str]) -> Counter[str]:
    """A character also comes back in a canonically equivalent form, as Hangul does in jamo."""
    missing = wanted - found
    spare = Counter(unicodedata.normalize("NFD", "".join((found - wanted).elements())))
    forms = {character: unicodedata.normalize("NFD", character) for character in missing}
    # The longest first, or a bare letter would take the base of an accented one.
    for character in sorted(forms, key=lambda character: -len(forms[character])):
        parts = Counter(forms[character])
        restored = min(missing[character], *(spare[part] // n for part, n in parts.items()))
        missing[character] -= restored
        spare.subtract(forms[character] * restored)
    return +missing


def ranges(bounds: Numbers, rows: Numbers) -> Numbers:
    """All numbers from `bounds[row]` up to `bounds[row + 1]`, for each row in turn."""
    lengths = bounds[rows + 1] - bounds[rows]
    return np.arange(lengths.sum()) + np.repeat(bounds[rows + 1] - np.cumsum(lengths), lengths)


def share(part: float | np.integer, whole: float | np.integer) -> float | None:
    return float(part / whole) if whole else None


@functools.cache
def letter_classes() -> NDArray[np.uint8]:
    def members(*names: str) -> NDArray[np.bool_]:
        inside = np.zeros(CODE_POINTS, np.bool_)
        for edges in map(class_edges, names):
            for start, stop in zip(edges[::2], edges[1::2], strict=True):
                inside[start:stop] = True
        return inside

    letters, unspaced = members("L", "M"), members(*_UNSPACED_SCRIPTS, *_MORE_UNSPACED)
    unspaced[_LONG_VOWELS] = True
    classes = letters.astype(np.uint8) * np.uint8(_SPACED)
    classes[letters & unspaced] = _UNSPACED
    return classes
