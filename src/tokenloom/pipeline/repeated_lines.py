"""Which lines occur in many documents, counted in partitions on disk."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.partitions import HASH_BITS, Partitions

# Hashes. Copies of a document count as one, so that its lines are not boilerplate for being copied.
_OCCURRENCE = np.dtype([("line", np.uint64), ("document", np.uint64)])
_RUN_LINES = 1 << 20
_BLANK = xxh3_64_intdigest(b"")


def hashed(texts: Sequence[str]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """An occurrence for each line that is not blank, and the row of its text."""
    lines, documents = [], []
    for data in map(str.encode, texts):
        lines.append(list(map(xxh3_64_intdigest, map(bytes.strip, data.split(b"\n")))))
        documents.append(xxh3_64_intdigest(data, seed=1))
    rows = np.repeat(np.arange(len(texts)), list(map(len, lines)))
    found = np.empty(len(rows), _OCCURRENCE)
    found["line"] = np.fromiter(chain.from_iterable(lines), np.uint64, len(rows))
    found["document"] = np.array(documents, np.uint64)[rows]
    has_text = found["line"] != _BLANK
    return found[has_text], rows[has_text]


def lines_of(batch: Batch) -> NDArray[Any]:
    return hashed(batch.texts)[0]


class RepeatedLines:
    """Each with the first document that has it."""

    def __init__(self, firsts: NDArray[Any]) -> None:
        self._lines, self._documents = firsts["line"].copy(), firsts["document"].copy()
        self.digest = f"{xxh3_64_intdigest(firsts.tobytes()):x}"

    @classmethod
    def among(cls, texts: Sequence[str], least: int) -> "RepeatedLines":
        return cls(_repeated(least, hashed(texts)[0]))

    def within(self, texts: Sequence[str]) -> dict[int, set[int]]:
        """By row, the hashes of a text's repeated lines, but for those that it had first."""
        repeats: dict[int, set[int]] = {}
        if len(self._lines) and texts:
            found, rows = hashed(texts)
            at = self._lines.searchsorted(found["line"]) % len(self._lines)
            hits = (self._lines[at] == found["line"]) & (self._documents[at] != found["document"])
            for row, line in zip(rows[hits].tolist(), found["line"][hits].tolist(), strict=True):
                repeats.setdefault(row, set()).add(line)
        return repeats


class LineCounts:
    """Takes occurrences in corpus order, to find the lines of at `least` so many documents."""

    def __init__(self, least: int) -> None:
        self._least, self._partitions = least, Partitions(_OCCURRENCE)
        self._held, self._count = [np.empty(0, _OCCURRENCE)], 0

    def add(self, occurrences: NDArray[Any]) -> None:
        self._held.append(occurrences)
        self._count += len(occurrences)
        if self._count >= _RUN_LINES:
            self._spill()

    def repeated(self, executor: Executor) -> RepeatedLines:
        self._spill()
        found = executor.map(partial(_repeated, self._least), self._partitions.tasks())
        return RepeatedLines(np.concatenate([*self._held, *found]))

    def _spill(self) -> None:
        # More say nothing new, and a line of every page would fill its partition.
        occurrences, ranks = _ranked(np.concatenate(self._held))
        occurrences = occurrences[ranks < self._least]
        self._partitions.add(occurrences, occurrences["line"] >> 64 - HASH_BITS)
        self._held, self._count = self._held[:1], 0


def _ranked(occurrences: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The distinct ones by line, each with how many documents had its line before."""
    distinct = np.unique(occurrences["line"] ^ occurrences["document"], return_index=True)[1]
    occurrences = occurrences[np.sort(distinct)]
    occurrences = occurrences[occurrences["line"].argsort(kind="stable")]
    lines = occurrences["line"].copy()
    return occurrences, np.arange(len(lines)) - lines.searchsorted(lines)


def _repeated(least: int, occurrences: NDArray[Any]) -> NDArray[Any]:
    occurrences, ranks = _ranked(occurrences)
    return occurrences[np.flatnonzero(ranks == least - 1) - (least - 1)]
