"""A model's files, in a folder or on the hub, behind the same calls."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

from tokenloom.errors import InputError, TokenloomError
from tokenloom.tokenizer.formats.locating import MODEL_CONFIG, Sources, sources_at


@dataclass(frozen=True)
class ModelFiles:
    """For a model on the hub, `folder` is the cache's snapshot of one commit."""

    folder: str
    repository: str | None = None

    @property
    def commit(self) -> str:
        return os.path.basename(self.folder)

    def path(self, name: str) -> str | None:
        """Downloads the file if need be. None if the model has no such file."""
        if self.is_here(name):
            return os.path.join(self.folder, name)
        if self.repository is None:
            return None
        from tokenloom.tokenizer.formats import hub

        return hub.download(self.repository, name, self.commit)

    def tokenizer_files(self) -> Sources:
        """Raises NoTokenizerError if the model comes without one."""
        if self.repository is None:
            return sources_at(self.folder)
        from tokenloom.tokenizer.formats import hub

        return hub.fetch(self.repository, self.commit)

    def is_here(self, name: str) -> bool:
        """Whether it is on disk, so that the hub need not be asked."""
        return os.path.isfile(os.path.join(self.folder, name))

    def beginning(self, name: str, count: int) -> tuple[bytes, int]:
        """Up to `count` first bytes and the whole size, without downloading the rest.

        Raises FileNotFoundError if the model has no such file.
        """
        if self._is_fetched(name):
            with self._range_on_hub(name, 0, count) as got:
                # A server that ignores the range starts on the whole file, and is cut off.
                size = got.headers.get("Content-Range") or got.headers["Content-Length"]
                return next(got.iter_bytes(count), b""), int(size.rpartition("/")[2])
        with self._opened(name) as file:
            return file.read(count), os.fstat(file.fileno()).st_size

    def blocks(self, name: str, start: int, size: int, block: int) -> Iterator[bytes]:
        """A range in blocks of that size, without downloading the rest. Raises as `beginning`."""
        with ExitStack() as stack:
            if self._is_fetched(name):
                got = stack.enter_context(self._range_on_hub(name, start, size))
                if "Content-Range" not in got.headers:
                    raise TokenloomError(
                        f"The hub did not send a part of {name}. Download {self.repository} first."
                    )
                parts = got.iter_bytes(block)
            else:
                file = stack.enter_context(self._opened(name))
                file.seek(start)
                parts = iter(partial(file.read, block), b"")
            for left in range(size, 0, -block):
                if len(data := next(parts, b"")[:left]) < min(left, block):
                    raise InputError(f"{name} got shorter while it was read. Try again.")
                yield data

    def _is_fetched(self, name: str) -> bool:
        if self.repository is None or self.is_here(name):
            return False
        from huggingface_hub import constants

        return not constants.HF_HUB_OFFLINE

    @contextmanager
    def _opened(self, name: str) -> Iterator[BinaryIO]:
        if (path := self.path(name)) is None:
            raise FileNotFoundError(name)
        try:
            with open(path, "rb") as file:
                yield file
        except OSError as error:
            raise InputError(f"{error.strerror}. Check its permissions.") from None

    @contextmanager
    def _range_on_hub(self, name: str, start: int, size: int) -> Iterator[Any]:
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

        from tokenloom.tokenizer.formats import hub

        assert self.repository is not None
        url = hf_hub_url(self.repository, name, revision=self.commit)
        wanted = {"Range": f"bytes={start}-{start + size - 1}", "Accept-Encoding": "identity"}
        with (
            hub.explaining(self.repository, name, self.commit),
            get_session().stream(
                "GET", url, headers=build_hf_headers() | wanted, follow_redirects=True, timeout=60
            ) as got,
        ):
            if got.status_code != 404:
                hf_raise_for_status(got)
                yield got
                return
        raise FileNotFoundError(name)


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
    from tokenloom.tokenizer.formats import hub

    config = hub.download(model, MODEL_CONFIG, revision) if isinstance(model, str) else None
    if config is None:
        raise InputError(
            f"{path}: there is no such folder, and no {MODEL_CONFIG} under this name could be had "
            "from the hub. Check the spelling, the revision and the connection; for a private "
            "repository run `hf auth login`."
        )
    return ModelFiles(os.path.dirname(config), path)
