"""Writing to a local disk so that an interrupted write never looks finished."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

from tokenloom.errors import InputError, TokenloomError
from tokenloom.io.urls import is_url

ASIDE = ".tokenloom-partial-"
OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NO_INODES = "The disk is out of inodes, so it can hold no more files"
_LARGE_BLOCK = 1 << 20


class DiskFullError(TokenloomError):
    """There was no room for `place`."""

    place = reason = ""

    def is_in(self, folder: str) -> bool:
        return f"{self.place}/".startswith(f"{folder}/")


class _Eager(io.BufferedWriter):
    """Has the disk start on each large block at once, so that the last sync has little to do."""

    def write(self, data: Any, /) -> int:
        size = super().write(data)
        if size >= _LARGE_BLOCK and hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(self.fileno(), self.tell() - size, size, os.POSIX_FADV_DONTNEED)
        return size


@contextmanager
def writing_aside(path: str, synced: bool, *, private: bool = False) -> Iterator[BinaryIO]:
    """A hidden file that is renamed to `path`, or to where it links, if the block succeeds.

    A `private` file is its owner's alone. It replaces a link, which another user may have left.
    """
    path = os.path.realpath(path) if os.path.islink(path) and not private else path
    os.makedirs(folder := os.path.dirname(path), exist_ok=True)
    aside = hidden_path(folder)
    try:
        raw = io.FileIO(aside, "x", opener=partial(os.open, mode=0o600 if private else 0o666))
        with _Eager(raw) if synced else io.BufferedWriter(raw) as file:
            yield file
            if synced:
                file.flush()
                os.fsync(file.fileno())
        os.replace(aside, path)
        if synced:
            sync(folder)
    finally:
        with suppress(OSError):
            os.unlink(aside)


def hidden_path(folder: str) -> str:
    return os.path.join(folder, ASIDE + os.urandom(6).hex())


def sync(path: str | os.PathLike[str]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def cannot_write(place: object, error: OSError) -> TokenloomError:
    if error.errno in OUT_OF_ROOM:
        return no_room(place, _reason(error))
    return InputError(
        f"Cannot write {place}: {error.strerror or error}. Choose a path that you can write to."
    )


def no_room(place: object, reason: str) -> TokenloomError:
    # A store has errors of its own, so it was the copy on the way there that did not fit.
    if is_url(str(place)):
        return cannot_write_temporary(reason)
    error = DiskFullError(
        f"Cannot write {place}: {reason}. Free some space and run it again, or write to another "
        "disk."
    )
    error.place, error.reason = str(place), reason
    return error


def cannot_write_temporary(cause: Exception | str) -> TokenloomError:
    import tempfile

    # Python names none if it could write to none.
    folder = tempfile.tempdir or os.environ.get("TMPDIR") or "/tmp"
    return TokenloomError(
        f"Cannot write to the temporary folder {folder}: "
        f"{_reason(cause) if isinstance(cause, OSError) else cause}. "
        "Free some space, or set TMPDIR to a folder on another disk."
    )


def _reason(error: OSError) -> str:
    """The system says the same of inodes as of bytes, though `df` then shows room."""
    if error.errno == errno.ENOSPC and has_no_inodes(os.path.dirname(str(error.filename))):
        return NO_INODES
    return error.strerror or str(error)


def has_no_inodes(folder: str) -> bool:
    with suppress(OSError):
        # Some file systems have no fixed number, and give 0 for both.
        return (disk := os.statvfs(folder)).f_files > 0 and not disk.f_favail
    return False
