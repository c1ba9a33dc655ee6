"""Which files `exclude` and .gitignore files leave out of a folder or an archive."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from tokenloom.arguments import one_or_many
from tokenloom.errors import InputError
from tokenloom.io import Location, is_url, shown
from tokenloom.io.naming import PublicNames
from tokenloom.io.text import decode
from tokenloom.pipeline.log import Skip

IGNORE_FILE = ".gitignore"
MOST_IGNORE_BYTES = 1 << 20
_EXCLUDED, _IGNORED = "excluded by a pattern", "ignored by a .gitignore"
# Git knows these in brackets, and pathspec does not.
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}

# Each pattern, last first, with whether it leaves out what it matches or takes it back in.
_Patterns = tuple[tuple[re.Pattern[str], bool], ...]
# The .gitignore files in force in a folder, innermost first, each with the way from it to there.
_Ignores = tuple[tuple[str, _Patterns], ...]


@dataclass(frozen=True)
class Rules:
    exclude: tuple[str, ...] = ()
    gitignore: bool = False

    def __bool__(self) -> bool:
        return bool(self.exclude or self.gitignore)


NO_RULES = Rules()


def checked_patterns(exclude: Any) -> tuple[str, ...]:
    patterns: tuple[Any, ...] = tuple(
        os.fspath(each) if isinstance(each, os.PathLike) else each for each in one_or_many(exclude)
    )
    for each in patterns:
        if not (isinstance(each, str) and each.isprintable() and _compiled((_anywhere(each),))):
            raise InputError(
                f"exclude (--exclude) holds {each!r:.80}, which is no pattern. Give globs such as "
                "'*.min.js' or 'vendor/', with a backslash before a [ that is part of a name."
            )
    return patterns


def public_pattern(pattern: str) -> str:
    """For a record that others may read. A pattern may be an absolute path, or a URL."""
    sign, path = "!" * pattern.startswith("!"), pattern.removeprefix("!")
    first, _, rest = path.strip("/").partition("/")
    is_absolute = path.startswith("/") and rest.strip("*") and os.path.isdir(f"/{first}")
    return sign + (PublicNames([path])(path) if is_absolute else shown(path))


class _Folder(NamedTuple):
    name: str
    # From the root, with a slash at its end.
    below: str
    ignores: _Ignores
    # Its own, or that of a folder above it.
    skip: Skip | None


class Exclusion:
    """Judges the paths below `root`, which is named as the user did. A walk's order is quickest.

    `read` gives the .gitignore of a folder below the root. Without it, the root is a local folder,
    and the files above it count too, up to the top of its repository. A cluster's workers have
    another current folder, so an archive gives its absolute `path`.
    """

    def __init__(
        self, rules: Rules, root: str, read: Callable[[str], bytes] | None = None, path: str = ""
    ) -> None:
        self._root, self._obeys_git, self._read = os.path.join(root, ""), rules.gitignore, read
        self._place, self._exclude = "", _compiled(())
        if rules.exclude:
            self._place = os.path.join(_absolute(path or root), "")
            here = "" if read else _absolute(os.curdir)
            self._exclude = _compiled(_from_the_top(rules.exclude, self._place, here))
        ignores, is_ignored = _above(root) if rules.gitignore and not read else ((), False)
        above = (self._place[:at] for at, mark in enumerate(self._place) if mark == "/")
        is_excluded = any(_verdict(self._exclude, folder, True) for folder in above)
        reason = _EXCLUDED if is_excluded else _IGNORED if is_ignored else None
        skip = Skip(root or os.curdir, reason) if reason else None
        self._folders = [self._entered("", "", ignores, skip)]

    def skip(self, below: str, *, is_folder: bool = False) -> Skip | None:
        """That of this path, or of the outermost folder above it that is left out."""
        if not (self._exclude or self._obeys_git):
            return None
        *names, last = below.split("/")
        folders = self._folders
        for depth, name in enumerate(names, 1):
            if depth >= len(folders) or folders[depth].name != name:
                outer = folders[depth - 1]
                ignores, skip = _within(outer.ignores, name), self._judged(outer, name, True)
                folders[depth:] = [self._entered(name, f"{outer.below}{name}/", ignores, skip)]
        return self._judged(folders[len(names)], last, is_folder)

    def _judged(self, folder: _Folder, name: str, is_folder: bool) -> Skip | None:
        if folder.skip:
            return folder.skip
        if _verdict(self._exclude, self._place + folder.below + name, is_folder):
            return Skip(self._root + folder.below + name, _EXCLUDED)
        if _is_ignored(folder.ignores, name, is_folder):
            return Skip(self._root + folder.below + name, _IGNORED)
        return None

    def _entered(self, name: str, below: str, ignores: _Ignores, skip: Skip | None) -> _Folder:
        if self._obeys_git and not skip:
            path = self._root + below
            if self._read:
                ignores = _with_own(ignores, path, self._read(below))
            else:
                ignores = _with_local(ignores, path)
        return _Folder(name, below, ignores, skip)


def ignore_file_in(folder: Location) -> bytes:
    file = folder / IGNORE_FILE
    return file.read(0, min(file.size(), MOST_IGNORE_BYTES + 1)) if file.is_file() else b""


def _above(root: str) -> tuple[_Ignores, bool]:
    """What a repository says above one of its folders, and whether it ignores that folder."""
    top, names = os.path.realpath(root), []
    while not _is_repository(top):
        top, name = os.path.split(top)
        if not name:
            return (), False
        names.append(name)
    ignores: _Ignores = ()
    for name in reversed(names):
        if _is_ignored(ignores := _with_local(ignores, top), name, True):
            return (), True
        top, ignores = os.path.join(top, name), _within(ignores, name)
    return ignores, False


def _is_repository(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, ".git"))


def _with_local(outer: _Ignores, folder: str) -> _Ignores:
    # A repository inside another has only its own rules.
    outer = () if _is_repository(folder) else outer
    return _with_own(outer, folder, ignore_file_in(Location(folder)))


def _with_own(outer: _Ignores, folder: str, content: bytes) -> _Ignores:
    if len(content) > MOST_IGNORE_BYTES:
        raise InputError(
            f"{os.path.join(folder, IGNORE_FILE)} is longer than {MOST_IGNORE_BYTES >> 20} MiB. "
            "Shorten it, or leave out gitignore (--gitignore)."
        )
    if not content:
        return outer
    lines = (line.removesuffix("\r") for line in decode(content, "replace").split("\n"))
    # Spaces at the end count only after a backslash.
    trimmed = (re.sub(r"(\\.)| ++\Z|( ++)", r"\1\2", line) for line in lines)
    return (("", _compiled(tuple(line for line in trimmed if line[:1] not in "#"))), *outer)


def _within(ignores: _Ignores, name: str) -> _Ignores:
    return tuple((f"{way}{name}/", patterns) for way, patterns in ignores)


def _is_ignored(ignores: _Ignores, name: str, is_folder: bool) -> bool:
    verdicts = (_verdict(patterns, way + name, is_folder) for way, patterns in ignores)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _absolute(name: str) -> str:
    """Without its first slash. A URL's two slashes become one."""
    path = shown(name) if is_url(name) else os.path.abspath(os.path.expanduser(name))
    return os.path.normpath(path).lstrip("/")


