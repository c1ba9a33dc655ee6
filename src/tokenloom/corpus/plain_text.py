"""Documents from plain text that holds one to a line, a paragraph or a marker."""

import io
import re
from collections.abc import Iterable, Iterator

from tokenloom.corpus.json_lines import Reject
from tokenloom.corpus.streams import BLOCK, ENCODING_REMEDY, blocks_of, decode, undecodable

# Documents not yet decoded, each with the line on which it starts.
_Pieces = list[tuple[int, bytes]]


def read_lines(stream: io.BufferedReader, reject: Reject) -> Iterator[list[str]]:
    done = 0
    while lines := b"".join(stream.readlines(BLOCK)).splitlines():
        yield _decoded(enumerate(lines, done + 1), reject)
        done += len(lines)


def read_paragraphs(stream: io.BufferedReader, reject: Reject) -> Iterator[list[str]]:
    done = 0
    paragraph: list[bytes] = []

    def finish(last_line: int) -> tuple[int, bytes]:
        piece = last_line - len(paragraph) + 1, b"".join(paragraph).rstrip(b"\r\n")
        paragraph.clear()
        return piece

    while lines := b"".join(stream.readlines(BLOCK)).splitlines(keepends=True):
        pieces: _Pieces = []
        for line in lines:
            if not line.isspace():
                paragraph.append(line)
            elif paragraph:
                pieces.append(finish(done))
            done += 1
        yield _decoded(pieces, reject)
    yield _decoded([finish(done)], reject)


def read_between(stream: io.BufferedReader, marker: str, reject: Reject) -> Iterator[list[str]]:
    spelling = marker.encode("utf-8", "surrogatepass")
    search = re.compile(rb"\r?\n".join(map(re.escape, spelling.split(b"\n")))).search
    held = bytearray()
    line = 1
    for block in blocks_of(stream):
        # Only the end of what is held can start a marker, so no text is searched twice.
        start, resume = 0, max(0, len(held) - 2 * len(spelling))
        held += block
        pieces: _Pieces = []
        while found := search(held, max(start, resume)):
            pieces.append((line, bytes(held[start : found.start()])))
            line += held.count(b"\n", start, found.end())
            start = found.end()
        del held[:start]
        yield _decoded(pieces, reject)
    yield _decoded([(line, bytes(held))], reject)


def _decoded(pieces: Iterable[tuple[int, bytes]], reject: Reject) -> list[str]:
    texts = []
    for line, data in pieces:
        if data and not data.isspace():
            try:
                texts.append(decode(data))
            except UnicodeDecodeError as error:
                line += data.count(b"\n", 0, error.start)
                reject(line, data, undecodable(error), ENCODING_REMEDY)
    return texts
