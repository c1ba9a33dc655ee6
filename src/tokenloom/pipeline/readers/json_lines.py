"""JSON Lines. The kernel reads a block of plain records at once.

In any other block, msgspec decodes the ordinary lines, and `json` takes or explains the rest.
"""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from tokenloom import _kernel
from tokenloom.io.text import decode_utf8
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.readers.fields import MEDIA_FIELDS, BadRecordError, Fields, has_text
from tokenloom.pipeline.readers.formats import Format
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.reading import MOST_RECORD_BYTES, Reading, Span
from tokenloom.pipeline.readers.recognition import suffix_of
from tokenloom.pipeline.readers.records import Number, Record, Records, batch_of
from tokenloom.pipeline.readers.spans import line_spans
from tokenloom.pipeline.readers.streams import (
    BLOCK,
    ENCODING_REMEDY,
    as_stream,
    blocks_of,
    undecodable,
)

# DOS tools end a file with Ctrl-Z.
PADDING = " \t\r\n\x1a"
_SPELLED = json.JSONDecoder(parse_int=Number, parse_float=Number)
_PLAIN = json.JSONDecoder()
_WHOLE = msgspec.json.Decoder(dict[str, Any], float_hook=Number)
_SPELLINGS = {
    "id": ("Id", "ID"),
    "lang": ("Lang", "LANG", "language", "Language", "LANGUAGE"),
    "domain": ("Domain", "DOMAIN"),
}
_MEDIA_SPELLINGS = [case(name) for name in MEDIA_FIELDS for case in (str, str.title, str.upper)]
# The usual values that hold no media. `parse` judges the others.
_LINK = Annotated[str, msgspec.Meta(pattern="^(?:https?://|$)")]
_NO_MEDIA = _LINK | list[_LINK | None] | int | None
# The first line may be a title, or the end of a record where a file was cut by size.
_OPENS_OBJECT = re.compile(rb"\s*+(?:[^\n{][^\n]*+\s*+)?\{")
_SAMPLE_LINES = 8
_UNSET = _kernel.JSON_ABSENT | _kernel.JSON_NULL
# What each member of a record may hold, for msgspec and for the kernel.
_MEMBERS: dict[str, tuple[tuple[Any, ...], int]] = {
    "text": ((str,), _kernel.JSON_STRING),
    "label": ((str,), _kernel.JSON_STRING),
    "id": ((str | int | None, None), _kernel.JSON_STRING | _kernel.JSON_INTEGER | _UNSET),
    "lang": ((str | None, None), _kernel.JSON_STRING | _UNSET),
    "domain": ((str | None, None), _kernel.JSON_STRING | _UNSET),
}


def parser(*, chat: bool) -> json.JSONDecoder:
    """Takes the NaN and lone surrogates of json.dump. A chat's template needs real numbers."""
    return _PLAIN if chat else _SPELLED


def with_real_numbers(record: Record) -> Record:
    """For users' steps, which get `fields` as json.loads gives them."""
    try:
        if record.fields:
            record.fields = msgspec.to_builtins(record.fields, enc_hook=Number.value)
    except (ValueError, RecursionError) as error:
        reason = "nested too deeply, or too long a number"
        raise BadRecordError(reason, "Flatten it, or write the number as a string") from error
    return record


def read(reading: Reading) -> Iterator[Batch]:
    records = Records(reading, reading.span.context if reading.span else None)
    for block in reading.line_blocks():
        # Ahead of the first record, as for spans, so that both ways find the same ones bad.
        records.fields = records.fields or _settled_fields(block, reading)
        batch = _all_at_once(block, records.fields, reading)
        yield _one_by_one(block, records, reading) if batch is None else batch


def cut(reading: Reading, size: int) -> list[Span]:
    fields = _settled_fields(next(reading.line_blocks(), b""), reading)
    return [replace(span, context=fields) for span in line_spans(reading, size)] if fields else []


