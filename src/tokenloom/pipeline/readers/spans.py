"""Cutting a large file into spans, and reading one."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import IO

from tokenloom.errors import InputError
from tokenloom.io.text import utf8_start
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.readers import streams
from tokenloom.pipeline.readers.compression import is_compressed
from tokenloom.pipeline.readers.files import FileDigest
from tokenloom.pipeline.readers.formats import formats
from tokenloom.pipeline.readers.reading import LeftOutError, Reading, Span
from tokenloom.pipeline.readers.recognition import archive_kind, recognise
from tokenloom.pipeline.sources import Source


def spans_of(reading: Reading, section_bytes: int) -> list[Span]:
    """Empty where the file cannot be cut. What is wrong with a file is said when it is read."""
    source = reading.source
    if source.size is None or not source.seekable:
        return []
    with suppress(InputError, LeftOutError), closing(streams.stored_blocks(source)) as stored:
        if is_compressed(head := next(stored, b"")):
            return []
        reading.stream = streams.as_stream(chain([head], stored))
        if archive_kind(reading):
            return []
        found = recognise(reading)
        if found.cut and (found.binary or utf8_start(head, reading.options.encoding) is not None):
            return [replace(span, format=found.name) for span in found.cut(reading, section_bytes)]
    return []


def line_spans(reading: Reading, section_bytes: int) -> list[Span]:
    """For a format that has a document to a line. Of equal size, so that none is a sliver."""
    size = reading.source.size or 0
    count = -(-size // section_bytes)
    ends = (size * number // count for number in range(count + 1))
    return [Span(start, end) for start, end in pairwise(ends)]


def read_span(reading: Reading, span: Span, digest: FileDigest) -> Iterator[Batch]:
    source, found = reading.source, formats()[span.format]
    reading.span = span
    with streams.opened(source) as file:
        if not found.binary:
            reading.stream = streams.as_stream(_own_lines(file, source, span, digest))
            if not span.start:
                reading.stream = streams.as_utf8(source, reading.stream, None)
            yield from found.read(reading)
        else:
            # Its reader opens the file, and seeks in it.
            yield from found.read(reading)
            if not digest.hashes:
                digest.size = span.end - span.start
                return
            deque(digest.passing(_blocks(file, source, span.start, span.end)), maxlen=0)
    if digest.size != span.end - span.start:
        raise InputError(f"{source.name} shrank while it was read. Run the command again.")


def lines_before(source: Source, span: Span) -> int:
    """How many lines or rows the file's earlier spans hold."""
    if span.rows is not None:
        return span.rows.start
    return lines_in(source, replace(span, start=0, end=span.start)) if span.start else 0


def lines_in(source: Source, span: Span) -> int:
    if span.rows is not None:
        return len(span.rows)
    with streams.opened(source) as file:
        stream = streams.as_stream(_own_lines(file, source, span, FileDigest(hashes=False)))
        # Only in plain text does a bare CR end a line too.
        return sum(len(line.splitlines()) if span.format == "text" else 1 for line in stream)


def _own_lines(file: IO[bytes], source: Source, span: Span, digest: FileDigest) -> Iterator[bytes]:
    """The lines that start in the span, the last of them read on to its end."""
    last = b"".join(_blocks(file, source, span.start - 1, span.start)) if span.start else b"\n"
    started = last == b"\n"
    for block in digest.passing(_blocks(file, source, span.start, span.end)):
        last = block[-1:]
        if not started:
            _, found, block = block.partition(b"\n")
            started = bool(found)
        yield block
    if started and last != b"\n":
        for block in _blocks(file, source, span.end, source.size or 0):
            rest, found, _ = block.partition(b"\n")
            yield rest + found
            if found:
                return


def _blocks(file: IO[bytes], source: Source, start: int, end: int) -> Iterator[bytes]:
    with streams.read_errors(source):
        file.seek(start)
        while start < end and (block := file.read(min(streams.BLOCK, end - start))):
            start += len(block)
            yield block
