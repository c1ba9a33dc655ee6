"""The find command."""

from typing import Annotated

from typer import Argument

from tokenloom.cli import options
from tokenloom.cli.options import option
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.terminal import print_json, print_line, printable, tell
from tokenloom.errors import InputError
from tokenloom.io import shown


def find(
    dataset: Annotated[str, Argument(metavar="DATASET", help="A folder or URL that build wrote.")],
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT]...", help="Any of them makes a hit.")
    ] = None,
    *,
    tokenizer: options.OptionalTokenizerSource = None,
    revision: options.Revision = None,
    pattern: options.Pattern = None,
    special_tokens: options.SpecialTokens = None,
    text_files: Annotated[
        list[str] | None, option("--texts", takes="FILE", help="A text on each line, in UTF-8.")
    ] = None,
    token_ids: Annotated[
        list[str] | None,
        option(takes="ID,...", help="Find this token, or this run of tokens. Repeat for more."),
    ] = None,
    record_id: Annotated[
        list[str] | None, option(takes="ID", help="Find the record with this id. Repeat for more.")
    ] = None,
    limit: Annotated[int | None, option(takes="N", help="Stop after this many documents.")] = None,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the documents of a dataset that hold a text or an id."""
    from tokenloom.datasets import finding

    if tokenizer is None and (texts or text_files or revision or pattern or special_tokens):
        raise InputError("Name the tokenizer that built the dataset, with -t.")
    tok = options.load_if_named(tokenizer, revision, pattern, special_tokens)
    with progress_bars() as progress:
        hits = finding.find(
            dataset,
            tok,
            options.terms_in(texts, text_files) or None,
            token_ids=list(map(_run, token_ids)) if token_ids else None,
            record_id=record_id or None,
            limit=limit,
            scheduler=scheduler,
            threads=threads,
            progress=progress,
        )
    if as_json:
        rows = [{**vars(hit), "origin": hit.origin._asdict()} for hit in hits]
        print_json({"dataset": shown(dataset), "hits": rows})
        return
    for hit in hits:
        origin = hit.origin
        cells = [
            f"{'validation ' * (hit.split == 'validation')}{hit.document}",
            ":".join(str(part) for part in (origin.file or origin.source, origin.line) if part),
            "" if origin.id is None else f"id {origin.id}",
            f"{hit.count:,} times" if hit.count > 1 else "",
            hit.snippet,
        ]
        print_line(printable("  ".join(filter(None, cells))))
    held_out = sum(hit.split == "validation" for hit in hits)
    tell(
        f"Documents found: {len(hits):,}"
        + (f", of which {held_out:,} in the validation split" if held_out else "")
        + (". There may be more beyond --limit." if len(hits) == limit else ".")
    )


def _run(ids: str) -> list[int]:
    words = ids.strip("[] ").replace(",", " ").split()
    if not all(word.isdecimal() and len(word) <= 10 for word in words):
        raise InputError(f"--token-ids is {ids!r:.80}. Give whole numbers, as in 464,3290.")
    return list(map(int, words))
