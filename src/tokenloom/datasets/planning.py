"""Each shard as stretches of parts: planned from the parts' tables alone, and read later."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenloom.datasets.parts import (
    Part,
    PartInfo,
    gathered,
    is_uniform,
    read_ids,
    read_labels,
    read_lines,
    read_mask,
    read_part,
    read_table,
)
from tokenloom.io import Location

# For a `Planner` that is to make one shard.
NO_LIMIT = 2**62


class Choice(Struct, frozen=True, array_like=True, gc=False):
    """Some of a part's documents: all, or those on one side of a split."""

    part: PartInfo
    side: Literal["both", "training", "validation"] = "both"
    # Documents with a lower key are held out.
    threshold: int = 0

    def rows(self, table: NDArray[Any]) -> NDArray[np.intp]:
        kept = np.ones(len(table), np.bool_)
        if self.side != "both":
            kept = (table["key"] < np.uint64(self.threshold)) == (self.side == "validation")
        return np.flatnonzero(kept)

    def table(self, work: Location) -> NDArray[Any]:
        return self.chosen(read_table(work, self.part))

    def chosen(self, table: NDArray[Any]) -> NDArray[Any]:
        return table if self.side == "both" else table[self.rows(table)]

    def of(self, table: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
        """The chosen documents' share of a column that has a value for each id."""
        if self.side == "both":
            return values
        rows, lengths = self.rows(table), table["length"]
        return gathered(values, (np.cumsum(lengths) - lengths)[rows], lengths[rows])

    def read(self, work: Location) -> Part:
        part, rows = read_part(work, self.part), self.rows(read_table(work, self.part))
        return part if len(rows) == self.part.documents else part.select(rows)


class Stretch(Struct, frozen=True, array_like=True, gc=False):
    """The ids `start` to `stop` of a choice's documents, laid end to end."""

    choice: Choice
    start: int
    stop: int
    # Whether it begins inside a document.
    continues: bool

    def cut(self, lengths: NDArray[Any]) -> tuple[slice, NDArray[np.int64]]:
        """Which of the chosen documents it touches, and how much of each."""
        ends = np.cumsum(lengths)
        first = int(np.searchsorted(ends, self.start, side="right"))
        rows = slice(first, int(np.searchsorted(ends, self.stop)) + 1)
        return rows, np.diff(ends[rows].clip(max=self.stop), prepend=self.start)


class StretchReader:
    """Reads stretches. Small shards take many from one part, so the last part is remembered."""

    def __init__(self, work: Location, source_numbers: dict[str, int]) -> None:
        self._work, self._source_numbers = work, source_numbers
        self._table = lru_cache(1)(lambda choice: read_table(work, choice.part))
        self._chosen = lru_cache(1)(lambda c: c.chosen(self._table(c)))
        self._ids = lru_cache(1)(lambda c: c.of(self._table(c), read_ids(work, c.part)))
        self._mask = lru_cache(1)(lambda c: c.of(self._table(c), read_mask(work, c.part)))
        self._labels = lru_cache(1)(self._read_labels)
        self._lines = lru_cache(1)(lambda c: self._among(c, read_lines(work, c.part)))

    def ids(self, stretch: Stretch) -> NDArray[Any]:
        """Every id of every layout passes here once, on its way into its shard."""
        return np.asarray(self._ids(stretch.choice)[stretch.start : stretch.stop])

    def mask(self, stretch: Stretch) -> NDArray[np.bool_]:
        return np.asarray(self._mask(stretch.choice)[stretch.start : stretch.stop])

    def lengths(self, stretch: Stretch) -> NDArray[np.int64]:
        return self._cut(stretch)[1]

    def opens_row(self, stretch: Stretch) -> NDArray[np.bool_]:
        return np.asarray(self._chosen(stretch.choice)["opens_row"][self._cut(stretch)[0]])

    def pieces(self, stretch: Stretch) -> NDArray[Any]:
        return np.asarray(self._chosen(stretch.choice)["piece"][self._cut(stretch)[0]])

    def origins(self, stretch: Stretch) -> list[list[Any]]:
        """The columns of its `OriginRow`s."""
        found, rows = self._labels(stretch.choice), self._cut(stretch)[0]
        sources = _mapped(self._source_numbers.__getitem__, found["sources"][rows])
        return [*(found[name][rows] for name in ("ids", "langs", "domains")), sources]

    def places(self, stretch: Stretch, public: Callable[[str], str]) -> list[list[Any]]:
        """The files, by their `public` names, and the lines."""
        choice, rows = stretch.choice, self._cut(stretch)[0]
        return [_mapped(public, self._labels(choice)["files"][rows]), self._lines(choice)[rows]]

    def _cut(self, stretch: Stretch) -> tuple[slice, NDArray[np.int64]]:
        return stretch.cut(self._chosen(stretch.choice)["length"])

    def _read_labels(self, choice: Choice) -> dict[str, list[Any]]:
        found = read_labels(self._work, choice.part)
        return {name: self._among(choice, column) for name, column in found.items()}

    def _among(self, choice: Choice, column: list[Any]) -> list[Any]:
        if choice.side == "both":
            return column
        return list(map(column.__getitem__, choice.rows(self._table(choice)).tolist()))


def _mapped(function: Callable[[str], object], names: list[str]) -> list[Any]:
    """Calls `function` once for each distinct name."""
    if is_uniform(names):
        return [function(names[0])] * len(names)
    return list(map({name: function(name) for name in set(names)}.__getitem__, names))


class ShardPlan(Struct):
    """What one shard holds."""

    stretches: list[Stretch] = []
    sequences: int = 0
    tokens: int = 0
    later_pieces: int = 0

    @property
    def continues(self) -> bool:
        return self.stretches[0].continues

    def add(self, stretch: Stretch, documents: int) -> None:
        self.sequences += documents - (stretch.continues and bool(self.stretches))
        self.tokens += stretch.stop - stretch.start
        self.stretches.append(stretch)


class Planner:
    """Where shards end depends only on the documents, not on how they were cut into parts.

    A document or packed row that does not fit starts the next shard. One that is streamed, or is
    longer than a shard, runs on into further shards.
    """

    def __init__(self, work: Location, limit: int, separator_ids: int = 0) -> None:
        self._work, self._limit, self._separator_ids = work, limit, separator_ids
        # Only the last still grows.
        self.plans = [ShardPlan()]
        self._inside_a_document = False
        self.text_bytes = 0
        self.empty_documents = 0

    def plan(self, choices: Iterable[Choice]) -> list[ShardPlan]:
        for choice in choices:
            self.add(choice)
        return [plan for plan in self.plans if plan.stretches]

    def add(self, choice: Choice) -> None:
        table = choice.table(self._work)
        self.text_bytes += int(table["text_bytes"].sum())
        if choice.part.streamed:
            self._run_on(choice, 0, choice.part.tokens)
            self._inside_a_document &= choice.part.unfinished
        else:
            # Media have ids and no text. So has the template of a chat that says nothing.
            is_bare = choice.part.masked | (table["length"] <= self._separator_ids)
            is_bare &= table["piece"]["before"] == 0
            self.empty_documents += int(((table["text_bytes"] == 0) & is_bare).sum())
            self._add_whole(choice, table)

    def _add_whole(self, choice: Choice, table: NDArray[Any]) -> None:
        rows = np.append(np.flatnonzero(table["opens_row"]), len(table))
        bounds = np.append(0, np.cumsum(table["length"]))[rows]
        done = 0
        while done < len(bounds) - 1:
            plan, start = self.plans[-1], int(bounds[done])
            end = int(np.searchsorted(bounds, start + self._limit - plan.tokens, side="right")) - 1
            if end > done:
                stretch = Stretch(choice, start, int(bounds[end]), continues=False)
                plan.add(stretch, int(rows[end] - rows[done]))
                pieces = table["piece"][rows[done] : rows[end]]
                plan.later_pieces += int(np.count_nonzero(pieces["before"]))
                done = end
            elif plan.tokens:
                self.plans.append(ShardPlan())
            else:
                self._run_on(choice, start, int(bounds[done + 1]))
                self._inside_a_document = False
                done += 1

    def _run_on(self, choice: Choice, start: int, stop: int) -> None:
        while start < stop:
            if self.plans[-1].tokens == self._limit:
                self.plans.append(ShardPlan())
            end = min(stop, start + self._limit - self.plans[-1].tokens)
            self.plans[-1].add(Stretch(choice, start, end, self._inside_a_document), 1)
            start, self._inside_a_document = end, True


def units(choices: Iterable[Choice]) -> Iterator[list[Choice]]:
    """Each part of whole documents alone, and the parts of each streamed document together."""
    unit: list[Choice] = []
    for choice in choices:
        unit.append(choice)
        if not choice.part.unfinished:
            yield unit
            unit = []
