"""How a corpus's files are to be read."""

import codecs
from dataclasses import dataclass
from typing import ClassVar

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.exclusion import Rules


@dataclass(frozen=True)
class Options:
    # Without it, a record is wanted for its fields, and its text is left empty.
    needs_text: ClassVar[bool] = True

    format: str | None = None
    text_field: str | None = None
    split: str = "file"
    split_on: str | None = None
    encoding: str | None = None
    skip_bad: bool = False
    delimiter: str | None = None
    quoting: str | None = None
    header_line: int | None = None
    chat: bool = False
    mixed: bool = False
    exclude: tuple[str, ...] = ()
    gitignore: bool = False

    def __post_init__(self) -> None:
        if self.split not in ("file", "line", "paragraph"):
            raise InputError(
                f"Unknown split {self.split!r}. Choose 'file', 'line' or 'paragraph', "
                "or give the text between documents with split_on= (--split-on)."
            )
        if self.split_on is not None and (not self.split_on or self.split != "file"):
            raise InputError("split_on= (--split-on) takes some text, and stands in for split.")
        for name in ("text_field", "split_on", "encoding", "delimiter"):
            _check_text(name, getattr(self, name))
        if self.encoding is not None:
            try:
                codecs.getincrementaldecoder(self.encoding)
                "a".encode(self.encoding)
            except (LookupError, ValueError) as error:
                raise InputError(
                    f"Unknown encoding {self.encoding!r}. Use a name such as cp1252 or utf-16-le."
                ) from error
        if self.chat and self.splits:
            raise InputError(
                "chat=True (--chat) reads records, and plain text has none. "
                "Leave out split and split_on."
            )
        if self.mixed and (self.chat or self.splits):
            raise InputError(
                "mixed=True (--mixed) reads lists of parts from JSON, Parquet or Arrow. "
                "Leave out chat, split and split_on."
            )
        self._check_table_options()

    def _check_table_options(self) -> None:
        # A tab is hard to type in a shell.
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not (
            len(self.delimiter) == 1 and self.delimiter not in '"\r\n'
        ):
            raise InputError(
                f"delimiter (--delimiter) is {self.delimiter!r:.80}. "
                "Give one character, such as ';', or 'tab'."
            )
        if self.quoting not in (None, "csv", "none"):
            raise InputError(f"Unknown quoting {self.quoting!r:.80}. Choose 'csv' or 'none'.")
        if self.header_line is not None:
            object.__setattr__(
                self, "header_line", whole_number("header_line", self.header_line, 0)
            )

    @property
    def rules(self) -> Rules:
        return Rules(self.exclude, self.gitignore)

    @property
    def splits(self) -> bool:
        return self.split != "file" or self.split_on is not None

    @property
    def describes_table(self) -> bool:
        return (self.delimiter, self.quoting, self.header_line) != (None, None, None)


def _check_text(name: str, value: object) -> None:
    """A shell's stray byte arrives as a surrogate, which no manifest could record."""
    if value is not None and not (isinstance(value, str) and without_surrogates(value) == value):
        raise InputError(
            f"{name} (--{name.replace('_', '-')}) is {value!r:.80}. "
            "Give it as a string of valid Unicode."
        )
