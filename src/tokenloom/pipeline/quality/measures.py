"""What the kernel counts in each document, and the tables by which it does."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenloom import _kernel
from tokenloom.pipeline.words import word_characters
from tokenloom.unicode import CODE_POINTS, members

Column = NDArray[np.float64]
Mask = NDArray[np.bool_]

_STOP_WORDS = ("the", "be", "to", "of", "and", "that", "have", "with")
# Common in English, and rare in other languages, as "in", "is", "to" and "was" are not.
_COMMON_WORDS = (
    "the and that have with this from you your are which they their it has been by not or what "
    "about more our would there she his were how new who can when if its out up of had get "
    "read home page view search share use free help only other than should these"
)
# Their full stops end no sentence.
ABBREVIATIONS = (
    *"Mr Mrs Ms Dr Prof St Mt Jr Gen Gov Rep Rev Sen Inc Corp Co Ltd Bros".split(),
    *"vs e.g i.e a.m p.m Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec".split(),
    *"abcdefghijklmnopqrstuvwxyz",
)
# Runs of 2 to 10 tokens.
_RUN_SIZES = 9


class Measures(NamedTuple):
    """Columns with a row for each document, as kernel/quality/gauge.h describes them."""

    characters: Column
    tokens: Column
    words: Column
    word_characters: Column
    lettered: Column
    capitalized: Column
    beyond_ascii: Column
    common: Column
    stop_words: Column
    hashes: Column
    ellipses: Column
    lines: Column
    bullet_lines: Column
    ellipsis_lines: Column
    paragraphs: Column
    repeated_paragraphs: Column
    in_repeated_paragraphs: Column
    filled_lines: Column
    repeated_lines: Column
    in_repeated_lines: Column
    # By the number of tokens in a run.
    commonest: dict[int, Column]
    repeated: dict[int, Column]


def measure(texts: Sequence[str]) -> Measures:
    # Or else each blank line of a Windows file would repeat the one before.
    texts = tuple(text.replace("\r\n", "\n") if "\r" in text else text for text in texts)
    counts = _kernel.measure_quality(texts, _traits(), _lexicon())
    single = len(Measures._fields) - 2
    columns = counts.reshape(-1, single + 2 * _RUN_SIZES).T.astype(np.float64)
    by_size = (dict(enumerate(runs, 2)) for runs in np.split(columns[single:], 2))
    return Measures._make([*columns[:single], *by_size])


def seems_english(m: Measures) -> Mask:
    """By its common words. Menus and lists have none, and so pass for English if they are ASCII."""
    is_list = (m.capitalized > 0.6 * m.lettered) | (m.lettered < 3 * m.filled_lines)
    is_ascii = m.beyond_ascii <= 0.02 * m.lettered
    return (is_list & is_ascii) | (m.common >= 0.04 * m.lettered + m.beyond_ascii)


@functools.cache
def _lexicon() -> dict[str, int]:
    bits = dict.fromkeys((f"{word}." for word in ABBREVIATIONS), 1)
    bits |= dict.fromkeys(f"{_COMMON_WORDS} {_COMMON_WORDS.title()}".split(), 2)
    return bits | {word: bits.get(word, 0) | 4 << n for n, word in enumerate(_STOP_WORDS)}


@functools.cache
def _traits() -> NDArray[np.uint16]:
    """Each code point's entry, with the bits of `Trait` in kernel/quality/words.h."""

    def among(characters: str, *classes: str) -> Mask:
        found = functools.reduce(np.logical_or, map(members, classes), np.zeros(CODE_POINTS, bool))
        found[list(map(ord, characters))] = True
        return found

    # Tibetan has a dot after each syllable, and Persian and the Indic scripts have joiners.
    letters = among("་\u200c\u200d", "L", "M")
    beyond_ascii = letters.copy()
    beyond_ascii[:128] = False
    # Other scripts' punctuation needs no space after it.
    alone = among("…", "So")
    alone[0x3000:] |= members("P")[0x3000:]
    edges = alone | among(",:;!?¿¡()[]{}<>_#*&'\"`´‘’‚“”„«»–—·।॥،؛؟۔።፣။၊។།")
    ideographs = among("ー", "Han", "Hiragana", "Katakana")
    traits = (
        among("\x1c\x1d\x1e\x1f\u200b፡", "space"),
        letters,
        members("Lu"),
        members("Nd"),
        among("$+<=>^`|~´►━", "Cc", "P") & ~among("•·‘‚§"),
        edges | among("§%=", "Sc"),
        edges,
        among("%+", "Sc"),
        alone,
        among("-–—~:<>=/,"),
        letters & (ideographs | members("Tibetan") | (word_characters() & 3 == 1)),
        ideographs,
        beyond_ascii,
        among("•-"),
    )
    entries = np.zeros(CODE_POINTS, np.uint16)
    for bit, holds in enumerate(traits):
        entries |= holds * np.uint16(1 << bit)
    return entries
