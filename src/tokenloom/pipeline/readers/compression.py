"""Compressed files, which are told by their first bytes and unpacked as they are read."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from tokenloom.io import signatures
from tokenloom.pipeline.readers.streams import BLOCK, as_stream, as_utf8, blocks_of, damaged
from tokenloom.pipeline.sources import Source

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
_MAGIC = re.compile(signatures.COMPRESSED)
_LONGEST_MAGIC = 10
# Public dumps are often packed with --long=31, which the default limit refuses.
_WINDOW = zstd.DecompressionParameter.window_log_max
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": partial(zstd.ZstdDecompressor, options={_WINDOW: _WINDOW.bounds()[1]}),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}


def is_compressed(head: bytes) -> bool:
    return _MAGIC.match(head) is not None


def open_utf8(source: Source, stored: Iterable[bytes], encoding: str | None) -> io.BufferedReader:
    return as_utf8(source, decompressed(source, stored), encoding)


def decompressed(source: Source, stored: Iterable[bytes]) -> io.BufferedReader:
    stream = as_stream(stored)
    head = stream.peek()
    if magic := _MAGIC.match(head):
        return as_stream(_decompress(source, stream, str(magic.lastgroup)))
    if len(head) < _LONGEST_MAGIC and source.name.lower().endswith(COMPRESSED_SUFFIXES):
        raise damaged(source, "compressed")
    return stream


def _decompress(source: Source, stream: io.BufferedReader, codec: str) -> Iterator[bytes]:
    try:
        if codec == "gzip":
            yield from blocks_of(gzip.GzipFile(fileobj=stream))
        else:
            yield from _decompress_members(blocks_of(stream), _DECOMPRESSORS[codec])
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise damaged(source, codec) from error


def _decompress_members(blocks: Iterable[bytes], start: Callable[[], Any]) -> Iterator[bytes]:
    # bz2.open and lzma.open, and so fsspec and xopen, take a damaged later member for the end of
    # the file, and say nothing.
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
