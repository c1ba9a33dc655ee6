"""`Corpus`: where documents come from, and how they are read."""

from __future__ import annotations

import copy
import logging
import os
import tempfile
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Literal

import msgspec

from tokenloom.corpus.batches import Batch, Documents, LongDocument, gather
from tokenloom.corpus.digests import Digests
from tokenloom.corpus.files import FilePass, Options
from tokenloom.corpus.skips import Skip, Skips
from tokenloom.corpus.sources import Source, find
from tokenloom.corpus.streams import BLOCK, stored_blocks
from tokenloom.errors import InputError

_Path = str | os.PathLike[str]
_log = logging.getLogger("tokenloom")


class Corpus:
    """Documents in files, folders and globs, or on standard input ("-"), in that order.

    A line of JSON Lines is a document, whose text is in `text_field`. A plain text file is one
    document, unless `split` or `split_on` cuts it. `encoding` applies to files that have no
    byte-order mark. A bad record is an error, or with `skip_bad` an entry in `skipped`.
    """

    def __init__(
        self,
        sources: _Path | Iterable[_Path],
        *,
        format: Literal["text", "jsonl"] | None = None,
        text_field: str | None = None,
        split: Literal["file", "line", "paragraph"] = "file",
        split_on: str | None = None,
        encoding: str | None = None,
        skip_bad: bool = False,
    ) -> None:
        self._options = Options(format, text_field, split, split_on, encoding, skip_bad)
        self._names = _names(sources)
        # Listed once, so that every pass reads the same files.
        self._sources = [source for name in self._names for source in find(name)]
        self._texts: Iterable[str] | None = None
        self._spent = False
        self._reported = 0
        self._digests: Digests | None = None
        self.skipped = Skips()

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> Corpus:
        """Documents that are in memory, or that an iterator makes."""
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise InputError(
                f"from_texts takes an iterable of texts, not one {type(texts).__name__}. "
                "Put a single text in a list."
            )
        corpus = cls([])
        corpus._texts = texts
        return corpus

    def __iter__(self) -> Iterator[str]:
        """Each document's text, whole."""
        for item in self.batches():
            yield from item.texts if isinstance(item, Batch) else ["".join(item.chunks)]

    def __repr__(self) -> str:
        return "Corpus.from_texts(...)" if self.in_memory else f"Corpus({self._names!r})"

    @property
    def in_memory(self) -> bool:
        return self._texts is not None

    @property
    def size(self) -> int | None:
        """The stored bytes that one pass reads, where that is known."""
        sizes = [source.size for source in self._sources if isinstance(source, Source)]
        return None if self.in_memory or None in sizes else sum(size or 0 for size in sizes)

    def batches(
        self, *, label: str | None = None, digest: bool = False
    ) -> Generator[Batch | LongDocument]:
        """One pass over the documents, in bounded memory.

        `label` is "source", for the path or glob that each came from, or a field of the records.
        With `digest`, the pass makes what `digests` returns.
        """
        if self.in_memory and label is not None:
            raise InputError(
                f"Texts in memory have no {label!r:.80} to tell them apart by. Write them to a "
                "file for each source, or to JSON Lines with a field that by= names."
            )
        if self._spent:
            raise InputError(
                "This corpus reads a pipe or an iterator, and has been read already. "
                "Save it to a file, or pass a list of texts."
            )
        self._spent = isinstance(self._texts, Iterator) or any(map(_is_pipe, self._sources))
        self.skipped = Skips()
        digests = Digests() if digest else None
        if self._texts is not None:
            yield from _batches_of(self._texts, digests)
        else:
            files = FilePass(self._options, self.skipped, label, digests)
            with closing(files.documents(self._sources)) as documents:
                yield from gather(documents, files.read)
        self._digests = digests or self._digests
        if len(self.skipped) > self._reported:
            self._reported = len(self.skipped)
            _log.warning("%s", self.skipped.summary())

    def digests(self) -> dict[str, Any]:
        """The hashes from the last complete pass that was asked for them, as JSON holds them."""
        if self._digests is None:
            raise InputError("This corpus has no hashes yet. Read it with digest=True first.")
        return self._digests.record()

    def empty_error(self) -> InputError:
        names = ", ".join("standard input" if name == "-" else name for name in self._names[:3])
        place = f" ({names}{', ...' * (len(self._names) > 3)})" if names else ""
        remedy = (
            "Everything else was skipped, as the warning says."
            if self.skipped
            else "Give it at least one document that is not empty."
        )
        return InputError(f"The corpus{place} holds no text. {remedy}")

    @contextmanager
    def apart_from(self, out: _Path) -> Iterator[Corpus]:
        """The corpus without `out`, so that one run's output is not the next one's input."""
        inside = os.path.join(os.path.realpath(out), "")
        view = copy.copy(self)
        if os.path.isdir(out) and os.listdir(out):
            for name in self._names:
                if name != "-" and os.path.join(os.path.realpath(name), "").startswith(inside):
                    raise InputError(
                        f"The corpus {name} lies in the output folder {out}. "
                        "Choose an output folder of its own."
                    )
            view._sources = [
                Skip(source.name, "in the output folder")
                if isinstance(source, Source) and os.path.realpath(source.path).startswith(inside)
                else source
                for source in self._sources
            ]
        try:
            yield view
        finally:
            self._follow(view)

    @contextmanager
    def replayable(self, scratch: _Path) -> Iterator[Corpus]:
        """A corpus that can be read many times. What can be read only once is kept in `scratch`."""
        view = copy.copy(self)
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            if self._texts is not None and not isinstance(self._texts, Collection):
                path = os.path.join(folder, "texts.jsonl")
                with open(path, "wb") as file:
                    file.writelines(msgspec.json.encode({"text": text}) + b"\n" for text in self)
                # Still texts, so that their hash is that of the same texts in a list.
                view._texts = Corpus(path)
            elif any(map(_is_pipe, self._sources)) and not self._spent:
                self._spent = True
                view._sources = [
                    _copied(source, os.path.join(folder, str(number)))
                    for number, source in enumerate(self._sources)
                ]
            try:
                yield view
            finally:
                self._follow(view)

    def _follow(self, view: Corpus) -> None:
        self.skipped, self._reported, self._digests = view.skipped, view._reported, view._digests
        self._spent |= view._spent


