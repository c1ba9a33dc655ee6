"""Checks of a whole corpus before a pass, for faults that no one file shows."""

import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from operator import attrgetter

from tokenloom.errors import InputError
from tokenloom.pipeline.listing import Listing
from tokenloom.pipeline.log import Skips
from tokenloom.pipeline.readers import streams
from tokenloom.pipeline.readers.formats import Format, formats
from tokenloom.pipeline.readers.members import recognised
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.reading import Reading
from tokenloom.pipeline.readers.recognition import describes_its_folder, named_format
from tokenloom.pipeline.sources import Source

# What each option applies to, in words. Each format lists those that apply to it.
_USES = {
    "text_field": "records and tables",
    "split": "plain text",
    "split_on": "plain text",
    "delimiter": "CSV and TSV",
    "quoting": "CSV and TSV",
    "header_line": "CSV and TSV",
    "encoding": "files that are stored as text",
}
# A folder is one of data, and not of source files, if data files have this share of its bytes.
_DATA_SHARE = 0.9
_FILES_SEEN = 16
# These can outweigh all the code of a small project.
_LOCK_FILES = ("lock.json", "shrinkwrap.json")


def options_left_to_pipes(listings: Sequence[Listing], options: Options) -> tuple[str, ...]:
    """Those given that apply to no file. That is an error, unless there is a pipe to use them."""
    usual = Options()
    if not (unused := [name for name in _USES if getattr(options, name) != getattr(usual, name)]):
        return ()
    # The likeliest first, so that most corpora are settled by one look.
    files = (
        file
        for is_named in (not options.splits, options.splits)
        for listing in listings
        for file in listing.files()
        if bool(named_format(file)) == is_named
    )
    seen: tuple[Source, Format] | None = None
    try:
        for file, kind in _formats_of((f for f in files if not f.piped), options):
            seen = seen or (file, kind)
            if not (unused := [name for name in unused if name not in kind.options]):
                break
    except InputError:
        # The pass says what is wrong with the file.
        return ()
    if seen and not any(listing.is_piped for listing in listings):
        require_applicable(unused, *seen)
    return tuple(unused)


def require_applicable(names: Collection[str], source: Source, kind: Format) -> None:
    for name in names:
        if name not in kind.options:
            what = _USES[name]
            raise InputError(
                f"{name}= (--{name.replace('_', '-')}) applies only to {what}, and this corpus has "
                f"none: {source.name} is read as {kind.title}. "
                "Leave the option out, or name the format with format= (--format)."
            )


def refuse_data_read_as_text(listing: Listing, options: Options) -> None:
    """A CSV, TSV or JSON file that shows no text field passes for source, but not on its own."""
    if options.format is not None:
        return
    found = (file for file in listing.files() if file.in_folder)
    for folder, files in groupby(found, attrgetter("argument")):
        data = DataFiles()
        for file in files:
            data.add(file)
        data.refuse_text(folder, lambda file: _is_read_as_text(file, options))


class DataFiles:
    """The largest CSV, TSV and JSON files of a folder or an archive, and their share of it."""

    def __init__(self) -> None:
        self._sizes: Counter[bool] = Counter()
        self.largest: list[Source] = []

    def add(self, file: Source) -> None:
        if describes_its_folder(file):
            return
        named = named_format(file)
        is_data = named is not None and named.among_source and not file.name.endswith(_LOCK_FILES)
        self._sizes[is_data] += _size(file)
        if is_data:
            bisect.insort(self.largest, file, key=lambda each: -_size(each))
            del self.largest[_FILES_SEEN:]

    def refuse_text(self, folder: str, is_read_as_text: Callable[[Source], bool]) -> None:
        if self._sizes[True] <= _DATA_SHARE * self._sizes.total():
            return
        # A much smaller file is likely to describe the others.
        for file in (f for f in self.largest if 10 * _size(f) >= _size(self.largest[0])):
            if (named := named_format(file)) and is_read_as_text(file):
                kind = named.name
                raise InputError(
                    f"{folder} holds little but data files, and {file.name} would be one document "
                    f"of raw {kind.upper()}. To read its records, pass format='{kind}' (--format "
                    f"{kind}) and name their field with text_field= (--text-field). To take such "
                    "files as they are, pass format='text' (--format text)."
                )


def _is_read_as_text(source: Source, options: Options) -> bool:
    # What cannot be read is reported when its turn comes.
    with suppress(InputError):
        return any(kind is formats()["text"] for _, kind in _formats_of([source], options))
    return False


def _size(source: Source) -> int:
    return source.size or 0


def _formats_of(files: Iterable[Source], options: Options) -> Iterator[tuple[Source, Format]]:
    """Of the files and the members of archives that are read, and not empty."""
    for file in (file for file in files if file.size != 0):
        with closing(streams.stored_blocks(file)) as stored:
            found = recognised(Reading(file, options, Skips()), stored)
            yield from ((each.source, kind) for each, kind in found if each.source.size != 0)
