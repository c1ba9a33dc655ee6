"""Work that requests leave for the background loop, within fixed bounds."""

import threading
from collections.abc import Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")

_MOST_TEXTS = 2_000
_MOST_CHARACTERS = 1 << 20


class Backlog(Generic[Item]):
    def __init__(self) -> None:
        self._items: list[Item] = []
        self._texts = self._characters = 0
        self._lock = threading.Lock()

    def offer(self, item: Item, texts: Sequence[str]) -> bool:
        """False if there is no room for `texts`, which the item holds."""
        count, size = max(1, len(texts)), sum(map(len, texts))
        with self._lock:
            # The last item may overshoot, or a full backlog would favour short texts.
            is_full = self._texts >= _MOST_TEXTS or self._characters >= _MOST_CHARACTERS
            if is_full or size > _MOST_CHARACTERS:
                return False
            self._items.append(item)
            self._texts += count
            self._characters += size
        return True

    def take(self) -> list[Item]:
        with self._lock:
            items, self._items = self._items, []
            self._texts = self._characters = 0
        return items
