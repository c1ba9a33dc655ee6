"""Fetching files from the Hugging Face hub, or from its cache when it is out of reach.

A file is absent only if the hub has said so, now or earlier for the same commit.
"""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from urllib.parse import quote

import huggingface_hub as client
from huggingface_hub import constants, errors
from huggingface_hub.file_download import repo_folder_name

from tokenloom.errors import InputError, TokenloomError
from tokenloom.io.caches import UnwritableCacheError, spare_folder, unwritable
from tokenloom.io.disk import OUT_OF_ROOM
from tokenloom.tokenizer.formats.locating import (
    CONFIG,
    MODEL_CONFIG,
    NAMED_TEMPLATES,
    RECORD,
    REMOTE_NAMES,
    SETTINGS_NAMES,
    TEMPLATE_ENDING,
    NoTokenizerError,
    Sources,
    partner_names,
    sources_at,
)

_COMMIT = re.compile("[0-9a-f]{40}")
_NOT_LOCAL = "there is no such file, folder or OpenAI encoding"
_TOOL_TEMPLATE = f"{NAMED_TEMPLATES}/tool_use{TEMPLATE_ENDING}"
_UNWRITABLE = (*OUT_OF_ROOM, errno.EROFS, errno.EACCES, errno.EPERM)
# In place of the client's own cache.
_spare: ContextVar[str | None] = ContextVar("spare", default=None)


def fetch(repository: str, revision: str | None) -> Sources:
    """The vocabulary's file and its companions, downloaded."""
    try:
        return _fetch(repository, revision)
    except UnwritableCacheError:
        # They must all be in one folder, so it starts again.
        with suppress(OSError, UnwritableCacheError):
            usual = _spare.set(spare_folder("hub"))
            try:
                return _fetch(repository, revision)
            finally:
                _spare.reset(usual)
        raise


def _fetch(repository: str, revision: str | None) -> Sources:
    # The cache names the folder after the commit. Pinning it keeps the files of one version.
    try:
        first = _first(repository, (CONFIG, MODEL_CONFIG, *REMOTE_NAMES), revision)
    except (InputError, UnwritableCacheError):
        raise
    except TokenloomError as outage:
        # So far, the name may as well be a mistyped folder's.
        raise InputError(f"{repository}: {_NOT_LOCAL}. {outage}") from outage
    commit = os.path.basename(os.path.dirname(first))
    # The vocabulary comes last, so that a broken fetch leaves no cache that looks whole.
    for name in (*SETTINGS_NAMES, RECORD):
        download(repository, name, commit)
    for name in _template_files(repository, commit):
        download(repository, name, commit)
    main = _first(repository, REMOTE_NAMES, commit)
    for partner in partner_names(name := os.path.basename(main)):
        download(repository, partner, commit)
    # The ids of a bare vocabulary depend on its config, so a cache must at least know of that.
    is_bare = name not in ("tokenizer.json", "tekken.json")
    if is_bare and constants.HF_HUB_OFFLINE and not _is_settled(repository, CONFIG, commit):
        raise _outage(repository, CONFIG, "")
    return sources_at(main)


def download(repository: str, name: str, revision: str | None) -> str | None:
    """The file's path in the cache, or None if the repository has no such file.

    An outage is an error. With HF_HUB_OFFLINE, the cache stands for the whole repository, unless
    it is known to be only a part.
    """
    with explaining(repository, name, revision):
        if _was_absent(repository, name, revision) and not _is_offered(repository, name, revision):
            return None
        try:
            return str(
                client.hf_hub_download(repository, name, revision=revision, cache_dir=_spare.get())
            )
        except errors.EntryNotFoundError as error:
            if _is_not_found(error):
                if revision and _COMMIT.fullmatch(revision):
                    _note_absence(repository, name, revision)
            elif not constants.HF_HUB_OFFLINE or _cached_listing(repository, revision):
                raise
        except Exception as error:
            # Older clients do not turn to the cache when a connection is dropped.
            cached = _cached(repository, name, revision)
            if isinstance(error, OSError | ValueError) or not isinstance(cached, str):
                raise
            return cached
    return None


