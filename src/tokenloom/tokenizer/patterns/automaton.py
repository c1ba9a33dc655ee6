"""Compiles a pattern to the one smallest table that finds its matches without backtracking.

The pattern's tree becomes a graph of steps. A state is the steps still in the running, best first.
When one of them finishes, those behind it are dropped, since a backtracker would never try them.
"""

import functools
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenloom.tokenizer.patterns.charsets import MAX_PARTITIONED_SETS, Partition, number_rows
from tokenloom.tokenizer.patterns.parser import parse
from tokenloom.tokenizer.patterns.tree import (
    Atomic,
    Chars,
    Choice,
    Look,
    Node,
    Repeat,
    Series,
    can_be_empty,
    char_sets,
)

_MAX_CLASSES = 255
_DEAD, _START = 0, 1

_Table = NDArray[np.intp]

_MAX_STEPS = 20_000
_MAX_STATES = 4_000
_MAX_VISITS = 2_000_000
_FINISH = 0


class Automaton(Struct, frozen=True, eq=False):
    """Finds the end of the match that starts at a given place, if one does.

    `classes` gives each code point's column in `transitions`; the last column is the end of text.
    State 0 is dead and state 1 is the start. An entry is `next_state << 1 | flag`, where the flag
    says that a match ends just before this character. A scanner runs until the dead state, and
    the last flagged position wins.

    Two automata are equal exactly when they find the same match in every text.
    """

    classes: NDArray[np.uint8]
    transitions: NDArray[np.uint16]

    def __post_init__(self) -> None:
        self.classes.flags.writeable = self.transitions.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Automaton)
            and np.array_equal(self.transitions, other.transitions)
            and np.array_equal(self.classes, other.classes)
        )

    def __hash__(self) -> int:
        return hash(self.transitions.tobytes())


@functools.lru_cache(maxsize=32)
def compile_automaton(source: str, *, literal: bool = False) -> Automaton | None:
    """None if the pattern can match an empty text, needs backtracking or is too large."""
    root = parse(source, literal=literal)
    if can_be_empty(root) or len(char_sets(root)) > MAX_PARTITIONED_SETS:
        return None
    try:
        return _compile(root)
    except NeedsBacktracking:
        return None


def automaton_of_class(members: NDArray[np.bool_], *, repeat: bool) -> Automaton:
    """Matches one member, or with `repeat` the longest run of them."""
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False))
    one = Chars(tuple(edges.tolist()))
    return _compile(Repeat(one, 1, None) if repeat else one)


def _compile(root: Node) -> Automaton:
    partition = Partition(char_sets(root))
    table = np.array(determinize(root, partition), np.intp)
    table = _merge_states(_drop_overridden_flags(table))
    merged_classes, kept_columns = number_rows(table[:, :-1].T)
    if len(kept_columns) > _MAX_CLASSES:
        raise NeedsBacktracking
    run_classes = merged_classes[partition.run_classes].astype(np.uint8)
    return Automaton(
        classes=np.repeat(run_classes, partition.run_lengths),
        transitions=np.ascontiguousarray(table[:, [*kept_columns, -1]], np.uint16),
    )


def sure_to_match(table: _Table) -> NDArray[np.bool_]:
    """The states from which a flag follows, whatever the text."""
    targets, flags = table >> 1, (table & 1).astype(bool)
    will_flag: NDArray[np.bool_] = np.arange(len(table)) != _DEAD
    while True:
        narrowed = will_flag & (flags | will_flag[targets]).all(axis=1)
        if np.array_equal(narrowed, will_flag):
            return will_flag
        will_flag = narrowed


def _drop_overridden_flags(table: _Table) -> _Table:
    """Clear each flag that a later one is sure to follow, so that a+ and a++ come out equal."""
    targets = table >> 1
    return np.where(sure_to_match(table)[targets], targets << 1, table)


def _merge_states(table: _Table) -> _Table:
    """Moore's algorithm: split blocks of states until no input tells a block's members apart.

    The states arrive in breadth-first order, and numbering blocks by first member keeps that.
    """
    targets, flags = table >> 1, table & 1
    blocks = np.zeros(len(table), np.intp)
    while True:
        refined, firsts = number_rows(blocks[targets] << 1 | flags)
        if np.array_equal(refined, blocks):
            break
        blocks = refined
    if len(firsts) == 1:  # Nothing can match, but a scanner still needs somewhere to start.
        firsts = [_DEAD, _START]
    merged: _Table = (blocks[targets] << 1 | flags)[firsts]
    return merged


