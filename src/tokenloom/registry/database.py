"""Connections and transactions on SQLite or PostgreSQL, which behave alike on both."""

import json
import os
import re
import sqlite3
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    NullPool,
    Table,
    create_engine,
    func,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from tokenloom.errors import InputError, TokenloomError
from tokenloom.io.disk import NO_INODES, has_no_inodes
from tokenloom.registry import schema

# The advisory lock that PostgreSQL's writers take in turn.
_WRITERS = int.from_bytes(b"tokenloo")
T = TypeVar("T")
Rows = Sequence[Mapping[str, Any]]

_WAIT_SECONDS = 30
# A writer that hangs or vanishes loses the lock before those behind it give up.
POSTGRESQL_TIMEOUTS = (
    f"SELECT set_config('lock_timeout', '{_WAIT_SECONDS}s', true), "
    f"set_config('idle_in_transaction_session_timeout', '{_WAIT_SECONDS - 10}s', true)"
)
_LIBPQ_DEFAULTS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
_FORMS = "Give a file's path, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


class DatabaseError(TokenloomError):
    """The database did not answer, or refused a statement."""


class NoRegistryError(InputError):
    """Nothing was ever written there."""


class Database:
    """Connects on first use. The first write creates the registry; a read never does."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._url = parse(location)
        # A SQLite file's absolute path, or None for a server.
        self.path = path_of(self._url)
        # For messages: it holds no password.
        self.place = self.path or without_secrets(self._url)
        self._engine = engine_for(self._url)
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
            create_file(self.path)
        with self._connection() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(POSTGRESQL_TIMEOUTS)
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
            reason = hide_secrets(str(cause), self._url).partition("\n")[0].rstrip(".")
            if getattr(cause, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                raise InputError(
                    f"{self.place} is not a sound registry: {reason}. "
                    "Check the path, or restore a backup."
                ) from None
            if self.path:
                _explain_full_disk(self.path, cause)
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


def parse(location: str | os.PathLike[str]) -> URL:
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise InputError(f"The registry's location is {location!r:.80}. {_FORMS}.")
    # A mistyped URL or a libpq string must not become a file named for its password.
    if "://" not in text and not re.search(r"^postgres(ql)?[:+]|(^| )(dbname|password)=", text):
        return _file_url(text)
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # With a bare @ in a password, its end would be taken for the host, and shown.
    if url is None or "@" in f"{url.host}{url.database}":
        raise InputError(f"The registry's URL is malformed. {_FORMS}, and write an @ as %40.")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database and not url.host:
        return _file_url(url.database)
    raise InputError(f"A registry cannot be at {without_secrets(url)}. {_FORMS}.")


def _file_url(path: str) -> URL:
    if path == ":memory:" or os.path.isdir(path := os.path.expanduser(path)):
        raise InputError(f"The registry {path} is not a file. Name one, such as registry.db.")
    return URL.create("sqlite", database=os.path.abspath(path))


def path_of(url: URL) -> str | None:
    return url.database if url.drivername == "sqlite" else None


def without_secrets(url: URL) -> str:
    return url.set(drivername=url.get_backend_name(), query={}).render_as_string()


def hide_secrets(message: str, url: URL) -> str:
    for secret in filter(None, (url.password, *url.normalized_query.get("password", ()))):
        message = message.replace(secret, "***")
    return message


def engine_for(url: URL) -> Engine:
    if path := path_of(url):
        return create_engine("sqlite://", creator=lambda: _open_file(path), poolclass=NullPool)
    try:
        return create_engine(
            url.set(query=_LIBPQ_DEFAULTS | dict(url.query)),
            pool_pre_ping=True,
            # A writer must see what was committed while it waited for the lock.
            isolation_level="READ COMMITTED",
        )
    except ImportError:
        raise InputError(
            "A registry on PostgreSQL needs a driver: pip install 'tokenloom[postgres]'."
        ) from None
    except ArgumentError:
        raise InputError(f"The registry's URL is malformed. {_FORMS}.") from None


def create_file(path: str) -> None:
    # Closing a descriptor of a file in use would drop this process's SQLite locks on it.
    if not os.path.exists(path):
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            sqlite3.connect(path).close()
        except (OSError, sqlite3.Error) as error:
            _explain_full_disk(path, error)
            raise InputError(
                f"Cannot create the registry {path}: {error}. Choose a place that you can write to."
            ) from None


def _explain_full_disk(path: str, cause: object) -> None:
    is_full = getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL"
    if is_full or has_no_inodes(os.path.dirname(path)):
        raise DatabaseError(
            f"Cannot write the registry {path}: {'The disk is full' if is_full else NO_INODES}. "
            "Free some space and try again."
        ) from None


def _open_file(path: str) -> sqlite3.Connection:
    """It never creates the file, and leaves BEGIN to us."""
    connection = sqlite3.connect(
        f"{Path(path).as_uri()}?mode=rw", uri=True, timeout=_WAIT_SECONDS, isolation_level=None
    )
    connection.execute("PRAGMA foreign_keys = ON")
    return connection
