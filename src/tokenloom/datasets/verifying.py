"""`verify`: whether a dataset is all that its manifest says."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import structs

from tokenloom.datasets.dataset import VALIDATION_SUFFIX, Dataset
from tokenloom.datasets.files import blocks_of
from tokenloom.datasets.inputs import InputFindings, check_in_place, check_named, read_inputs
from tokenloom.datasets.manifest import (
    MANIFEST_FILE,
    DamagedError,
    Manifest,
    Split,
    dataset_id,
    decoding,
    manifest_bytes,
    misfits,
    parse_manifest,
)
from tokenloom.datasets.profiling import stored_profile
from tokenloom.datasets.shard_checks import Checker, ShardChecker
from tokenloom.datasets.sharding import Tallies
from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.io.records import SKIPPED_FILE
from tokenloom.pipeline.executor import RunTasks, open_executor
from tokenloom.tokenizer import require_tokenizer

if TYPE_CHECKING:
    from tokenloom.tokenizer import Tokenizer

_Name = str | os.PathLike[str]


@dataclass(frozen=True)
class Verification:
    """True if there is no fault. The counts are the manifest's, for both splits together."""

    faults: tuple[str, ...]
    id: str | None = None
    documents: int = 0
    tokens: int = 0
    files: int = 0
    checked_inputs: int = 0
    # The first names of those that could not be reached, and their number.
    unchecked_inputs: tuple[str, ...] = ()
    unchecked_input_count: int = 0

    @property
    def ok(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok


def verify(
    path: _Name | Dataset,
    *,
    tokenizer: Tokenizer | None = None,
    inputs: _Name | Iterable[_Name] | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
) -> Verification:
    """Read every file of the dataset at `path`, and list all that is wrong with it.

    Its inputs are checked where they still lie, or against the files that `inputs` names.
    """
    if tokenizer is not None:
        require_tokenizer("tokenizer", tokenizer)
    with open_executor(threads, scheduler) as executor:
        return _verified(path, tokenizer, inputs, executor.map)


def _verified(
    path: _Name | Dataset,
    tokenizer: Tokenizer | None,
    inputs: _Name | Iterable[_Name] | None,
    run_tasks: RunTasks,
) -> Verification:
    folder = Location(path.path if isinstance(path, Dataset) else path)
    data = manifest_bytes(folder)
    try:
        manifest = parse_manifest(folder, data)
        # Fields that this release does not know were skipped until now, and count in the id.
        with decoding(folder):
            hashed = dataset_id(json.loads(data))
    except DamagedError as error:
        return Verification((error.fault,))
    checker = Checker(folder)
    if isinstance(path, Dataset) and path.id not in (manifest.id, manifest.id + VALIDATION_SUFFIX):
        checker.faults.append(f"{folder} was built again after it was opened.")
    for reason in misfits(manifest):
        checker.fault(MANIFEST_FILE, reason)
    if manifest.id != hashed:
        checker.fault(MANIFEST_FILE, "its id is not the hash of what it says")
    for split in manifest.splits:
        _check_split(checker, manifest, split, run_tasks)
        if split.profile:
            with checker.noting(split.profile):
                stored_profile(folder, manifest, split)
    _check_logs(checker, manifest)
    if tokenizer is not None:
        checker.faults += _tokenizer_faults(manifest, tokenizer)
    found = _check_inputs(checker, manifest, inputs, run_tasks)
    return Verification(
        faults=(*checker.faults, *found.faults),
        id=manifest.id,
        documents=sum(split.counts.documents for split in manifest.splits),
        tokens=sum(split.counts.tokens for split in manifest.splits),
        files=sum(1 for _ in manifest.files),
        checked_inputs=found.checked,
        unchecked_inputs=tuple(found.unchecked_names),
        unchecked_input_count=found.unchecked,
    )


def _check_inputs(
    checker: Checker, manifest: Manifest, named: _Name | Iterable[_Name] | None, run_tasks: RunTasks
) -> InputFindings:
    try:
        inputs = read_inputs(checker.folder, manifest)
    except DamagedError as error:
        checker.faults.append(error.fault)
        return InputFindings()
    if named is None:
        return check_in_place(checker.folder, inputs, run_tasks)
    names = [named] if isinstance(named, str | os.PathLike) else named
    return check_named([os.fspath(name) for name in names], inputs, run_tasks, manifest.options)


def _check_split(checker: Checker, manifest: Manifest, split: Split, run_tasks: RunTasks) -> None:
    # Each task may be sent to a worker, and has no use for the list of all shards.
    common = structs.replace(manifest, shards=(), validation=None, inputs=(), logs=())
    logs = {file.name: file for file in manifest.logs}
    shards = [
        ShardChecker(checker.folder, common, s, logs.get(s.places_name)) for s in split.shards
    ]
    _measure_overhangs(split, shards)
    tallies, is_complete = Tallies(), True
    for checked in run_tasks(_checked, shards):
        checker.faults += checked.faults
        if checked.tallies:
            tallies.update(checked.tallies)
        else:
            is_complete = False
    if is_complete and manifest.source_names:
        sources, languages = tallies.recorded(len(manifest.source_names))
        if sources != split.sources or sum(s.tokens for s in sources) != split.counts.tokens:
            checker.fault(MANIFEST_FILE, "its counts by source do not match its shards")
        if languages != split.languages:
            checker.fault(MANIFEST_FILE, "its counts by language do not match its shards")


def _checked(shard: ShardChecker) -> ShardChecker:
    # Or a sound dataset would be called damaged.
    if not (shard.folder / MANIFEST_FILE).exists():
        raise InputError(
            f"The worker on {socket.gethostname()} does not see {shard.folder}. Put the dataset "
            "at a URL or on a shared path."
        )
    return shard.run()


def _measure_overhangs(split: Split, shards: list[ShardChecker]) -> None:
    """A document that spans shards has its separators in the first and the last of them."""
    cuts = [n for n, shard in enumerate(split.shards) if n and shard.continues]
    edges = {n: shards[n].edge_lengths() for n in {*cuts, *(n - 1 for n in cuts)}}
    for n in cuts:
        edge = edges[n - 1]
        more = shards[n - 1].earlier if split.shards[n - 1].sequences == 1 else 0
        shards[n].earlier = None if edge is None or more is None else edge[1] + more
    for n in reversed(cuts):
        edge = edges[n]
        more = shards[n].later if split.shards[n].sequences == 1 else 0
        shards[n - 1].later = None if edge is None or more is None else edge[0] + more


def _check_logs(checker: Checker, manifest: Manifest) -> None:
    skips = manifest.counts.skipped_records + manifest.counts.skipped_files
    skipped = manifest.log(SKIPPED_FILE)
    if skips and not skipped:
        checker.fault(MANIFEST_FILE, f"it counts skips, but lists no {SKIPPED_FILE}")
    checked = {shard.places_name for split in manifest.splits for shard in split.shards}
    for file in manifest.logs:
        if file.name not in checked and checker.check_file(file) and file is skipped:
            lines = sum(block.count(b"\n") for block in blocks_of(checker.folder, file.name))
            if lines != skips:
                checker.fault(file.name, f"it lists {lines:,} skips, and the manifest {skips:,}")


def _tokenizer_faults(manifest: Manifest, tok: Tokenizer) -> Iterator[str]:
    made_by = manifest.tokenizer
    if (tok.fingerprint, tok.vocab_size) != (made_by.fingerprint, made_by.vocab_size):
        yield (
            f"Another tokenizer made this dataset: {made_by.fingerprint:.16} with "
            f"{made_by.vocab_size:,} tokens, not {tok.fingerprint:.16} with {tok.vocab_size:,}."
        )
