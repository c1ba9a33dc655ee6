"""The commands for one text: encode, decode and show."""

import os
import re
import sys
from typing import Annotated

from typer import Argument, Option

from tokenloom import _kernel
from tokenloom.cli import options
from tokenloom.cli.options import TokenizerOptions
from tokenloom.cli.terminal import print_json, print_line, print_text, tell
from tokenloom.errors import InputError

_Text = Annotated[
    str | None, Argument(metavar="TEXT", help="Default: standard input.", show_default=False)
]

_ENCODED_AS_JSON = re.compile(r'\s*\{\s*"ids"\s*:(.*)\}\s*', re.DOTALL)
_BETWEEN_IDS = re.compile(r"[\s,\[\]]+")
_ID = re.compile(r"-?[0-9]{1,18}")


def encode(
    text: _Text = None,
    *,
    loader: TokenizerOptions,
    no_add_special_tokens: options.NoAddSpecialTokens = False,
    parse_special: options.ParseSpecial = False,
    dropout: options.Dropout = None,
    seed: options.Seed = None,
    encoding: options.Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Print a text's ids."""
    ids = loader.load().encode(
        text_in(text, encoding),
        add_special_tokens=not no_add_special_tokens,
        parse_special=parse_special,
        dropout=dropout,
        seed=seed,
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
        bool, Option("--skip-special-tokens", help="Leave out special tokens.")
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
    chat: Annotated[
        bool, Option("--chat", help="TEXT is a file of chats, or one record as JSON.")
    ] = False,
    record: Annotated[
        int | None,
        Option(min=1, metavar="N", show_default=False, help="Which chat to show. Default: 1."),
    ] = None,
    text_field: Annotated[
        str | None, options.option(takes="NAME", help="The field that holds a chat's messages.")
    ] = None,
    chats: options.ChatOptions,
    encoding: options.Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a text as coloured tokens with their ids, or a chat with its trained part marked."""
    from tokenloom.cli.token_view import print_tokens

    for_chats = options.given(record=record, text_field=text_field, **vars(chats))
    for_texts = {"no_add_special_tokens": no_add_special_tokens, "parse_special": parse_special}
    for name in filter(for_texts.get, for_texts) if chat else for_chats:
        raise InputError(
            f"--{name.replace('_', '-')} applies only {'without' if chat else 'with'} --chat. "
            "Leave it out."
        )
    tok = loader.load()
    if chat:
        from tokenloom.cli.chat_view import show_chat

        reading = options.given(text_field=text_field, encoding=encoding)
        return show_chat(tok, text, record or 1, reading, chats, as_json)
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


def text_in(argument: str | None, encoding: str | None) -> str:
    if argument is None:
        return _standard_input(encoding)
    if os.path.isfile(argument):
        tell(f"Note: taking {argument!r} as the text. For what is in that file, put < before it.")
    return argument


def ids_in(arguments: list[str] | None) -> list[int]:
    """Reads what `encode` prints, with or without --json, and a list as Python prints it."""
    text = " ".join(arguments) if arguments else _standard_input()
    if wrapped := _ENCODED_AS_JSON.fullmatch(text):
        text = wrapped[1]
    words = list(filter(None, _BETWEEN_IDS.split(text)))
    for position, word in enumerate(words):
        if not _ID.fullmatch(word):
            raise InputError(
                f"{word[:40]!r} at position {position} is not an id. "
                "Give whole numbers, with spaces or commas between them."
            )
    return list(map(int, words))


def print_ids(ids: list[int], as_json: bool) -> None:
    if as_json:
        print_json({"ids": ids})
    else:
        print_line(" ".join(map(str, ids)))


def _standard_input(encoding: str | None = None) -> str:
    from tokenloom.pipeline import Corpus

    if sys.stdin and sys.stdin.isatty():
        tell("Reading standard input. End it with Ctrl-D.")
    return "".join(Corpus("-", format="text", encoding=encoding))
