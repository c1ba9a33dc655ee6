"""Which groups each document belongs to."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenloom.io.text import without_surrogates
from tokenloom.pipeline import Batch
from tokenloom.profiles.scripts import main_script

# The ways to divide a corpus. In each, a document is in exactly one group.
WHOLE, LANGUAGE, SCRIPT, DOMAIN, SOURCE, KIND = PARTITIONS = range(6)
CODE = "code"
# How many labels of a partition are counted apart, and how many of the largest are shown.
MOST_COUNTED, MOST_SHOWN = 10_000, 1000
_CODE_FILE = re.compile(
    r"\.(?:cc?|cpp|css?|go|h|hpp|java|[jt]sx?|kt|lua|php|py|rb|rs|scala|sh|sql|swift)$"
)


class Labels:
    """For each partition, its labels in the order met, and the number of each document's.

    No label is "". The number `MOST_COUNTED` is for all those that came too late.
    """

    def __init__(self, batch: Batch, texts: Sequence[str]) -> None:
        origins = batch.origins
        places = list(zip(origins.domains, origins.files, strict=True))
        kinds = {place: _kind(*place) for place in set(places)}
        self.names: list[list[str]] = [[] for _ in PARTITIONS]
        self.numbers = np.zeros((len(PARTITIONS), len(texts)), np.int64)
        self.names[WHOLE] = ["all"]
        self._number(LANGUAGE, origins.langs)
        # Scripts stand in for languages only where no document has one.
        if not any(self.names[LANGUAGE]):
            self._number(SCRIPT, list(map(main_script, texts)))
        self._number(DOMAIN, origins.domains)
        self._number(SOURCE, batch.labels or origins.sources)
        self._number(KIND, list(map(kinds.__getitem__, places)))

    def _number(self, partition: int, labels: Sequence[str | None]) -> None:
        met: dict[str, int] = {}
        known = {
            label: met.setdefault(without_surrogates(label or "").strip(), len(met))
            for label in dict.fromkeys(labels)
        }
        self.names[partition] = list(met)[:MOST_COUNTED]
        self.numbers[partition] = np.minimum(list(map(known.__getitem__, labels)), MOST_COUNTED)


def members(groups: NDArray[np.int64]) -> list[tuple[int, NDArray[np.intp]]]:
    """Each group that occurs, with the places where it does."""
    order = np.argsort(groups, kind="stable")
    edges = [*np.flatnonzero(np.diff(groups[order], prepend=-1)).tolist(), len(order)]
    return [(int(groups[order[a]]), order[a:b]) for a, b in itertools.pairwise(edges)]


def _kind(domain: str | None, file: str) -> str | None:
    is_code = _CODE_FILE.search(file.lower()) or (domain or "").strip().lower() == CODE
    return CODE if is_code else None
