"""The `chunk` command."""

import functools
from typing import Annotated

from typer import Option

from tokenloom.cli.options import CorpusOptions, TokenizerOptions
from tokenloom.cli.terminal import print_json
from tokenloom.errors import InputError


def chunk(
    *,
    loader: TokenizerOptions,
    max_tokens: Annotated[
        int, Option(min=1, metavar="N", help="The most in a chunk, special tokens included.")
    ],
    overlap: Annotated[
        int, Option(min=0, metavar="N", help="The most tokens to repeat from the chunk before.")
    ] = 0,
    language: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="text, markdown, python, javascript, typescript, java, go, rust, c or cpp. "
            "Default: told from each file's suffix.",
        ),
    ] = None,
    second_tokenizer: Annotated[
        str | None, Option(metavar="SOURCE", help="Another tokenizer that chunks must fit.")
    ] = None,
    source: CorpusOptions,
    as_json: Annotated[bool, Option("--json", help="The output is JSON Lines anyway.")] = False,
) -> None:
    """Cut documents into chunks that fit a number of tokens, and print them as JSON Lines."""
    from tokenloom.corpus.origins import documents_by_file
    from tokenloom.prompts import chunking
    from tokenloom.prompts.chunking.languages import language_of

    corpus, tok = source.open(), loader.load()
    second = None if second_tokenizer is None else TokenizerOptions(second_tokenizer).load()
    cut = functools.partial(
        chunking.chunk, tok, max_tokens=max_tokens, overlap=overlap, second_tokenizer=second
    )
    # So that a wrong option is not blamed on the first file.
    cut("", language=language)
    for file, number, text in documents_by_file(corpus):
        try:
            chunks = cut(text, language=language or language_of(file))
        except InputError as error:
            raise InputError(f"{file}, document {number}: {error}") from error
        for each in chunks:
            place = {"source": file, "document": number, "start": each.start, "end": each.end}
            print_json(place | {"count": each.count, "text": each.text})
