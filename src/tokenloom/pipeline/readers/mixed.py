"""Mixed records: text, images and sounds, as an ordered list of parts."""

import base64
import hashlib
import json
import os
import re
import stat
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from tokenloom.errors import InputError
from tokenloom.io import is_url
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import Media, Mixed, Modality
from tokenloom.pipeline.readers.fields import MEDIA_FIELDS, BadRecordError, Fields, plain_name
from tokenloom.pipeline.sources import Source

MOST_MEDIA_BYTES = 256 << 20
_MODALITIES: dict[str, Modality] = {
    "image": "image",
    "image_url": "image",
    "audio": "audio",
    "input_audio": "audio",
}
_REMEDY = 'Give a list of parts, each {"text": ...}, {"image": FILE} or {"audio": FILE}'
_INLINE_REMEDY = "Name a file beside the corpus file, or give the bytes as data:;base64,..."
_DATA_URL = re.compile(r"data:[^,]*;base64,", re.IGNORECASE)
_OTHER_URL = re.compile(r"[a-z][a-z0-9+.-]*://|data:", re.IGNORECASE)


def parts_of(values: Mapping[Any, Any], fields: Fields, source: Source) -> Mixed:
    for name in fields.beside:
        if values.get(name):
            remedy = _REMEDY
            if plain_name(name) not in MEDIA_FIELDS:
                remedy = f"Move it there; pass text_field={fields.text!r} (--text-field) to drop it"
            raise BadRecordError(f"the field {name!r} is outside the record's parts", remedy)
    listed = values.get(fields.text)
    if isinstance(listed, str) and plain_name(fields.path(fields.text)[-1]) in ("text", "content"):
        listed = [listed]
    if not isinstance(listed, list):
        raise BadRecordError(f"the field {fields.text!r} is not a list of parts", _REMEDY)
    parts = []
    for number, part in enumerate(listed, 1):
        try:
            parts.append(_part(part, source))
        except BadRecordError as error:
            raise BadRecordError(f"part {number} {error.args[0]}", error.args[1]) from error
    return Mixed(_with_texts_joined(parts))


def content_of(record: Mixed) -> bytes:
    """Equal only for the same parts in the same order, wherever their bytes are kept."""
    if not record.media:
        return record.text.encode()
    parts = [part if isinstance(part, str) else [part.kind, part.sha256] for part in record.parts]
    # No text starts with this byte.
    return b"\xff" + json.dumps(parts).encode()


def bytes_of(media: Media) -> bytes:
    """Those that were hashed when the record was read."""
    if media.path is None:
        return media.data
    try:
        with open(media.path, "rb") as file:
            data = file.read(media.size + 1)
    except OSError:
        data = None
    if data is None or hashlib.sha256(data).hexdigest() != media.sha256:
        raise InputError(
            f"{media.path} changed during the run. Once nothing writes to it, run the command "
            "again."
        )
    return data


def _with_texts_joined(parts: list[str | Media]) -> tuple[str | Media, ...]:
    """So that the ids do not depend on where a text was cut into parts."""
    joined: list[str | Media] = []
    for is_text, run in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        alike = list(run)
        joined += [without_surrogates("".join(map(str, alike)))] if is_text else alike
    return tuple(joined)


def _part(part: object, source: Source) -> str | Media:
    if isinstance(part, str):
        return part
    given = _given(part)
    held = [key for key in given if key == "text" or key in _MODALITIES]
    if len(held) != 1:
        reason = f"holds both {held[0]} and {held[1]}" if held else "holds no text, image or audio"
        raise BadRecordError(reason, _REMEDY)
    key, value = held[0], given[held[0]]
    if key != "text":
        return _media(_MODALITIES[key], value, source)
    if not isinstance(value, str):
        raise BadRecordError("has a text that is not a string", _REMEDY)
    if plain_name(str(given.get("type", "text"))) not in ("text", "input_text", "output_text"):
        raise BadRecordError(f"has the type {given['type']!r:.40}, but holds only text", _REMEDY)
    return value


def _given(value: object) -> dict[str, Any]:
    """Without nulls: a column gives each part every key that any has."""
    members = value.items() if isinstance(value, dict) else ()
    return {plain_name(key): member for key, member in members if member is not None}


def _media(kind: Modality, value: object, source: Source) -> Media:
    if isinstance(value, dict):
        given = _given(value)
        data = given.get("bytes", given.get("data"))
        value = _decoded(data) if isinstance(data, str) else data
        if value is None:
            value = given.get("path", given.get("url"))
    if isinstance(value, str) and (header := _DATA_URL.match(value)):
        value = _decoded(value[header.end() :])
    if isinstance(value, bytes):
        _check_size("holds data", len(value))
        return Media(kind, f"inline {kind}", len(value), hashlib.sha256(value).hexdigest(), value)
    if not isinstance(value, str) or not value:
        raise BadRecordError(f"does not say where its {kind} is", _INLINE_REMEDY)
    return _file(kind, value, source)


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise BadRecordError("holds data that is not base64", _INLINE_REMEDY) from error


def _file(kind: Modality, name: str, source: Source) -> Media:
    shown = f"{name!r:.200}"
    path = _path_of(name, source)
    try:
        status = os.stat(path)
        # Opening a pipe could wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise BadRecordError(f"names {shown}, which is not a file", _INLINE_REMEDY)
        _check_size(f"names {shown}, a file", status.st_size)
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            return Media(kind, shown, file.tell(), digest, path=path)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "Not a file's name"
        reason = f"names {shown}, which cannot be read ({cause})"
        raise BadRecordError(reason, _INLINE_REMEDY) from error


def _path_of(name: str, source: Source) -> str:
    """A corpus may come from anyone, so its records lead to no server and no other folder."""
    if _OTHER_URL.match(name):
        raise BadRecordError("names a URL, and none is fetched", _INLINE_REMEDY)
    if source.depth:
        remedy = "Unpack the archive, or give the bytes inline"
        raise BadRecordError("names a file, and the corpus is in an archive", remedy)
    corpus_file = source.path.removeprefix("file://")
    if is_url(corpus_file):
        remedy = "Copy the corpus and its files to this machine, or give the bytes inline"
        raise BadRecordError("names a file, and the corpus is at a URL", remedy)
    # Lists that were made on Windows have backslashes.
    relative = os.path.normpath(name.replace("\\", "/"))
    if os.path.isabs(relative) or relative.split(os.sep)[0] == os.pardir:
        raise BadRecordError(
            f"names {name!r:.200}, which is not a path within the corpus file's folder",
            "Put the files or a link to their folder there, and name them relative to it",
        )
    folder = "" if source.piped else os.path.dirname(corpus_file)
    return os.path.join(os.path.realpath(folder), relative)


def _check_size(what: str, size: int) -> None:
    if size > MOST_MEDIA_BYTES:
        reason = f"{what} of more than {MOST_MEDIA_BYTES >> 20} MiB"
        raise BadRecordError(reason, "Make it smaller, or cut it into several parts")
