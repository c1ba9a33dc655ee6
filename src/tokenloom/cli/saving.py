"""What the commands that make a tokenizer share: its folder, and what they print of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    from tokenloom.corpus import Corpus
    from tokenloom.engine.tokenizer import Tokenizer


@contextmanager
def staged_output(
    out: str, source: Corpus | None, *, overwrite: bool, holds_one: bool = True
) -> Iterator[tuple[Path, Corpus | None]]:
    """The folder to save in and the corpus to read. What that left out is listed in the folder.

    Enter it before the work, so that a folder that is taken is refused at once.
    """
    from tokenloom.corpus.cleaning import DROPPED_FILE
    from tokenloom.corpus.skips import SKIPPED_FILE
    from tokenloom.formats.folder import FILE_NAMES
    from tokenloom.storage import staged_folder

    earlier = (SKIPPED_FILE, DROPPED_FILE, *(FILE_NAMES if holds_one else ()))
    with (
        nullcontext() if source is None else source.apart_from(out) as corpus,
        staged_folder(out, overwrite=overwrite, replaces=earlier) as folder,
    ):
        yield folder, corpus
        if corpus is not None:
            corpus.skipped.keep_in(folder)
            corpus.dropped.keep_in(folder)


def tokenizer_facts(tok: Tokenizer, folder: str) -> dict[str, Any]:
    return {"vocab_size": tok.vocab_size, "fingerprint": tok.fingerprint, "tokenizer": folder}
