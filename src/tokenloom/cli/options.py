"""Options that mean the same in every command, some of them in groups."""

import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tokenloom.cli.terminal import tell
from tokenloom.errors import InputError

if TYPE_CHECKING:
    from tokenloom.cli.corpus_options import CorpusOptions
    from tokenloom.engine.tokenizer import Tokenizer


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
Overwrite = Annotated[bool, option("--overwrite", help="Replace earlier output.")]
AsJson = Annotated[bool, option("--json", help="Print the result as JSON.")]
Threads = Annotated[
    int | None, Option(min=1, metavar="N", show_default=False, help="Default: one for each core.")
]
VocabSize = Annotated[
    int | None, option(takes="N", help="How many tokens to learn, in all. Default: 32000.")
]
VocabSizes = Annotated[
    list[str] | None,
    option(
        "--vocab-size",
        takes="N",
        help="How many tokens to learn, in all. Default: 32000. Repeat it, or list sizes with "
        "commas, to compare them.",
    ),
]
HeldOut = Annotated[
    list[str] | None,
    option(takes="CORPUS", help="Text to compare sizes on. Default: one document in 50."),
]
Width = Annotated[
    int | None, option(takes="N", help="Of an embedding, to compare sizes by. Default: 2048.")
]
WordCounts = Annotated[
    bool, option("--word-counts", help="The files hold a word and its count on each line.")
]
Pattern = Annotated[
    str | None,
    option(
        takes="NAME|REGEX",
        help="How text is split, for a new tokenizer or an unfamiliar rank file: a name such as "
        "gpt2, or a regular expression.",
    ),
]
SpecialTokens = Annotated[
    list[str] | None,
    option(
        "--special-token",
        takes="TOKEN",
        help="A control token of a new tokenizer, or TOKEN=ID for a rank file. Repeat for more.",
    ),
]
NoAddSpecialTokens = Annotated[
    bool,
    option(
        "--no-add-special-tokens", help="Leave out what the tokenizer adds around a text, as BOS."
    ),
]
ParseSpecial = Annotated[
    bool, option("--parse-special", help="Take a control token's spelling for that token.")
]
Encoding = Annotated[
    str | None, option(takes="NAME", help="Of input without a byte-order mark. Default: UTF-8.")
]


@dataclass(frozen=True)
class BuildOptions:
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
        int | None, option(takes="N", help="Group whole documents into rows of at most N ids.")
    ] = None
    scheduler: Annotated[
        str | None, option(takes="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        return given(**vars(self))


@dataclass(frozen=True)
class TrainingOptions:
    model: Annotated[
        str | None,
        option(takes="NAME", help="bpe (the default), char-bpe, wordpiece, unigram or word."),
    ] = None
    pattern: Pattern = None
    normalization: Annotated[
        list[str] | None,
        option("--normalization", takes="NAME", help="Such as nfc or lowercase. Repeat for more."),
    ] = None
    special_tokens: SpecialTokens = None
    roles: Annotated[
        list[str] | None,
        option("--role", takes="ROLE=TOKEN", help="Such as bos='<s>'. Repeat for more."),
    ] = None
    chat_template: Annotated[
        str | None, option(takes="chatml", help="Add this template and its control tokens.")
    ] = None
    reserved: Annotated[
        int | None, option(takes="N", help="Special tokens to set aside for later use.")
    ] = None
    max_token_length: Annotated[
        int | None, option(takes="N", help="In bytes for bpe and unigram, else in characters.")
    ] = None
    end_of_word: Annotated[
        str | None, option(takes="MARKER", help="For char-bpe, such as '</w>'.")
    ] = None
    terms: Annotated[
        list[str] | None,
        option("--term", takes="WORD", help="To be one token. Repeat for more."),
    ] = None
    term_files: Annotated[
        list[str] | None, option("--terms", takes="FILE", help="A term on each line, in UTF-8.")
    ] = None
    weights: Annotated[
        list[str] | None,
        option(
            "--weight",
            takes="NAME=NUMBER",
            help="The share of a source, or of a value of the --by field; * names all others. "
            "Repeat for more.",
        ),
    ] = None
    temperature: Annotated[
        float | None, option(takes="T", help="Evens out the mix: 1 leaves it as it is.")
    ] = None
    by: Annotated[
        str | None,
        option(takes="FIELD", help="What to mix by. Default: source, or lang with --parallel."),
    ] = None
    parallel: Annotated[
        list[str] | None,
        option(takes="CORPUS", help="The same text in each language, to make BPE fair."),
    ] = None
    memory_mb: Annotated[
        int | None, option(takes="N", help="Drop the rarest words to train within N MB.")
    ] = None
    trace: Annotated[bool, option("--trace", help="Print each merge with its count.")] = False

    def keywords(self, source: "CorpusOptions") -> dict[str, Any]:
        """Those that were given, as `train` takes them, but for `trace`."""
        from tokenloom.corpus.word_lists import read_terms

        listed = [term for name in self.term_files or () for term in read_terms(name)]
        parsed = {
            "roles": self.roles and named_values("--role", self.roles, _role_and_token),
            "weights": self.weights and named_values("--weight", self.weights, _name_and_weight),
            "terms": [*(self.terms or ()), *listed] or None,
            "parallel": source.open_alike(self.parallel),
            "term_files": None,
            "trace": None,
        }
        return given(**vars(self) | parsed)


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


def named_values(
    flag: str, options: list[str], parse: Callable[[str], tuple[str, object]]
) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, value in map(parse, options):
        if name in values:
            raise InputError(f"{flag} names {name!r} twice. Name it once.")
        values[name] = value
    return values


def _role_and_token(option: str) -> tuple[str, str]:
    role, _, token = option.partition("=")
    if not role or not token:
        raise InputError(f"--role {option!r} is not ROLE=TOKEN. Write it as in bos='<s>'.")
    return role, token


def _name_and_weight(option: str) -> tuple[str, float]:
    name, equals, number = option.rpartition("=")
    with suppress(ValueError):
        if equals:
            return name, float(number)
    raise InputError(f"--weight {option!r} is not NAME=NUMBER. Write it as in en=0.5.")


def sizes_in(options: list[str]) -> list[int]:
    sizes = [size.strip() for option in options for size in option.split(",")]
    # A leading zero gives away a comma that was meant to mark thousands.
    if not all(re.fullmatch(r"[1-9](_?[0-9]){0,17}", size) for size in sizes):
        raise InputError(
            f"--vocab-size {' '.join(options)!r:.80} is not a size or a list of sizes. "
            "Write it as in 32000 or 16000,32000."
        )
    return list(map(int, sizes))


def given(**options: object) -> dict[str, Any]:
    """The options that the user gave, so that the library's own defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None}


def read_standard_input(encoding: str | None = None) -> str:
    from tokenloom.corpus import Corpus

    if sys.stdin and sys.stdin.isatty():
        tell("Reading standard input. End it with Ctrl-D.")
    return "".join(Corpus("-", format="text", encoding=encoding))


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter as parameters in their own right."""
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
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return grouped
