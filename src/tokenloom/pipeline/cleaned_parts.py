"""The records that `clean` writes: a part for each batch, and files that are made of parts."""

import gzip
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from xxhash import xxh3_128_hexdigest

from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import Location
from tokenloom.io.naming import PublicNames
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import TEXTS_IN_MEMORY, Batch
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.readers import reading
from tokenloom.pipeline.readers.compression import zstd
from tokenloom.pipeline.readers.fields import BadRecordError, Fields, find_fields, text_names
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.sink import Sink
from tokenloom.pipeline.steps.redact import Redact

# Each one's suffix, and how it packs a part. Packed parts make a file by standing end to end.
COMPRESSIONS: dict[str | None, tuple[str, Callable[[bytes], bytes]]] = {
    None: ("", bytes),
    "gzip": (".gz", partial(gzip.compress, compresslevel=4, mtime=0)),
    "zstd": (".zst", zstd.compress),
}
MOST_COLUMNS = 2000

_Record = Mapping[str, Any]
_Path = tuple[str, ...]


class Part(msgspec.Struct, frozen=True):
    # The hash of its content.
    name: str
    documents: int
    text_bytes: int
    # Before compression.
    size: int
    # The keys that lead to the text. A reader expects the same throughout a file.
    path: _Path
    # Arrow's, if it is for Parquet.
    schema: bytes = b""


@dataclass
class PartWriter(Sink[list[Part]]):
    folder: Location
    is_parquet: bool
    compression: str | None
    options: Options
    redact: Redact | None
    public: PublicNames
    # Of the corpus's Parquet and Arrow files, by name.
    schemas: Mapping[str, Any]

    needs_fields = hashes_inputs = True

    def empty(self) -> list[Part]:
        return []

    def reduce(self, total: list[Part], later: list[Part]) -> list[Part]:
        total += later
        return total

    def map(self, batch: Batch, log: Log) -> list[Part]:
        parts = []
        for (path, source), group in groupby(self._records(batch), itemgetter(0)):
            _, records, sizes = zip(*group, strict=True)
            if self.is_parquet:
                data, schema = _as_arrow(records, self.schemas.get(source))
                size = len(data)
            else:
                size, schema = len(data := b"\n".join([*map(as_json, records), b""])), b""
                data = COMPRESSIONS[self.compression][1](data)
            parts.append(Part(xxh3_128_hexdigest(data), len(sizes), sum(sizes), size, path, schema))
            (self.folder / parts[-1].name).write(data)
        return parts

    def map_long(
        self, batch: Batch, chunks: Iterator[str], log: Log
    ) -> Iterator[Callable[[], list[Part]]]:
        held, size, most = [], 0, reading.MOST_RECORD_BYTES
        for chunk in chunks:
            held.append(chunk)
            if (size := size + len(as_json(chunk))) > most:
                reason = (
                    f"too long for a record of {most >> 20} MiB, unless split= (--split) cuts it"
                )
                log.reject(batch, {0: reason})
                return
        yield partial(self.map, replace(batch, texts=["".join(held)], chunks=None), log)

    def _records(self, batch: Batch) -> Iterator[tuple[tuple[_Path, str], _Record, int]]:
        """Each as ((its text's path, the file whose schema it has), itself, its text's size)."""
        paths, records = list(self._text_paths(batch)), batch.fields or [{}] * len(batch)
        if self.redact and not batch.chats:
            # The text is redacted already.
            records = [_with(record, path, "") for record, path in zip(records, paths, strict=True)]
        if self.redact:
            records = self.redact.apply_to_fields(replace(batch, fields=records)).fields
        for row, (path, record) in enumerate(zip(paths, records, strict=True)):
            file = batch.origins.files[row]
            is_typed = file in self.schemas
            if not batch.chats:
                is_bare = not batch.fields or path[0] not in batch.fields[row]
                record = _with(record, path, batch.texts[row])
                if is_bare and file != TEXTS_IN_MEMORY:
                    record = {"file": self.public(file), **record}
            elif is_typed and not self.is_parquet:
                record = _as_chat(record, self.schemas[file])
            yield (path, file if is_typed and self.is_parquet else ""), record, batch.sizes[row]

    def _text_paths(self, batch: Batch) -> Iterator[_Path]:
        """As the reader found them, for which the first record of a file settles the name."""
        files, usual = batch.origins.files, (text_names(self.options)[0],)
        fields: Fields | None = None
        keys = None
        path: _Path = usual
        for row, record in enumerate(batch.fields or [{}] * len(batch)):
            if files[row] != files[row - 1]:
                fields = None
            if not fields or keys != fields.keys_in(record):
                try:
                    fields = find_fields(record, self.options, None, settled=fields)
                    keys, path = fields.keys_in(record), fields.path(fields.text)
                except BadRecordError:
                    fields, path = None, usual
            yield path


def _with(record: _Record, path: _Path, value: object) -> _Record:
    inner = _with(record[path[0]], path[1:], value) if path[1:] else value
    return {**record, path[0]: inner}


def _as_chat(record: _Record, schema: Any) -> _Record:
    """Without the nulls that fill up a struct, which a template would take as given."""
    from tokenloom.pipeline.arrow_records import unpadded

    return {name: unpadded(value, schema.field(name).type) for name, value in record.items()}


def as_json(value: object) -> bytes:
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:
        # Only JSON can have brought a surrogate, so this holds no other types.
        return _ENCODER.encode(
            json.loads(without_surrogates(json.dumps(value, ensure_ascii=False)))
        )


# Such as the times in nanoseconds that pyarrow gives as pandas' own.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: value.isoformat())


def _as_arrow(records: Sequence[_Record], schema: Any) -> tuple[bytes, bytes]:
    import pyarrow as pa

    from tokenloom.pipeline.arrow_records import keys_of, table_of

    require_few_columns(len(keys_of(records)))
    try:
        table = table_of(records, schema, as_json)
    except UnicodeEncodeError:
        table = table_of(json.loads(as_json(records)), schema, as_json)
    with pa.ipc.new_stream(stream := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return stream.getvalue().to_pybytes(), table.schema.serialize().to_pybytes()


def require_few_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"The records have more than {MOST_COLUMNS:,} different fields, too many for the "
            "columns of a table. Write JSON Lines, without layout= (--layout)."
        )


def are_intact(folder: Location, parts: Iterable[Part]) -> bool:
    return all(_content(folder, part) is not None for part in parts)


def contents(folder: Location, parts: Iterable[Part]) -> Iterator[bytes]:
    for part in parts:
        if (data := _content(folder, part)) is None:
            raise TokenloomError(f"{folder / part.name} is damaged. Run the command again.")
        yield data


def _content(folder: Location, part: Part) -> bytes | None:
    with suppress(FileNotFoundError):
        if xxh3_128_hexdigest(data := (folder / part.name).read()) == part.name:
            return data
    return None
