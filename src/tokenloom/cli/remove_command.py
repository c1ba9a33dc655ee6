"""The remove command."""

from typing import Annotated

from typer import Argument

from tokenloom.cli import options
from tokenloom.cli.options import option
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.terminal import print_json, print_rows
from tokenloom.errors import InputError
from tokenloom.io import shown


def remove(
    dataset: Annotated[str, Argument(metavar="DATASET", help="A folder or URL that build wrote.")],
    documents: Annotated[
        list[int] | None, Argument(metavar="[NUMBER]...", help="Documents, counted from 0.")
    ] = None,
    *,
    out: Annotated[
        str, option("-o", "--out", takes="FOLDER", help="With --overwrite, it may be DATASET.")
    ],
    validation: Annotated[
        bool, option("--validation", help="The numbers are those of the validation split.")
    ] = False,
    record_id: Annotated[
        list[str] | None, option(takes="ID", help="The records with this id. Repeat for more.")
    ] = None,
    id_files: Annotated[
        list[str] | None, option("--record-ids", takes="FILE", help="An id on each line.")
    ] = None,
    source: Annotated[
        list[str] | None,
        option(takes="NAME", help="All of a corpus argument, file or folder. Repeat for more."),
    ] = None,
    text: Annotated[
        list[str] | None,
        option("--text", takes="TEXT", help="The documents that hold it. Repeat for more."),
    ] = None,
    text_files: Annotated[
        list[str] | None, option("--texts", takes="FILE", help="A text on each line, in UTF-8.")
    ] = None,
    tokenizer: options.OptionalTokenizerSource = None,
    revision: options.Revision = None,
    pattern: options.Pattern = None,
    special_tokens: options.SpecialTokens = None,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Take documents out of a dataset.

    Only the shards that held them are rewritten. Name the tokenizer to find text, and to keep all
    of the dataset's counts exact.
    """
    from tokenloom.datasets import open_dataset, removing

    if tokenizer is None and (revision or pattern or special_tokens):
        raise InputError("Name the tokenizer that built the dataset, with -t.")
    tok = options.load_if_named(tokenizer, revision, pattern, special_tokens)
    before = open_dataset(dataset)
    if validation and (before.validation is None or not documents):
        raise InputError("--validation is for numbers in a validation split. Leave it out.")
    with progress_bars() as progress:
        after = removing.remove(
            before.validation if validation and before.validation is not None else before,
            documents or None,
            out,
            record_id=options.terms_in(record_id, id_files) if record_id or id_files else None,
            source=source or None,
            text=options.terms_in(text, text_files) if text or text_files else None,
            tokenizer=tok,
            scheduler=scheduler,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    *_, change = after.manifest.history or ()
    old, new = ({s.bin for x in d.manifest.splits for s in x.shards} for d in (before, after))
    counts = {
        "removed_documents": change.documents,
        "removed_tokens": change.tokens,
        "touched_shards": len(old - new),
        "documents": after.manifest.counts.documents,
        "tokens": after.tokens,
    }
    if as_json:
        print_json(counts | {"dataset_id": after.id, "dataset": shown(out)})
    else:
        rows = {name.replace("_", " ").capitalize(): f"{n:,}" for name, n in counts.items()}
        print_rows(rows | {"Dataset": shown(out)})
