"""Bytes to text, as a browser does it: a byte-order mark names the encoding, and is dropped."""

import codecs
from collections.abc import Iterable, Iterator

import webencodings


def decode(data: bytes, errors: str = "strict") -> str:
    """A whole file, which is UTF-8 unless its mark says UTF-16."""
    text: str = webencodings.decode(data, "utf-8", errors)[0]
    return text


def iter_decode(blocks: Iterable[bytes], encoding: str | None, errors: str) -> Iterator[str]:
    """A file in blocks. `encoding` is Python's name for that of a file without a mark."""
    yield from webencodings.iter_decode(blocks, _named(encoding), errors)[0]


def decode_utf8(data: bytes, errors: str = "strict") -> str:
    """What can only be UTF-8, such as a line of a file. Joined files have marks on later lines."""
    return data.removeprefix(codecs.BOM_UTF8).decode("utf-8", errors)


def decode_piece(data: bytes) -> str:
    """From within a UTF-8 text, where a mark is a character. Surrogates pass."""
    return data.decode("utf-8", "surrogatepass")


def iter_decode_pieces(blocks: Iterable[bytes]) -> Iterator[str]:
    """As `decode_piece`, for blocks that may end inside a character."""
    return codecs.iterdecode(blocks, "utf-8", "surrogatepass")


def without_surrogates(text: str) -> str:
    """Join each pair of surrogates into its character, and turn lone ones into U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def utf8_start(head: bytes, encoding: str | None = None) -> int | None:
    """Where the text starts, if a file that begins with `head` is UTF-8 and needs no decoding."""
    found = webencodings.decode(head[:3], _named(encoding), "ignore")[1]
    if found.name not in ("utf-8", "utf-8-sig"):
        return None
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


def _named(encoding: str | None) -> webencodings.Encoding:
    # Not by the library's own names, among which latin-1 and ascii both mean cp1252.
    codec = codecs.lookup(encoding or "utf-8")
    return webencodings.Encoding(codec.name, codec)
