"""Transactions on SQLite or PostgreSQL, which behave alike on both."""

import json
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Table, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from tokenloom.errors import InputError, TokenloomError
from tokenloom.registry import connecting, schema

# The advisory lock that PostgreSQL's writers take in turn.
_WRITERS = int.from_bytes(b"tokenloo")
T = TypeVar("T")
Rows = Sequence[Mapping[str, Any]]


class DatabaseError(TokenloomError):
    """The database did not answer, or refused a statement."""


class NoRegistryError(InputError):
    """Nothing was ever written there."""


class Database:
    """Connects on first use. The first write creates the registry; a read never does."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._url = connecting.parse(location)
        # A SQLite file's absolute path, or None for a server.
        self.path = connecting.path_of(self._url)
        # For messages: it holds no password.
        self.place = self.path or connecting.without_secrets(self._url)
        self._engine = connecting.engine_for(self._url)
        self._process = os.getpid()
        self._exists = False
        weakref.finalize(self, _close_in, self._process, self._engine)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Every statement sees the same moment."""
        # A file that was there and is gone is an outage, and no mistake of the caller's.
        if self.path and not self._exists and not os.path.exists(self.path):
            raise self._absent()
        with self._connection() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            if not (self._exists or schema.exists(connection)):
                raise self._absent()
            self._exists = True
            schema.check(connection, self.place)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One writer at a time, across processes and hosts; all of it happens, or none."""
        if self.path and not self._exists:
            connecting.create_file(self.path)
        with self._connection() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(connecting.POSTGRESQL_TIMEOUTS)
                connection.execute(select(func.pg_advisory_xact_lock(_WRITERS)))
            if not (self._exists or schema.exists(connection)):
                schema.create(connection, self.place)
            schema.check(connection, self.place)
            yield connection
            connection.commit()
            self._exists = True

    def create(self) -> None:
        """Make an empty registry, unless there is one."""
        with self.write():
            pass

    def close(self) -> None:
        """Drop idle connections. A later call makes new ones."""
        self._leave_parents_connections()
        self._engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        self._leave_parents_connections()
        try:
            with self._engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            # SQLAlchemy's own message would quote the statement and its values.
            cause = getattr(error, "orig", None) or type(error).__name__
            reason = connecting.hide_secrets(str(cause), self._url).partition("\n")[0].rstrip(".")
            if getattr(cause, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                raise InputError(
                    f"{self.place} is not a sound registry: {reason}. "
                    "Check the path, or restore a backup."
                ) from None
            raise DatabaseError(
                f"Cannot use the registry {self.place}: {reason}. "
                "Check that it is there and that you have access, then try again."
            ) from None

    def _leave_parents_connections(self) -> None:
        if self._process != os.getpid():
            self._engine.dispose(close=False)
            self._process = os.getpid()

    def _absent(self) -> NoRegistryError:
        return NoRegistryError(
            f"There is no registry at {self.place}. Publish a tokenizer to make one, or name "
            "another with registry=, --registry or TOKENLOOM_REGISTRY."
        )


def _close_in(process: int, engine: Any) -> None:
    engine.dispose(close=process == os.getpid())


def stored_json(text: str, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(json.loads(text), kind)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{what} in the registry is damaged: {error}. Restore a backup.") from None


def upsert(connection: Connection, table: Table, rows: Rows, *, add: Sequence[str] = ()) -> None:
    """Insert rows. Where the key exists, the columns in `add` are summed and the rest replaced."""
    if not rows:
        return
    insert = _insert(connection, table)
    changes = {
        name: table.c[name] + insert.excluded[name] if name in add else insert.excluded[name]
        for name in rows[0]
        if not table.c[name].primary_key
    }
    keys = list(table.primary_key)
    connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)


def insert_new(connection: Connection, table: Table, rows: Rows) -> None:
    """Insert the rows whose keys are not there yet."""
    if rows:
        connection.execute(_insert(connection, table).on_conflict_do_nothing(), rows)


def _insert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)
