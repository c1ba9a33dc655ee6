"""`build`: from a corpus and a tokenizer to a dataset."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tokenloom.datasets.assembling import claims
from tokenloom.datasets.build_job import BuildJob, identity_of
from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.dataset import Dataset, open_dataset
from tokenloom.datasets.mixing import Mix
from tokenloom.datasets.options import Writing
from tokenloom.datasets.sampling import sampling_for
from tokenloom.datasets.separators import frame_for
from tokenloom.io import Output
from tokenloom.io.work_folder import work_folder
from tokenloom.pipeline import (
    CorpusLike,
    Progress,
    as_corpus,
    open_executor,
)
from tokenloom.tokenizer import Tokenizer, require_tokenizer


def build(
    corpus: CorpusLike,
    tok: Tokenizer,
    out: str | os.PathLike[str],
    *,
    separator: str | None = None,
    shard_tokens: int | None = None,
    layout: str | None = None,
    shuffle: int | None = None,
    validation: float | None = None,
    pack: int | None = None,
    mix: Mapping[str, float] | None = None,
    tokens: int | None = None,
    mix_by: str | None = None,
    dropout: float | None = None,
    seed: int | None = None,
    chat_template: str | None = None,
    allowed_special: Iterable[str] = (),
    allowed_in_replies: Iterable[str] = (),
    special_as_text: Iterable[str] = (),
    scheduler: str | None = None,
    threads: int | None = None,
    append: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Dataset:
    """Encode each document, followed by EOS, into shards in the folder or URL `out`.

    `separator` names another token than EOS. No shard holds more than `shard_tokens` ids.
    `shuffle` is a seed, `validation` a share of the documents, `pack` the length of a row, and
    `scheduler` a Dask cluster's address. The same call resumes a build that was cut short.
    With `dropout`, each document is encoded as a random sample, which `seed` fixes.

    `mix` gives each source, or each value of `mix_by`, its share of `tokens` ids. With `append`,
    the corpus is added to the dataset at `out`, whose options apply unless others are given.

    For chats, `chat_template` stands in for the tokenizer's. A special token in a reply is that
    token if it is in `allowed_in_replies` or `allowed_special`, and text if in `special_as_text`.
    """
    require_tokenizer("tok", tok)
    arranging: dict[str, Any] = {
        "shard_tokens": shard_tokens,
        "layout": layout,
        "shuffle": shuffle,
        "validation": validation,
        "pack": pack,
    }
    encoding: dict[str, Any] = {"separator": separator, "dropout": dropout, "seed": seed}
    special: dict[str, Any] = {
        "allowed_special": allowed_special,
        "allowed_in_replies": allowed_in_replies,
        "special_as_text": special_as_text,
    }
    source = as_corpus(corpus).apart_from(out)
    if append:
        from tokenloom.datasets import appending

        data = appending.dataset_at(out, overwrite)
        source = appending.cleaned_alike(source, data)
        appending.require_same_kind(source, data)
        arranging, encoding, special = (
            appending.inherited(data, options) for options in (arranging, encoding, special)
        )
    separator, dropout, seed = encoding.values()
    given = {name: value for name, value in arranging.items() if value is not None}
    writing = Writing(**given, mix=Mix.of(mix, tokens, mix_by))
    source = source.snapshot()
    chats = ChatOptions.of(source, chat_template, **special)
    tok = chats.applied_to(tok)
    frame_for(tok, separator, source)
    sampling = sampling_for(source, tok.spec, dropout, seed)
    job = BuildJob(source, separator, writing, chats, progress, sampling, seed is not None)
    with open_executor(threads, scheduler) as executor:
        if append:
            appending.append(data, job, tok, executor)
            return open_dataset(out)
        output = Output(out, overwrite=overwrite, claims=claims(writing.layout))
        with work_folder(output, job.options() | identity_of(tok), source.resume_key) as work:
            if not work.published:
                job.write(tok, executor, work, work.output)
                work.publish()
    return open_dataset(out)