def recognise(reading: Reading) -> bool:
    source, options = reading.source, reading.options
    if not _OPENS_OBJECT.match(reading.head):
        return False
    promised = reading.expected == "json" or not suffix_of(source)
    records = _records_among(_first_lines(reading), options, promised=promised)
    if any(has_text(record, options) for record in records):
        return True
    if len(records) < 2 or options.splits:
        return False
    if source.in_folder and not (promised or options.text_field):
        # Such as a log among source files.
        reading.leave_out("JSON Lines without a text field", "", expected=True)
    return True


def _first_lines(reading: Reading) -> list[bytes]:
    """A few that are not blank and could be records. The stream is put back at its start."""
    seen: list[bytes] = []
    lines: list[bytes] = []
    size = 0
    while len(lines) < _SAMPLE_LINES and (size < BLOCK or len(seen) < 5):
        seen.append(line := reading.stream.readline(MOST_RECORD_BYTES + 1))
        if not 0 < len(line) <= MOST_RECORD_BYTES:
            break
        size += len(line)
        lines += [] if line.isspace() else _records_in(line)
    reading.stream = as_stream(chain(seen, blocks_of(reading.stream)))
    return lines[:_SAMPLE_LINES]


def _records_among(lines: list[bytes], options: Options, *, promised: bool) -> list[object]:
    """None of them, if the lines could be prose or code that quotes a few."""
    if not lines:
        return []
    if has_text(first := _object_in(lines[0]), options) and promised:
        return [first]
    rest = [_object_in(line) for line in lines[1:] if line.startswith(b"{")]
    records: list[object] = [record for record in (first, *rest) if record is not None]
    if lines[0].lstrip().startswith(b"{") or lines[0].rstrip().endswith(b"}"):
        # Some may be damaged, or cut where the file was.
        enough = 2 * (len(rest) + 1) > len(lines) and (first is not None or len(records) > 1)
    else:
        enough = len(records) == _SAMPLE_LINES - 1
    return records if enough else []


def _all_at_once(block: bytes, fields: Fields | None, reading: Reading) -> Batch | None:
    if not fields or _quick(fields, reading) is _refuse:
        return None
    keys, watched = _keys(fields, not reading.options.text_field)
    wanted = [(key, _MEMBERS[name][1]) for name, key in keys.items()]
    wanted += [(key, _UNSET) for key in watched]
    found = _kernel.json_columns(block, wanted, len(keys), reading.lines + 1, reading.utf8)
    if found is None:
        return None
    count, numbers, columns = found
    reading.lines += count
    named = dict(zip(keys, columns, strict=True))
    labels = named.get("label", [])
    ids, langs, domains = (named.get(name, [*labels]) for name in _SPELLINGS)
    origins = replace(reading.origins(numbers), ids=ids, langs=langs, domains=domains)
    return Batch(named["text"], origins, labels=[label or "" for label in labels])


def _one_by_one(block: bytes, make: Records, reading: Reading) -> Batch:
    lines, first = io.BytesIO(block).readlines(), reading.lines + 1
    reading.lines += len(lines)
    records: list[Record] = []
    numbers: list[int] = []
    quick = _quick(make.fields, reading)
    for number, line in enumerate(lines, first):
        try:
            records.append(quick(line))
            numbers.append(number)
            continue
        except (ValueError, RecursionError):
            pass
        for row, data in enumerate(_records_in(line), number):
            try:
                if (value := _parse(data, chat=reading.options.chat)) is not None:
                    records.append(with_real_numbers(make(value)))
                    numbers.append(row)
                    quick = _quick(make.fields, reading)
            except BadRecordError as error:
                reading.reject(row, data, *error.args)
    return batch_of(reading, records, numbers)


def _settled_fields(block: bytes, reading: Reading) -> Fields | None:
    """Those of the first good record."""
    make = Records(reading)
    for data in chain.from_iterable(map(_records_in, io.BytesIO(block))):
        with suppress(BadRecordError):
            if (value := _parse(data, chat=reading.options.chat)) is not None:
                make(value)
                break
    return make.fields


