"""Finding special tokens in text."""

import re
from collections.abc import Iterator
from functools import lru_cache

from tokenloom.errors import InputError


def find(tokens: frozenset[str], text: str) -> Iterator[re.Match[str]]:
    if not tokens:
        return iter(())
    initial, pattern = _finder(tokens)
    # Most texts hold none, and a search for one character runs many times faster than a pattern.
    return pattern.finditer(text) if initial in text else iter(())


def refuse(tokens: frozenset[str], text: str) -> None:
    for match in find(tokens, text):
        raise InputError(
            f"The text holds the disallowed special token {match[0]!r}. Put it in allowed_special "
            "to get its id, or pass disallowed_special=() to encode it as ordinary text."
        )


@lru_cache(maxsize=64)
def _finder(tokens: frozenset[str]) -> tuple[str, re.Pattern[str]]:
    longest_first = sorted(tokens, key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, longest_first)))
    initials = {token[:1] for token in tokens}
    return initials.pop() if len(initials) == 1 else "", pattern
