"""Documents: one at a time for users, and in columnar batches for the pipeline."""

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain, filterfalse
from operator import iadd, itemgetter
from typing import Any, Literal

from tokenloom import _kernel
from tokenloom.io.text import without_surrogates

# The label that stands for the corpus argument which a document came from, and not for a field.
BY_SOURCE = "source"
# Stands for a document's label until a step has found its language.
LANG_TO_BE_FOUND = "\0lang"
TEXTS_IN_MEMORY = "texts in memory"
BATCH_BYTES = 8 << 20
# Tiny documents cost memory by their number rather than by their size.
BATCH_DOCUMENTS = 20_000
# An image or a sound takes long to encode however small its file, so it counts as at least this.
_LEAST_MEDIA_BYTES = 64 << 10

Modality = Literal["image", "audio"]


@dataclass(frozen=True, slots=True)
class Document:
    """A text, all the `fields` of its record, and its place. A whole file has no `line`."""

    text: str
    fields: Mapping[str, Any]
    file: str
    line: int | None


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
        return Origins(*(_taken(column, indices) for column in vars(self).values()))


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
class Media:
    """An image or a sound: its `data`, or the `path` of a file that is read when it is needed."""

    kind: Modality
    # What messages call it.
    name: str
    size: int
    sha256: str
    data: bytes = field(default=b"", repr=False)
    path: str | None = None


@dataclass(frozen=True)
class Mixed:
    """A record's parts, in order. No text is empty, or next to another."""

    parts: tuple[str | Media, ...]

    @property
    def texts(self) -> list[str]:
        return [part for part in self.parts if isinstance(part, str)]

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @property
    def media(self) -> list[Media]:
        return [part for part in self.parts if isinstance(part, Media)]


@dataclass(frozen=True)
class Batch:
    """Consecutive documents, as columns. A column that was not asked for is empty.

    A document that is too long to hold has a batch to itself. Its text is then empty, and comes
    in `chunks`, which must be taken before the next batch is.
    """

    texts: list[str]
    origins: Origins
    labels: list[str] = field(default_factory=list)
    fields: list[Mapping[str, Any]] = field(default_factory=list)
    chats: list[Chat] = field(default_factory=list)
    mixed: list[Mixed] = field(default_factory=list)
    # For finding duplicates.
    signatures: list[bytes] = field(default_factory=list)
    chunks: Iterator[str] | None = None
    # For a sink that asks: its section's number, and how many documents that gave before it.
    position: tuple[int, int] = (0, 0)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        columns: dict[str, Any] = {
            name: _end_to_end(getattr(batch, name) for batch in batches) for name in _COLUMNS
        }
        return cls(origins=Origins.joined(batch.origins for batch in batches), **columns)

    @cached_property
    def sizes(self) -> list[int]:
        """Of the texts, in UTF-8."""
        sizes = list(map(_kernel.utf8_size, self.texts))
        # Only a surrogate needs the slower way, for its error.
        return sizes if -1 not in sizes else list(map(utf8_size, self.texts))

    def __len__(self) -> int:
        return len(self.texts)

    def without(self, rows: Collection[int]) -> "Batch":
        return self.select([*filterfalse(rows.__contains__, range(len(self)))]) if rows else self

    def select(self, rows: Sequence[int]) -> "Batch":
        columns: dict[str, Any] = {
            name: _taken(column, rows) if (column := getattr(self, name)) else []
            for name in _COLUMNS
        }
        return Batch(origins=self.origins.select(rows), **columns)

    def whole(self) -> "Batch":
        """With a long document's text in memory."""
        if self.chunks is None:
            return self
        return replace(self, texts=["".join(self.chunks)], chunks=None)

    def documents(self) -> Iterator[Document]:
        fields = self.fields or [{} for _ in self.texts]
        return map(Document, self.whole().texts, fields, self.origins.files, self.origins.lines)


_COLUMNS = ("texts", "labels", "fields", "chats", "mixed", "signatures")


def _taken(column: list[Any], rows: Sequence[int]) -> list[Any]:
    return list(itemgetter(*rows)(column)) if len(rows) > 1 else [column[row] for row in rows]


def _end_to_end(lists: Iterable[list[Any]]) -> list[Any]:
    return reduce(iadd, lists, [])


def judged_by_start(
    batch: Batch, chunks: Iterator[str], characters: int, judge: Callable[[Batch], Batch]
) -> Batch:
    """What `judge`, which changes no text, makes of a long document's first characters."""
    start, length = [], 0
    while length < characters and (chunk := next(chunks, None)) is not None:
        start.append(chunk)
        length += len(chunk)
    if judged := judge(replace(batch, texts=["".join(start)[:characters]], chunks=None)):
        return replace(judged, texts=[""], chunks=chain(start, chunks))
    # Its reader checks and hashes it as it goes.
    deque(chunks, maxlen=0)
    return judged


def utf8_size(text: str) -> int:
    """`len(text.encode())` without the copy, and with the same error for a surrogate."""
    size = _kernel.utf8_size(text)
    return size if size >= 0 else len(text.encode())


def gather(pieces: Iterable[Batch]) -> Generator[Batch]:
    """Join the small batches that readers give into full ones, of valid Unicode."""
    held: list[Batch] = []
    size = count = 0
    for piece in _with_mixed_apart(pieces):
        if piece.chunks is None:
            try:
                size += sum(piece.sizes)
            except UnicodeEncodeError:
                valid = [without_surrogates(t) if isinstance(t, str) else t for t in piece.texts]
                piece = replace(piece, texts=valid)
                size += sum(piece.sizes)
            for record in piece.mixed:
                size += sum(max(part.size, _LEAST_MEDIA_BYTES) for part in record.media)
            count += len(piece)
            held += [piece] if piece else []
            if size < BATCH_BYTES and count < BATCH_DOCUMENTS:
                continue
        if held:
            yield _emptied(held)
            size = count = 0
        if piece.chunks is not None:
            yield piece
    if held:
        yield _emptied(held)


def _with_mixed_apart(pieces: Iterable[Batch]) -> Iterator[Batch]:
    """A few short lines can name many large files, so a batch may end after any of them."""
    for piece in pieces:
        yield from (piece.select([row]) for row in range(len(piece))) if piece.mixed else [piece]


def _emptied(held: list[Batch]) -> Batch:
    batch = Batch.joined(held)
    # They are known already, and measuring text takes a pass over it.
    vars(batch)["sizes"] = _end_to_end(piece.sizes for piece in held)
    held.clear()
    return batch
