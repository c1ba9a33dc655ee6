"""`clean`: from a corpus to files of the documents that its steps leave, with all their fields."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import msgspec

from tokenloom import __version__
from tokenloom.errors import InputError
from tokenloom.io import Location, Output
from tokenloom.io.records import (
    CLEANED_FORMAT,
    CLEANED_PREFIX,
    CLEANED_RECORD,
    LOG_FILES,
    MANIFEST_FILE,
)
from tokenloom.io.work_folder import WorkFolder, key_of, work_folder
from tokenloom.pipeline import cleaned_parts
from tokenloom.pipeline.checkpoints import Checkpoints, once, task_name
from tokenloom.pipeline.cleaned_parts import COMPRESSIONS, Part, PartWriter, as_json
from tokenloom.pipeline.corpus import Corpus, CorpusLike, as_corpus
from tokenloom.pipeline.executor import Executor, Progress, open_executor
from tokenloom.pipeline.log import CleaningCounts, contents_record
from tokenloom.pipeline.readers.recognition import named_format
from tokenloom.pipeline.running import run_sink
from tokenloom.pipeline.steps.redact import Redact

# A file ends once its records have this size before compression.
FILE_BYTES = 256 << 20
# With all that a reader of the folder would take for documents.
_CLAIMS = (CLEANED_RECORD, MANIFEST_FILE, f"{CLEANED_PREFIX}*", "*.jsonl", "*.jsonl.*", "*.parquet")
_log = logging.getLogger("tokenloom")


class CleanedFile(msgspec.Struct, frozen=True):
    name: str
    size: int
    sha256: str
    documents: int


class Cleaned(msgspec.Struct, frozen=True, kw_only=True):
    """What `clean` wrote, as the file `_cleaned.json` beside it records it."""

    format: str = CLEANED_FORMAT
    version: int = 1
    created_by: str = f"tokenloom {__version__}"
    documents: int
    text_bytes: int
    cleaning: CleaningCounts
    skipped_records: int
    skipped_files: int
    options: dict[str, Any]
    inputs: dict[str, Any]
    files: list[CleanedFile]
    logs: list[str]


def clean(
    corpus: CorpusLike,
    out: str | os.PathLike[str],
    *,
    layout: str = "jsonl",
    compression: str | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Cleaned:
    """Write the documents that the corpus keeps, with all their fields, to the folder or URL `out`.

    `layout` is "jsonl" or "parquet", and `compression` "gzip" or "zstd". Without one, JSON Lines
    is plain and Parquet has zstd. The same call resumes a run that was cut short.
    """
    if layout not in ("jsonl", "parquet"):
        raise InputError(f"layout (--layout) is {layout!r:.80}. Give jsonl or parquet.")
    if compression not in [*COMPRESSIONS]:
        raise InputError(f"compression (--compression) is {compression!r:.80}. Give gzip or zstd.")
    source = as_corpus(corpus).apart_from(out).snapshot()
    compression = compression or ("zstd" if layout == "parquet" else None)
    options = source.recorded_options() | {"layout": layout, "compression": compression}
    output = Output(out, overwrite=overwrite, claims=_CLAIMS)
    with (
        open_executor(threads, scheduler) as executor,
        work_folder(output, options | {"job": "clean"}, source.resume_key) as work,
    ):
        if not work.published:
            _write(source, options, work, executor, progress)
            work.publish()
    return msgspec.json.decode((output.folder / CLEANED_RECORD).read(), type=Cleaned)


def _write(
    corpus: Corpus,
    options: dict[str, Any],
    work: WorkFolder,
    executor: Executor,
    progress: Progress | None,
) -> None:
    if executor.cluster:
        executor.cluster.require_shared(work.folder)
    # A part is named by its checksum, so none need wait for the disk.
    folder, target = Location(work.parts.address, synced=False), work.output
    is_parquet, public = options["layout"] == "parquet", corpus.public_names()
    writer = PartWriter(
        folder,
        is_parquet,
        options["compression"],
        corpus.options,
        corpus.step(Redact),
        public,
        dict(_source_schemas(corpus)) if is_parquet or corpus.chat else {},
    )
    job, are_intact = key_of(options, corpus.steps_key), partial(cleaned_parts.are_intact, folder)
    kept = Checkpoints(folder, job, list[Part], are_intact) if corpus.resume_key else None
    try:
        parts = run_sink(
            corpus, writer, executor, stage="cleaning", progress=progress, checkpoints=kept
        )
    except InputError:
        # A file that is being rewritten looks malformed.
        corpus.listing.require_unchanged()
        raise
    corpus.listing.require_unchanged()
    if not parts:
        folder.remove_tree()
        raise corpus.empty_error()
    plans, files = list(_plans(parts, is_parquet, writer.compression)), []
    with closing(executor.map(partial(_assembled, folder, target), plans)) as written:
        for file in written:
            files.append(file)
            if progress and len(plans) > 1:
                progress("writing", len(files), len(plans))
    for log in (corpus.skipped, corpus.dropped):
        log.keep_in(target, public)
    logs = [name for name in LOG_FILES if (target / name).exists()]
    if is_parquet:
        # Or pyarrow would take them for part of the table.
        for name in logs:
            (target / name).move_to(target / f"_{name}")
    record = Cleaned(
        documents=sum(part.documents for part in parts),
        text_bytes=sum(part.text_bytes for part in parts),
        cleaning=corpus.cleaned,
        skipped_records=corpus.skipped.records,
        skipped_files=corpus.skipped.files,
        options=options,
        inputs=contents_record(corpus.inputs),
        files=files,
        logs=["_" * is_parquet + name for name in logs],
    )
    (target / CLEANED_RECORD).write(msgspec.json.format(as_json(record)) + b"\n")


def _source_schemas(corpus: Corpus) -> Iterator[tuple[str, Any]]:
    """Python's values do not tell an int32 from an int64, or a map from a list."""
    last = None
    for file in corpus.listing.files():
        kind = corpus.options.format or getattr(named_format(file), "name", None)
        if kind not in ("parquet", "arrow") or file.piped:
            continue
        import pyarrow as pa
        import pyarrow.parquet as pq

        # The pass says what is wrong with a file.
        with suppress(pa.ArrowException, OSError), Location(file.path).open() as stored:
            is_stream = stored.read(4) == b"\xff" * 4
            stored.seek(0)
            arrow = pa.ipc.open_stream if is_stream else pa.ipc.open_file
            schema = pq.read_schema(stored) if kind == "parquet" else arrow(stored).schema
            # Shards share one, in memory and on the way to a worker.
            last = last if schema == last else schema.remove_metadata()
            yield file.name, last


