"""`batches`, the one way from token ids to a training loop."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import cast

from tokenloom.arguments import whole_number
from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.loading.phases import Weights, phases_of
from tokenloom.datasets.loading.plan import BatchPlan
from tokenloom.datasets.loading.stored import Batches
from tokenloom.datasets.loading.streaming import BUFFER_TOKENS, BatchStream
from tokenloom.datasets.manifest import read_manifest
from tokenloom.datasets.sampling import sampling_for
from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import Location, is_web
from tokenloom.io.records import TOKENS_FOLDER
from tokenloom.pipeline import CorpusLike, as_corpus
from tokenloom.tokenizer import Tokenizer, require_tokenizer


def batches(
    source: Weights | Sequence[tuple[int, Weights]] | CorpusLike,
    batch_size: int,
    *,
    window: int | None = None,
    max_length: int | None = None,
    bucket: bool = False,
    boundaries: bool = False,
    shuffle: int | None = None,
    shuffle_shards: int | None = None,
    epoch: int = 0,
    steps: int | None = None,
    start: int = 0,
    rank: int = 0,
    world_size: int = 1,
    drop_last: bool = False,
    pad_id: int | None = None,
    tokenizer: Tokenizer | None = None,
    separator: str | None = None,
    dropout: float | None = None,
    seed: int | None = None,
    chat_template: str | None = None,
    allowed_special: Iterable[str] = (),
    allowed_in_replies: Iterable[str] = (),
    special_as_text: Iterable[str] = (),
    buffer_tokens: int | None = None,
    threads: int | None = None,
) -> Batches | BatchStream:
    """One rank's batches of a dataset, of a mix by weight, of `(steps, mix)` phases or of a corpus.

    A row is `window` ids, or else a document or a packed row. With `boundaries`, position ids
    restart at each document. `shuffle` is a seed, and `shuffle_shards` gives each rank shards of
    its own, that many at a time. There is one epoch, unless `steps` or phases set the length;
    `start` is the step to resume at. A corpus needs a `tokenizer`, and is shuffled `buffer_tokens`
    at a time. With `dropout`, each of its epochs is a fresh sample, which `seed` fixes.
    See docs/loading.md.
    """
    plan = BatchPlan(
        batch_size=batch_size,
        window=window,
        max_length=max_length,
        bucket=bucket,
        boundaries=boundaries,
        shuffle=shuffle,
        shuffle_shards=shuffle_shards,
        epoch=epoch,
        steps=steps,
        start=start,
        rank=rank,
        world_size=world_size,
        drop_last=drop_last,
        pad_id=pad_id,
    )
    lists = allowed_special, allowed_in_replies, special_as_text
    if phases := phases_of(source, plan.steps):
        for_corpus = tokenizer, separator, buffer_tokens, threads, chat_template, dropout, seed
        if any(option is not None for option in for_corpus) or any(lists):
            raise InputError(
                "A dataset is encoded already. Leave out tokenizer, separator, buffer_tokens, "
                "threads, dropout, seed and the options for chats, which are for a corpus."
            )
        return Batches(phases, plan)
    source = cast(CorpusLike, source)
    _refuse_dataset_folder(source)
    if tokenizer is None:
        raise InputError(
            f"{source!r:.80} is taken for a corpus, which needs tokenizer=load(...). "
            "If it is a dataset, open it with open_dataset."
        )
    require_tokenizer("tokenizer", tokenizer)
    if buffer_tokens is None:
        buffer_tokens = BUFFER_TOKENS
    buffer_tokens = whole_number("buffer_tokens", buffer_tokens, 1, flag=False)
    corpus = as_corpus(source)
    chats = ChatOptions.of(corpus, chat_template, *lists)
    sampling = sampling_for(corpus, tokenizer.spec, dropout, seed)
    if sampling and seed is None and (plan.start or plan.world_size > 1):
        raise InputError(
            "With dropout, ranks and a resumed run get the same rows only from the same seed. "
            "Give one, as in seed=0."
        )
    return BatchStream(corpus, tokenizer, plan, separator, chats, buffer_tokens, threads, sampling)


def _refuse_dataset_folder(source: CorpusLike) -> None:
    """As a corpus, it would give the text of its manifest to train on."""
    if not isinstance(source, str | os.PathLike) or is_web(os.fspath(source)):
        return
    for folder in (Location(source), Location(source) / TOKENS_FOLDER):
        try:
            read_manifest(folder)
        except TokenloomError:
            continue
        raise InputError(f"{folder} is a dataset. Pass open_dataset({str(folder)!r}).")
