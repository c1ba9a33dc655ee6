import functools
import itertools
import random
import struct

import numpy as np
import pytest
import tiktoken
from tokenizers import Regex, decoders, normalizers, pre_tokenizers

from tokenloom import unicode

SCALARS = np.r_[:0xD800, 0xE000 : unicode.CODE_POINTS]
PUBLISHED_CLASSES = ("L", "Lu", "Ll", "Lt", "Lm", "Lo", "M", "N", "P", "S", "Han", "space")


def text_of(code_points):
    return np.asarray(code_points, "<u4").tobytes().decode("utf-32-le")


def around_changes(table):
    """Both sides of every change in a table, and a spread of the rest."""
    changes = np.flatnonzero(table[1:] != table[:-1])
    chosen = np.zeros(len(table), bool)
    chosen[changes] = chosen[changes + 1] = chosen[::61] = chosen[:0x3400] = True
    return text_of(SCALARS[chosen[SCALARS]])


def pieces(splitter, text):
    return [piece for piece, _ in splitter.pre_tokenize_str(text)]


def bert(**steps):
    off = dict.fromkeys(("clean_text", "handle_chinese_chars", "strip_accents", "lowercase"), False)
    return normalizers.BertNormalizer(**(off | steps)).normalize_str


@pytest.mark.parametrize("name", [*PUBLISHED_CLASSES, "Cn", "Greek", "Emoji", "InHiragana"])
def test_properties_are_onigurumas(name):
    kept = decoders.Replace(Regex(rf"\P{{{name}}}+"), "").decode([text_of(SCALARS)])
    assert kept == text_of(np.flatnonzero(unicode.members(name)))


