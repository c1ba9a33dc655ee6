"""How a corpus is read and cleaned, in every command that takes one."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from typer import Argument

from tokenloom.cli.options import Encoding, given, named_values, option
from tokenloom.cli.terminal import tell
from tokenloom.errors import InputError
from tokenloom.pipeline.corpus import Corpus, share_options
from tokenloom.pipeline.steps import OPTIONS, flag_of
from tokenloom.pipeline.word_lists import read_word_counts


@dataclass(frozen=True)
class _ReadingOptions:
    heading = "Reading the corpus"

    corpus: Annotated[
        list[str] | None,
        Argument(
            metavar="CORPUS",
            help="Files, folders, archives, globs or URLs, or '-' for standard input.",
            show_default=False,
        ),
    ] = None
    format: Annotated[
        str | None,
        option(
            takes="NAME",
            help="text, jsonl, json, csv, tsv, parquet, arrow or wet. Default: detected.",
        ),
    ] = None
    text_field: Annotated[
        str | None,
        option(takes="NAME", help="The field or column. Default: text, or else content."),
    ] = None
    split: Annotated[
        str | None,
        option(takes="file|line|paragraph", help="What a document is in plain text."),
    ] = None
    split_on: Annotated[
        str | None, option(takes="TEXT", help="What stands between documents in plain text.")
    ] = None
    encoding: Encoding = None
    skip_bad: Annotated[
        bool, option("--skip-bad", help="Leave out bad records, and list them, rather than stop.")
    ] = False
    delimiter: Annotated[
        str | None,
        option(takes="CHARACTER", help="The delimiter of CSV or TSV. Default: detected."),
    ] = None
    quoting: Annotated[
        str | None, option(takes="csv|none", help="Whether quotes in a table enclose its cells.")
    ] = None
    header_line: Annotated[
        int | None, option(takes="N", help="The line of a table's header, or 0 if it has none.")
    ] = None
    chat: Annotated[
        bool, option("--chat", help="The records are chats, in any of the usual shapes.")
    ] = False
    exclude: Annotated[
        list[str] | None,
        option(takes="GLOB", help="Leave out such files and folders. Repeat for more."),
    ] = None
    gitignore: Annotated[
        bool, option("--gitignore", help="Leave out what .gitignore files name.")
    ] = False


def _flag(name: str) -> tuple[str, Any, Any]:
    """A step's option, as a field for typer."""
    step, field = OPTIONS[name]
    hint = get_type_hints(step)[name]
    kinds = [get_origin(each) or each for each in (hint, *get_args(hint))]
    kind: Any = next((each for each in kinds if each in (bool, int, float)), str)
    if any(each in kinds for each in (Sequence, Mapping, list, tuple)):
        kind = list[str]
    typed = option(flag_of(name), takes=field.metadata["metavar"], help=field.metadata["help"])
    return name, Annotated[kind | None, typed], dataclasses.field(default=None)


_StepOptions: Any = dataclasses.make_dataclass(
    "_StepOptions",
    map(_flag, OPTIONS),
    bases=(_ReadingOptions,),
    namespace={"heading": "Cleaning the corpus"},
    frozen=True,
)


@dataclass(frozen=True)
class CorpusOptions(_StepOptions):  # type: ignore[misc]
    def open(self, **changes: Any) -> Corpus:
        patterns = named_values("--redact-pattern", self.redact_patterns or [], _name_and_pattern)
        options = given(**dataclasses.asdict(self) | {"redact_patterns": patterns} | changes)
        if not (names := options.pop("corpus", None)) and sys.stdin and sys.stdin.isatty():
            raise InputError("No corpus was given. Name its files or folders, or pipe it in.")
        self._opened.append(Corpus(names or "-", **options))
        share_options(self._opened)
        return self._opened[-1]

    @cached_property
    def _opened(self) -> list[Corpus]:
        return []

    def open_alike(self, names: list[str] | None) -> Corpus | None:
        """Another corpus, if one is named, that is read and redacted in the same way.

        None of it is dropped: held-out text is a fixed measure, and parallel text must stay so.
        """
        whole = {name: None for name, (step, _) in OPTIONS.items() if step.drops}
        return self.open(corpus=names, **whole) if names else None

    def word_counts(self) -> dict[str, int]:
        for name in (name for name in OPTIONS if getattr(self, name)):
            raise InputError(
                f"Word counts hold no documents to clean. Leave out {flag_of(name)}, "
                "or train on the text itself."
            )
        for field in dataclasses.fields(self):
            unused = field.name not in ("corpus", "encoding")
            if unused and getattr(self, field.name) != field.default:
                raise InputError(
                    f"{flag_of(field.name)} does not apply to word counts, which have "
                    "a word and its count on each line. Leave it out."
                )
        if not self.corpus and sys.stdin and sys.stdin.isatty():
            raise InputError("No word counts were given. Name their files, or pipe them in.")
        return read_word_counts(self.corpus or ["-"], self.encoding)


@dataclass(frozen=True)
class MixedCorpusOptions(CorpusOptions):
    """For a command that does not overlook images and audio."""

    mixed: Annotated[
        bool, option("--mixed", help="The records are lists of text, images and audio, in parts.")
    ] = False


def tell_cleaning(corpus: Corpus) -> None:
    """For a command whose result has no place for it."""
    for line in corpus.cleaned.summary().splitlines():
        tell(line)


def _name_and_pattern(option: str) -> tuple[str, str]:
    name, _, pattern = option.partition("=")
    if not name or not pattern:
        raise InputError("A --redact-pattern is not NAME=REGEX. Write it as in ticket='T-[0-9]+'.")
    return name, pattern
