"""A file of a corpus, and what is said when it cannot be read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from tokenloom.errors import InputError
from tokenloom.io.spooling import SpooledList
from tokenloom.pipeline.log import Skip

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class Source:
    # What messages call it.
    name: str
    # An absolute path or a URL.
    path: str
    # None for a pipe, and for a web server that does not tell.
    size: int | None
    # Nobody vouched for a file that was merely found in a folder, so it may be passed over.
    in_folder: bool = False
    piped: bool = False
    # The path or glob that led to it, as the user gave it.
    argument: str = STANDARD_INPUT
    # Changes when the file does: its times, or its store's tag.
    version: str = ""
    # False on a web server without ranges, which sends a file only from its start.
    seekable: bool = True
    # A local file's, with its device. Links to one file share it.
    inode: str = field(default="", repr=False, compare=False)
    # What a pipe held, in a file without a name, of which a killed process leaves nothing.
    copy: IO[bytes] | None = field(default=None, repr=False, compare=False)
    # How many archives it lies in.
    depth: int = field(default=0, repr=False)

    @property
    def can_reopen(self) -> bool:
        return self.size is not None and not self.depth


Entries = SpooledList[Source | Skip]


def files_in(entries: Iterable[Source | Skip]) -> Iterator[Source]:
    return (entry for entry in entries if isinstance(entry, Source))


def cannot_read(name: str, error: OSError) -> InputError:
    return InputError(
        f"Cannot read {name}: {error.strerror or error}. Check the path and its permissions."
    )
