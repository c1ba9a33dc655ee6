"""Which cleaning steps to take."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError

if TYPE_CHECKING:
    from tokenloom.corpus.redaction import Redactor

SIMILARITY = 0.8


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """False when it does nothing. Settings that mean the same are stored the same."""

    dedup: str | None = None
    similarity: float = SIMILARITY
    min_chars: int | None = None
    max_chars: int | None = None
    redact: Sequence[str] = ()
    redact_patterns: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.dedup not in (None, "exact", "near"):
            raise InputError(f"dedup (--dedup) is {self.dedup!r:.80}. Give exact or near.")
        settle = functools.partial(object.__setattr__, self)
        settle("similarity", _similarity(self.similarity, self.dedup))
        if self.min_chars is not None:
            settle("min_chars", whole_number("min_chars", self.min_chars, 0))
        if self.max_chars is not None:
            settle("max_chars", whole_number("max_chars", self.max_chars, self.min_chars or 1))
        settle("redact", _kinds(self.redact))
        settle("redact_patterns", _patterns(self.redact_patterns))
        # Making one checks the kinds and patterns.
        self.redactor()

    def __bool__(self) -> bool:
        return bool(self.dedup or self.filters_length or self.redact or self.redact_patterns)

    @property
    def filters_length(self) -> bool:
        return bool(self.min_chars or self.max_chars)

    def redactor(self) -> Redactor | None:
        if not self.redact and not self.redact_patterns:
            return None
        return _redactor(self.redact, tuple(self.redact_patterns.items()))

    def recorded(self) -> dict[str, Any]:
        """The settings that have an effect, for JSON. `Cleaning(**recorded)` does the same."""
        settings = {
            "dedup": self.dedup,
            "similarity": self.dedup == "near" and self.similarity,
            "min_chars": self.min_chars,
            "max_chars": self.max_chars,
            "redact": list(self.redact),
            "redact_patterns": dict(self.redact_patterns),
        }
        return {name: value for name, value in settings.items() if value}


def _similarity(value: object, dedup: str | None) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0.5 <= float(value) <= 1:
        raise InputError(
            f"similarity (--similarity) is {value!r:.80}. Give a number from 0.5 to 1."
        )
    if float(value) != SIMILARITY and dedup != "near":
        raise InputError('similarity (--similarity) needs dedup="near" (--dedup near).')
    return float(value)


def _kinds(value: object) -> tuple[str, ...]:
    if not value:
        return ()
    from tokenloom.corpus.redaction import KINDS

    asked = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for kind in asked:
        if kind not in (*KINDS, "all"):
            raise InputError(
                f"redact (--redact) has {kind!r:.80}. Give all, or any of {', '.join(KINDS)}."
            )
    return tuple(kind for kind in KINDS if kind in asked or "all" in asked)


def _patterns(value: object) -> dict[str, str]:
    if not value:
        return {}
    if isinstance(value, Mapping) and all(
        isinstance(part, str) for pair in value.items() for part in pair
    ):
        return dict(value)
    raise InputError(
        f"redact_patterns is {value!r:.80}. Give a dict from names to patterns, both strings."
    )


@functools.lru_cache(maxsize=8)
def _redactor(kinds: tuple[str, ...], patterns: tuple[tuple[str, str], ...]) -> Redactor:
    from tokenloom.corpus.redaction import Redactor

    return Redactor(kinds, dict(patterns))
