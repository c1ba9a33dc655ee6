"""Files behind fsspec URLs. fsspec is imported only once a URL turns up."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tokenloom.errors import InputError, TokenloomError, UnsupportedError

_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "LastModified", "mtime", "created")


class Found(NamedTuple):
    url: str
    size: int | None
    version: str
    # Its path below the folder that was named, or nothing if it was named itself.
    below: str


def shown(url: str) -> str:
    """Without the password or signature that it may carry, which must not reach a manifest."""
    url = re.sub(r"://[^/@]*:[^/]*@", "://", url)
    return url.partition("?")[0] if is_web(url) else url


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


@contextmanager
def explained(url: str) -> Iterator[None]:
    try:
        yield
    except TokenloomError:
        raise
    except ImportError as error:
        remedy = "Install 'tokenloom[s3]'" if url.startswith("s3") else str(error).rstrip(".")
        raise UnsupportedError(f"Cannot read the URL {shown(url)}. {remedy}.") from error
    # Each file system raises the errors of its own client library.
    except Exception as error:
        reason = "it is not there" if isinstance(error, FileNotFoundError) else str(error)
        reason = reason.replace(url, shown(url)).rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot read the URL {shown(url)}: {reason}. Check it, and your credentials."
        ) from error


def locate(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    filesystem, path = url_to_fs(url)
    return filesystem, path


def find(url: str) -> list[Found]:
    """A file, the files under a folder, or a glob's matches, in the order of a local walk."""
    with explained(url):
        filesystem, path = locate(url)
        filesystem.invalidate_cache()
        if is_web(url):
            info = filesystem.info(path)
            return [Found(url, info.get("size"), _version(info), "")]
        if re.search(r"[*?\[]", path) and not filesystem.exists(path):
            matches = filesystem.glob(path, detail=True)
            # As in a shell, a wildcard does not match a hidden name.
            most = path.count("/.")
            matches = {name: info for name, info in matches.items() if name.count("/.") <= most}
        else:
            matches = {path: filesystem.info(path)}
        first, chained, rest = url.partition("::")
        scheme = first.partition("://")[0]
        found = []
        for match in sorted(matches, key=_parts):
            if matches[match]["type"] != "directory":
                files = {match: matches[match]}
            else:
                # With **, a folder's files are matches in their own right.
                files = {} if "**" in path else filesystem.find(match, detail=True)
            for name in sorted(files, key=_parts):
                # Consoles make an empty object to stand for a folder.
                if not name.endswith("/") and files[name]["type"] != "directory":
                    below = name.removeprefix(match.rstrip("/")).lstrip("/")
                    own = f"{scheme}://{name}{chained}{rest}" if name != path else url
                    found.append(Found(own, files[name]["size"], _version(files[name]), below))
    if not found and "*" in path:
        raise InputError(
            f"No file matches {shown(url)}. Check the pattern; ** searches subfolders."
        )
    return found


def _parts(path: str) -> list[str]:
    return path.split("/")


def _version(info: dict[str, Any]) -> str:
    return next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
