"""A model's files, in a folder or on the hub, behind the same two calls."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tokenloom.errors import InputError, TokenloomError
from tokenloom.formats.locating import MODEL_CONFIG


@dataclass(frozen=True)
class ModelFiles:
    """For a model on the hub, `folder` is the cache's snapshot of one commit."""

    folder: str
    repository: str | None = None

    def path(self, name: str) -> str | None:
        """Downloads the file if need be. None if the model has no such file."""
        path = os.path.join(self.folder, name)
        if os.path.isfile(path):
            return path
        if self.repository is None:
            return None
        return _download(self.repository, name, os.path.basename(self.folder))

    def beginning(self, name: str, count: int) -> tuple[bytes, int]:
        """Up to `count` first bytes and the whole size, without downloading the rest.

        Raises FileNotFoundError if the model has no such file.
        """
        path = os.path.join(self.folder, name)
        if self.repository is not None and not os.path.isfile(path):
            return _beginning_on_hub(self.repository, name, os.path.basename(self.folder), count)
        if not os.path.isfile(path):
            raise FileNotFoundError(path)
        try:
            with open(path, "rb") as file:
                return file.read(count), os.fstat(file.fileno()).st_size
        except OSError as error:
            raise InputError(f"{error.strerror}. Check its permissions.") from None


def find_model(model: str | os.PathLike[str], revision: str | None = None) -> ModelFiles:
    """Try `model` as a folder, then as a hub id."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise InputError(f"{model!r:.80} names no model. Give a folder or a hub id.")
    path = os.path.expanduser(model)
    if os.path.isdir(path):
        if revision is not None:
            raise InputError(f"{path} is a folder, so it has no revisions. Leave revision out.")
        return ModelFiles(path)
    if os.path.exists(path):
        raise InputError(f"{path} is a file. Give the model's folder, which holds {MODEL_CONFIG}.")
    config = _download(model, MODEL_CONFIG, revision) if isinstance(model, str) else None
    if config is None:
        raise InputError(
            f"{path}: there is no such folder, and no {MODEL_CONFIG} under this name could be had "
            "from the hub. Check the spelling, the revision and the connection; for a private "
            "repository run `hf auth login`."
        )
    return ModelFiles(os.path.dirname(config), path)


def _download(repository: str, name: str, revision: str | None) -> str | None:
    from huggingface_hub import errors, hf_hub_download

    with _reaching(repository):
        try:
            return str(hf_hub_download(repository, name, revision=revision))
        except errors.GatedRepoError:
            raise InputError(
                f"{repository} is gated. Accept its terms on the hub, then run `hf auth login`."
            ) from None
        except (
            errors.EntryNotFoundError,
            errors.HFValidationError,
            errors.RepositoryNotFoundError,
            errors.RevisionNotFoundError,
        ):
            return None


def _beginning_on_hub(repository: str, name: str, commit: str, count: int) -> tuple[bytes, int]:
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    url = hf_hub_url(repository, name, revision=commit)
    headers = build_hf_headers() | {"Range": f"bytes=0-{count - 1}", "Accept-Encoding": "identity"}
    with (
        _reaching(repository),
        get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as got,
    ):
        # Mirrors report a missing file by either.
        if got.status_code not in (403, 404):
            got.raise_for_status()
            # A server that ignores the range starts on the whole file, and is cut off.
            size = got.headers.get("Content-Range") or got.headers["Content-Length"]
            data = bytearray()
            for block in got.iter_bytes():
                data += block
                if len(data) >= count:
                    break
            return bytes(data[:count]), int(size.rpartition("/")[2])
    raise FileNotFoundError(name)


@contextmanager
def _reaching(repository: str) -> Iterator[None]:
    try:
        yield
    except TokenloomError:
        raise
    except Exception as error:  # The hub's HTTP client has errors of its own.
        reason = str(error).strip().partition("\n")[0]
        raise TokenloomError(
            f"Cannot read {repository} from the hub: {reason} Try again, or give a local folder."
        ) from error
