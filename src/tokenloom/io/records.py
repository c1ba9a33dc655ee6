"""Which files in a folder tokenloom wrote, by the records that it left there.

Only these may be replaced. None of them holds documents of a corpus, but those that `clean` wrote.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tokenloom.io.location import Location

MANIFEST_FILE = "manifest.json"
INPUTS_FILE = "manifest-inputs.jsonl"
DATASET_FORMAT = "tokenloom-dataset"
TOKENIZER_RECORD = "tokenloom.json"
SKIPPED_FILE = "skipped.jsonl"
DROPPED_FILE = "dropped.jsonl"
# Ends the name of a dataset's file while another takes its place.
OUTGOING = ".tokenloom-outgoing"
# In a folder of tables, pyarrow and Spark pass over names that start with an underscore.
CLEANED_RECORD = "_cleaned.json"
CLEANED_FORMAT = "tokenloom-cleaned"
# The datasets library then loads these files, and no others.
CLEANED_PREFIX = "train-"

TOKENIZER_FOLDER = "tokenizer"
TOKENS_FOLDER = "tokens"
REPORT_PAGE = "report.html"
REPORT_JSON = "report.json"

# What a tokenizer's record stands for if it has no list of files.
_STANDARD_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "chat_template.jinja",
)
# With those that a loader would prefer to a saved tokenizer's files, or read along with them.
TOKENIZER_CLAIMS = (
    *_STANDARD_FILES,
    TOKENIZER_RECORD,
    *("tekken.json", "special_tokens_map.json", "added_tokens.json"),
    "additional_chat_templates/*.jinja",
)
LOG_FILES = (SKIPPED_FILE, DROPPED_FILE)
# Any of our folders has one of these, and so has what a glob such as **/*.json matches in it.
TELLTALE = re.compile(
    r"_cleaned|manifest|token(loom|izer)|(report|skipped|dropped)\.|(shard|train|val\w*)[-.]|.*\.jinja$"
)
_OPENING_BYTES = 1 << 16
_REPORT_TITLE = b"<title>Tokenizer health: "
# The keys that each log's rows must have, and may have.
_LOG_KEYS = {
    SKIPPED_FILE: ({"source", "reason"}, {"line", "record"}),
    DROPPED_FILE: ({"reason", "document"}, {"survivor", "sets"}),
}


class Written:
    """Tells whether tokenloom wrote a file. It remembers the latest folders' records."""

    def __init__(self) -> None:
        self._listed_in = lru_cache(256)(_files_on_record)

    def __contains__(self, file: Location) -> bool:
        if file.name in _LOG_KEYS:
            return file.name in self._listed_in(file.parent.address) or _is_log(file)
        if file.name in (REPORT_PAGE, REPORT_JSON):
            return _is_report(file)
        # A tokenizer keeps its named templates in a folder of their own.
        for folder, name in ((file.parent, file.name), (file.parent.parent, _last_two(file))):
            if name in (listed := self._listed_in(folder.address)):
                return listed[name] is None or listed[name] == _checksum(file)
        return False

    def possible_names(self, folder: Location) -> set[str]:
        """No file of another name in this folder is ours, unless it holds documents."""
        listed = [*self._listed_in(folder.address), *self._listed_in(folder.parent.address)]
        if CLEANED_RECORD in self._listed_in(folder.address):
            listed = [name for name in listed if not name.startswith(CLEANED_PREFIX)]
        return {*LOG_FILES, REPORT_PAGE, REPORT_JSON, *map(os.path.basename, listed)}


def _files_on_record(folder: str) -> dict[str, str | None]:
    place = Location(folder)
    return dataset_files(place) | _tokenizer_files(place) | _cleaned_files(place)


def _cleaned_files(folder: Location) -> dict[str, str | None]:
    record = _object_in(folder / CLEANED_RECORD, stamp=CLEANED_FORMAT)
    if record.get("format") != CLEANED_FORMAT:
        return {}
    names = _stored_names({"files": record.get("files")})
    logs = record["logs"] if isinstance(record.get("logs"), list) else []
    return dict.fromkeys([CLEANED_RECORD, *names, *map(str, logs)])


