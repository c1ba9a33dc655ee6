"""The options of `train`, most of which `run` has too."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from tokenloom.cli.corpus_options import CorpusOptions
from tokenloom.cli.options import (
    Pattern,
    SpecialTokens,
    TermFiles,
    Terms,
    given,
    named_values,
    option,
    template_in,
    terms_in,
    weights_in,
)
from tokenloom.errors import InputError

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
LearnPrivate = Annotated[
    bool,
    option("--learn-private", help="Also learn from keys, addresses and private numbers."),
]
Superwords = Annotated[
    float | None, option(takes="SHARE", help="For tokens of up to four words, such as 0.2.")
]
MinDocuments = Annotated[
    int | None, option(takes="N", help="Learn nothing from words that fewer documents hold.")
]


@dataclass(frozen=True)
class TrainingOptions:
    heading = "Training the tokenizer"

    model: Annotated[
        str | None,
        option(takes="NAME", help="bpe (the default), char-bpe, wordpiece, unigram or word."),
    ] = None
    pattern: Pattern = None
    digits: Annotated[
        str | None,
        option(takes="NAME", help="How to cut numbers: single, three or three-right."),
    ] = None
    partial_characters: Annotated[
        bool,
        option("--partial-characters", help="Let bpe join part of a character to another."),
    ] = False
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
        str | None,
        option(takes="chatml|FILE", help="ChatML with its special tokens, or a Jinja template."),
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
    terms: Terms = None
    term_files: TermFiles = None
    superwords: Superwords = None
    min_documents: MinDocuments = None
    weights: Annotated[
        list[str] | None,
        option(
            "--weight",
            takes="NAME=NUMBER",
            help="The share in the tokenizer's training of a source, or of a value of the --by "
            "field; * names all others. Repeat for more.",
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
    learn_private: LearnPrivate = False
    trace: Annotated[bool, option("--trace", help="Print each merge with its count.")] = False

    def keywords(self, source: CorpusOptions) -> dict[str, Any]:
        """Those that were given, as `train` takes them, but for `trace`."""
        template = self.chat_template
        parsed = {
            "chat_template": template if template == "chatml" else template_in(template),
            "roles": self.roles and named_values("--role", self.roles, _role_and_token),
            "weights": weights_in("--weight", self.weights),
            "terms": terms_in(self.terms, self.term_files) or None,
            "parallel": source.open_alike(self.parallel),
            "term_files": None,
            "partial_characters": self.partial_characters or None,
            "learn_private": self.learn_private or None,
            "trace": None,
        }
        return given(**vars(self) | parsed)


def _role_and_token(option: str) -> tuple[str, str]:
    role, _, token = option.partition("=")
    if not role or not token:
        raise InputError(f"--role {option!r} is not ROLE=TOKEN. Write it as in bos='<s>'.")
    return role, token


def sizes_in(options: list[str]) -> list[int]:
    sizes = [size.strip() for option in options for size in option.split(",")]
    # A leading zero gives away a comma that was meant to mark thousands.
    if not all(re.fullmatch(r"[1-9](_?[0-9]){0,17}", size) for size in sizes):
        raise InputError(
            f"--vocab-size {' '.join(options)!r:.80} is not a size or a list of sizes. "
            "Write it as in 32000 or 16000,32000."
        )
    return list(map(int, sizes))
