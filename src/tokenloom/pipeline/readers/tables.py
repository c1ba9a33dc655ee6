"""CSV and TSV. Every cell is text: "NA" and "007" stay as they are."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from tokenloom.errors import InputError
from tokenloom.io.text import decode_piece, decode_utf8
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.readers.fields import (
    TEXT_REMEDY,
    BadRecordError,
    find_fields,
    plain_name,
    text_names,
)
from tokenloom.pipeline.readers.formats import Format
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.reading import Reading
from tokenloom.pipeline.readers.records import Record, Row, read_rows, record_of
from tokenloom.pipeline.readers.streams import BLOCK, ENCODING_REMEDY, undecodable

_USUAL_DELIMITERS = {"csv": ",", "tsv": "\t"}
_DELIMITERS = ",\t;|"
_ROWS_SEARCHED = 30
_HEAD_LINES = 200
# Where only its content shows a file to be a table, so many lines may precede the header.
_MOST_TITLES = 3
_OPENING_BYTES = 1 << 14
# Excel's way to name the delimiter, in a line of its own.
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]*', re.IGNORECASE)
_HEADER_REMEDY = "give the header's line with header_line= (--header-line), or 0 if there is none"
# Short lines cost far more time and memory than their bytes tell.
_MOST_ROW_LINES = 4_000_000
_QUOTING_REMEDY = "If its quotes are part of the text, pass quoting='none' (--quoting none)"
_RAGGED_REMEDY = (
    "Put quotes around cells that hold the delimiter or a line break; name another delimiter with "
    "delimiter= (--delimiter) or header with header_line= (--header-line)"
)


@dataclass(frozen=True)
class _Header:
    names: list[str]
    delimiter: str
    # How many lines come before the first row of data.
    lines: int
    # How many lines come before its own first.
    start: int = 0


def read(reading: Reading) -> Iterator[Batch]:
    # The limit is the whole process's, and 128 KB unless it is raised. `check_size` stands in.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    lines = _lines(reading)
    head = _head(lines, reading.options.header_line or 0)
    if not any(map(bytes.strip, head)):
        return
    try:
        texts = [decode_utf8(line, "replace") for line in head]
        header = _find_header(
            texts, _USUAL_DELIMITERS.get(reading.expected or "", ","), reading.options
        )
        table = (_Table if reading.options.needs_text else _Cells)(header, reading)
    except BadRecordError as error:
        reason, remedy = error.args
        if any("\ufffd" in text for text in texts[:5]):
            remedy = f"{ENCODING_REMEDY}. {remedy}"
        reading.leave_out(reason, remedy)
    for number, text in enumerate(texts[: header.start], 1):
        if not (
            _is_blank(text.rstrip("\r\n").split(header.delimiter)) or _SEP_LINE.fullmatch(text)
        ):
            reading.pass_over(number, head[number - 1], "above the header")
    rows = table.rows(chain(head, lines), spaced=_is_spaced(header, texts, reading.options))
    yield from read_rows(reading, rows, table.record)


def recognise(reading: Reading) -> bool:
    """Whether a header names the text column, and the rows bear it out or the file's name does."""
    options, named = reading.options, reading.expected
    if options.describes_table and (named or not reading.source.in_folder):
        return True
    if not options.needs_text or (options.splits and not (named or options.text_field)):
        return False
    usual = _USUAL_DELIMITERS.get(named or "")
    lines, header = _shown_header(reading.head, usual, options)
    if header and not usual and len(header.names) == 1 and reading.source.in_folder:
        # Prose may have the column's name for a title, with a gap or a rule below it.
        return all(line.strip().strip("=-") for line in "".join(lines).rstrip().splitlines()[:2])
    if header and not usual and _is_spaced(header, lines, options):
        # Prose has a space after its commas too.
        if header.lines == 1 and options.text_field:
            raise InputError(
                f"{reading.source.name} could be prose, or a table with the column "
                f"{options.text_field!r}. Say which with format='csv' or 'text' (--format)."
            )
        return False
    return header is not None


def _lines(reading: Reading) -> Iterator[bytes]:
    for block in reading.line_blocks():
        lines = block.splitlines(keepends=True)
        reading.lines += len(lines)
        yield from lines


def _head(lines: Iterator[bytes], at_least: int) -> list[bytes]:
    head: list[bytes] = []
    size = 0
    for line in lines:
        head.append(line)
        size += len(line)
        if len(head) > at_least and (len(head) >= _HEAD_LINES or size > BLOCK):
            break
    return head