@contextmanager
def explaining(repository: str, name: str, revision: str | None) -> Iterator[None]:
    """Turn whatever goes wrong while the hub is asked for `name` into an error of ours."""
    try:
        yield
    except errors.GatedRepoError:
        raise InputError(
            f"{repository} is gated. Accept its terms on the hub, then run `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(
            f"{repository} has no revision {revision!r}. Give a branch, a tag or a commit."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise InputError(_not_found(repository, "the hub has no such repository")) from None
    except TokenloomError:
        raise
    except Exception as error:  # A broken transfer raises whatever the HTTP client of the day does.
        if isinstance(error, OSError) and error.errno in _UNWRITABLE:
            raise unwritable(constants.HF_HUB_CACHE, "HF_HUB_CACHE", error) from error
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        reason = str(cause or error).strip().partition("\n")[0].rstrip(".")
        if isinstance(failure := cause or error, errors.HfHubHTTPError):
            reason = f"it answered {failure.response.status_code}"
        raise _outage(repository, name, reason or type(failure).__name__) from error


def _first(repository: str, names: tuple[str, ...], revision: str | None) -> str:
    for name in names:
        if path := download(repository, name, revision):
            return path
    if constants.HF_HUB_OFFLINE:
        reason = "the hub is out of reach and no copy is cached"
    else:
        reason = "the hub offers no tokenizer's file under this name"
    raise NoTokenizerError(_not_found(repository, reason))


def _template_files(repository: str, commit: str) -> list[str]:
    """The one for tools is always asked for, and last: its response shows the rest are here."""
    names = _cached_listing(repository, commit)
    if not names and not constants.HF_HUB_OFFLINE:
        with explaining(repository, "the list of files", commit):
            try:
                timeout = constants.HF_HUB_ETAG_TIMEOUT
                info = client.model_info(repository, revision=commit, timeout=timeout)
                names = {file.rfilename for file in info.siblings or ()}
            except Exception as error:
                # Some mirrors keep no lists.
                if not (_is_not_found(error) or _is_settled(repository, _TOOL_TEMPLATE, commit)):
                    raise
    found = (name for name in names if name.endswith(TEMPLATE_ENDING) and name != _TOOL_TEMPLATE)
    return [*sorted(n for n in found if n.rpartition("/")[0] == NAMED_TEMPLATES), _TOOL_TEMPLATE]


def _is_not_found(error: BaseException) -> bool:
    """Mirrors answer with a plain 404, which the client passes on as it does an outage."""
    failures = (
        each for each in (error, error.__cause__) if isinstance(each, errors.HfHubHTTPError)
    )
    return any(failure.response.status_code == 404 for failure in failures)


def _is_offered(repository: str, name: str, revision: str | None) -> bool:
    """Asks once, where a download would sit out an outage."""
    try:
        client.get_hf_file_metadata(client.hf_hub_url(repository, name, revision=revision))
    except Exception:
        return False
    return True


def _cached(repository: str, name: str, revision: str | None) -> object:
    return client.try_to_load_from_cache(repository, name, _spare.get(), revision=revision)


def _is_settled(repository: str, name: str, commit: str) -> bool:
    cached = _cached(repository, name, commit)
    return isinstance(cached, str) or _was_absent(repository, name, commit)


def _was_absent(repository: str, name: str, revision: str | None) -> bool:
    """At the commit that the cache has for this revision."""
    if (cached := _cached(repository, name, revision)) is not None:
        return not isinstance(cached, str)
    if listed := _cached_listing(repository, revision):
        return name not in listed
    commit = revision or "main"
    if (reference := _cache_of(repository) / "refs" / commit).is_file():
        commit = reference.read_text()
    return _absence_note(repository, name, commit).is_file()


def _cached_listing(repository: str, revision: str | None) -> set[str]:
    """`hf download` leaves one."""
    try:
        files = client.get_cached_repo_tree(repository, revision=revision, cache_dir=_spare.get())
        return {file.path for file in files}
    except errors.CachedRepoTreeNotFoundError:
        return set()


def _note_absence(repository: str, name: str, commit: str) -> None:
    """The client notes only the hub's own responses, and not a mirror's."""
    note = _absence_note(repository, name, commit)
    with suppress(OSError):
        if _cache_of(repository).is_dir():
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def _absence_note(repository: str, name: str, commit: str) -> Path:
    # The name may come from a model's own files, so it must not be taken for a path.
    return _cache_of(repository) / ".tokenloom_absent" / commit / quote(name, safe="")


def _cache_of(repository: str) -> Path:
    name = repo_folder_name(repo_id=repository, repo_type="model")
    return Path(_spare.get() or constants.HF_HUB_CACHE, name)


def _outage(repository: str, name: str, reason: str) -> TokenloomError:
    remedy = "Try again, give a local folder, or set HF_HUB_OFFLINE=1 if the cache holds it all."
    if constants.HF_HUB_OFFLINE:
        reason, remedy = "it is not cached", "Load it once without HF_HUB_OFFLINE."
    return TokenloomError(f"Cannot get {name} of {repository} from the hub: {reason}. {remedy}")


def _not_found(source: str, reason: str) -> str:
    return (
        f"{source}: {_NOT_LOCAL}, and {reason}. "
        "Check the spelling and the connection; for a private repository run `hf auth login`."
    )
