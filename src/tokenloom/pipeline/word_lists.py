"""Files with one entry to a line: glossaries, and words with their counts."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from decimal import Decimal
from itertools import chain, islice

from tokenloom.errors import InputError
from tokenloom.io.text import decode_utf8
from tokenloom.pipeline.listing import Listing
from tokenloom.pipeline.log import Skip, Skips
from tokenloom.pipeline.readers import compression, streams
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.reading import Reading
from tokenloom.pipeline.sources import Source

# DOS tools end a file with this.
_CTRL_Z = "\x1a"
# pandas writes 5.0, and R 1e+05. "1.000" is left out, since it could be one or a thousand.
_COUNT = r"(?P<count>[0-9]{1,18}(?:\.0)?|[1-9](?:\.[0-9]{1,17})?[eE]\+(?:0?[0-9]|1[0-7]))"
# Only beside a tab can a word start with a space, as most words of a byte-level model do.
_COUNT_FIRST = re.compile(rf" *{_COUNT}(?: *\t| ++)(?P<word>[^\t]*+)\s*")
_COUNT_LAST = re.compile(rf"(?:(?P<word>[^\t]*)\t *| *(?P<bare>[^\t ]+) +){_COUNT}\s*")
_HEADING = r"(?:counts?|freq|frequency|n)"
_HEADER = re.compile(rf"\s*(?:{_HEADING}\s+[^\W\d]+|[^\W\d]+\s+{_HEADING})\s*", re.IGNORECASE)
_WORD_HEADING = r"(?:word|token|term)s?"
_QUOTED_PAIR = re.compile(r'"(?:[^"]|"")*+"\t"(?:[^"]|"")*+"')
_log = logging.getLogger("tokenloom")

_Lines = Iterable[tuple[int, str]]


def read_terms(name: str) -> list[str]:
    """The lines of a file without the white space around them, each once."""
    terms = [
        line.strip()
        for source in _sources([name])
        for _, line in _lines(source, None, "Save the file as UTF-8")
    ]
    if not terms:
        raise InputError(f"{name} holds no terms. Write one on each line.")
    return list(dict.fromkeys(terms))


def read_word_counts(names: Iterable[str], encoding: str | None) -> Counter[str]:
    """The counts of all files, added up."""
    encoding = Options(encoding=encoding).encoding
    counts: Counter[str] = Counter()
    for source in _sources(names):
        lines = _lines(source, encoding, streams.ENCODING_REMEDY)
        first = list(islice(lines, 1))
        pairs = _table_pairs(source, first[0][1], lines) if first else None
        for word, count in pairs or _pairs(source, chain(first, lines)):
            counts[word.rstrip() or word] += round(Decimal(count))
    return counts


def _table_pairs(source: Source, header: str, lines: _Lines) -> Iterator[tuple[str, str]] | None:
    """Words and counts, if `header` names their columns as a spreadsheet's export does."""
    for delimiter in "\t,;":
        # Beside a tab, a quote is part of the word unless the header has quotes too.
        quoted = delimiter != "\t" or '"' in header
        names = _cells(header, delimiter, quoted)
        words, counts = (
            [n for n, name in enumerate(names) if re.fullmatch(heading, name.strip(), re.I)]
            for heading in (_WORD_HEADING, _HEADING)
        )
        if len(words) == len(counts) == 1:
            break
    else:
        return None

    def pairs(word: int, count: int) -> Iterator[tuple[str, str]]:
        for number, line in lines:
            cells = _cells(line, delimiter, quoted, spaced=names[1].startswith(" "))
            fits = max(word, count) < len(cells) and not "".join(cells[len(names) :]).strip()
            if fits and re.fullmatch(_COUNT, cells[count].strip()):
                yield cells[word], cells[count]
            elif line.strip(delimiter):
                raise _bad_row_error(source, number, line, [])

    return pairs(words[0], counts[0])


def _cells(line: str, delimiter: str, quoted: bool, *, spaced: bool = False) -> list[str]:
    if not quoted:
        return line.split(delimiter)
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, strict=True, skipinitialspace=spaced))
    return []


def _pairs(source: Source, lines: _Lines) -> Iterator[tuple[str, str]]:
    unquoted = (
        (number, "\t".join(_cells(line, "\t", bool(_QUOTED_PAIR.fullmatch(line)))))
        for number, line in lines
    )
    for found in _rows(source, unquoted):
        yield found["bare"] if found["word"] is None else found["word"], found["count"]


def _rows(source: Source, lines: _Lines) -> Iterator[re.Match[str]]:
    """The first line that can be read in only one order settles the order for its file."""
    orders = [_COUNT_FIRST, _COUNT_LAST]
    waiting: list[str] = []
    for place, (number, line) in enumerate(lines):
        if place == 0 and _HEADER.fullmatch(line):
            continue
        matches = [found for order in orders if (found := order.fullmatch(line))]
        if not matches:
            raise _bad_row_error(source, number, line, orders)
        if len(matches) > 1:
            waiting.append(line)
            continue
        orders = [matches[0].re]
        yield from filter(None, map(orders[0].fullmatch, waiting))
        waiting.clear()
        yield matches[0]
    if waiting:
        raise InputError(
            f"{source.name} has two numbers on every line, such as {waiting[0]!r:.60}, so either "
            "could be the count. Add a line whose word is not a number; its count may be 0."
        )


def _bad_row_error(
    source: Source, number: int, line: str, orders: list[re.Pattern[str]]
) -> InputError:
    expected = "a word and its count"
    if len(orders) == 1:
        order = "a count and then a word" if _COUNT_FIRST in orders else "a word and then a count"
        expected = f"{order}, as the lines before it are"
    return InputError(
        f"{source.name}, line {number}: {line!r:.60} is not {expected}. Give just those two, with "
        "a tab between them and the count in digits only."
    )


def _sources(names: Iterable[str]) -> Iterator[Source]:
    for source in Listing.of(names):
        if isinstance(source, Skip):
            _log.warning("Skipped %s: %s", source.place, source.reason)
        else:
            yield source


def _lines(source: Source, encoding: str | None, remedy: str) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    reading = Reading(source, Options(), Skips())
    with closing(streams.stored_blocks(source)) as stored:
        reading.stream = compression.open_utf8(source, stored, encoding)
        if b"\0" in reading.head[:4]:
            raise InputError(
                f"{source.name} is binary, UTF-32, or UTF-16 without a byte-order mark. {remedy}."
            )
        for block in map(bytes.splitlines, reading.line_blocks()):
            for number, data in enumerate(block, reading.lines + 1):
                try:
                    line = decode_utf8(data).strip(_CTRL_Z)
                except UnicodeDecodeError as error:
                    reason = streams.undecodable(error)
                    raise InputError(
                        f"{source.name}, line {number}: {reason}. {remedy}."
                    ) from error
                if line.strip():
                    yield number, line
            reading.lines += len(block)
