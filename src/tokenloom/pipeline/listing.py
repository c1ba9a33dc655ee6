"""A corpus's files in a fixed order, and whether they have changed since.

A corpus may have a hundred million files, so nothing holds a list of them in memory.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby

from tokenloom.errors import InputError
from tokenloom.io import Location, is_url, shown
from tokenloom.io.spooling import SpooledDict, SpooledList
from tokenloom.pipeline.bystanders import (
    skipping,
    with_archives_named,
    without_companions,
    without_links,
    without_output,
)
from tokenloom.pipeline.exclusion import NO_RULES, Rules
from tokenloom.pipeline.log import Skip
from tokenloom.pipeline.sources import STANDARD_INPUT, Entries, Source, cannot_read, files_in
from tokenloom.pipeline.walking import local_files, remote_files, version_of

# A file's size and version.
_State = tuple[int | None, str]


@dataclass
class _Totals:
    size: int | None = 0
    is_piped: bool = False
    has_pipes: bool = False
    can_resume: bool = True


class Listing:
    """A corpus's files as they were at one moment, and those among them that are left out."""

    def __init__(
        self, entries: Iterable[Source | Skip], names: Sequence[str] = (), rules: Rules = NO_RULES
    ) -> None:
        self.names, self._rules = tuple(names), rules
        self._entries = entries if isinstance(entries, SpooledList) else SpooledList(entries)
        # These take the places of the pipes, in order. An open file cannot be spooled.
        self._copies: list[Source] = []

    @classmethod
    def of(cls, names: Iterable[str], rules: Rules = NO_RULES) -> Listing:
        """What these paths, globs and URLs stand for now."""
        names = tuple(names)
        found = (_found(name, rules, is_alone=len(names) == 1) for name in names)
        entries = next(found) if len(names) == 1 else SpooledList(chain.from_iterable(found))
        with _reading():
            return cls(without_links(entries), names, rules)

    def __iter__(self) -> Iterator[Source | Skip]:
        if not self._copies:
            return iter(self._entries)
        copies = iter(self._copies)
        return (next(copies) if _is_pipe(entry) else entry for entry in self._entries)

    def files(self) -> Iterator[Source]:
        return files_in(self)

    def skips(self) -> Iterator[Skip]:
        return (entry for entry in self if isinstance(entry, Skip))

    @property
    def size(self) -> int | None:
        """The stored bytes of all files, if each one's are known."""
        return self._totals.size

    @property
    def is_piped(self) -> bool:
        """Whether any of it came through a pipe, be it copied by now or not."""
        return self._totals.is_piped

    @property
    def has_pipes(self) -> bool:
        """Whether any of it can be read only once."""
        return self._totals.has_pipes

    @property
    def can_resume(self) -> bool:
        """Whether a later run can tell that it reads the same bytes."""
        return self._totals.can_resume

    @cached_property
    def _totals(self) -> _Totals:
        totals = _Totals()
        for file in self.files():
            totals.size = (
                None if totals.size is None or file.size is None else totals.size + file.size
            )
            if file.piped or file.size is None:
                totals.is_piped |= file.piped
                totals.has_pipes |= _is_pipe(file)
                totals.can_resume &= bool(file.version)
        return totals

    @cached_property
    def digest(self) -> str:
        """Changes with the files' names, order, sizes and versions."""
        digest = hashlib.sha256()
        for file in files_in(self._entries):
            digest.update(ascii(file).encode())
        return digest.hexdigest()

    def without(self, out: str | os.PathLike[str]) -> Listing:
        """With the files at the output left out. None of the names may lead only there."""
        place = Location(out)
        if not (place.is_remote or place.is_file() or place.names()):
            return self
        inside = _resolved(os.fspath(out))
        for name in self.names:
            if name != STANDARD_INPUT and _resolved(name).startswith(inside):
                raise InputError(
                    f"The corpus {shown(name)} lies in the output {shown(out)}. "
                    "Choose an output of its own."
                )

        def is_inside(file: Source) -> bool:
            return not file.piped and _resolved(file.path).startswith(inside)

        return self._with_entries(skipping(self._entries, is_inside, "in the output folder"))

    def with_copies(self, copied: Callable[[Source], Source]) -> Listing:
        """With each pipe replaced by what `copied` makes of it."""
        listing = Listing(self._entries, self.names, self._rules)
        listing._copies = self._copies or [copied(file) for file in self.files() if _is_pipe(file)]
        return listing

    def refreshed(self) -> Listing:
        """The same files, with the sizes and versions that they have now."""
        return self._with_entries(now for _, now in self._then_and_now())

    def require_unchanged(self) -> None:
        for then, now in self._then_and_now():
            if isinstance(now, Source) and now is not then:
                raise InputError(
                    f"{now.name} changed during the run. Once nothing writes to it, "
                    "run the command again, and it will be read anew."
                ) from None

    def _with_entries(self, entries: Iterable[Source | Skip]) -> Listing:
        listing = Listing(entries, self.names, self._rules)
        listing._copies = self._copies
        return listing

    def _then_and_now(self) -> Iterator[tuple[Source | Skip, Source | Skip]]:
        """What has not changed is the same object in both."""
        with _reading():
            # Listing a store again takes far fewer requests than asking for each file.
            remote: SpooledDict[_State] = SpooledDict()
            for url in filter(_is_remote, self.names):
                for file in files_in(remote_files(url, self._rules, is_alone=True)):
                    remote[file.path] = file.size, file.version
            for entry in self._entries:
                if isinstance(entry, Skip) or entry.piped:
                    yield entry, entry
                    continue
                if os.path.isabs(entry.path):
                    status = os.stat(entry.path)
                    now: _State = status.st_size, version_of(status)
                else:
                    now = remote.get(entry.path) or (entry.size, entry.version)
                is_same = now == (entry.size, entry.version)
                yield entry, entry if is_same else replace(entry, size=now[0], version=now[1])


@contextmanager
def _reading(name: str = "the corpus") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_read(error.filename or name, error) from error


def _is_pipe(entry: Source | Skip) -> bool:
    return isinstance(entry, Source) and entry.piped and not entry.copy


def _is_remote(name: str) -> bool:
    return is_url(name) and not name.startswith("file://")


def _resolved(name: str) -> str:
    """Ends with a separator, so that it is a prefix only of what lies inside it."""
    return os.path.join(str(Location(name).resolved()), "")


def _found(name: str, rules: Rules, *, is_alone: bool) -> Entries:
    """A folder that `is_alone` in its corpus is not judged by its own name."""
    if name == STANDARD_INPUT:
        return SpooledList([Source("standard input", STANDARD_INPUT, None, piped=True)])
    with _reading(name):
        found = (remote_files if _is_remote(name) else local_files)(name, rules, is_alone=is_alone)
        # All that lies in a folder which is left out has the same skip.
        entries = SpooledList((entry for entry, _ in groupby(found)) if rules else found)
        return with_archives_named(without_companions(without_output(entries, name)))
