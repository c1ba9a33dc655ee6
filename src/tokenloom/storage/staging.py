"""Writing files and folders so that an interrupted write never looks finished."""

from __future__ import annotations

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tokenloom.errors import InputError, TokenloomError

if TYPE_CHECKING:
    from pathlib import Path

ASIDE = ".tokenloom-partial-"
OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Put `data` at `path` in one step, making its folder if need be."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    aside = hidden_path(folder)
    try:
        os.makedirs(folder, exist_ok=True)
        with open(aside, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(aside, target)
        sync(folder)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            os.unlink(aside)


@contextmanager
def staged_folder(
    target: str | os.PathLike[str], *, overwrite: bool, replaces: Collection[str] = ()
) -> Iterator[Path]:
    """Yield a hidden folder that becomes `target` if the block succeeds, and vanishes if not.

    With `overwrite`, the new entries take the place of their namesakes and of the entries that
    match a glob in `replaces`, such as an earlier run's shards. All others in `target` stay.
    """
    # Imported here because loading a tokenizer imports this module, and these are slow.
    import shutil
    from pathlib import Path

    place = os.path.realpath(target)
    try:
        require_free(target, overwrite)
        workshop = hidden_path(os.path.dirname(place) if can_rename(place) else place)
        new, old = os.path.join(workshop, "new"), os.path.join(workshop, "old")
        os.makedirs(new)
    except OSError as error:
        raise cannot_write(target, error) from error
    try:
        try:
            yield Path(new)
        except OSError as error:
            if error.errno in OUT_OF_ROOM or str(error.filename).startswith(new):
                raise cannot_write(target, error) from error
            raise
        try:
            _sync_tree(new)
            # Another run may have taken the place in the meantime.
            require_free(target, overwrite)
            swap_in(new, place, old, replaces)
        except OSError as error:
            raise cannot_write(target, error) from error
    finally:
        # If a failed swap could not be undone, `old` holds the only copy of the user's files.
        stranded = entries(new) and entries(old)
        shutil.rmtree(new if stranded else workshop, ignore_errors=True)


def require_free(target: str | os.PathLike[str], overwrite: bool) -> None:
    place = os.path.realpath(target)
    if os.path.exists(place) and not os.path.isdir(place):
        raise InputError(f"{target} is a file, but the output is a folder. Choose another path.")
    if not overwrite and entries(place):
        raise taken(target, folder=True)


def taken(target: object, *, folder: bool = False) -> InputError:
    state, kind = (" and is not empty", "folder") if folder else ("", "path")
    return InputError(
        f"{target} already exists{state}. Choose another {kind}, "
        "or pass overwrite=True (--overwrite) to replace the earlier output."
    )


def swap_in(new: str, place: str, old: str, replaces: Collection[str], seal: str = "") -> None:
    """Move what is in `new` to `place`, and what it replaces to `old`.

    The entry called `seal` vouches for the others, so it leaves first and arrives last.
    """
    _move_all(_plan_moves(new, place, old, replaces, seal))
    sync(place)
    sync(os.path.dirname(place))


def entries(folder: str) -> set[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return {name for name in names if not name.startswith(ASIDE)}


def can_rename(place: str) -> bool:
    """False for a mounted volume, the current folder, or one whose parent is read-only."""
    return not os.path.exists(place) or (
        not os.path.ismount(place)
        and not os.path.samefile(place, os.curdir)
        and os.access(os.path.dirname(place), os.W_OK)
    )


def _plan_moves(
    new: str, place: str, old: str, replaces: Collection[str], seal: str
) -> list[tuple[str, str]]:
    from fnmatch import fnmatchcase

    if not os.path.exists(place):
        return [(new, place)]
    present, incoming = entries(place), entries(new)
    outgoing = {n for n in present if n in incoming or any(fnmatchcase(n, g) for g in replaces)}
    if outgoing == present and can_rename(place) and not new.startswith(place + os.sep):
        os.chmod(new, os.stat(place).st_mode)
        return [(place, old), (new, place)]
    # Everything old leaves before anything new arrives, so the two are never mixed.
    os.mkdir(old)
    leaving = sorted(outgoing, key=lambda name: (name != seal, name))
    arriving = sorted(incoming, key=lambda name: (name == seal, name))
    return [
        (os.path.join(source, name), os.path.join(destination, name))
        for source, destination, names in ((place, old, leaving), (new, place, arriving))
        for name in names
    ]


def _move_all(moves: list[tuple[str, str]]) -> None:
    """Make every move, or none."""
    begun = []
    try:
        for move in moves:
            begun.append(move)
            os.rename(*move)
    except BaseException:
        for source, destination in reversed(begun):
            if not os.path.lexists(source):
                os.rename(destination, source)
        raise


def hidden_path(folder: str) -> str:
    return os.path.join(folder, ASIDE + os.urandom(6).hex())


def _sync_tree(root: str) -> None:
    for folder, _, names in os.walk(root):
        for name in names:
            sync(os.path.join(folder, name))
        sync(folder)


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def cannot_write(path: str | os.PathLike[str], error: OSError) -> TokenloomError:
    problem = f"Cannot write {path}: {error.strerror or error}."
    if error.errno in OUT_OF_ROOM:
        return TokenloomError(f"{problem} Free some space, or write to another disk.")
    return InputError(f"{problem} Choose a path that you can write to.")
