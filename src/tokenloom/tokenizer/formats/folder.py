"""The saved folder: a standard Hugging Face tokenizer, and tokenloom.json to check it by."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from tokenloom import __version__
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.io import Location, Output
from tokenloom.io.records import TOKENIZER_CLAIMS, list_files
from tokenloom.tokenizer import history
from tokenloom.tokenizer.formats import configuring, tokenizer_json
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.files import blaming, read_json_object, reads_back
from tokenloom.tokenizer.formats.locating import (
    CHAT_TEMPLATE,
    CONFIG,
    NAMED_TEMPLATES,
    RECORD,
    TEMPLATE_ENDING,
)
from tokenloom.tokenizer.spec import Spec, models
from tokenloom.tokenizer.spec.fingerprint import fingerprint
from tokenloom.tokenizer.spec.validation import invalid

# Format 1 nested the history of edits, and had neither named templates nor other settings.
FORMAT_VERSION = 2
# What is the same file, and no other, on every file system.
_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")

Encode = Callable[[str], list[int]]

# Model-written, to touch what pipelines treat differently: case, spaces, digits, marks, scripts.
_SAMPLES = (
    "Hello, world! It's 2048 o'clock at OAuth2's café.",
    "  def load(path):\n\treturn open(path).read()  # twice\r\n\n",
    "Größe, cafe\u0301, ﬁne ½; привет мир; مرحبا بالعالم",
    "猫が好きです。नमस्ते दुनिया 안녕하세요 🦉",
)


class Record(msgspec.Struct, frozen=True):
    """What tokenloom.json says about the tokenizer beside it."""

    fingerprint: str
    samples: tuple[tuple[str, list[int]], ...]
    provenance: dict[str, Any]


def write_folder(
    spec: Spec,
    folder: str | os.PathLike[str],
    *,
    samples: Sequence[tuple[str, list[int]]],
    provenance: Mapping[str, object],
) -> None:
    """Fill an existing, empty folder. The same arguments always give the same bytes."""
    files = _standard_files(spec)
    record = {
        "format_version": FORMAT_VERSION,
        "fingerprint": fingerprint(spec),
        "provenance": history.published(provenance),
        "samples": [{"text": text, "ids": ids} for text, ids in samples],
    }
    files[RECORD] = _json(record)
    for name, data in files.items():
        os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)


def read_record(path: str) -> Record:
    with blaming(path):
        file = Fields(read_json_object(path))
        version = file.get("format_version", int)
        if version > FORMAT_VERSION:
            raise UnsupportedError(
                f"format_version: this folder has format {version}, and this tokenloom reads "
                f"up to format {FORMAT_VERSION}. Upgrade tokenloom."
            )
        if version < 1:
            raise invalid("format_version", f"there is no format {version}")
        rows = file.children("samples")
        return Record(
            fingerprint=file.get("fingerprint", str),
            samples=tuple((row.get("text", str), row.get("ids", list[int])) for row in rows),
            provenance=history.flat(file.get("provenance", dict[str, Any])),
        )


def _standard_files(spec: Spec) -> dict[str, bytes]:
    if isinstance(spec.model, models.SentencePiece):
        # protobuf is slow to import.
        from tokenloom.tokenizer.formats.sentencepiece.config import write

        files, config = write(spec)
    else:
        files = {"tokenizer.json": tokenizer_json.serialize(spec)}
        # Under any model's own class, transformers would rebuild the pipeline and change ids.
        config = {"tokenizer_class": "PreTrainedTokenizerFast"}
    templates = spec.chat_templates
    if all(_PLAIN_NAME.fullmatch(name) and reads_back(text) for name, text in templates.items()):
        for name, text in templates.items():
            named = f"{NAMED_TEMPLATES}/{name}{TEMPLATE_ENDING}"
            files[CHAT_TEMPLATE if name == "default" else named] = text.encode()
    elif spec.named_templates:
        config["chat_template"] = [{"name": n, "template": text} for n, text in templates.items()]
    else:
        config["chat_template"] = spec.chat_template
    config = dict(sorted((configuring.config_of(spec) | config).items()))
    # As transformers does, since a setting may be NaN or a number of any size.
    files[CONFIG] = json.dumps(config, indent=2, ensure_ascii=False).encode() + b"\n"
    return files


def _json(document: Mapping[str, object]) -> bytes:
    try:
        return msgspec.json.format(msgspec.json.encode(document, order="sorted"), indent=2) + b"\n"
    except (TypeError, UnicodeEncodeError) as error:
        raise InputError(f"Cannot save this as JSON: {error}. Use plain, valid data.") from None


def save(
    spec: Spec,
    encode: Encode,
    provenance: Mapping[str, object],
    folder: str | os.PathLike[str],
    overwrite: bool,
) -> None:
    # A warm `load` imports this module, and needs no lock.
    from tokenloom.io.work_folder import staged

    samples = [(text, ids) for text in _SAMPLES if (ids := _try_encoding(encode, text)) is not None]
    provenance = {**provenance, "saved_by": f"tokenloom {__version__}"}
    with staged(Output(folder, overwrite=overwrite, claims=TOKENIZER_CLAIMS)) as aside:
        write_folder(spec, aside, samples=samples, provenance=provenance)
        list_files(Location(aside))


def check_record(record: Record, place: str, actual: str, encode: Encode) -> None:
    """`place` is the record's file, and `actual` the fingerprint of what was loaded."""
    remedy = "Restore the folder from a good copy or, if the change is meant, delete that file."
    if actual != record.fingerprint:
        raise InputError(
            f"{place} was saved for the fingerprint {record.fingerprint:.12}, but the tokenizer "
            f"beside it has {actual:.12}. {remedy}"
        )
    for text, ids in record.samples:
        if _try_encoding(encode, text) != ids:
            raise InputError(
                f"{place} records other ids for {text!r:.80} than the tokenizer gives. {remedy}"
            )


def _try_encoding(encode: Encode, text: str) -> list[int] | None:
    """None if the vocabulary lacks part of the text and has no unknown token."""
    try:
        return encode(text)
    except InputError:
        return None
