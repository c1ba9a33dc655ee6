"""Output at a place that the user names, and what it may replace there."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from tokenloom.errors import InputError
from tokenloom.io.disk import OUT_OF_ROOM, DiskFullError, cannot_write, no_room
from tokenloom.io.location import Location
from tokenloom.io.records import MANIFEST_FILE, Written, dataset_files

_OVERWRITE = "or pass overwrite=True (--overwrite) to replace the earlier output."


def require_free_file(file: Location, *, overwrite: bool) -> None:
    if file.exists() and not file.is_file() and not os.path.islink(file.address):
        raise InputError(f"{file} is a folder, but the output is one file. Name that file.")
    if not overwrite and file.exists():
        raise InputError(f"{file} already exists. Choose another path, {_OVERWRITE}")


class Output:
    """A folder to write to.

    `claims` are globs for the files that this kind of output may hold, and for those that a reader
    would mix with it. With `overwrite`, such files go if tokenloom wrote them, and are refused if
    it did not. Files that match `replaces` go if it wrote them. All other files stay.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool,
        claims: Collection[str],
        replaces: Collection[str] = (),
    ) -> None:
        self.folder = Location(folder).resolved()
        self.overwrite = overwrite
        self._claims, self._replaces = claims, replaces

    def outgoing(self, incoming: Collection[str] = ()) -> list[str]:
        """The earlier files that must make way for `incoming`. Raises if any may not."""
        folder = self.folder
        self.require_folder()
        if not self.overwrite and folder.names():
            raise InputError(
                f"{folder} already exists and is not empty. Choose another folder, {_OVERWRITE}"
            )
        found, written = sorted(_matches(folder, [*self._claims], [*incoming])), Written()
        if foreign := [name for name in found if not _is_ours(folder / name, written)]:
            more = f" and {len(foreign) - 3:,} more" if len(foreign) > 3 else ""
            raise InputError(
                f"{folder} holds {', '.join(foreign[:3])}{more}, which the output would replace or "
                "be mixed up with, and which tokenloom has no record of writing. "
                "Move that away, or choose another folder."
            )
        found += [
            n for n in _matches(folder, [*self._replaces], []) if _is_ours(folder / n, written)
        ]
        # A dataset goes whole, whatever its layout.
        for place, _, name in [name.rpartition("/") for name in found]:
            if name == MANIFEST_FILE:
                listed = dataset_files(folder / place).keys() & (folder / place).names()
                found += [os.path.join(place, name) for name in listed]
        return sorted({name for name in found if not os.path.isdir((folder / name).address)})

    def require_folder(self) -> None:
        if self.folder.is_file():
            raise InputError(
                f"{self.folder} is a file, but the output is a folder. Choose another path."
            )

    @contextmanager
    def blamed(self, work: Location | None = None) -> Iterator[None]:
        """Report the system's errors as the output's: all of them, or those that concern `work`."""
        try:
            yield
        except DiskFullError as error:
            # The name of a hidden file would tell the user less.
            if work is None or error.is_in(work.address):
                raise no_room(self.folder, error.reason) from error
            raise
        except OSError as error:
            ours = work is None or str(error.filename).startswith(work.address)
            if ours or error.errno in OUT_OF_ROOM:
                raise cannot_write(self.folder, error) from error
            raise


def _matches(folder: Location, globs: list[str], paths: list[str]) -> Iterator[str]:
    """What in `folder` has one of these names, or stands where one of them needs a folder.

    Case is ignored, as the usual disks of macOS and Windows ignore it.
    """
    below: dict[str, list[str]] = {}
    for first, _, rest in (path.partition("/") for path in paths):
        below.setdefault(first.lower(), []).append(rest)
    parted = [glob.lower().partition("/") for glob in globs]
    for name in folder.names():
        inner_globs = [rest for first, _, rest in parted if fnmatchcase(name.lower(), first)]
        inner_paths = below.get(name.lower(), [])
        if not (inner_globs or inner_paths):
            continue
        entry = folder / name
        if "" in (*inner_globs, *inner_paths) or entry.is_file() or os.path.islink(entry.address):
            yield name
        else:
            yield from (f"{name}/{inner}" for inner in _matches(entry, inner_globs, inner_paths))


def _is_ours(file: Location, written: Written) -> bool:
    return file in written and not os.path.isdir(file.address)
