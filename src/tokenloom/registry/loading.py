"""`load`: a version in the registry, or else the files that `tokenizer.loading` finds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tokenloom.errors import InputError
from tokenloom.registry.locations import is_registered
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.loading import find_files, load_files

if TYPE_CHECKING:
    from tokenloom.registry.registry import Registry


def load(
    source: str | os.PathLike[str],
    *,
    revision: str | None = None,
    registry: Registry | str | os.PathLike[str] | None = None,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Tokenizer:
    """Load a tokenizer from a path, a store's URL, the registry, an encoding's name or a hub id.

    "name@3" and "name@alias" are looked up in `registry`, or else in the default one.
    `revision` picks a hub commit, branch or tag. `pattern` and `special_tokens` supply what a
    tiktoken rank file does not record, and `pattern` also serves a vocab.json.
    """
    if not is_registered(source):
        with find_files(source, revision) as sources:
            return load_files(sources, pattern, special_tokens)
    if (revision, pattern, special_tokens) != (None, None, None):
        raise InputError(
            f"{source} is complete as published. Leave out revision, pattern and special_tokens."
        )
    # They import SQLAlchemy, which takes far longer than a warm load.
    from tokenloom.registry.database import NoRegistryError
    from tokenloom.registry.registry import Registry

    try:
        return (registry if isinstance(registry, Registry) else Registry(registry)).load(source)
    except NoRegistryError as error:
        raise NoRegistryError(f"{source}: there is no such file or folder. {error}") from None
