"""Reading a local file so that only the bytes that were built come out.

Every read copies whole blocks and checks the copy. A memory map would not do: its bytes can
change after their check, even in an array that the caller already holds.
"""

import io
import os
import resource
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO, ClassVar, NamedTuple

from tokenloom.datasets.files import BLOCK_BYTES
from tokenloom.datasets.sums import SUMMED_BYTES, key_for, sums_match, sums_size
from tokenloom.errors import TokenloomError

_MOST_OPEN = 512
_HELD_SUMS = 1 << 16


class SumsAt(NamedTuple):
    path: str
    start: int = 0


# In a file, in memory, or not known yet.
Sums = SumsAt | bytes | None
# Called with the sums that failed. Gives those to try next, or raises what is wrong.
Mend = Callable[[Sums], Sums]


class OpenFile:
    """Has no position, so threads and forks can share it. It closes with its last user."""

    def __init__(self, path: str, attempt: int) -> None:
        self._descriptor = self._open(path)
        weakref.finalize(self, os.close, self._descriptor)
        self._opening: bytes | None = None

    def _open(self, path: str) -> int:
        return os.open(path, os.O_RDONLY)

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, start)

    def read_sums(self, start: int, size: int) -> bytes:
        """The first are held, which spares a small shard half of its system calls."""
        if start + size > _HELD_SUMS:
            return self.read(start, size)
        if self._opening is None:
            self._opening = self.read(0, _HELD_SUMS)
        return self._opening[start : start + size]


Opener = Callable[[str, int], OpenFile]


class OpenFiles:
    """Keeps the latest files open. Another `attempt` opens a path afresh."""

    # One allowance for all datasets, since a mix has many and macOS gives a process 256 files.
    _oldest_first: ClassVar[deque[tuple["weakref.ref[OpenFiles]", tuple[str, int]]]] = deque()

    def __init__(self, kind: type[OpenFile] = OpenFile) -> None:
        self._kind = kind
        self._held: dict[tuple[str, int], OpenFile] = {}

    def __call__(self, path: str, attempt: int) -> OpenFile:
        if (file := self._held.get(key := (path, attempt))) is None:
            if len(self._oldest_first) >= _most_open():
                owner, oldest = self._oldest_first.popleft()
                if files := owner():
                    files._held.pop(oldest, None)  # noqa: SLF001
            file = self._held[key] = self._kind(path, attempt)
            self._oldest_first.append((weakref.ref(self), key))
        return file


def _most_open() -> int:
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return allowed // 2 if 0 < allowed < 2 * _MOST_OPEN else _MOST_OPEN


class CheckedFile:
    """`lock` is held from finding the file missing or damaged until it is mended and open."""

    def __init__(
        self,
        opened: Opener,
        path: str,
        size: int,
        identity: str,
        sums: Sums,
        mend: Mend,
        lock: Callable[[str], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self.path, self.size, self._lock = path, size, lock
        self._opened, self._key, self._sums, self._mend = opened, key_for(identity), sums, mend
        self._attempt = 0

    def read(self, start: int, stop: int) -> bytes:
        first = start - start % SUMMED_BYTES
        end = min(stop + -stop % SUMMED_BYTES, self.size)
        try:
            if (blocks := self._checked(first, end)) is None:
                with self._lock(self.path):
                    blocks = self._recovered(first, end)
        except OSError as error:
            raise TokenloomError(
                f"Cannot read {error.filename or self.path}: {error.strerror}. "
                "Check the disk and the file's permissions."
            ) from error
        return blocks[start - first : stop - first]

    def _checked(self, start: int, stop: int) -> bytes | None:
        if (source := self._sums) is None:
            return None
        first, end = sums_size(start), sums_size(stop)
        try:
            data = self._opened(self.path, self._attempt).read(start, stop - start)
            if isinstance(source, bytes):
                sums = source[first:end]
            else:
                file = self._opened(source.path, self._attempt)
                sums = file.read_sums(source.start + first, end - first)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return data if len(data) == stop - start and sums_match(data, sums, self._key) else None

    def _recovered(self, start: int, stop: int) -> bytes:
        # Another thread or process may have put a good file in its place.
        failed = self._sums
        self._attempt += 1
        if (data := self._checked(start, stop)) is None:
            self._sums = self._mend(failed)
            self._attempt += 1
            if (data := self._checked(start, stop)) is None:
                raise TokenloomError(
                    f"{self.path} changed just after it was checked. "
                    "Stop whatever is writing to it, and try again."
                )
        return data


def stream_of(file: CheckedFile) -> BinaryIO:
    """For a library that wants a file object."""
    return io.BufferedReader(_Stream(file))


class _Stream(io.RawIOBase):
    def __init__(self, file: CheckedFile) -> None:
        self._file, self._place = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._place = offset + (0, self._place, self._file.size)[whence]
        return self._place

    def readinto(self, buffer: Any, /) -> int:
        start = min(self._place, self._file.size)
        data = self._file.read(start, start + min(len(buffer), BLOCK_BYTES))
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)
