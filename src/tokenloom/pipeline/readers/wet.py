"""WET, the web archives in which Common Crawl publishes the text of its pages.

warcio 1.8 and FastWARC 2.1 cannot stand in: both take a file that is cut short for a whole one.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from tokenloom.errors import InputError
from tokenloom.io.text import decode_piece, decode_utf8
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.readers.formats import Format
from tokenloom.pipeline.readers.reading import Reading
from tokenloom.pipeline.readers.records import Row, read_rows
from tokenloom.pipeline.readers.streams import BLOCK, undecodable

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*+WARC/\d\.\d+\s*\n[\w-]+:")
_VERSION = re.compile(r"WARC/\d\.\d+")
_ABOUT_PAGES = ("request", "metadata", "revisit")
_EXTRACT = (
    "Use the crawl's WET files, or extract each page's text with a library such as trafilatura "
    "or resiliparse and write it as JSON Lines"
)


def recognise(reading: Reading) -> bool:
    # Whoever names the marker between documents wants the file as text.
    return reading.options.split_on is None and bool(_OPENING.match(reading.head))


def read(reading: Reading) -> Iterator[Batch]:
    return read_rows(reading, _pages(reading))


def _pages(reading: Reading) -> Iterator[Row]:
    for line, headers, content in _records(reading):
        kind = headers.get("warc-type", "").lower()
        if kind == "conversion":
            try:
                yield line, _fields(headers, decode_piece(content)), content
            except UnicodeDecodeError as error:
                reading.reject(line, content, undecodable(error), "Write the page in UTF-8")
        elif kind == "metadata" and "json" in headers.get("content-type", ""):
            reading.reject(line, b"", "a WAT record, which only describes a page", _EXTRACT)
        elif kind in _ABOUT_PAGES:
            reading.pass_over(line, b"", f"a web archive's {kind} record")
        elif kind != "warcinfo":
            reason = f"a web archive's {kind!r:.40} record, which is not extracted text"
            reading.reject(line, b"", reason, _EXTRACT)


def _fields(headers: dict[str, str], text: str) -> dict[str, str | None]:
    languages = headers.get("warc-identified-content-language")
    url = headers.get("warc-target-uri")
    return {
        "text": text,
        "id": headers.get("warc-record-id"),
        # The first edition of the standard put it in angle brackets.
        "url": url and url.removeprefix("<").removesuffix(">"),
        "date": headers.get("warc-date"),
        "lang": _tag(languages.partition(",")[0]) if languages else None,
        "language": languages,
    }


@lru_cache(maxsize=1024)
def _tag(code: str) -> str:
    """The short form that other corpora use, such as en for eng."""
    import langcodes

    try:
        return langcodes.standardize_tag(code)
    except ValueError:
        return code


def _records(reading: Reading) -> Iterator[tuple[int, dict[str, str], bytes]]:
    """Each record's first line, its headers by their names in lower case, and its content."""
    stream, start = reading.stream, 0
    # Blank lines follow a record, and so prove that its length was right.
    is_apart = True
    while first := stream.readline(BLOCK):
        reading.lines += 1
        if not (version := decode_utf8(first, "replace").strip(" \t\r\n\x1a")):
            is_apart = True
            continue
        if not (is_apart and _VERSION.fullmatch(version)):
            raise _damaged(reading, start or reading.lines, "does not end where its length says")
        start, is_apart = reading.lines, False
        headers = _headers(reading, start)
        if not re.fullmatch("[0-9]{1,18}", length := headers.get("content-length", "")):
            raise _damaged(reading, start, "has no Content-Length")
        reading.check_size(start, int(length))
        if len(content := stream.read(int(length))) < int(length):
            raise _damaged(reading, start, "is cut short")
        reading.lines += content.count(b"\n")
        yield start, headers, content


def _headers(reading: Reading, start: int) -> dict[str, str]:
    headers: dict[str, str] = {}
    name, room = "", BLOCK
    while (data := reading.stream.readline(room)).endswith(b"\n"):
        reading.lines += 1
        room -= len(data)
        if not (line := decode_utf8(data, "replace")).strip():
            return headers
        if name and line[0] in " \t":
            headers[name] = f"{headers[name]} {line.strip()}".lstrip()
            continue
        name, _, value = line.partition(":")
        # A record that was cut here would otherwise take the next one's headers for its own.
        if (name := name.strip().lower()) in headers and name in ("warc-type", "content-length"):
            break
        headers[name] = value.strip()
    raise _damaged(reading, start, f"has headers that are cut short, or over {BLOCK >> 10} KiB")


def _damaged(reading: Reading, line: int, fault: str) -> InputError:
    remedy = "Download or copy the file again, and leave its line ends and encoding as they are"
    return reading.error(line, f"this record of a web archive {fault}", remedy)


FORMATS = (
    Format(name="wet", read=read, suffixes=("wet",), options=("text_field",), recognise=recognise),
)
