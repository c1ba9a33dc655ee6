"""From records, which are mappings, to batches of documents."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from tokenloom.io.text import decode_piece, without_surrogates
from tokenloom.pipeline.documents import Batch, Chat, Mixed
from tokenloom.pipeline.readers.conversations import chat_of
from tokenloom.pipeline.readers.fields import (
    CHAT_HINT,
    LABEL_REMEDY,
    MEDIA_FIELDS,
    MIXED_HINT,
    SYSTEM_FIELDS,
    TEXT_REMEDY,
    BadRecordError,
    Fields,
    find_fields,
    plain_name,
)
from tokenloom.pipeline.readers.mixed import parts_of
from tokenloom.pipeline.readers.reading import Reading
from tokenloom.pipeline.readers.streams import BLOCK

# A record's line or number, its value, and its source, or nothing to list a bad one as JSON.
Row = tuple[int, Any, str | bytes]

_MOST_ROWS = 1024
# Inline bytes or a file's name. A link, or a word such as "none", only describes the document.
_MEDIA = re.compile(
    r"(?!https?://|//)(?:data:|[a-z0-9+/]{100}|[\w.-]++/[\w.-]{3}|.*\.[a-z][a-z0-9]{1,3}$)",
    re.IGNORECASE,
)
# Beside a link, these may look like a file's name, as "image/png" and "see bbc.com" do.
_ABOUT = re.compile("type|mime|format|^alt|caption|title|description|credit", re.IGNORECASE)
_PARTS_REMEDY = "List images and audio among a record's parts, and pass mixed=True (--mixed)"
_INSIDE_REMEDY = "Make a system prompt the first message"


class Number:
    """Kept as it was written, so that the label 1.50 is not "1.5"."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __repr__(self) -> str:
        return self.spelling

    def value(self) -> Any:
        return json.loads(self.spelling)


class Record(msgspec.Struct, gc=False):
    text: str
    label: str = ""
    id: str | int | None = None
    lang: str | None = None
    domain: str | None = None
    chat: Chat | None = None
    mixed: Mixed | None = None
    fields: Mapping[str, Any] | None = None


class Records:
    """Makes a `Record` of each mapping in a file. The first good one settles the text's field."""

    def __init__(self, reading: Reading, fields: Fields | None = None) -> None:
        self._reading = reading
        self.fields = fields
        self._last: tuple[object, Fields] | None = None

    def __call__(self, values: Mapping[str, Any]) -> Record:
        reading, last = self._reading, self._last
        if last and last[0] == last[1].keys_in(values):
            return record_of(values, last[1], reading)
        # Among mixed records may stand some of text alone, so none of them settles the field.
        settled = None if reading.options.mixed else self.fields
        found = find_fields(values, reading.options, reading.label, settled=settled)
        record = record_of(values, found, reading)
        self.fields = self.fields or found
        self._last = found.keys_in(values), found
        return record


def read_rows(
    reading: Reading, rows: Iterable[Row], make: Callable[[Any], Record] | None = None
) -> Iterator[Batch]:
    """Reports the rows for which `make` raises BadRecordError. By default, rows are mappings."""
    make = make or Records(reading)
    records: list[Record] = []
    numbers: list[int] = []
    size = 0
    for number, value, source in rows:
        try:
            records.append(make(value))
        except BadRecordError as error:
            source = source or json.dumps(value, ensure_ascii=False, default=repr)
            data = source if isinstance(source, bytes) else source.encode(errors="backslashreplace")
            reading.reject(number, data, *error.args)
            continue
        numbers.append(number)
        size += len(source or records[-1].text)
        if size >= BLOCK or len(records) >= _MOST_ROWS:
            yield batch_of(reading, records, numbers)
            records, numbers, size = [], [], 0
    yield batch_of(reading, records, numbers)


