"""The folder that holds copies of downloaded and unpacked files, and keeps within a limit.

Any number of processes may share it. A copy is made and deleted only under its lock, and never
changed, so one that is deleted stays readable for whoever has it open. Each user has their own
copies, in folders that are closed to the others, since a dataset may be private.
"""

import hashlib
import logging
import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from tokenloom.datasets.checked import OpenFile
from tokenloom.datasets.manifest import StoredFile
from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.io.caches import cache_folder, is_own, make_private, open_own, spare_folder
from tokenloom.io.disk import ASIDE

FOLDER_VARIABLE = "TOKENLOOM_SHARDS_DIR"
LIMIT_VARIABLE = "TOKENLOOM_SHARD_CACHE_MB"
# A copy has its sums beside it, under its whole name and this, which marks it as ours.
SUMS_SUFFIX = ".sums"
_NAME_LENGTH = 32
_IN_USE_SECONDS = 60
_ABANDONED_SECONDS = 3600
# A process measures the cache again once it has filled this share of the room that it found.
_SHARE_OF_ROOM = 1 / 64

# Its last use, size and path.
_Copy = tuple[float, int, str]
_open_copies: "WeakValueDictionary[int, OpenCopy]" = WeakValueDictionary()


class OpenCopy(OpenFile):
    """Keeps the file's time of change as that of its last use, for all processes to see."""

    def __init__(self, path: str, attempt: int) -> None:
        super().__init__(path, attempt)
        self._used, self._marked = time.time(), 0.0
        _open_copies[id(self)] = self

    def _open(self, path: str) -> int:
        return open_own(path)

    def read(self, start: int, size: int) -> bytes:
        self._used = time.time()
        if self._used > self._marked + 1:
            self._mark()
        return super().read(start, size)

    def settle(self) -> None:
        """Marks its last use. If that was long ago it lets go, or deleting would free no room."""
        if self._used > self._marked:
            self._mark()
        if self._used < time.time() - _IN_USE_SECONDS:
            self._let_go()

    def let_go_if_deleted(self) -> None:
        if not os.fstat(self._descriptor).st_nlink:
            self._let_go()

    def _let_go(self) -> None:
        _open_copies.pop(id(self), None)
        self._marked = math.inf
        # A thread may be reading. It now gets no bytes, which makes it open the path again.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), self._descriptor, inheritable=False)

    def _mark(self) -> None:
        self._marked = self._used
        with suppress(OSError):
            os.utime(self._descriptor, (self._used, self._used))


class Trimmer:
    """Deletes the copies that were used longest ago."""

    def __init__(self) -> None:
        self._unmeasured = 0.0

    def added(self, root: str, size: int, limit: float | None) -> bool:
        """Call it with the new copy still locked. Says whether any other had to go."""
        self._unmeasured -= size
        if self._unmeasured > 0:
            return False
        copies = _by_last_use(root)
        held = sum(size for _, size, _ in copies)
        if limit is None:
            limit = (held + shutil.disk_usage(root).free) / 2
        freed = _delete(copies, held - limit)
        self._unmeasured = (limit - held + freed) * _SHARE_OF_ROOM
        return freed > 0


def make_room(root: str, size: int) -> bool:
    """For a disk or a quota that is full before the limit. Says whether any room was freed."""
    before = len(_open_copies)
    freed = _delete(_by_last_use(root), size + 1)
    for copy in _held_open():
        copy.let_go_if_deleted()
    return freed > 0 or len(_open_copies) < before


def usual_root() -> str:
    return Location(os.environ.get(FOLDER_VARIABLE) or cache_folder("shards")).address


def folder_for(file: StoredFile, root: str) -> str:
    return os.path.join(root, _hashed(f"{os.geteuid()} {file.sha256}"))


def forget(file: StoredFile) -> None:
    """Deletes this user's copies of the file, and what was unpacked from it."""
    root = usual_root()
    # The second is where release 0.1.0 kept them.
    folders = [folder_for(file, root), os.path.join(root, _hashed(file.sha256))]
    with suppress(OSError):
        folders.append(folder_for(file, spare_folder("shards", make=False)))
    for folder in filter(os.path.isdir, folders):
        try:
            shutil.rmtree(folder)
        except OSError as error:
            logging.getLogger("tokenloom").warning(
                "The cache still holds removed documents (%s). Delete %s.", error.strerror, folder
            )


def chosen_limit() -> float | None:
    """In bytes."""
    if not (setting := os.environ.get(LIMIT_VARIABLE)):
        return None
    with suppress(ValueError):
        if float(setting) >= 0:
            return float(setting) * 10**6
    raise InputError(
        f"{LIMIT_VARIABLE} is {setting!r:.80}. Set it to a number of megabytes, such as 50000."
    )


@contextmanager
def locked(path: str, *, wait: bool = True) -> Iterator[None]:
    """Raises TimeoutError if it may not wait. Without locks, each process fetches for itself."""
    import filelock

    make_private(os.path.dirname(path))
    lock = filelock.FileLock(f"{path}.lock", fallback_to_soft=False)
    try:
        lock.acquire(blocking=wait)
    except OSError as error:
        if isinstance(error, filelock.Timeout):
            raise
    try:
        yield
    finally:
        # While it is held, so that this removes no other process's lock.
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


def _hashed(text: str) -> str:
    """So that no text from a manifest becomes a path."""
    return hashlib.sha256(text.encode()).hexdigest()[:_NAME_LENGTH]


def _held_open() -> list[OpenCopy]:
    return [copy for reference in _open_copies.valuerefs() if (copy := reference())]


def _by_last_use(root: str) -> list[_Copy]:
    for copy in _held_open():
        copy.settle()
    return sorted(_copies(root))


def _delete(copies: list[_Copy], wanted: float) -> int:
    """The first copies, until `wanted` bytes are freed. Gives how many were."""
    freed = 0
    for _, size, path in copies:
        if freed >= wanted:
            break
        with suppress(OSError), locked(path, wait=False):
            for name in (path, path + SUMS_SUFFIX):
                Path(name).unlink(missing_ok=True)
            freed += size
    return freed


def _copies(root: str) -> Iterator[_Copy]:
    """This user's. Clears away what killed downloads have left."""
    long_ago = time.time() - _ABANDONED_SECONDS
    for folder in Path(root).glob("[0-9a-f]" * _NAME_LENGTH):
        # Another process may be deleting here too.
        with suppress(OSError):
            if not is_own(folder.lstat()):
                continue
            files = {file.name: file for file in os.scandir(folder)}
            for name, file in files.items():
                if sums := files.get(name + SUMS_SUFFIX):
                    size = file.stat().st_size + sums.stat().st_size
                    yield file.stat().st_mtime, size, file.path
                elif name.startswith(ASIDE) and file.stat().st_mtime < long_ago:
                    os.unlink(file)
            if not files and folder.stat().st_mtime < long_ago:
                folder.rmdir()
