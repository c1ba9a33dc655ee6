"""What fsspec's file systems do for a `Location`. Only a URL makes anything import this.

fsspec reads the paths of `rm`, `copy` and `mv` as globs, so `run[1]` would mean `run1`. Nothing
here lets a path with such characters reach them.
"""

import glob
import io
import math
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple, cast

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.utils import glob_translate

from tokenloom.errors import InputError, TokenloomError, UnsupportedError
from tokenloom.io import urls
from tokenloom.io.disk import hidden_path
from tokenloom.io.temporary import temporary_file

# An object appears whole or not at all, and there are no folders to make or remove.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "az")
_VERSION_KEYS = (
    *("ETag", "etag", "generation", "blob_id", "LastModified", "Last-Modified"),
    *("mtime", "modify", "modificationTime", "created"),
)
_BLOCK = 8 << 20
# How long a web server may send nothing.
_SILENT_SECONDS = 120.0
_Info = dict[str, Any]


Wanted = Callable[[str, str, bool], bool]
_Enters = Callable[[str, _Info], bool]


class Found(NamedTuple):
    url: str
    size: int | None
    # Changes when the file does.
    version: str
    # Its path below the folder that was named, or nothing if it was named itself.
    below: str
    seekable: bool = True


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Each store's client has errors of its own, with no common base. They may quote the login."""
    try:
        yield
    except TokenloomError:
        raise
    except FileNotFoundError as error:
        # fsspec's HTTP file system calls every failure a missing file.
        cause = error.__cause__
        definite = isinstance(cause, FileNotFoundError) or getattr(cause, "status", 0) in (404, 410)
        if urls.is_web(url) and cause and not definite:
            raise _failure(url, cause) from None
        raise FileNotFoundError(2, "it is not there", urls.shown(url)) from None
    except ImportError as error:
        remedy = "Install 'tokenloom[s3]'" if url.startswith("s3") else str(error).rstrip(".")
        raise UnsupportedError(f"Cannot use the URL {urls.shown(url)}. {remedy}.") from None
    except Exception as error:
        raise _failure(url, error) from (None if urls.secrets_of(url) else error)


def _failure(url: str, error: BaseException) -> InputError:
    reason = str(error).replace(url, urls.shown(url))
    for secret in urls.secrets_of(url):
        reason = reason.replace(secret, "***")
    return InputError(
        f"Cannot use the URL {urls.shown(url)}: {reason.rstrip('.') or type(error).__name__}. "
        "Check the URL, the network and your credentials."
    )


@contextmanager
def reaching(url: str) -> Iterator[tuple[Any, str]]:
    """The file system, and the URL's path in it."""
    with explained(url):
        store, path = url_to_fs(url, **_web_options(url))
        if urls.split(url)[0].count("?") > path.count("?"):
            raise InputError(f"{urls.shown(url)}: this store ends a path at '?'. Leave it out.")
        # Other processes write here too.
        store.invalidate_cache()
        yield store, path


