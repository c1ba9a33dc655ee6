"""The boundaries of source code: between the units of its syntax, at a line's start if possible.

A unit is one of the largest pieces of the syntax tree that fit a chunk.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tokenloom.chunking.budget import TokenBudget, token_edges
from tokenloom.chunking.languages import parse
from tokenloom.chunking.patterns import with_plain_line_ends, word_starts

_DECORATORS = {"decorator", "attribute_item"}
# Where they end a line, these stay whole with an error inside, which in C is often just a macro.
_FUNCTION = re.compile("function|method|constructor|template_declaration|decorated_definition")
_REST_OF_LINE = re.compile(r"[ \t;]*+(?:[\r\n]|//|/\*|#|\Z)")
# A span that holds this many tokens too many in place is not worth counting alone.
_HOPELESS = 32

_LINE_END = re.compile("\n")
_SPACES = re.compile(r"\s*")
# The depth of a boundary that starts no node.
_DEEPEST = 1 << 30


class _Unit(NamedTuple):
    start: int
    end: int
    # Of the outermost node that starts here, where the file's own statements have 0.
    depth: int
    # False for a string, a comment or the like that is too long, and has no parts.
    whole: bool
    kind: str


def _units(budget: TokenBudget, language: str) -> list[_Unit]:
    """In order, each with the decorators and comments that lead up to it if those fit too."""
    text, fits = budget.text, _span_test(budget)
    joined: list[_Unit] = []
    # How many of the last units are comments or decorators, with no blank line among them.
    leading = 0
    for unit in _largest_nodes(text, language, fits):
        line_ends = text.count("\n", joined[-1].end - 1, unit.start) if joined else 1
        if line_ends > 1 and joined[-1].kind not in _DECORATORS:
            leading = 0
        if not unit.whole:
            leading = 0
        elif unit.kind in _DECORATORS or ("comment" in unit.kind and (line_ends or leading)):
            leading += 1
        elif leading:
            leaders = range(len(joined) - leading, len(joined))
            decorator = [at for at in leaders if joined[at].kind in _DECORATORS][:1]
            for at in (leaders[0], *decorator):
                if fits(joined[at].start, unit.end):
                    unit = unit._replace(start=joined[at].start, depth=joined[at].depth)
                    del joined[at:]
                    break
            leading = 0
        joined.append(unit)
    return joined


def _largest_nodes(text: str, language: str, fits: Callable[[int, int], bool]) -> Iterator[_Unit]:
    source = text.encode(errors="replace")
    position = _character_positions(source)
    tree = parse(language, source)
    if tree is None:
        return
    # Each node comes with its depth, and that of the outermost node which starts where it does.
    pending = [(node, 0, 0) for node in reversed(tree.root_node.children)]
    while pending:
        node, depth, outermost = pending.pop()
        start, end = position(node.start_byte), position(node.end_byte)
        broken = node.has_error and not (
            _FUNCTION.search(node.type) and _REST_OF_LINE.match(text, end)
        )
        # Python's grammar leaves the comment on a block's first statement outside the block.
        loose = broken or (language == "python" and node.type == "block")
        if start == end or (end - start < 8 and text[start:end].isspace()):
            continue
        if not loose and fits(start, end):
            yield _Unit(start, end, outermost, True, node.type)
        elif children := node.children:
            pending += [(child, depth + 1, depth + 1) for child in reversed(children[1:])]
            pending.append((children[0], depth + 1, outermost))
        else:
            yield _Unit(start, end, outermost, False, node.type)


def _character_positions(source: bytes) -> Callable[[int], int]:
    """From positions in UTF-8."""
    if source.isascii():
        return int
    positions = np.zeros(len(source) + 1, np.uint32)
    np.cumsum(np.frombuffer(source, np.uint8) >> 6 != 2, out=positions[1:])
    return positions.item


def _span_test(budget: TokenBudget) -> Callable[[int, int], bool]:
    """Whether a span fits. Counting every level of a deep tree would take quadratic time."""
    text = budget.text
    starts = [np.ascontiguousarray(token_edges(tok, text)[::2]) for tok in budget.tokenizers]

    def fits(start: int, end: int) -> bool:
        if end - start > budget.limit:
            for positions in starts:
                first, last = positions.searchsorted(np.array((start, end), np.int32))
                if last - first > budget.limit + _HOPELESS:
                    return False
        return budget.fits(text[start:end])

    return fits


class _Cut(NamedTuple):
    position: int
    mid_line: bool
    depth: int


_position, _start = attrgetter("position"), attrgetter("start")


class Code:
    def __init__(self, budget: TokenBudget, language: str) -> None:
        self._text = with_plain_line_ends(budget.text)
        found = _units(budget, language)
        self._whole = [unit for unit in found if unit.whole]
        self._cuts = sorted(_cuts(self._text, found))

    def ends(self, start: int, done: int, reach: int) -> Iterator[int]:
        """Where a chunk might end, best first and past `done`, where the last one ended."""
        spaces = _SPACES.match(self._text, done, reach)
        first = spaces.end() if spaces else done
        low, high = (bisect_right(self._cuts, at, key=_position) for at in (first, reach))
        # Else a signature or an opening bracket, being shallower than what follows, would be
        # a chunk of its own.
        too_soon = done + (reach - done) // 4

        def rank(cut: _Cut) -> tuple[bool, int, int]:
            early = cut.depth > 0 and cut.position < too_soon
            return cut.mid_line, _DEEPEST + 1 if early else cut.depth, -cut.position

        yield from map(_position, sorted(self._cuts[low:high], key=rank))
        unit = self._unit_at(first)
        if unit is None:
            yield from reversed(list(word_starts(self._text, first + 1, reach + 1)))
            return
        # The unit fits alone, whatever the reach says, so what precedes it has to go.
        yield unit.end
        if start == done:
            low, high = (bisect_right(self._cuts, at, key=_position) for at in (done, first))
            yield from map(_position, sorted(self._cuts[low:high], key=rank))

    def starts(self, first: int, done: int) -> Iterator[int]:
        """Where an overlap might start, best first, from `first` up to `done`."""
        last = first + len(self._text[first:done].rstrip())
        lines = (found.end() for found in _LINE_END.finditer(self._text, first - 1, last))
        return chain(lines, word_starts(self._text, first, done))

    def _unit_at(self, position: int) -> _Unit | None:
        before = bisect_right(self._whole, position, key=_start)
        unit = self._whole[before - 1] if before else None
        return unit if unit and position < unit.end else None


def _cuts(text: str, found: list[_Unit]) -> Iterator[_Cut]:
    """Every line's start that lies in no whole unit, and the edges of units."""
    free = 0
    for unit in found:
        lines = [line_end.end() for line_end in _LINE_END.finditer(text, free, unit.start)]
        if lines and not text[lines[-1] : unit.start].strip():
            yield _Cut(lines.pop(), False, unit.depth)
        yield from (_Cut(line, False, _DEEPEST) for line in lines)
        # A unit such as a directive or a line comment may take in its line's end.
        yield _Cut(unit.start, text[unit.start - 1] != "\n", unit.depth)
        if unit.whole:
            yield _Cut(unit.end, text[unit.end - 1] != "\n", _DEEPEST)
        free = unit.end if unit.whole else unit.start
    yield from (_Cut(end.end(), False, _DEEPEST) for end in _LINE_END.finditer(text, free))
