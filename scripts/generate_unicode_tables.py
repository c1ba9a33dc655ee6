"""Regenerate src/tokenloom/unicode/tables.msgpack by asking tokenizers about every code point.

The library mixes several versions of Unicode, so no one database describes it. Where this script
reads another source, that source only proposes values which the library then confirms. The
exception is the grapheme classes, which the library shows only in clusters under six bytes: they
come from the regex package, and the tests confirm all that shows.

    pip install tokenizers==0.23.3 regex==2026.1.15
    python scripts/generate_unicode_tables.py
"""

import itertools
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import regex
import tokenizers
from numpy.typing import NDArray
from regex import _regex
from tokenizers import Regex, decoders, normalizers, pre_tokenizers

OUTPUT = Path(__file__).parents[1] / "src/tokenloom/unicode/tables.msgpack"
REQUIRED = ((tokenizers, "0.23.3"), (regex, "2026.1.15"))
CODE_POINTS = 0x110000
EVERYTHING = "".join(map(chr, itertools.chain(range(0xD800), range(0xE000, CODE_POINTS))))
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
POSIX_NAMES = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"
GRAPHEME_BREAKS = "CR LF Control Extend ZWJ Regional_Indicator Prepend SpacingMark L V T LV LVT"

Table = NDArray[Any]


def code_points(chars: Iterable[str]) -> Table:
    return np.frombuffer("".join(chars).encode("utf-32-le"), np.uint32)


def edges(chars: Iterable[str]) -> Table:
    """The code points at which membership changes."""
    inside = np.zeros(CODE_POINTS + 2, bool)
    inside[code_points(chars) + 1] = True
    return np.flatnonzero(inside[1:] != inside[:-1]).astype(np.uint32)


def runs(values: Table) -> Table:
    """Two rows: where each run of equal values starts, and its value."""
    starts = np.r_[0, np.flatnonzero(values[1:] != values[:-1]) + 1]
    return np.array([starts, values[starts]], np.uint32)


def packed(entries: Iterable[str]) -> Table:
    return np.frombuffer("\0".join(entries).encode(), np.uint8)


def chunks(text: str) -> Iterator[str]:
    return (text[start : start + 4096] for start in range(0, len(text), 4096))


def without(pattern: str, text: str = EVERYTHING) -> str:
    return str(decoders.Replace(Regex(pattern), "").decode([text]))


def matching(char_class: str) -> str:
    return without(f"[^{char_class}]+")


def changes(normalizer: Any, before: str = "", after: str = "") -> dict[str, str]:
    """What the normalizer makes of each character that it does not leave alone."""
    changed = {}
    for chunk in chunks(EVERYTHING.replace("|", "")):
        probes = [before + char + after for char in chunk]
        results = normalizer.normalize_str("|".join(probes)).split("|")
        if len(results) != len(probes):  # A character here turns into the separator.
            results = list(map(normalizer.normalize_str, probes))
        changed |= {
            c: new for c, old, new in zip(chunk, probes, results, strict=True) if old != new
        }
    return changed


def deleted(normalizer: Any) -> list[str]:
    return [char for char, result in changes(normalizer).items() if not result]


def pieces(splitter: Any, text: str) -> list[str]:
    return [piece for piece, _ in splitter.pre_tokenize_str(text)]


def isolated(splitter: Any, filler: str) -> set[str]:
    """The characters that become a piece of their own between two fillers."""
    probes = (filler.join(["", *chunk, ""]) for chunk in chunks(EVERYTHING))
    return {p for probe in probes for p in pieces(splitter, probe) if len(p) == 1} - {filler}


def bert(**steps: bool) -> Any:
    off = dict.fromkeys(("clean_text", "handle_chinese_chars", "strip_accents", "lowercase"), False)
    return normalizers.BertNormalizer(**(off | steps))


def property_names() -> Iterator[str]:
    known = _regex.get_properties()
    blocks = (f"IN{block}" for block in known["BLK"][1])
    proposed = {*known, *known["GC"][1], *known["SC"][1], *blocks, "ASCII", "ANY", "ASSIGNED"}
    for name in sorted(filter(str.isalnum, proposed)):
        try:
            Regex(rf"\p{{{name}}}")
        except Exception:  # The library raises nothing narrower.
            continue
        yield name.lower()


def classes() -> Iterator[tuple[str, Iterable[str]]]:
    """Oniguruma's properties have no underscore in their names; every other class has one."""
    for name in property_names():
        yield name, matching(rf"\p{{{name}}}")
    for name in POSIX_NAMES.split():
        yield f"posix_{name}", matching(f"[:{name}:]")
    yield "unbracketed_word", without(r"\W+")
    kept = "".join("".join(pieces(pre_tokenizers.WhitespaceSplit(), c)) for c in chunks(EVERYTHING))
    yield "rust_space", set(EVERYTHING) - set(kept)
    yield "rust_word", isolated(pre_tokenizers.Whitespace(), "!")
    yield "rust_numeric", isolated(pre_tokenizers.Digits(individual_digits=True), "a")
    yield "bert_punctuation", isolated(pre_tokenizers.Punctuation(), "a")
    yield "bert_removed", deleted(bert(clean_text=True))
    yield "bert_chinese", changes(bert(handle_chinese_chars=True))
    yield "bert_accent", deleted(bert(strip_accents=True))
    yield "combining_mark", deleted(normalizers.StripAccents())