@dataclass(frozen=True)
class _Plan:
    name: str
    parts: list[Part]
    # For Parquet.
    schema: bytes
    compression: str | None


def _plans(parts: list[Part], is_parquet: bool, compression: str | None) -> Iterator[_Plan]:
    suffix = ".parquet" if is_parquet else ".jsonl" + COMPRESSIONS[compression][0]
    groups: list[list[Part]] = []
    size = 0
    for part in parts:
        if not groups or size >= FILE_BYTES or part.path != groups[-1][0].path:
            groups.append([])
            size = 0
        groups[-1].append(part)
        size += part.size
    schema = _schema_of(parts) if is_parquet else b""
    digits = max(5, len(str(len(groups))))
    for number, group in enumerate(groups):
        name = f"{CLEANED_PREFIX}{number:0{digits}}{suffix}"
        yield _Plan(name, group, schema, compression)


def _schema_of(parts: list[Part]) -> bytes:
    import pyarrow as pa

    from tokenloom.pipeline.arrow_records import joined

    # A reader of the folder takes its first file's columns for those of all.
    if len(names := dict.fromkeys(".".join(part.path) for part in parts)) > 1:
        first, second, *_ = names
        raise InputError(
            f"Some records have their text in {first!r:.80} and others in {second!r:.80}, but a "
            "table has one column for it. Clean those sources apart, or write JSON Lines, without "
            "layout= (--layout)."
        )
    types: dict[str, Any] = {}
    for stored in dict.fromkeys(part.schema for part in parts):
        for column in pa.ipc.read_schema(pa.py_buffer(stored)):
            types[column.name] = joined(types.get(column.name, pa.null()), column.type)
        cleaned_parts.require_few_columns(len(types))
    if mixed := [f"{name!r:.40}" for name, kind in types.items() if "arrow.json" in str(kind)]:
        _log.warning(
            "Stored with Parquet's JSON type, wholly or in part: %s.", ", ".join(mixed[:8])
        )
    return bytes(pa.schema(types).serialize())


def _assembled(folder: Location, target: Location, plan: _Plan) -> CleanedFile:
    file = target / plan.name

    def write() -> CleanedFile:
        blocks = cleaned_parts.contents(folder, plan.parts)
        with file.writing() as stream:
            if plan.schema:
                _write_parquet(stream, blocks, plan)
            else:
                stream.writelines(blocks)
        with file.open(seekable=False) as stream, file.explained():
            digest = hashlib.sha256()
            while block := stream.read(1 << 22):
                digest.update(block)
        documents = sum(part.documents for part in plan.parts)
        return CleanedFile(plan.name, file.size(), digest.hexdigest(), documents)

    def still_holds(done: CleanedFile) -> bool:
        return file.exists() and file.size() == done.size

    return once(folder, task_name("file", plan), CleanedFile, write, still_holds)


def _write_parquet(stream: IO[bytes], blocks: Iterator[bytes], plan: _Plan) -> None:
    """A row group for each part."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from tokenloom.pipeline.arrow_records import converted

    schema = pa.ipc.read_schema(pa.py_buffer(plan.schema))
    with pq.ParquetWriter(stream, schema, compression=plan.compression) as writer:
        for rows in (rows for block in blocks for rows in pa.ipc.open_stream(block)):
            try:
                whole = converted(rows.to_struct_array(), pa.struct(schema), as_json)
            except pa.ArrowException as error:
                raise InputError(
                    "A field has values that no one type of Parquet holds, such as huge whole "
                    "numbers among fractions. Write JSON Lines, without layout= (--layout)."
                ) from error
            writer.write_batch(pa.RecordBatch.from_struct_array(whole))
