"""The step that signs documents, so that `Duplicates` can tell which repeat an earlier one."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import xxhash

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.pipeline import chats
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.readers import mixed
from tokenloom.pipeline.step import Step, option, spooled
from tokenloom.pipeline.words import word_characters

_SIMILARITY = 0.8
_DIGEST_BYTES = 16
# The least chance that a pair right at the threshold shares a band, and so is compared.
_CHANCE_OF_MEETING = 0.97


@dataclass(frozen=True)
class Deduplicate(Step):
    """A signature is a hash of the content and, for near duplicates, a MinHash of the wording."""

    order = 100

    dedup: Literal["exact", "near"] | None = option(
        None, "exact|near", "Drop documents that repeat an earlier one."
    )
    similarity: float = option(
        _SIMILARITY, "SHARE", f"The least for a near duplicate. Default: {_SIMILARITY}."
    )

    def __post_init__(self) -> None:
        if self.dedup not in (None, "exact", "near"):
            raise InputError(f"dedup (--dedup) is {self.dedup!r:.80}. Give exact or near.")
        value: Any = self.similarity
        if isinstance(value, bool) or not isinstance(value, Real) or not 0.5 <= float(value) <= 1:
            raise InputError(
                f"similarity (--similarity) is {value!r:.80}. Give a number from 0.5 to 1."
            )
        if float(value) != _SIMILARITY and self.dedup != "near":
            raise InputError('similarity (--similarity) needs dedup="near" (--dedup near).')
        self.set_options(similarity=float(value))

    def recorded(self) -> dict[str, Any]:
        threshold = {"similarity": self.similarity} if self.dedup == "near" else {}
        return super().recorded() | threshold

    @property
    def signature_bytes(self) -> int:
        return _DIGEST_BYTES + _kernel.MINHASH_BYTES * (self.dedup == "near")

    def apply(self, batch: Batch, log: Log) -> Batch:
        contents: Iterable[bytes] = map(str.encode, batch.texts)
        wordings: Iterable[str] = batch.texts
        if batch.chats:
            contents = map(chats.content_of, batch.chats)
            wordings = map(chats.wording_of, batch.chats)
        elif batch.mixed:
            contents = list(map(mixed.content_of, batch.mixed))
            # Like wording says nothing of the media, so a record with any is near only its copies.
            wordings = [
                hashlib.sha256(content).hexdigest() if record.media else record.text
                for record, content in zip(batch.mixed, contents, strict=True)
            ]
        digests = list(map(xxhash.xxh3_128_digest, contents))
        return replace(batch, signatures=_signatures(digests, self._sketcher(), wordings))

    def apply_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Batch:
        digest, sketcher = xxhash.xxh3_128(), self._sketcher()

        def signed() -> Iterator[str]:
            for chunk in chunks:
                digest.update(chunk.encode())
                if sketcher:
                    sketcher.sketch((chunk,), True)
                yield chunk

        batch = replace(batch, chunks=spooled(signed()))
        return replace(batch, signatures=_signatures([digest.digest()], sketcher, [""]))

    def _sketcher(self) -> _kernel.Sketcher | None:
        if self.dedup != "near":
            return None
        return _kernel.Sketcher(word_characters(), _band_bins(self.similarity))


@dataclass(frozen=True)
class DeduplicateAsStored(Deduplicate):
    """Signs what a text would be decoded to, to compare it with texts that were."""

    as_stored: Callable[[list[str]], list[str]] = list

    def apply(self, batch: Batch, log: Log) -> Batch:
        stored = super().apply(replace(batch, texts=self.as_stored(batch.texts)), log)
        return replace(batch, signatures=stored.signatures)

    def apply_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Batch:
        whole = self.apply(batch.whole(), log)
        return replace(batch, signatures=whole.signatures, chunks=iter(whole.texts))


def _signatures(
    digests: list[bytes], sketcher: _kernel.Sketcher | None, wordings: Iterable[str]
) -> list[bytes]:
    if sketcher is None or not digests:
        return digests
    import numpy as np

    minhashes = sketcher.sketch(tuple(wordings), False).reshape(-1, _kernel.MINHASH_BYTES)
    first = np.frombuffer(b"".join(digests), np.uint8).reshape(-1, _DIGEST_BYTES)
    rows = np.hstack([first, minhashes])
    signatures: list[bytes] = rows.view(f"V{rows.shape[1]}").ravel().tolist()
    return signatures


@functools.cache
def _band_bins(similarity: float) -> int:
    """The widest bands that will do, as narrower ones bring more strangers together."""
    bands = _kernel.MINHASH_BANDS
    return max(
        bins
        for bins in range(1, _kernel.MINHASH_BINS // bands + 1)
        if 1 - (1 - similarity**bins) ** bands >= _CHANCE_OF_MEETING
    )
