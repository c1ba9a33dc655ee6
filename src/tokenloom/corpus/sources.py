"""From the paths and globs that a user names to the files that are read, in a fixed order."""

import glob
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from tokenloom.corpus.skips import Skip
from tokenloom.errors import InputError, UnsupportedError

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class Source:
    # What messages call it, and where its bytes are: a copy keeps the name of its original.
    name: str
    path: str
    # None for a pipe, which can be read only once.
    size: int | None
    # Nobody vouched for a file that was merely found in a folder, so it may be passed over.
    in_folder: bool = False
    piped: bool = False
    # The path or glob that led to it, as the user gave it.
    argument: str = STANDARD_INPUT


def find(name: str) -> Iterator[Source | Skip]:
    """The files that `name` stands for, and those under it that are left out."""
    if name == STANDARD_INPUT:
        yield Source("standard input", STANDARD_INPUT, None, piped=True)
        return
    try:
        for path in _expand(name):
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                yield from _walk(path, name)
            elif stat.S_ISREG(status.st_mode):
                yield Source(path, path, status.st_size, argument=name)
            else:
                yield Source(path, path, None, piped=True, argument=name)
    except OSError as error:
        raise cannot_read(error.filename or name, error) from error


def cannot_read(name: str, error: OSError) -> InputError:
    return InputError(
        f"Cannot read {name}: {error.strerror or error}. Check the path and its permissions."
    )


def _expand(name: str) -> list[str]:
    if os.path.lexists(name):
        return [name]
    if "://" in name:
        raise UnsupportedError(f"Cannot read the URL {name}. Download it, or pipe it in as '-'.")
    pattern = os.path.expanduser(name)
    matches = glob.glob(pattern, recursive=True)
    if "**" in pattern:
        # Such a pattern matches both a folder and what is in it, which must not be read twice.
        matches = [path for path in matches if not os.path.isdir(path)]
    if matches:
        return sorted(set(matches), key=lambda path: path.split(os.sep))
    if glob.escape(name) != name:
        raise InputError(f"No file matches {name}. Check the pattern; ** searches subfolders.")
    raise InputError(
        f"There is no file or folder {name!r}. Check the path. To pass text itself, "
        "pipe it in as '-', or use Corpus.from_texts in Python."
    )


def _walk(root: str, argument: str) -> Iterator[Source | Skip]:
    # Each path comes with the folders that it lies in, so that a link back to one is noticed.
    pending: list[tuple[str, tuple[str, ...]]] = [(root, ())]
    while pending:
        path, parents = pending.pop()
        if parents and os.path.basename(path).startswith("."):
            yield Skip(path, "hidden")
        elif os.path.isfile(path):
            yield Source(path, path, os.path.getsize(path), in_folder=True, argument=argument)
        elif not os.path.isdir(path):
            yield Skip(path, "a broken link or a special file")
        elif (real := os.path.realpath(path)) in parents:
            yield Skip(path, "a link to a folder that contains it")
        else:
            names = sorted(os.listdir(path), reverse=True)
            pending += [(os.path.join(path, name), (*parents, real)) for name in names]
