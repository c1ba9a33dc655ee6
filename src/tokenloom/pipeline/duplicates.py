"""Which documents repeat an earlier one."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

import msgspec

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.io.spooling import Spool
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.log import Dropped, Log, Place, place_of
from tokenloom.pipeline.step import Step
from tokenloom.pipeline.steps.dedup import Deduplicate

# How many documents one index takes: some 70 MB of them.
BLOCK_DOCUMENTS = {"exact": 1 << 21, "near": 1 << 17}
_PLACE = msgspec.json.Decoder(Place)
_INDEXED_EVERY = 64


class Verdict(NamedTuple):
    """On a batch."""

    section: int
    # Its documents and their characters, by which it is known again.
    shape: tuple[int, int]
    # By row, whether a duplicate is an exact one, and what it repeats.
    repeats: dict[int, tuple[bool, Place]]


@dataclass(frozen=True)
class Earlier:
    """Documents that count as kept before a corpus begins, such as those of a dataset."""

    # Each is a task for the executor. A batch may bring its own signatures.
    parts: Sequence[Callable[[], Iterable[Batch]]]
    # What texts would read as once they were stored with these, if that can differ.
    as_stored: Callable[[list[str]], list[str]] | None = None


class Signed(NamedTuple):
    """All that it takes to judge a batch."""

    section: int
    shape: tuple[int, int]
    signatures: bytes
    places: list[Place]

    @classmethod
    def of(cls, batch: Batch) -> "Signed":
        origins = batch.origins
        ids = origins.ids
        if not "".join(filter(None, ids)).isascii():
            ids = [name and without_surrogates(name) for name in ids]
        places = list(map(Place, origins.files, origins.lines, ids))
        return cls(batch.position[0], _shape(batch), b"".join(batch.signatures), places)


class Duplicates:
    """Judges batches as they are read, in corpus order, by an index in memory.

    When that is full, `survey` is asked for the verdicts on all batches, which are the same.
    """

    def __init__(
        self, dedup: Deduplicate, survey: Callable[[], Iterator[Verdict]] | None = None
    ) -> None:
        self._index = _kernel.DuplicateIndex(dedup.similarity)
        self._places, self._survey = _Places(), survey
        self._room = BLOCK_DOCUMENTS[dedup.dedup or "exact"]
        self._batches = 0
        self._verdicts: Iterator[Verdict] | None = None

    def needed(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        """The last step signs documents, which after a survey is done with."""
        return steps[:-1] if self._verdicts else steps

    def verdict_on(self, batch: Batch) -> Verdict | None:
        import numpy as np

        if self._survey and self._room < len(batch):
            del self._index, self._places
            self._verdicts, self._survey = islice(self._survey(), self._batches, None), None
        if self._verdicts:
            return next(self._verdicts, None)
        section, shape, signatures, places = Signed.of(batch)
        rows = np.frombuffer(signatures, np.uint8).reshape(len(places), -1)
        survivors, exact = self._index.judge(rows)
        self._places.extend(places)
        found = np.flatnonzero(survivors >= 0)
        earlier = map(self._places.at, survivors[found].tolist())
        repeats = zip(exact[found].tolist(), earlier, strict=True)
        self._room -= len(batch) - len(found)
        self._batches += 1
        return Verdict(section, shape, dict(zip(found.tolist(), repeats, strict=True)))


class SpilledDuplicates:
    """Takes a whole corpus's signatures before it judges any, and holds few in memory."""

    def __init__(self, dedup: Deduplicate) -> None:
        from tokenloom.pipeline.duplicate_blocks import Blocks

        self._blocks = Blocks(dedup.signature_bytes, BLOCK_DOCUMENTS[dedup.dedup or "exact"])
        self._similarity, self._places = dedup.similarity, _Places()
        self._batches: list[tuple[int, tuple[int, int]]] = []
        self._earlier = 0

    def add_earlier(self, signed: Signed) -> None:
        self.add(signed)
        self._earlier += self._batches.pop()[1][0]

    def add(self, signed: Signed) -> None:
        self._blocks.add(signed.signatures)
        self._places.extend(signed.places)
        self._batches.append((signed.section, signed.shape))

    def verdicts(self, executor: Executor) -> Iterator[Verdict]:
        found = self._blocks.repeats(self._similarity, self._earlier, executor)
        first, repeat = self._earlier, next(found, None)
        for section, shape in self._batches:
            repeats = {}
            while repeat and repeat[0] < first + shape[0]:
                number, survivor, exact = repeat
                repeats[number - first] = exact, self._places.at(survivor)
                repeat = next(found, None)
            first += shape[0]
            yield Verdict(section, shape, repeats)


def without_repeats(batch: Batch, verdict: Verdict | None, log: Log) -> Batch:
    if verdict is None or verdict.shape != _shape(batch):
        raise InputError(
            f"{batch.origins.files[0]} gave other documents when it was read again. Let nothing "
            "write to it, and let each step give the same result for the same document."
        )
    log.dropped += [
        Dropped("exact_duplicate" if exact else "near_duplicate", place_of(batch, row), survivor)
        for row, (exact, survivor) in verdict.repeats.items()
    ]
    return batch.without(verdict.repeats)


def _shape(batch: Batch) -> tuple[int, int]:
    return len(batch), sum(map(len, batch.texts))


class _Places:
    """Every document's place by its number, on disk, where it adds nothing to the index."""

    def __init__(self) -> None:
        self._lines, self._starts, self._count = Spool(), array("q"), 0

    def extend(self, places: list[Place]) -> None:
        encode = msgspec.json.Encoder().encode_lines
        firsts = range(-self._count % _INDEXED_EVERY, len(places), _INDEXED_EVERY)
        pieces = [encode(places[a:b]) for a, b in pairwise([0, *firsts, len(places)])]
        self._starts.extend(self._lines.size + end for end in accumulate(map(len, pieces[:-1])))
        self._lines.add(b"".join(pieces))
        self._count += len(places)

    def at(self, number: int) -> Place:
        group, row = divmod(number, _INDEXED_EVERY)
        start, end, *_ = *self._starts[group : group + 2], self._lines.size
        return _PLACE.decode(self._lines.read(start, end).split(b"\n", row + 1)[row])