@pytest.mark.parametrize("name", PUBLISHED_CLASSES)
def test_tiktoken_has_the_same_classes(name):
    ranks = {bytes([byte]): byte for byte in range(256)}
    pattern = rf"\p{{{name}}}"
    encoding = tiktoken.Encoding("test", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    kept = encoding.decode(encoding.encode_ordinary(text_of(SCALARS)))
    assert kept == text_of(np.flatnonzero(unicode.members(name)))


ORACLES = {
    "space": lambda char: not pieces(pre_tokenizers.WhitespaceSplit(), char),
    "rust_space": lambda char: not normalizers.Strip().normalize_str(char),
    "rust_word": lambda char: len(pieces(pre_tokenizers.Whitespace(), f"a{char}a")) == 1,
    "rust_numeric": lambda char: len(pieces(pre_tokenizers.Digits(), f"1{char}")) == 1,
    "bert_punctuation": lambda char: len(pieces(pre_tokenizers.BertPreTokenizer(), char * 2)) == 2,
    "bert_removed": lambda char: not bert(clean_text=True)(char),
    "bert_chinese": lambda char: bert(handle_chinese_chars=True)(char) != char,
    "bert_accent": lambda char: not bert(strip_accents=True)(char),
    "combining_mark": lambda char: not normalizers.StripAccents().normalize_str(char),
}


@pytest.mark.parametrize("name", ORACLES)
def test_classes_of_components(name):
    table = unicode.members(name)
    assert [char for char in around_changes(table) if ORACLES[name](char) != table[ord(char)]] == []


@pytest.mark.parametrize("name", [*ORACLES, "Any", "C", "Cs"])
def test_no_class_holds_a_surrogate(name):
    assert not unicode.members(name)[0xD800:0xE000].any()


def test_patterns_can_name_only_onigurumas_properties():
    assert unicode.property_edges("Uppercase Letter") == unicode.class_edges("Lu")
    assert unicode.property_edges("rust_word") is None


def test_shared_tables_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        unicode.members("L")[0] = True


def test_lowercase():
    text = text_of(SCALARS[:0x20000])
    assert text.translate(unicode.lowercase()) == normalizers.Lowercase().normalize_str(text)


def decompose(text, compatibility):
    rank = unicode.combining_classes()
    text = text.translate(unicode.decompositions(compatibility))
    runs = itertools.groupby(text, lambda char: rank[ord(char)] > 0)
    return "".join("".join(sorted(run, key=lambda char: rank[ord(char)])) for _, run in runs)


def compose(text):
    rank = unicode.combining_classes()
    result, starter = [], None
    for char in map(ord, text):
        reaches = starter is not None and (
            starter == len(result) - 1 or rank[result[-1]] < rank[char]
        )
        if reaches and (result[starter], char) in unicode.compositions():
            result[starter] = unicode.compositions()[result[starter], char]
        else:
            starter = starter if rank[char] else len(result)
            result.append(char)
    return text_of(result)


@functools.cache
def text_to_normalize():
    """Every character that could change, then a shuffle with many marks. Hangul has no table."""
    rng = random.Random(0)
    chars = text_of(np.r_[:0xAC00, 0xE000:0x20000, 0x2F800:0x2FB00])
    marks = text_of(np.flatnonzero(unicode.members("M"))) + "\u0301\u0308\u0323\u0327" * 300
    bases = text_of(sorted(unicode.decompositions(True)))
    mixed = (rng.choice(bases) + "".join(rng.choices(marks, k=3)) for _ in range(10_000))
    hangul = unicode.members("Hangul")
    text = chars + "".join(mixed)
    return "".join(char for char in text if not any(hangul[ord(c)] for c in decomposed(char)))


def decomposed(char):
    return unicode.decompositions(True).get(ord(char), char)


@pytest.mark.parametrize("form", ["NFD", "NFKD", "NFC", "NFKC"])
def test_normalizing_with_the_tables(form):
    text = decompose(text_to_normalize(), compatibility="K" in form)
    expected = getattr(normalizers, form)().normalize_str(text_to_normalize())
    assert np.array_equal(list(compose(text) if "C" in form else text), list(expected))


def test_marks_newer_than_the_normalizer_are_not_reordered():
    assert unicode.members("Mn")[0x1DF9]
    assert unicode.combining_classes()[0x1DF9] == 0


def test_split_scripts():
    scripts = unicode.split_scripts()
    chars = around_changes(scripts)
    rng = random.Random(0)
    pairs = [*itertools.pairwise(chars), *(rng.choices(chars, k=2) for _ in range(10_000))]
    splitter = pre_tokenizers.UnicodeScripts()
    for first, second in pairs:
        distinct = {scripts[ord(first)], scripts[ord(second)]} - {0}
        assert len(pieces(splitter, first + second)) == len(distinct), ascii(first + second)


def cluster_counts(texts):
    """A character map that turns any cluster under six bytes into one x, and spares U+0001."""
    units = [0] * 768
    units[0], units[512] = 256 << 10, 1 << 31
    for byte in range(2, 256):
        units[256 ^ byte] = (256 ^ byte ^ 512) << 10 | 1 << 8 | byte
    normalizer = normalizers.Precompiled(struct.pack("<769I", 768 * 4, *units) + b"x\0")
    return np.array([len(xs) for xs in normalizer.normalize_str("\1".join(texts)).split("\1")])


@pytest.mark.parametrize(
    ("template", "limit", "clusters", "classes"),
    [
        ("a{}", unicode.CODE_POINTS, 1, (4, 5, 8)),  # Extend, ZWJ, SpacingMark
        ("{}a", unicode.CODE_POINTS, 1, (7,)),  # Prepend
        ("{}\u0301", 0x10000, 2, (1, 2, 3)),  # CR, LF, Control
    ],
)
def test_grapheme_classes(template, limit, clusters, classes):
    planes_in_use = (SCALARS < 0x20000) | (SCALARS >> 12 == 0xE0)
    code_points = SCALARS[planes_in_use & (SCALARS > 1) & (limit > SCALARS)]
    counts = cluster_counts(map(template.format, text_of(code_points)))
    expected = np.isin(unicode.grapheme_classes()[code_points] & 15, classes)
    assert code_points[(counts == clusters) != expected].tolist() == []


def test_grapheme_classes_of_longer_clusters():
    expected = {"🇦": 6, "ᄀ": 9, "ᅡ": 10, "ᆨ": 11, "가": 12, "각": 13, "😀": 14}
    expected |= {"क": 1 << 4, "\u200d": 2 << 4 | 5, "\u094d": 3 << 4 | 4}
    assert {char: unicode.grapheme_classes()[ord(char)] for char in expected} == expected
