"""Where caches are, and how each user's files stay private in a folder that others can write to.

A checksum tells of damage, but whoever can change a file can mend its checksum. So a cached file
is used only if nobody else could have written it. A warm `load` runs this module.
"""

import errno
import os
import stat
from contextlib import suppress

from tokenloom.errors import TokenloomError

_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


class UnwritableCacheError(TokenloomError):
    """The cache is full, read-only or another user's."""


def cache_folder(kind: str) -> str:
    """The same on every system, as the manual says. platformdirs would slow a warm `load`."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(caches, "tokenloom", kind)


def spare_folder(kind: str, *, make: bool = True) -> str:
    """For what a cache has no place for. It is in the temporary folder, and this user's alone."""
    import tempfile

    own = os.path.join(tempfile.gettempdir(), f"tokenloom-{os.geteuid()}")
    if make:
        make_private(own)
    return os.path.join(own, kind)


def unwritable(folder: str, variable: str, error: OSError) -> UnwritableCacheError:
    return UnwritableCacheError(
        f"Cannot write to the cache {folder}: {error.strerror}. "
        f"Free some space there, or set {variable} to another folder."
    )


def make_folder(path: str) -> None:
    """If XDG_CACHE_HOME is shared, so are our folders in it. All others follow the umask."""
    if os.path.isdir(path := os.path.abspath(path)):
        return
    make_folder(parent := os.path.dirname(path))
    with suppress(FileExistsError):
        os.mkdir(path)
        is_ours = (path + os.sep).startswith(os.path.abspath(cache_folder("")) + os.sep)
        if is_ours and (mode := os.stat(parent).st_mode) & _OTHERS_WRITE:
            with suppress(OSError):
                os.chmod(path, stat.S_IMODE(mode))


def make_private(folder: str) -> None:
    """Raises OSError unless the folder is now there, and closed to all other users."""
    make_folder(os.path.dirname(folder))
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    if is_own(found := os.lstat(folder)) and found.st_mode & 0o077:
        os.chmod(folder, 0o700)
    if not _is_safe(found := os.lstat(folder)) or not stat.S_ISDIR(found.st_mode):
        raise PermissionError(errno.EACCES, "Another user could change its files", folder)


def is_own(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not stat.S_ISLNK(status.st_mode)


def open_own(path: str) -> int:
    """A descriptor for reading. A file that another user could have written counts as missing."""
    try:
        # Opening a pipe would wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise
        raise FileNotFoundError(path) from error
    if not _is_safe(found := os.fstat(descriptor)) or not stat.S_ISREG(found.st_mode):
        os.close(descriptor)
        raise FileNotFoundError(path)
    return descriptor


def stays_put(path: str) -> bool:
    """Whether no other user but root can change or replace the file at this real path."""
    while True:
        found = os.lstat(path)
        # In a sticky folder, only a file's owner can move it.
        is_open = found.st_mode & _OTHERS_WRITE and not found.st_mode & stat.S_ISVTX
        if found.st_uid not in (0, os.geteuid()) or is_open:
            return False
        if path == (path := os.path.dirname(path)):
            return True


def _is_safe(status: os.stat_result) -> bool:
    return is_own(status) and not status.st_mode & _OTHERS_WRITE
