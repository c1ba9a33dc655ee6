"""Refusals for the audit log, counted by kind so that a flood makes few entries."""

import threading
import time
from typing import NamedTuple

from tokenloom.registry import audit_log
from tokenloom.registry.database import Database

_WINDOW_SECONDS = 60
_MOST_KINDS = 50


class Kind(NamedTuple):
    actor: str
    route: str
    status: int
    code: str
    client: str


_OTHERS = Kind("various", "various", 0, "various", "various")


class RefusalLog:
    """A kind is written when it first occurs in a minute, and its repeats when the minute ends."""

    def __init__(self) -> None:
        # The time of each kind's first unwritten refusal, and how many there are.
        self._waiting: dict[Kind, tuple[float, int]] = {}
        self._written: set[Kind] = set()
        self._seen: set[Kind] = set()
        self._window = time.monotonic()
        self._lock = threading.Lock()

    def add(self, kind: Kind) -> None:
        with self._lock:
            if kind not in self._seen and len(self._seen) >= _MOST_KINDS:
                kind = _OTHERS
            self._seen.add(kind)
            first, count = self._waiting.get(kind) or (time.time(), 0)
            self._waiting[kind] = first, count + 1

    def flush(self, database: Database, *, everything: bool = False) -> None:
        ended = everything or time.monotonic() - self._window >= _WINDOW_SECONDS
        with self._lock:
            due = {
                kind: figures
                for kind, figures in self._waiting.items()
                if ended or kind not in self._written
            }
        if due:
            with database.write() as connection:
                for (actor, route, status, code, client), (first, count) in due.items():
                    detail = {"status": status, "code": code, "client": client, "count": count}
                    audit_log.record(
                        connection, "refuse", route, actor=actor, detail=detail, when=first
                    )
        with self._lock:
            for kind, (_, count) in due.items():
                if since := self._waiting.pop(kind)[1] - count:
                    self._waiting[kind] = time.time(), since
            self._written |= due.keys()
            if ended:
                self._written, self._seen = set(), set(self._waiting)
                self._window = time.monotonic()
