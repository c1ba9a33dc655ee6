"""A dataset's files as checked local ones, by way of a cache for URLs and Parquet."""

import errno
import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np

from tokenloom.datasets.checked import CheckedFile, OpenFile, OpenFiles, Sums, SumsAt, stream_of
from tokenloom.datasets.files import BLOCK_BYTES, are_whole, blocks_of
from tokenloom.datasets.manifest import DamagedError, Shard, StoredFile, damaged, read_manifest
from tokenloom.datasets.shard_cache import (
    FOLDER_VARIABLE,
    LIMIT_VARIABLE,
    SUMS_SUFFIX,
    OpenCopy,
    Trimmer,
    chosen_limit,
    folder_for,
    locked,
    make_room,
    usual_root,
)
from tokenloom.datasets.sums import Summer, sums_size
from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import Location
from tokenloom.io.caches import UnwritableCacheError, make_private, spare_folder, unwritable
from tokenloom.io.disk import writing_aside

WRONG_CHECKSUM = "its checksum is not the manifest's"
# How many times one file is fetched before that is worth a warning.
_TOO_OFTEN = 3
_EVICTIONS = 2
_KEPT_SUMS = "/sums"

_log = logging.getLogger("tokenloom")


class Fetcher:
    """Nothing is opened, fetched or hashed before it is read."""

    def __init__(self, folder: Location) -> None:
        self._folder, self._opened = folder, OpenFiles()
        self._copies, self._trimmers = OpenFiles(OpenCopy), defaultdict[str, Trimmer](Trimmer)

    def file(self, shard: Shard, file: StoredFile) -> CheckedFile:
        folder = self._folder
        if folder.is_remote:
            return self._copy(file, file.name, file.size, partial(verified_blocks, folder, file))
        path = (folder / file.name).address
        if shard.sums and file in (shard.bin, shard.mask):
            start = 0 if file == shard.bin else sums_size(shard.bin.size)
            sums = SumsAt((folder / shard.sums.name).address, start)
            mend = partial(_past_built_sums, folder, file, shard.sums, sums)
            return CheckedFile(self._open, path, file.size, file.sha256, sums, mend)
        learn = partial(_learn_sums, folder, file)
        return CheckedFile(self._open, path, file.size, file.sha256, _kept_sums(file), learn)

    def _open(self, path: str, attempt: int) -> OpenFile:
        return (self._copies if path.endswith(_KEPT_SUMS) else self._opened)(path, attempt)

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
        identity, times = f"{source.sha256} {name}", count(1)

        def write(path: str) -> None:
            summer = Summer()
            with writing_aside(path, synced=True, private=True) as copy:
                copy.writelines(summer.passing(content()))
                with writing_aside(path + SUMS_SUFFIX, synced=True, private=True) as sums:
                    sums.write(summer.sums(identity))

        def copy_in(root: str, is_spare: bool) -> _Copy:
            path = os.path.join(folder_for(source, root), name)
            sums = SumsAt(path + SUMS_SUFFIX)

            def make(failed: Sums) -> Sums:
                # The limit that was chosen for the cache's disk may be all of the other one.
                limit = None if is_spare else chosen_limit()
                _with_room(partial(write, path), root, size)
                trimmed = self._trimmers[root].added(root, size, limit)
                if next(times) == _TOO_OFTEN and trimmed:
                    _warn_of_churn(str(self._folder))
                return sums

            lock = partial(_locked_for_writing, root)
            return _Copy(self._copies, path, size, identity, sums, make, lock)

        usual = copy_in(usual_root(), is_spare=False)
        usual.spare = lambda: copy_in(spare_folder("shards"), is_spare=True)
        return usual


class _Copy(CheckedFile):
    """Turns to a copy in the temporary folder if the cache cannot take it."""

    spare: Callable[[], CheckedFile] | None = None
    _moved: CheckedFile | None = None

    def read(self, start: int, stop: int) -> bytes:
        if moved := self._moved:
            with suppress(UnwritableCacheError):
                return moved.read(start, stop)
            self._moved = None
        try:
            return super().read(start, stop)
        except UnwritableCacheError as error:
            if self.spare is None:
                raise
            try:
                data = (moved := self.spare()).read(start, stop)
            except (OSError, UnwritableCacheError):
                # A plain error, or a copy that is unpacked from this one would move too.
                raise TokenloomError(str(error)) from error
            _warn_of_spare(str(error), os.path.dirname(os.path.dirname(moved.path)))
            self._moved = moved
            return data


@contextmanager
def _locked_for_writing(root: str, path: str) -> Iterator[None]:
    try:
        with locked(path):
            yield
    except OSError as error:
        raise unwritable(root, FOLDER_VARIABLE, error) from error


def _with_room(write: Callable[[], None], root: str, size: int) -> None:
    # Not without end, since making room may evict the Parquet file that `write` unpacks.
    for _ in range(_EVICTIONS):
        try:
            return write()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not make_room(root, size):
                raise
    return write()


@cache
def _warn_of_spare(problem: str, spare: str) -> None:
    _log.warning("%s Until then, shards are kept in %s.", problem, spare)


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
        with suppress(OSError):
            make_private(os.path.dirname(kept.path))
            with writing_aside(kept.path, synced=True, private=True) as written:
                written.write(sums)
            return kept
    return sums


def _kept_sums(file: StoredFile) -> SumsAt | None:
    """Where the sums that were learned lie. A small file is as quickly hashed again."""
    return SumsAt(folder_for(file, usual_root()) + _KEPT_SUMS) if file.size > BLOCK_BYTES else None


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
