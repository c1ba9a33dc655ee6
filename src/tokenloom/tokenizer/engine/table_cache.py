"""Keeps compiled tables on disk, so that a second start parses and compiles nothing.

An entry is named by a digest of all that made it, this package's own files included, and begins
with a digest of itself. One that is stale, damaged or cannot be read is simply built again.
Each user has their own entries, since tables hold a whole tokenizer and decide its ids.
"""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from tokenloom import _kernel
from tokenloom.io.caches import cache_folder, is_own, make_folder, open_own
from tokenloom.io.disk import writing_aside

Tables = Mapping[str, bytes | memoryview | int]

_ENDING = ".tables"
_MOST_BYTES = 2**30
# A larger file is no tokenizer, and its reader should say so before anything reads it all.
_LARGEST_SOURCE = 2**29
_DIGEST_SIZE = 32
_ALIGNMENT = 16
# Of the package's folders, those whose code makes tables, or may be imported by code that does.
_MAKERS = ("compat", "io", "tokenizer", "unicode")


def cached(key: object, make: Callable[[], Tables]) -> Tables:
    """For tables that come from no file. `key` must stand for all that they are made of."""
    entry = entry_for((), key)
    if entry and (tables := read(entry)):
        return tables
    tables = make()
    if entry:
        write(entry, tables)
    return tables


def entry_for(paths: Iterable[str], options: object) -> str | None:
    """The entry's path. None if the cache is off, or a source is no small, readable file."""
    if not (folder := _folder()):
        return None
    digest = hashlib.sha256(ascii((options, _code_stamp(), os.geteuid())).encode())
    for path in paths:
        if not os.path.isfile(path):
            return None
        try:
            if os.path.getsize(path) > _LARGEST_SOURCE:
                return None
            with open(path, "rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
        except OSError:
            return None
        digest.update(os.fsencode(os.path.basename(path)) + b"\0" + content)
    return os.path.join(folder, digest.hexdigest() + _ENDING)


def read(entry: str) -> Tables | None:
    try:
        with open(open_own(entry), "rb") as file:
            data = file.read()
    except OSError:
        return None
    body = memoryview(data)[_DIGEST_SIZE:]
    if data[:_DIGEST_SIZE] != _seal(entry, [body]):
        return None
    with suppress(OSError):
        os.utime(entry)
    header = data[_DIGEST_SIZE : data.index(b"\0", _DIGEST_SIZE)]
    start = _aligned(len(header) + 1)
    tables: dict[str, memoryview | int] = {}
    for name, kind, number in map(str.split, header.decode().splitlines()):
        if kind == "number":
            tables[name] = int(number)
        else:
            tables[name] = body[start : start + int(number)]
            start += _aligned(int(number))
    return tables


def write(entry: str, tables: Tables) -> None:
    """Does nothing where the folder cannot be written."""
    header = "".join(
        f"{name} number {value}\n" if isinstance(value, int) else f"{name} bytes {len(value)}\n"
        for name, value in tables.items()
    )
    arrays = [header.encode() + b"\0", *(v for v in tables.values() if not isinstance(v, int))]
    body = [part for array in arrays for part in (array, bytes(-len(array) % _ALIGNMENT))]
    with suppress(OSError):
        make_folder(folder := os.path.dirname(entry))
        # Not synced, since an entry that a crash has cut short fails its digest.
        with writing_aside(entry, synced=False, private=True) as file:
            file.writelines([_seal(entry, body), *body])
        _drop_least_used(folder)


def _folder() -> str:
    if (chosen := os.environ.get("TOKENLOOM_TABLES_DIR")) is not None:
        return os.path.expanduser(chosen)
    return cache_folder("tables")


@functools.cache
def _code_stamp() -> str:
    """Taken once, since a process keeps the code that it has imported."""
    return ascii(_package_files(os.path.dirname(_kernel.__file__), _MAKERS))


def _package_files(folder: str, only: tuple[str, ...] = ()) -> list[tuple[str, int, int]]:
    files = []
    for item in os.scandir(folder):
        if not item.is_dir():
            files.append((item.name, item.stat().st_size, item.stat().st_mtime_ns))
        elif item.name in only if only else item.name != "__pycache__":
            files += _package_files(item.path)
    return sorted(files)


def _seal(entry: str, body: Iterable[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256(os.fsencode(os.path.basename(entry)))
    for part in body:
        digest.update(part)
    return digest.digest()


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _drop_least_used(folder: str) -> None:
    entries = []
    for item in os.scandir(folder):
        # Another process may be deleting here too.
        with suppress(OSError):
            if item.name.endswith(_ENDING) and is_own(found := item.stat(follow_symlinks=False)):
                entries.append((found.st_mtime_ns, found.st_size, item.path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if (total := total + size) > _MOST_BYTES:
            with suppress(OSError):
                os.unlink(path)
