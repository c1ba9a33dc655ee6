"""One pass over a corpus's files: what each file is, and the documents in it."""

import codecs
import io
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from tokenloom.corpus import json_lines, plain_text, streams
from tokenloom.corpus.batches import BY_SOURCE, Documents, LongDocument
from tokenloom.corpus.digests import Digests, FileDigest
from tokenloom.corpus.skips import Skip, Skips
from tokenloom.corpus.sources import Source
from tokenloom.errors import InputError, UnsupportedError

# A plain text file that is longer is streamed.
WHOLE_FILE_BYTES = 4 << 20

_JSON_LINES_SUFFIXES = {"jsonl", "ndjson", "jsonlines"}
# Read as text, these would teach a tokenizer their quoting, so the user has to ask for that.
_TABLE_SUFFIXES = {"csv", "tsv", "json", "parquet", "arrow"}
_SKIP_REMEDY = "pass skip_bad=True (--skip-bad) to leave it out"


@dataclass(frozen=True)
class Options:
    format: str | None = None
    text_field: str | None = None
    split: str = "file"
    split_on: str | None = None
    encoding: str | None = None
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.format not in (None, "text", "jsonl"):
            raise InputError(f"Unknown format {self.format!r}. Choose 'text' or 'jsonl'.")
        if self.split not in ("file", "line", "paragraph"):
            raise InputError(
                f"Unknown split {self.split!r}. Choose 'file', 'line' or 'paragraph', "
                "or give the text between documents with split_on= (--split-on)."
            )
        if self.split_on is not None and (not self.split_on or self.split != "file"):
            raise InputError("split_on= (--split-on) takes some text, and stands in for split.")
        if self.encoding is not None:
            try:
                codecs.getincrementaldecoder(self.encoding)
                "a".encode(self.encoding)
            except (LookupError, ValueError) as error:
                raise InputError(
                    f"Unknown encoding {self.encoding!r}. Use a name such as cp1252 or utf-16-le."
                ) from error

    @property
    def splits(self) -> bool:
        return self.split != "file" or self.split_on is not None


