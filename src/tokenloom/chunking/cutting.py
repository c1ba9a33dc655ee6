"""The loop that makes chunks: guess how far one reaches, and count it at the best boundaries.

The kernel does that much. Overlaps, and chunks that end at no boundary, are settled here.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from tokenloom import _kernel
from tokenloom.chunking.budget import TokenBudget, TokenLocator
from tokenloom.chunking.code import Code
from tokenloom.chunking.graphemes import edge_after, edge_before, is_edge, splits_surrogates
from tokenloom.chunking.markdown import Outline, outline
from tokenloom.chunking.patterns import rules, word_starts
from tokenloom.errors import InputError

# How many characters past its reach a chunk is tried, where only white space or the rest of a
# grapheme cluster lies between.
_STRETCH = 64
# After this many boundaries that do not fit, the reach is worth measuring from the chunk's start.
_ROUGH_TRIES = 3


@dataclass(frozen=True, slots=True)
class Chunk:
    """`text` is the source's `[start:end]`, and takes `count` tokens with its special ones."""

    text: str
    start: int
    end: int
    count: int


class Cutter:
    def __init__(self, budget: TokenBudget, code: Code | None, overlap: int) -> None:
        """Without `code`, the text is prose or Markdown."""
        self._budget = budget
        self._text = budget.text
        self._overlap = overlap
        self._tok = budget.tokenizers[0]
        self._locator = TokenLocator(self._tok, budget.text)
        self._starts = code.starts if code else partial(word_starts, budget.text)
        headings, fence_edges = Outline({}, []) if code else outline(budget.text)
        self._finder = _kernel.ChunkFinder(
            rules(),
            budget.text,
            chunk_type=Chunk,
            count_within=budget.count_within,
            is_edge=is_edge,
            reaches=budget.rough_reaches(),
            stretch=_STRETCH,
            rough_tries=_ROUGH_TRIES,
            headings=[(start, *heading) for start, heading in headings.items()],
            fence_edges=fence_edges,
            ends=code.ends if code else None,
        )

    def chunks(self) -> list[Chunk]:
        chunks = [Chunk("", 0, 0, 0)]
        while (last := chunks[-1]).end < len(self._text):
            if self._overlap:
                found = self._finder.roughly(self._overlap_start(last, self._overlap), last.end)
                chunks.append(found or self._after(last))
            else:
                self._finder.extend(chunks, last.end)
                if chunks[-1].end < len(self._text):
                    chunks.append(self._after(chunks[-1]))
        del chunks[0]
        return chunks

    def _after(self, last: Chunk) -> Chunk:
        """The next chunk, where the rough reach gave none."""
        done = last.end
        tried: dict[int, int] = {}
        # The overlap gives way before a word or a function does.
        for halvings in range(self._overlap.bit_length() + 1):
            start = self._overlap_start(last, self._overlap >> halvings)
            if start not in tried:
                tried[start] = reach = self._budget.reach(start)
                if found := self._finder.within(start, done, reach):
                    return found
        for start, reach in tried.items():
            if found := self._first_fit(start, self._cluster_ends(start, done, reach)):
                return found
        return self._inside_cluster(done, tried[done])

    def _first_fit(self, start: int, ends: Iterable[int]) -> Chunk | None:
        for end in ends:
            text = self._text[start:end]
            if (count := self._budget.count_within(text)) is not None:
                return Chunk(text, start, end, count)
        return None

    def _cluster_ends(self, start: int, done: int, reach: int) -> Iterator[int]:
        text = self._text
        for position in _retreat(reach, done):
            if (end := edge_before(text, done, position)) == done:
                break
            yield end
        end = edge_after(text, done, done + 1, max(reach, done) + _STRETCH)
        if is_edge(text, start, end):
            yield end

    def _inside_cluster(self, start: int, reach: int) -> Chunk:
        text = self._text
        shortest = start + 1 + splits_surrogates(text, start + 1)
        ends = [end for end in _retreat(reach, shortest) if not splits_surrogates(text, end)]
        if found := self._first_fit(start, [*ends, shortest]):
            return found
        character = text[start:shortest]
        raise InputError(
            f"The character {character!r} at {start} takes {self._budget.most(character)} tokens "
            f"alone, and max_tokens is {self._budget.limit}. Raise max_tokens."
        )

    def _overlap_start(self, last: Chunk, tokens: int) -> int:
        if not tokens or len(last.text) < 2:
            return last.end
        text, done = self._text, last.end
        first = max(self._locator.behind(last.start, done, tokens), last.start + 1)
        for start in self._overlap_starts(last, first):
            if self._tok.count(text[start:done], add_special_tokens=False) <= tokens:
                return start
        return done

    def _overlap_starts(self, last: Chunk, first: int) -> Iterator[int]:
        for start in self._starts(first, last.end):
            if is_edge(self._text, last.start, start):
                yield start
        for length in _retreat(last.end - first, 0):
            yield edge_after(self._text, last.start, last.end - length, last.end)


def _retreat(position: int, floor: int) -> Iterator[int]:
    """Positions above `floor`: one by one at first, and then by growing steps."""
    first = position
    while position > floor:
        yield position
        position -= 1 + (first - position) // 4
