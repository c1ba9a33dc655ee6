"""What the registry answers with. These structs are also its JSON. Times are seconds since 1970."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from tokenloom.errors import TokenloomError

if TYPE_CHECKING:
    from tokenloom.audit.diff.results import Diff

Kind = Literal["corpus", "tokenizer", "dataset", "checkpoint"]


class ConflictError(TokenloomError):
    """An alias was not moved: the change is breaking, or the alias is not where it was expected."""


class BreakingError(ConflictError):
    """`diff` holds the reasons."""

    diff: Diff


class Version(Struct, frozen=True):
    name: str
    number: int
    # Of all that is stored: roles, template, decoders and context length too.
    digest: str
    fingerprint: str
    vocab_size: int
    time: float
    actor: str
    note: str

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.number}"


class Move(Struct, frozen=True):
    name: str
    alias: str
    # "promote" or "rollback".
    action: str
    version: int
    previous: int | None
    # That of `diff`, where a promotion replaced a version.
    verdict: str | None
    time: float
    actor: str
    note: str


class Promotion(Struct, frozen=True):
    version: Version
    alias: str
    previous: int | None
    # None if the alias is new, was there already, or leaves a damaged version.
    diff: Diff | None


class Artifact(Struct, frozen=True):
    kind: Kind
    id: str
    # A tokenizer's versions, a corpus's files, or a dataset's places.
    labels: tuple[str, ...]


class Link(Struct, frozen=True):
    """It reads: `product` was `relation` `source`, as in a tokenizer was "trained on" a corpus."""

    source: Artifact
    relation: str
    product: Artifact
    # The very version that a checkpoint was recorded against.
    version: str | None


class Lineage(Struct, frozen=True):
    """`upstream` leads to what the subjects were made from, and `downstream` to what they made."""

    subjects: tuple[Artifact, ...]
    upstream: tuple[Link, ...]
    downstream: tuple[Link, ...]
