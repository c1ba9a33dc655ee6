"""The commands that read a corpus: run, train, build and count."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from tokenloom.cli import options, training_options, training_report
from tokenloom.cli.corpus_options import MixedCorpusOptions, tell_cleaning
from tokenloom.cli.options import BuildOptions, TokenizerOptions, given, option
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.report_command import loading_flags
from tokenloom.cli.saving import staged_output, tokenizer_facts
from tokenloom.cli.terminal import print_json, print_line, print_rows, printable
from tokenloom.cli.training_options import TrainingOptions
from tokenloom.cli.training_report import MergeLog
from tokenloom.errors import InputError
from tokenloom.io import Location, shown
from tokenloom.io.records import REPORT_JSON, REPORT_PAGE, TOKENIZER_FOLDER, TOKENS_FOLDER
from tokenloom.pipeline.log import hits_by_set

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from tokenloom.datasets import Dataset
    from tokenloom.datasets.manifest import Share
    from tokenloom.tokenizer import Tokenizer
    from tokenloom.training.sizes import SizeResult

# Each fact's label and format in a summary. The others are for --json alone.
_ROWS = {
    "documents": ("Documents", "{:,}"),
    "bytes": ("Bytes", "{:,}"),
    "tokens": ("Tokens", "{:,}"),
    "bytes_per_token": ("Bytes per token", "{:.2f}"),
    "held_out_bytes_per_token": ("Held-out bytes per token", "{:.2f}"),
    "validation_documents": ("Validation documents", "{:,}"),
    "validation_tokens": ("Validation tokens", "{:,}"),
    "added_documents": ("Added documents", "{:,}"),
    "added_tokens": ("Added tokens", "{:,}"),
    "dropped": ("Dropped", "{}"),
    "contaminated": ("Contaminated", "{}"),
    "redacted": ("Redacted", "{}"),
    "removed_lines": ("Lines removed", "{:,}"),
    "vocab_size": ("Vocabulary", "{:,}"),
    "seconds": ("Time", "{:,.1f} s"),
    "megabytes_per_second": ("Speed", "{:,.1f} MB/s"),
    "tokenizer": ("Tokenizer", "{}"),
    "dataset": ("Dataset", "{}"),
    "report": ("Report", "{}"),
    "report_note": ("Report's text", "{}"),
}
_MIX_NOTE = (
    "The mix shapes only the tokenizer. The shards hold every document once, whatever its weight, "
    "unless you give --mix."
)


def run(
    out: options.Out,
    *,
    vocab_size: training_options.VocabSize = None,
    tokenizer: options.OptionalTokenizerSource = None,
    revision: options.Revision = None,
    train_options: TrainingOptions,
    source: MixedCorpusOptions,
    building: BuildOptions,
    chats: options.ChatTokenOptions,
    no_report: Annotated[bool, option("--no-report", help="Leave out the report.")] = False,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Turn a corpus into a tokenizer, token shards and a report.

    Learns a vocabulary, or takes the one given with -t, and encodes every document.
    Leaves FOLDER/tokenizer, FOLDER/tokens and FOLDER/report.html. If it is cut short, the same
    command resumes it.
    """
    from tokenloom import job

    start = time.perf_counter()
    corpus, chosen = source.open(), train_options.keywords(source)
    merges = MergeLog()
    if tokenizer is not None:
        for_ranks = chosen.pop("pattern", None), chosen.pop("special_tokens", None)
        tok = TokenizerOptions(tokenizer, revision, *for_ranks).load()
        chosen["tokenizer"] = job.Given(tok, tokenizer, loading_flags(revision, *for_ranks))
    elif revision is not None:
        raise InputError("--revision picks a version of a hub id. Name that id with -t.")
    with progress_bars() as progress:
        result = job.run(
            corpus,
            out,
            **chosen,
            **given(vocab_size=vocab_size),
            **building.keywords(),
            **chats.keywords(),
            report=not no_report,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
            trace=merges.add if train_options.trace else None,
        )
    facts = _dataset_facts(result.dataset, os.path.join(shown(out), TOKENS_FOLDER), start)
    facts |= tokenizer_facts(result.tokenizer, os.path.join(shown(out), TOKENIZER_FOLDER))
    if not no_report:
        facts["report"] = os.path.join(shown(out), REPORT_PAGE)
        facts |= _report_facts(out)
    if tokenizer is None:
        if "mix" in result.tokenizer.provenance["trained"] and "mix" not in facts:
            facts["mix_note"] = _MIX_NOTE
        _summarise_training(
            facts, result.tokenizer, merges if train_options.trace else None, as_json
        )
    else:
        _summarise(facts, as_json)


