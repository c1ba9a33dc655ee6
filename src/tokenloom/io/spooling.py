"""A list, a dict and a sort that move to temporary files, for rows that may outgrow memory.

The files have no names, so a killed process leaves nothing behind.
"""

from __future__ import annotations

import os
import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, pairwise, starmap
from typing import IO, Any, Generic, TypeVar

import msgspec

from tokenloom.io.disk import cannot_write_temporary
from tokenloom.io.temporary import temporary_file

_Row = TypeVar("_Row")
_Value = TypeVar("_Value")
_CHUNK_BYTES = 1 << 18
_USUAL_ROW_BYTES = 512
_MOST_IN_MEMORY = 40_000


class Spool:
    """Bytes that can only be added. Any number of threads and forks may read them at once."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self.size = 0

    def add(self, data: bytes | memoryview) -> None:
        if self._file is None:
            self._file = temporary_file()
            weakref.finalize(self, self._file.close)
        self.size += self._file.write(data)
        self._file.flush()

    def read(self, start: int, end: int) -> bytes:
        # pread leaves the file's position alone, which forks share.
        return os.pread(self._file.fileno(), end - start, start) if self._file else b""


class SpooledList(Generic[_Row]):
    """Rows can only be added. Any number of threads and forks may read them at once.

    Rows of a `kind` that msgspec knows are stored several times as fast as by pickle.
    """

    def __init__(self, rows: Iterable[_Row] = (), *, kind: type[_Row] | None = None) -> None:
        self._spool, self._kind = Spool(), kind
        # Where each chunk of rows starts and ends in the spool.
        self._bounds = [0]
        self._latest: list[_Row] = []
        self._length = self._latest_bytes = 0
        self.extend(rows)

    def append(self, row: _Row, text_bytes: int = 0) -> None:
        """`text_bytes` is for a row that may hold a long text."""
        self._latest.append(row)
        self._length += 1
        self._latest_bytes += _USUAL_ROW_BYTES + text_bytes
        if self._latest_bytes >= _CHUNK_BYTES:
            self._store((msgspec.msgpack.encode if self._kind else pickle.dumps)(self._latest))
            self._latest, self._latest_bytes = [], 0

    def extend(self, rows: Iterable[_Row]) -> None:
        for row in rows:
            self.append(row)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[_Row]:
        many: Any = list
        load = msgspec.msgpack.Decoder(many[self._kind]).decode if self._kind else pickle.loads
        return chain(chain.from_iterable(map(load, self._chunks())), self._latest)

    def __reduce__(self) -> tuple[Any, ...]:
        """An open file does not pickle, and a corpus takes its lists to a DataLoader's workers."""
        return SpooledList, (), ([*self._chunks()], self._latest, self._length, self._kind)

    def __setstate__(self, state: tuple[list[bytes], list[_Row], int, Any]) -> None:
        chunks, latest, self._length, self._kind = state
        self._latest = list(latest)
        for chunk in chunks:
            self._store(chunk)

    def _store(self, chunk: bytes) -> None:
        self._spool.add(chunk)
        self._bounds.append(self._spool.size)

    def _chunks(self) -> Iterator[bytes]:
        return starmap(self._spool.read, pairwise(self._bounds))


class SpooledDict(Generic[_Value]):
    """Keys are strings, and values are not None. A value that changes must be set again."""

    def __init__(self) -> None:
        self._latest: dict[str, _Value] = {}
        self._database: _Database | None = None

    def __setitem__(self, key: str, value: _Value) -> None:
        self._latest[key] = value
        if len(self._latest) == _MOST_IN_MEMORY:
            if self._database is None:
                self._database = _Database("(key PRIMARY KEY, value) WITHOUT ROWID")
            self._database.add(self._latest.items())
            self._latest = {}

    def get(self, key: str) -> _Value | None:
        if key in self._latest or self._database is None:
            return self._latest.get(key)
        return next(self._database.values("WHERE key = ?", key), None)

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def __bool__(self) -> bool:
        return bool(self._latest or self._database)


def spooled_sorted(rows: Iterable[_Row], key: Callable[[_Row], str] = str) -> Iterator[_Row]:
    """As `sorted`, and as stable."""
    rest = iter(rows)
    first = list(islice(rest, _MOST_IN_MEMORY))
    if len(first) < _MOST_IN_MEMORY:
        return iter(sorted(first, key=key))
    database = _Database("(key, value)")
    database.add((key(row), row) for row in chain(first, rest))
    return database.values("ORDER BY key, rowid")


class _Database:
    """A table of keys and pickled values, of which SQLite holds a few megabytes in memory."""

    def __init__(self, columns: str) -> None:
        # Few runs come this far, so the others are spared the import.
        import sqlite3

        self._error = sqlite3.OperationalError
        self._connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self._connection.execute(f"CREATE TABLE rows {columns}")

    def add(self, items: Iterable[tuple[str, Any]]) -> None:
        rows = ((_as_bytes(key), pickle.dumps(value)) for key, value in items)
        with _reporting(self._error):
            self._connection.executemany("REPLACE INTO rows VALUES (?, ?)", rows)

    def values(self, clause: str, *keys: str) -> Iterator[Any]:
        query = f"SELECT value FROM rows {clause}"
        with _reporting(self._error):
            for (value,) in self._connection.execute(query, [*map(_as_bytes, keys)]):
                yield pickle.loads(value)


def _as_bytes(key: str) -> bytes:
    """They sort as the strings do. A file's name may hold lone surrogates."""
    return key.encode("utf-8", "surrogatepass")


@contextmanager
def _reporting(failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failure as error:
        raise cannot_write_temporary(error) from error
