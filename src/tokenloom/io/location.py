"""`Location`: a local path or an fsspec URL, behind the same few calls.

Loading a tokenizer imports this module, so all that is slow to import waits for its first use.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from tokenloom.errors import InputError
from tokenloom.io import urls
from tokenloom.io.disk import ASIDE, cannot_write, writing_aside

if TYPE_CHECKING:
    from pathlib import Path

_CHECKSUM_BYTES = 32


class Location:
    """A file or folder that need not exist yet. Its name is never read as a glob.

    It holds only its `address`, so it can be sent to another machine. That has a URL's login, and
    `str` does not. Reading a file that is not there raises `FileNotFoundError`. Without `synced`,
    writing does not wait for the disk, so a power cut may damage files: readers must check them.
    """

    def __init__(self, name: str | os.PathLike[str], *, synced: bool = True) -> None:
        if not isinstance(name, str | os.PathLike):
            raise InputError(f"{name!r:.80} names no file or folder. Give a path or a URL.")
        name = os.fspath(name).removeprefix("file://")
        self.is_remote = urls.is_url(name)
        self.address = urls.trimmed(name) if self.is_remote else _absolute(os.path.expanduser(name))
        self._synced = synced

    def __truediv__(self, name: str) -> Location:
        address = urls.joined(self.address, name) if self.is_remote else f"{self.address}/{name}"
        return Location(address, synced=self._synced)

    def __str__(self) -> str:
        return urls.shown(self.address)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    @property
    def name(self) -> str:
        return os.path.basename(urls.split(self.address)[0] if self.is_remote else self.address)

    @property
    def parent(self) -> Location:
        path, rest = urls.split(self.address) if self.is_remote else (self.address, "")
        return Location(path.removesuffix(self.name) + rest, synced=self._synced)

    @property
    def local_path(self) -> Path | None:
        from pathlib import Path

        return None if self.is_remote else Path(self.address)

    def resolved(self) -> Location:
        """With a local path's links followed."""
        return self if self.is_remote else Location(os.path.realpath(self.address))

    def open(self, *, seekable: bool = True) -> BinaryIO:
        """A `seekable` file from a web server without ranges is a temporary copy."""
        if self.is_remote:
            file: BinaryIO = _stores().open_file(self.address, seekable=seekable)
            return file
        return open(self.address, "rb")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Around the reading of an open file: gives a store's own errors as ours."""
        if self.is_remote:
            with _stores().explained(self.address):
                yield
        else:
            yield

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        if end is not None and end <= start:
            return b""
        if self.is_remote:
            return bytes(_stores().read(self.address, start, end))
        with self.open() as file:
            file.seek(start)
            return file.read(-1 if end is None else end - start)

    def size(self) -> int:
        return (
            int(_stores().size(self.address)) if self.is_remote else os.path.getsize(self.address)
        )

    def exists(self) -> bool:
        if not self.is_remote:
            return os.path.lexists(self.address)
        # fsspec's own `exists` says no when the store is down.
        with suppress(FileNotFoundError), _stores().reaching(self.address) as (store, path):
            return bool(store.info(path))
        return False

    def is_file(self) -> bool:
        if not self.is_remote:
            return os.path.isfile(self.address)
        with suppress(FileNotFoundError), _stores().reaching(self.address) as (store, path):
            return bool(store.info(path)["type"] != "directory")
        return False

    def names(self) -> list[str]:
        """Of the files and folders in this folder, sorted, without unfinished ones."""
        found: list[str] = []
        with suppress(FileNotFoundError, NotADirectoryError):
            found = _stores().names(self.address) if self.is_remote else os.listdir(self.address)
        return sorted(name for name in found if not name.startswith(ASIDE))

    def files(self) -> list[str]:
        """The relative paths of the files at any depth, sorted, without unfinished ones."""
        found: list[str] = []
        if self.is_remote:
            with suppress(FileNotFoundError), _stores().reaching(self.address) as (store, path):
                found = [os.path.relpath(file, path) for file in store.find(path)]
        else:
            for folder, _, names in os.walk(self.address):
                found += [os.path.relpath(f"{folder}/{name}", self.address) for name in names]
        return sorted(name for name in found if ASIDE not in name)

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """A file that takes this name, whole, only if the block succeeds."""
        try:
            if not self.is_remote:
                with writing_aside(self.address, self._synced) as file:
                    yield file
                return
            from tokenloom.io.temporary import temporary_folder

            with temporary_folder() as scratch:
                with open(copy := os.path.join(scratch, "upload"), "xb") as file:
                    yield file
                _stores().upload(copy, self.address)
        except OSError as error:
            if self.is_remote and error.filename == str(self):
                raise InputError(
                    f"Cannot write {self}: its bucket or folder does not exist. Check the URL."
                ) from None
            raise cannot_write(self, error) from error

    def write(self, data: bytes) -> None:
        with self.writing() as file:
            file.write(data)

    def write_checked(self, content: bytes) -> None:
        """With a checksum, for what a later run will trust. A changed count would still decode."""
        self.write(hashlib.sha256(content).digest() + content)

    def read_checked(self) -> bytes | None:
        """What `write_checked` wrote, or None if that is missing or damaged."""
        try:
            data = self.read()
        except (FileNotFoundError, IsADirectoryError):
            return None
        checksum, content = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        return content if hashlib.sha256(content).digest() == checksum else None

    def write_lines(self, lines: Iterable[bytes]) -> None:
        with self.writing() as file:
            file.writelines(line + b"\n" for line in lines)

    def move_to(self, goal: Location) -> None:
        """Move a file within its disk or store, or from the disk into a store."""
        if self.is_remote:
            _stores().move(self.address, goal.address)
        elif goal.is_remote:
            _stores().upload(self.address, goal.address)
            self.unlink()
        else:
            os.makedirs(goal.parent.address, exist_ok=True)
            os.rename(self.address, goal.address)

    def copy_to(self, goal: Location) -> None:
        """For a file that nobody changes in place, since one on the same disk is only linked."""
        import shutil

        if not (self.is_remote or goal.is_remote):
            goal.unlink()
            os.makedirs(goal.parent.address, exist_ok=True)
            # Another disk, or one without links.
            with suppress(OSError):
                return os.link(os.path.realpath(self.address), goal.address)
        elif self.is_remote and _stores().copy(self.address, goal.address):
            return None
        with self.open(seekable=False) as source, goal.writing() as copy, self.explained():
            return shutil.copyfileobj(source, copy, 1 << 22)

    def unlink(self) -> None:
        """Remove a file, if it is there."""
        with suppress(FileNotFoundError):
            if not self.is_remote:
                os.unlink(self.address)
            elif self.exists():
                with _stores().reaching(self.address) as (store, path):
                    store.rm_file(path)

    def remove_tree(self) -> None:
        """Remove a file, or a folder with all that it holds. Only for our own work folders."""
        import shutil

        with suppress(FileNotFoundError):
            if self.is_remote:
                _stores().remove_tree(self.address)
            elif os.path.isdir(self.address) and not os.path.islink(self.address):
                shutil.rmtree(self.address)
            else:
                self.unlink()

    def sweep(self) -> None:
        """Remove what killed writers left unfinished in a local folder, at any depth."""
        for folder, folders, files in () if self.is_remote else os.walk(self.address):
            for name in (*folders, *files):
                if name.startswith(ASIDE):
                    Location(f"{folder}/{name}").remove_tree()


def _absolute(path: str) -> str:
    # After a link, ".." is the parent of where it leads, which abspath would get wrong.
    head, up, tail = f"/{path}/".rpartition("/../")
    return os.path.abspath(
        os.path.join(os.path.realpath((head + up)[1:]), tail.lstrip("/")) if up else path
    )


def _stores() -> ModuleType:
    from tokenloom.io import stores

    return stores
