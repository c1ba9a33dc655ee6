"""From a source's stored bytes to a stream of UTF-8: decompression and transcoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any

from tokenloom.corpus.batches import without_surrogates
from tokenloom.corpus.sources import STANDARD_INPUT, Source, cannot_read
from tokenloom.errors import InputError

BLOCK = 1 << 18
COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
ENCODING_REMEDY = (
    "Name the file's encoding with encoding= (--encoding), such as cp1252 or utf-16-le"
)

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<xz>\xfd7zXZ\x00)"
)
_LONGEST_MAGIC = 10
# UTF-32's marks come first, because one of them starts with one of UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


class UndecodableError(InputError):
    """Bytes that are no text in the encoding that they were read in."""

    def __init__(self, source: Source, line: int, error: UnicodeError) -> None:
        self.reason = undecodable(error)
        super().__init__(f"{source.name}, line {line}: {self.reason}. {ENCODING_REMEDY}.")

    def __reduce__(self) -> tuple[type[InputError], tuple[object, ...]]:
        return InputError, self.args


def undecodable(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return str(error)
    encoding = "in this code page" if error.encoding == "charmap" else error.encoding.upper()
    return f"byte 0x{error.object[error.start]:02X} is not valid {encoding}"


def decode(data: bytes) -> str:
    """Strict UTF-8, except that surrogates pass, to become U+FFFD when they are batched."""
    return data.decode("utf-8", "surrogatepass")


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # Filling the whole buffer lets `peek` see as much of a pipe as of a file.
        filled = 0
        while filled < len(buffer):
            if not self._rest:
                if (block := next(self._blocks, None)) is None:
                    break
                self._rest = memoryview(block)
            count = min(len(self._rest), len(buffer) - filled)
            buffer[filled : filled + count] = self._rest[:count]
            self._rest = self._rest[count:]
            filled += count
        return filled


def as_stream(blocks: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_BlockReader(blocks), BLOCK)


def blocks_of(stream: io.BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK), b"")


def stored_blocks(source: Source) -> Generator[bytes]:
    standard = source.path == STANDARD_INPUT
    try:
        with open(0 if standard else source.path, "rb", closefd=not standard) as file:
            # Stopping at a short block spares someone at a terminal a second Ctrl-D.
            while len(block := file.read(BLOCK)) == BLOCK:
                yield block
            yield block
    except OSError as error:
        raise cannot_read(source.name, error) from error


def open_utf8(source: Source, stored: Iterable[bytes], encoding: str | None) -> io.BufferedReader:
    """The source's text, without a byte-order mark. Text stored as UTF-8 is not yet validated."""
    stream = as_stream(stored)
    head = stream.peek()
    if magic := _MAGIC.match(head):
        stream = as_stream(_decompress(source, stream, str(magic.lastgroup)))
        head = stream.peek()
    elif len(head) < _LONGEST_MAGIC and source.name.lower().endswith(COMPRESSED_SUFFIXES):
        raise _damaged(source, "compressed")
    for mark, marked in _MARKS:
        if head.startswith(mark):
            stream.read(len(mark))
            encoding = marked
            break
    if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        return stream
    wide = codecs.lookup(encoding).name.startswith("utf-")
    chunks = decode_blocks(source, blocks_of(stream), encoding, surrogates=wide)
    return as_stream(chunk.encode() for chunk in chunks)


def decode_blocks(
    source: Source, blocks: Iterable[bytes], encoding: str = "utf-8", *, surrogates: bool = True
) -> Iterator[str]:
    """Decode blocks that may end inside a character, turning lone surrogates into U+FFFD."""
    # Strict UTF-8 holds no surrogates, so no text is searched for them until one has turned up.
    clean = encoding == "utf-8"
    errors = "surrogatepass" if surrogates else "strict"
    decoder = codecs.getincrementaldecoder(encoding)("strict" if clean else errors)
    line = 1
    try:
        for block in blocks:
            try:
                chunk = decoder.decode(block)
            except UnicodeDecodeError:
                if not clean:
                    raise
                clean, decoder.errors = False, errors
                chunk = decoder.decode(block)
            line += chunk.count("\n")
            yield chunk if clean else _scrubbed(chunk)
        yield _scrubbed(decoder.decode(b"", final=True))
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise UndecodableError(source, line, error) from error


def _scrubbed(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        return without_surrogates(text)
    return text


def _decompress(source: Source, stream: io.BufferedReader, codec: str) -> Iterator[bytes]:
    try:
        if codec == "gzip":
            yield from blocks_of(gzip.GzipFile(fileobj=stream))
        elif codec == "zstd":
            import pyarrow

            with pyarrow.CompressedInputStream(stream, "zstd") as unpacked:
                yield from blocks_of(unpacked)
        else:
            start = bz2.BZ2Decompressor if codec == "bzip2" else lzma.LZMADecompressor
            yield from _decompress_members(blocks_of(stream), start)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise _damaged(source, codec) from error


def _decompress_members(
    blocks: Iterable[bytes], start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
) -> Iterator[bytes]:
    # bz2.open and lzma.open take a damaged later member for the end of the file, and say nothing.
    member = None
    for data in blocks:
        while data or (member and not member.needs_input):
            if member is None:
                if not (data := data.lstrip(b"\0")):
                    break
                member = start()
            yield member.decompress(data, BLOCK)
            data, member = (member.unused_data, None) if member.eof else (b"", member)
    if member:
        raise EOFError


def _damaged(source: Source, codec: str) -> InputError:
    return InputError(
        f"{source.name}: the {codec} data is cut short or damaged. Download or copy it again."
    )