CorpusLike = Corpus | _Path | Iterable[_Path]


def as_corpus(corpus: CorpusLike) -> Corpus:
    return corpus if isinstance(corpus, Corpus) else Corpus(corpus)


def _names(sources: _Path | Iterable[_Path]) -> list[str]:
    try:
        many = [sources] if isinstance(sources, str | os.PathLike) else sources
        return [os.fsdecode(source) for source in many]
    except TypeError as error:
        raise InputError(
            "A corpus is a path or a glob, or a list of them. For texts, use Corpus.from_texts."
        ) from error


def _is_pipe(source: Source | Skip) -> bool:
    return isinstance(source, Source) and source.size is None


def _copied(source: Source | Skip, path: str) -> Source | Skip:
    if not isinstance(source, Source) or source.size is not None:
        return source
    with open(path, "wb") as file:
        file.writelines(stored_blocks(source))
        return replace(source, path=path, size=file.tell())


def _batches_of(texts: Iterable[str], digests: Digests | None) -> Iterator[Batch]:
    read = 0
    for batch in gather(map(Documents, _grouped(texts)), lambda: 0):
        assert isinstance(batch, Batch)
        if digests:
            digests.add_texts(batch.texts)
        read += batch.size
        yield replace(batch, read=read)


def _grouped(texts: Iterable[str]) -> Iterator[list[str]]:
    group: list[str] = []
    length = 0
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(
                f"Text {number} of the corpus is {type(text).__name__}, not str. "
                "Give from_texts one string for each document."
            )
        group.append(text)
        length += len(text) + 16
        if length >= BLOCK:
            yield group
            group, length = [], 0
    yield group