def _anywhere(pattern: str) -> str:
    return "**/" + pattern.removeprefix("!") if pattern.strip("!/. ") else ""


def _from_the_top(exclude: tuple[str, ...], place: str, here: str) -> tuple[str, ...]:
    """`exclude` as lines of a .gitignore at the top of all paths, for the root at `place`."""
    root, here = (re.sub(r"[][*?\\]", r"\\\g<0>", each) for each in (place, here))
    takes_back = any(each.startswith("!") for each in exclude)
    lines = []
    for each in exclude:
        pattern = shown(each.removeprefix("!"))
        if pattern.endswith("/**") and pattern != "/**" and not takes_back:
            # So that the folder is not even opened.
            pattern = pattern.removesuffix("**")
        inner = re.sub(r"^(?:\.{0,2}/)+", "", pattern).rstrip("/")
        paths = [root + (inner if pattern.startswith(("/", "./", "../")) else f"**/{inner}")]
        if "/" in inner:
            # It may also be a path as a shell would complete it, or start with the root's name.
            path = os.path.expanduser(pattern)
            paths.append(_absolute(path if is_url(path) else os.path.join(f"/{here}", path)))
            ends = (at + 1 for at, mark in enumerate(inner) if mark == "/")
            paths += [root + inner[end:] for end in ends if f"/{place}".endswith(f"/{inner[:end]}")]
        lines += [f"{'!' * (each[0] == '!')}/{path}{'/' * (pattern[-1] == '/')}" for path in paths]
    return tuple(lines)


def _verdict(patterns: _Patterns, path: str, is_folder: bool) -> bool | None:
    """That of the last pattern to match."""
    marked = f"{path}/\0{'d' if is_folder else 'f'}"
    return next((leaves_out for regex, leaves_out in patterns if regex.match(marked)), None)


@lru_cache(maxsize=64)
def _compiled(lines: tuple[str, ...]) -> _Patterns:
    """Lines of a .gitignore. One that is not valid matches nothing, as in Git.

    pathspec lets a pattern match all that lies in a folder which it matches, and so a negation
    would take back files that Git does not. A last part that no name can have prevents that.
    """
    patterns = []
    for line in lines:
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        if not (body := line.removeprefix("!").removesuffix("/")):
            continue
        body = re.sub(r"\[:(\w+):\]", lambda name: _CLASSES.get(name[1], name[0]), body)
        body = re.sub(r"(?<![^/])\*{3,}(?![^/])", "**", body)
        body = "/" + body.removeprefix("/") if "/" in body else f"**/{body}"
        body += "/*" * body.endswith("/**") + ("/\0d" if line.endswith("/") else "/\0?")
        with suppress(ValueError, re.error), warnings.catch_warnings(action="ignore"):
            if regex := GitIgnoreSpecPattern.pattern_to_regex(body)[0]:
                # In Git, [!a] matches no slash.
                regex = re.sub(r"(?<!\\)\[\^(?!/\])", r"(?!/)\g<0>", regex)
                patterns.append((re.compile(regex, re.DOTALL), not line.startswith("!")))
    return tuple(reversed(patterns))
