"""`build`: from a corpus and a tokenizer to a dataset."""

from __future__ import annotations

import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tokenloom import __version__
from tokenloom.corpus import Corpus, CorpusLike, Portion, Progress, as_corpus, portions
from tokenloom.corpus.skips import SKIPPED_FILE
from tokenloom.datasets import megatron
from tokenloom.datasets.dataset import Dataset, open_dataset
from tokenloom.datasets.manifest import (
    Counts,
    DType,
    Manifest,
    Separators,
    TokenizerIdentity,
    write_manifest,
)
from tokenloom.datasets.separators import separators_for
from tokenloom.datasets.shards import SHARD_GLOBS, ShardWriter
from tokenloom.errors import InputError
from tokenloom.storage import staged_folder

if TYPE_CHECKING:
    from tokenloom.engine.tokenizer import Tokenizer

SHARD_TOKENS = 500_000_000


def build(
    corpus: CorpusLike,
    tok: Tokenizer,
    out: str | os.PathLike[str],
    *,
    separator: str | None = None,
    shard_tokens: int = SHARD_TOKENS,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Dataset:
    """Encode each document, in order and followed by EOS, into shards in the folder `out`.

    `separator` names another token than EOS. No shard holds more than `shard_tokens` ids.
    """
    if isinstance(tok, str | os.PathLike):
        raise InputError(f"build takes a Tokenizer, not its name. Pass load({str(tok)!r}).")
    check_shard_tokens(shard_tokens)
    separators = separators_for(tok, separator)
    with (
        as_corpus(corpus).apart_from(out) as source,
        staged_folder(out, overwrite=overwrite, replaces=(*SHARD_GLOBS, SKIPPED_FILE)) as folder,
    ):
        write_dataset(
            source,
            tok,
            folder,
            separators=separators,
            shard_tokens=shard_tokens,
            threads=threads,
            progress=progress,
        )
    return open_dataset(out)


def check_shard_tokens(shard_tokens: int) -> None:
    if not isinstance(shard_tokens, int) or not 0 < shard_tokens <= megatron.MAX_SEQUENCE_TOKENS:
        raise InputError(
            f"shard_tokens (--shard-tokens) is {shard_tokens!r}. "
            f"Choose a whole number from 1 to {megatron.MAX_SEQUENCE_TOKENS:,}."
        )


def write_dataset(
    corpus: Corpus,
    tok: Tokenizer,
    folder: Path,
    *,
    separators: Separators,
    shard_tokens: int,
    threads: int | None,
    progress: Progress | None,
) -> None:
    """Fill `folder`, which the caller stages, with shards and their manifest."""
    dtype = megatron.dtype_for(tok.vocab_size)
    with (
        closing(ShardWriter(folder, dtype, shard_tokens)) as shards,
        ThreadPoolExecutor(1, "tokenloom-writer") as writer,
        closing(portions(corpus, tok, stage="encoding", progress=progress)) as stream,
    ):
        framer = _Framer(shards, dtype, separators)
        # One portion is written while the next is encoded and the one after it is read.
        written: Future[None] | None = None
        for portion in stream:
            batch = tok.encode_batch(portion.texts, add_special_tokens=False, threads=threads)
            if written:
                written.result()
            written = writer.submit(framer.add, portion, batch.ids, batch.bounds)
        # Hashing a large vocabulary takes a while, so it overlaps the last write.
        identity = TokenizerIdentity(tok.fingerprint, tok.vocab_size)
        if written:
            written.result()
        stored = shards.finish()
    counts = Counts(
        documents=sum(shard.sequences - shard.continues for shard in stored),
        empty_documents=framer.empty_documents,
        tokens=sum(shard.tokens for shard in stored),
        text_bytes=framer.text_bytes,
        skipped_records=corpus.skipped.records,
        skipped_files=corpus.skipped.files,
    )
    corpus.skipped.keep_in(folder)
    manifest = Manifest(
        created_by=f"tokenloom {__version__}",
        layout="megatron",
        dtype=dtype,
        tokenizer=identity,
        separators=separators,
        counts=counts,
        shards=stored,
    )
    write_manifest(folder, manifest)


class _Framer:
    """Puts the separators around each document on its way to the shards."""

    def __init__(self, shards: ShardWriter, dtype: DType, separators: Separators) -> None:
        self._shards = shards
        self._type = megatron.stored_type(dtype)
        self._before = np.array(separators.before, self._type)
        self._after = np.array(separators.after, self._type)
        self._inside_a_document = False
        self.empty_documents = 0
        self.text_bytes = 0

    def add(self, portion: Portion, ids: NDArray[np.int32], bounds: NDArray[np.int64]) -> None:
        self.text_bytes += portion.size
        narrow = ids.astype(self._type, copy=False)
        if portion.whole:
            self.empty_documents += portion.texts.count("")
            frame = np.concatenate([self._before, self._after])
            edges = np.stack([bounds[:-1], bounds[1:]], axis=1)
            places = edges.repeat([len(self._before), len(self._after)], axis=1).ravel()
            framed = np.insert(narrow, places, np.tile(frame, len(edges)))
            self._shards.add_documents(framed, bounds + len(frame) * np.arange(len(bounds)))
            return
        if not self._inside_a_document:
            self._shards.add_part(self._before, last=False)
        self._shards.add_part(narrow, last=False)
        if portion.last:
            self._shards.add_part(self._after, last=True)
        self._inside_a_document = not portion.last
