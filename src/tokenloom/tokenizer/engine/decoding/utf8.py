"""What becomes of bytes that are not UTF-8."""

import codecs
import re
from collections.abc import Callable

REPLACEMENT = "\ufffd"
ESCAPES = range(0xDC80, 0xDD00)
STRAY_BYTE = re.compile("([\udc80-\udcff])")
_REPLACE_ESCAPES = dict.fromkeys(ESCAPES, REPLACEMENT)

# From bytes, and whether they are the last, to text and the bytes of an unfinished character.
Reader = Callable[[bytes, bool], tuple[str, bytes]]


def replacing_sequences(data: bytes, final: bool) -> tuple[str, bytes]:
    """One U+FFFD for each broken character, as byte-level decoders give."""
    text, used = codecs.utf_8_decode(data, "replace", final)
    return text, data[used:]


def replacing_bytes(data: bytes, final: bool) -> tuple[str, bytes]:
    """One U+FFFD for each stray byte, as byte fallback gives."""
    text, rest = escaping(data, final)
    return text if text.isascii() else text.translate(_REPLACE_ESCAPES), rest


def escaping(data: bytes, final: bool) -> tuple[str, bytes]:
    """A surrogate for each stray byte, from which `unescape` restores it."""
    text, used = codecs.utf_8_decode(data, "surrogateescape", final)
    return text, data[used:]


def unescape(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
