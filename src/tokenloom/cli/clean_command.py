"""The clean command."""

import time
from typing import Annotated

import msgspec

from tokenloom.cli import options
from tokenloom.cli.corpus_options import CorpusOptions
from tokenloom.cli.options import given, option
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.terminal import print_json, print_rows
from tokenloom.io import shown


def clean(
    out: options.Out,
    *,
    source: CorpusOptions,
    layout: Annotated[str | None, option(takes="jsonl|parquet", help="Default: jsonl.")] = None,
    compression: Annotated[
        str | None, option(takes="gzip|zstd", help="Default: none for jsonl, zstd for parquet.")
    ] = None,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Write the cleaned documents of a corpus, with all their fields.

    If it is cut short, the same command resumes it.
    """
    from tokenloom.pipeline import cleaning

    start = time.perf_counter()
    with progress_bars() as progress:
        done = cleaning.clean(
            source.open(),
            out,
            **given(layout=layout, compression=compression),
            scheduler=scheduler,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    seconds = time.perf_counter() - start
    if as_json:
        print_json(
            {"documents": done.documents, "bytes": done.text_bytes}
            | msgspec.to_builtins(done.cleaning)
            | {"skipped_records": done.skipped_records, "skipped_files": done.skipped_files}
            | {"seconds": seconds, "folder": shown(out), "files": [f.name for f in done.files]}
        )
        return
    counts = (line.partition(": ") for line in done.cleaning.summary().splitlines())
    print_rows(
        {"Documents": f"{done.documents:,}", "Bytes": f"{done.text_bytes:,}"}
        | {label: text for label, _, text in counts}
        | {"Time": f"{seconds:,.1f} s", "Files": f"{len(done.files):,}", "Folder": shown(out)}
    )
