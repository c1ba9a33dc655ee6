"""The shapes in which documents leave a corpus."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field

# The label that stands for the corpus argument which a document came from, and not for a field.
BY_SOURCE = "source"
BATCH_BYTES = 8 << 20
# Tiny documents cost memory by their number rather than by their size.
BATCH_DOCUMENTS = 100_000


@dataclass(frozen=True)
class Documents:
    """A few consecutive texts, with a label for each if labels were asked for."""

    texts: list[str]
    labels: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Batch:
    """Consecutive texts, with their `size` in UTF-8 and the bytes of input `read` so far."""

    texts: list[str]
    size: int
    read: int
    labels: list[str]


@dataclass(frozen=True)
class LongDocument:
    """One document in consecutive chunks, which must be taken before the next batch is."""

    chunks: Iterator[str]
    read: Callable[[], int]
    label: str | None = None


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def without_surrogates(text: str) -> str:
    """Join each pair of surrogates into its character, and turn lone ones into U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def gather(
    items: Iterable[Documents | LongDocument], read: Callable[[], int]
) -> Generator[Batch | LongDocument]:
    """Join short lists of documents into full batches, keeping their order."""
    texts: list[str] = []
    labels: list[str] = []
    size = 0
    for item in items:
        if isinstance(item, Documents):
            fresh = item.texts
            try:
                size += sum(map(utf8_size, fresh))
            except UnicodeEncodeError:
                fresh = list(map(without_surrogates, fresh))
                size += sum(map(utf8_size, fresh))
            texts += fresh
            labels += item.labels
            if size < BATCH_BYTES and len(texts) < BATCH_DOCUMENTS:
                continue
        if texts:
            yield Batch(texts, size, read(), labels)
            texts, labels, size = [], [], 0
        if isinstance(item, LongDocument):
            yield item
    if texts:
        yield Batch(texts, size, read(), labels)