def _bare(name: str) -> str:
    return name.strip().strip('"')


def _shape(cell: str) -> tuple[bool, bool]:
    """Enough to tell the ids or labels of a first column from the rest of a sentence."""
    return " " in cell.strip(), any(map(str.isdigit, cell))


class _Table:
    def __init__(self, header: _Header, reading: Reading) -> None:
        self._header, self._reading = header, reading
        self._names = list(map(_bare, header.names))
        self._fields = find_fields(
            dict.fromkeys(self._names), reading.options, reading.label, columns=self._names
        )
        self._keys = _distinct(self._names)
        self._text_column = self._names.index(self._fields.text) if self._fields.text else 0
        self._first_width = 0
        self._last_row: list[str] = []
        self._quote_kinds: set[bool] = set()
        # The lines of the row being read, the number of the first, and whether all were decoded.
        self._row: list[bytes] = []
        self._line = header.lines + 1
        self._undecodable: UnicodeDecodeError | None = None

    def rows(self, lines: Iterator[bytes], *, spaced: bool) -> Iterator[Row]:
        reading, header = self._reading, self._header
        data = self._decoded(islice(lines, header.lines, None))
        rows = _rows_of(
            data, header.delimiter, reading.options, strict=True, skipinitialspace=spaced
        )
        while (row := self._next_row(rows)) is not None:
            source = b"".join(self._row)
            try:
                if self._is_document(row):
                    yield self._line, row, source
            except BadRecordError as error:
                reading.reject(self._line, source, *error.args)

    def record(self, row: list[str]) -> Record:
        values = dict(zip(self._names, row, strict=False))
        record = record_of(values, self._fields, self._reading)
        if self._reading.with_fields:
            # A row may leave off its empty last cells.
            record.fields = dict.fromkeys(self._keys, "") | dict(zip(self._keys, row, strict=False))
        return record

    def _decoded(self, lines: Iterator[bytes]) -> Iterator[str]:
        size = 0
        for line in lines:
            if not self._row:
                size = 0
            elif len(self._row) >= _MOST_ROW_LINES:
                reason = f"a quote is still open after {_MOST_ROW_LINES:,} lines"
                raise self._reading.error(self._line, reason, f"Close it. {_QUOTING_REMEDY}")
            size += len(line)
            self._reading.check_size(self._line, size)
            self._row.append(line)
            try:
                yield (
                    decode_piece(line) if len(self._row) > 1 else decode_utf8(line, "surrogatepass")
                )
            except UnicodeDecodeError as error:
                self._undecodable = error
                yield decode_utf8(line, "replace")

    def _next_row(self, rows: Iterator[list[str]]) -> list[str] | None:
        while True:
            self._line += len(self._row)
            self._row, self._undecodable = [], None
            try:
                return next(rows, None)
            except csv.Error as error:
                reason = "a quoted cell goes on after its closing quote"
                if "end of data" in str(error):
                    reason = "a quote is never closed"
                if len(self._row) > 1:
                    # Where the next row starts is anyone's guess, so nothing can be skipped.
                    remedy = f"Repair the row. {_QUOTING_REMEDY}"
                    raise self._reading.error(self._line, reason, remedy) from error
                self._reading.reject(self._line, self._row[0], reason, _QUOTING_REMEDY)

    def _is_document(self, row: list[str]) -> bool:
        width = len(self._names)
        if self._undecodable:
            raise BadRecordError(undecodable(self._undecodable), ENCODING_REMEDY)
        # In a single column, only quotes tell an empty text from a blank line.
        if _is_blank(row) and not (width == 1 == len(row) and self._row[0].startswith(b'"')):
            return False
        if self._header.delimiter == "\t" and self._reading.options.quoting is None:
            self._check_quotes()
        self._first_width = self._first_width or len(row)
        # Some programs end every row with a delimiter, and some leave off its empty last cells.
        padded = len(row) == self._first_width and _is_blank(row[width:])
        if (len(row) > width and not padded) or len(row) < min(
            width, max(2, self._text_column + 1)
        ):
            reason = f"{len(row)} cell{'s' * (len(row) > 1)} where the header has {width}"
            raise BadRecordError(reason, _RAGGED_REMEDY)
        if self._reading.options.quoting is None:
            self._check_line_break(row)
        if width > 1 and self._repeats_header(row):
            self._reading.pass_over(self._line, b"".join(self._row), "repeats the header")
            return False
        return True

    def _check_line_break(self, row: list[str]) -> None:
        """Rows may leave off their last cells, so the halves of one row would pass for two."""
        before, self._last_row = self._last_row, row
        width, ends_in_text = len(self._names), len(before) == self._text_column + 1
        if (
            ends_in_text
            and max(len(before), len(row)) < width == len(before) + len(row) - 1
            and _shape(before[0]) != _shape(row[0])
        ):
            raise BadRecordError(
                "this row and the one before are both short, and could be one with a line break",
                "Put quotes around a cell that holds one; pass quoting='csv' (--quoting csv) if "
                "they are two rows",
            )

    def _repeats_header(self, row: list[str]) -> bool:
        """As it does where files were joined."""
        return (
            self._reading.options.header_line != 0
            and len(row[self._text_column]) <= len(self._header.names[self._text_column]) + 3
            and list(map(_bare, row)) == self._names
        )

    def _check_quotes(self) -> None:
        """Half the world's TSV files quote as CSV does, and in the rest a quote is just text."""
        line = self._row[0]
        if b'"' in line:
            self._quote_kinds.add(line.startswith(b'"') or b'\t"' in line)
        if len(self._quote_kinds) == 2:
            raise self._reading.error(
                self._line,
                "some cells start with a quote, and others hold one without being quoted",
                f"{_QUOTING_REMEDY}; if they enclose cells, pass quoting='csv' (--quoting csv)",
            )


