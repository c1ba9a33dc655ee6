"""Which documents repeat an earlier one."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.io.spooling import Spool
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.log import Dropped, Log, Place, place_of
from tokenloom.pipeline.steps.dedup import Deduplicate

# How many documents one index takes: some 70 MB of them.
BLOCK_DOCUMENTS = {"exact": 1 << 21, "near": 1 << 17}
_PLACE = msgspec.json.Decoder(Place)

# The duplicates in a batch, by row.
Repeats = dict[int, Dropped]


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
    signatures: bytes
    places: list[Place]

    @classmethod
    def of(cls, batch: Batch) -> "Signed":
        origins = batch.origins
        places = list(map(Place, origins.files, origins.lines, origins.ids))
        if not "".join(filter(None, origins.ids)).isascii():
            places = [place_of(batch, row) for row in range(len(batch))]
        return cls(batch.position[0], b"".join(batch.signatures), places)


class Verdict(NamedTuple):
    """On a batch."""

    section: int
    documents: int
    repeats: Repeats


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

    def repeats_in(self, batch: Batch) -> Repeats:
        import numpy as np

        if self._survey and self._room < len(batch):
            del self._index, self._places
            self._verdicts, self._survey = islice(self._survey(), self._batches, None), None
        if self._verdicts:
            if not (verdict := next(self._verdicts, None)) or verdict.documents != len(batch):
                raise _changed(batch.origins.files[0])
            return verdict.repeats
        _, signatures, places = Signed.of(batch)
        rows = np.frombuffer(signatures, np.uint8).reshape(len(places), -1)
        survivors, exact = self._index.judge(rows)
        self._places.extend(places)
        repeats = {
            row: _dropped(places[row], self._places[survivors[row]], exact[row])
            for row in np.flatnonzero(survivors >= 0).tolist()
        }
        self._room -= len(batch) - len(repeats)
        self._batches += 1
        return repeats


class SpilledDuplicates:
    """Takes a whole corpus's signatures before it judges any, and holds few in memory."""

    def __init__(self, dedup: Deduplicate) -> None:
        from tokenloom.pipeline.duplicate_blocks import Blocks

        self._blocks = Blocks(dedup.signature_bytes, BLOCK_DOCUMENTS[dedup.dedup or "exact"])
        self._similarity, self._places = dedup.similarity, _Places()
        self._batches: list[tuple[int, int]] = []
        self._earlier = 0

    def add_earlier(self, signed: Signed) -> None:
        self._blocks.add(signed.signatures)
        self._places.extend(signed.places)
        self._earlier += len(signed.places)

    def add(self, signed: Signed) -> None:
        self._blocks.add(signed.signatures)
        self._places.extend(signed.places)
        self._batches.append((signed.section, len(signed.places)))

    def verdicts(self, executor: Executor) -> Iterator[Verdict]:
        places, first = self._places, self._earlier
        found = self._blocks.repeats(self._similarity, self._earlier, executor)
        repeat = next(found, None)
        for section, documents in self._batches:
            repeats: Repeats = {}
            while repeat and repeat[0] < first + documents:
                number, survivor, exact = repeat
                repeats[number - first] = _dropped(places[number], places[survivor], exact)
                repeat = next(found, None)
            first += documents
            yield Verdict(section, documents, repeats)


def without_repeats(batch: Batch, repeats: Repeats, log: Log) -> Batch:
    for row, repeat in repeats.items():
        if row >= len(batch) or place_of(batch, row) != repeat.document:
            raise _changed(repeat.document.file)
    log.dropped += repeats.values()
    return batch.without(repeats)


def _dropped(place: Place, survivor: Place, exact: object) -> Dropped:
    return Dropped("exact_duplicate" if exact else "near_duplicate", place, survivor)


def _changed(file: str) -> InputError:
    return InputError(
        f"{file} gave other documents when it was read again. Let nothing write to it, and let "
        "each step give the same result for the same document."
    )


class _Places:
    """Every document's place by its number, on disk, where it adds nothing to the index."""

    def __init__(self) -> None:
        self._records, self._bounds = Spool(), Spool()
        self._bounds.add(bytes(8))

    def extend(self, places: list[Place]) -> None:
        import numpy as np

        lines = msgspec.json.Encoder().encode_lines(places)
        ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")) + 1
        self._bounds.add((ends + self._records.size).tobytes())
        self._records.add(lines)

    def __getitem__(self, number: int) -> Place:
        start, end = array("q", self._bounds.read(8 * number, 8 * number + 16))
        return _PLACE.decode(self._records.read(start, end))
