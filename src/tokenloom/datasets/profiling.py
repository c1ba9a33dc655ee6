"""A dataset's profile: counted from the parts while shards are written, and stored beside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from tokenloom.datasets.fetching import verified_blocks
from tokenloom.datasets.files import store
from tokenloom.datasets.manifest import (
    MANIFEST_FILE,
    Manifest,
    Separators,
    Split,
    StoredFile,
    damaged,
)
from tokenloom.datasets.parts import read_ids, read_table
from tokenloom.datasets.planning import Choice, units
from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.pipeline.checkpoints import once, task_name
from tokenloom.profiles.counts import Accumulator, Counts
from tokenloom.profiles.profile import Profile, decode_profile, encode_profile
from tokenloom.profiles.scripts import token_scripts
from tokenloom.tokenizer import Tokenizer

# Of the training split and the validation split.
PROFILE_FILES = ("profile.json", "val-profile.json")
_TASK_TOKENS = 16_000_000


class Profiler(Struct, frozen=True):
    """All that a worker needs to know of the tokenizer."""

    scripts: bytes
    separators: Separators

    def accumulator(self) -> Accumulator:
        frame = len(self.separators.before), len(self.separators.after)
        return Accumulator(np.frombuffer(self.scripts, np.uint8), frame)


class CountingTask(Struct, frozen=True):
    """A task apart from the writing of shards, because a shard may cut a document."""

    profiler: Profiler
    choices: list[Choice]

    def run(self, work: Location) -> Counts:
        return once(work, task_name("counts", self), Counts, lambda: self._count(work))

    def _count(self, work: Location) -> Counts:
        accumulator = self.profiler.accumulator()
        for unit in units(self.choices):
            if unit[0].part.streamed:
                accumulator.add_long(read_ids(work, choice.part) for choice in unit)
                continue
            table = read_table(work, (choice := unit[0]).part)
            bounds = np.append(0, np.cumsum(table["length"][choice.rows(table)]))
            accumulator.add(choice.of(table, read_ids(work, choice.part)), bounds)
        return accumulator.counts()


def profiler_for(tok: Tokenizer, separators: Separators) -> Profiler:
    return Profiler(token_scripts(tok).tobytes(), separators)


def counting_tasks(profiler: Profiler, choices: Iterable[Choice]) -> list[CountingTask]:
    groups: dict[int, list[Choice]] = defaultdict(list)
    before = 0
    for unit in units(choices):
        groups[before // _TASK_TOKENS] += unit
        before += sum(choice.part.tokens for choice in unit)
    return [CountingTask(profiler, group) for group in groups.values()]


def store_profiles(
    target: Location, fingerprint: str, counts: Iterable[Counts]
) -> list[StoredFile]:
    """One for each split."""
    return [
        store(target, name, [encode_profile(Profile(fingerprint, found))])
        for name, found in zip(PROFILE_FILES, counts, strict=False)
    ]


def stored_profile(folder: Location, manifest: Manifest, split: Split) -> Profile:
    """Raises DamagedError unless the file is whole, and agrees with the manifest."""
    if split.profile is None and manifest.options.get("dropout"):
        raise InputError(
            f"{folder} was built with dropout, so its ids would differ from those of the same "
            "text, and it has no profile. Name its corpus instead, with tokenizer= (-t)."
        )
    if split.profile is None:
        raise damaged(folder / MANIFEST_FILE, "it names no profile")
    path = folder / split.profile.name
    profile = decode_profile(b"".join(verified_blocks(folder, split.profile)), path, damaged)
    counts, separators = split.counts, manifest.separators
    own = counts.tokens - counts.documents * len(separators.before + separators.after)
    if profile.fingerprint != manifest.tokenizer.fingerprint:
        raise damaged(path, "another tokenizer made it")
    if (profile.documents, profile.tokens) != (counts.documents, own):
        raise damaged(path, "its counts do not match the manifest's")
    return profile