class FilePass:
    def __init__(
        self, options: Options, skips: Skips, label: str | None, digests: Digests | None
    ) -> None:
        self._options = options
        self._skips = skips
        self._by_source = label == BY_SOURCE
        self._label_field = None if self._by_source else label
        self._digests = digests
        self._read = 0

    def read(self) -> int:
        """How many stored bytes have been read so far."""
        return self._read

    def documents(self, sources: Iterable[Source | Skip]) -> Generator[Documents | LongDocument]:
        for source in sources:
            if isinstance(source, Skip):
                self._skips.add(source)
                continue
            start = self._read
            with closing(streams.stored_blocks(source)) as stored:
                for item in self._digested(source, self._counted(stored)):
                    yield _labelled(item, source.argument) if self._by_source else item
            self._read = max(self._read, start + (source.size or 0))

    def _digested(
        self, source: Source, stored: Iterable[bytes]
    ) -> Iterator[Documents | LongDocument]:
        if self._digests is None:
            yield from self._documents_in(source, stored)
            return
        digest, left_out = FileDigest(), self._skips.files
        yield from self._documents_in(source, digest.passing(stored))
        # Every reader goes on to the end of its file, unless it leaves the file out.
        if self._skips.files == left_out:
            self._digests.add_file(source.name, digest)

    def _counted(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self._read += len(block)
            yield block

    def _documents_in(
        self, source: Source, stored: Iterable[bytes]
    ) -> Iterator[Documents | LongDocument]:
        options = self._options
        stream = streams.open_utf8(source, stored, options.encoding)
        vouched_for = options.format is not None and not source.in_folder
        declared = _suffix(source) in _JSON_LINES_SUFFIXES
        # Zeros further into JSON Lines are a damaged record, not the sign of a binary file.
        if b"\0" in stream.peek()[: 4 if declared else None] and not vouched_for:
            self._leave_out_binary(source, expected=source.in_folder and not declared)
            return
        kind = options.format
        if kind is None:
            kind, stream = _recognise(source, stream, options)
        reject = partial(self._reject, source)
        if kind == "jsonl":
            yield from json_lines.read_records(
                stream, options.text_field, self._label_field, reject
            )
        elif self._label_field is not None:
            self._leave_out_unlabelled(source)
        elif options.split_on is not None:
            yield from map(Documents, plain_text.read_between(stream, options.split_on, reject))
        elif options.split == "line":
            yield from map(Documents, plain_text.read_lines(stream, reject))
        elif options.split == "paragraph":
            yield from map(Documents, plain_text.read_paragraphs(stream, reject))
        else:
            yield from self._whole_file(source, stream)

    def _whole_file(
        self, source: Source, stream: io.BufferedReader
    ) -> Iterator[Documents | LongDocument]:
        head = stream.read(WHOLE_FILE_BYTES)
        try:
            if not stream.peek():
                yield Documents(["".join(streams.decode_blocks(source, [head]))])
                return
            if self._options.skip_bad and source.size is not None:
                self._check_decodable(source)
        except streams.UndecodableError as error:
            if not self._options.skip_bad:
                raise InputError(f"{str(error).removesuffix('.')}, or {_SKIP_REMEDY}.") from error
            self._skips.add(Skip(source.name, error.reason))
            return
        blocks = chain(streams.blocks_of(io.BytesIO(head)), streams.blocks_of(stream))
        yield LongDocument(streams.decode_blocks(source, blocks), self.read)

    def _check_decodable(self, source: Source) -> None:
        """Read ahead, because a document cannot be skipped once its start has been handed on."""
        with closing(streams.stored_blocks(source)) as stored:
            stream = streams.open_utf8(source, stored, self._options.encoding)
            for _ in streams.decode_blocks(source, streams.blocks_of(stream)):
                pass

    def _leave_out_binary(self, source: Source, *, expected: bool) -> None:
        reason = "binary, or UTF-16 without a byte-order mark"
        if not expected and not self._options.skip_bad:
            raise InputError(
                f"{source.name} holds zero bytes, so it is {reason}. {streams.ENCODING_REMEDY}; "
                f"pass format='text' (--format text) to read it as it is; or {_SKIP_REMEDY}."
            )
        self._skips.add(Skip(source.name, reason))

    def _leave_out_unlabelled(self, source: Source) -> None:
        reason = f"plain text, which has no field {self._label_field!r}"
        if not self._options.skip_bad:
            raise InputError(
                f"{source.name} is {reason}. Convert it to JSON Lines with that field; mix with "
                f"by='source' (--by source); or {_SKIP_REMEDY}."
            )
        self._skips.add(Skip(source.name, reason))

    def _reject(self, source: Source, line: int, data: bytes, reason: str, remedy: str) -> None:
        if not self._options.skip_bad:
            raise InputError(f"{source.name}, line {line}: {reason}. {remedy}, or {_SKIP_REMEDY}.")
        record = data.rstrip(b"\r\n").decode("utf-8", "backslashreplace")
        self._skips.add(Skip(source.name, reason, line, record))


def _labelled(item: Documents | LongDocument, label: str) -> Documents | LongDocument:
    if isinstance(item, LongDocument):
        return replace(item, label=label)
    return Documents(item.texts, [label] * len(item.texts))


def _suffix(source: Source) -> str:
    """The suffix that tells a file's kind, looking past compression and numbered parts."""
    suffixes = [] if source.piped else os.path.basename(source.name).lower().split(".")[1:]
    while suffixes and (
        suffixes[-1].isdigit() or f".{suffixes[-1]}" in streams.COMPRESSED_SUFFIXES
    ):
        suffixes.pop()
    return suffixes[-1] if suffixes else ""


def _recognise(
    source: Source, stream: io.BufferedReader, options: Options
) -> tuple[str, io.BufferedReader]:
    """The file's format, and a stream that is still at its start."""
    suffix = _suffix(source)
    if suffix in _JSON_LINES_SUFFIXES:
        return "jsonl", stream
    in_doubt = suffix == "json" or options.text_field or (not suffix and not options.splits)
    if in_doubt and stream.peek().lstrip().startswith(b"{"):
        seen: list[bytes] = []
        lines: list[bytes] = []
        while len(lines) < 3 and (line := stream.readline()):
            seen.append(line)
            lines += [] if line.isspace() else [line]
        stream = streams.as_stream(chain(seen, streams.blocks_of(stream)))
        if sum(map(json_lines.is_record, lines)) > 1 or json_lines.has_text(
            lines[0], options.text_field
        ):
            return "jsonl", stream
    if suffix in _TABLE_SUFFIXES and not source.in_folder:
        raise UnsupportedError(
            f"{source.name} is neither plain text nor JSON Lines. Convert it to JSON Lines, or "
            "pass format='text' (--format text) to take the file's own characters as the text."
        )
    return "text", stream
