"""`Folder`: a local folder or an fsspec URL, behind the same few calls.

Loading a tokenizer imports this module, so all that is slow to import waits for its first use.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO

from tokenloom.errors import InputError, TokenloomError
from tokenloom.storage.staging import ASIDE, cannot_write, hidden_path, sync

if TYPE_CHECKING:
    from pathlib import Path

# An object appears whole or not at all, and renaming one would copy it.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "abfs", "az")
_LARGE_BLOCK = 1 << 20


def is_url(location: str | os.PathLike[str]) -> bool:
    scheme, found, _ = os.fspath(location).partition("://")
    return bool(found) and scheme.replace("+", "").replace("::", "").isalnum()


class _Eager(io.BufferedWriter):
    """Has the disk start on each large block at once, so that the last sync has little to do."""

    def write(self, data: Any, /) -> int:
        size = super().write(data)
        if size >= _LARGE_BLOCK and hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(self.fileno(), self.tell() - size, size, os.POSIX_FADV_DONTNEED)
        return size


class Folder:
    """Need not exist yet. It holds only its location, so it can be sent to another machine.

    Reading a file that is not there raises `FileNotFoundError`. Without `synced`, writing does
    not wait for the disk, so a power cut may damage files: their readers must check them.
    """

    def __init__(self, location: str | os.PathLike[str], *, synced: bool = True) -> None:
        if not isinstance(location, str | os.PathLike):
            raise InputError(f"{location!r:.80} names no folder. Give a path or a URL.")
        self._synced = synced
        location = os.fspath(location).removeprefix("file://")
        self._remote = is_url(location)
        self.location = location.rstrip("/") if self._remote else os.path.abspath(location)

    def __truediv__(self, name: str) -> Folder:
        return Folder(self._at(name), synced=self._synced)

    def __str__(self) -> str:
        return self.location

    def __repr__(self) -> str:
        return f"Folder({self.location!r})"

    @property
    def local_path(self) -> Path | None:
        from pathlib import Path

        return None if self._remote else Path(self.location)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """A file that takes this name, whole, only if the block succeeds."""
        try:
            with self._uploading(name) if self._remote else self._renaming(name) as file:
                yield file
        except OSError as error:
            raise cannot_write(self._at(name), error) from error

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file:
            file.write(data)

    def open(self, name: str) -> BinaryIO:
        if not self._remote:
            return open(self._at(name), "rb")
        with self._reaching(name) as (store, path):
            file: BinaryIO = store.open(path, "rb")
            return file

    def read(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        if end is not None and end <= start:
            return b""
        if self._remote:
            with self._reaching(name) as (store, path):
                return bytes(store.cat_file(path, start=start or None, end=end))
        with self.open(name) as file:
            file.seek(start)
            return file.read(-1 if end is None else end - start)

    def size(self, name: str) -> int:
        if not self._remote:
            return os.path.getsize(self._at(name))
        with self._reaching(name) as (store, path):
            return int(store.size(path))

    def exists(self, name: str) -> bool:
        if not self._remote:
            return os.path.exists(self._at(name))
        with self._reaching(name) as (store, path):
            return bool(store.exists(path))

    def names(self) -> list[str]:
        """Of the files and folders in this one, sorted, without unfinished files."""
        found: list[str] = []
        with suppress(FileNotFoundError):
            if self._remote:
                with self._reaching("") as (store, path):
                    listed = {entry.rstrip("/") for entry in store.ls(path, detail=False)}
                    found = [entry.rpartition("/")[2] for entry in listed - {path.rstrip("/")}]
            else:
                found = os.listdir(self.location)
        return sorted(name for name in found if not name.startswith(ASIDE))

    def remove(self, name: str) -> None:
        """Remove a file, or a folder with all that it holds, if it is there."""
        import shutil

        with suppress(FileNotFoundError):
            if self._remote:
                with self._reaching(name) as (store, path):
                    store.rm(path, recursive=True)
            elif os.path.isdir(self._at(name)) and not os.path.islink(self._at(name)):
                shutil.rmtree(self._at(name))
            else:
                os.unlink(self._at(name))

    def copy(self, name: str, to: Folder, last: str) -> None:
        """Copy a file, or a folder with all that it holds, within one remote store.

        Files called `last` go after the others.
        """
        with self._reaching(name) as (store, path), to._reaching(name) as (_, goal):
            for file in sorted(store.find(path), key=lambda file: file.endswith(last)):
                if not file.rpartition("/")[2].startswith(ASIDE):
                    copy = goal + file.removeprefix(path)
                    if not self._holds_objects:
                        store.makedirs(copy.rpartition("/")[0], exist_ok=True)
                    store.cp_file(file, copy)

    def sweep(self) -> None:
        """Remove the unfinished files that killed writers left in a local folder, at any depth."""
        for folder, _, names in () if self._remote else os.walk(self.location):
            for name in names:
                if name.startswith(ASIDE):
                    with suppress(FileNotFoundError):
                        os.unlink(os.path.join(folder, name))

    @property
    def _holds_objects(self) -> bool:
        return self.location.partition("://")[0] in _OBJECT_STORES

    def _at(self, name: str) -> str:
        return f"{self.location}/{name}"

    @contextmanager
    def _renaming(self, name: str) -> Iterator[BinaryIO]:
        folder = os.path.dirname(self._at(name))
        aside = hidden_path(folder)
        os.makedirs(folder, exist_ok=True)
        try:
            with _Eager(io.FileIO(aside, "x")) if self._synced else open(aside, "xb") as file:
                yield file
                if self._synced:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(aside, self._at(name))
            if self._synced:
                sync(folder)
        finally:
            with suppress(OSError):
                os.unlink(aside)

    @contextmanager
    def _uploading(self, name: str) -> Iterator[BinaryIO]:
        import tempfile

        with tempfile.TemporaryDirectory() as scratch:
            copy = os.path.join(scratch, "upload")
            with open(copy, "xb") as file:
                yield file
            with self._reaching(name) as (store, path):
                if self._holds_objects:
                    store.put_file(copy, path)
                    return
                folder = path.rpartition("/")[0]
                store.makedirs(folder, exist_ok=True)
                store.put_file(copy, aside := hidden_path(folder))
                store.mv(aside, path)

    @contextmanager
    def _reaching(self, name: str) -> Iterator[tuple[Any, str]]:
        """The fsspec file system, and the path of `name` in it."""
        place = self._at(name)
        try:
            from fsspec.core import url_to_fs

            store, path = url_to_fs(place)
        except (ImportError, ValueError) as error:
            raise InputError(
                f"Cannot open {self}: {error}. Check the URL, and install fsspec with the package "
                "for its kind, such as s3fs."
            ) from error
        # Other processes write here too.
        store.invalidate_cache()
        try:
            yield store, path
        except (FileNotFoundError, TokenloomError):
            raise
        except Exception as error:
            # Each store's client has errors of its own, with no common base.
            raise TokenloomError(
                f"Cannot use {place}: {error}. Check the URL, the network and your credentials."
            ) from error
