"""What a word is, in any script, for the steps that compare wording."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Written without spaces, so that each character has to stand for a word.
_UNSPACED_SCRIPTS = (
    *("Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Thai", "Lao", "Khmer", "Myanmar"),
    *("TaiLe", "NewTaiLue", "TaiTham", "TaiViet", "Javanese", "Balinese"),
)


@functools.cache
def word_characters() -> NDArray[np.uint32]:
    """Each code point's entry, as kernel/clean/sketcher.h describes it."""
    import numpy as np

    from tokenloom.unicode import CODE_POINTS, lowercase, members

    entries = np.arange(CODE_POINTS, dtype=np.uint32)
    lower = lowercase()
    entries[list(lower)] = [ord(text[0]) for text in lower.values()]
    # Capital sigma has two lower cases.
    entries[ord("ς")] = ord("σ")
    for multiplier in (0x9E3779B1, 0x85EBCA6B):
        entries *= np.uint32(multiplier)
        entries ^= entries >> 15
    letters = members("L") | members("M") | members("N")
    unspaced = functools.reduce(np.logical_or, map(members, _UNSPACED_SCRIPTS))
    entries <<= 2
    entries[letters | members("S")] |= 1
    entries[letters & ~unspaced] |= 2
    return entries