def list_files(folder: Location, *, checksums: bool = False) -> None:
    """Add the files in a saved tokenizer's folder to its record.

    A file with a checksum stops being ours when it changes, as weights do that are trained on.
    """
    import json

    record = json.loads((folder / TOKENIZER_RECORD).read())
    files = record.setdefault("files", {})
    for name in {*folder.files()} - {*files, TOKENIZER_RECORD}:
        files[name] = _checksum(folder / name) if checksums else None
    text = json.dumps(record, indent=2, sort_keys=True, ensure_ascii=False)
    (folder / TOKENIZER_RECORD).write(text.encode() + b"\n")


def dataset_files(folder: Location) -> dict[str, str | None]:
    manifest = _object_in(folder / MANIFEST_FILE, stamp=DATASET_FORMAT)
    if manifest.get("format") != DATASET_FORMAT:
        return {}
    # An input has the fields of a stored file too, and is the user's.
    return dict.fromkeys([MANIFEST_FILE, *_stored_names(manifest | {"inputs": None})])


def with_outgoing(manifest: bytes, names: Collection[str]) -> bytes:
    """The same dataset's manifest, for when these files of it have `OUTGOING` after their names."""
    import json

    def renamed(fields: dict[str, Any]) -> dict[str, Any]:
        is_named = fields.keys() == {"name", "size", "sha256"} and fields["name"] in names
        return fields | {"name": fields["name"] + OUTGOING} if is_named else fields

    return json.dumps(json.loads(manifest, object_hook=renamed), indent=2).encode()


def _stored_names(manifest: dict[str, Any]) -> Iterator[str]:
    pending: list[Any] = [manifest]
    for value in pending:
        if isinstance(value, dict):
            if {"size", "sha256"} <= value.keys() and isinstance(value.get("name"), str):
                yield value["name"]
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _tokenizer_files(folder: Location) -> dict[str, str | None]:
    record = _object_in(folder / TOKENIZER_RECORD)
    if not {"format_version", "fingerprint"} <= record.keys():
        return {}
    if not isinstance(files := record.get("files"), dict):
        files = dict.fromkeys(_STANDARD_FILES)
        # Only one vocabulary was saved, and it is the one that loads.
        if (folder / "tokenizer.json").exists():
            del files["tokenizer.model"]
    return files | {TOKENIZER_RECORD: None}


def _is_log(file: Location) -> bool:
    required, optional = _LOG_KEYS[file.name]
    row = _object(_opening(file).partition(b"\n")[0])
    return required <= row.keys() <= required | optional


def _is_report(file: Location) -> bool:
    if file.name == REPORT_PAGE:
        opening = _opening(file)
        return opening.startswith(b"<!doctype html>") and _REPORT_TITLE in opening
    report = _object_in(file, stamp="findings")
    return {"findings", "format_version", "languages_are_scripts"} <= report.keys()


def _object_in(file: Location, stamp: str = "") -> dict[str, Any]:
    """Empty if it is no JSON object. Another's file may be huge, so look for `stamp` first."""
    if (opening := _opening(file)) and stamp.encode() in opening:
        return _object(opening if len(opening) < _OPENING_BYTES else file.read())
    return {}


def _object(data: bytes) -> dict[str, Any]:
    # A warm `load` imports this module, and reads no JSON.
    import json

    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(data), dict):
            return content
    return {}


def _opening(file: Location) -> bytes:
    with suppress(OSError):
        if file.is_file():
            return file.read(0, _OPENING_BYTES)
    return b""


def _last_two(file: Location) -> str:
    return os.path.join(file.parent.name, file.name)


def _checksum(file: Location) -> str:
    from xxhash import xxh3_128

    digest = xxh3_128()
    with file.open() as stream:
        while block := stream.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
