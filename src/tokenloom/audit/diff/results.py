"""What `diff` finds. These structs are also its JSON, which docs/diff.md describes."""

from typing import Any, Literal

from msgspec import Struct

from tokenloom.audit.records import as_record

FORMAT_VERSION = 1
SHOWN_CHARACTERS = 200
Verdict = Literal["identical", "compatible", "breaking"]


class Side(Struct, frozen=True):
    fingerprint: str
    vocab_size: int


class Change(Struct, frozen=True):
    """One reason for the verdict. `detail` has the lines that went (-) and that came (+)."""

    part: str
    breaking: bool
    summary: str
    detail: tuple[str, ...] = ()


class TokenChange(Struct, frozen=True):
    """None on the side that lacks the token."""

    old_id: int | None
    old_token: str | None
    new_id: int | None
    new_token: str | None


class Tokens(Struct, frozen=True):
    count: int
    examples: tuple[TokenChange, ...]


class Ids(Struct, frozen=True):
    """A moved token has its text under another id. A renamed added token has a new text."""

    kept: int
    moved: Tokens
    renamed: Tokens
    removed: Tokens
    added: Tokens


class Counts(Struct, frozen=True):
    """Tokens are counted in the prompts that both tokenizers encode."""

    prompts: int
    changed: int
    old_tokens: int
    new_tokens: int
    old_refused: int
    new_refused: int


class Group(Struct, frozen=True):
    name: str
    by: str
    counts: Counts


class Encoded(Struct, frozen=True):
    """A prompt's length in tokens, and its ids from the first that differs; or else an error.

    A prompt that holds anything private has no ids.
    """

    length: int = 0
    ids: tuple[int, ...] = ()
    tokens: tuple[str, ...] = ()
    error: str | None = None


class Example(Struct, frozen=True):
    text: str
    characters: int
    file: str
    line: int | None
    position: int | None
    old: Encoded
    new: Encoded


class Replay(Struct, frozen=True):
    total: Counts
    groups: tuple[Group, ...]
    examples: tuple[Example, ...]
    skipped: int


class Diff(Struct, frozen=True):
    verdict: Verdict
    changes: tuple[Change, ...]
    old: Side
    new: Side
    ids: Ids
    corpus: Replay | None
    format_version: int = FORMAT_VERSION

    def to_dict(self) -> dict[str, Any]:
        """What `tokenloom diff --json` prints."""
        return as_record(self)
