"""What the reader of any format is told about its file, and where it reports bad records."""

import io
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any, NoReturn

from tokenloom.errors import InputError
from tokenloom.io.temporary import temporary_file
from tokenloom.io.text import decode_utf8, without_surrogates
from tokenloom.pipeline.documents import Origins
from tokenloom.pipeline.log import Skip, Skips
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.streams import (
    BLOCK,
    ENCODING_REMEDY,
    encoding_remedy,
    opened,
    undecodable,
)
from tokenloom.pipeline.sources import Source

# Stops a line or a quote that never ends before it takes all the memory there is.
MOST_RECORD_BYTES = 512 << 20
SKIP_REMEDY = "pass skip_bad=True (--skip-bad) to leave it out"


class LeftOutError(Exception):
    """Ends the reading of a file that has been listed as skipped. The corpus goes on."""


@dataclass(frozen=True)
class Span:
    """Part of a file. A file's spans cover each of its stored bytes once.

    In a format that is text, a span holds the lines that start in it.
    """

    start: int
    end: int
    # What its reader must know, and could learn only from another part of the file.
    context: Any = None
    # Its rows, counted from 0, in a format that has no lines.
    rows: range | None = None
    # The name of the format that cut it. `spans_of` fills this in.
    format: str = ""


@dataclass
class Reading:
    source: Source
    options: Options
    skips: Skips
    # The field that labels each document.
    label: str | None = None
    # Whether `Batch.fields` is wanted.
    with_fields: bool = False
    # Whether texts may be given as valid UTF-8 bytes, where that is quicker than a str.
    utf8: bool = False
    # The part to read, if not the whole file.
    span: Span | None = None
    # How many lines of the file lie before the span. Only an error asks.
    lines_before: Callable[[], int] = lambda: 0
    unit: str = "line"
    # How many lines or rows have been read.
    lines: int = 0
    # The format that `format=` or the file's suffix names.
    expected: str | None = None
    # Whether the whole file has been listed as skipped.
    is_left_out: bool = False
    # The content: decompressed and, unless the format is binary, in UTF-8 with no byte-order mark.
    stream: io.BufferedReader = field(init=False)

    @property
    def head(self) -> bytes:
        """The first block of `stream`, which stays unread."""
        return self.stream.peek()

    def of(self, member: Source) -> "Reading":
        """The same way of reading, for a member of this archive."""
        return Reading(member, self.options, self.skips, self.label, self.with_fields, self.utf8)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The file itself, or a copy of its content where it is a pipe, a member or compressed."""
        if self.source.can_reopen:
            with opened(self.source) as file:
                if self.span or self.head.startswith(file.read(4)):
                    yield file
                    return
        with temporary_file() as copy:
            shutil.copyfileobj(self.stream, copy)
            yield copy

    def error(self, line: int, reason: str, remedy: str) -> InputError:
        place = f"{self.source.name}, {self.unit} {line + self.lines_before()}"
        return InputError(f"{place}: {reason}. {remedy}.")

    def reject(self, line: int, data: bytes, reason: str, remedy: str) -> None:
        """Raise for a bad record, or put it aside."""
        if not self.options.skip_bad:
            remedy = encoding_remedy(data) if remedy == ENCODING_REMEDY else remedy
            raise self.error(line, reason, f"{remedy}, or {SKIP_REMEDY}")
        self.pass_over(line, data, reason)

    def pass_over(self, line: int, data: bytes, reason: str) -> None:
        """List a record that is no document."""
        record = decode_utf8(data.rstrip(b"\r\n"), "backslashreplace")
        self.skips.add(Skip(self.source.name, reason, line, record))

    def leave_out(self, reason: str, remedy: str, *, expected: bool = False) -> NoReturn:
        """For a file that cannot be read at all. That is an error, unless it is `expected`."""
        if not expected and not self.options.skip_bad:
            raise InputError(f"{self.source.name}: {reason}. {remedy}, or {SKIP_REMEDY}.")
        self.skips.add(Skip(self.source.name, reason))
        self.is_left_out = True
        raise LeftOutError

    def check_size(self, line: int, size: int) -> None:
        if size > MOST_RECORD_BYTES:
            raise self.error(
                line,
                f"one record is longer than {MOST_RECORD_BYTES >> 20} MiB",
                "Look there for a missing line end, quote or marker. A longer document can be a "
                "plain text file of its own",
            )

    def line_blocks(self) -> Iterator[bytes]:
        """Blocks of whole lines. The caller adds each block's lines to `lines`."""
        while block := self.stream.read(BLOCK):
            if block.endswith(b"\n"):
                yield block
                continue
            begun = len(block) - block.rfind(b"\n") - 1
            end = self.stream.readline(MOST_RECORD_BYTES + 1)
            if (size := begun + len(end) - end.endswith(b"\n")) > MOST_RECORD_BYTES:
                self.check_size(self.lines + block.count(b"\n") + 1, size)
            yield block + end

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        """Those that are not blank, without their ends. One that is not UTF-8 is a bad record."""
        for block in self.line_blocks():
            for data in io.BytesIO(block):
                self.lines += 1
                try:
                    if data.strip():
                        yield self.lines, decode_utf8(data, "surrogatepass").rstrip("\r\n")
                except UnicodeDecodeError as error:
                    self.reject(self.lines, data, undecodable(error), ENCODING_REMEDY)

    def origins(self, lines: Iterable[int | None]) -> Origins:
        return Origins.bare(*self._names, lines)

    @cached_property
    def _names(self) -> tuple[str, str]:
        return without_surrogates(self.source.name), without_surrogates(self.source.argument)
