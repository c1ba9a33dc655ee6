"""The letters of words, the same in any case and Unicode form, and how much each one tells."""

import functools
import unicodedata

import numpy as np
from numpy.typing import NDArray

from tokenloom.pipeline.words import word_characters
from tokenloom.unicode import (
    CODE_POINTS,
    case_groups,
    combining_classes,
    decompositions,
    expanding_folds,
    members,
)

# The mass of a letter. A digit has half of it, and a Chinese character twice as much.
LETTER = 2
# As in kernel/clean/overlap.h.
_WORD_BITS, _EXPANDS, _MASS_SHIFT, _HASH_SHIFT = 3, 4, 3, 8
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
_VARIATION_SELECTORS = (*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))


@functools.cache
def alphabet() -> NDArray[np.uint32]:
    """Symbols separate words here, since markup and copying add and lose them."""
    words = word_characters()
    masses = np.full(CODE_POINTS, LETTER, np.uint32)
    masses[members("N")], masses[members("Han")] = LETTER // 2, LETTER * 2
    entries = words >> _HASH_SHIFT << _HASH_SHIFT | masses << _MASS_SHIFT | words & _WORD_BITS
    # No entry is 0, which ends an expansion.
    entries[members("S")] &= ~np.uint32(_WORD_BITS)
    table, expansions = entries.copy(), list[int]()
    for code, text in _foldings().items():
        if len(text) == 1:
            table[code] = entries[ord(text)]
        else:
            table[code] = CODE_POINTS + len(expansions) << _HASH_SHIFT | _EXPANDS
            expansions += [*map(ord, text), -1]
    return np.append(table, np.append(entries, np.uint32(0))[expansions])


def _foldings() -> dict[int, str]:
    """Without accents, whose order differs between the forms."""
    marks = dict.fromkeys(
        [*np.flatnonzero(combining_classes()).tolist(), *_VARIATION_SELECTORS], ""
    )
    parts = decompositions(compatibility=True)
    # The capital of a Turkish dotless i is I.
    cases = {code: min(group) for code, group in case_groups().items()} | {0x131: "I"}
    ways = [parts, marks, expanding_folds(), parts, marks, cases]
    syllables = {code: unicodedata.normalize("NFD", chr(code)) for code in _HANGUL_SYLLABLES}
    codes = sorted(set[int]().union(*ways))
    folded = functools.reduce(str.translate, ways, "\0".join(map(chr, codes)))
    return dict(zip(codes, folded.split("\0"), strict=True)) | syllables
