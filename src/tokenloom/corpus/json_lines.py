"""Documents from JSON Lines."""

import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from tokenloom.corpus.batches import Documents, without_surrogates
from tokenloom.corpus.streams import BLOCK, ENCODING_REMEDY, decode, undecodable

# Called with a bad record's line, its bytes, the reason and the remedy. Raises, or lets it go.
Reject = Callable[[int, bytes, str, str], None]

_USUAL_FIELDS = ("text", "content")
# Joined files leave byte-order marks between records, and DOS tools end a file with Ctrl-Z.
_PADDING = " \t\r\n\ufeff\x1a"
_TEXT_REMEDY = "Name the field that holds the text with text_field= (--text-field)"
_LABEL_REMEDY = "Give every record the field that by= (--by) names"


class _BadRecordError(Exception):
    """Holds a reason and a remedy."""


@dataclass(slots=True)
class _Number:
    """Kept as it was written, so that the label 1 is not "1.0"."""

    spelling: str


def read_records(
    stream: io.BufferedReader, field: str | None, label: str | None, reject: Reject
) -> Iterator[Documents]:
    """The records' texts, and their values of the field `label` if there is one.

    Unless it is named, the first good record settles which field holds the text.
    """
    done = 0
    wanted, label_field = field, None
    field = None if label else field
    while lines := stream.readlines(BLOCK):
        texts: list[str] = []
        labels: list[str] = []
        quick = _decoder(field or "text", label_field).decode
        for number, line in enumerate(lines, done + 1):
            if field:
                try:
                    known = quick(line)
                    texts.append(known.text)
                    if label:
                        labels.append(known.label)
                    continue
                except (ValueError, RecursionError):
                    pass
            for row, data in enumerate(_records_in(line), number):
                try:
                    if (record := _parse(data)) is not None:
                        found = _text_field(record, wanted)
                        if label:
                            label_field, value = _label_of(record, label, found)
                            labels.append(value)
                        field, wanted = found, wanted or found
                        quick = _decoder(field, label_field).decode
                        texts.append(record[field])
                except _BadRecordError as error:
                    reject(row, data, *error.args)
        done += len(lines)
        yield Documents(texts, labels)


def is_record(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and _parse(line) is not None
    except _BadRecordError:
        return False


def has_text(line: bytes, field: str | None) -> bool:
    try:
        _text_field(_parse(line) or {}, field)
    except _BadRecordError:
        return False
    return True


@lru_cache(maxsize=16)
def _decoder(field: str, label: str | None) -> msgspec.json.Decoder[Any]:
    """Reads those fields and builds no others, but is stricter than `_parse`."""
    keys = {"text": _masked(field)} | ({} if label is None else {"label": _masked(label)})
    record = msgspec.defstruct("Record", [(name, str) for name in keys], rename=keys, gc=False)
    return msgspec.json.Decoder(record)


def _masked(field: str) -> str:
    """msgspec refuses a name that JSON must escape. Masked, it matches no key, so `_parse` runs."""
    return re.sub(r'["\\\x00-\x1f\ud800-\udfff]', lambda found: f"%{ord(found[0]):x}", field)


def _records_in(line: bytes) -> list[bytes]:
    """Several, where a bare CR ends each line."""
    return line.splitlines() if b"}\r" in line.rstrip() and not is_record(line) else [line]


def _parse(line: bytes) -> dict[str, Any] | None:
    """The line's object, or None if it is blank. Takes the NaN and lone surrogates of json.dump."""
    try:
        if not (source := decode(line).strip(_PADDING)):
            return None
        record = json.loads(source, parse_int=_Number, parse_float=_Number)
    except UnicodeDecodeError as error:
        raise _BadRecordError(undecodable(error), ENCODING_REMEDY) from error
    except json.JSONDecodeError as error:
        reason = f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        raise _BadRecordError(reason, "Make each line one JSON object") from error
    except RecursionError as error:
        raise _BadRecordError("nested too deeply", "Flatten the record") from error
    if not isinstance(record, dict):
        raise _BadRecordError("not a JSON object", 'Write each line as {"text": "..."}')
    return record


def _text_field(record: dict[str, Any], wanted: str | None) -> str:
    found = _field(record, (wanted,) if wanted else _USUAL_FIELDS, "text", _TEXT_REMEDY)
    if not isinstance(record[found], str):
        raise _BadRecordError(f"the field {found!r} is not a string", _TEXT_REMEDY)
    return found


def _label_of(record: dict[str, Any], wanted: str, text_field: str) -> tuple[str, str]:
    """The field's name as this record spells it, and its value."""
    found = _field(record, (wanted,), "label", _LABEL_REMEDY)
    if found == text_field:
        raise _BadRecordError(f"the field {found!r} is the text", "Name another with by= (--by)")
    match record[found]:
        case str(value):
            return found, without_surrogates(value)
        case bool(value):
            return found, json.dumps(value)
        case _Number(spelling):
            return found, spelling
    raise _BadRecordError(f"the field {found!r} is not a string, number or boolean", _LABEL_REMEDY)


def _field(record: dict[str, Any], names: tuple[str, ...], purpose: str, remedy: str) -> str:
    """The key for the first of `names` that the record has, in any letter case."""
    for name in names:
        alike = [key for key in record if key.strip().casefold() == name.casefold()]
        found = [name] if name in record else alike
        if len(found) > 1:
            reason = f"both {found[0]!r} and {found[1]!r} could be the {purpose}"
            raise _BadRecordError(reason, remedy)
        if found:
            return found[0]
    present = ", ".join(map(repr, list(record)[:8])) or "none"
    raise _BadRecordError(f"no field {names[0]!r} (its fields: {present})", remedy)
