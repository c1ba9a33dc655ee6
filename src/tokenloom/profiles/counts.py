"""Counting the ids of documents, and adding such counts up."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenloom import _kernel
from tokenloom.profiles.scripts import SCRIPTS

# Lengths keep this many leading bits, which makes four ranges to each doubling.
_LENGTH_BITS = 3


class Counts(Struct, frozen=True):
    """Sums over documents, so they depend neither on the order nor on how work was divided."""

    # `rows`, packed, so that counts compare by value and can be sent between workers.
    table: bytes = b""
    # Documents by the least length of their range, and by their main script.
    lengths: dict[int, int] = {}
    scripts: dict[str, int] = {}

    @property
    def rows(self) -> NDArray[np.int64]:
        """For each id that occurs, in order: the id, its count, and the documents that hold it."""
        return np.frombuffer(self.table, "<i8").reshape(-1, 3)

    def __add__(self, other: Counts) -> Counts:
        rows = np.concatenate([self.rows, other.rows])
        rows = rows.take(np.argsort(rows[:, 0], kind="stable"), axis=0)
        repeats = np.flatnonzero(rows[1:, 0] == rows[:-1, 0])
        for column in rows.T[1:]:
            column[repeats] += column[repeats + 1]
        return Counts(
            packed(np.delete(rows, repeats + 1, axis=0)),
            dict(sorted((Counter(self.lengths) + Counter(other.lengths)).items())),
            dict(sorted((Counter(self.scripts) + Counter(other.scripts)).items())),
        )

    def __sub__(self, other: Counts) -> Counts:
        """`other` counts some of the same documents."""
        rows = self.rows.copy()
        rows[np.searchsorted(rows[:, 0], other.rows[:, 0]), 1:] -= other.rows[:, 1:]
        return Counts(
            packed(rows[rows[:, 1] > 0]),
            dict(Counter(self.lengths) - Counter(other.lengths)),
            dict(Counter(self.scripts) - Counter(other.scripts)),
        )


def packed(rows: NDArray[Any]) -> bytes:
    return rows.astype("<i8", copy=False).tobytes()


class Accumulator:
    """Takes documents' ids from any number of threads, and counts them without the GIL.

    `scripts` is from `token_scripts`. `frame` is how many ids at the start and at the end of each
    document are not its own.
    """

    def __init__(self, scripts: NDArray[np.uint8], frame: tuple[int, int] = (0, 0)) -> None:
        self._counter = _kernel.DocumentCounter(scripts)
        self._frame = frame
        self._lengths: Counter[int] = Counter()
        self._lock = threading.Lock()

    def add(self, ids: NDArray[Any], bounds: NDArray[np.int64] | None = None) -> None:
        """One document, or those between `bounds`. The ids are int32 or uint16."""
        bounds = np.array([0, len(ids)]) if bounds is None else bounds
        starts, stops = bounds[:-1] + self._frame[0], bounds[1:] - self._frame[1]
        with self._lock:
            self._counter.add(ids, starts, stops, True)
            self._add_lengths(stops - starts)

    @contextmanager
    def long_document(self) -> Iterator[Callable[[NDArray[Any]], None]]:
        """Gives what takes its consecutive pieces. After an error, the counts are of no use."""
        (skipped, kept_back), length = self._frame, 0
        rest: NDArray[Any] = np.empty(0, np.uint16)

        def add(piece: NDArray[Any]) -> None:
            nonlocal skipped, rest, length
            ids = np.concatenate([rest, piece[skipped:]])
            skipped = max(0, skipped - len(piece))
            own = max(0, len(ids) - kept_back)
            self._counter.add(ids, np.array([0]), np.array([own]), False)
            rest, length = ids[own:], length + own

        with self._lock:
            yield add
            self._counter.add(rest, np.array([0]), np.array([0]), True)
            self._add_lengths(np.array([length]))

    def add_long(self, pieces: Iterable[NDArray[Any]]) -> None:
        with self.long_document() as add:
            for piece in pieces:
                add(piece)

    def counts(self) -> Counts:
        with self._lock:
            rows, by_script = self._counter.totals()
            lengths = dict(sorted(self._lengths.items()))
        scripts = zip(SCRIPTS, by_script.tolist(), strict=False)
        return Counts(packed(rows), lengths, {name: n for name, n in sorted(scripts) if n})

    def _add_lengths(self, lengths: NDArray[np.int64]) -> None:
        dropped_bits = np.maximum(np.frexp(lengths)[1] - _LENGTH_BITS, 0)
        least, documents = np.unique(lengths >> dropped_bits << dropped_bits, return_counts=True)
        self._lengths.update(dict(zip(least.tolist(), documents.tolist(), strict=True)))
