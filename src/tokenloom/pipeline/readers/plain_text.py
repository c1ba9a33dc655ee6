"""Plain text: a document to a file, a line or a paragraph, or between markers."""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, compress, count
from typing import Any

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.io.text import decode_piece, without_surrogates
from tokenloom.pipeline.documents import Batch, utf8_size
from tokenloom.pipeline.readers.compression import open_utf8
from tokenloom.pipeline.readers.formats import Format
from tokenloom.pipeline.readers.reading import SKIP_REMEDY, Reading, Span
from tokenloom.pipeline.readers.spans import line_spans
from tokenloom.pipeline.readers.streams import (
    ENCODING_REMEDY,
    UndecodableError,
    blocks_of,
    decode_blocks,
    stored_blocks,
    undecodable,
)
from tokenloom.pipeline.step import spooled

# A file that is one document, and longer than this, is streamed.
WHOLE_FILE_BYTES = 4 << 20
# Documents not yet decoded, each with the line on which it starts.
_Pieces = list[tuple[int, bytes]]


def read(reading: Reading) -> Iterator[Batch]:
    options = reading.options
    if reading.label is not None:
        reading.leave_out(
            f"plain text, which has no field {reading.label!r}",
            "Convert it to JSON Lines with that field; mix with by='source' (--by source)",
        )
    if options.split_on is not None:
        batches = _read_between(reading, options.split_on)
    else:
        ways = {"file": _read_whole, "line": _read_lines, "paragraph": _read_paragraphs}
        batches = ways[options.split](reading)
    for batch in batches:
        yield replace(batch, fields=[{} for _ in batch.texts]) if reading.with_fields else batch


def cut(reading: Reading, size: int) -> list[Span]:
    return (
        line_spans(reading, size) if reading.options.split == "line" and not reading.label else []
    )


def _read_whole(reading: Reading) -> Iterator[Batch]:
    source, options, stream = reading.source, reading.options, reading.stream
    start = stream.read(WHOLE_FILE_BYTES)
    try:
        if not stream.peek():
            is_ready = reading.utf8 and _kernel.is_utf8(start)
            text: Any = start if is_ready else "".join(decode_blocks(source, [start]))
            yield Batch([text], reading.origins([None]))
            return
        blocks = chain(blocks_of(io.BytesIO(start)), blocks_of(stream))
        chunks: Iterator[str] = map(_valid, decode_blocks(source, blocks))
        # Read ahead, because a document cannot be skipped once its start has been handed on.
        if options.skip_bad and source.depth:
            chunks = spooled(chunks)
        elif options.skip_bad and source.can_reopen:
            with closing(stored_blocks(source)) as stored:
                again = open_utf8(source, stored, options.encoding)
                deque(decode_blocks(source, blocks_of(again)), maxlen=0)
    except UndecodableError as error:
        if not options.skip_bad:
            raise InputError(f"{str(error).removesuffix('.')}, or {SKIP_REMEDY}.") from error
        reading.leave_out(error.reason, ENCODING_REMEDY)
    yield Batch([""], reading.origins([None]), chunks=chunks)


def _valid(chunk: str) -> str:
    try:
        utf8_size(chunk)
    except UnicodeEncodeError:
        return without_surrogates(chunk)
    return chunk


def _read_lines(reading: Reading) -> Iterator[Batch]:
    for block in reading.line_blocks():
        lines, numbers = block.splitlines(), count(reading.lines + 1)
        if _kernel.is_utf8(block):
            # No line can be bad, so none needs a turn of its own in Python.
            has_text = list(map(bytes.strip, lines))
            kept = compress(lines, has_text)
            texts: list[Any] = list(kept if reading.utf8 else map(bytes.decode, kept))
            yield Batch(texts, reading.origins(compress(numbers, has_text)))
        else:
            yield _decoded(zip(numbers, lines, strict=False), reading)
        reading.lines += len(lines)


def _read_paragraphs(reading: Reading) -> Iterator[Batch]:
    paragraph = bytearray()
    start = 1

    def finish() -> tuple[int, bytes]:
        piece = start, bytes(paragraph).rstrip(b"\r\n")
        paragraph.clear()
        return piece

    for block in reading.line_blocks():
        pieces: _Pieces = []
        for line in block.splitlines(keepends=True):
            reading.lines += 1
            if not line.isspace():
                start = start if paragraph else reading.lines
                paragraph += line
            elif paragraph:
                pieces.append(finish())
        reading.check_size(start, len(paragraph))
        yield _decoded(pieces, reading)
    yield _decoded([finish()], reading)


def _read_between(reading: Reading, marker: str) -> Iterator[Batch]:
    spelling = marker.encode()
    search = re.compile(rb"\r?\n".join(map(re.escape, spelling.split(b"\n")))).search
    held = bytearray()
    line = 1
    for block in blocks_of(reading.stream):
        # Only the end of what is held can start a marker, so no text is searched twice.
        start, resume = 0, max(0, len(held) - 2 * len(spelling))
        held += block
        pieces: _Pieces = []
        while found := search(held, max(start, resume)):
            pieces.append((line, bytes(held[start : found.start()])))
            line += held.count(b"\n", start, found.end())
            start = found.end()
        del held[:start]
        reading.check_size(line, len(held))
        yield _decoded(pieces, reading)
    yield _decoded([(line, bytes(held))], reading)


def _decoded(pieces: Iterable[tuple[int, bytes]], reading: Reading) -> Batch:
    texts: list[Any] = []
    lines = []
    is_ready = _kernel.is_utf8 if reading.utf8 else None
    for line, data in pieces:
        if data and not data.isspace():
            try:
                texts.append(data if is_ready and is_ready(data) else decode_piece(data))
                lines.append(line)
            except UnicodeDecodeError as error:
                line += data.count(b"\n", 0, error.start)
                reading.reject(line, data, undecodable(error), ENCODING_REMEDY)
    return Batch(texts, reading.origins(lines))


FORMATS = (Format(name="text", read=read, options=("split", "split_on", "encoding"), cut=cut),)
