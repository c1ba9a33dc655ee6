"""The main job: a corpus in; a tokenizer and token shards out."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenloom.corpus import CorpusLike, Progress, as_corpus
from tokenloom.datasets import Dataset, open_dataset
from tokenloom.datasets.building import SHARD_TOKENS, check_shard_tokens, write_dataset
from tokenloom.datasets.separators import separators_for
from tokenloom.engine.tokenizer import Tokenizer
from tokenloom.errors import InputError
from tokenloom.registry.loading import load
from tokenloom.storage import staged_folder
from tokenloom.training import train

TOKENIZER_FOLDER = "tokenizer"
TOKENS_FOLDER = "tokens"


@dataclass(frozen=True)
class RunResult:
    tokenizer: Tokenizer
    dataset: Dataset


def run(
    corpus: CorpusLike,
    out: str | os.PathLike[str],
    *,
    tokenizer: Tokenizer | str | os.PathLike[str] | None = None,
    vocab_size: int | None = None,
    pattern: str | None = None,
    special_tokens: Sequence[str] | None = None,
    separator: str | None = None,
    shard_tokens: int = SHARD_TOKENS,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> RunResult:
    """Learn a tokenizer from `corpus`, or take the given one, and encode the corpus with it.

    Leaves `out`/tokenizer and `out`/tokens, both or neither. The options are those of `train`
    and `build`, with the same defaults.
    """
    asked = {"vocab_size": vocab_size, "pattern": pattern, "special_tokens": special_tokens}
    training: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if tokenizer is None:
        _check_separator_will_exist(separator, special_tokens)
    elif training:
        raise InputError(
            f"{next(iter(training))} shapes a new tokenizer, but one was given (-t). "
            "Leave out one or the other."
        )
    check_shard_tokens(shard_tokens)

    with ExitStack() as stack:
        source = stack.enter_context(as_corpus(corpus).apart_from(out))
        folder = stack.enter_context(staged_folder(out, overwrite=overwrite))
        if tokenizer is None:
            source = stack.enter_context(source.replayable(folder))
            tok = train(source, **training, threads=threads, progress=progress)
        else:
            tok = tokenizer if isinstance(tokenizer, Tokenizer) else load(tokenizer)
        separators = separators_for(tok, separator)
        tok.save(folder / TOKENIZER_FOLDER)
        (folder / TOKENS_FOLDER).mkdir()
        write_dataset(
            source,
            tok,
            folder / TOKENS_FOLDER,
            separators=separators,
            shard_tokens=shard_tokens,
            threads=threads,
            progress=progress,
        )
    return RunResult(tok, open_dataset(Path(out, TOKENS_FOLDER)))


def _check_separator_will_exist(
    separator: str | None, special_tokens: Sequence[str] | None
) -> None:
    """Fail now, rather than once the training is done."""
    if separator is not None and separator not in (special_tokens or ("<|endoftext|>",)):
        raise InputError(
            f"The separator {separator!r} would not be a token of the new tokenizer. "
            "Add it with special_tokens= (--special-token)."
        )
    if special_tokens is not None and not special_tokens:
        raise InputError(
            "special_tokens is empty, so no token could end a document. Name at least one."
        )
