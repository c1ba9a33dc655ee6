"""Documents from JSON Lines."""

import io
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from tokenloom.corpus.streams import BLOCK, ENCODING_REMEDY, decode, undecodable

# Called with a bad record's line, its bytes, the reason and the remedy. Raises, or lets it go.
Reject = Callable[[int, bytes, str, str], None]

_USUAL_FIELDS = ("text", "content")
# Joined files leave byte-order marks between records, and DOS tools end a file with Ctrl-Z.
_PADDING = " \t\r\n\ufeff\x1a"


class _BadRecordError(Exception):
    """Holds a reason and a remedy."""


def read_records(
    stream: io.BufferedReader, field: str | None, reject: Reject
) -> Iterator[list[str]]:
    """The records' texts. Unless it is named, the first good record settles which field it is."""
    done = 0
    wanted = field
    while lines := stream.readlines(BLOCK):
        texts: list[str] = []
        quick = _decoder(field or "text").decode
        for number, line in enumerate(lines, done + 1):
            if field:
                try:
                    texts.append(quick(line).text)
                    continue
                except (ValueError, RecursionError):
                    pass
            for row, data in enumerate(_records_in(line), number):
                try:
                    if (record := _parse(data)) is not None:
                        field = _text_field(record, wanted)
                        wanted = wanted or field
                        quick = _decoder(field).decode
                        texts.append(record[field])
                except _BadRecordError as error:
                    reject(row, data, *error.args)
        done += len(lines)
        yield texts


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
def _decoder(field: str) -> msgspec.json.Decoder[Any]:
    """Reads one field and builds no others, but is stricter than `_parse`."""
    # msgspec refuses a name that JSON must escape. Masked, it matches no key, and `_parse` runs.
    name = re.sub(r'["\\\x00-\x1f\ud800-\udfff]', lambda found: f"%{ord(found[0]):x}", field)
    record = msgspec.defstruct("Record", [("text", str)], rename={"text": name}, gc=False)
    return msgspec.json.Decoder(record)


def _records_in(line: bytes) -> list[bytes]:
    """Several, where a bare CR ends each line."""
    return line.splitlines() if b"}\r" in line.rstrip() and not is_record(line) else [line]


def _parse(line: bytes) -> dict[str, Any] | None:
    """The line's object, or None if it is blank. Takes the NaN and lone surrogates of json.dump."""
    try:
        if not (source := decode(line).strip(_PADDING)):
            return None
        record = json.loads(source, parse_int=float)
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
    remedy = "Name the field that holds the text with text_field= (--text-field)"
    for name in (wanted,) if wanted else _USUAL_FIELDS:
        alike = [key for key in record if key.strip().casefold() == name.casefold()]
        found = [name] if name in record else alike
        if len(found) > 1:
            raise _BadRecordError(f"both {found[0]!r} and {found[1]!r} could be the text", remedy)
        if found and not isinstance(record[found[0]], str):
            raise _BadRecordError(f"the field {found[0]!r} is not a string", remedy)
        if found:
            return found[0]
    present = ", ".join(map(repr, list(record)[:8])) or "none"
    raise _BadRecordError(f"no field {wanted or 'text'!r} (its fields: {present})", remedy)
