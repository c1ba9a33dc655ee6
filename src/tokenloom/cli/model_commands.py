"""The commands that take a model: check, resize, evaluate and search."""

import dataclasses
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import takewhile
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
from tokenloom.cli.terminal import print_json, print_line, print_rows, print_table, printable, tell
from tokenloom.errors import InputError
from tokenloom.models import evaluating, resizing, searching
from tokenloom.models.check.results import Check, some
from tokenloom.models.new_rows import OTHER_LANGUAGES
from tokenloom.models.text_encoder import Encoder
from tokenloom.pipeline import Corpus
from tokenloom.registry.loading import load
from tokenloom.tokenizer.formats.locating import MODEL_CONFIG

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
    verdict = "Passed" if found else "Failed"
    if found and any(finding.check == "new_rows" for finding in found.warnings):
        verdict = "The files fit, but the model needs training"
    return [*lines, f"{verdict}: {counts}."]


Device = Annotated[
    str | None, option(takes="NAME", help="Such as cpu or cuda:1. Default: a GPU if there is one.")
]


def resize(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's folder, or a hub id.")],
    tokenizer: options.TokenizerSource,
    out: options.Out,
    *,
    fit: Annotated[
        list[str] | None,
        option(takes="CORPUS", help="Train the new rows on this text. Repeat for more."),
    ] = None,
    fit_minutes: Annotated[
        float | None, option(takes="N", help="The most time for --fit. Default: 10.")
    ] = None,
    text_field: Annotated[
        str | None, option(takes="NAME", help="Of --fit's records. Default: text, or else content.")
    ] = None,
    device: Device = None,
    model_revision: options.ModelRevision = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a model again for another tokenizer.

    Old rows are copied, and a new row starts as a mean of its old pieces' rows. --fit trains it.
    """
    if text_field is not None and not fit:
        raise InputError("--text-field applies only with --fit. Give a corpus to fit on.")
    with progress_bars() as progress:
        done = resizing.resize(
            model,
            load(tokenizer),
            out,
            fit=Corpus(fit, text_field=text_field) if fit else None,
            fit_minutes=fit_minutes,
            device=device,
            model_revision=model_revision,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json(asdict(done) | {"model": out})
    else:
        print_rows(_resized_rows(done) | {"Model": out})
    if done.untrained_rows:
        remedy = (
            "Fit them on text that has their tokens" if fit else "If it is causal, add --fit CORPUS"
        )
        tell(
            f"The model needs training: it has {counted(done.untrained_rows, 'untrained row')}. "
            f"{OTHER_LANGUAGES} {remedy}, or train it yourself."
        )
    elif done.fit:
        tell("Other languages of the same script are affected too: see `tokenloom evaluate`.")


def _resized_rows(done: resizing.Resized) -> dict[str, str]:
    rows = {
        "Rows": f"{done.rows_before:,} -> {done.rows_after:,} ({done.new_rows:,} new)",
        "Tensors": ", ".join(done.tensors),
    }
    if done.left_out:
        rows["Not copied"] = ", ".join(done.left_out)
    if fit := done.fit:
        rows["Fitted on"] = f"{counted(fit.trained_tokens, 'token')}, in {fit.seconds:,.0f} s"
        rows["Held out"] = counted(fit.held_out_bytes, "byte")
        rows["Bits per byte"] = (
            f"{fit.original:.3f} originally, {fit.before:.3f} before fitting, {fit.after:.3f} after"
        )
    return rows


@dataclasses.dataclass(frozen=True)
class _ModelsAndCorpus(CorpusOptions):
    corpus: Annotated[
        list[str] | None,
        Argument(
            metavar="MODEL... CORPUS",
            help="Models' folders or hub ids, and then files, folders, globs, URLs or '-'.",
            show_default=False,
        ),
    ] = None


def evaluate(
    *,
    max_bytes: Annotated[
        int | None, option(takes="N", help="How much text to sample. Default: 200000.")
    ] = None,
    context_bytes: Annotated[
        int | None, option(takes="N", help="The longest passage. Default: 2048.")
    ] = None,
    device: Device = None,
    dtype: Annotated[
        str | None,
        option(takes="float32|bfloat16|float16", help="Default: float32, or on a GPU the model's."),
    ] = None,
    model_revision: ModelRevision = None,
    source: _ModelsAndCorpus,
    as_json: AsJson = False,
) -> None:
    """Measure the bits per byte of causal language models, on the same text."""
    if len(names := source.corpus or []) < 2:
        raise InputError("Name one or more models and then a corpus, or '-' for standard input.")
    models = (names[0], *takewhile(_may_be_model, names[1:-1]))
    if os.path.isfile(os.path.join(names[-1], MODEL_CONFIG)):
        raise InputError(f"{names[-1]} is a model. Name a corpus after the models.")
    corpus = source.open(corpus=names[len(models) :])
    limits = given(max_bytes=max_bytes, context_bytes=context_bytes, model_revision=model_revision)
    with progress_bars() as progress:
        results = evaluating.evaluate(
            models, corpus, device=device, dtype=dtype, progress=progress, **limits
        )
    first = results[0]
    if as_json:
        print_json({"models": [result.to_dict() for result in results]})
    else:
        lines: list[tuple[str, Sequence[evaluating.Score]]] = [("All", results)]
        lines += [(name, [one.languages[name] for one in results]) for name in first.languages]
        print_table(
            ["Bits per byte", "Bytes", *map(printable, models)],
            (
                [name, f"{scores[0].bytes:,}", *(f"{one.bits_per_byte:.4f}" for one in scores)]
                for name, scores in lines
            ),
        )
    if first.bytes + first.bytes_left_out < first.bytes_read:
        part = "corpus's" if first.read_all else "first"
        tell(f"This is a sample of the {part} {first.bytes_read:,} bytes. --max-bytes takes more.")
    tell_cleaning(corpus)


def _may_be_model(name: str) -> bool:
    """A model's folder, or what can only be a hub id."""
    if os.path.exists(name):
        return os.path.isfile(os.path.join(name, MODEL_CONFIG))
    return bool(re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name))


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
