"""How vocabularies write bytes: in GPT-2's byte-level alphabet, or as byte-fallback tokens."""

import codecs

BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
# The bytes that valid UTF-8 can hold.
TEXT_BYTES = (*range(0xC0), *range(0xC2, 0xF5))

_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_SPARE = iter(range(0x100, 0x200))
ALPHABET = "".join(chr(byte if byte in _PRINTABLE else next(_SPARE)) for byte in range(256))

# Characters that stand for no byte map outside Latin-1, so that encoding them fails.
_TO_LATIN1 = dict.fromkeys(range(256), 0xFFFF) | {ord(c): b for b, c in enumerate(ALPHABET)}


def to_byte_level(data: bytes) -> str:
    return codecs.charmap_decode(data, "strict", ALPHABET)[0]


def from_byte_level(token: str) -> bytes | None:
    """The bytes of `token`, or None if it holds a character outside the alphabet."""
    try:
        return token.translate(_TO_LATIN1).encode("latin-1")
    except UnicodeEncodeError:
        return None
