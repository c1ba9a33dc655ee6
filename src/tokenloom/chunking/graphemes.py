"""The edges of what a reader takes for one character (Unicode Standard Annex 29).

Each function takes a `floor`: a known edge, before which it does not look.
"""

import functools

import numpy as np

from tokenloom import unicode

# As `unicode.grapheme_classes` numbers them.
_RETURN, _LINE_FEED, _CONTROL, _EXTEND, _JOINER, _REGIONAL, _PREPEND, _SPACING_MARK = range(1, 9)
_LEAD, _VOWEL, _TAIL, _OPEN_SYLLABLE, _CLOSED_SYLLABLE, _PICTOGRAPH = range(9, 15)
_CONSONANT, _LINKER = 1, 3
_HANGUL_FOLLOWERS = {
    _LEAD: (_LEAD, _VOWEL, _OPEN_SYLLABLE, _CLOSED_SYLLABLE),
    _VOWEL: (_VOWEL, _TAIL),
    _OPEN_SYLLABLE: (_VOWEL, _TAIL),
    _TAIL: (_TAIL,),
    _CLOSED_SYLLABLE: (_TAIL,),
}


def edge_before(text: str, floor: int, position: int) -> int:
    """The last edge up to `position`."""
    while not is_edge(text, floor, position):
        position -= 1
    return position


def edge_after(text: str, floor: int, position: int, ceiling: int) -> int:
    """The first edge from `position` on, or `ceiling` if that comes sooner."""
    while position < ceiling and not is_edge(text, floor, position):
        position += 1
    return position


def is_edge(text: str, floor: int, position: int) -> bool:
    if not floor < position < len(text):
        return True
    pair = text[position - 1 : position + 1]
    if pair.isascii() or pair[0] == "\n":
        return pair != "\r\n"
    classes = _classes()
    left, right = classes[ord(pair[0])] & 15, classes[ord(pair[1])] & 15
    if pair >= "\ud800" and splits_surrogates(text, position):
        return False
    if _RETURN <= left <= _CONTROL or _RETURN <= right <= _CONTROL:
        return True
    if right in (_EXTEND, _JOINER, _SPACING_MARK) or left == _PREPEND:
        return False
    if left == right == _REGIONAL:
        return _flag_letters_before(text, floor, position) % 2 == 0
    if left == _JOINER and right == _PICTOGRAPH:
        return not _follows_pictograph(text, floor, position - 1)
    if classes[ord(pair[1])] >> 4 == _CONSONANT:
        return not _follows_linked_consonant(text, floor, position)
    return right not in _HANGUL_FOLLOWERS.get(left, ())


def splits_surrogates(text: str, position: int) -> bool:
    """A pair of surrogates is encoded as the one character that it stands for."""
    before, after = text[position - 1 : position], text[position : position + 1]
    return "\ud800" <= before <= "\udbff" and "\udc00" <= after <= "\udfff"


def ending_and_joining() -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Two sets, as ranges. After one of the first is an edge, unless one of the second follows."""
    classes = unicode.grapheme_classes()
    ending = (classes == 0) | (classes == _CONSONANT << 4)
    ending[0xD800:0xE000] = False
    kinds = classes & 15
    joining = (kinds == _EXTEND) | (kinds == _JOINER) | (kinds == _SPACING_MARK)
    first, second = (
        tuple(np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist())
        for flags in (ending, joining)
    )
    return first, second


def _flag_letters_before(text: str, floor: int, position: int) -> int:
    classes, first = _classes(), position
    while first > floor and classes[ord(text[first - 1])] & 15 == _REGIONAL:
        first -= 1
    return position - first


def _follows_pictograph(text: str, floor: int, position: int) -> bool:
    classes = _classes()
    for at in range(position - 1, floor - 1, -1):
        if (kind := classes[ord(text[at])] & 15) != _EXTEND:
            return kind == _PICTOGRAPH
    return False


def _follows_linked_consonant(text: str, floor: int, position: int) -> bool:
    classes, linked = _classes(), False
    for at in range(position - 1, floor - 1, -1):
        if (role := classes[ord(text[at])] >> 4) <= _CONSONANT:
            return linked and role == _CONSONANT
        linked |= role == _LINKER
    return False


@functools.cache
def _classes() -> memoryview:
    return unicode.grapheme_classes().data