def _web_options(url: str) -> dict[str, Any]:
    """aiohttp's own limit is five minutes for a whole download, however well that is going."""
    if not (schemes := re.findall(r"(?:^|::)(https?)://", url)):
        return {}
    try:
        from aiohttp import ClientTimeout
    except ImportError:
        raise ImportError("Install aiohttp") from None
    limits = ClientTimeout(total=None, sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
    return {scheme: {"timeout": limits} for scheme in schemes}


def open_file(url: str, *, seekable: bool) -> BinaryIO:
    with reaching(url) as (store, path):
        if urls.is_web(url) and not seekable:
            return _download(store, path)
        if not urls.is_web(url) or _has_ranges(store, path, store.info(path)):
            return cast(BinaryIO, store.open(path, "rb", block_size=_BLOCK))
        with ExitStack() as on_failure, _download(store, path) as stream:
            shutil.copyfileobj(stream, copy := on_failure.enter_context(temporary_file()))
            copy.seek(0)
            on_failure.pop_all()
        return cast(BinaryIO, copy)


def read(url: str, start: int, end: int | None) -> bytes:
    if urls.is_web(url) and (start or end):
        # A server without ranges would answer with the whole file.
        with open_file(url, seekable=start > 0) as file, explained(url):
            if start:
                file.seek(start)
            return file.read(-1 if end is None else end - start)
    with reaching(url) as (store, path):
        return bytes(store.cat_file(path, start=start or None, end=end))


def size(url: str) -> int:
    with reaching(url) as (store, path):
        if (told := store.size(path)) is not None:
            return int(told)
        with _download(store, path) as stream:
            return sum(map(len, iter(lambda: stream.read(_BLOCK), b"")))


def _download(store: Any, path: str, **options: Any) -> BinaryIO:
    """A web file from its start. The buffer makes each read as long as was asked for."""
    return io.BufferedReader(store.open(path, "rb", block_size=0, **options))


def _has_ranges(store: Any, path: str, info: _Info) -> bool:
    """Asks for one byte, since many servers that have ranges do not say so."""
    if (info["size"] or 0) < 2:
        return False
    with _download(store, path, headers={"Range": "bytes=0-0"}, size=info["size"]) as response:
        return len(response.read(2)) == 1


def names(url: str) -> list[str]:
    with reaching(url) as (store, path):
        listed = {entry.rstrip("/") for entry in store.ls(path, detail=False)}
        return [entry.rpartition("/")[2] for entry in listed - {path.rstrip("/")}]


def find(url: str, wanted: Wanted = lambda root, path, is_folder: True) -> Iterator[Found]:
    """A file, the files under a folder, or a glob's matches, in the order of a local walk.

    `wanted` is asked about each file and folder, by its path below the URL of the folder that is
    searched. The path is empty for what `url` itself names. An unwanted folder is not listed.
    """
    with reaching(url) as (store, path):
        if urls.is_web(url):
            if wanted(url, "", False):
                info = store.info(path)
                yield Found(url, info["size"], _version(info), "", _has_ranges(store, path, info))
            return
        base, rest = urls.split(url)
        base, root = urls.trimmed(base), path.rstrip("/")

        def is_wanted(name: str, info: _Info) -> bool:
            return wanted(base + rest, name.removeprefix(root).strip("/"), _is_folder(info))

        if glob.has_magic(path) and not store.exists(path):
            while glob.has_magic(root):
                root, _, last = root.rpartition("/")
                base = urls.trimmed(base.removesuffix(last))
            matches = _matches(store, root, path.rstrip("/"), is_wanted)
        else:
            matches = iter([(path, store.info(path))])
        name = None
        for match, info in matches:
            if not is_wanted(match, info):
                name = match
                continue
            inside = _walk(store, match, is_wanted) if _is_folder(info) else [(match, info)]
            for name, file in inside:
                if not _is_folder(file) and is_wanted(name, file):
                    below = name.removeprefix(match.rstrip("/")).lstrip("/")
                    # Made from the URL, since a store's own paths lack its host and login.
                    own = urls.joined(base + rest, name.removeprefix(root).lstrip("/"))
                    yield Found(own, file["size"], _version(file), below)
    if name is None and "*" in path:
        raise InputError(
            f"No file matches {urls.shown(url)}. Check the pattern; ** searches subfolders."
        )


def _matches(store: Any, root: str, pattern: str, enters: _Enters) -> Iterator[tuple[str, _Info]]:
    """As `store.glob`, which would hold all that is under `root` at once."""
    is_deep, matcher = "**" in pattern, re.compile(glob_translate(pattern))
    depth = math.inf if is_deep else pattern.removeprefix(root).lstrip("/").count("/")
    for name, info in _walk(store, root, enters, depth):
        # As in a shell, a wildcard does not match a hidden name.
        is_match = matcher.match(name) and name.count("/.") <= pattern.count("/.")
        # With **, a folder's files are matches in their own right.
        if is_match and not (is_deep and _is_folder(info)):
            yield name, info


def _walk(
    store: Any, folder: str, enters: _Enters, depth: float = math.inf
) -> Iterator[tuple[str, _Info]]:
    """Files and folders, depth first by name. It holds one folder's listing for each level."""
    try:
        listed = store.ls(folder, detail=True)
    except FileNotFoundError:
        return
    store.invalidate_cache()
    for info in sorted(listed, key=lambda info: info["name"].rstrip("/")):
        # Consoles make an empty object to stand for a folder, which then lists itself.
        if (name := info["name"].rstrip("/")) != folder.rstrip("/"):
            yield name, info
            if _is_folder(info) and depth and enters(name, info):
                yield from _walk(store, name, enters, depth - 1)


def _is_folder(info: _Info) -> bool:
    return bool(info["type"] == "directory")


def upload(file: str, url: str) -> None:
    with reaching(url) as (store, path):
        if _holds_objects(url):
            store.put_file(file, path)
            return
        _make_folder(store, folder := os.path.dirname(path))
        with open(file, "rb") as source, store.open(aside := hidden_path(folder), "wb") as copy:
            while block := source.read(_BLOCK):
                copy.write(block)
        _rename(store, aside, path)


def move(url: str, goal: str) -> None:
    """One file, within one store."""
    with reaching(url) as (store, path), reaching(goal) as (_, new_path):
        if _holds_objects(url):
            store.cp_file(path, new_path)
            store.rm_file(path)
        else:
            _make_folder(store, os.path.dirname(new_path))
            _rename(store, path, new_path)


def copy(url: str, goal: str) -> bool:
    """False unless the store can copy it by itself."""
    if not _holds_objects(url) or url.split("/")[:3] != goal.split("/")[:3]:
        return False
    with reaching(url) as (store, path), reaching(goal) as (_, new_path):
        store.cp_file(path, new_path)
    return True


def remove_tree(url: str) -> None:
    with reaching(url) as (store, path):
        if store.info(path)["type"] != "directory":
            store.rm_file(path)
            return
        found = store.find(path, withdirs=not _holds_objects(url), detail=True)
        if _holds_objects(url) and found and not any(map(glob.has_magic, found)):
            # One request for each thousand.
            store.rm(list(found))
            return
        for name in sorted(found, key=len, reverse=True):
            with suppress(FileNotFoundError):
                (store.rmdir if found[name]["type"] == "directory" else store.rm_file)(name)


def _make_folder(store: Any, folder: str) -> None:
    # Tasks race to make each level, and on FTP or SFTP the loser fails in spite of exist_ok.
    for _ in range(folder.count("/")):
        with suppress(Exception):
            store.makedirs(folder, exist_ok=True)
            return
        store.invalidate_cache()
    store.makedirs(folder, exist_ok=True)


def _rename(store: Any, path: str, new_path: str) -> None:
    # A store that can rename says so by having its own mv, which takes plain paths.
    if type(store).mv is AbstractFileSystem.mv:
        store.cp_file(path, new_path)
        store.rm_file(path)
    else:
        store.mv(path, new_path)


def _holds_objects(url: str) -> bool:
    return url.partition("://")[0] in _OBJECT_STORES


def _version(info: _Info) -> str:
    return next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
