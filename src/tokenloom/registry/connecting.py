"""From a path or URL to an engine, and to words for it that give no password away."""

import os
import re
import sqlite3
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from tokenloom.errors import InputError

_WAIT_SECONDS = 30
# A writer that hangs or vanishes loses the lock before those behind it give up.
POSTGRESQL_TIMEOUTS = (
    f"SELECT set_config('lock_timeout', '{_WAIT_SECONDS}s', true), "
    f"set_config('idle_in_transaction_session_timeout', '{_WAIT_SECONDS - 10}s', true)"
)
_LIBPQ_DEFAULTS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
_FORMS = "Give a file's path, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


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
            raise InputError(
                f"Cannot create the registry {path}: {error}. Choose a place that you can write to."
            ) from None


def _open_file(path: str) -> sqlite3.Connection:
    """It never creates the file, and leaves BEGIN to us."""
    connection = sqlite3.connect(
        f"{Path(path).as_uri()}?mode=rw", uri=True, timeout=_WAIT_SECONDS, isolation_level=None
    )
    connection.execute("PRAGMA foreign_keys = ON")
    return connection
