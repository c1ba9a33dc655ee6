"""The commands that take a model: check, resize and search."""

import dataclasses
import logging
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Exit, Option

from tokenloom import checking
from tokenloom.arguments import whole_number
from tokenloom.audit.figures import counted
from tokenloom.cli import options
from tokenloom.cli.chunk_command import Language, Overlap, placed_chunks
from tokenloom.cli.corpus_options import CorpusOptions, tell_cleaning
from tokenloom.cli.options import (
    AsJson,
    ModelRevision,
    OptionalTokenizerSource,
    Threads,
    given,
    load_if_named,
    option,
)
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.terminal import print_json, print_line, print_rows, printable, tell
from tokenloom.errors import InputError
from tokenloom.models import resizing, searching
from tokenloom.models.check.results import Check, some
from tokenloom.models.text_encoder import Encoder
from tokenloom.registry.loading import load

# One vector says less about a longer passage.
_CHUNK_TOKENS = 256
_SHOWN_CHARACTERS = 300
_SHOWN_TOKENS = 20


def check(
    *,
    tokenizer: options.TokenizerSource,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="A model's folder or hub id.")
    ] = None,
    dataset: Annotated[
        str | None, Option("--dataset", metavar="DATASET", help="A folder or URL that build wrote.")
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="llama.cpp|tiktoken|sentencepiece", help="An engine to ship it to."),
    ] = None,
    no_weights: Annotated[
        bool, Option("--no-weights", help="Do not read the embedding for under-trained tokens.")
    ] = False,
    revision: options.Revision = None,
    model_revision: options.ModelRevision = None,
    as_json: options.AsJson = False,
) -> None:
    """Check that a tokenizer fits a model, a dataset or an engine. Only errors exit 1."""
    # What loading warns of is among the findings.
    for handler in logging.getLogger("tokenloom").handlers:
        handler.setLevel(logging.ERROR)
    found = checking.check(
        tokenizer,
        model=model,
        dataset=dataset,
        **given(target=target),
        weights=not no_weights,
        revision=revision,
        model_revision=model_revision,
    )
    if as_json:
        print_json(found.to_dict())
    else:
        print_line("\n".join(map(printable, _lines(found))))
    if not found:
        raise Exit(1)


def _lines(found: Check) -> list[str]:
    lines = []
    for finding in found.findings:
        lines += [f"{finding.severity} [{finding.check}] {finding.message}", f"  {finding.remedy}"]
    if rare := found.under_trained:
        shown = some([f"{token.text!r:.40}" for token in rare], _SHOWN_TOKENS)
        lines += [
            f"note [under_trained] The model hardly saw {counted(len(rare), 'token')}: {shown}.",
            "  It may answer oddly to text that holds one. --json lists all, for prune --drop.",
        ]
    by_reason: dict[str, list[str]] = {}
    for skipped in found.unchecked:
        by_reason.setdefault(skipped.reason, []).append(skipped.check)
    lines += [f"not checked [{', '.join(names)}] {reason}" for reason, names in by_reason.items()]
    if found.passed:
        lines.append(f"ok [{', '.join(found.passed)}]")
    counts = f"{counted(len(found.errors), 'error')}, {counted(len(found.warnings), 'warning')}"
    return [*lines, f"{'Passed' if found else 'Failed'}: {counts}."]


def resize(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's folder, or a hub id.")],
    tokenizer: options.TokenizerSource,
    out: options.Out,
    *,
    model_revision: options.ModelRevision = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a model again for its extended or pruned tokenizer.

    Old rows are copied, and a new row is the mean of its old pieces' rows.
    """
    done = resizing.resize(
        model, load(tokenizer), out, model_revision=model_revision, overwrite=overwrite
    )
    if as_json:
        print_json(asdict(done) | {"model": out})
        return
    rows = {
        "Rows": f"{done.rows_before:,} -> {done.rows_after:,} ({done.new_rows:,} new)",
        "Tensors": ", ".join(done.tensors),
    }
    if done.left_out:
        rows["Not copied"] = ", ".join(done.left_out)
    print_rows(rows | {"Model": out})


def search(
    *,
    query: Annotated[str, Argument(metavar="QUERY", help="What to look for.")],
    model: Annotated[
        str, option("--model", takes="SOURCE", help="An ONNX encoder's folder or hub id.")
    ],
    top: Annotated[int, Option("-k", "--top", min=1, metavar="N", help="Chunks to show.")] = 5,
    max_tokens: Annotated[
        int | None, option(takes="N", help="In a chunk. Default: 256, or the model's limit.")
    ] = None,
    overlap: Overlap = 0,
    language: Language = None,
    tokenizer: OptionalTokenizerSource = None,
    model_revision: ModelRevision = None,
    file: Annotated[
        str | None, option(takes="NAME", help="The model's graph. Default: onnx/model.onnx.")
    ] = None,
    pooling: Annotated[
        str | None, option(takes="NAME", help="Such as mean or cls. Default: the model's own.")
    ] = None,
    query_prefix: Annotated[
        str | None, option(takes="TEXT", help="Such as 'query: '. Default: the model's own.")
    ] = None,
    chunk_prefix: Annotated[
        str | None, option(takes="TEXT", help="Such as 'passage: '. Default: the model's own.")
    ] = None,
    threads: Threads = None,
    source: CorpusOptions,
    as_json: AsJson = False,
) -> None:
    """Find the chunks of a corpus that are nearest in meaning to a query."""
    if not query.strip():
        raise InputError("The query is empty. Say what to look for.")
    corpus = source.open()
    tok = load_if_named(tokenizer)
    encoder = Encoder(
        model, tokenizer=tok, revision=model_revision, file=file, pooling=pooling, threads=threads
    )
    tok, prefixes = encoder.tokenizer, searching.prefixes(encoder, query_prefix, chunk_prefix)
    room = encoder.max_tokens - tok.count(prefixes[1], add_special_tokens=False)
    size = min(room, _CHUNK_TOKENS) if max_tokens is None else max_tokens
    size = whole_number("max_tokens", size, 1, room)
    with progress_bars() as progress:
        chunks = placed_chunks(corpus, tok, language, max_tokens=size, overlap=overlap)
        passages = ((place, text) for place, text in chunks if text.strip())
        hits = searching.nearest(encoder, query, passages, top, prefixes, progress)
    stats = encoder.stats
    if as_json:
        results = [{"score": score} | place | {"text": text} for score, place, text in hits]
        costs = dataclasses.asdict(stats) | {"padding_share": stats.padding_share}
        print_json({"results": results, "stats": costs})
    else:
        for hit in hits:
            _print_hit(*hit)
        print_line(
            f"Searched {stats.texts - 1:,} chunks: tokenizer {stats.tokenizer_seconds:.3f} s, "
            f"encoder {stats.encoder_seconds:.3f} s, padding {stats.padding_share:.1%}"
        )
    if stats.truncated:
        tell(
            f"{stats.truncated:,} chunks lost their ends to the model's limit. Lower --max-tokens."
        )
    tell_cleaning(corpus)


def _print_hit(score: float, place: dict[str, Any], text: str) -> None:
    where = f"line {place['line']}" if "line" in place else f"document {place['document']}"
    span = f"characters {place['start']} to {place['end']}"
    shown = " ".join(text.split())
    if len(shown) > _SHOWN_CHARACTERS:
        shown = f"{shown[:_SHOWN_CHARACTERS]}…"
    print_line(f"{score:.3f}  {printable(place['source'])}, {where}, {span}")
    print_line(f"       {printable(shown)}\n")
