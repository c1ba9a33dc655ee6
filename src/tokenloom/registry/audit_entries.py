"""Reading the audit log."""

from typing import Any

from msgspec import Struct
from sqlalchemy import select

from tokenloom.arguments import whole_number
from tokenloom.registry.audit_log import storable
from tokenloom.registry.database import Database, stored_json
from tokenloom.registry.tables import audit_log

_LONGEST_PAGE = 10_000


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
