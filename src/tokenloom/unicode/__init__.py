"""Unicode as tokenizers 0.23 sees it, pinned so that ids never depend on the host.

scripts/generate_unicode_tables.py writes the tables. Results are cached and shared: arrays are
read-only, and callers must not change the dicts.

tokenizers is built from parts of different ages, and each table keeps its part's version: 17.0 for
numbers, lower case and graphemes, 16.0 for patterns and words, 9.0 for normalization, combining
marks and scripts, and 8.0 for BERT's classes.
"""

import functools
import os
import zlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

CODE_POINTS = 0x110000


@functools.lru_cache(maxsize=32)
def members(name: str) -> NDArray[np.bool_]:
    """Whether each code point is in the class. No class holds a surrogate.

    A class is one of Oniguruma's properties ("L", "Han", "space"), or what one component of the
    reference tests for: "rust_space", "rust_word", "rust_numeric", "bert_punctuation",
    "bert_removed", "bert_chinese", "bert_accent" or "combining_mark".
    """
    starts = np.array((0, *class_edges(name)))
    return _spread(starts, np.arange(len(starts)) % 2 == 1)


def class_edges(name: str) -> tuple[int, ...]:
    """The class as ranges: the first member, the first non-member after it, and so on."""
    start, end = _class_slices()[name.lower()]
    return tuple(_stored("class_edges")[start:end].tolist())


def property_edges(name: str) -> tuple[int, ...] | None:
    """The ranges of a property, however a pattern spells its name; None if there is no table."""
    key = name.lower().replace(" ", "").replace("-", "").replace("_", "")
    return class_edges(key) if name.isascii() and key in _class_slices() else None


def lowercase() -> dict[int, str]:
    """Each character that lower-casing changes, taken alone."""
    return _mapping("lowercase")


def decompositions(compatibility: bool) -> dict[int, str]:
    """Full decompositions, other than those of Hangul syllables, which are arithmetic."""
    return _mapping("compatibility_decompositions" if compatibility else "canonical_decompositions")


@functools.cache
def compositions() -> dict[tuple[int, int], int]:
    """The primary composite of each pair that has one, other than Hangul syllables."""
    return {(first, second): whole for first, second, whole in _stored("compositions").tolist()}


def combining_classes() -> NDArray[np.uint8]:
    return _byte_per_code_point("combining_classes")


def grapheme_classes() -> NDArray[np.uint8]:
    """What the rules for extended grapheme clusters ask about each code point.

    Bits 0-3: 0 Other, 1 CR, 2 LF, 3 Control, 4 Extend, 5 ZWJ, 6 Regional_Indicator, 7 Prepend,
    8 SpacingMark, 9 L, 10 V, 11 T, 12 LV, 13 LVT, 14 Extended_Pictographic.
    Bits 4-5, Indic_Conjunct_Break: 1 Consonant, 2 Extend, 3 Linker.
    """
    return _byte_per_code_point("grapheme_classes")


def split_scripts() -> NDArray[np.uint8]:
    """The numbers that the UnicodeScripts pre-tokenizer compares. 0 goes with any script."""
    return _byte_per_code_point("split_scripts")


@functools.cache
def case_groups() -> dict[int, str]:
    """For each character that has other cases, all that a caseless pattern takes for it."""
    return {ord(char): group for group in _strings("case_groups") for char in group}


def expanding_folds() -> dict[int, str]:
    """The characters that a caseless pattern equates with several, as it does ß with ss."""
    return _mapping("expanding_folds")


@functools.cache
def _archive() -> dict[str, tuple[str, list[int], bytes]]:
    """Each array's type, shape and compressed bytes. NumPy's own archives are slow to open."""
    with open(os.path.join(os.path.dirname(__file__), "tables.msgpack"), "rb") as file:
        return dict(msgspec.msgpack.decode(file.read()))


@functools.cache
def _stored(name: str) -> NDArray[Any]:
    dtype, shape, data = _archive()[name]
    return np.frombuffer(zlib.decompress(data), dtype).reshape(shape)


def _strings(name: str) -> list[str]:
    return _stored(name).tobytes().decode().split("\0")


@functools.cache
def _class_slices() -> dict[str, list[int]]:
    return dict(zip(_strings("class_names"), _stored("class_slices").tolist(), strict=True))


@functools.cache
def _mapping(name: str) -> dict[int, str]:
    return {ord(entry[0]): entry[1:] for entry in _strings(name)}


@functools.cache
def _byte_per_code_point(name: str) -> NDArray[np.uint8]:
    starts, values = _stored(name)
    return _spread(starts, values.astype(np.uint8))


def _spread(starts: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    table = np.repeat(values, np.diff(starts, append=CODE_POINTS))
    table.flags.writeable = False
    return table
