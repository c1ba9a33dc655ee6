"""Counts that requests add to, and that the background loop takes away."""

import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, TypeVar

Row = TypeVar("Row", bound=Hashable)


class Tally(Generic[Row]):
    def __init__(self) -> None:
        self._rows: defaultdict[Row, Counter[str]] = defaultdict(Counter)
        self._lock = threading.Lock()

    def add(self, row: Row, figures: Mapping[str, int]) -> None:
        with self._lock:
            counts = self._rows[row]
            for figure, amount in figures.items():
                if amount:
                    counts[figure] += amount

    @contextmanager
    def taken(self) -> Iterator[dict[Row, Counter[str]]]:
        """All that was added. If the block fails, what it left in the dict is put back."""
        with self._lock:
            rows, self._rows = self._rows, defaultdict(Counter)
        try:
            yield rows
        except BaseException:
            for row, figures in rows.items():
                self.add(row, figures)
            raise
