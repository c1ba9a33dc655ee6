"""The commands that make one tokenizer from another: convert, extend, prune and rename."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Argument, Option

from tokenloom.cli import options
from tokenloom.cli.corpus_options import MixedCorpusOptions, tell_cleaning
from tokenloom.cli.options import TokenizerOptions, given
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.saving import staged_output, tokenizer_facts
from tokenloom.cli.terminal import print_json, print_rows
from tokenloom.cli.training_options import LearnPrivate, MinDocuments, Superwords
from tokenloom.cli.training_report import withheld_rows
from tokenloom.errors import InputError
from tokenloom.io import shown
from tokenloom.pipeline import Corpus, Progress
from tokenloom.tokenizer import Tokenizer, converting
from tokenloom.training import editing


def convert(
    out: Annotated[str, Option("-o", "--out", metavar="FILE", help="Where to write.")],
    *,
    loader: TokenizerOptions,
    to: Annotated[
        str | None,
        Option(
            metavar="FORMAT",
            help="tokenizer.json, tiktoken, sentencepiece or gguf. Default: by the name of FILE.",
        ),
    ] = None,
    samples: Annotated[
        list[str] | None,
        Option(metavar="CORPUS", help="Your own texts, to compare ids on too. Repeat for more."),
    ] = None,
    model: Annotated[
        str | None,
        Option("--model", metavar="FOLDER", help="Put this model's weights in a GGUF file too."),
    ] = None,
    converter: Annotated[
        str | None, Option(metavar="FILE", help="For --model: llama.cpp's convert_hf_to_gguf.py.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a tokenizer in another format, if that keeps its ids."""
    texts = Corpus(samples or [])
    made = converting.convert(
        loader.load(),
        out,
        **given(to=to),
        samples=texts,
        model=model,
        converter=converter,
        overwrite=overwrite,
    )
    if as_json:
        needs = {"pattern": made.pattern, "special_tokens": made.special_tokens}
        lost = {"left_out": made.left_out, "departures": list(map(str, made.departures))}
        print_json({"tokenizer": shown(out), **needs, **lost})
        return
    tokens = (made.special_tokens or {}).items()
    rows = {
        "Tokenizer": shown(out),
        "Pattern": made.pattern,
        "Special tokens": " ".join(f"{token}={id_}" for token, id_ in tokens),
        "Left out": ", ".join(made.left_out),
    }
    print_rows({label: value for label, value in rows.items() if value})


def extend(
    out: options.Out,
    *,
    loader: TokenizerOptions,
    new_tokens: Annotated[
        int | None,
        Option(metavar="N", show_default=False, help="How many to add, in all. Default: 2000."),
    ] = None,
    terms: options.Terms = None,
    term_files: options.TermFiles = None,
    superwords: Superwords = None,
    min_documents: MinDocuments = None,
    memory_mb: Annotated[
        int | None, Option(metavar="N", help="Drop the rarest words to count within this.")
    ] = None,
    learn_private: LearnPrivate = False,
    source: MixedCorpusOptions,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Add tokens for new text or terms, keeping every old id.

    With terms and no CORPUS, only the terms are added.
    """
    terms = options.terms_in(terms, term_files)
    corpus = source.open() if source.corpus or not terms else None
    if corpus is None and new_tokens is not None:
        raise InputError("--new-tokens needs a corpus to learn from. Name one, or '-' for a pipe.")
    parent = loader.load()
    chosen = given(
        new_tokens=new_tokens,
        terms=terms,
        superwords=superwords,
        min_documents=min_documents,
        memory_mb=memory_mb,
        learn_private=learn_private,
    )

    def edit(text: Corpus | None, progress: Progress | None) -> Tokenizer:
        return editing.extend(
            parent, text, **chosen, scheduler=scheduler, threads=threads, progress=progress
        )

    tok = _edit_into(out, overwrite, corpus, edit)
    _summarise(tok, tok.provenance["extended"], out, as_json)


def prune(
    out: options.Out,
    *,
    loader: TokenizerOptions,
    vocab_size: Annotated[
        int | None, Option(metavar="N", help="How many tokens to keep, in all.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        Option(metavar="TOKEN", help="Drop it, and the tokens made from it. Repeat for more."),
    ] = None,
    source: MixedCorpusOptions,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Drop the tokens that a corpus uses least, keeping all text encodable.

    With --drop and no --vocab-size, no CORPUS is needed. FOLDER/tokenloom.json maps old ids to new
    ones.
    """
    if vocab_size is None and not drop:
        raise InputError("There is nothing to prune. Give --vocab-size or --drop.")
    corpus = source.open() if source.corpus or vocab_size is not None else None
    parent = loader.load()

    def edit(text: Corpus | None, progress: Progress | None) -> Tokenizer:
        return editing.prune(
            parent,
            text,
            vocab_size=vocab_size,
            drop=drop or (),
            scheduler=scheduler,
            threads=threads,
            progress=progress,
        )

    tok = _edit_into(out, overwrite, corpus, edit)
    _summarise(tok, tok.provenance["pruned"], out, as_json)


def rename(
    old: Annotated[str, Argument(metavar="OLD", help="An added or special token.")],
    new: Annotated[str, Argument(metavar="NEW", help="Its new spelling.")],
    out: options.Out,
    *,
    loader: TokenizerOptions,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Give a reserved token another spelling, keeping its id."""
    tok = editing.rename(loader.load(), old, new)
    tok.save(out, overwrite=overwrite)
    token_id = tok.token_to_id(new)
    if as_json:
        print_json({"id": token_id, "fingerprint": tok.fingerprint, "tokenizer": shown(out)})
    else:
        print_rows({"Id": str(token_id), "Tokenizer": shown(out)})


def _edit_into(
    out: str,
    overwrite: bool,
    source: Corpus | None,
    edit: Callable[[Corpus | None, Progress | None], Tokenizer],
) -> Tokenizer:
    with (
        staged_output(out, source, overwrite=overwrite) as (folder, corpus),
        progress_bars() as progress,
    ):
        tok = edit(corpus, progress)
        tok.save(folder)
    if source is not None:
        tell_cleaning(source)
    return tok


def _summarise(tok: Tokenizer, record: Mapping[str, Any], out: str, as_json: bool) -> None:
    if as_json:
        sizes = {name: record[name] for name in ("parent_vocab_size", "before", "after")}
        print_json(tokenizer_facts(tok, out) | sizes)
        return
    before, after = record["before"], record["after"]
    change = after["tokens"] / before["tokens"] - 1 if before["tokens"] else 0
    rows = {
        "Vocabulary": f"{record['parent_vocab_size']:,} -> {tok.vocab_size:,}",
        "Tokens in this text": f"{before['tokens']:,} -> {after['tokens']:,} ({change:+.1%})",
    }
    if before["unknown"] or after["unknown"]:
        rows["Unknown tokens"] = f"{before['unknown']:,} -> {after['unknown']:,}"
    print_rows(rows | withheld_rows(record) | {"Tokenizer": shown(out)})
