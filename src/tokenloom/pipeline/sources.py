"""From the paths and globs that a user names to the files that are read, in a fixed order.

A corpus may have a hundred million files, so nothing here holds a list of them in memory.
"""

from __future__ import annotations

import glob
import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cache, cached_property
from itertools import chain, groupby, islice, pairwise
from operator import itemgetter
from typing import IO

from tokenloom.errors import InputError
from tokenloom.io import Location, is_url, is_web, shown
from tokenloom.io.disk import ASIDE
from tokenloom.io.records import TELLTALE, Written
from tokenloom.io.spooling import SpooledDict, SpooledList, spooled_sorted
from tokenloom.pipeline.exclusion import Exclusion, Rules, ignore_file_in
from tokenloom.pipeline.log import Skip

STANDARD_INPUT = "-"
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
_NO_RULES = Rules()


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


_Entries = SpooledList[Source | Skip]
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
        self, entries: Iterable[Source | Skip], names: Sequence[str] = (), rules: Rules = _NO_RULES
    ) -> None:
        self.names, self._rules = tuple(names), rules
        self._entries = entries if isinstance(entries, SpooledList) else SpooledList(entries)
        # These take the places of the pipes, in order. An open file cannot be spooled.
        self._copies: list[Source] = []

    @classmethod
    def of(cls, names: Iterable[str], rules: Rules = _NO_RULES) -> Listing:
        """What these paths, globs and URLs stand for now."""
        names = tuple(names)
        found = (_found(name, rules, is_alone=len(names) == 1) for name in names)
        entries = next(found) if len(names) == 1 else SpooledList(chain.from_iterable(found))
        with _reading():
            return cls(_without_links(entries), names, rules)

    def __iter__(self) -> Iterator[Source | Skip]:
        if not self._copies:
            return iter(self._entries)
        copies = iter(self._copies)
        return (next(copies) if _is_pipe(entry) else entry for entry in self._entries)

    def files(self) -> Iterator[Source]:
        return _files(self)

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
        for file in _files(self._entries):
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

        return self._with_entries(_skipping(self._entries, is_inside, "in the output folder"))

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
                for file in _files(_remote(url, self._rules, is_alone=True)):
                    remote[file.path] = file.size, file.version
            for entry in self._entries:
                if isinstance(entry, Skip) or entry.piped:
                    yield entry, entry
                    continue
                if os.path.isabs(entry.path):
                    status = os.stat(entry.path)
                    now: _State = status.st_size, _version(status)
                else:
                    now = remote.get(entry.path) or (entry.size, entry.version)
                is_same = now == (entry.size, entry.version)
                yield entry, entry if is_same else replace(entry, size=now[0], version=now[1])


def cannot_read(name: str, error: OSError) -> InputError:
    return InputError(
        f"Cannot read {name}: {error.strerror or error}. Check the path and its permissions."
    )


@contextmanager
def _reading(name: str = "the corpus") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_read(error.filename or name, error) from error


def _files(entries: Iterable[Source | Skip]) -> Iterator[Source]:
    return (entry for entry in entries if isinstance(entry, Source))


def _is_pipe(entry: Source | Skip) -> bool:
    return isinstance(entry, Source) and entry.piped and not entry.copy


def _is_remote(name: str) -> bool:
    return is_url(name) and not name.startswith("file://")


def _resolved(name: str) -> str:
    """Ends with a separator, so that it is a prefix only of what lies inside it."""
    return os.path.join(str(Location(name).resolved()), "")


def _found(name: str, rules: Rules, *, is_alone: bool) -> _Entries:
    """A folder that `is_alone` in its corpus is not judged by its own name."""
    if name == STANDARD_INPUT:
        return SpooledList([Source("standard input", STANDARD_INPUT, None, piped=True)])
    with _reading(name):
        found = (_remote if _is_remote(name) else _local)(name, rules, is_alone=is_alone)
        # All that lies in a folder which is left out has the same skip.
        entries = SpooledList((entry for entry, _ in groupby(found)) if rules else found)
        return _with_archives_named(_without_companions(_without_output(entries, name)))


def _remote(url: str, rules: Rules, *, is_alone: bool) -> Iterator[Source | Skip]:
    # Only a URL pays for importing fsspec.
    from tokenloom.io import stores

    skips = SpooledList[Skip]()

    @cache
    def exclusion(root: str) -> Exclusion:
        return Exclusion(rules, shown(root), lambda below: ignore_file_in(Location(root) / below))

    def wanted(root: str, below: str, is_folder: bool) -> bool:
        skip = None
        if rules and below:
            skip = exclusion(root).skip(below, is_folder=is_folder)
        elif rules and not (is_folder and is_alone):
            above, _, last = shown(root).rpartition("/")
            skip = Exclusion(rules, above, lambda below: b"").skip(last, is_folder=is_folder)
        skips.extend([skip] if skip else [])
        return not skip

    for found in stores.find(url, wanted):
        if ASIDE in found.below:
            continue
        if any(part.startswith(".") for part in found.below.split("/")):
            yield Skip(shown(found.url), "hidden")
        else:
            yield Source(
                shown(found.url),
                found.url,
                found.size,
                in_folder=bool(found.below),
                argument=shown(url),
                version=found.version,
                seekable=found.seekable,
            )
    yield from skips


