"""The shapes in which documents leave a corpus."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass

BATCH_BYTES = 8 << 20
# Tiny documents cost memory by their number rather than by their size.
BATCH_DOCUMENTS = 100_000


@dataclass(frozen=True)
class Batch:
    """Consecutive texts, with their `size` in UTF-8 and the bytes of input `read` so far."""

    texts: list[str]
    size: int
    read: int


@dataclass(frozen=True)
class LongDocument:
    """One document in consecutive chunks, which must be taken before the next batch is."""

    chunks: Iterator[str]
    read: Callable[[], int]


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def without_surrogates(text: str) -> str:
    """Join each pair of surrogates into its character, and turn lone ones into U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def gather(
    items: Iterable[list[str] | LongDocument], read: Callable[[], int]
) -> Generator[Batch | LongDocument]:
    """Join short lists of documents into full batches, keeping their order."""
    texts: list[str] = []
    size = 0
    for item in items:
        if isinstance(item, list):
            try:
                size += sum(map(utf8_size, item))
            except UnicodeEncodeError:
                item = list(map(without_surrogates, item))
                size += sum(map(utf8_size, item))
            texts += item
            if size < BATCH_BYTES and len(texts) < BATCH_DOCUMENTS:
                continue
        if texts:
            yield Batch(texts, size, read())
            texts, size = [], 0
        if isinstance(item, LongDocument):
            yield item
    if texts:
        yield Batch(texts, size, read())