def _quick(fields: Fields | None, reading: Reading) -> Callable[[bytes], Any]:
    """Reads the settled fields and builds no others. What it refuses goes to `_parse`."""
    options = reading.options
    if not fields or fields.nested or options.chat or options.mixed or reading.with_fields:
        return _refuse
    return _decoder(fields, not options.text_field)


def _refuse(line: bytes) -> Record:
    raise ValueError


@lru_cache(maxsize=16)
def _keys(fields: Fields, watchful: bool) -> tuple[dict[str, str], dict[str, Any]]:
    """The key of each member, and the other keys to watch, with the type of what is harmless there.

    A member that is also the label is left out.
    """
    keys = {"text": fields.text} | ({"label": fields.label} if fields.label else {})
    # A later record may have a key that the first lacked. These send it to `_parse`.
    watched: dict[str, Any] = {}
    for name, spellings in _SPELLINGS.items():
        key = getattr(fields, name)
        if (key or name) != fields.label:
            keys[name] = key or name
            watched |= {} if key else dict.fromkeys(spellings)
    if watchful:
        watched |= dict.fromkeys((*fields.beside, *_MEDIA_SPELLINGS), _NO_MEDIA)
    return keys, {key: kind for key, kind in watched.items() if key not in keys.values()}


@lru_cache(maxsize=16)
def _decoder(fields: Fields, watchful: bool) -> Callable[[bytes], Any]:
    keys, watched = _keys(fields, watchful)
    members: list[Any] = [(name, *_MEMBERS[name][0]) for name in keys]
    aliases = {name: property(attrgetter("label")) for name in _SPELLINGS if name not in keys}
    for number, (key, kind) in enumerate(watched.items()):
        members.append((f"watched_{number}", kind, None))
        keys = keys | {f"watched_{number}": key}
    try:
        record = msgspec.defstruct("Record", members, rename=keys, namespace=aliases, gc=False)
    except ValueError:
        # msgspec takes neither one key for two members, nor a key that JSON must escape.
        return _refuse
    return msgspec.json.Decoder(record).decode


def _object_in(line: bytes) -> dict[str, Any] | None:
    try:
        return _parse(line)
    except BadRecordError:
        return None


def _records_in(line: bytes) -> list[bytes]:
    """Several, where a bare CR ends each line."""
    return line.splitlines() if b"}\r" in line.rstrip() and _object_in(line) is None else [line]


def _parse(line: bytes, *, chat: bool = False) -> dict[str, Any] | None:
    """The line's object, or None if it is blank."""
    if not chat:
        with suppress(ValueError, RecursionError):
            return _WHOLE.decode(line)
    try:
        if not (source := decode_utf8(line, "surrogatepass").strip(PADDING)):
            return None
        record = parser(chat=chat).decode(source)
    except UnicodeDecodeError as error:
        raise BadRecordError(undecodable(error), ENCODING_REMEDY) from error
    except json.JSONDecodeError as error:
        reason = f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        remedy = "Make each line one JSON object"
        if source in ("[", "{") or source.startswith("[{"):
            remedy += "; read an array or indented JSON with format='json' (--format json)"
        raise BadRecordError(reason, remedy) from error
    except ValueError as error:
        raise BadRecordError("a number has too many digits", "Write it as a string") from error
    except RecursionError as error:
        raise BadRecordError("nested too deeply", "Flatten the record") from error
    if not isinstance(record, dict):
        remedy = 'Write each line as {"text": "..."}; read an array with --format json'
        raise BadRecordError("not a JSON object", remedy)
    return record


FORMATS = (
    Format(
        name="jsonl",
        read=read,
        # .jl is not here, since Julia has it too.
        suffixes=("jsonl", "ndjson", "jsonlines", "ldjson"),
        recognise=recognise,
        named_as=("json",),
        cut=cut,
    ),
)
