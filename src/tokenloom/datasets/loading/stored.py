"""Batches of built datasets, each worked out from its step's number alone.

A run is a line of places, which a mix shares among the datasets. Usually all ranks have one line,
and take a part of each step. With `shuffle_shards`, each has a line of its own, in which every
dataset has the same places, so that the ranks go through their shares at one pace.
"""

from __future__ import annotations

import logging
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn, SupportsIndex

from tokenloom.datasets.dataset import place_among
from tokenloom.datasets.loading.collating import Arrays, collate, padding_id
from tokenloom.datasets.loading.mixing import Mix
from tokenloom.datasets.loading.phases import Phase, identity, in_one_order
from tokenloom.datasets.loading.plan import POOL_STEPS, BatchPlan
from tokenloom.datasets.loading.rows import Rows
from tokenloom.datasets.loading.shuffling import Order, ShareOrder, row_order
from tokenloom.errors import InputError

_log = logging.getLogger("tokenloom")


class _Source:
    """A dataset's rows, epoch after epoch, through all phases."""

    def __init__(self, rows: Rows, number: int, plan: BatchPlan) -> None:
        self.rows, self._number, self._plan = rows, number, plan
        self._last_order: tuple[int, Order | ShareOrder | None] = -1, None

    def row_after(self, taken: int) -> int:
        """The number of the row that a line gets once it has had `taken`."""
        plan, count = self._plan, self.rows.count
        lines, line = (plan.world_size, plan.rank) if plan.shuffle_shards else (1, 0)
        laps, within = divmod(taken * lines + line, count)
        place, share = divmod(within, lines)
        held, order = self._last_order
        if order is None or held != laps:
            order = self._order(plan.epoch + laps, share)
            self._last_order = laps, order
        return order[place]

    def _order(self, epoch: int, share: int) -> Order | ShareOrder:
        plan = self._plan
        if not plan.shuffle_shards:
            return row_order(self.rows.count, plan.shuffle, epoch, source=self._number)
        assert plan.shuffle is not None
        shares = share, plan.world_size, plan.shuffle_shards
        return ShareOrder(self.rows.shard_bounds(), *shares, plan.shuffle, epoch, self._number)


@dataclass(frozen=True)
class _Span:
    """A phase's part of the line. Nothing in it depends on a later phase."""

    first_step: int
    places: range
    # Goes by the place in the whole line, or short phases would each round a small share to none.
    mix: Mix
    sources: list[_Source]
    # For each source, the rows that it has really given, less those that `mix` would have taken.
    offsets: list[int]


class Batches:
    """The batches from step `start` on, by index or in order.

    `passes` says how many times all steps and ranks together go through each dataset.
    `dropped` counts the rows that `drop_last` leaves out.
    """

    def __init__(self, phases: Sequence[Phase], plan: BatchPlan) -> None:
        self._plan = plan
        # How this rank's line is dealt.
        self._line = line = replace(plan, rank=0, world_size=1) if plan.shuffle_shards else plan
        lines = plan.world_size // line.world_size
        self._spans: list[_Span] = []
        self._steps = 0
        known: dict[object, _Source] = {}
        given: Counter[_Source] = Counter()
        for steps, weights in phases:
            used = in_one_order(weights)
            for data in used:
                if identity(data) not in known:
                    known[identity(data)] = _Source(Rows(data, plan), len(known), plan)
            sources, mix = [known[identity(data)] for data in used], Mix(list(used.values()))
            rows = steps * plan.step_rows if steps else sources[0].rows.count
            first, kept = self._steps * line.step_rows, plan.kept(rows)
            # One epoch may end in the middle of a step.
            places = range(first, first + len(range(plan.rank % lines, kept, lines)))
            offsets = [given[each] // lines - mix.taken(n, first) for n, each in enumerate(sources)]
            self._spans.append(_Span(self._steps, places, mix, sources, offsets))
            for n, source in enumerate(sources):
                taken = mix.taken(n, places.stop) + offsets[n]
                given[source] = taken * lines if steps else kept
            self._steps += -(-kept // plan.step_rows)
        plan.check_steps(self._steps, rows)
        self._last_pool: tuple[int, list[Sequence[int]]] = (-1, [])
        self.dropped = rows - kept
        passes = {key: given[source] / source.rows.count for key, source in known.items()}
        self.passes = {d: passes.get(identity(d), 0.0) for _, weights in phases for d in weights}
        for data in (source.rows.data for source in known.values()):
            if (times := self.passes[data]) > 1 and len(known) > 1 and plan.rank == 0:
                _log.warning("This mix repeats %s: it goes through it %.2f times.", data, times)

    def __len__(self) -> int:
        return self._steps - self._plan.start

    def __getitem__(self, index: SupportsIndex) -> Arrays:
        plan = self._plan
        step = plan.start + place_among(len(self), index, "batch")
        span = self._spans[bisect_right(self._spans, step, key=lambda span: span.first_step) - 1]
        located = (self._locate(span, place) for place in self._places(span, step))
        rows = [rows.row(number) for rows, number in located]
        packed = plan.boundaries or any(source.rows.packed for source in span.sources)
        pad_id = padding_id(plan.pad_id, span.sources[0].rows.data.manifest.separators)
        return collate(rows, pad_id, width=plan.window, packed=packed)

    def __getitems__(self, indices: object) -> NoReturn:
        """What torch's DataLoader calls when it is about to make batches of these batches."""
        raise InputError("These are batches already. Pass batch_size=None to the DataLoader.")

    def __iter__(self) -> Iterator[Arrays]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self):,} batches of {self._plan.batch_size:,} rows>"

    def _places(self, span: _Span, step: int) -> Sequence[int]:
        line = self._line
        within = (step - span.first_step) % line.pool_steps
        held, steps = self._last_pool
        if held != (first := step - within):
            start = first * line.step_rows
            places = range(start, min(start + line.pool_rows, span.places.stop))
            steps = line.deal(places, first // line.pool_steps, partial(self._length, span))
            self._last_pool = first, steps
        return steps[within] if within < len(steps) else ()

    def _length(self, span: _Span, place: int) -> int:
        rows, number = self._locate(span, place)
        return rows.length(number)

    def _locate(self, span: _Span, place: int) -> tuple[Rows, int]:
        is_staggered = self._plan.shuffle_shards and len(span.sources) > 1
        number, taken = self._staggered(span, place) if is_staggered else span.mix.at(place)
        source = span.sources[number]
        return source.rows, source.row_after(taken + span.offsets[number])

    def _staggered(self, span: _Span, place: int) -> tuple[int, int]:
        """As `Mix.at`, but each rank goes round a pool's steps from another one.

        Or all would take a rare dataset's row at once, and no step would have the weights' shares.
        """
        size, mix = self._plan.batch_size, span.mix
        low = place - (place - span.places.start) % (POOL_STEPS * size)
        high = min(low + POOL_STEPS * size, span.places.stop)
        turn = self._plan.rank * size
        number, taken = mix.at(low + (place - low + turn) % (high - low))
        before, skipped, after = (
            mix.taken(number, n) for n in (low, low + turn % (high - low), high)
        )
        return number, before + (taken - skipped) % (after - before)
