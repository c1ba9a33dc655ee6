"""Files that lie among a corpus's and hold no documents of their own."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice, pairwise
from operator import itemgetter

from tokenloom.errors import InputError
from tokenloom.io import Location, is_web, shown
from tokenloom.io.records import CLEANED_RECORD, TELLTALE, Written
from tokenloom.io.spooling import SpooledDict, SpooledList, spooled_sorted
from tokenloom.pipeline.log import Skip
from tokenloom.pipeline.sources import Entries, Source, files_in

_DATA = re.compile(r"(\.(parquet|arrow|[ct]sv|jsonl?)|/part-\d+)([-.][^/]*)?$", re.I)
# What the datasets library, the hub and Spark keep beside a dataset's files.
_COMPANION = re.compile(
    r"dataset_(?:infos?|dict)\.json|state\.json|cache-[0-9a-f]{16}\w*\.arrow|README\.md|LICENSE"
    r"|_SUCCESS|_(?:common_)?metadata|_(?:started|committed)_\d+"
)
COMPANION_REASON = "kept beside a dataset, and no part of it"
ARCHIVE_NAME = re.compile(r"\.(?:zip|tar(?:\.(?:gz|bz2|xz|zstd?))?|tgz|tbz2|txz|tzst)$", re.I)
_BESIDE_ARCHIVES = re.compile(
    r"(?:readme|licen[cs]e|(?:md5|sha\d+|check)sums?)(?:\.(?:md|rst|txt))?|.*\.(?:md5|sha\d+)", re.I
)


def skipping(entries: Entries, unwanted: Callable[[Source], bool], reason: str) -> Entries:
    return SpooledList(
        Skip(entry.name, reason) if isinstance(entry, Source) and unwanted(entry) else entry
        for entry in entries
    )


def without_output(entries: Entries, name: str) -> Entries:
    """Our tokenizers, datasets and reports hold no documents. Each folder of them is one skip."""
    first = [Location(file.path).address for file in islice(files_in(entries), 2)]
    if is_web(name) or first == [Location(name).address]:
        return entries
    if not (ours := _our_files(entries)):
        return entries
    if all(file.path in ours for file in files_in(entries)):
        raise InputError(
            f"{shown(name)} holds the output of tokenloom, such as a tokenizer or a dataset of "
            "tokens, and no text. Name the corpus that it was made from."
        )
    kept: Entries = SpooledList()
    told = set()
    for entry in entries:
        if isinstance(entry, Skip) or entry.path not in ours:
            kept.append(entry)
        elif os.path.join(os.path.dirname(entry.path), CLEANED_RECORD) in ours:
            continue  # whoever names what `clean` wrote expects its text alone to be read
        elif (folder := os.path.dirname(entry.name) or os.curdir) not in told:
            told.add(folder)
            kept.append(Skip(folder, "the files in it that tokenloom wrote"))
    return kept


def _our_files(entries: Entries) -> set[str]:
    """Their paths. A corpus has millions of files, so most must cost no call at all."""
    suspects: SpooledDict[bool] = SpooledDict()
    for folder, _, name in (file.path.rpartition("/") for file in files_in(entries)):
        if TELLTALE.match(name):
            suspects[folder] = True
    written, ours = Written(), set[str]()
    paths = (file.path for file in files_in(entries if suspects else ()) if not file.piped)
    for folder, inside in groupby(paths, lambda path: path.rpartition("/")[0]):
        if folder in suspects:
            names = written.possible_names(Location(f"{folder}/"))
            likely = (path for path in inside if os.path.basename(path) in names)
            ours.update(path for path in likely if Location(path) in written)
    return ours


def without_companions(entries: Entries) -> Entries:
    """In a folder that holds a dataset and nothing else, its description is no document."""

    def accompanies(file: Source) -> bool:
        return file.in_folder and is_companion(file.name)

    if is_dataset(file.name for file in files_in(entries)) and any(
        map(accompanies, files_in(entries))
    ):
        return skipping(entries, accompanies, COMPANION_REASON)
    return entries


def is_companion(name: str) -> bool:
    return bool(_COMPANION.fullmatch(os.path.basename(name)))


def is_dataset(names: Iterable[str]) -> bool:
    """Whether these are data files, with nothing else but their description."""
    return _are_all(_DATA, (name for name in names if not is_companion(name)))


def _are_all(kind: re.Pattern[str], names: Iterator[str]) -> bool:
    """False for none."""
    return all(map(kind.search, chain([next(names, "")], names)))


def with_archives_named(entries: Entries) -> Entries:
    """Whoever names a folder that holds only archives means those."""

    def accompanies(file: Source) -> bool:
        return file.in_folder and bool(_BESIDE_ARCHIVES.fullmatch(os.path.basename(file.name)))

    if not _are_all(
        ARCHIVE_NAME, (file.name for file in files_in(entries) if not accompanies(file))
    ):
        return entries
    return SpooledList(
        replace(entry, in_folder=False) if isinstance(entry, Source) else entry
        for entry in skipping(entries, accompanies, COMPANION_REASON)
    )


def without_links(entries: Entries) -> Entries:
    """A file that links lead to as well is read under one name. One named twice is read twice."""
    local = ((file.inode, file.path) for file in files_in(entries) if file.inode)
    neighbours = pairwise(spooled_sorted(local, itemgetter(0)))
    shared = (row for pair in neighbours if pair[0][0] == pair[1][0] for row in pair)
    repeated: SpooledDict[bool] = SpooledDict()
    for _, group in groupby(shared, itemgetter(0)):
        alike = SpooledList(path for _, path in group)
        # A suffix tells the format, and a cache keeps its files under hashes.
        kept = min(alike, key=lambda path: ("." not in os.path.basename(path), _is_linked(path)))
        for path in alike:
            # Some network file systems give every file the same number.
            same = os.stat(path).st_nlink > 1 or os.path.realpath(path) == os.path.realpath(kept)
            if same and os.path.abspath(path) != os.path.abspath(kept):
                repeated[path] = True
    if not repeated:
        return entries
    reason = "a link to a file that is read under another name"
    return skipping(entries, lambda file: file.path in repeated, reason)


def _is_linked(path: str) -> bool:
    return os.path.realpath(path) != os.path.abspath(path)
