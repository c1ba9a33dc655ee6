"""What a pass over a corpus read, skipped and dropped, so that nothing is lost in silence."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.io.records import DROPPED_FILE, SKIPPED_FILE
from tokenloom.io.spooling import SpooledList
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import Batch

_MOST_LISTED_FILES = 100
# A reason sets off whatever it takes from a file by a quote, a bracket or a colon.
_QUOTATION = re.compile(r""" ?[:'"(].*""", re.S)


class Skip(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file that was left out or, where `line` is given, one record of it."""

    source: str
    reason: str
    line: int | None = None
    record: str | None = None

    @property
    def place(self) -> str:
        return self.source if self.line is None else f"{self.source}, line {self.line}"

    def without_content(self) -> "Skip":
        """With nothing that was read from the file."""
        return Skip(self.source, _QUOTATION.sub(" ...", self.reason), self.line)


class Place(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    file: str
    line: int | None = None
    id: str | None = None


class Dropped(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A document that a step removed. No text is kept, since it may be what was to be redacted."""

    reason: str
    document: Place
    survivor: Place | None = None
    # The evaluation sets that it shares a passage with.
    sets: tuple[str, ...] = ()


class Input(msgspec.Struct, frozen=True):
    """Stored bytes that were read. `name` is an absolute path or a URL, but for a pipe."""

    name: str
    start: int
    size: int
    sha256: str


def contents_record(inputs: Iterable[Input]) -> dict[str, Any]:
    """What a tokenizer records of its files. Moving them leaves the hash as it is."""
    digest, count = hashlib.sha256(), 0
    listed: list[dict[str, Any]] = []
    for count, each in enumerate(inputs, 1):
        digest.update(bytes.fromhex(each.sha256))
        if count <= _MOST_LISTED_FILES:
            name = os.path.basename(each.name)
            listed.append({"name": name, "size": each.size, "sha256": each.sha256})
    return {"sha256": digest.hexdigest(), "files": listed, "file_count": count}


class Log(msgspec.Struct, omit_defaults=True):
    """What became of one batch. Each has its own, so that batches can be worked on at once."""

    skipped: list[Skip] = []
    dropped: list[Dropped] = []
    # Placeholders, by kind.
    redacted: dict[str, int] = {}
    removed_lines: int = 0
    inputs: list[Input] = []

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        rows = len(self.skipped) + len(self.dropped) + len(self.inputs)
        return 200 * rows + sum(len(skip.record or "") for skip in self.skipped)

    def drop(self, batch: Batch, reasons: Mapping[int, str]) -> Batch:
        """The batch without these rows, which are listed with their reasons."""
        self.dropped += [Dropped(why, place_of(batch, row)) for row, why in reasons.items()]
        return batch.without(reasons)

    def reject(self, batch: Batch, faults: Mapping[int, str]) -> Batch:
        """The batch without these bad records. The first stops the job, unless `skip_bad`."""
        files, lines = batch.origins.files, batch.origins.lines
        self.skipped += [Skip(files[row], faults[row], lines[row]) for row in sorted(faults)]
        return batch.without(faults)

    def require_no_bad_record(self) -> None:
        for skip in self.skipped:
            raise InputError(
                f"{skip.place}: {skip.reason}. Mend the record, or leave such records out with "
                "skip_bad=True (--skip-bad)."
            )

    def without_content(self) -> "Log":
        return replace(self, skipped=[skip.without_content() for skip in self.skipped])

    def shifted(self, lines: int) -> "Log":
        """This log, with `lines` added to each line number."""
        if not lines:
            return self
        skipped = [replace(skip, line=skip.line and skip.line + lines) for skip in self.skipped]
        dropped = [replace(row, document=shifted(row.document, lines)) for row in self.dropped]
        return replace(self, skipped=skipped, dropped=dropped)


def place_of(batch: Batch, row: int) -> Place:
    origins = batch.origins
    name = origins.ids[row]
    return Place(origins.files[row], origins.lines[row], name and without_surrogates(name))


def shifted(place: Place, lines: int) -> Place:
    return replace(place, line=place.line and place.line + lines)


class Skips:
    """A log of `Skip`s. A bad record cannot be redacted, so with `redacting` it is left out."""

    def __init__(self, *, redacting: bool = False) -> None:
        self._redacting = redacting
        self.files = 0
        self.records = 0
        self._log: SpooledList[Skip] = SpooledList()

    def add(self, skip: Skip) -> None:
        if skip.line is None:
            self.files += 1
        else:
            self.records += 1
        # A file's name need not be valid Unicode.
        source, record = without_surrogates(skip.source), None if self._redacting else skip.record
        self._log.append(Skip(source, skip.reason, skip.line, record), len(record or ""))

    def __len__(self) -> int:
        return self.files + self.records

    def __iter__(self) -> Iterator[Skip]:
        return iter(self._log)

    def keep_in(
        self, folder: Location, public: Callable[[str], str], *, content: bool = True
    ) -> None:
        """Write the log into `folder`, unless it is empty, with the files' `public` names.

        Without `content`, or if redacting, it holds nothing that was read from the files.
        """

        public = lru_cache(1024)(public)

        def renamed(skip: Skip) -> Skip:
            source, reason = public(skip.source), skip.reason
            if self._redacting or not content:
                return replace(skip.without_content(), source=source)
            # A reason may name a file that lies beside the source, such as a record's image.
            if len(beside := os.path.dirname(skip.source)) > 1:
                reason = reason.replace(f"{beside}/", os.path.join(os.path.dirname(source), ""))
            return Skip(source, reason, skip.line, skip.record)

        if self:
            (folder / SKIPPED_FILE).write_lines(map(msgspec.json.encode, map(renamed, self)))

    def summary(self) -> str:
        counts = [
            f"{count:,} {noun}{'s' * (count != 1)}"
            for count, noun in ((self.files, "file"), (self.records, "bad record"))
            if count
        ]
        lines = [f"{skip.place}: {skip.reason}" for skip in islice(self, 3)]
        if len(self) > len(lines):
            lines.append(f"and {len(self) - len(lines):,} more")
        return "\n  ".join([f"Skipped {' and '.join(counts)}:", *lines])


class CleaningCounts(msgspec.Struct, omit_defaults=True):
    """Documents dropped, by reason, replacements made, by kind, and lines removed."""

    dropped: dict[str, int]
    redacted: dict[str, int]
    removed_lines: int = 0
    # Documents, by evaluation set. One may count for several.
    contaminated: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self.dropped or self.redacted or self.removed_lines)

    def summary(self) -> str:
        """A line for each of these that happened."""
        lines = {"line" + "s" * (self.removed_lines > 1): self.removed_lines}
        removed = "Removed", lines if self.removed_lines else {}
        hits = hits_by_set(self.contaminated)
        return "\n".join(
            f"{verb}: "
            + ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
            for verb, counts in (("Dropped", self.dropped), ("Redacted", self.redacted), removed)
            if counts
        ) + f"\nContaminated: {hits}" * bool(hits)


def hits_by_set(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} by {name}" for name, count in counts.items())


class CleaningLog:
    """One pass's counts, and its `Dropped` rows, which move to disk once they are many."""

    def __init__(self) -> None:
        self._rows = SpooledList(kind=Dropped)
        self._dropped: Counter[str] = Counter()
        self._redacted: Counter[str] = Counter()
        self._removed_lines = 0
        self._contaminated: Counter[str] = Counter()

    def add(self, log: Log) -> None:
        self._rows.extend(log.dropped)
        self._dropped.update(row.reason for row in log.dropped)
        self._redacted.update(log.redacted)
        self._removed_lines += log.removed_lines
        self._contaminated.update(name for row in log.dropped for name in row.sets)

    @property
    def counts(self) -> CleaningCounts:
        counters = self._dropped, self._redacted, self._contaminated
        dropped, redacted, contaminated = (dict(sorted(each.items())) for each in counters)
        return CleaningCounts(dropped, redacted, self._removed_lines, contaminated)

    def __iter__(self) -> Iterator[Dropped]:
        return iter(self._rows)

    def keep_in(
        self, folder: Location, public: Callable[[str], str], *, content: bool = True
    ) -> None:
        """Write the rows into `folder`, unless there are none, with the files' `public` names.

        Without `content`, they hold no ids.
        """

        public = lru_cache(1024)(public)

        def renamed(row: Dropped) -> Dropped:
            survivor = row.survivor and placed(row.survivor)
            return Dropped(row.reason, placed(row.document), survivor, row.sets)

        def placed(place: Place) -> Place:
            return Place(public(place.file), place.line, place.id if content else None)

        if self._dropped:
            (folder / DROPPED_FILE).write_lines(map(msgspec.json.encode, map(renamed, self)))
