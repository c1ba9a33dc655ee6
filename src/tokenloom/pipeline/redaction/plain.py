"""Look-alikes read as the ASCII that they stand for, one character for one."""

import functools
import unicodedata

_SPACES = "\u00a0\u2002\u2003\u2007\u2008\u2009\u200a\u202f\u3000"
# Japanese input methods give the long-vowel mark for the hyphen key.
_HYPHENS = "\u2010\u2011\u2012\u2013\u2212\ufe63\u30fc"


@functools.cache
def plain_table() -> list[int]:
    """What each code point below U+10000 is read as."""
    table = list(range(0x10000))
    table[0xFF01:0xFF5F] = range(0x21, 0x7F)
    for character in filter(str.isdecimal, map(chr, range(0x10000))):
        table[ord(character)] = ord("0") + unicodedata.decimal(character)
    for characters, meaning in ((_SPACES, " "), (_HYPHENS, "-")):
        for character in characters:
            table[ord(character)] = ord(meaning)
    return table


def plain(text: str) -> str:
    return text if text.isascii() else text.translate(plain_table())
