"""Writing a mix: each source's share of a number of tokens, spread evenly through the shards.

A source is taken whole for as many epochs as fit its share, and then a random sample fills it.
Each copy of a document is keyed by how far through that share it lies, and all are sorted by key.
"""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenloom.arguments import whole_number
from tokenloom.datasets.manifest import Share
from tokenloom.datasets.parts import PartInfo, read_labels, read_table, write_part
from tokenloom.datasets.planning import Choice, units
from tokenloom.datasets.shuffling import copies_at_once, in_key_order, order_keys
from tokenloom.errors import InputError
from tokenloom.io import Location, shown
from tokenloom.pipeline.checkpoints import once, task_name
from tokenloom.pipeline.executor import RunTasks

MOST_EPOCHS = 10_000
# What can be mixed by, and its column among a part's labels.
_COLUMNS = {"source": "sources", "lang": "langs", "domain": "domains"}
# A sample's threshold is found by these leading bits of the draws, and then among the few left.
_BIN_SHIFT = np.uint64(52)
_BINS = 1 << 12
# The last bits of a key tell the sources apart, since keys must differ.
_LABEL_BITS = 16

_log = logging.getLogger("tokenloom")


@dataclass(frozen=True)
class Mix:
    weights: dict[str, float]
    tokens: int | None
    by: str

    @classmethod
    def of(cls, mix: Any, tokens: int | None, by: str | None) -> Mix | None:
        """A caller's options, checked."""
        if by is not None and (mix is None or by not in tuple(_COLUMNS)):
            raise InputError(
                f"mix_by (--mix-by) is {by!r:.80}. Give source, lang or domain, and a mix (--mix)."
            )
        if mix is None and tokens is None:
            return None
        mix, by = {"*": 1} if mix is None else mix, by or "source"
        if not (
            isinstance(mix, Mapping) and all(map(_is_weight, mix.items())) and any(mix.values())
        ):
            raise InputError(
                f"mix (--mix) is {mix!r:.80}. Give names with numbers from 0 up, not all 0, "
                "such as {'web': 3, 'code': 1}."
            )
        weights: dict[str, float] = defaultdict(float)
        for name, weight in mix.items():
            # A source is known by its URL without the login or the signature.
            weights[shown(name) if by == "source" else str(name)] += float(weight)
        total = None if tokens is None else whole_number("tokens", tokens, 1, 2**47)
        return cls(dict(weights), total, by)

    def recorded(self, sources: Sequence[str]) -> dict[str, Any]:
        """A source's name may be a path, so its weight goes by its place. This checks the names."""
        weights: object = self.weights
        if self.by == "source":
            self.shares(dict.fromkeys(sources, 1))
            weights = [self.weights.get(name) for name in (*sources, "*")]
        return {"mix": weights, "tokens": self.tokens, "mix_by": self.by}

    def shares(self, sizes: Mapping[str, int]) -> dict[str, float]:
        from tokenloom.training.mixing import spread_weights

        weights = spread_weights(self.weights, sizes, self.by, "mix (--mix)")
        return {name: weights[name] / sum(weights.values()) for name in sizes}


def _is_weight(item: tuple[Any, Any]) -> bool:
    name, weight = item
    is_number = isinstance(weight, Real) and not isinstance(weight, bool)
    return isinstance(name, str | os.PathLike) and is_number and 0 <= weight < 1e300


class _Quota(Struct, frozen=True):
    """What is taken of one source."""

    number: int
    available: int
    whole_epochs: int
    # The sample is of the documents with a lower draw, and has `sampled` tokens.
    threshold: int
    sampled: int

    @property
    def tokens(self) -> int:
        return self.whole_epochs * self.available + self.sampled


class _Run(Struct, frozen=True):
    """A part's documents, or one streamed document, with the number of the first."""

    unit: list[Choice]
    first: int
    by: str
    seed: int

    def groups(self, work: Location) -> Iterator[tuple[str, NDArray[Any], NDArray[Any], Any]]:
        """Each label, with its documents' rows, lengths and draws."""
        choice = self.unit[0]
        lengths: Any = sum(each.table(work)["length"] for each in self.unit)
        draws = order_keys(np.arange(len(lengths), dtype=np.uint64) + self.first, self.seed)
        rows: dict[str, Any] = defaultdict(list)
        if self.by == "source" and len(choice.part.sources) == 1:
            rows[choice.part.sources[0]] = np.arange(len(lengths))
        else:
            labels = read_labels(work, choice.part)[_COLUMNS[self.by]]
            for row, place in enumerate(choice.rows(read_table(work, choice.part)).tolist()):
                rows[labels[place] or ""].append(row)
        for label, own in rows.items():
            if len(own):
                yield label, np.asarray(own), lengths[own], draws[own]


class _Copying(Struct, frozen=True):
    """A task: the copies of a run's documents for the epochs from `start` to before `stop`."""

    run: _Run
    start: int
    stop: int
    # By label: its quota, and its tokens in earlier runs, in all and in the sample.
    places: dict[str, tuple[_Quota, int, int]]

    def keyed(self, work: Location) -> tuple[NDArray[Any], NDArray[np.uint64]]:
        """The row and the key of each copy."""
        all_rows, all_keys = [np.empty(0, np.intp)], [np.empty(0, np.uint64)]
        for label, rows, lengths, draws in self.run.groups(work):
            quota, *before = self.places[label]
            for epoch in range(self.start, min(self.stop, quota.whole_epochs + 1)):
                is_sample = epoch == quota.whole_epochs
                taken = draws < np.uint64(quota.threshold) if is_sample else slice(None)
                done = epoch * quota.available + before[is_sample]
                middles = done + np.cumsum(lengths[taken]) - lengths[taken] / 2
                ranks = (middles / max(quota.tokens, 1) * 2 ** (64 - _LABEL_BITS)).astype(np.uint64)
                all_rows.append(rows[taken])
                all_keys.append(ranks << np.uint64(_LABEL_BITS) | np.uint64(quota.number))
        return np.concatenate(all_rows), np.concatenate(all_keys)