def _local(argument: str, rules: Rules, *, is_alone: bool) -> Iterator[Source | Skip]:
    given = argument.removeprefix("file://")
    names: Iterable[str]
    if os.path.lexists(pattern := os.path.expanduser(given)):
        above, last = os.path.split(pattern.rstrip(os.sep))
        is_folder = os.path.isdir(pattern)
        is_judged = rules and not (is_folder and (is_alone or last in ("", os.curdir, os.pardir)))
        if is_judged and (skip := Exclusion(rules, above).skip(last, is_folder=is_folder)):
            yield skip
            return
        root, names = pattern, [pattern]
        exclusion = Exclusion(rules if is_folder else _NO_RULES, root)
    else:
        root = re.sub(r"[^/]*[*?[].*", "", pattern, flags=re.DOTALL)
        exclusion = Exclusion(rules, root)
        names = _expand(given, root, pattern.removeprefix(root), exclusion)
    for name in names:
        below = name.removeprefix(root)
        if below and (skip := exclusion.skip(below.rstrip("/"), is_folder=os.path.isdir(name))):
            yield skip
            continue
        # A name that was found is no home folder, whatever it starts with.
        name = f"./{name}" if below and name.startswith("~") else name
        status = os.stat(name)
        path = name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(name, path, argument, exclusion, os.path.join(below, ""))
        elif stat.S_ISREG(status.st_mode):
            yield _file(name, path, status, argument, in_folder=False)
        else:
            yield Source(name, path, None, piped=True, argument=argument)


def _file(name: str, path: str, status: os.stat_result, argument: str, in_folder: bool) -> Source:
    return Source(
        name,
        path,
        status.st_size,
        in_folder,
        argument=argument,
        version=_version(status),
        inode=f"{status.st_dev} {status.st_ino}",
    )


def _version(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns} {status.st_ctime_ns}"


def _expand(name: str, root: str, pattern: str, exclusion: Exclusion) -> Iterable[str]:
    """The matches of a pattern below `root`, and the excluded folders that were not searched."""

    def is_excluded(folder: str) -> bool:
        return bool(exclusion.skip(folder.removeprefix(root).rstrip("/"), is_folder=True))

    matches = (
        path
        for path in (_matches(root, re.split("/+", pattern), is_excluded) if pattern else ())
        # With **, both a folder and what is in it match, and must not be read twice.
        if not ("**" in pattern and os.path.isdir(path)) or is_excluded(path)
    )
    # A separator sorts before any letter, so that the order is that of a walk.
    ordered = spooled_sorted(matches, lambda path: path.replace(os.sep, "\0"))
    if paths := SpooledList(path for path, _ in groupby(ordered)):
        return paths
    if glob.escape(name) != name:
        raise InputError(f"No file matches {name}. Check the pattern; ** searches subfolders.")
    raise InputError(
        f"There is no file or folder {name!r}. Check the path. To pass text itself, "
        "pipe it in as '-', or use Corpus.from_texts in Python."
    )


def _matches(folder: str, parts: list[str], is_excluded: Callable[[str], bool]) -> Iterator[str]:
    """As `glob.iglob`, which would hold all the names of a folder at once, and search every one."""
    part, *rest = parts
    if part == "**":
        yield from _matches(folder, rest or ["*"], is_excluded)
        part, rest = "*", parts
    names: Iterable[str] = ()
    if not glob.has_magic(part):
        names = [part] if os.path.lexists(folder + part) else []
    elif os.path.isdir(folder or os.curdir) and os.access(folder or os.curdir, os.R_OK):
        visible = (name for name in _names_in(folder) if part[0] == "." or name[0] != ".")
        names = (name for name in visible if fnmatch(name, part))
    for path in (folder + name for name in names):
        if not rest:
            yield path
        elif os.path.isdir(path):
            yield from [path] if is_excluded(path) else _matches(f"{path}/", rest, is_excluded)


def _names_in(folder: str) -> Iterator[str]:
    """Without our unfinished output, which comes and goes."""
    with os.scandir(folder or os.curdir) as entries:
        yield from (entry.name for entry in entries if not entry.name.startswith(ASIDE))


