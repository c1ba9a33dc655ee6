"""The commands that read a corpus: run, train, build and count."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from tokenloom.cli import options
from tokenloom.cli.options import CorpusOptions, TokenizerOptions, given
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.terminal import print_json, print_line, print_rows
from tokenloom.errors import InputError

if TYPE_CHECKING:
    from tokenloom.datasets import Dataset
    from tokenloom.engine.tokenizer import Tokenizer

# Each fact's label and format in a summary. The others are for --json alone.
_ROWS = {
    "documents": ("Documents", "{:,}"),
    "bytes": ("Bytes", "{:,}"),
    "tokens": ("Tokens", "{:,}"),
    "bytes_per_token": ("Bytes per token", "{:.2f}"),
    "vocab_size": ("Vocabulary", "{:,}"),
    "seconds": ("Time", "{:,.1f} s"),
    "megabytes_per_second": ("Speed", "{:,.1f} MB/s"),
    "tokenizer": ("Tokenizer", "{}"),
    "dataset": ("Dataset", "{}"),
}


def run(
    out: options.Out,
    *,
    vocab_size: options.VocabSize = None,
    tokenizer: options.OptionalTokenizerSource = None,
    revision: options.Revision = None,
    pattern: options.Pattern = None,
    special_tokens: options.SpecialTokens = None,
    source: CorpusOptions,
    separator: options.Separator = None,
    shard_tokens: options.ShardTokens = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Turn a corpus into a tokenizer and token shards.

    Learns a byte-level BPE vocabulary, or takes the one given with -t, and encodes every document.
    Leaves FOLDER/tokenizer and FOLDER/tokens.
    """
    from tokenloom import job

    start = time.perf_counter()
    corpus = source.open()
    if tokenizer is not None:
        chosen = given(
            tokenizer=TokenizerOptions(tokenizer, revision, pattern, special_tokens).load()
        )
    elif revision is None:
        chosen = given(pattern=pattern, special_tokens=special_tokens)
    else:
        raise InputError("--revision picks a version of a hub id. Name that id with -t.")
    with progress_bars() as progress:
        result = job.run(
            corpus,
            out,
            **chosen,
            **given(vocab_size=vocab_size, separator=separator, shard_tokens=shard_tokens),
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    facts = _dataset_facts(result.dataset, os.path.join(out, job.TOKENS_FOLDER), start)
    facts |= _tokenizer_facts(result.tokenizer, os.path.join(out, job.TOKENIZER_FOLDER))
    _summarise(facts, as_json)


def train(
    out: options.Out,
    *,
    vocab_size: options.VocabSize = None,
    pattern: options.Pattern = None,
    special_tokens: options.SpecialTokens = None,
    source: CorpusOptions,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Learn a byte-level BPE tokenizer from a corpus."""
    from tokenloom import training
    from tokenloom.corpus.skips import SKIPPED_FILE
    from tokenloom.formats.folder import FILE_NAMES
    from tokenloom.storage import staged_folder

    start = time.perf_counter()
    shape = given(vocab_size=vocab_size, pattern=pattern, special_tokens=special_tokens)
    # Staged from the start, so that a folder that is taken is refused before the work, not after.
    with (
        source.open().apart_from(out) as corpus,
        staged_folder(out, overwrite=overwrite, replaces=(*FILE_NAMES, SKIPPED_FILE)) as folder,
        progress_bars() as progress,
    ):
        tok = training.train(corpus, **shape, threads=threads, progress=progress)
        tok.save(folder)
        corpus.skipped.keep_in(folder)
    _summarise({**_tokenizer_facts(tok, out), "seconds": time.perf_counter() - start}, as_json)


def build(
    out: options.Out,
    *,
    loader: TokenizerOptions,
    source: CorpusOptions,
    separator: options.Separator = None,
    shard_tokens: options.ShardTokens = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Encode a corpus into token shards in Megatron's layout."""
    from tokenloom import datasets

    start = time.perf_counter()
    corpus, tok = source.open(), loader.load()
    with progress_bars() as progress:
        dataset = datasets.build(
            corpus,
            tok,
            out,
            **given(separator=separator, shard_tokens=shard_tokens),
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    _summarise(_dataset_facts(dataset, out, start), as_json)


def count(
    *,
    loader: TokenizerOptions,
    source: CorpusOptions,
    no_framing: options.NoFraming = False,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Count the tokens in a corpus, or on standard input."""
    from tokenloom.corpus.counting import count_corpus

    corpus, tok = source.open(), loader.load()
    with progress_bars() as progress:
        totals = count_corpus(
            corpus, tok, add_special_tokens=not no_framing, threads=threads, progress=progress
        )
    if as_json:
        print_json(_size_facts(totals.documents, totals.text_bytes, totals.tokens))
    else:
        print_line(totals.tokens)


def _size_facts(documents: int, text_bytes: int, tokens: int) -> dict[str, Any]:
    return {
        "documents": documents,
        "bytes": text_bytes,
        "tokens": tokens,
        "bytes_per_token": text_bytes / tokens if tokens else None,
    }


def _dataset_facts(dataset: Dataset, folder: str, start: float) -> dict[str, Any]:
    seconds = time.perf_counter() - start
    counts = dataset.manifest.counts
    return {
        **_size_facts(len(dataset), dataset.text_bytes, dataset.tokens),
        "seconds": seconds,
        "megabytes_per_second": dataset.text_bytes / seconds / 1e6,
        "skipped_records": counts.skipped_records,
        "skipped_files": counts.skipped_files,
        "fingerprint": dataset.fingerprint,
        "dataset": folder,
    }


def _tokenizer_facts(tok: Tokenizer, folder: str) -> dict[str, Any]:
    return {"vocab_size": tok.vocab_size, "fingerprint": tok.fingerprint, "tokenizer": folder}


def _summarise(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        rows = [(*row, facts[name]) for name, row in _ROWS.items() if name in facts]
        print_rows({label: form.format(value) for label, form, value in rows})
