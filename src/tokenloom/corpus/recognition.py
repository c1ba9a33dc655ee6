"""Telling a file's format from the options, its name and its first bytes."""

import io
import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import chain

from tokenloom.corpus import compression, json_arrays, json_lines, streams, tables
from tokenloom.corpus.fields import has_text
from tokenloom.corpus.options import Options
from tokenloom.corpus.reading import MOST_RECORD_BYTES, SKIP_REMEDY, Reading
from tokenloom.corpus.skips import Skip, Skips
from tokenloom.corpus.sources import Source
from tokenloom.errors import InputError

USUAL_DELIMITERS = {"csv": ",", "tsv": "\t"}
_BY_SUFFIX = {
    **dict.fromkeys(("jsonl", "ndjson", "jsonlines"), "jsonl"),
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("arrow", "arrows", "feather", "ipc"), "arrow"),
    **{name: name for name in ("json", "csv", "tsv")},
}
# In a folder, these are as likely to be source files as data.
_TEXTUAL = ("json", "csv", "tsv")
_ZIP = b"PK\x03\x04"
_log = logging.getLogger("tokenloom")


def recognise(reading: Reading, stored: Iterable[bytes]) -> tuple[str | None, io.BufferedReader]:
    """The format, or None if the file is left out, and a stream that is at its start.

    The stream is decompressed and, unless the format is binary, in UTF-8.
    """
    source, options = reading.source, reading.options
    named = _BY_SUFFIX.get(_suffix(source))
    stream = compression.decompressed(source, stored)
    if _is_bystander(source, named, options):
        reading.skips.add(Skip(source.name, f"not named as a {options.format} file"))
        return None, stream
    if options.format in (None, "parquet", "arrow"):
        if kind := _columnar_kind(stream.peek(), source, options.format or named):
            return kind, stream
        if (expected := options.format or named) in ("parquet", "arrow"):
            reading.leave_out(
                f"not {expected.title()} data",
                "Download it again (a Git LFS pointer needs git lfs pull); name its format with "
                "format= (--format)",
                expected=source.in_folder and options.format is None,
            )
            return None, stream
    if stream.peek().startswith(_ZIP) and not source.in_folder and options.format != "text":
        remedy = "Unpack it, or save the sheet as CSV"
        reading.leave_out("a zip archive or an Office file, which is not read", remedy)
        return None, stream
    stream = streams.as_utf8(source, stream, options.encoding)
    # Zeros further into JSON Lines are a damaged record, not the sign of a binary file.
    records = named == "jsonl" or (named in _TEXTUAL and not source.in_folder)
    wanted = options.format in _TEXTUAL
    if b"\0" in stream.peek()[: 4 if records or wanted else None] and (
        options.format is None or source.in_folder or wanted
    ):
        _leave_out_binary(reading, expected=source.in_folder and not records and not wanted)
        return None, stream
    return (options.format, stream) if options.format else _textual_kind(reading, named, stream)


def _suffix(source: Source) -> str:
    """The suffix that tells a file's kind, looking past compression and numbered parts."""
    suffixes = [] if source.piped else os.path.basename(source.name).lower().split(".")[1:]
    while suffixes and (
        suffixes[-1].isdigit() or f".{suffixes[-1]}" in streams.COMPRESSED_SUFFIXES
    ):
        suffixes.pop()
    return suffixes[-1] if suffixes else ""


def _is_bystander(source: Source, named: str | None, options: Options) -> bool:
    """Such as the README in a folder of CSV files."""
    if not source.in_folder or options.format in (None, "text", "jsonl"):
        return False
    if not _suffix(source):
        return os.path.basename(source.name) in ("LICENSE", "README", "_SUCCESS")
    return named != options.format and (named, options.format) != ("jsonl", "json")


def _columnar_kind(head: bytes, source: Source, expected: str | None) -> str | None:
    # A text may start with these letters too, but holds no zeros.
    if head.startswith(b"PAR1") and (expected == "parquet" or b"\0" in head):
        return "parquet"
    if head.startswith(b"ARROW1\0\0"):
        return "arrow"
    if head.startswith(b"\xff\xff\xff\xff") and (
        expected == "arrow" or not (source.in_folder or _suffix(source))
    ):
        return "arrow"
    return None


