"""Which documents a removal means."""

from __future__ import annotations

import os
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.arguments import is_whole, one_or_many
from tokenloom.datasets.dataset import Dataset
from tokenloom.datasets.finding import Hit, find
from tokenloom.datasets.stored_documents import documents_in, hash_of, splits_of
from tokenloom.errors import InputError
from tokenloom.io import is_url, shown
from tokenloom.tokenizer import Tokenizer

Numbers = NDArray[np.int64]
_NOTHING_REMOVED = "Nothing was removed."


@dataclass(frozen=True)
class Selection:
    documents: list[Any]
    record_id: list[Any]
    source: list[Any]
    text: list[Any]

    @classmethod
    def of(cls, **given: Any) -> Selection:
        """Each is None, one value or several."""
        lists = {name: one_or_many(value) for name, value in given.items()}
        for name in (name for name in lists if given[name] is not None and not lists[name]):
            raise InputError(f"{name} is empty, so it matches no document. {_NOTHING_REMOVED}")
        if not any(lists.values()):
            raise InputError(
                "Say what to remove: documents by their numbers, record_id (--record-id), source "
                "(--source) or text (--text)."
            )
        for wrong in (n for n in lists["documents"] if not (is_whole(n) or isinstance(n, Hit))):
            raise InputError(
                f"documents has a {type(wrong).__name__}. Give numbers or the hits of `find`, or "
                "use record_id=, source= or text=."
            )
        for wrong in (name for name in lists["source"] if not isinstance(name, str | os.PathLike)):
            raise InputError(f"source has {wrong!r:.80}. Give names of sources or files.")
        return cls(**lists)

    def numbers(
        self, data: Dataset, own_split: int, tok: Tokenizer | None, **running: Any
    ) -> list[Numbers]:
        """For each split, in order, with every piece and copy. Bare numbers are of `own_split`."""
        splits = splits_of(data)
        chosen = [array("q") for _ in splits]
        for each in (*self.documents, *self._hits(data, tok, running)):
            if is_hit := isinstance(each, Hit):
                split, number = min(each.split == "validation", len(splits) - 1), each.document
            else:
                split, number = own_split, int(each)
            if not 0 <= number < len(splits[split]):
                raise InputError(
                    f"There is no document {number} in {shown(data.path)}, which has "
                    f"{len(splits[split]):,}. {_NOTHING_REMOVED}"
                )
            if is_hit and splits[split].origin(number) != each.origin:
                raise InputError(
                    f"The hit on document {number} is not of {shown(data.path)} as it is now. "
                    "Find the documents again."
                )
            chosen[split].append(number)
        for split, numbers in self._of_sources(splits):
            chosen[split] += numbers
        return [_whole(split, np.unique(own)) for split, own in zip(splits, chosen, strict=True)]

    def _hits(self, data: Dataset, tok: Tokenizer | None, running: Any) -> Iterator[Hit]:
        if self.text and tok is None:
            raise InputError(
                "To find text, name the tokenizer that built it, with tokenizer= (-t)."
            )
        for kind, asked in (("text", self.text), ("record_id", self.record_id)):
            hits = find(data, tok, **running | {kind: asked}) if asked else []
            spelled: Any = repr if kind == "text" else str
            matched = {spelled(query) for hit in hits for query in hit.matched}
            # By its place, since a message may be logged, and what is sought is often private.
            if missing := [n for n, query in enumerate(asked, 1) if spelled(query) not in matched]:
                places = ", ".join(map(str, missing[:10])) + ", ..." * (len(missing) > 10)
                which = f" (number {places} of the {len(asked):,} given)" * (len(asked) > 1)
                raise InputError(
                    f"No document of {shown(data.path)} has that {kind.replace('_', ' ')}{which}. "
                    f"{_NOTHING_REMOVED} Check its spelling, or leave it out."
                )
            yield from hits

    def _of_sources(self, splits: list[Dataset]) -> Iterator[tuple[int, array[int]]]:
        asked = [_plain(shown(os.fspath(name))) for name in self.source]
        names = splits[0].manifest.source_names
        # For each that was asked for, by how much of it a recorded name spells.
        found: list[dict[int, list[array[int]]]] = [
            defaultdict(lambda: [array("q") for _ in splits]) for _ in asked
        ]

        # By the end of a path that matched, the sources that have it.
        namesakes: dict[tuple[str, int], set[int]] = defaultdict(set)

        @lru_cache(4096)
        def takers(source: int, file: str) -> list[list[array[int]]]:
            own = [_plain(name) for name in (*names[source : source + 1], file) if name]
            fits = [max((_fit(name, each) for each in own), default=0) for name in asked]
            for name, fit in zip(asked, fits, strict=True):
                if 0 < fit < len(name):
                    namesakes[name, fit].add(source)
            return [by_fit[fit] for by_fit, fit in zip(found, fits, strict=True) if fit]

        for split, data in enumerate(splits if asked else ()):
            for entry in data.reader.entries(0):
                for numbers in takers(entry.origin[3], entry.place[0]):
                    numbers[split].append(entry.number)
        for name, by_fit in zip(asked, found, strict=True):
            if not by_fit:
                known = ", ".join(f"{each!r:.80}" for each in names[:10]) or "not on record"
                raise InputError(
                    f"No document of {shown(splits[0].path)} is from {name!r:.200}. "
                    f"{_NOTHING_REMOVED} Name a file as `find` shows it, or a source: {known}."
                )
            if (count := len(namesakes[name, fit := max(by_fit)])) > 1:
                raise InputError(
                    f"{count:,} corpora of {shown(splits[0].path)} are recorded as "
                    f"{name[-fit:]!r:.200}, so it cannot tell which was {name!r:.200}. "
                    f"{_NOTHING_REMOVED} Give that shorter name to remove them all, or select "
                    "the documents by their numbers or ids."
                )
            yield from enumerate(by_fit[fit])


def _plain(name: str) -> str:
    return name.rstrip("/") if is_url(name) else os.path.normpath(name)


def _fit(asked: str, recorded: str) -> int:
    """0 unless `asked` is that file or a folder above it. Only a path's last parts are recorded."""
    if f"{recorded}/".startswith(f"{asked}/"):
        return len(asked)
    return len(recorded) if os.path.isabs(asked) and asked.endswith(f"/{recorded}") else 0


def _whole(data: Dataset, numbers: Numbers) -> Numbers:
    """With the other pieces of each, and the copies that a mix made."""
    manifest = data.manifest
    if len(numbers) and any(shard.pieces for shard in manifest.shards):
        numbers = np.flatnonzero(np.isin(data.first_pieces, data.first_pieces[numbers]))
    mixes = (manifest.mix or (), *(change.mix for change in manifest.history or ()))
    if not len(numbers) or all(share.epochs < 1 for mix in mixes for share in mix):
        return numbers
    everything, chosen = range(len(data)), set(numbers.tolist())
    contents = defaultdict(set)
    for document in documents_in(data, range(numbers[0], numbers[-1] + 1)):
        if (first := document.pieces[0]).number in chosen:
            contents[first.origin, first.place].add(hash_of(document.blocks()))
    for document in documents_in(data, everything):
        wanted = contents.get((document.pieces[0].origin, document.pieces[0].place))
        if wanted and hash_of(document.blocks()) in wanted:
            chosen.update(piece.number for piece in document.pieces)
    return np.array(sorted(chosen), np.int64)
