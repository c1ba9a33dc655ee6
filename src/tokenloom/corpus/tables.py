"""Documents from CSV and TSV. Every cell is text: "NA" and "007" stay as they are."""

import csv
import io
import logging
from collections.abc import Iterator
from itertools import chain, islice

from tokenloom.corpus.batches import Documents
from tokenloom.corpus.fields import (
    BadRecordError,
    Record,
    find_fields,
    plain_name,
    record_of,
    text_names,
)
from tokenloom.corpus.reading import Reading
from tokenloom.corpus.streams import BLOCK, ENCODING_REMEDY, decode, undecodable
from tokenloom.corpus.table_headers import Header, find_header, is_blank, is_spaced, rows_of

_HEAD_LINES = 200
# Short lines cost far more time and memory than their bytes tell.
_MOST_ROW_LINES = 4_000_000
_QUOTING_REMEDY = "If its quotes are part of the text, pass quoting='none' (--quoting none)"
_RAGGED_REMEDY = (
    "Put quotes around cells that hold the delimiter or a line break; name another delimiter with "
    "delimiter= (--delimiter) or header with header_line= (--header-line)"
)


def read_records(stream: io.BufferedReader, reading: Reading, usual: str) -> Iterator[Documents]:
    # The limit is the whole process's, and 128 KB unless it is raised. `check_size` stands in.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    lines = _lines(stream, reading)
    head = _head(lines, reading.options.header_line or 0)
    if not any(map(bytes.strip, head)):
        return
    try:
        texts = [line.decode(errors="replace") for line in head]
        header = find_header(texts, usual, reading.options)
        table = _Table(header, reading)
    except BadRecordError as error:
        reason, remedy = error.args
        if any("\ufffd" in text for text in texts[:5]):
            remedy = f"{ENCODING_REMEDY}. {remedy}"
        reading.leave_out(reason, remedy)
        return
    yield from table.documents(chain(head, lines), spaced=is_spaced(header, texts, reading.options))


def has_header(head: bytes, reading: Reading, usual: str) -> bool:
    lines = [line.decode(errors="replace") for line in head.splitlines(True)[:_HEAD_LINES]]
    try:
        return bool(lines) and len(find_header(lines, usual, reading.options).names) > 1
    except BadRecordError:
        return False


def _lines(stream: io.BufferedReader, reading: Reading) -> Iterator[bytes]:
    for block in reading.line_blocks(stream):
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


class _Table:
    def __init__(self, header: Header, reading: Reading) -> None:
        self._header, self._reading = header, reading
        self._names = [name.strip().strip('"') for name in header.names]
        self._plain_names = list(map(plain_name, self._names))
        self._fields = find_fields(self._names, text_names(reading.options), reading.label)
        self._text_column = self._names.index(self._fields.text)
        self._first_width = self._last_width = 0
        self._warned = False
        self._quote_kinds: set[bool] = set()
        # The lines of the row being read, the number of the first, and whether all were decoded.
        self._row: list[bytes] = []
        self._line = header.lines + 1
        self._undecodable: UnicodeDecodeError | None = None

    def documents(self, lines: Iterator[bytes], *, spaced: bool) -> Iterator[Documents]:
        reading, header = self._reading, self._header
        data = self._decoded(islice(lines, header.lines, None))
        rows = rows_of(
            data, header.delimiter, reading.options, strict=True, skipinitialspace=spaced
        )
        records: list[Record] = []
        numbers: list[int] = []
        held = 0
        while (row := self._next_row(rows)) is not None:
            try:
                if (record := self._record(row)) is not None:
                    records.append(record)
                    numbers.append(self._line)
                    held += sum(map(len, self._row))
            except BadRecordError as error:
                reading.reject(self._line, b"".join(self._row), *error.args)
            if held >= BLOCK:
                yield reading.documents(records, numbers)
                records, numbers, held = [], [], 0
        yield reading.documents(records, numbers)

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
                yield decode(line)
            except UnicodeDecodeError as error:
                self._undecodable = error
                yield line.decode(errors="replace")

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

    def _record(self, row: list[str]) -> Record | None:
        width = len(self._names)
        if self._undecodable:
            raise BadRecordError(undecodable(self._undecodable), ENCODING_REMEDY)
        # In a single column, only quotes tell an empty text from a blank line.
        if is_blank(row) and not (width == 1 == len(row) and self._row[0].startswith(b'"')):
            return None
        if self._header.delimiter == "\t" and self._reading.options.quoting is None:
            self._check_quotes()
        self._first_width = self._first_width or len(row)
        # Some programs end every row with a delimiter, and some leave off its empty last cells.
        padded = len(row) == self._first_width and is_blank(row[width:])
        if (len(row) > width and not padded) or len(row) < min(
            width, max(2, self._text_column + 1)
        ):
            reason = f"{len(row)} cell{'s' * (len(row) > 1)} where the header has {width}"
            raise BadRecordError(reason, _RAGGED_REMEDY)
        self._warn_of_broken_row(len(row))
        if width > 1 and self._repeats_header(row):
            return None
        values = dict(zip(self._names, row, strict=False))
        return record_of(values, self._fields, chat=self._reading.options.chat)

    def _warn_of_broken_row(self, cells: int) -> None:
        """Rows may leave off their last cells, so the halves of one row would pass for two."""
        width, before, self._last_width = len(self._names), self._last_width, cells
        if max(before, cells) < width == before + cells - 1 and not self._warned:
            self._warned = True
            logging.getLogger("tokenloom").warning(
                f"{self._reading.source.name}, line {self._line}: this row and the one before are "
                "both short, and are read as two documents. If they are one row, put quotes "
                "around the cell that holds the line break."
            )

    def _repeats_header(self, row: list[str]) -> bool:
        """As it does where files were joined."""
        return (
            self._reading.options.header_line != 0
            and len(row[self._text_column]) <= len(self._header.names[self._text_column]) + 3
            and [plain_name(cell).strip('"') for cell in row] == self._plain_names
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
