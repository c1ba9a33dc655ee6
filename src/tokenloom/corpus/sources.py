"""From the paths and globs that a user names to the files that are read, in a fixed order."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tokenloom.corpus import urls
from tokenloom.corpus.skips import Skip
from tokenloom.errors import InputError
from tokenloom.storage import is_url
from tokenloom.storage.names import (
    DATASET_FORMAT,
    MANIFEST_FILE,
    REPORT_JSON,
    REPORT_PAGE,
    TOKENIZER_FOLDER,
    TOKENS_FOLDER,
)

STANDARD_INPUT = "-"
_DATASET_STAMP = re.compile(rb'\s*\{\s*"format"\s*:\s*"%b"' % DATASET_FORMAT.encode())
_WRITTEN_BY_RUN = {TOKENIZER_FOLDER, TOKENS_FOLDER, REPORT_PAGE, REPORT_JSON}
_COLUMNAR = (".parquet", ".arrow")
# What the datasets library, the hub and Spark keep beside a dataset's files.
_COMPANION = re.compile(
    r"dataset_(?:infos?|dict)\.json|state\.json|cache-[0-9a-f]{16}\w*\.arrow|README\.md|LICENSE"
    r"|_SUCCESS|_(?:common_)?metadata|_(?:started|committed)_\d+"
)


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
    # Changes when the file does: its times, or its store's tag.
    version: str = ""


def find(name: str) -> Iterator[Source | Skip]:
    """The files that `name` stands for, and those under it that are left out."""
    if name == STANDARD_INPUT:
        yield Source("standard input", STANDARD_INPUT, None, piped=True)
        return
    if is_url(name):
        yield from _without_companions([_remote(found, name) for found in urls.find(name)])
        return
    try:
        for path in _expand(name):
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                if output := _output_in(path):
                    raise InputError(
                        f"{path} is {output}, and holds no text. "
                        "Name the corpus that it was built from."
                    )
                yield from _without_companions(list(_walk(path, name)))
            elif stat.S_ISREG(status.st_mode):
                yield Source(path, path, status.st_size, argument=name)
            else:
                yield Source(path, path, None, piped=True, argument=name)
    except OSError as error:
        raise cannot_read(error.filename or name, error) from error


def pinned(sources: Sequence[Source | Skip], names: Sequence[str]) -> Iterator[Source | Skip]:
    """The same files with absolute paths, and the sizes and versions that they have now."""
    remote = {found.url: found for name in filter(is_url, names) for found in urls.find(name)}
    for source in sources:
        if isinstance(source, Skip) or source.size is None:
            yield source
        elif is_url(source.path):
            now = remote.get(source.path)
            yield replace(source, size=now.size, version=now.version) if now else source
        else:
            try:
                status = os.stat(source.path)
            except OSError as error:
                raise cannot_read(source.name, error) from error
            path = os.path.join(os.getcwd(), source.path)
            version = f"{status.st_mtime_ns} {status.st_ctime_ns}"
            yield replace(source, path=path, size=status.st_size, version=version)


def outside(out: str, sources: list[Source | Skip], names: Sequence[str]) -> list[Source | Skip]:
    """With the files in the output folder left out. None of `names` may lead only there."""
    inside = _resolved(out)
    if not (is_url(inside) or (os.path.isdir(out) and os.listdir(out))):
        return sources
    for name in names:
        if name != STANDARD_INPUT and _resolved(name).startswith(inside):
            raise InputError(
                f"The corpus {name} lies in the output folder {out}. "
                "Choose an output folder of its own."
            )
    return [
        Skip(source.name, "in the output folder")
        if isinstance(source, Source) and _resolved(source.path).startswith(inside)
        else source
        for source in sources
    ]


def is_pipe(source: Source | Skip) -> bool:
    return isinstance(source, Source) and source.size is None


def _resolved(name: str) -> str:
    """Ends with a separator, so that it is a prefix only of what lies inside it."""
    if is_url(name) and not name.startswith("file://"):
        return name.rstrip("/") + "/"
    return os.path.join(os.path.realpath(name.removeprefix("file://")), "")


def _output_in(folder: str) -> str | None:
    """What we wrote, if the folder holds nothing else. Its manifest would be taken for text."""
    if _is_token_dataset(folder):
        return "a dataset of tokens"
    names = {name for name in os.listdir(folder) if not name.startswith(".")}
    if names <= _WRITTEN_BY_RUN and _is_token_dataset(os.path.join(folder, TOKENS_FOLDER)):
        return "the output of run or build"
    return None


def _is_token_dataset(folder: str) -> bool:
    manifest = os.path.join(folder, MANIFEST_FILE)
    if not os.path.isfile(manifest):
        return False
    with open(manifest, "rb") as file:
        return bool(_DATASET_STAMP.match(file.read(256)))


def _remote(found: urls.Found, argument: str) -> Source | Skip:
    name = urls.shown(found.url)
    if any(part.startswith(".") for part in found.below.split("/")):
        return Skip(name, "hidden")
    return Source(name, found.url, found.size, bool(found.below), argument=urls.shown(argument))


def _without_companions(found: list[Source | Skip]) -> list[Source | Skip]:
    """In a folder that holds a dataset and nothing else, its description is no document."""

    def accompanies(source: Source) -> bool:
        return source.in_folder and bool(_COMPANION.fullmatch(os.path.basename(source.name)))

    rest = [each for each in found if isinstance(each, Source) and not accompanies(each)]
    if not rest or not all(each.name.lower().endswith(_COLUMNAR) for each in rest):
        return found
    return [
        Skip(each.name, "kept beside a dataset, and no part of it")
        if isinstance(each, Source) and accompanies(each)
        else each
        for each in found
    ]


def cannot_read(name: str, error: OSError) -> InputError:
    return InputError(
        f"Cannot read {name}: {error.strerror or error}. Check the path and its permissions."
    )


def _expand(name: str) -> list[str]:
    if os.path.lexists(name):
        return [name]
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
        elif output := _output_in(path):
            yield Skip(path, output)
        else:
            names = sorted(os.listdir(path), reverse=True)
            pending += [(os.path.join(path, name), (*parents, real)) for name in names]
