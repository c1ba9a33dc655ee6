"""What `remove` and an append share: a dataset that is made of most of another's files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tokenloom import __version__
from tokenloom.datasets.assembling import shard_tasks
from tokenloom.datasets.dataset import Dataset
from tokenloom.datasets.fetching import verified_blocks
from tokenloom.datasets.manifest import (
    PIECE,
    Change,
    Manifest,
    Shard,
    Split,
    StoredFile,
    Tally,
    read_manifest,
    write_manifest,
)
from tokenloom.datasets.parts import Part, gathered, write_part
from tokenloom.datasets.planning import NO_LIMIT, Choice, Planner
from tokenloom.datasets.reading import Entry
from tokenloom.datasets.sharding import Files, write_shards
from tokenloom.datasets.stored_documents import IDS_AT_ONCE
from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.io.temporary import temporary_folder
from tokenloom.pipeline.documents import BATCH_DOCUMENTS, Origins

# Ends the name of an input whose file was appended again, with other content.
EARLIER_VERSION = re.compile(r" \(version \d+\)$")


@dataclass(frozen=True)
class Remains:
    """One of a split's shards, but for the documents with these numbers."""

    data: Dataset
    shard: int
    removed: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    def entries(self) -> Iterator[Entry]:
        """Each is cut to what lies in the shard."""
        numbers, span = self.data.reader.extent(self.shard)
        removed = set(self.removed.tolist())
        opens = False
        for _, entry in zip(numbers, self.data.reader.entries(numbers.start), strict=False):
            opens |= entry.opens_row
            if entry.number in removed:
                continue
            if opens != entry.opens_row or entry.start < span.start or entry.stop > span.stop:
                start, stop = max(entry.start, span.start), min(entry.stop, span.stop)
                entry = entry._replace(start=start, stop=stop, opens_row=opens)
            yield entry
            opens = False

    def parts(self) -> Iterator[Part]:
        run: list[Entry] = []
        for entry in self.entries():
            is_full = run and (
                entry.stop - run[0].start > IDS_AT_ONCE or len(run) > BATCH_DOCUMENTS
            )
            if is_full and entry.opens_row:
                yield self._part(run)
                run = []
            if self.data.manifest.pack or entry.stop - entry.start <= IDS_AT_ONCE:
                run.append(entry)
                continue
            for start in range(entry.start, entry.stop, IDS_AT_ONCE):
                stop = min(start + IDS_AT_ONCE, entry.stop)
                stretch = entry._replace(start=start, stop=stop)
                yield self._part(
                    [stretch], continues=start > entry.start, unfinished=stop < entry.stop
                )
        if run:
            yield self._part(run)

    def _part(self, run: list[Entry], **streaming: Any) -> Part:
        _, starts, stops, origins, places, opens, pieces = zip(*run, strict=True)
        span, reader = (starts[0], stops[-1]), self.data.reader
        ranges = np.array(starts) - span[0], np.array(stops) - np.array(starts)
        ids, langs, domains, sources = map(list, zip(*origins, strict=True))
        files, lines = map(list, zip(*places, strict=True))
        return Part(
            gathered(reader.ids(*span), *ranges),
            ranges[1],
            np.zeros(len(run), np.int64),
            Origins(ids, langs, domains, files, list(map(str, sources)), lines),
            mask=gathered(reader.mask(*span), *ranges) if self.data.manifest.masked else None,
            opens_row=np.array(opens),
            pieces=np.array(list(pieces), PIECE),
            **streaming,
        )


def rewrite(
    contents: Sequence[Remains], scratch: Location, target: Location
) -> tuple[Shard, StoredFile] | None:
    """Write them as one shard, named as the first. Gives it and its places, if any is left."""
    data = contents[0].data
    old = data.manifest.shards[contents[0].shard]
    stem = old.idx.name.partition(".")[0]
    prefix = old.bin.name.partition("-")[0] if data.manifest.layout == "parquet" else None
    with temporary_folder(scratch.local_path) as folder:
        work = Location(folder, synced=False)
        parts = [write_part(work, "kept-", part) for each in contents for part in each.parts()]
        if not parts:
            return None
        (plan,) = Planner(work, NO_LIMIT).plan(map(Choice, parts))
        numbers = {name: int(name) for part in parts for name in part.sources}
        files: Files = {}
        for task in shard_tasks({stem: plan}, prefix, bool(data.manifest.pack), numbers, set()):
            files |= write_shards(work, target, str, task).files[stem]
    first = data.reader.extent(contents[0].shard)[0].start
    continues = old.continues and next(contents[0].entries()).number == first
    places = files.pop("places")
    return Shard(
        plan.sequences, plan.tokens, continues, later_pieces=plan.later_pieces, **files
    ), places


def log_blocks(data: Dataset, name: str) -> Iterator[bytes]:
    if file := data.manifest.log(name):
        yield from verified_blocks(Location(data.path), file)


def tallied(ours: Mapping[Any, Tally], theirs: Mapping[Any, Tally], sign: int) -> dict[Any, Tally]:
    """Their sums or, with a `sign` of -1, differences."""
    none = Tally(0, 0)
    pairs = ((key, ours.get(key, none), theirs.get(key, none)) for key in sorted({*ours, *theirs}))
    return {
        key: Tally(one.documents + sign * other.documents, one.tokens + sign * other.tokens)
        for key, one, other in pairs
    }


def require_unchanged(path: Path | str, id_: str) -> None:
    if read_manifest(folder := Location(path)).id != id_:
        raise InputError(
            f"{folder} has changed since it was opened, perhaps by the end of an earlier run that "
            "was cut short. Look at it again, since its documents may have other numbers."
        )


def conclude(
    target: Location,
    old: Manifest,
    change: Change,
    splits: Sequence[Split],
    logs: Iterable[StoredFile],
    **fields: Any,
) -> Manifest:
    """Write the manifest. Each of `logs` takes the place of the old one of its name."""
    training = splits[0]
    shards = (shard for split in splits for shard in split.shards)
    places = {shard.places_name for shard in shards}
    by_name = {file.name: file for file in logs}
    for file in old.logs:
        if file.name in places:
            by_name.setdefault(file.name, file)
    manifest = replace(
        old,
        created_by=f"tokenloom {__version__}",
        counts=training.counts,
        shards=training.shards,
        sources=training.sources,
        languages=training.languages,
        profile=training.profile,
        validation=splits[1] if old.validation else None,
        logs=tuple(by_name.values()),
        history=(*(old.history or ()), change),
        **fields,
    )
    return write_manifest(target, manifest)
