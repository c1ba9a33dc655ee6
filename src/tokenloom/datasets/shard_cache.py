"""The folder that holds copies of downloaded and unpacked files, and keeps within a limit.

Any number of processes may share it. A copy is made and deleted only under its lock, and never
changed, so one that is deleted stays readable for whoever has it open.
"""

import hashlib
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
from tokenloom.io.disk import ASIDE, cache_folder

LIMIT_VARIABLE = "TOKENLOOM_SHARD_CACHE_MB"
# A copy has its sums beside it, under its whole name and this, which marks it as ours.
SUMS_SUFFIX = ".sums"
_NAME_LENGTH = 32
_IN_USE_SECONDS = 60
_ABANDONED_SECONDS = 3600
# A process measures the cache again once it has filled this share of the room that it found.
_SHARE_OF_ROOM = 1 / 64

_open_copies: "WeakValueDictionary[int, OpenCopy]" = WeakValueDictionary()


class OpenCopy(OpenFile):
    """Keeps the file's time of change as that of its last use, for all processes to see."""

    def __init__(self, path: str, attempt: int) -> None:
        super().__init__(path, attempt)
        self._used, self._marked = time.time(), 0.0
        _open_copies[id(self)] = self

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

    def added(self, size: int, limit: float | None) -> bool:
        """Call it with the new copy still locked. Says whether any other had to go."""
        self._unmeasured -= size
        if self._unmeasured > 0:
            return False
        for reference in _open_copies.valuerefs():
            if copy := reference():
                copy.settle()
        copies = sorted(_copies())
        held = before = sum(size for _, size, _ in copies)
        if limit is None:
            limit = (held + shutil.disk_usage(_root()).free) / 2
        for _, size, path in copies:
            if held <= limit:
                break
            with suppress(OSError), locked(path, wait=False):
                for name in (path, path + SUMS_SUFFIX):
                    Path(name).unlink(missing_ok=True)
                held -= size
        self._unmeasured = (limit - held) * _SHARE_OF_ROOM
        return held < before


def folder_for(file: StoredFile) -> Location:
    # Hashed again, so that no text from a manifest becomes a path.
    return Location(_root()) / hashlib.sha256(file.sha256.encode()).hexdigest()[:_NAME_LENGTH]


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


def _root() -> str:
    return Location(os.environ.get("TOKENLOOM_SHARDS_DIR") or cache_folder("shards")).address


def _copies() -> Iterator[tuple[float, int, str]]:
    """Each one's last use, size and path. Clears away what killed downloads have left."""
    long_ago = time.time() - _ABANDONED_SECONDS
    for folder in Path(_root()).glob("[0-9a-f]" * _NAME_LENGTH):
        # Another process may be deleting here too.
        with suppress(OSError):
            files = {file.name: file for file in os.scandir(folder)}
            for name, file in files.items():
                if sums := files.get(name + SUMS_SUFFIX):
                    size = file.stat().st_size + sums.stat().st_size
                    yield file.stat().st_mtime, size, file.path
                elif name.startswith(ASIDE) and file.stat().st_mtime < long_ago:
                    os.unlink(file)
            if not files and folder.stat().st_mtime < long_ago:
                folder.rmdir()
