"""Outputs at a place that the user names, a path or a URL: whether it is free, and small writes."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from tokenloom.errors import InputError
from tokenloom.storage import staging
from tokenloom.storage.folders import Folder, is_url

if TYPE_CHECKING:
    from pathlib import Path


def require_free_file(path: str | os.PathLike[str], *, overwrite: bool) -> None:
    if overwrite:
        return
    parent, name = os.path.split(path)
    if Folder(parent).exists(name) if is_url(path) else os.path.lexists(path):
        raise staging.taken(path)


def require_free_folder(target: str | os.PathLike[str], *, overwrite: bool) -> None:
    folder = Folder(target)
    if folder.local_path:
        staging.require_free(folder.location if is_url(target) else target, overwrite)
    elif not overwrite and folder.names():
        raise staging.taken(target, folder=True)


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    if is_url(path):
        raise InputError(f"{path} is a URL. Write this file to a local path, and upload it.")
    staging.write_file(path, data)


def staged_folder(
    target: str | os.PathLike[str], *, overwrite: bool, replaces: Collection[str] = ()
) -> AbstractContextManager[Path]:
    """A local folder whose entries reach `target` only if the block succeeds."""
    if is_url(target):
        folder = Folder(target)
        if folder.local_path is None:
            return _uploaded(folder, overwrite, replaces)
        target = folder.local_path
    return staging.staged_folder(target, overwrite=overwrite, replaces=replaces)


@contextmanager
def _uploaded(target: Folder, overwrite: bool, replaces: Collection[str]) -> Iterator[Path]:
    import tempfile
    from fnmatch import fnmatchcase
    from pathlib import Path

    require_free_folder(target.location, overwrite=overwrite)
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        incoming = os.listdir(scratch)
        require_free_folder(target.location, overwrite=overwrite)
        # A store cannot swap folders, so everything old leaves before anything new arrives.
        for name in target.names():
            if name in incoming or any(fnmatchcase(name, pattern) for pattern in replaces):
                target.remove(name)
        files = filter(Path.is_file, Path(scratch).rglob("*"))
        # The vocabulary is the largest file, and without it the rest does not look finished.
        for file in sorted(files, key=lambda file: file.stat().st_size):
            target.write(file.relative_to(scratch).as_posix(), file.read_bytes())
