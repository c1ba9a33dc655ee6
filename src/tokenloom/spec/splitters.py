"""Steps that cut text into the words that the model sees (tokenizer.json's pre-tokenizers)."""

from typing import Literal

from msgspec import Struct

from tokenloom.spec.pattern import Pattern

Behavior = Literal["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
PrependScheme = Literal["always", "first", "never"]


class _Splitter(Struct, frozen=True, tag=True):
    pass


class Split(_Splitter, frozen=True):
    pattern: Pattern
    behavior: Behavior = "Isolated"
    invert: bool = False


class ByteLevel(_Splitter, frozen=True):
    add_prefix_space: bool = False
    use_regex: bool = False


class Metaspace(_Splitter, frozen=True):
    replacement: str
    prepend_scheme: PrependScheme
    split: bool


class Bert(_Splitter, frozen=True):
    pass


class Whitespace(_Splitter, frozen=True):
    pass


class WhitespaceSplit(_Splitter, frozen=True):
    pass


class Punctuation(_Splitter, frozen=True):
    behavior: Behavior


class Digits(_Splitter, frozen=True):
    individual: bool


class CharDelimiter(_Splitter, frozen=True):
    delimiter: str


class UnicodeScripts(_Splitter, frozen=True):
    pass


class FixedLength(_Splitter, frozen=True):
    length: int


Splitter = (
    Split
    | ByteLevel
    | Metaspace
    | Bert
    | Whitespace
    | WhitespaceSplit
    | Punctuation
    | Digits
    | CharDelimiter
    | UnicodeScripts
    | FixedLength
)
