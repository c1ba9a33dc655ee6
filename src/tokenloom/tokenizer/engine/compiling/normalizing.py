"""A Spec's normalizers to the kernel's rewriters."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Literal, NamedTuple, cast, get_args

import numpy as np
from numpy.typing import NDArray

from tokenloom import _kernel, unicode
from tokenloom.tokenizer.engine.compiling import finders
from tokenloom.tokenizer.engine.compiling.packing import (
    Section,
    among,
    class_table,
    code_table,
    joined,
    scattered_table,
    sparse_table,
    trie,
    words,
)
from tokenloom.tokenizer.engine.compiling.stored import prebuilt
from tokenloom.tokenizer.spec import normalizers
from tokenloom.tokenizer.spec.normalizers import Normalizer
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER

Step = Literal["lowercase", "strip marks", "nmt", "bert clean", "bert chinese", "bert accents"]
Decomposing = Literal["NFD", "NFKD"]
_Primitive = Step | Decomposing | Section

_LONGEST_REPLACEMENT = 64
# As in kernel/normalize/mapping.cpp.
_SPACED = 255
# No step changes or yields a surrogate.
_SEPARATOR = "\ud800"
_NMT_REMOVED = (*range(0x01, 0x09), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F)
_NMT_SPACES = "\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd"

_SYLLABLES = range(0xAC00, 0xD7A4)
_LEADS, _VOWELS, _TAILS = range(0x1100, 0x1113), range(0x1161, 0x1176), range(0x11A8, 0x11C3)


def compile_normalizers(steps: Sequence[Normalizer]) -> list[Section]:
    primitives = [primitive for step in steps for primitive in _primitives(step)]
    sections: list[Section] = []
    for by_character, run in groupby(primitives, lambda primitive: isinstance(primitive, str)):
        if by_character:
            sections += _fuse(cast(list[Step | Decomposing], list(run)))
        else:
            sections += cast(Iterator[Section], run)
    return sections


def are_local(steps: Sequence[Normalizer]) -> bool:
    """Whether what happens at a lone space depends only on the text nearby."""
    return all(
        (finders.is_local(step.pattern) and not _closes_gaps(step))
        or (step.pattern.literal and _is_one_word(step))
        for step in steps
        if isinstance(step, normalizers.Replace)
    )


def prefix(text: str, *, unless: str = "") -> Section:
    return {"kind": "prefix", "prefix": text, "unless": words(map(ord, unless))}


def _closes_gaps(step: normalizers.Replace) -> bool:
    """Whether words may run together, so that digits are grouped from a start that is far back."""
    takes_spaces = not step.pattern.literal or step.pattern.source.isspace()
    return takes_spaces and (not step.content or step.content.isalnum())


def _is_one_word(step: normalizers.Replace) -> bool:
    return all(text.split() == [text] for text in (step.pattern.source, step.content))


def _fuse(run: list[Step | Decomposing]) -> Iterator[Section]:
    while run:
        forms = [i for i, step in enumerate(run) if step in get_args(Decomposing)]
        start, stop = [*forms, len(run), len(run)][:2]
        before, after = cast(list[Step], run[:start]), cast(list[Step], run[start + 1 : stop])
        if after:
            form = cast(Decomposing, run[start])
            yield _fused_around(tuple(before), form, tuple(after))
        else:
            yield from [_fused(tuple(before))] if before else []
            yield from map(_unicode_form, run[start:stop])
        run = run[stop:]


def _primitives(step: Normalizer) -> list[_Primitive]:
    match step:
        case normalizers.UnicodeForm(form):
            return [form if form == "NFD" or form == "NFKD" else _unicode_form(form)]
        case normalizers.Bert():
            chosen: list[tuple[bool, _Primitive]] = [
                (step.clean_text, "bert clean"),
                (step.handle_chinese_chars, "bert chinese"),
                (step.strip_accents, "NFD"),
                (step.strip_accents, "bert accents"),
                (step.lowercase, "lowercase"),
            ]
            return [primitive for wanted, primitive in chosen if wanted]
        case normalizers.Lowercase():
            return ["lowercase"]
        case normalizers.StripAccents():
            return ["strip marks"]
        case normalizers.Nmt():
            return ["nmt"]
        case normalizers.ByteLevel():
            return [{"kind": "spell bytes"}]
        case normalizers.Strip(left, right):
            spaces = code_table(unicode.members("space"))
            return [{"kind": "strip", "spaces": spaces, "left": left, "right": right}]
        case normalizers.Prepend(text):
            return [prefix(text)] if text else []
        case normalizers.Replace(pattern, content):
            fits = len(content.encode()) <= _LONGEST_REPLACEMENT
            if pattern.literal and len(pattern.source) == 1 and fits:
                return [mapping({ord(pattern.source): content})]
            return [{"kind": "replace", "pattern": finders.finder(pattern), "content": content}]
        case normalizers.Precompiled(charsmap):
            return [_grapheme_map(charsmap)] if charsmap else []
        case normalizers.SentencePiece():
            marking = [mapping({ord(" "): SPACE_MARKER})] if step.escape_whitespaces else []
            return [sentencepiece_rules(step), *marking]


def sentencepiece_rules(rules: normalizers.SentencePiece, protected: Sequence[str] = ()) -> Section:
    """All but the marking of spaces."""
    triggers = np.frombuffer(_kernel.charsmap_triggers(rules.charsmap), np.uint8)
    return {
        "kind": "sentencepiece",
        "charsmap": rules.charsmap,
        "triggers": class_table(triggers | among({ord(piece[0]) for piece in protected})),
        "protected": trie(piece.encode() for piece in protected),
        "marker": SPACE_MARKER if rules.escape_whitespaces else " ",
        "leading_space": rules.add_dummy_prefix and not rules.whitespace_as_suffix,
        "trailing_space": rules.add_dummy_prefix and rules.whitespace_as_suffix,
        "squeezes": rules.remove_extra_whitespaces,
    }


def _grapheme_map(charsmap: bytes) -> Section:
    return {
        "kind": "grapheme map",
        "charsmap": charsmap,
        "triggers": class_table(np.frombuffer(_kernel.charsmap_triggers(charsmap), np.uint8)),
        "graphemes": code_table(unicode.grapheme_classes()),
    }


class _Spaced(NamedTuple):
    """Chinese characters, which get so many spaces on either side."""

    codes: NDArray[np.intp]
    spaces: int


class _Replacements(NamedTuple):
    codes: NDArray[np.intp]
    # Of what replaces each, in bytes.
    sizes: NDArray[np.integer]
    pool: bytes


def mapping(changes: Mapping[int, str]) -> Section:
    return _mapping(np.zeros(unicode.CODE_POINTS, np.uint8), _listed(changes))


def _mapping(
    classes: NDArray[np.uint8], *groups: _Replacements, spaced: _Spaced | None = None
) -> Section:
    """`classes` is 1 for the characters to delete, and 2 for those that may be reordered."""
    codes = np.concatenate([group.codes for group in groups])
    sizes = np.concatenate([group.sizes for group in groups], dtype=np.uint32, casting="unsafe")
    starts = np.cumsum(sizes, dtype=np.uint32) - sizes
    rows = np.where(sizes, starts << 8 | sizes, 0)
    if spaced is not None:
        codes = np.append(codes, spaced.codes)
        rows = np.append(rows, np.full(len(spaced.codes), spaced.spaces << 8 | _SPACED, np.uint32))
    classes[codes] = np.maximum(classes[codes], 1)
    return {
        "kind": "mapping",
        "classes": class_table(classes),
        "rows": scattered_table(codes, rows, 0),
        "pool": b"".join(group.pool for group in groups),
    }


def _listed(changes: Mapping[int, str]) -> _Replacements:
    pool, bounds = joined(changes.values())
    return _Replacements(np.fromiter(changes, np.intp, len(changes)), np.diff(bounds), pool)


def _syllables() -> _Replacements:
    """Hangul's decompositions, which the kernel's own form works out by arithmetic."""
    jamo = np.stack(np.meshgrid(_LEADS, _VOWELS, [0, *_TAILS], indexing="ij"), -1).reshape(-1, 3)
    codes = np.arange(_SYLLABLES.start, _SYLLABLES.stop)
    return _Replacements(codes, np.where(jamo[:, 2], 9, 6), _utf8(jamo[jamo > 0].astype("<u4")))


def _utf8(codes: NDArray[np.uint32]) -> bytes:
    return str(codes.data, "utf-32-le").encode()


@prebuilt
def _fused(steps: tuple[Step | Decomposing, ...], reordered: tuple[int, ...] = ()) -> Section:
    """The characters that a step lists go through all the steps.

    BERT's classes and Hangul are far larger. The rest of each meets only its own step.
    """
    codes = _listed_codes(steps)
    results = zip(codes, _rewritten(codes, steps), strict=True)
    groups = [_listed({code: text for code, text in results if text != chr(code)})]
    classes = np.zeros(unicode.CODE_POINTS, np.uint8)
    spaced = None
    if spaces := steps.count("bert chinese"):
        chinese = unicode.members("bert_chinese").copy()
        chinese[codes] = False
        spaced = _Spaced(np.flatnonzero(chinese), spaces)
    if "NFD" in steps or "NFKD" in steps:
        groups.append(_syllables())
    if "bert clean" in steps:
        classes |= unicode.members("bert_removed")
        classes[codes] = 0
    classes[list(reordered)] = 2
    return _mapping(classes, *groups, spaced=spaced)


@prebuilt
def _fused_around(before: tuple[Step, ...], form: Decomposing, after: tuple[Step, ...]) -> Section:
    """Decomposing also reorders marks, which no one can tell if the later steps delete them."""
    marks = np.flatnonzero(unicode.combining_classes() != 0).tolist()
    kept = {chr(mark) for mark, text in zip(marks, _rewritten(marks, after), strict=True) if text}
    codes = [*marks, *_listed_codes((*before, form))]
    decomposed = zip(codes, _rewritten(codes, (*before, form)), strict=True)
    reordered = tuple(code for code, text in decomposed if not kept.isdisjoint(text))
    return _fused((*before, form, *after), reordered) | {
        "reorders": True,
        "before": _fused(before),
        "form": _unicode_form(form),
        "after": _fused(after),
    }


def _listed_codes(steps: Iterable[Step | Decomposing]) -> list[int]:
    return sorted(set[int]().union(*map(_changes, steps)))


def _rewritten(codes: Sequence[int], steps: Iterable[Step | Decomposing]) -> list[str]:
    """What the steps make of each character."""

    def among_text(name: str) -> list[int]:
        present = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        return list(present[unicode.members(name)[present]].tolist())

    text = _SEPARATOR.join(map(chr, codes))
    for step in steps:
        changes = _changes(step)
        if step == "bert clean":
            changes = changes | dict.fromkeys(among_text("bert_removed"), "")
        elif step == "bert chinese":
            changes = {code: f" {chr(code)} " for code in among_text("bert_chinese")}
        # A character that the table lacks costs an exception.
        text = text.translate({ord(_SEPARATOR): _SEPARATOR} | changes)
    return text.split(_SEPARATOR) if codes else []


@functools.cache
def _changes(step: Step | Decomposing) -> dict[int, str]:
    """Apart from what BERT removes, Chinese characters and Hangul syllables."""

    def codes(name: str) -> list[int]:
        return list(np.flatnonzero(unicode.members(name)).tolist())

    match step:
        case "lowercase":
            return unicode.lowercase()
        case "strip marks":
            return dict.fromkeys(codes("combining_mark"), "")
        case "nmt":
            return dict.fromkeys(_NMT_REMOVED, "") | dict.fromkeys(map(ord, _NMT_SPACES), " ")
        case "bert clean":
            return dict.fromkeys(codes("space"), " ")
        case "bert chinese":
            return {}
        case "bert accents":
            return dict.fromkeys(codes("bert_accent"), "")
        case "NFD" | "NFKD":
            return unicode.decompositions(step == "NFKD")


@prebuilt
def _unicode_form(form: str) -> Section:
    decompositions = unicode.decompositions("K" in form)
    composes = form.endswith("C")
    starts = accumulate(map(len, decompositions.values()), initial=0)
    rows = {
        code: start << 8 | len(parts)
        for (code, parts), start in zip(decompositions.items(), starts, strict=False)
    }
    pairs = [b << 42 | a << 21 | made for (a, b), made in unicode.compositions().items()]
    changing = _changed_by_composing(decompositions) if composes else [*decompositions, *_SYLLABLES]
    return {
        "kind": "unicode form",
        "unstable": class_table(among(changing) | (unicode.combining_classes() != 0)),
        "combining": code_table(unicode.combining_classes()),
        "rows": sparse_table(rows, 0, np.uint32),
        "pool": words(map(ord, "".join(decompositions.values()))),
        "pairs": np.array(sorted(pairs), np.uint64),
        "composes": composes,
    }


def _changed_by_composing(decompositions: dict[int, str]) -> set[int]:
    """What may join the character before it, or does not come back from its own parts."""
    pairs = unicode.compositions()
    joining = {second for _, second in pairs} | {*_VOWELS, *_TAILS}
    changing = set(joining)
    for code, parts in decompositions.items():
        first, *rest = map(ord, parts)
        made = functools.reduce(lambda a, b: pairs.get((a, b), -1), rest, first)
        if made != code or first in joining:
            changing.add(code)
    return changing
