"""The log of who did what. The database refuses to change a row, or to delete one before its time.

The retention period is the log's own newest entry about it. So it cannot change without a record,
and needs no table that an older release lacks. Without such an entry, nothing expires.
"""

import getpass
import json
import logging
import os
import time
from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Select, func, select

from tokenloom.arguments import whole_number
from tokenloom.registry import schema
from tokenloom.registry.database import Database, stored_json
from tokenloom.registry.schema import audit_log

_LONGEST_PAGE = 10_000

_DAY = 86_400
_LONGEST_DAYS = 36_500
# In one transaction, so that other writers get their turn while a large log is cut down.
_MOST_EXPIRED = 50_000
# These never expire, as they explain what is missing.
_SET, _EXPIRE = _KEPT = ("set_audit_retention", "expire_audit")


def record(
    connection: Connection,
    action: str,
    subject: str,
    *,
    actor: str | None = None,
    detail: Mapping[str, object] | None = None,
    when: float | None = None,
) -> None:
    """Call it in the transaction of the deed, so that neither is kept without the other."""
    _append(connection, action, subject, actor, detail or {}, when)
    # Here too, since many registries have no server.
    _expire(connection)


def _append(
    connection: Connection,
    action: str,
    subject: str,
    actor: str | None,
    detail: Mapping[str, object],
    when: float | None = None,
) -> None:
    row = {
        # Entries expire by the database's clock, so a slow host must not backdate them.
        "time": max(time.time(), schema.now(connection)) if when is None else when,
        "actor": actor_or_user(actor),
        "action": action,
        "subject": storable(subject),
        "detail": json.dumps(dict(detail)),
    }
    connection.execute(audit_log.insert(), row)


def actor_or_user(actor: str | None) -> str:
    try:
        return storable(actor or getpass.getuser())
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def storable(text: str) -> str:
    """PostgreSQL holds no NUL, and neither database holds a lone surrogate."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


class Entry(Struct, frozen=True):
    id: int
    time: float
    actor: str
    action: str
    subject: str
    detail: dict[str, Any]


def listed(
    database: Database, *, limit: int, before: int | None, action: str | None
) -> list[Entry]:
    """Newest first. `before` is an entry's id, from which to go on."""
    query = select(*(audit_log.c[name] for name in Entry.__struct_fields__))
    if before is not None:
        query = query.where(audit_log.c.id < whole_number("before", before, 1, 2**63 - 1))
    if action is not None:
        query = query.where(audit_log.c.action == storable(action))
    limit = whole_number("limit", limit, 1, _LONGEST_PAGE)
    with database.read() as connection:
        rows = connection.execute(query.order_by(audit_log.c.id.desc()).limit(limit))
        return [_entry(**row._asdict()) for row in rows]


def _entry(detail: str, **row: Any) -> Entry:
    return Entry(**row, detail=stored_json(detail, dict[str, Any], f"Audit entry {row['id']}"))


class _Retention(Struct):
    days: int | None


def retention(connection: Connection) -> int | None:
    """In days."""
    if not schema.has_had_retention(connection):
        return None
    settings = select(audit_log.c.detail).where(audit_log.c.action == _SET)
    newest = connection.scalar(settings.order_by(audit_log.c.id.desc()).limit(1))
    return stored_json(newest, _Retention, "The audit log's retention").days if newest else None


def set_retention(database: Database, days: int | None, *, actor: str | None = None) -> int:
    """Returns how many entries it deleted."""
    if days is not None:
        days = whole_number("days", days, 1, _LONGEST_DAYS, flag=False)
    with database.write() as connection:
        schema.protect_audit_log(connection, None if days is None else days * _DAY, _KEPT)
        _append(connection, _SET, "audit log", actor, {"days": days})
    return sum(iter(lambda: delete_expired(database), 0))


def delete_expired(database: Database) -> int:
    """One batch. It takes the write lock only if there is something to delete."""
    with database.read() as connection:
        cutoff = _cutoff(connection)
        if cutoff is None or connection.scalar(_older_than(cutoff).limit(1)) is None:
            return 0
    with database.write() as connection:
        return _expire(connection)


def _expire(connection: Connection) -> int:
    if (cutoff := _cutoff(connection)) is None:
        return 0
    batch = _older_than(cutoff).limit(_MOST_EXPIRED)
    count = connection.execute(select(func.count()).select_from(batch.subquery())).scalar_one()
    if count:
        # First, or SQLite could give this entry the id of a deleted one.
        _append(connection, _EXPIRE, "audit log", "retention", {"entries": count, "before": cutoff})
        connection.execute(audit_log.delete().where(audit_log.c.id.in_(batch)))
    return count


def _cutoff(connection: Connection) -> int | None:
    """A midnight in UTC, or a busy log would gain an entry about expiry at every sync."""
    if (days := retention(connection)) is None:
        return None
    # Expiry must never stop a deed, such as revoking a key.
    may_delete = select(func.has_table_privilege(audit_log.name, "DELETE"))
    if connection.dialect.name == "postgresql" and not connection.scalar(may_delete):
        _warn_of_grant()
        return None
    return (schema.now(connection) // _DAY - days) * _DAY


@cache
def _warn_of_grant() -> None:
    logging.getLogger("tokenloom").warning(
        "This role cannot delete the audit log's expired entries. Grant it DELETE on audit_log."
    )


def _older_than(cutoff: int) -> Select[Any]:
    expired = (audit_log.c.time < cutoff) & audit_log.c.action.not_in(_KEPT)
    return select(audit_log.c.id).where(expired).order_by(audit_log.c.time)