def train(
    out: options.Out,
    *,
    vocab_sizes: training_options.VocabSizes = None,
    train_options: TrainingOptions,
    held_out: training_options.HeldOut = None,
    width: training_options.Width = None,
    word_counts: training_options.WordCounts = False,
    source: MixedCorpusOptions,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Learn a tokenizer from a corpus, or from word counts.

    Several sizes are learned from one pass, compared on unseen text, and saved as FOLDER/SIZE.
    """

    from tokenloom import training

    start = time.perf_counter()
    sizes = training_options.sizes_in(vocab_sizes or [])
    measure = given(held_out=source.open_alike(held_out), width=width)
    if measure and not sizes:
        raise InputError("--held-out and --width compare sizes. List those with --vocab-size.")
    comparing = bool(measure) or len(sizes) > 1
    merges = MergeLog()
    chosen = train_options.keywords(source) | given(
        trace=merges.add if train_options.trace else None
    )
    opened = None if word_counts else source.open()
    staged = staged_output(out, opened, overwrite=overwrite, subfolders=sizes if comparing else ())
    with staged as (folder, corpus), progress_bars() as progress:
        material = corpus or source.word_counts()
        chosen |= {"scheduler": scheduler, "threads": threads, "progress": progress}
        facts: dict[str, Any]
        if comparing:
            results = training.compare_sizes(material, sizes, **measure, **chosen)
            facts = {"sizes": [_save_size(result, folder, out) for result in results]}
            tok = results[-1].tokenizer
        else:
            tok = training.train(material, **given(vocab_size=max(sizes, default=None)), **chosen)
            tok.save(folder)
            facts = tokenizer_facts(tok, out)
    if corpus and corpus.steps:
        facts |= msgspec.to_builtins(corpus.cleaned)
    facts["seconds"] = time.perf_counter() - start
    _summarise_training(facts, tok, merges if train_options.trace else None, as_json)


def build(
    out: options.Out,
    *,
    loader: TokenizerOptions,
    source: MixedCorpusOptions,
    building: BuildOptions,
    chats: options.ChatOptions,
    append: Annotated[
        bool, option("--append", help="Add to the dataset in FOLDER, with its own options.")
    ] = False,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Encode a corpus into token shards.

    If it is cut short, the same command resumes it.
    """
    from tokenloom import datasets

    start = time.perf_counter()
    corpus, tok = source.open(), loader.load()
    before = None
    if append:
        from tokenloom.datasets.appending import dataset_at

        before = dataset_at(out, overwrite)
    with progress_bars() as progress:
        dataset = datasets.build(
            corpus,
            tok,
            out,
            **building.keywords(),
            **chats.keywords(),
            append=append,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    facts = _dataset_facts(dataset, shown(out), start)
    _summarise(facts if before is None else facts | _append_facts(before, dataset, facts), as_json)


def count(
    *,
    loader: TokenizerOptions,
    source: MixedCorpusOptions,
    chats: options.ChatOptions,
    no_add_special_tokens: options.NoAddSpecialTokens = False,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Count the tokens in a corpus, or on standard input."""
    from tokenloom.datasets import counting

    corpus, tok = source.open(), loader.load()
    with progress_bars() as progress:
        totals = counting.count(
            corpus,
            tok,
            add_special_tokens=not no_add_special_tokens,
            **chats.keywords(),
            scheduler=scheduler,
            threads=threads,
            progress=progress,
        )
    tell_cleaning(corpus)
    if as_json:
        print_json(_size_facts(totals.documents, totals.text_bytes, totals.tokens))
    else:
        print_line(totals.tokens)


def _size_facts(documents: int, text_bytes: int, tokens: int) -> dict[str, Any]:
    return {
        "documents": documents,
        "bytes": text_bytes,
        "tokens": tokens,
        "bytes_per_token": text_bytes / tokens if tokens else None,
    }


def _dataset_facts(dataset: Dataset, folder: str, start: float) -> dict[str, Any]:
    seconds = time.perf_counter() - start
    counts, held_out = dataset.manifest.counts, dataset.manifest.validation
    facts = _size_facts(dataset.manifest.counts.documents, dataset.text_bytes, dataset.tokens)
    if held_out:
        facts["validation_documents"] = held_out.counts.documents
        facts["validation_tokens"] = held_out.counts.tokens
    return {
        **facts,
        **given(mix=_mix_facts(dataset, dataset.manifest.mix or ()) or None),
        **dataset.manifest.cleaning,
        "seconds": seconds,
        "megabytes_per_second": dataset.text_bytes / seconds / 1e6,
        "skipped_records": counts.skipped_records,
        "skipped_files": counts.skipped_files,
        "fingerprint": dataset.fingerprint,
        "dataset_id": dataset.id,
        "dataset": folder,
    }


def _append_facts(before: Dataset, after: Dataset, facts: dict[str, Any]) -> dict[str, Any]:
    """Cleaning, the mix and speed are those of this run, and not of the whole dataset."""
    speed = (after.text_bytes - before.text_bytes) / facts["seconds"] / 1e6
    own: dict[str, Any] = {name: {} for name in after.manifest.cleaning}
    own |= {"added_documents": 0, "added_tokens": 0, "mix": [], "megabytes_per_second": speed}
    for change in (after.manifest.history or ())[len(before.manifest.history or ()) :]:
        own |= change.cleaning | {"mix": _mix_facts(after, change.mix)}
        own |= {"added_documents": change.documents, "added_tokens": change.tokens}
    return own


def _mix_facts(dataset: Dataset, mix: Iterable[Share]) -> list[dict[str, Any]]:
    names = dataset.manifest.source_names
    return [
        msgspec.structs.asdict(share)
        | {"of": names[share.of] if isinstance(share.of, int) else share.of}
        for share in mix
    ]


def _report_facts(out: str) -> dict[str, Any]:
    report = msgspec.json.decode((Location(out) / REPORT_JSON).read())
    (tok,) = report["tokenizers"]
    whole = tok["overall"]
    return {
        "measured_on": tok.get("measured_on"),
        "held_out_bytes_per_token": whole["bytes_per_token"] if whole.get("held_out") else None,
        "report_note": " ".join(report.get("basis", ())).partition(". ")[0].rstrip(".") or None,
    }


def _save_size(result: SizeResult, staged: Path, out: str) -> dict[str, Any]:
    name = str(result.vocab_size)
    result.tokenizer.save(staged / name)
    return tokenizer_facts(result.tokenizer, os.path.join(shown(out), name)) | {
        "bytes_per_token": result.bytes_per_token,
        "embedding_parameters": result.embedding_parameters,
    }


def _rows(facts: dict[str, Any]) -> dict[str, str]:
    facts = facts | {"contaminated": hits_by_set(facts.get("contaminated", {})) or None}
    rows = [(*row, facts[name]) for name, row in _ROWS.items() if name in facts]
    mixed = "{share:.1%}, {tokens:,} tokens, {epochs:.2f} epochs"
    return {
        label: training_report.tally(value) if isinstance(value, dict) else form.format(value)
        for label, form, value in rows
        if value not in (None, {})
    } | {f"Mix: {printable(share['of'])}": mixed.format(**share) for share in facts.get("mix", ())}


def _summarise(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        print_rows(_rows(facts))


def _summarise_training(
    facts: dict[str, Any], tok: Tokenizer, merges: MergeLog | None, as_json: bool
) -> None:
    if as_json:
        print_json(facts | given(trained=tok.provenance["trained"], merges=merges))
        return
    if merges is not None:
        training_report.print_merges(merges, tok)
    if "sizes" in facts:
        training_report.print_sizes(facts["sizes"])
    print_rows(_rows(facts) | training_report.loss_rows(tok))
    training_report.print_shares(tok)
    if "mix_note" in facts:
        print_line(facts["mix_note"])