class _Cells(_Table):
    """A table that is wanted for all its cells, so that rows of any width will do."""

    def record(self, row: list[str]) -> Record:
        return Record("", fields={str(number): cell for number, cell in enumerate(row, 1)})

    def _is_document(self, row: list[str]) -> bool:
        if self._undecodable:
            raise BadRecordError(undecodable(self._undecodable), ENCODING_REMEDY)
        return not _is_blank(row)


def _rows_of(lines: Iterable[str], delimiter: str, options: Options, **dialect: Any) -> Any:
    quoting: Any = csv.QUOTE_NONE if options.quoting == "none" else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=delimiter, quoting=quoting, **dialect)


def _distinct(names: list[str]) -> list[str]:
    """A name that comes again gets a number, as in pandas: a, a.1, a.2."""
    keys, taken, repeats = dict[str, None](), set(names), Counter[str]()
    for key in names:
        name = key
        while key in keys or (key != name and key in taken):
            repeats[name] += 1
            key = f"{name}.{repeats[name]}"
        keys[key] = None
    return list(keys)


def _is_blank(row: list[str]) -> bool:
    return not any(cell.strip(" \t\x1a") for cell in row)


def _is_spaced(header: _Header, lines: list[str], options: Options) -> bool:
    """Whether a space follows each delimiter, as in "a, b", and so is no part of a cell."""
    if len(header.names) == 1 or not all(name.startswith(" ") for name in header.names[1:]):
        return False
    below = "".join(lines[header.lines :])
    if options.quoting != "none":
        # Many writers put no space before a quoted cell, so without one it tells nothing.
        below = re.sub('"[^"]*"', "", below)
    for line in re.split("[\r\n]", below):
        first, *rest = line.split(header.delimiter)
        if any(rest) or (first.strip() and not rest):
            return bool(rest) and all(cell[:1] in " " for cell in rest)
    return True


def _find_header(lines: list[str], usual: str, options: Options) -> _Header:
    """Among a file's first `lines`. `usual` is the delimiter that the file's name promises."""
    declared = _SEP_LINE.fullmatch(lines[0])
    start = 1 if declared else 0
    delimiters = options.delimiter or (declared and declared[1]) or usual + _DELIMITERS
    if options.header_line:
        start = options.header_line - 1
    tables = [list(_first_rows(lines, start, each, options)) for each in delimiters]
    # Of equals, max and min take the first, which has the usual delimiter.
    first = max((rows[0] for rows in tables if rows), key=_filled, default=None)
    if first is None:
        raise BadRecordError("no header", f"Check the file, or {_HEADER_REMEDY}")
    if not options.needs_text:
        return _Header([""], _evenest(tables), first.lines if options.header_line else start)
    if options.header_line == 0:
        return _numbered(tables, start, options)
    if options.header_line:
        tables = [rows[:1] for rows in tables]
    wanted = set(map(plain_name, text_names(options)))
    candidates = [
        (row, rows[:place])
        for rows in tables
        for place, row in enumerate(rows)
        if not wanted.isdisjoint(plain_name(name).strip('"') for name in row.names)
    ]
    if not candidates:
        widest = max((row for rows in tables for row in rows[:5]), key=_filled)
        present = ", ".join(f"{name!r:.40}" for name in widest.names[:8])
        raise BadRecordError(
            f"no column {text_names(options)[0]!r} (line {widest.lines} holds {present})",
            f"{TEXT_REMEDY}; name the delimiter with delimiter= (--delimiter); {_HEADER_REMEDY}",
        )
    header, above = min(candidates, key=lambda each: (each[0].lines, -_filled(each[0])))
    # A title has fewer cells than the header. Any other row above it may be data.
    if any(_filled(row) >= _filled(header) for row in above):
        raise BadRecordError(
            f"line {header.lines} could be the header, but the lines above it could be data",
            f"{TEXT_REMEDY}; {_HEADER_REMEDY}",
        )
    return header


