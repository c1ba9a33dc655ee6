"""Putting documents side by side in rows of bounded length, with little room to spare.

A longer document is cut into pieces: full rows, and a rest that is packed as a short document is.
No id is added, so only the first piece has the opening frame, and only the last the separator.
Each piece is a sequence of its own, with its document's origin and a `PIECE`. Packing comes after
the validation split and the shuffle, so both move whole documents.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets.manifest import PIECE
from tokenloom.datasets.parts import Part, PartInfo, joined, write_part
from tokenloom.datasets.planning import Choice, Planner, ShardPlan, units
from tokenloom.io import Location
from tokenloom.pipeline.checkpoints import once, task_name
from tokenloom.pipeline.executor import RunTasks

# Documents share a row only with those in the same window of the dataset.
WINDOW_TOKENS = 4_000_000
_LEAST_ROWS_IN_A_WINDOW = 64


class _Cut(Choice, frozen=True):
    """A choice with its long documents in pieces. No id moves, so nothing need be written."""

    pack: int = 1
    # The number of its first document in the split.
    first: int = 0

    def table(self, work: Location) -> NDArray[Any]:
        return self._pieces(super().table(work))[1]

    def read(self, work: Location) -> Part:
        part = super().read(work)
        documents, table = self._pieces(super().table(work))
        return replace(
            part,
            lengths=table["length"],
            text_bytes=table["text_bytes"],
            origins=part.origins.select(documents.tolist()),
            keys=table["key"],
            opens_row=table["opens_row"],
            pieces=table["piece"],
        )

    def _pieces(self, whole: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """Each piece's document, and the table of the pieces."""
        counts = -(-whole["length"] // self.pack)
        documents = np.repeat(np.arange(len(whole)), counts)
        table, before = whole[documents], position_ids(counts)
        table["length"] = (table["length"] - before * self.pack).clip(max=self.pack)
        table["text_bytes"] *= before == 0
        table["piece"] = _records(self.first + documents, before, counts[documents])
        return documents, table


def packed(
    work: Location, choices: Sequence[Choice], pack: int, run_tasks: RunTasks
) -> list[Choice]:
    cut: list[Choice] = []
    number = 0
    for unit in units(choices):
        if (choice := unit[0]).part.streamed:
            cut += _cut_streamed(work, unit, pack, number)
            number += 1
        else:
            lengths = choice.table(work)["length"]
            pieces = _Cut(choice.part, choice.side, choice.threshold, pack, number)
            cut.append(pieces if lengths.max(initial=0) > pack else choice)
            number += len(lengths)
    windows = Planner(work, max(WINDOW_TOKENS, pack * _LEAST_ROWS_IN_A_WINDOW)).plan(cut)
    return list(map(Choice, run_tasks(partial(_pack_window, work, pack), windows)))


def _records(number: Any, before: NDArray[Any], count: Any) -> NDArray[Any]:
    """`number` is that of each piece's document, and `count` how many pieces that has."""
    pieces = np.zeros(len(before), PIECE)
    pieces["label"] = np.where(count > 1, number, 0).astype(np.uint32)
    pieces["before"], pieces["after"] = before, count - 1 - before
    return pieces


def _cut_streamed(work: Location, unit: list[Choice], pack: int, number: int) -> Iterator[Choice]:
    """A streamed document's parts again, each ending with a piece. One is in memory at a time."""
    count = -(-sum(choice.part.tokens for choice in unit) // pack)
    text_bytes = sum(int(choice.table(work)["text_bytes"][0]) for choice in unit)
    held: list[NDArray[Any]] = []
    done = 0
    for choice in unit:
        part = choice.read(work)
        ids = np.concatenate([*held, part.ids])
        end = len(ids) - len(ids) % pack if part.unfinished else len(ids)
        held = [ids[end:]]
        if end:
            lengths = np.diff(np.r_[0:end:pack, end])
            before = done + np.arange(len(lengths))
            origins = part.origins.select([0] * len(lengths))
            pieces = _records(number, before, count)
            cut = Part(ids[:end], lengths, text_bytes * (before == 0), origins, pieces=pieces)
            yield Choice(write_part(work, "cut-", cut))
            done += len(lengths)


def _pack_window(work: Location, pack: int, window: ShardPlan) -> PartInfo:
    name = task_name("packed", window, pack)

    def write() -> PartInfo:
        parts = []
        for stretch in window.stretches:
            part = stretch.choice.read(work)
            parts.append(part.select(np.arange(len(part.lengths))[stretch.cut(part.lengths)[0]]))
        whole = joined(parts)
        assert whole.pieces is not None
        rows = _in_order(best_fit(whole.lengths, pack), whole.pieces["before"].tolist())
        opens = np.zeros(len(whole.lengths), np.bool_)
        opens[np.cumsum([0, *map(len, rows[:-1])])] = True
        ordered = whole.select(np.fromiter(chain.from_iterable(rows), np.intp))
        return write_part(work, name, replace(ordered, opens_row=opens))

    return once(work, name, PartInfo, write)


def best_fit(lengths: NDArray[Any], pack: int) -> list[list[int]]:
    """Longest first, each document goes into the fullest row that has room for it."""
    rows: list[list[int]] = []
    with_room: dict[int, list[list[int]]] = {}
    rooms: list[int] = []
    order = np.argsort(-lengths, kind="stable")
    for document, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        if (place := bisect_left(rooms, length)) < len(rooms):
            room = rooms[place]
            row = with_room[room].pop()
            if not with_room[room]:
                del with_room[room], rooms[place]
        else:
            room, row = pack, []
            rows.append(row)
        row.append(document)
        if room - length not in with_room:
            insort(rooms, room - length)
        with_room.setdefault(room - length, []).append(row)
    return rows


def _in_order(rows: list[list[int]], pieces_before: list[int]) -> list[list[int]]:
    """A row takes the place of its longest document, or else training would meet long ones first.

    One with rests takes that of the last of them, so that each comes after its full rows.
    """

    def place(row: list[int]) -> int:
        return max(filter(pieces_before.__getitem__, row), default=row[0])

    return [sorted(row) for row in sorted(rows, key=place)]


def position_ids(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """For documents laid end to end, each id's place in its own."""
    starts = np.cumsum(lengths, dtype=np.int64) - lengths
    positions = np.arange(int(lengths.sum()), dtype=np.int64)
    positions -= np.repeat(starts, lengths)
    return positions
