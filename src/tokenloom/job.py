"""The main job: a corpus in; a tokenizer and token shards out."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from tokenloom.corpus import CorpusLike, Progress, as_corpus
from tokenloom.datasets import Dataset, open_dataset
from tokenloom.datasets.building import SHARD_TOKENS, check_shard_tokens, write_dataset
from tokenloom.datasets.separators import separators_for
from tokenloom.engine.tokenizer import Tokenizer
from tokenloom.errors import InputError
from tokenloom.registry.loading import load
from tokenloom.spec import Spec
from tokenloom.spec.vocabulary import control_ids
from tokenloom.storage import staged_folder
from tokenloom.training import train
from tokenloom.training.blueprint import blueprint
from tokenloom.training.merging import Trace
from tokenloom.training.options import Recipe, recipe_from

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
    separator: str | None = None,
    shard_tokens: int = SHARD_TOKENS,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    trace: Trace | None = None,
    **options: Any,
) -> RunResult:
    """Learn a tokenizer from `corpus`, or take the given one, and encode the corpus with it.

    Leaves `out`/tokenizer and `out`/tokens, both or neither. The options are those of `train`
    and `build`, with the same defaults.
    """
    # They are read twice: to be checked here, and to train.
    shape: dict[str, Any] = {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in options.items()
        if value is not None
    }
    asked: dict[str, Any] = {"vocab_size": vocab_size, "trace": trace}
    training = {name: value for name, value in asked.items() if value is not None} | shape
    known = {*asked, *(field.name for field in fields(Recipe))}
    if tokenizer is not None and (clashing := training.keys() & known):
        raise InputError(
            f"{min(clashing)} is for training a new tokenizer, but one was given (-t). "
            "Leave out one or the other."
        )
    recipe = recipe_from(shape)
    if tokenizer is None:
        _check_separator_will_exist(separator, blueprint(recipe))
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


def _check_separator_will_exist(separator: str | None, spec: Spec) -> None:
    """Fail now, rather than once the training is done."""
    if separator is not None and all(token.content != separator for token in spec.added_tokens):
        raise InputError(
            f"The separator {separator!r} would not be a token of the new tokenizer. "
            "Add it with special_tokens= (--special-token)."
        )
    if separator is None and spec.roles.eos is None and len(control_ids(spec)) != 1:
        raise InputError(
            "No token of the new tokenizer would end a document. Name at least one in "
            "special_tokens (--special-token), or give one the role eos (--role eos=TOKEN)."
        )