def batch_of(reading: Reading, records: Sequence[Record], lines: Iterable[int]) -> Batch:
    origins, options = reading.origins(lines), reading.options
    origins.ids[:] = [None if r.id is None else str(r.id) or None for r in records]
    origins.langs[:] = [record.lang or None for record in records]
    origins.domains[:] = [record.domain or None for record in records]
    return Batch(
        [record.text for record in records],
        origins,
        labels=[record.label for record in records] if reading.label else [],
        fields=[record.fields or {} for record in records] if reading.with_fields else [],
        chats=[record.chat for record in records if record.chat] if options.chat else [],
        mixed=[record.mixed for record in records if record.mixed] if options.mixed else [],
    )


def record_of(whole: Mapping[str, Any], fields: Fields, reading: Reading) -> Record:
    if not reading.options.needs_text:
        return Record("", fields=whole)
    values: Mapping[Any, Any] = fields.flattened(whole) if fields.nested else whole
    options, text = reading.options, values.get(fields.text)
    if isinstance(text, bytes):
        try:
            text = decode_piece(text)
        except UnicodeDecodeError as error:
            reason = f"the field {fields.text!r} holds bytes that are not UTF-8"
            raise BadRecordError(reason, "Store the column as strings") from error
    chat = mixed = None
    if options.chat:
        chat = chat_of(values, fields)
        text = chat.text
    elif options.mixed:
        mixed = parts_of(values, fields, reading.source)
        text = mixed.text
    elif not isinstance(text, str):
        remedy = TEXT_REMEDY + (CHAT_HINT + MIXED_HINT) * isinstance(text, list)
        raise BadRecordError(f"the field {fields.text!r} is not a string", remedy)
    if (fields.beside or chat) and not (options.mixed or options.text_field):
        for what, remedy in _lost_content(values, fields, chat):
            raise BadRecordError(
                f"{what} would be lost",
                f"{remedy}; pass text_field={fields.text!r} (--text-field) to go on without it",
            )
    label = "" if fields.label is None else _scalar(values.get(fields.label))
    if label is None:
        reason = f"the field {fields.label!r} is not a string, number or boolean"
        raise BadRecordError(reason, LABEL_REMEDY)
    id_, lang, domain = map(_scalar, map(values.get, (fields.id, fields.lang, fields.domain)))
    kept = whole if reading.with_fields else None
    return Record(text, label, id_, lang, domain, chat, mixed, kept)


def _lost_content(
    values: Mapping[Any, Any], fields: Fields, chat: Chat | None
) -> Iterator[tuple[str, str]]:
    """What the record holds that its document would not, each with a remedy."""
    for key in fields.beside:
        name, value = plain_name(key), values.get(key)
        if name in SYSTEM_FIELDS:
            if value and chat and value != chat.messages[0].get("content"):
                yield f"the field {key!r}", _INSIDE_REMEDY
        elif _holds_media(value) and (name != "image_url" or "data:" in str(value)):
            yield f"the field {key!r}", _PARTS_REMEDY
    for number, message in enumerate(chat.messages if chat else (), 1):
        content = message.get("content")
        for part in (message, *(content if isinstance(content, list) else ())):
            for key in (*MEDIA_FIELDS, "input_audio") if isinstance(part, dict) else ():
                if part.get(key):
                    yield f"the {key} in message {number}", _PARTS_REMEDY


def _holds_media(value: object) -> bool:
    pending = [value]
    while pending:
        match pending.pop():
            case str(text) if _MEDIA.match(text):
                return True
            # Samples or pixels, and not a size such as [640, 480].
            case [int() | float() | Number(), _, _, _, _, *_]:
                return True
            case bytes(data) if data:
                return True
            case list(members):
                pending += members
            case dict(members):
                pending += [each for key, each in members.items() if not _ABOUT.search(str(key))]
    return False


def _scalar(value: object) -> str | None:
    match value:
        case str():
            return value if value.isascii() else without_surrogates(value)
        case None | list() | dict():
            return None
        case bool():
            return json.dumps(value)
        case bytes():
            return value.hex()
    return str(value)
