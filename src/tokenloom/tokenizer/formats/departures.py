"""Where the engine of a format that we write gives other ids than the tokenizer."""

import re
from collections.abc import Iterable

from msgspec import Struct


class Departure(Struct, frozen=True):
    """One that no file could avoid, and that published models of the same kind have too."""

    description: str
    # Finds something in every text whose ids this can change. In the regex package's dialect.
    pattern: str

    def __str__(self) -> str:
        return self.description


def any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, texts)) or "(?!)"