def _walk(
    root: str, root_path: str, argument: str, exclusion: Exclusion, way: str
) -> Iterator[Source | Skip]:
    """Depth first, by name. `root_path` is absolute, and `way` is from the exclusion's root."""
    root, root_path = os.path.join(root, ""), os.path.join(root_path, "")
    # The folders that the walk is in: the path below the root, the real path, and what is left.
    stack = [("", os.path.realpath(root), spooled_sorted(_names_in(root)))]
    while stack:
        folder, _, names = stack[-1]
        if (last := next(names, None)) is None:
            stack.pop()
            continue
        name = root + (below := folder + last)
        if last.startswith("."):
            yield Skip(name, "hidden")
            continue
        status = _status(name)
        is_folder = bool(status and stat.S_ISDIR(status.st_mode))
        if skip := exclusion.skip(way + below, is_folder=is_folder):
            yield skip
        elif status and stat.S_ISREG(status.st_mode):
            yield _file(name, root_path + below, status, argument, in_folder=True)
        elif not is_folder:
            yield Skip(name, "a broken link or a special file")
        elif (real := os.path.realpath(name)) in map(itemgetter(1), stack):
            yield Skip(name, "a link to a folder that contains it")
        else:
            stack.append((below + os.sep, real, spooled_sorted(_names_in(name))))


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _skipping(entries: _Entries, unwanted: Callable[[Source], bool], reason: str) -> _Entries:
    return SpooledList(
        Skip(entry.name, reason) if isinstance(entry, Source) and unwanted(entry) else entry
        for entry in entries
    )


def _without_output(entries: _Entries, name: str) -> _Entries:
    """Our tokenizers, datasets and reports hold no documents. Each folder of them is one skip."""
    first = [Location(file.path).address for file in islice(_files(entries), 2)]
    if is_web(name) or first == [Location(name).address]:
        return entries
    if not (ours := _our_files(entries)):
        return entries
    if all(file.path in ours for file in _files(entries)):
        raise InputError(
            f"{shown(name)} holds the output of tokenloom, such as a tokenizer or a dataset of "
            "tokens, and no text. Name the corpus that it was made from."
        )
    kept: _Entries = SpooledList()
    told = set()
    for entry in entries:
        if isinstance(entry, Skip) or entry.path not in ours:
            kept.append(entry)
        elif (folder := os.path.dirname(entry.name) or os.curdir) not in told:
            told.add(folder)
            kept.append(Skip(folder, "the files in it that tokenloom wrote, but for cleaned text"))
    return kept


def _our_files(entries: _Entries) -> set[str]:
    """Their paths. A corpus has millions of files, so most must cost no call at all."""
    suspects: SpooledDict[bool] = SpooledDict()
    for folder, _, name in (file.path.rpartition("/") for file in _files(entries)):
        if TELLTALE.match(name):
            suspects[folder] = True
    written, ours = Written(), set[str]()
    paths = (file.path for file in _files(entries if suspects else ()) if not file.piped)
    for folder, inside in groupby(paths, lambda path: path.rpartition("/")[0]):
        if folder in suspects:
            names = written.possible_names(Location(f"{folder}/"))
            likely = (path for path in inside if os.path.basename(path) in names)
            ours.update(path for path in likely if Location(path) in written)
    return ours


def _without_companions(entries: _Entries) -> _Entries:
    """In a folder that holds a dataset and nothing else, its description is no document."""

    def accompanies(file: Source) -> bool:
        return file.in_folder and is_companion(file.name)

    if is_dataset(file.name for file in _files(entries)) and any(map(accompanies, _files(entries))):
        return _skipping(entries, accompanies, COMPANION_REASON)
    return entries


def is_companion(name: str) -> bool:
    return bool(_COMPANION.fullmatch(os.path.basename(name)))


def is_dataset(names: Iterable[str]) -> bool:
    """Whether these are data files, with nothing else but their description."""
    return _are_all(_DATA, (name for name in names if not is_companion(name)))


def _are_all(kind: re.Pattern[str], names: Iterator[str]) -> bool:
    """False for none."""
    return all(map(kind.search, chain([next(names, "")], names)))


def _with_archives_named(entries: _Entries) -> _Entries:
    """Whoever names a folder that holds only archives means those."""

    def accompanies(file: Source) -> bool:
        return file.in_folder and bool(_BESIDE_ARCHIVES.fullmatch(os.path.basename(file.name)))

    if not _are_all(ARCHIVE_NAME, (file.name for file in _files(entries) if not accompanies(file))):
        return entries
    return SpooledList(
        replace(entry, in_folder=False) if isinstance(entry, Source) else entry
        for entry in _skipping(entries, accompanies, COMPANION_REASON)
    )


def _without_links(entries: _Entries) -> _Entries:
    """A file that links lead to as well is read under one name. One named twice is read twice."""
    local = ((file.inode, file.path) for file in _files(entries) if file.inode)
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
    return _skipping(entries, lambda file: file.path in repeated, reason)


def _is_linked(path: str) -> bool:
    return os.path.realpath(path) != os.path.abspath(path)
