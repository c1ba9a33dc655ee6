"""A bounded sample of a corpus, in passages that are cut by bytes and so by no tokenizer."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from tokenloom.errors import UnsupportedError
from tokenloom.pipeline import Corpus, Progress
from tokenloom.profiles.scripts import main_script
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec.vocabulary import ids_around_text

CONTEXT_BYTES = 2048
# The longest character.
LEAST_CONTEXT_BYTES = 4
# Reading stops here, or at the size of the sample if that is larger.
MOST_READ_BYTES = 256_000_000


@dataclass(frozen=True)
class Passage:
    text: str
    size: int  # In UTF-8.
    language: str | None
    # The same for the passages of one document, and for documents that start alike.
    document: int

    @property
    def group(self) -> str:
        return self.language or main_script(self.text)

    def halves(self) -> list["Passage"]:
        pieces = _cut([self.text], max(LEAST_CONTEXT_BYTES, self.size * 2 // 3))
        return [replace(self, text=piece.decode(), size=len(piece)) for piece in pieces]


class Sample(NamedTuple):
    passages: list[Passage]  # In a random order, which depends only on the text.
    bytes_read: int
    read_all: bool


def sample_of(
    corpus: Corpus, max_bytes: int, context_bytes: int, progress: Progress | None
) -> Sample:
    """The passages with the lowest hashes, up to `max_bytes` of them but at least one."""
    heap: list[tuple[int, int, bytes, str | None, int]] = []
    held = read = 0
    read_all, ceiling = True, 1 << 64
    with closing(corpus.batches(progress=progress)) as batches:
        for batch in batches:
            for text, language in zip(batch.texts, batch.origins.langs, strict=True):
                document = None
                for piece in _cut(batch.chunks or [text], context_bytes):
                    if read >= max(MOST_READ_BYTES, max_bytes):
                        read_all = False
                        break
                    document = xxh3_64_intdigest(piece) if document is None else document
                    # The place takes part, so that repeats are not all in or all out.
                    key = xxh3_64_intdigest(piece, seed=(read := read + len(piece)))
                    if key < ceiling:
                        heapq.heappush(heap, (-key, read, piece, language, document))
                        held += len(piece)
                    while held > max_bytes and len(heap) > 1:
                        dropped = heapq.heappop(heap)
                        held, ceiling = held - len(dropped[2]), -dropped[0]
            if not read_all:
                corpus.end_pass()
                break
    if not heap:
        raise corpus.empty_error()
    passages = [
        Passage(piece.decode(), len(piece), (language or "").strip() or None, document)
        for _, _, piece, language, document in sorted(heap, reverse=True)
    ]
    return Sample(passages, read, read_all)


def _cut(chunks: Iterable[str], most: int) -> Iterator[bytes]:
    """Before a space or a line end if the second half has one, and else between characters."""
    data = b""
    for chunk in chunks:
        data, start = data + chunk.encode(), 0
        while len(data) - start > most:
            end = start + most
            gap = max(data.rfind(each, end - most // 2, end + 1) for each in (b" ", b"\n"))
            end = gap if gap > start else end
            while data[end] & 0xC0 == 0x80:
                end -= 1
            yield data[start:end]
            start = end
        data = data[start:]
    yield from [data] if data else []


@dataclass(frozen=True)
class Reader:
    """How one model is given a passage: after `opening`, in at most `positions` ids."""

    name: str
    tok: Tokenizer
    opening: list[int]
    positions: int | None

    def ids(self, passage: Passage) -> list[int]:
        return self.tok.encode(passage.text, add_special_tokens=False)

    def fits(self, passage: Passage) -> bool:
        # The last id is predicted, and never read.
        length = len(self.opening) + len(self.ids(passage)) - 1
        return self.positions is None or length <= self.positions

    def restores(self, passage: Passage) -> bool:
        """Whether the ids spell the text. Many tokenizers add or hide one opening space."""
        ids = self.ids(passage)
        spelled = self.tok.decode(ids).removeprefix(" ")
        return bool(ids) and passage.text in (spelled, f" {spelled}")


def opening_ids(name: str, tok: Tokenizer, stated: Sequence[object]) -> list[int]:
    """What a text's first token is predicted from. `stated` has the config's BOS and EOS."""
    if framed := ids_around_text(tok.spec)[0]:
        return framed
    for candidate in (tok.role_ids.get("bos"), tok.role_ids.get("eos"), *stated):
        if isinstance(candidate, int) and 0 <= candidate < tok.vocab_size:
            return [candidate]
    raise UnsupportedError(
        f"{name} has neither BOS nor EOS, so nothing predicts a text's first token. "
        "Set eos_token in its tokenizer_config.json."
    )


def for_all(passages: Iterable[Passage], readers: Sequence[Reader]) -> list[Passage]:
    """Cut shorter where they exceed any reader's positions, so that all get the same context."""
    fitting = []
    for passage in passages:
        if cramped := next((reader for reader in readers if not reader.fits(passage)), None):
            if passage.size <= LEAST_CONTEXT_BYTES:
                raise UnsupportedError(
                    f"{cramped.name} has too few positions for {passage.text!r}. "
                    "Give a model with a longer context."
                )
            fitting += for_all(passage.halves(), readers)
        else:
            fitting.append(passage)
    return fitting


def size_of(passages: Iterable[Passage]) -> int:
    return sum(passage.size for passage in passages)