def _leave_out_binary(reading: Reading, *, expected: bool) -> None:
    reason = "binary, or UTF-16 without a byte-order mark"
    if not expected and not reading.options.skip_bad:
        raise InputError(
            f"{reading.source.name} holds zero bytes, so it is {reason}. "
            f"{streams.ENCODING_REMEDY}; "
            f"pass format='text' (--format text) to read it as it is; or {SKIP_REMEDY}."
        )
    if expected and reading.options.mixed:
        reason = "holds no records, and is read only where a record names it"
    reading.skips.add(Skip(reading.source.name, reason))


def _textual_kind(
    reading: Reading, named: str | None, stream: io.BufferedReader
) -> tuple[str, io.BufferedReader]:
    source, options = reading.source, reading.options
    if named == "jsonl":
        return named, stream
    nameless = not _suffix(source) and not options.splits
    head = stream.peek()
    if (named == "json" or options.text_field or nameless) and head.lstrip().startswith(b"{"):
        lines, stream = _first_lines(stream)
        first = json_lines.object_in(lines[0]) if lines else None
        if sum(map(json_lines.is_record, lines)) > 1 or has_text(first, options):
            return "jsonl", stream
    if source.in_folder:
        asked_for = options.chat or options.mixed or (options.describes_table and named != "json")
        return (named if named and asked_for else "text"), stream
    if named:
        return named, stream
    if options.describes_table:
        return "csv", stream
    if nameless and json_arrays.starts_with_records(head, reading):
        return "json", stream
    if nameless and tables.has_header(b"".join(head.splitlines(True)[:1]), reading, ","):
        if options.text_field or options.chat:
            return "csv", stream
        _log.warning(
            "%s starts like a table, and is read as plain text. Say which it is with "
            "format='csv' or 'text' (--format).",
            source.name,
        )
    return "text", stream


def _first_lines(stream: io.BufferedReader) -> tuple[list[bytes], io.BufferedReader]:
    """Up to three that are not blank and could be records, and the stream back at its start."""
    seen: list[bytes] = []
    lines: list[bytes] = []
    blank = 0
    while len(lines) < 3 and blank < streams.BLOCK:
        seen.append(line := stream.readline(MOST_RECORD_BYTES + 1))
        if not 0 < len(line) <= MOST_RECORD_BYTES:
            break
        if line.isspace():
            blank += len(line)
        else:
            lines.append(line)
    return lines, streams.as_stream(chain(seen, streams.blocks_of(stream)))


def warn_of_data_read_as_text(sources: Iterable[Source | Skip], options: Options) -> None:
    """Once for each folder whose CSV, TSV or JSON files look like data and not like source."""
    folders: dict[str, list[Source]] = defaultdict(list)
    for source in sources:
        if isinstance(source, Source) and source.in_folder and options.format is None:
            folders[source.argument].append(source)
    for folder, files in folders.items():
        suspects = [file for file in files if _BY_SUFFIX.get(_suffix(file)) in _TEXTUAL]
        mostly = 2 * sum(file.size or 0 for file in suspects) > sum(f.size or 0 for f in files)
        for file in sorted(suspects, key=lambda file: -(file.size or 0))[:8]:
            if _is_data_read_as_text(Reading(file, options, Skips()), mostly):
                kind = _BY_SUFFIX[_suffix(file)]
                _log.warning(
                    f"{file.name} is read as plain text, as source files in a folder are. To read "
                    f"the records of such files, pass format='{kind}' (--format {kind}) or the "
                    f"glob '{folder.rstrip('/')}/**/*.{kind}*'. To keep it so, pass format='text'."
                )
                break


def _is_data_read_as_text(reading: Reading, mostly: bool) -> bool:
    # What cannot be read is reported when its turn comes.
    with suppress(InputError), closing(streams.stored_blocks(reading.source)) as stored:
        kind, stream = recognise(reading, stored)
        usual = USUAL_DELIMITERS.get(_suffix(reading.source))
        return kind == "text" and (
            mostly
            or (usual is not None and tables.has_header(stream.peek(), reading, usual))
            or json_arrays.starts_with_records(stream.peek(), reading)
        )
    return False
