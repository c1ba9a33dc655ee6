"""A dataset's documents as those that an appended corpus must not repeat.

Text is compared as it decodes. A chat or a mixed record cannot be had back from its ids, so those
are compared by the ids themselves.
"""

from __future__ import annotations

import codecs
import copy
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from xxhash import xxh3_128_digest

from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.dataset import Dataset
from tokenloom.datasets.stored_documents import (
    IDS_AT_ONCE,
    StoredDocument,
    documents_in,
    hash_of,
    splits_of,
)
from tokenloom.errors import InputError
from tokenloom.io import shown
from tokenloom.pipeline import Batch, Corpus, Log
from tokenloom.pipeline.documents import BATCH_DOCUMENTS, Origins
from tokenloom.pipeline.duplicates import Earlier
from tokenloom.pipeline.steps.dedup import Deduplicate
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec import decoders

# A task's signatures are all in memory at once.
_TASK_DOCUMENTS = 1 << 17
_AWKWARD = "A  b\t\r\n\0\x7f e\u0301 \U0001f989 \U000e0041  "

_log = logging.getLogger("tokenloom")


def following(corpus: Corpus, data: Dataset, tok: Tokenizer, chats: ChatOptions) -> Corpus:
    """A view of `corpus` whose deduplication, if it has any, counts `data` as kept."""
    if not (dedup := corpus.step(Deduplicate)):
        return corpus
    by_ids = corpus.chat or corpus.options.mixed
    if by_ids:
        if dedup.dedup == "near":
            _log.warning(
                "Stored chats and mixed records are known only by their ids, so only exact copies "
                "of them are dropped. Near duplicates are found within the new corpus."
            )
        corpus = copy.copy(corpus)
        signer = _DeduplicateByIds(dedup.dedup, dedup.similarity, partial(_encoded, tok, chats))
        corpus.steps = tuple(signer if step is dedup else step for step in corpus.steps)
    parts = []
    for split in splits_of(data):
        for number, shard in enumerate(split.manifest.shards):
            held = split.reader.extent(number)[0][shard.continues :]
            ranges = (
                held[at : at + _TASK_DOCUMENTS] for at in range(0, len(held), _TASK_DOCUMENTS)
            )
            parts += [partial(_batches, split, None if by_ids else tok, each) for each in ranges]
    is_exact = by_ids or _keeps_bytes(tok)
    return corpus.following(Earlier(parts, None if is_exact else partial(_as_stored, tok)))


def _keeps_bytes(tok: Tokenizer) -> bool:
    """Whether any stretch of its ids decodes to just that stretch of the text."""
    spec = tok.spec
    is_bytes = [*map(type, spec.decoders or ())] == [decoders.ByteLevel] and not spec.normalizers
    strips = any(token.lstrip or token.rstrip for token in spec.added_tokens if not token.special)
    return is_bytes and not strips and _as_stored(tok, [_AWKWARD]) == [_AWKWARD]


def _as_stored(tok: Tokenizer, texts: list[str]) -> list[str]:
    return tok.decode_batch(tok.encode_batch(texts, add_special_tokens=False, threads=1))


def _batches(data: Dataset, tok: Tokenizer | None, numbers: range) -> Iterator[Batch]:
    """Without a tokenizer, a document's text is the hash of its ids."""
    held: list[StoredDocument] = []
    tokens, streams = 0, tok is not None and _keeps_bytes(tok)

    def batch() -> Batch:
        texts = [tok.decode(each.ids()) if tok else _stored_hash(each) for each in held]
        return Batch(texts, _origins(held))

    for document in documents_in(data, numbers):
        if tok and streams and document.tokens > IDS_AT_ONCE:
            chunks = codecs.iterdecode(map(tok.decode_bytes, document.blocks()), "utf-8", "replace")
            yield Batch([""], _origins([document]), chunks=chunks)
            continue
        held.append(document)
        if (tokens := tokens + document.tokens) > IDS_AT_ONCE or len(held) == BATCH_DOCUMENTS:
            yield batch()
            held, tokens = [], 0
    if held:
        yield batch()


def _origins(documents: list[StoredDocument]) -> Origins:
    origins, places = zip(
        *((d.pieces[0].origin, d.pieces[0].place) for d in documents), strict=True
    )
    ids, langs, domains, _ = map(list, zip(*origins, strict=True))
    files, lines = map(list, zip(*places, strict=True))
    # A dataset from 0.1.0 has no places, and is itself the nearest thing to one.
    name = shown(documents[0].data.path).rstrip("/").rpartition("/")[2]
    files = [file or name for file in files]
    return Origins(ids, langs, domains, files, files, lines)


def _stored_hash(document: StoredDocument) -> str:
    mask = document.blocks(mask=True) if document.data.manifest.masked else ()
    return hash_of(chain(document.blocks(), mask))


def _encoded(tok: Tokenizer, chats: ChatOptions, batch: Batch) -> dict[int, str]:
    """By row, the `hash_of` of each record that can be encoded. The build reports the others."""
    if batch.mixed:
        from tokenloom.datasets.mixed import encode_records

        return {row: hash_of([ids]) for row, ids in encode_records(batch, tok)[0].items()}
    hashes = {}
    for row, record in enumerate(batch.chats):
        with suppress(InputError):
            chat = chats.encode(tok, record)
            hashes[row] = hash_of([chat.ids, chat.assistant_mask])
    return hashes


@dataclass(frozen=True)
class _DeduplicateByIds(Deduplicate):
    """A signature begins as that of a text which is the hash of the record's ids."""

    hashes: Callable[[Batch], dict[int, str]] = lambda batch: {}

    def recorded(self) -> dict[str, Any]:
        return Deduplicate(self.dedup, self.similarity).recorded()

    def apply(self, batch: Batch, log: Log) -> Batch:
        batch = super().apply(batch, log)
        signatures = list(batch.signatures)
        for row, text in self.hashes(batch).items():
            digest = xxh3_128_digest(text.encode())
            signatures[row] = digest + signatures[row][len(digest) :]
        return replace(batch, signatures=signatures)