def _evenest(tables: list[list[_Header]]) -> str:
    """The delimiter that cuts most rows into the same number of cells, or else the usual one."""

    def evenness(rows: list[_Header]) -> float:
        widths = Counter(len(row.names) for row in rows if len(row.names) > 1)
        return max(0.5, max(widths.values(), default=0) / len(rows))

    return max(filter(None, tables), key=evenness)[0].delimiter


def _shown_header(
    head: bytes, usual: str | None, options: Options
) -> tuple[list[str], _Header | None]:
    """The first lines of a file that need not be a table, and its header if it is one.

    Unless its name promises a `usual` delimiter, the rows must be as wide as the header.
    """
    opening = b"".join(head[:_OPENING_BYTES].split(b"\n", _MOST_TITLES + 1)[: _MOST_TITLES + 1])
    folded = decode_utf8(opening, "replace").casefold()
    # Most files are no tables, and this says so many times sooner than parsing them does.
    if not usual and not any(plain_name(name) in folded for name in text_names(options)):
        return [], None
    lines = [decode_utf8(line, "replace") for line in head.splitlines(True)[:_HEAD_LINES]]
    if not lines:
        return lines, None
    try:
        header = _find_header(lines, usual or ",", options)
    except BadRecordError:
        return lines, None
    if _filled(header) == 1:
        is_table = header.start == 0 and bool(usual or options.text_field)
    else:
        rows = list(_first_rows(lines, header.lines, header.delimiter, options))
        even = sum(len(row.names) == len(header.names) for row in rows)
        is_table = bool(usual) or (2 * even > len(rows) and _is_bare(header, rows))
    return lines, header if is_table else None


def _is_bare(header: _Header, rows: list[_Header]) -> bool:
    """Whether it starts a file as an export's does, and not as a table within prose or code."""
    # A row of Markdown has a bar at each end.
    closed = not header.names[-1].strip() and not header.names[0].strip()
    indented = header.names[0].startswith((" ", "\t"))
    return not (closed or indented) and (
        header.start == 0 or header.start <= _MOST_TITLES <= len(rows)
    )


def _numbered(tables: list[list[_Header]], start: int, options: Options) -> _Header:
    """For a file without a header. Only the user can say that it has an unusual delimiter."""
    first = next(rows[0] for rows in tables if rows)
    if len(first.names) == 1 and not options.text_field:
        return _Header([text_names(options)[0]], first.delimiter, start)
    names = [str(number) for number in range(1, len(first.names) + 1)]
    if options.text_field not in names:
        raise BadRecordError(
            f"without a header, its columns are called 1 to {len(names)}",
            f"{TEXT_REMEDY}; name the delimiter with delimiter= (--delimiter)",
        )
    return _Header(names, first.delimiter, start)


def _first_rows(
    lines: list[str], start: int, delimiter: str, options: Options
) -> Iterator[_Header]:
    rows = _rows_of(lines[start:], delimiter, options)
    with suppress(csv.Error):
        begin, found = start, 0
        while found < _ROWS_SEARCHED and (row := next(rows, None)) is not None:
            if not _is_blank(row):
                found += 1
                yield _Header(row, delimiter, start + rows.line_num, begin)
            begin = start + rows.line_num


def _filled(row: _Header) -> int:
    return sum(bool(name.strip()) for name in row.names)


_OPTIONS = ("text_field", "encoding", "chat", "delimiter", "quoting", "header_line")
FORMATS = (
    Format(
        name="csv",
        read=read,
        suffixes=("csv",),
        options=_OPTIONS,
        recognise=recognise,
        among_source=True,
    ),
    Format(
        name="tsv",
        read=read,
        suffixes=("tsv",),
        options=_OPTIONS,
        # A table under any other name is read as CSV, whatever its delimiter.
        recognise=lambda reading: reading.expected == "tsv" and recognise(reading),
        among_source=True,
    ),
)
