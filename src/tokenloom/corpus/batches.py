"""The shapes in which documents leave a corpus."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tokenloom import _kernel

# The label that stands for the corpus argument which a document came from, and not for a field.
BY_SOURCE = "source"
TEXTS_IN_MEMORY = "texts in memory"
BATCH_BYTES = 8 << 20
# Tiny documents cost memory by their number rather than by their size.
BATCH_DOCUMENTS = 100_000


@dataclass(frozen=True)
class Origins:
    """Where documents came from: columns of equal length, with a row for each document."""

    ids: list[str | None] = field(default_factory=list)
    langs: list[str | None] = field(default_factory=list)
    domains: list[str | None] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    # The corpus arguments that led to the files.
    sources: list[str] = field(default_factory=list)
    # The line or row, from 1. None for a whole file.
    lines: list[int | None] = field(default_factory=list)

    @classmethod
    def bare(cls, file: str, source: str, lines: Iterable[int | None]) -> "Origins":
        """Of documents that have a place and no fields."""
        places = list(lines)
        count = len(places)
        return cls(
            [None] * count, [None] * count, [None] * count, [file] * count, [source] * count, places
        )

    @classmethod
    def joined(cls, parts: Iterable["Origins"]) -> "Origins":
        whole = cls()
        for part in parts:
            for name, column in vars(whole).items():
                column += getattr(part, name)
        return whole

    def __len__(self) -> int:
        return len(self.lines)

    def select(self, indices: Sequence[int]) -> "Origins":
        return Origins(*([column[i] for i in indices] for column in vars(self).values()))


@dataclass(frozen=True)
class Chat:
    messages: list[dict[str, Any]]
    tools: list[Any] | None = None

    @property
    def text(self) -> str:
        """The messages' contents, joined by newlines."""
        contents: list[Any] = []
        for message in self.messages:
            content = message.get("content")
            parts = content if isinstance(content, list) else [content]
            contents += [part.get("text") if isinstance(part, dict) else part for part in parts]
        return "\n".join(content for content in contents if isinstance(content, str))


@dataclass(frozen=True)
class Documents:
    """A few consecutive texts, with whichever other columns were asked for."""

    texts: list[str]
    labels: list[str] = field(default_factory=list)
    origins: Origins | None = None
    chats: list[Chat] = field(default_factory=list)


@dataclass(frozen=True)
class Batch:
    """Consecutive texts, with their `size` in UTF-8 and the bytes of input `read` so far.

    `labels`, `origins` and `chats` have a row for each text, if they were asked for.
    """

    texts: list[str]
    size: int
    read: int
    labels: list[str]
    origins: Origins | None = None
    chats: list[Chat] = field(default_factory=list)

    def select(self, indices: Sequence[int]) -> Self:
        """Those documents alone, in that order."""
        texts = [self.texts[i] for i in indices]
        return replace(
            self,
            texts=texts,
            size=sum(map(utf8_size, texts)),
            labels=[self.labels[i] for i in indices] if self.labels else [],
            origins=None if self.origins is None else self.origins.select(indices),
            chats=[self.chats[i] for i in indices] if self.chats else [],
        )


@dataclass(frozen=True)
class LongDocument:
    """One document in consecutive chunks, which must be taken before the next batch is."""

    chunks: Iterator[str]
    read: Callable[[], int]
    label: str | None = None
    origins: Origins | None = None


def utf8_size(text: str) -> int:
    """`len(text.encode())` without the copy, and with the same error for a surrogate."""
    size = _kernel.utf8_size(text)
    return size if size >= 0 else len(text.encode())


def without_surrogates(text: str) -> str:
    """Join each pair of surrogates into its character, and turn lone ones into U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def gather(
    items: Iterable[Documents | LongDocument], read: Callable[[], int]
) -> Generator[Batch | LongDocument]:
    """Join short lists of documents into full batches, keeping their order."""
    held: list[Documents] = []
    size = count = 0
    for item in items:
        if isinstance(item, Documents):
            try:
                size += sum(map(utf8_size, item.texts))
            except UnicodeEncodeError:
                item = replace(item, texts=list(map(without_surrogates, item.texts)))
                size += sum(map(utf8_size, item.texts))
            count += len(item.texts)
            held += [item] if item.texts else []
            if size < BATCH_BYTES and count < BATCH_DOCUMENTS:
                continue
        if held:
            yield _emptied_into_batch(held, size, read())
            size = count = 0
        if isinstance(item, LongDocument):
            yield item
    if held:
        yield _emptied_into_batch(held, size, read())


def _emptied_into_batch(held: list[Documents], size: int, read: int) -> Batch:
    origins = [each.origins for each in held if each.origins is not None]
    batch = Batch(
        [text for each in held for text in each.texts],
        size,
        read,
        [label for each in held for label in each.labels],
        Origins.joined(origins) if origins else None,
        [chat for each in held for chat in each.chats],
    )
    held.clear()
    return batch
