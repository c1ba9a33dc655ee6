"""From a path, a glob or a URL to the files that it names, but for those that are excluded."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatch
from functools import cache
from itertools import groupby
from operator import itemgetter

from tokenloom.errors import InputError
from tokenloom.io import Location, shown
from tokenloom.io.disk import ASIDE
from tokenloom.io.spooling import SpooledList, spooled_sorted
from tokenloom.pipeline.exclusion import NO_RULES, Exclusion, Rules, ignore_file_in
from tokenloom.pipeline.log import Skip
from tokenloom.pipeline.sources import Source


def remote_files(url: str, rules: Rules, *, is_alone: bool) -> Iterator[Source | Skip]:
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


def local_files(argument: str, rules: Rules, *, is_alone: bool) -> Iterator[Source | Skip]:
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
        exclusion = Exclusion(rules if is_folder else NO_RULES, root)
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
        version=version_of(status),
        inode=f"{status.st_dev} {status.st_ino}",
    )


def version_of(status: os.stat_result) -> str:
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
