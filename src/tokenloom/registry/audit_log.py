"""The log of who did what. The database refuses to change or delete its rows."""

import getpass
import json
import os
import time
from collections.abc import Mapping

from sqlalchemy import Connection

from tokenloom.registry.tables import audit_log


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
    row = {
        "time": time.time() if when is None else when,
        "actor": actor_or_user(actor),
        "action": action,
        "subject": storable(subject),
        "detail": json.dumps(dict(detail or {})),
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