def class_tables() -> dict[str, Table]:
    """All classes' edges end to end. Names for the same class share one slice."""
    slices: dict[bytes, tuple[int, int]] = {}
    named = {}
    size = 0
    for name, chars in classes():
        found = edges(chars)
        if found.tobytes() not in slices:
            slices[found.tobytes()] = (size, size + len(found))
            size += len(found)
        named[name] = slices[found.tobytes()]
    return {
        "class_names": packed(named),
        "class_slices": np.array(list(named.values()), np.uint32),
        "class_edges": np.frombuffer(b"".join(slices), np.uint32),
    }


def mapping(changed: dict[str, str]) -> Table:
    return packed(c + result for c, result in changed.items() if ord(c) not in HANGUL_SYLLABLES)


def combining_classes(decomposed: dict[str, str]) -> Table:
    """The library shows which marks it reorders. Unicode never changes a mark's number."""
    nfd = normalizers.NFD()
    lowest, highest = "\u0334", "\u0345"
    values = np.zeros(CODE_POINTS, np.uint8)
    for char in changes(nfd, before=highest) | changes(nfd, after=lowest):
        values[ord(char)] = unicodedata.combining(char)
        assert values[ord(char)] or char in decomposed, ascii(char)
    marks = "".join(c for c in map(chr, np.flatnonzero(values)) if c not in decomposed)
    for text in (marks, marks[::-1]):
        assert nfd.normalize_str(text) == "".join(sorted(text, key=unicodedata.combining))
    return runs(values)


def compositions(decomposed: dict[str, str]) -> Table:
    nfc = normalizers.NFC()
    rows = []
    for char in decomposed:
        if ord(char) not in HANGUL_SYLLABLES and nfc.normalize_str(char) == char:
            first, second = (int(part, 16) for part in unicodedata.decomposition(char).split())
            assert nfc.normalize_str(chr(first) + chr(second)) == char, ascii(char)
            rows.append((first, second, ord(char)))
    return np.array(rows, np.uint32)


def case_tables() -> dict[str, Table]:
    cased = matching(r"\p{Cased}\p{CWCF}\p{CWCM}")
    spaced = " ".join(cased)
    groups = set()
    for char in cased:
        marked = decoders.Replace(Regex(f"(?i){char}"), "\0").decode([spaced])
        groups.add("".join(itertools.compress(cased, map("\0".__eq__, marked[::2]))))
    assert sum(map(len, groups)) == len(cased), "the groups overlap"
    expanding = {char: char.casefold() for char in cased if len(char.casefold()) > 1}
    assert not any(without(f"(?i){char}", folded) for char, folded in expanding.items())
    return {
        "case_groups": packed(sorted(group for group in groups if len(group) > 1)),
        "expanding_folds": mapping(expanding),
    }


def split_scripts() -> Table:
    splitter = pre_tokenizers.UnicodeScripts()
    scripted = "".join(sorted(isolated(splitter, "a") | isolated(splitter, "α")))
    values = np.zeros(CODE_POINTS, np.uint8)
    samples: list[str] = []
    for run in pieces(splitter, scripted):
        sample = next((s for s in samples if len(pieces(splitter, s + run[0])) == 1), run[0])
        if sample not in samples:
            samples.append(sample)
        values[code_points(run)] = samples.index(sample) + 1
    return runs(values)


def grapheme_classes() -> Table:
    def having(name: str) -> Table:
        return code_points(regex.findall(rf"\p{{{name}}}+", EVERYTHING))

    values = np.zeros(CODE_POINTS, np.uint8)
    values[having("Extended_Pictographic")] = 14
    for number, name in enumerate(GRAPHEME_BREAKS.split(), 1):
        values[having(f"GCB={name}")] = number
    for number, name in enumerate(("Consonant", "Extend", "Linker"), 1):
        values[having(f"InCB={name}")] |= number << 4
    return runs(values)


def main() -> None:
    for package, version in REQUIRED:
        if package.__version__ != version:
            raise SystemExit(f"the tables are pinned: pip install {package.__name__}=={version}")
    decomposed = changes(normalizers.NFD())
    tables = {
        "lowercase": mapping(changes(normalizers.Lowercase())),
        "canonical_decompositions": mapping(decomposed),
        "compatibility_decompositions": mapping(changes(normalizers.NFKD())),
        "combining_classes": combining_classes(decomposed),
        "compositions": compositions(decomposed),
        "split_scripts": split_scripts(),
        "grapheme_classes": grapheme_classes(),
        **case_tables(),
        **class_tables(),
    }
    packed = {k: (v.dtype.str, v.shape, zlib.compress(v.tobytes())) for k, v in tables.items()}
    OUTPUT.write_bytes(msgspec.msgpack.encode(packed))


if __name__ == "__main__":
    main()
