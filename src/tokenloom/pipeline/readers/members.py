"""A file or, if it is an archive, each member of it, chosen as the files of a folder are."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from tokenloom.io.spooling import SpooledDict
from tokenloom.io.temporary import temporary_file
from tokenloom.pipeline.bystanders import COMPANION_REASON, is_companion, is_dataset
from tokenloom.pipeline.exclusion import IGNORE_FILE, MOST_IGNORE_BYTES, Exclusion
from tokenloom.pipeline.log import Skip
from tokenloom.pipeline.readers.compression import decompressed
from tokenloom.pipeline.readers.formats import Format
from tokenloom.pipeline.readers.reading import LeftOutError, Reading
from tokenloom.pipeline.readers.recognition import archive_kind, recognise, refuse_package
from tokenloom.pipeline.readers.streams import as_stream, blocks_of, stored_blocks
from tokenloom.pipeline.sources import Source

if TYPE_CHECKING:
    from tokenloom.pipeline.readers.archives import Entry

# An archive can hold itself.
DEEPEST = 3
_Entries = Callable[[], Generator["Entry"]]


def recognised(reading: Reading, stored: Iterable[bytes]) -> Generator[tuple[Reading, Format]]:
    """Each is open, and is to be read before the next is taken. The others are listed as skips."""
    with suppress(LeftOutError):
        reading.stream = decompressed(reading.source, stored)
        if not (kind := archive_kind(reading)):
            yield reading, recognise(reading)
            return
        if reading.source.depth >= DEEPEST:
            reading.leave_out(f"an archive inside {DEEPEST} others", "Unpack the outer ones")
        with _opened(reading, kind) as (entries, again):
            for member, entry in _members(reading, entries, again):
                with suppress(LeftOutError):
                    if entry.obstacle:
                        member.leave_out(entry.obstacle, "Unpack the archive")
                    yield from recognised(member, entry.content())


@contextmanager
def _opened(reading: Reading, kind: str) -> Iterator[tuple[Iterator["Entry"], _Entries | None]]:
    """An archive's entries, and a way to go through them again, unless it can be read only once."""
    # Only an archive pays for importing tarfile and zipfile.
    from tokenloom.pipeline.readers.archives import tar_entries, zip_entries

    source, stream = reading.source, reading.stream

    def reopened() -> Generator["Entry"]:
        with closing(stored_blocks(source)) as stored:
            yield from tar_entries(source, decompressed(source, stored))

    with ExitStack() as stack:
        again: _Entries | None = None
        if kind == "zip":
            again = partial(zip_entries, source, stack.enter_context(reading.seekable()))
            refuse_package(reading, (entry.name for entry in again()))
            entries = again()
        elif source.can_reopen and not source.piped:
            entries, again = tar_entries(source, stream), reopened
        elif reading.options.gitignore:
            # A .gitignore may come after the files that it names.
            copy = stack.enter_context(temporary_file())
            copy.writelines(blocks_of(stream))
            copy.flush()
            source = replace(source, size=copy.tell(), copy=copy)
            entries, again = reopened(), reopened
        else:
            entries = tar_entries(source, stream)
        yield stack.enter_context(closing(entries)), again


def _members(
    archive: Reading, entries: Iterable["Entry"], again: _Entries | None
) -> Iterator[tuple[Reading, "Entry"]]:
    source, options = archive.source, archive.options
    ignore_files = _ignore_files(again()) if again and options.gitignore else SpooledDict[bytes]()

    def ignore_file(folder: str) -> bytes:
        return ignore_files.get(folder) or b""

    def judged(entries: Iterable["Entry"]) -> Iterator[tuple["Entry", Skip | None]]:
        skip = Exclusion(options.rules, source.name, ignore_file, source.path).skip
        return ((each, _no_file(source, each) or skip(each.name)) for each in entries)

    @cache
    def holds_a_dataset() -> bool:
        if again is None:
            return False
        with closing(again()) as others:
            return is_dataset(f"/{each.name}" for each, skip in judged(others) if not skip)

    last = None
    for entry, skip in judged(entries):
        name = f"{source.name}/{entry.name}"
        if not skip and is_companion(name) and holds_a_dataset():
            skip = Skip(name, COMPANION_REASON)
        if not skip:
            path, depth = f"{source.path}/{entry.name}", source.depth + 1
            member = Source(name, path, entry.size, True, argument=source.argument, depth=depth)
            yield archive.of(member), entry
        # The members of a folder that is left out have the same one.
        elif skip != last:
            archive.skips.add(last := skip)


def _no_file(archive: Source, entry: "Entry") -> Skip | None:
    parts = entry.name.split("/")
    for count, part in enumerate(parts, 1):
        if part.startswith(".") or part == "__MACOSX":
            return Skip("/".join([archive.name, *parts[:count]]), "hidden")
    if not entry.is_file:
        return Skip(f"{archive.name}/{entry.name}", "a link or a special file")
    return None


def _ignore_files(entries: Iterable["Entry"]) -> SpooledDict[bytes]:
    """By their folders."""
    found = SpooledDict[bytes]()
    for entry in entries:
        if entry.name.rpartition("/")[2] == IGNORE_FILE and entry.is_file and not entry.obstacle:
            content = as_stream(entry.content()).read(MOST_IGNORE_BYTES + 1)
            found[entry.name.removesuffix(IGNORE_FILE)] = content
    return found
