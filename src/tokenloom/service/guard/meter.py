"""A worker's usage on its way to the database: kept until it is there, and added only once."""

import secrets
import threading
import time

from tokenloom.registry import usage
from tokenloom.registry.database import Database, Rows

_DAY = 86_400


class Meter:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, int, str], list[int]] = {}
        self._lock = threading.Lock()
        self._worker = secrets.token_hex(16)
        self._number = 0
        self._batch: Rows = []

    def add(self, key_id: str, model: str, tokens: int, requests: int = 1) -> None:
        with self._lock:
            counts = self._counts.setdefault((key_id, int(time.time() // _DAY), model), [0, 0])
            counts[0] += requests
            counts[1] += tokens

    def flush(self, database: Database) -> None:
        # A batch that failed may have arrived all the same, so it is sent again unchanged.
        self._send(database)
        with self._lock:
            counts, self._counts = self._counts, {}
        self._number += 1
        self._batch = _rows(counts)
        self._send(database)

    def unsaved(self) -> Rows:
        with self._lock:
            return [*self._batch, *_rows(self._counts)]

    def _send(self, database: Database) -> None:
        if self._batch:
            with database.write() as connection:
                usage.add_once(connection, self._worker, self._number, self._batch)
            self._batch = []


def _rows(counts: dict[tuple[str, int, str], list[int]]) -> Rows:
    return [
        {
            "key_id": key_id,
            "day": time.strftime("%Y-%m-%d", time.gmtime(day * _DAY)),
            "model": model,
            "requests": requests,
            "tokens": tokens,
        }
        for (key_id, day, model), (requests, tokens) in counts.items()
    ]
