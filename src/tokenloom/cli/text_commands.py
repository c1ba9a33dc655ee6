"""The commands for one text: encode, decode and show."""

from typing import Annotated

from typer import Argument, Option

from tokenloom.cli import options
from tokenloom.cli.options import TokenizerOptions
from tokenloom.cli.terminal import print_json, print_line, print_text
from tokenloom.cli.texts_and_ids import ids_in, print_ids, text_in

_Text = Annotated[
    str | None, Argument(metavar="TEXT", help="Default: standard input.", show_default=False)
]


def encode(
    text: _Text = None,
    *,
    loader: TokenizerOptions,
    no_add_special_tokens: options.NoAddSpecialTokens = False,
    parse_special: options.ParseSpecial = False,
    encoding: options.Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Print a text's ids."""
    ids = loader.load().encode(
        text_in(text, encoding),
        add_special_tokens=not no_add_special_tokens,
        parse_special=parse_special,
    )
    print_ids(ids, as_json)


def decode(
    ids: Annotated[
        list[str] | None,
        Argument(
            metavar="ID",
            help="With spaces or commas between them. Default: standard input.",
            show_default=False,
        ),
    ] = None,
    *,
    loader: TokenizerOptions,
    skip_special_tokens: Annotated[
        bool, Option("--skip-special-tokens", help="Leave out control tokens.")
    ] = False,
    skip_unknown: Annotated[
        bool, Option("--skip-unknown", help="Leave out ids that the tokenizer lacks.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Print the text that ids stand for."""
    tok = loader.load()
    numbers = ids_in(ids)
    text = tok.decode(numbers, skip_special_tokens=skip_special_tokens, skip_unknown=skip_unknown)
    if as_json:
        print_json({"text": text})
    else:
        print_text(text)


def show(
    text: _Text = None,
    *,
    loader: TokenizerOptions,
    no_add_special_tokens: options.NoAddSpecialTokens = False,
    parse_special: options.ParseSpecial = False,
    encoding: options.Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a text as coloured tokens with their ids."""
    from tokenloom import _kernel
    from tokenloom.cli.token_view import print_tokens

    tok = loader.load()
    text = text_in(text, encoding)
    encoded = tok.encode_with_offsets(
        text, add_special_tokens=not no_add_special_tokens, parse_special=parse_special
    )
    ids = encoded.ids.tolist()
    if as_json:
        print_json(
            {
                "ids": ids,
                "tokens": list(encoded.tokens),
                "offsets": encoded.offsets.tolist(),
                "split_paths": tok.split_paths,
                "kernel": _kernel.backend(),
            }
        )
        return
    print_tokens(tok, ids)
    print_line(f"Tokens: {len(ids):,}  Characters: {len(text):,}  Kernel: {_kernel.backend()}")
    for path in tok.split_paths:
        print_line(f"Split: {path}")
