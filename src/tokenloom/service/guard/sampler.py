"""Picks prompts for replay. They wait in memory, and reach the database redacted and encrypted."""

import random
import threading
import time
from collections.abc import Sequence

from cryptography.fernet import Fernet

from tokenloom.registry import samples
from tokenloom.registry.database import Database

# A longer text is passed over, since a cut could leave half of a secret that redaction then misses.
_LONGEST_TEXT = 32_768
_MOST_WAITING_CHARACTERS = 1 << 20
_MOST_WAITING = 1000


class Sampler:
    def __init__(self, key: Fernet, share: float, hours: float) -> None:
        self._key = key
        self._share, self._seconds = share, hours * 3600
        self._waiting: list[tuple[str, float, str]] = []
        self._characters = 0
        self._lock = threading.Lock()

    def offer(self, model: str, texts: Sequence[str]) -> None:
        if random.random() >= self._share:
            return
        expires = time.time() + self._seconds
        with self._lock:
            for text in texts:
                if self._characters > _MOST_WAITING_CHARACTERS:
                    return
                if 0 < len(text) <= _LONGEST_TEXT and len(self._waiting) < _MOST_WAITING:
                    self._waiting.append((model, expires, text))
                    self._characters += len(text)

    def flush(self, database: Database) -> None:
        """If the database is down the samples are dropped: text is not kept waiting for it."""
        with self._lock:
            taken, self._waiting, self._characters = self._waiting, [], 0
        if taken:
            samples.store(database, self._key, taken)
