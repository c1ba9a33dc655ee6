"""Patterns to the tables that find their matches.

Many tokenizers have no pattern, and few need backtracking, so those parts are imported on use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tokenloom import unicode
from tokenloom.tokenizer.engine.compiling.packing import Section, class_table, code_table
from tokenloom.tokenizer.engine.host_finder import pattern_key
from tokenloom.tokenizer.spec.pattern import Pattern

if TYPE_CHECKING:
    from tokenloom.tokenizer.patterns.automaton import Automaton


def automaton_of(pattern: Pattern) -> Automaton | None:
    from tokenloom.tokenizer.patterns.automaton import compile_automaton

    return compile_automaton(pattern.source, literal=pattern.literal)


def automaton_tables(automaton: Automaton) -> Section:
    return {
        "classes": code_table(automaton.classes),
        "transitions": automaton.transitions,
        "columns": automaton.transitions.shape[1],
    }


def automaton_finder(automaton: Automaton, source: str) -> Section:
    starters = automaton.transitions[1][automaton.classes] != 0
    return {
        "source": source,
        "automaton": automaton_tables(automaton),
        "starters": class_table(starters),
    }


def class_finder(members: NDArray[np.bool_]) -> Section:
    from tokenloom.tokenizer.patterns.automaton import automaton_of_class

    return automaton_finder(automaton_of_class(members, repeat=False), "of one character")


def finder(pattern: Pattern) -> Section:
    if automaton := automaton_of(pattern):
        return automaton_finder(automaton, pattern.source)
    from tokenloom.tokenizer.patterns.backtracking import compile_finder

    # A pattern that cannot run is refused now, and not at the first text.
    compile_finder(pattern.source, literal=pattern.literal)
    return {"source": pattern_key(pattern.source, pattern.literal)}


def is_local(pattern: Pattern) -> bool:
    """Whether the matches around a lone space are plainly free of text that is far from it."""
    if pattern.literal and len(pattern.source) == 1:
        return True
    if (automaton := automaton_of(pattern)) is None:
        return False
    consumed = (automaton.transitions >> 1).max(axis=0).astype(bool)[automaton.classes]
    return not np.any(consumed & ~unicode.members("space"))
