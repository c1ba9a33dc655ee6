"""Fetching a tokenizer's files from the Hugging Face hub, or from its cache when offline."""

import os

from huggingface_hub import errors, hf_hub_download

from tokenloom.errors import InputError, TokenloomError
from tokenloom.formats.locating import MAIN_NAMES, RECORD, SETTINGS_NAMES, merges_name


def fetch(repository: str, revision: str | None) -> str:
    """The path of the vocabulary's file, with its companions downloaded beside it."""
    try:
        return _fetch(repository, revision)
    except errors.GatedRepoError:
        raise InputError(
            f"{repository} is gated. Accept its terms on the hub, then run `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(
            f"{repository} has no revision {revision!r}. Give a branch, a tag or a commit."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise _not_found(repository, "the hub has no such repository") from None
    except TokenloomError:
        raise
    except Exception as error:  # A broken transfer raises whatever the HTTP client of the day does.
        reason = str(error).strip().partition("\n")[0]
        raise TokenloomError(
            f"Cannot download {repository}: {reason} Try again, or give a local folder."
        ) from error


def _fetch(repository: str, revision: str | None) -> str:
    offline = False

    def download(name: str, at: str | None) -> str | None:
        nonlocal offline
        try:
            return str(hf_hub_download(repository, name, revision=at, local_files_only=offline))
        except errors.LocalEntryNotFoundError as error:
            # Mirrors report a missing file by a plain 403 or 404, which the client passes on so.
            cause = error.__cause__
            status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else 0
            offline = status not in (403, 404)  # So that only one file waits for the network.
        except errors.EntryNotFoundError:
            pass
        return None

    main = next(filter(None, (download(name, revision) for name in MAIN_NAMES)), None)
    if main is None and offline:
        raise _not_found(repository, "the hub is out of reach and no copy is cached")
    if main is None:
        raise _not_found(repository, "the hub offers no tokenizer's file under this name")
    # The cache names the folder after the commit. Pinning it keeps the files of one version.
    snapshot, name = os.path.split(main)
    for companion in filter(None, (merges_name(name), *SETTINGS_NAMES, RECORD)):
        download(companion, os.path.basename(snapshot))
    return main


def _not_found(source: str, reason: str) -> InputError:
    return InputError(
        f"{source}: there is no such file, folder or OpenAI encoding, and {reason}. "
        "Check the spelling and the connection; for a private repository run `hf auth login`."
    )
