"""The tables that find the terms which a pattern lists."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from tokenloom import unicode
from tokenloom.tokenizer.engine.compiling.packing import (
    Section,
    among,
    class_table,
    code_table,
    trie,
)


def lookup(texts: Sequence[str]) -> Section:
    return {"count": len(texts), "trie": trie(text.encode() for text in texts)}


def finder(terms: Sequence[str]) -> Section:
    tables = {
        "starters": class_table(among({ord(term[0]) for term in terms})),
        "in_word": code_table(_in_word().astype(np.uint8)),
    }
    return {"source": "of terms", "terms": lookup(terms) | tables}


def reach(terms: Sequence[str]) -> int | None:
    """From how many bytes away text can decide whether a term is found. None if from any.

    A match hides those that start inside it, and each of those would have hidden others.
    """
    inside: dict[str, set[str]] = defaultdict(set)
    for first, *others in map(_words, terms):
        inside[first].update(others)
    depths: dict[str, int] = {}
    try:
        for word in TopologicalSorter(inside).static_order():
            depths[word] = 1 + max(map(depths.__getitem__, inside.get(word, ())), default=0)
    except CycleError:
        return None
    return max(depths.values()) * max(len(term.encode()) for term in terms)


def _words(term: str) -> Iterator[str]:
    """Each run of letters, marks and digits, and each other character."""
    for is_word, run in groupby(term, lambda character: _in_word()[ord(character)]):
        text = "".join(run)
        yield from [text] if is_word else text


@functools.cache
def _in_word() -> NDArray[np.bool_]:
    return unicode.members("L") | unicode.members("M") | unicode.members("N")