class NeedsBacktracking(Exception):
    """The pattern has no state machine, or none of a useful size."""


class _Step(NamedTuple):
    """If the next character is in one of these columns, go on to each successor, best first."""

    columns: frozenset[int]
    successors: tuple[int, ...]
    consumes: bool = False


def determinize(root: Node, partition: Partition) -> list[list[int]]:
    """Rows of transitions as Automaton has them, before they are minimized."""
    graph = _Graph(partition)
    states = [(), (graph.add(root, _FINISH),)]
    numbers = {state: number for number, state in enumerate(states)}
    rows = []
    for state in states:
        row = []
        for column in range(partition.size + 1):
            following, finished = graph.advance(state, column)
            if following not in numbers:
                numbers[following] = len(states)
                states.append(following)
            row.append(numbers[following] << 1 | finished)
        rows.append(row)
        if len(states) > _MAX_STATES or graph.visits > _MAX_VISITS:
            raise NeedsBacktracking
    return rows


class _Graph:
    def __init__(self, partition: Partition) -> None:
        self.classes_in = partition.classes_in
        self.every_column = frozenset(range(partition.size + 1))  # The last is the end of text.
        self.steps = [_Step(self.every_column, ())]
        self.visits = 0

    def advance(self, state: tuple[int, ...], column: int) -> tuple[tuple[int, ...], bool]:
        """The state after a character, and whether a match ends before that character."""
        following: dict[int, None] = {}
        seen: set[int] = set()
        pending = list(reversed(state))
        while pending and pending[-1] != _FINISH:
            number = pending.pop()
            self.visits += 1
            columns, successors, consumes = self.steps[number]
            if column in columns and number not in seen:
                seen.add(number)
                if consumes:
                    following[successors[0]] = None
                else:
                    pending += reversed(successors)
        return tuple(following), bool(pending)

    def add(self, node: Node, then: int) -> int:
        """The step that matches the node and goes on to `then`."""
        match node:
            case Chars(members):
                return self.step(self.classes_in[members], then, consumes=True)
            case Series(items):
                for item in reversed(items):
                    then = self.add(item, then)
                return then
            case Choice(options):
                return self.step(self.every_column, *(self.add(each, then) for each in options))
            case Repeat():
                return self.add_repeat(node, then, give_up=then)
            case Atomic(Repeat(body, lazy=False) as repeat):
                others = self.every_column - self.single_char(body)
                return self.add_repeat(repeat, then, give_up=self.step(others, then))
            case Atomic(body):
                return self.step(self.single_char(body), then, consumes=True)
            case Look(behind=False):
                return self.step(self.lookahead(node), then)
        raise NeedsBacktracking

    def add_repeat(self, repeat: Repeat, then: int, give_up: int) -> int:
        """`give_up` is where to go on stopping short of the most turns allowed."""
        if repeat.most != 1 and can_be_empty(repeat.body):
            raise NeedsBacktracking

        def fork(again: int) -> tuple[int, int]:
            return (give_up, again) if repeat.lazy else (again, give_up)

        if repeat.most is None:
            start = self.step(self.every_column)
            self.steps[start] = _Step(self.every_column, fork(self.add(repeat.body, start)))
        else:
            start = then
            for _ in range(repeat.most - repeat.least):
                start = self.step(self.every_column, *fork(self.add(repeat.body, start)))
        for _ in range(repeat.least):
            start = self.add(repeat.body, start)
        return start

    def single_char(self, node: Node) -> frozenset[int]:
        match node:
            case Chars(members):
                return self.classes_in[members]
            case Choice(options):
                return frozenset().union(*map(self.single_char, options))
        raise NeedsBacktracking

    def lookahead(self, node: Node) -> frozenset[int]:
        """The columns before which the node matches, if one character settles that."""
        match node:
            case Look(body, behind=False, negated=negated):
                columns = self.lookahead(body)
                return self.every_column - columns if negated else columns
            case Choice(options):
                return frozenset().union(*map(self.lookahead, options))
            case Repeat(body, least=1):
                return self.lookahead(body)
        return self.single_char(node)

    def step(self, columns: frozenset[int], *successors: int, consumes: bool = False) -> int:
        if len(self.steps) > _MAX_STEPS:
            raise NeedsBacktracking
        self.steps.append(_Step(columns, successors, consumes))
        return len(self.steps) - 1
