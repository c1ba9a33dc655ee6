"""Options that mean the same in every command, some of them in groups."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tokenloom.errors import InputError
from tokenloom.io import shown

if TYPE_CHECKING:
    from tokenloom.tokenizer import Tokenizer


def option(*names: str, takes: str | None = None, help: str) -> Any:
    return Option(*names, metavar=takes, help=help, show_default=False)


_TOKENIZER = option(
    "-t",
    "--tokenizer",
    takes="SOURCE",
    help="A tokenizer's file or folder, NAME@ALIAS, or a hub id.",
)
TokenizerSource = Annotated[str, _TOKENIZER]
OptionalTokenizerSource = Annotated[str | None, _TOKENIZER]
Revision = Annotated[str | None, option(takes="NAME", help="A hub id's branch, tag or commit.")]
ModelRevision = Annotated[
    str | None, option(takes="NAME", help="The model's branch, tag or commit on the hub.")
]
Out = Annotated[str, option("-o", "--out", takes="FOLDER", help="Where to write.")]
Dropout = Annotated[
    float | None, option(takes="P", help="Sample encodings with this much noise, as in 0.1.")
]
Seed = Annotated[int | None, option(takes="N", help="Fixes the samples of --dropout.")]
Overwrite = Annotated[bool, option("--overwrite", help="Replace earlier output.")]
RegistryLocation = Annotated[
    str | None,
    option(
        "--registry",
        takes="PATH|URL",
        help="A SQLite file or a PostgreSQL URL. Default: $TOKENLOOM_REGISTRY, or else "
        "~/.local/share/tokenloom/registry.db.",
    ),
]
AsJson = Annotated[bool, option("--json", help="Print the result as JSON.")]
Threads = Annotated[
    int | None, Option(min=1, metavar="N", show_default=False, help="Default: one for each core.")
]
Scheduler = Annotated[
    str | None, option(takes="ADDRESS", help="Run on the Dask cluster at this address.")
]
Pattern = Annotated[
    str | None,
    option(
        takes="NAME|REGEX",
        help="How text is split, for a new tokenizer, an unfamiliar rank file or a vocab.json: "
        "a name such as gpt2, or a regular expression.",
    ),
]
SpecialTokens = Annotated[
    list[str] | None,
    option(
        "--special-token",
        takes="TOKEN",
        help="A special token of a new tokenizer, or TOKEN=ID for a rank file. Repeat for more.",
    ),
]
Terms = Annotated[
    list[str] | None,
    option("--term", takes="WORD", help="A word that should be one token. Repeat for more."),
]
TermFiles = Annotated[
    list[str] | None, option("--terms", takes="FILE", help="A term on each line, in UTF-8.")
]
NoAddSpecialTokens = Annotated[
    bool,
    option(
        "--no-add-special-tokens", help="Leave out what the tokenizer adds around a text, as BOS."
    ),
]
ParseSpecial = Annotated[
    bool, option("--parse-special", help="Encode text such as <|endoftext|> as that special token.")
]
Encoding = Annotated[
    str | None, option(takes="NAME", help="The character encoding of the input. Default: UTF-8.")
]


ChatTemplate = Annotated[
    str | None, option(takes="FILE", help="A Jinja chat template, in place of the tokenizer's.")
]


@dataclass(frozen=True)
class ChatTokenOptions:
    heading = "Special tokens in chats"

    allowed_special: Annotated[
        list[str] | None,
        option(
            takes="TOKEN",
            help="Encode this text as the special token, in any message. Repeat for more.",
        ),
    ] = None
    allowed_in_replies: Annotated[
        list[str] | None,
        option(takes="TOKEN", help="The same, in the assistant's replies only. Repeat for more."),
    ] = None
    special_as_text: Annotated[
        list[str] | None,
        option(
            takes="TOKEN",
            help="Encode this special token as plain text in replies. Repeat for more.",
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return given(**vars(self))


@dataclass(frozen=True)
class ChatOptions(ChatTokenOptions):
    chat_template: ChatTemplate = None

    def keywords(self) -> dict[str, Any]:
        return given(**vars(self) | {"chat_template": template_in(self.chat_template)})


def template_in(file: str | None) -> str | None:
    if file is None:
        return None
    from tokenloom.chat.sandbox.environment import compile_template
    from tokenloom.pipeline import Corpus

    text = "".join(Corpus(file, format="text"))
    if not ("{{" in text or "{%" in text) or re.match(r'\s*\{\s*"', text):
        raise InputError(f"{shown(file)} is no Jinja template. Give --chat-template a .jinja file.")
    return compile_template(text).source


@dataclass(frozen=True)
class BuildOptions:
    heading = "Writing the shards"

    separator: Annotated[
        str | None, option(takes="TOKEN", help="The token after each document. Default: EOS.")
    ] = None
    shard_tokens: Annotated[
        int | None, option(takes="N", help="The most ids in one shard. Default: 500000000.")
    ] = None
    layout: Annotated[
        str | None, option(takes="megatron|flat|parquet", help="Default: megatron.")
    ] = None
    shuffle: Annotated[
        int | None, option(takes="SEED", help="Shuffle the documents, with this seed.")
    ] = None
    validation: Annotated[
        float | None, option(takes="SHARE", help="Hold out this share of documents, as in 0.01.")
    ] = None
    pack: Annotated[
        int | None, option(takes="N", help="Fill rows of N ids. Longer documents are cut.")
    ] = None
    mix: Annotated[
        list[str] | None,
        option(
            takes="NAME=WEIGHT",
            help="A source's share of the tokens in the shards; * names all others. "
            "Repeat for more.",
        ),
    ] = None
    tokens: Annotated[
        int | None,
        option(takes="N", help="The size of the mix. Default: the most that repeats nothing."),
    ] = None
    mix_by: Annotated[
        str | None, option(takes="source|lang|domain", help="What --mix names. Default: source.")
    ] = None
    dropout: Dropout = None
    seed: Seed = None
    scheduler: Scheduler = None

    def keywords(self) -> dict[str, Any]:
        return given(**vars(self) | {"mix": weights_in("--mix", self.mix)})


@dataclass(frozen=True)
class TokenizerOptions:
    tokenizer: TokenizerSource
    revision: Revision = None
    pattern: Pattern = None
    special_tokens: SpecialTokens = None

    def load(self, registry: str | None = None) -> "Tokenizer":
        from tokenloom.registry.loading import load

        ids = dict(map(_token_and_id, self.special_tokens)) if self.special_tokens else None
        return load(
            self.tokenizer,
            revision=self.revision,
            registry=registry,
            pattern=self.pattern,
            special_tokens=ids,
        )


def _token_and_id(option: str) -> tuple[str, int]:
    token, _, id_ = option.rpartition("=")
    if not token or not id_.isdecimal() or len(id_) > 10:
        raise InputError(
            f"--special-token {option!r} has no id. With -t it adds a token to a rank file, "
            "and is written TOKEN=ID, such as '<|endoftext|>=50256'."
        )
    return token, int(id_)


def load_if_named(
    source: str | None,
    revision: str | None = None,
    pattern: str | None = None,
    special_tokens: list[str] | None = None,
) -> "Tokenizer | None":
    if source is None:
        return None
    return TokenizerOptions(source, revision, pattern, special_tokens).load()


def terms_in(terms: list[str] | None, files: list[str] | None) -> list[str]:
    from tokenloom.pipeline.word_lists import read_terms

    return [*(terms or ()), *(term for name in files or () for term in read_terms(name))]


def named_values(
    flag: str, options: list[str], parse: Callable[[str], tuple[str, object]]
) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, value in map(parse, options):
        if name in values:
            raise InputError(f"{flag} names {name!r} twice. Name it once.")
        values[name] = value
    return values


def weights_in(flag: str, options: list[str] | None) -> dict[str, object] | None:
    def parse(option: str) -> tuple[str, float]:
        name, equals, number = option.rpartition("=")
        with suppress(ValueError):
            if equals:
                return name, float(number)
        raise InputError(f"{flag} {option!r} is not NAME=NUMBER. Write it as in en=0.5.")

    return named_values(flag, options, parse) if options else None


def given(**options: object) -> dict[str, Any]:
    """The options that the user gave, so that the library's own defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter as parameters in their own right.

    In --help, a field stands under the `heading` of the class that first declares it.
    """
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def grouped(**values: object) -> None:
        for name, group in groups.items():
            fields = {field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            values[name] = group(**fields)
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    vars(grouped)["__signature__"] = inspect.Signature(keywords)
    vars(grouped)["headings"] = {
        name: vars(base).get("heading")
        for group in groups.values()
        for base in group.__mro__
        for name in inspect.get_annotations(base)
    }
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return grouped
