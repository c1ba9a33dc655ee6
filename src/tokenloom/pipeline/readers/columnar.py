"""Parquet and Arrow. pyarrow is slow to load, so it is imported only once such a file turns up."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, repeat
from typing import Any

from msgspec import structs

from tokenloom.errors import InputError
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.readers.fields import BadRecordError, Fields, find_fields
from tokenloom.pipeline.readers.formats import Format
from tokenloom.pipeline.readers.reading import Reading, Span
from tokenloom.pipeline.readers.recognition import suffix_of
from tokenloom.pipeline.readers.records import Record, read_rows, record_of
from tokenloom.pipeline.readers.streams import BLOCK, damaged, opened

_SLICE_BYTES = 4 * BLOCK
# A column's stored size says little of its texts' where a dictionary holds each just once.
_MOST_ROWS = 1024
_JSON_TYPE = "arrow.json"
_ARROW_FILE, _ARROW_STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"


def is_parquet(reading: Reading) -> bool:
    # A text may start with these letters too, but holds no zeros.
    head = reading.head
    return head.startswith(b"PAR1") and (reading.expected == "parquet" or b"\0" in head)


def is_arrow(reading: Reading) -> bool:
    head, source = reading.head, reading.source
    # Many binary files start as a stream does, so that alone is not enough.
    likely = reading.expected == "arrow" or not (source.in_folder or suffix_of(source))
    return head.startswith(_ARROW_FILE) or (likely and head.startswith(_ARROW_STREAM))


def read_parquet(reading: Reading) -> Iterator[Batch]:
    import pyarrow.parquet

    with reading.seekable() as file, _explained(reading, "Parquet"):
        table = pyarrow.parquet.ParquetFile(
            file, buffer_size=_SLICE_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        fields = _fields(table.schema_arrow, reading)
        # pyarrow takes a dotted name too, and then reads just that member of a struct.
        columns = None if reading.with_fields else fields.names
        for group in reading.span.context if reading.span else range(table.num_row_groups):
            about = table.metadata.row_group(group)
            rows = _rows_at_once(about.num_rows, about.total_byte_size)
            batches = table.iter_batches(rows, [group], columns, use_threads=False)
            yield from _documents(batches, fields, reading)


def cut_parquet(reading: Reading, size: int) -> list[Span]:
    """Between row groups."""
    import pyarrow.parquet

    with opened(reading.source) as file, _explained(reading, "Parquet"):
        table = pyarrow.parquet.ParquetFile(file)
        _fields(table.schema_arrow, reading)
        groups = list(map(table.metadata.row_group, range(table.num_row_groups)))
        sizes = [
            sum(group.column(i).total_compressed_size for i in range(group.num_columns))
            for group in groups
        ]
    spans: list[Span] = []
    file_size = reading.source.size or 0
    first = start = end = rows_before = rows = 0
    for number, group in enumerate(groups, 1):
        rows += group.num_rows
        end = file_size if number == len(groups) else min(file_size, end + sizes[number - 1])
        if number == len(groups) or end - start + sizes[number] > size:
            spans.append(Span(start, end, range(first, number), range(rows_before, rows)))
            first, start, rows_before = number, end, rows
    return spans


def read_arrow(reading: Reading) -> Iterator[Batch]:
    import pyarrow.ipc

    if reading.head.startswith(_ARROW_FILE):
        with reading.seekable() as file, _explained(reading, "Arrow"):
            table = pyarrow.ipc.open_file(file)
            batches = map(table.get_batch, range(table.num_record_batches))
            yield from _documents(batches, _fields(table.schema, reading), reading)
        return
    with _explained(reading, "Arrow"):
        # Joined files hold one stream after another.
        while reading.head:
            table = pyarrow.ipc.open_stream(reading.stream)
            yield from _documents(table, _fields(table.schema, reading), reading)


@contextmanager
def _explained(reading: Reading, kind: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except InputError:
        raise
    # A damaged length asks for more memory than there is.
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, MemoryError) as error:
        raise damaged(reading.source, kind) from error


def _fields(schema: Any, reading: Reading) -> Fields:
    reading.unit = "row"
    options = reading.options
    try:
        return find_fields(_shape(schema), options, reading.label, columns=schema.names)
    except BadRecordError as error:
        # A repository may hold a table of numbers among its source files.
        asked_for = options.text_field or options.format or options.chat or options.mixed
        expected = reading.source.in_folder and not (asked_for or reading.label)
        reading.leave_out(*error.args, expected=expected)


def _shape(members: Any) -> dict[str, Any]:
    """A record with the keys of a schema or a struct, and no values."""
    import pyarrow

    return {m.name: _shape(m.type) if pyarrow.types.is_struct(m.type) else None for m in members}


def _rows_at_once(rows: int, size: int) -> int:
    return min(_MOST_ROWS, rows * _SLICE_BYTES // (size + 1) + 1)


def _documents(batches: Iterable[Any], fields: Fields, reading: Reading) -> Iterator[Batch]:
    import pyarrow

    needed = dict.fromkeys(fields.path(name)[0] for name in fields.names)

    options = reading.options

    def record(kind: Any, row: dict[str, Any]) -> Record:
        if kind is None:
            return record_of(row, fields, reading)
        try:
            written = _as_written(row, kind, chat=options.chat)
        except (ValueError, RecursionError) as error:
            reason = "a value of Arrow's JSON type is not valid JSON, or is nested too deeply"
            raise BadRecordError(reason, "Mend or flatten it") from error
        return structs.replace(record_of(written, fields, reading), fields=row)

    for batch in batches:
        if not reading.with_fields:
            batch = batch.select([batch.schema.names.index(name) for name in needed])
        # Arrow trusts the offsets in a file, and a damaged one would have it read any memory.
        batch.validate(full=True)
        step = _rows_at_once(batch.num_rows, batch.nbytes)
        kind = pyarrow.struct(batch.schema)
        rewrites = options.chat or (options.mixed and _JSON_TYPE in str(kind))
        make = partial(record, kind if rewrites else None)
        for start in range(0, batch.num_rows, step):
            rows = _as_python(batch.slice(start, step), reading)
            first, reading.lines = reading.lines + 1, reading.lines + len(rows)
            yield from read_rows(reading, zip(count(first), rows, repeat("")), make)


def _as_python(batch: Any, reading: Reading) -> list[dict[str, Any]]:
    try:
        rows: list[dict[str, Any]] = batch.to_pylist()
    # Such as a time in nanoseconds, unless pandas is installed.
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f"{reading.source.name} has a value that Python cannot hold ({error!s:.200}). "
            "Store its column as strings, or leave the column out."
        ) from error
    return rows


def _as_written(value: Any, kind: Any, name: str = "", *, chat: bool) -> Any:
    """With Arrow's JSON type decoded, and a chat without the nulls that fill up a struct.

    A column gives each message every key that any has, which a template would take as given.
    """
    if isinstance(value, dict) and kind.num_fields:
        kinds = {member.name: member.type for member in kind}
        return {
            key: _as_written(item, kinds[key], key, chat=chat)
            for key, item in value.items()
            if item is not None or not chat or key == "content"
        }
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_as_written(item, kind.value_type, chat=chat) for item in value]
    if value is None or getattr(kind, "extension_name", None) != _JSON_TYPE:
        return value
    found = json.loads(value)
    # `datasets` stores a text that happens to be JSON, such as 42, without quotes.
    is_parts = isinstance(found, list) and all(isinstance(p, dict) and "type" in p for p in found)
    is_text = name == "content" and not (isinstance(found, str | None) or (found and is_parts))
    return value if is_text and chat else found


_OPTIONS = ("text_field", "chat", "mixed")
FORMATS = (
    Format(
        name="parquet",
        read=read_parquet,
        suffixes=("parquet", "parq", "pq"),
        options=_OPTIONS,
        recognise=is_parquet,
        cut=cut_parquet,
    ),
    Format(
        name="arrow",
        read=read_arrow,
        suffixes=("arrow", "arrows", "feather", "ipc"),
        options=_OPTIONS,
        recognise=is_arrow,
    ),
)