def mixed(
    work: Location,
    choices: Sequence[Choice],
    mix: Mix,
    seed: int,
    source_numbers: Mapping[str, int],
    run_tasks: RunTasks,
) -> tuple[list[Choice], tuple[Share, ...]]:
    """Within a source, each epoch keeps the order of `choices`."""
    runs, first = [], 0
    for unit in units(choices):
        # Not the shuffle's own seed, whose draws have put the documents in their order.
        runs.append(_Run(unit, first, mix.by, -1 - seed))
        first += len(unit[0].table(work))
    quotas, shares = _quotas(lambda: (g for run in runs for g in run.groups(work)), mix)

    tasks, streamed = [], []
    before = dict.fromkeys(quotas, (0, 0))
    for run in runs:
        places = {}
        for label, _, lengths, draws in run.groups(work):
            quota, (whole, sampled) = quotas[label], before[label]
            places[label] = quota, whole, sampled
            sampled += int(lengths[draws < np.uint64(quota.threshold)].sum())
            before[label] = whole + int(lengths.sum()), sampled
        epochs = max((quota.whole_epochs + 1 for quota, *_ in places.values()), default=0)
        if run.unit[0].part.streamed:
            keys = _Copying(run, 0, epochs, places).keyed(work)[1]
            streamed += [(key, run.unit) for key in keys.tolist()]
        else:
            step = copies_at_once(run.unit[0].part)
            tasks += [_Copying(run, n, n + step, places) for n in range(0, epochs, step)]
    copies = [part for parts in run_tasks(partial(_copy, work), tasks) for part in parts]

    record = []
    for label, quota in quotas.items():
        name = source_numbers[label] if mix.by == "source" else label
        epochs_taken = round(quota.tokens / quota.available, 4)
        record.append(Share(name, round(shares[label], 6), quota.tokens, epochs_taken))
        if quota.tokens > quota.available:
            _log.warning("The mix repeats %r: it takes %.2f epochs of it.", label, epochs_taken)
        elif shares[label] and not quota.tokens:
            _log.warning("The mix has nothing of %r: its share is less than a document.", label)
    if not (copies or streamed):
        raise InputError("tokens (--tokens) leaves no room for a single document. Raise it.")
    return in_key_order(work, copies, streamed, run_tasks), tuple(record)


def _quotas(
    groups: Callable[[], Iterator[tuple[str, Any, Any, Any]]], mix: Mix
) -> tuple[dict[str, _Quota], dict[str, float]]:
    """With each label's share of the mix. Two passes, so that memory stays level."""
    binned: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros(_BINS, np.int64))
    for label, _, lengths, draws in groups():
        np.add.at(binned[label], draws >> _BIN_SHIFT, lengths)
        if len(binned) > _BINS:
            raise InputError(f"There are over {_BINS:,} values of {mix.by}. Mix by fewer.")
    sizes = {label: int(bins.sum()) for label, bins in binned.items()}
    shares = mix.shares(sizes)
    total = mix.tokens or min(sizes[label] / share for label, share in shares.items() if share)

    plans = {}
    for label, size in sizes.items():
        epochs, rest = divmod(round(total * shares[label]), size)
        if epochs > MOST_EPOCHS:
            raise InputError(
                f"The mix would repeat {label!r:.80} {epochs:,} times, and the most is "
                f"{MOST_EPOCHS:,}. Lower its weight, or tokens (--tokens)."
            )
        last_bin = int(np.searchsorted(np.cumsum(binned[label]), rest))
        plans[label] = epochs, rest, last_bin
    edges: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for label, _, lengths, draws in groups():
        near = draws >> _BIN_SHIFT == plans[label][2]
        edges[label] += zip(draws[near].tolist(), lengths[near].tolist(), strict=True)

    quotas = {}
    for number, (label, (epochs, rest, last_bin)) in enumerate(plans.items()):
        threshold, sampled = last_bin << int(_BIN_SHIFT), int(binned[label][:last_bin].sum())
        for draw, length in sorted(edges[label]):
            # Whichever is nearer to the share: with this document, or without.
            if sampled + length / 2 > rest:
                break
            threshold, sampled = min(draw + 1, 2**64 - 1), sampled + length
        quotas[label] = _Quota(number, sizes[label], epochs, threshold, sampled)
    return quotas, shares


def _copy(work: Location, task: _Copying) -> list[PartInfo]:
    name = task_name("mixed", task)

    def write() -> list[PartInfo]:
        rows, keys = task.keyed(work)
        if not len(rows):
            return []
        return [
            write_part(work, name, replace(task.run.unit[0].read(work).select(rows), keys=keys))
        ]

    # Sorting uses them up.
    return once(work, name, list[PartInfo], write, lambda p: not p or (work / p[0].name).exists())
