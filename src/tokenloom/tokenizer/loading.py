"""From a tokenizer's name to its files, and from those to a Tokenizer.

A warm `load` runs this module, so all that is slow to import waits for its first use.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from tokenloom.errors import InputError
from tokenloom.io import Location, is_url, is_web
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.engine import Engine, compile_tables, table_cache
from tokenloom.tokenizer.engine.table_cache import Tables
from tokenloom.tokenizer.formats.locating import (
    GGUF_MAGIC,
    MARIAN_PARTNERS,
    MERGES_ENDINGS,
    NAMED_TEMPLATES,
    RECORD,
    REMOTE_NAMES,
    SETTINGS_NAMES,
    Sources,
    is_gguf,
    sources_at,
)

_FILE_ENDINGS = (".json", ".model", ".tiktoken", ".txt", ".gguf")


@contextmanager
def find_files(source: str | os.PathLike[str], revision: str | None = None) -> Iterator[Sources]:
    """Try `source` as a store's URL, a path, one of OpenAI's encodings, and then a hub id.

    A store's files are copied to the disk for the length of the block.
    """
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        raise InputError(f"{source!r:.80} names no tokenizer. Give a path, a name or a hub id.")
    if isinstance(source, str) and is_url(source):
        with _copied(Location(source)) as path:
            _refuse_revision(path, revision)
            yield sources_at(path)
    elif os.path.exists(path := os.path.expanduser(source)):
        _refuse_revision(path, revision)
        yield sources_at(path)
    elif isinstance(source, str) and _could_be_name(source):
        yield _fetch(source, revision)
    else:
        raise InputError(
            f"{path}: there is no such file or folder. Check the path, or give an OpenAI "
            "encoding such as o200k_base or a hub id such as openai-community/gpt2."
        )


def load_files(
    sources: Sources, pattern: str | None = None, special_tokens: Mapping[str, int] | None = None
) -> Tokenizer:
    """A folder that tokenloom saved is checked against its record."""
    engine = Engine(_tables_of(sources, pattern, special_tokens))
    if (path := sources.find(RECORD)) is None:
        return Tokenizer(engine)

    from tokenloom.tokenizer.formats.folder import check_record, read_record

    record = read_record(path)
    tok = Tokenizer(engine, record.provenance)
    check_record(record, path, tok.fingerprint, tok.encode)
    return tok


def _fetch(name: str, revision: str | None) -> Sources:
    from tokenloom.tokenizer.formats import openai_encodings

    if name in openai_encodings.NAMES:
        _refuse_revision(name, revision)
        return openai_encodings.fetch(name)

    from tokenloom.tokenizer.formats import hub

    return hub.fetch(name, revision)


@contextmanager
def _copied(source: Location) -> Iterator[str]:
    """The path of a local copy. Errors in the block name the URL in its place."""
    from tokenloom.io.temporary import temporary_folder
    from tokenloom.tokenizer.formats.files import blaming, check_size
    from tokenloom.tokenizer.formats.gguf import container

    if is_web(source.address):
        raise InputError(
            f"{source} is a web address, which cannot list the settings beside a vocabulary. "
            "Download the files, or give a hub id such as openai-community/gpt2."
        )
    folder, file = (source.parent, source.name) if source.is_file() else (source, "")
    if not (names := folder.names()):
        raise InputError(f"{folder}: there is no such file or folder. Check the URL.")
    # A model's weights beside it are not fetched.
    wanted = {file, RECORD, *MARIAN_PARTNERS, *REMOTE_NAMES, *SETTINGS_NAMES}
    names = [name for name in names if name in wanted or name.endswith(MERGES_ENDINGS)]
    names += [f"{NAMED_TEMPLATES}/{name}" for name in (folder / NAMED_TEMPLATES).files()]
    with temporary_folder() as scratch:
        for name in names:
            each = folder / name
            is_model = name == file and each.read(0, len(GGUF_MAGIC)) == GGUF_MAGIC
            with blaming(str(each)):
                check_size(0 if is_model else each.size(), partial(_head, each))
            data = each.read(0, container.MOST_BYTES if is_model else None)
            (Location(scratch, synced=False) / name).write(data)
        try:
            yield (Location(scratch) / file).address
        except InputError as error:
            raise type(error)(str(error).replace(scratch, str(folder))) from error


def _head(source: Location, size: int) -> bytes:
    with source.open(seekable=False) as file, source.explained():
        return file.read(size)


def _could_be_name(source: str) -> bool:
    parts = source.split("/")
    return (
        len(parts) <= 2
        and all(part[:1].isalnum() for part in parts)
        and all(c.isascii() and (c.isalnum() or c in "-_./") for c in source)
        and not source.endswith(_FILE_ENDINGS)
    )


def _refuse_revision(source: str, revision: str | None) -> None:
    if revision is not None:
        raise InputError(f"{source} is not on the hub, so it has no revisions. Leave revision out.")


def _tables_of(
    sources: Sources, pattern: str | None, special_tokens: Mapping[str, int] | None
) -> Tables:
    named = list(special_tokens.items()) if isinstance(special_tokens, Mapping) else special_tokens
    entry = _entry_for(sources, (pattern, named))
    if entry and (cached := table_cache.read(entry)):
        _repeat_warnings(bytes(cached["warnings"]).decode())
        return cached
    tables = _compile(sources, pattern, special_tokens)
    # A file that changed while it was read must not be filed under its old content.
    if entry and entry == _entry_for(sources, (pattern, named)):
        table_cache.write(entry, tables)
    return tables


def _entry_for(sources: Sources, options: object) -> str | None:
    if not is_gguf(sources.main):
        return table_cache.entry_for([sources.main, *sources.beside], options)
    from tokenloom.tokenizer.formats.gguf import container

    # Its reader reports any damage.
    with suppress(InputError), container.mapped(sources.main) as data:
        digest = hashlib.sha256(data[: container.Metadata(data).end]).hexdigest()
        return table_cache.entry_for((), (digest, options))
    return None


def _compile(
    sources: Sources, pattern: str | None, special_tokens: Mapping[str, int] | None
) -> Tables:
    import msgspec

    from tokenloom.tokenizer.formats import notices, reading

    with notices.noted() as warnings:
        spec = reading.read(sources, pattern=pattern, special_tokens=special_tokens)
    try:
        tables = compile_tables(spec)
    except InputError as error:
        raise type(error)(f"{sources.main}: {error}") from None
    return tables | {
        "spec": msgspec.msgpack.encode(spec),
        "warnings": "\0".join(warnings).encode(errors="replace"),
    }


def _repeat_warnings(warnings: str) -> None:
    if warnings:
        from tokenloom.tokenizer.formats import notices

        for warning in warnings.split("\0"):
            notices.warn(warning)
