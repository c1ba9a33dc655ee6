"""A dataset's files as checked local ones, by way of a cache for URLs and Parquet."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np

from tokenloom.datasets.checked import CheckedFile, Sums, SumsAt, opener, stream_of
from tokenloom.datasets.files import BLOCK_BYTES, are_whole, blocks_of
from tokenloom.datasets.manifest import DamagedError, Shard, StoredFile, damaged, read_manifest
from tokenloom.datasets.shard_cache import (
    LIMIT_VARIABLE,
    SUMS_SUFFIX,
    OpenCopy,
    Trimmer,
    chosen_limit,
    folder_for,
    locked,
)
from tokenloom.datasets.sums import Summer, sums_size
from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import Location

WRONG_CHECKSUM = "its checksum is not the manifest's"
# How many times one file is fetched before that is worth a warning.
_TOO_OFTEN = 3

_log = logging.getLogger("tokenloom")


class Fetcher:
    """Nothing is opened, fetched or hashed before it is read."""

    def __init__(self, folder: Location) -> None:
        self._folder, self._opened = folder, opener()
        self._copies, self._trimmer = opener(OpenCopy), Trimmer()

    def file(self, shard: Shard, file: StoredFile) -> CheckedFile:
        folder = self._folder
        if folder.is_remote:
            return self._copy(file, file.name, file.size, partial(verified_blocks, folder, file))
        sums: Sums
        if shard.sums and file in (shard.bin, shard.mask):
            start = 0 if file == shard.bin else sums_size(shard.bin.size)
            sums = SumsAt((folder / shard.sums.name).address, start)
            mend = partial(_past_built_sums, folder, file, shard.sums, sums)
        else:
            sums, mend = _kept_sums(file), partial(_learn_sums, folder, file)
        path = (folder / file.name).address
        return CheckedFile(self._opened, path, file.size, file.sha256, sums, mend)

    def column(self, shard: Shard, column: str, stored: np.dtype[Any]) -> CheckedFile:
        """A Parquet shard's ids or mask, as the other layouts store them."""
        source = self.file(shard, shard.bin)
        unpack = partial(_unpacked, self._folder, shard, source, column, stored)
        name, size = f"{column}.{stored.name}", shard.tokens * stored.itemsize
        return self._copy(shard.bin, name, size, unpack)

    def _copy(
        self, source: StoredFile, name: str, size: int, content: Callable[[], Iterable[Any]]
    ) -> CheckedFile:
        """A file in the cache, which is made again whenever it is missing or damaged."""
        home, identity = folder_for(source), f"{source.sha256} {name}"
        path, sums = home / name, home / (name + SUMS_SUFFIX)
        times = count(1)

        def make(failed: Sums) -> Sums:
            summer, limit = Summer(), chosen_limit()
            with path.writing() as copy:
                for block in summer.passing(content()):
                    copy.write(block)
                sums.write(summer.sums(identity))
            if (next(times), self._trimmer.added(size, limit)) == (_TOO_OFTEN, True):
                _warn_of_churn(str(self._folder))
            return SumsAt(sums.address)

        first = SumsAt(sums.address)
        return CheckedFile(self._copies, path.address, size, identity, first, make, locked)


@cache
def _warn_of_churn(folder: str) -> None:
    _log.warning(
        "The shards of %s are fetched again and again, as their cache is full. "
        "Read a few at a time with shuffle_shards=, or raise %s.",
        folder,
        LIMIT_VARIABLE,
    )


def check_size(folder: Location, file: StoredFile) -> None:
    try:
        size = (folder / file.name).size()
    except FileNotFoundError:
        raise damaged(folder, f"{file.name} is missing") from None
    if size != file.size:
        reason = f"it has {size:,} bytes, and the manifest says {file.size:,}"
        raise damaged(folder / file.name, reason)


def verified_blocks(folder: Location, file: StoredFile) -> Iterator[bytes]:
    """Raises after the last block if they are not the manifest's, so use none before then."""
    digest = hashlib.sha256()
    with _unless_rebuilt(folder, file):
        check_size(folder, file)
        for block in blocks_of(folder, file.name):
            digest.update(block)
            yield block
        if digest.hexdigest() != file.sha256:
            raise damaged(folder / file.name, WRONG_CHECKSUM)


def _past_built_sums(
    folder: Location, file: StoredFile, sums: StoredFile, built: SumsAt, failed: Sums
) -> Sums:
    """The small file of sums tells which of the two is damaged."""
    if failed == built:
        _require_listed(folder, file)
        if are_whole(folder, [sums]):
            check_size(folder, file)
            raise damaged(folder / file.name, WRONG_CHECKSUM)
        _log.warning(
            "%s is missing or damaged, so all of %s is read to check it.",
            folder / sums.name,
            file.name,
        )
    return _learn_sums(folder, file, failed)


def _learn_sums(folder: Location, file: StoredFile, failed: Sums) -> Sums:
    """A file that was stored without sums has only its SHA-256, which takes reading it whole."""
    summer = Summer()
    for block in verified_blocks(folder, file):
        summer.add(block)
    sums = summer.sums(file.sha256)
    if kept := _kept_sums(file):
        # This only spares other processes the reading, so a read-only home is no fault.
        with suppress(TokenloomError):
            Location(kept.path).write(sums)
            return kept
    return sums


def _kept_sums(file: StoredFile) -> SumsAt | None:
    """Where the sums that were learned lie. A small file is as quickly hashed again."""
    return SumsAt((folder_for(file) / "sums").address) if file.size > BLOCK_BYTES else None


def _unpacked(
    folder: Location, shard: Shard, source: CheckedFile, column: str, stored: np.dtype[Any]
) -> Iterator[Any]:
    from tokenloom.datasets.parquet import read_column

    place, tokens = folder / shard.bin.name, 0
    for values in read_column(partial(stream_of, source), place, column):
        tokens += len(values)
        yield values.astype(stored).data
    if tokens != shard.tokens:
        raise damaged(place, "its number of ids is not the manifest's")


@contextmanager
def _unless_rebuilt(folder: Location, file: StoredFile) -> Iterator[None]:
    try:
        yield
    except DamagedError:
        _require_listed(folder, file)
        raise


def _require_listed(folder: Location, file: StoredFile) -> None:
    try:
        listed = read_manifest(folder).files
    except TokenloomError:
        return
    if file not in listed:
        raise InputError(
            f"{folder} was built again after it was opened, and now holds another dataset. "
            "Open it again with open_dataset."
        )
