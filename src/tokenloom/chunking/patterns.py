"""The boundaries of prose, as patterns that the kernel searches backwards from a chunk's reach."""

import functools
import re
from collections.abc import Iterator
from itertools import chain

from tokenloom import _kernel, unicode
from tokenloom.chunking.graphemes import ending_and_joining

# The most characters that a pattern needs to see after its boundary.
_LOOKAHEAD = 8
# The kernel reads the return of a CR LF as a space.
_LINE_ENDS = "\n\r\f\x85\u2028\u2029"
_NO_BREAK = "\xa0\u2007\u202f"
# What parts words or clauses in scripts without spaces: zero-width space, Tibetan's tsheg,
# Ethiopic's word space and commas, and the commas of Chinese and Japanese.
_SEPARATORS = "\u200b\u0f0b\u1361\u1363\u1364\u1365\u1366、，；："
# The ellipsis, Greek's question mark and Tibetan's shad.
_MORE_STOPS = "…\u037e\u0f0d\u0f0e"
_ABBREVIATIONS = ("Mr", "Ms", "Dr", "St", "vs", "cf", "Mrs", "Fig", "Prof")
_THAI_OR_LAO = (0x0E01, 0x0F00)
_HAN_OR_KANA = (0x3040, 0x3100, 0x3400, 0xA000)
_WORD_GAP = re.compile(rf"[\s{_SEPARATORS}](?<![{_NO_BREAK}])(?=\S)")

# Characters, spelled out or as ranges: the first member, the next non-member, and so on.
_Set = str | tuple[int, ...]
# Steps, each an operation and its value, as kernel/chunk/matcher.h describes them.
_Pattern = list[tuple[int, int]]
_ONE, _RUN, _BACK, _TRY, _SKIP, _IF, _UNLESS = range(7)


@functools.cache
def rules() -> _kernel.ChunkRules:
    numbers: dict[tuple[int, ...], int] = {}

    def number(members: _Set) -> int:
        return numbers.setdefault(_union(members), len(numbers))

    def one(*sets: _Set) -> _Pattern:
        """A character of each set in turn."""
        return [(_ONE, number(members)) for members in sets]

    def run(members: _Set) -> _Pattern:
        """As many as there are, and never fewer."""
        return [(_RUN, number(members))]

    def behind(*sets: _Set) -> _Pattern:
        return [(_BACK, len(sets)), *one(*sets)]

    spaces = "".join(filter(str.isspace, map(chr, range(0x3001))))
    breaking = "".join(sorted(set(spaces) - set(_NO_BREAK)))
    inline = "".join(sorted(set(spaces) - set(_LINE_ENDS)))
    digits = unicode.class_edges("Nd")
    in_words = _union(unicode.class_edges("L"), unicode.class_edges("N"), "_")
    capitals, small = (ord("A"), ord("Z") + 1), (ord("a"), ord("z") + 1)
    stops = _union(unicode.class_edges("SentenceTerminal"), _MORE_STOPS)
    brackets = _union(unicode.class_edges("Pe"), unicode.class_edges("Pf"))
    closers = _union(brackets, "\"'*_")

    line = one(_LINE_ENDS)
    blank_line = line + run(inline) + line
    word = one(breaking + _SEPARATORS) + _unless(one(spaces))

    # A line end that is not mere wrapping: a sentence ends there, or an item or a row follows.
    closed = [
        behind(stops, *closer, *gap, _LINE_ENDS)
        for closer in ((), (closers,))
        for gap in ("", " ", "  ")
    ]
    numbered = (one(*[digits] * count, ".)", " ") for count in (1, 2, 3))
    item = run(" \t") + _either(one("-*+•", " "), *numbered, one("|"))
    closed_line = line + _if(_either(*closed, item))

    def whole_word(*letters: _Set) -> _Pattern:
        return [(_BACK, len(letters) + 1), *_unless(behind(in_words)), *one(*letters, ".")]

    abbreviation = _either(
        whole_word(capitals),
        *(whole_word(*letters) for letters in _ABBREVIATIONS),
        behind(".", small, "."),
        behind(_LINE_ENDS, digits, "."),
        behind(_LINE_ENDS, digits, digits, "."),
    )
    guillemet = one(spaces, "»")
    spaced = (
        _unless(_if(behind(".")) + abbreviation)
        # These also open a quotation, so they close one only before a space.
        + run(_union(closers, "“‘«"))
        + _either(guillemet, _unless(guillemet))
        + one(breaking)
        + run(spaces)
    )
    unspaced = (
        _unless(behind(".!?…")) + _unless(behind("．") + one(digits)) + run(closers) + run(spaces)
    )
    before_han = _if(behind("!?…") + one(_HAN_OR_KANA))
    sentence = (
        one(stops)
        + _either(spaced, unspaced, before_han)
        + _unless(one(_union(spaces, stops, brackets)))
        + _if(one((0, unicode.CODE_POINTS)))
    )
    # These scripts end a sentence with a space alone.
    thai_sentence = one(" ") + _if(behind(_THAI_OR_LAO, " ")) + run(" ") + _if(one(_THAI_OR_LAO))

    ending, joining = ending_and_joining()
    return _kernel.ChunkRules(
        spaces=number(spaces),
        line_ends=number(_LINE_ENDS),
        # Elsewhere the kernel asks `is_edge`. What reads as a space may be a CR before its LF.
        sure_edge=_either(behind("\n"), behind(ending) + _unless(one(_union(joining, "\n")))),
        # Best first. In Markdown, headings come before them all, and fences rank with the first.
        levels=[blank_line, closed_line, sentence, thai_sentence, line, word],
        fenced_levels=[blank_line, line, word],
        lookahead=_LOOKAHEAD,
        sets=list(numbers),
    )


def word_starts(text: str, first: int, stop: int) -> Iterator[int]:
    return (gap.end() for gap in _WORD_GAP.finditer(text, first - 1, stop))


def with_plain_line_ends(text: str) -> str:
    """A text of the same length in which every line ends in a line feed."""
    if "\r" in text:
        text = text.replace("\r\n", " \n")
    for line_end in _LINE_ENDS[1:]:
        if line_end in text:
            text = text.replace(line_end, "\n")
    return text


def _if(pattern: _Pattern) -> _Pattern:
    return [(_IF, len(pattern)), *pattern]


def _unless(pattern: _Pattern) -> _Pattern:
    return [(_UNLESS, len(pattern)), *pattern]


def _either(first: _Pattern, *others: _Pattern) -> _Pattern:
    if not others:
        return first
    rest = _either(*others)
    return [(_TRY, len(first) + 1), *first, (_SKIP, len(rest)), *rest]


def _union(*sets: _Set) -> tuple[int, ...]:
    ranges = chain.from_iterable(
        ((code, code + 1) for code in map(ord, members))
        if isinstance(members, str)
        else zip(members[::2], members[1::2], strict=True)
        for members in sets
    )
    edges: list[int] = []
    for first, stop in sorted(ranges):
        if edges and first <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += first, stop
    return tuple(edges)
