"""Sections of a corpus, which can be read apart on any machine that sees its files."""

import hashlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from tokenloom.errors import InputError
from tokenloom.io import shown
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import (
    BY_SOURCE,
    LANG_TO_BE_FOUND,
    TEXTS_IN_MEMORY,
    Batch,
    Origins,
    gather,
)
from tokenloom.pipeline.log import Input, Skips
from tokenloom.pipeline.readers.files import FileDigest, read_file
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.reading import Reading, Span
from tokenloom.pipeline.readers.spans import lines_before, read_span, spans_of
from tokenloom.pipeline.readers.streams import BLOCK
from tokenloom.pipeline.sources import Source

SECTION_BYTES = 32 << 20
_MOST_FILES = 2000


@dataclass(frozen=True)
class Section:
    """A run of whole files, the `span` of one file, or `texts` in memory."""

    files: tuple[Source, ...] = ()
    span: Span | None = None
    texts: Iterable[str] | None = None
    # How many lines of its file lie before the span. Unless that is known, its own count from 1.
    lines_before: int | None = None
    # Among the sections of a pass.
    number: int = 0

    @property
    def size(self) -> int:
        """Its stored bytes, or 0 where they are not known."""
        if self.span:
            return self.span.end - self.span.start
        return sum(file.size or 0 for file in self.files)

    @property
    def continues(self) -> bool:
        """Whether it starts inside a file."""
        return self.span is not None and self.span.start > 0

    def uncounted_lines(self) -> int:
        """What its line numbers lack. This reads the file up to here, so only an error asks."""
        if self.span is None or self.lines_before is not None:
            return 0
        return lines_before(self.files[0], self.span)


@dataclass(frozen=True)
class Request:
    """How to read sections, and which of the optional columns to fill."""

    options: Options
    # The options that apply to no file, and so must apply to a pipe.
    left_to_pipes: tuple[str, ...] = ()
    label: str | None = None
    fields: bool = False
    # Whether texts may be given as UTF-8 bytes.
    utf8: bool = False
    hashes: bool = False

    def reading(self, source: Source, skips: Skips) -> Reading:
        label = None if self.label in (BY_SOURCE, LANG_TO_BE_FOUND) else self.label
        return Reading(source, self.options, skips, label, self.fields, self.utf8)


def plan_sections(files: Iterable[Source], request: Request, *, cut: bool) -> Iterator[Section]:
    """Of about `SECTION_BYTES` each. Where they end depends only on the files and the options."""
    run: list[Source] = []
    size = 0
    for file in files:
        is_large = file.size is None or file.size > SECTION_BYTES
        if run and (is_large or size + (file.size or 0) > SECTION_BYTES or len(run) >= _MOST_FILES):
            yield Section(tuple(run))
            run, size = [], 0
        if is_large:
            spans = spans_of(request.reading(file, Skips()), SECTION_BYTES) if cut else []
            yield from [Section((file,), span) for span in spans] or [Section((file,))]
        else:
            run.append(file)
            size += file.size or 0
    if run:
        yield Section(tuple(run))


class SectionReader:
    """Gives a section's batches. Once they are all taken, `inputs` and `lines` are complete."""

    def __init__(self, section: Section, request: Request, skips: Skips) -> None:
        self._section, self._request, self._skips = section, request, skips
        self.inputs: list[Input] = []
        # The number of its last line.
        self.lines = 0
        self._ended_bytes = 0
        self._digest = FileDigest(hashes=False)

    @property
    def bytes_read(self) -> int:
        return self._ended_bytes + self._digest.size

    def __iter__(self) -> Generator[Batch]:
        texts = self._section.texts
        with closing(self._files() if texts is None else self._texts(texts)) as batches:
            for batch in batches:
                if self._request.label == BY_SOURCE:
                    batch = replace(batch, labels=batch.origins.sources)
                elif self._request.label == LANG_TO_BE_FOUND:
                    batch = replace(batch, labels=[LANG_TO_BE_FOUND] * len(batch))
                yield batch

    def _files(self) -> Generator[Batch]:
        with closing(self._pieces()) as pieces:
            yield from gather(pieces)

    def _pieces(self) -> Generator[Batch]:
        section, request, span = self._section, self._request, self._section.span
        for file in section.files:
            self._digest = digest = FileDigest(hashes=request.hashes)
            reading = request.reading(file, self._skips)
            reading.lines, reading.lines_before = section.lines_before or 0, section.uncounted_lines
            if span:
                yield from read_span(reading, span, digest)
            else:
                yield from read_file(reading, digest, request.left_to_pipes)
            if request.hashes and not reading.is_left_out:
                name = without_surrogates(file.name if file.piped else shown(file.path))
                start = span.start if span else 0
                self.inputs.append(Input(name, start, digest.size, digest.hexdigest()))
            self.lines = reading.lines
            self._digest = FileDigest(hashes=False)
            self._ended_bytes += digest.size if span else max(digest.size, file.size or 0)

    def _texts(self, texts: Iterable[str]) -> Generator[Batch]:
        digest = hashlib.sha256()
        for batch in gather(self._numbered(texts)):
            for data in map(str.encode, batch.texts) if self._request.hashes else ():
                digest.update(len(data).to_bytes(8, "little") + data)
            self._ended_bytes += sum(batch.sizes)
            yield batch
        if self._request.hashes:
            self.inputs.append(Input(TEXTS_IN_MEMORY, 0, self._ended_bytes, digest.hexdigest()))

    def _numbered(self, texts: Iterable[str]) -> Iterator[Batch]:
        for group in _grouped(texts):
            numbers = range(self.lines + 1, self.lines + len(group) + 1)
            self.lines += len(group)
            batch = Batch(group, Origins.bare(TEXTS_IN_MEMORY, TEXTS_IN_MEMORY, numbers))
            yield replace(batch, fields=[{} for _ in group]) if self._request.fields else batch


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
