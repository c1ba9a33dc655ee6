"""The patterns that make each term a word of its own, and the terms that such a pattern lists.

One Split isolates the terms, and each later Split starts with a branch that passes a term whole.
Any engine runs them as regular expressions. Ours reads the terms back, and looks them up in a trie.
"""

import re
from collections.abc import Iterable

_ISOLATING = (r" ?(?<![\p{L}\p{M}\p{N}])(?:", r")(?![\p{L}\p{M}\p{N}])")
_PASSING = (r"\A ?(?:", r")\z|")
_SIGNS = r"\\^$.|?*+()\[\]{}"
_TERM = rf"(?:[^{_SIGNS}]|\\[{_SIGNS}])+"


def isolating(terms: Iterable[str]) -> str:
    """Matches a term that no letter, mark or digit touches, with the space before it."""
    return _listing(terms).join(_ISOLATING)


def passing(terms: Iterable[str], pattern: str) -> str:
    """As `pattern`, but for a text that is only a term, bare or after a space."""
    return _listing(terms).join(_PASSING) + pattern


def isolated_by(source: str) -> list[str]:
    terms, rest = _read(source, *_ISOLATING)
    return [] if rest else terms


def passed_by(source: str) -> tuple[list[str], str]:
    """The terms, if any, and the pattern for all other text."""
    return _read(source, *_PASSING)


def _listing(terms: Iterable[str]) -> str:
    longest_first = sorted(set(terms), key=lambda term: (-len(term), term))
    return "|".join(re.sub(f"[{_SIGNS}]", r"\\\g<0>", term) for term in longest_first)


def _read(source: str, opening: str, closing: str) -> tuple[list[str], str]:
    if source.startswith(opening):
        listing, closed, rest = source.removeprefix(opening).partition(closing)
        terms = [re.sub(r"\\(.)", r"\1", term) for term in re.findall(_TERM, listing)]
        if closed and terms and _listing(terms) == listing and all(t == t.strip() for t in terms):
            return terms, rest
    return [], source
