"""Writing planned shards. A shard's ids and its index are separate tasks, so both cores work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, tee
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenloom.datasets import megatron
from tokenloom.datasets.files import are_whole, store
from tokenloom.datasets.manifest import DType, StoredFile, Tally, were_cut
from tokenloom.datasets.parts import is_uniform
from tokenloom.datasets.planning import ShardPlan, Stretch, StretchReader
from tokenloom.datasets.sums import Summer
from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.pipeline.checkpoints import kept, once, task_name

# A shard's files, by their fields in the manifest.
Files = dict[str, StoredFile]


class ShardTask(Struct, frozen=True):
    """One kind of file for a few consecutive shards, by their names without a suffix."""

    kind: Literal["ids", "index"]
    plans: dict[str, ShardPlan]
    # What the names of the files of ids begin with instead, if that differs.
    prefix: str | None
    dtype: DType
    masked: bool
    packed: bool
    source_numbers: dict[str, int]


class Tallies(Struct):
    """Documents and tokens, by the number of their source and by their language."""

    source_documents: dict[int, int] = msgspec.field(default_factory=Counter)
    source_tokens: dict[int, int] = msgspec.field(default_factory=Counter)
    language_documents: dict[str, int] = msgspec.field(default_factory=Counter)
    language_tokens: dict[str, int] = msgspec.field(default_factory=Counter)

    def add(
        self,
        sources: list[int],
        langs: list[str | None],
        lengths: NDArray[Any],
        continues: bool,
        pieces: NDArray[Any] | None = None,
    ) -> None:
        begins = np.ones(len(lengths), np.bool_) if pieces is None else pieces["before"] == 0
        begins[:continues] = False
        columns: Any = (
            (sources, self.source_documents, self.source_tokens),
            (langs, self.language_documents, self.language_tokens),
        )
        for labels, documents, tokens in columns:
            if is_uniform(labels):
                codes, coded = {labels[0]: 0}, np.zeros(len(labels), np.intp)
            else:
                codes = {label: code for code, label in enumerate(set(labels))}
                coded = np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels))
            begun = np.bincount(coded[begins], minlength=len(codes))
            sums = np.zeros(len(codes), np.int64)
            np.add.at(sums, coded, lengths.astype(np.int64))
            for label, count, total in zip(codes, begun.tolist(), sums.tolist(), strict=True):
                if label is not None:
                    documents[label] += count
                    tokens[label] += total

    def add_unlabelled(self, documents: int, tokens: int) -> None:
        self.source_documents[0] += documents
        self.source_tokens[0] += tokens

    def update(self, other: Tallies) -> None:
        for name in self.__struct_fields__:
            getattr(self, name).update(getattr(other, name))

    def recorded(self, sources: int) -> tuple[tuple[Tally, ...], dict[str, Tally]]:
        by_source = (Tally(self.source_documents[n], self.source_tokens[n]) for n in range(sources))
        return tuple(by_source), {
            language: Tally(self.language_documents[language], tokens)
            for language, tokens in sorted(self.language_tokens.items())
        }


class Written(Struct):
    files: dict[str, Files] = {}
    tallies: Tallies = msgspec.field(default_factory=Tallies)


def write_shards(
    work: Location, target: Location, public: Callable[[str], str], task: ShardTask
) -> Written:
    def write() -> Written:
        reader, written = StretchReader(work, task.source_numbers), Written()
        for stem, plan in task.plans.items():
            if task.kind == "index":
                files = _write_index(target, stem, plan, task, reader, written.tallies)
                files["places"] = store(
                    target, f"{stem}.places", _place_lines(plan, reader, public)
                )
            elif task.prefix:
                from tokenloom.datasets.parquet import write_parquet

                name = f"{task.prefix}-{stem.partition('-')[2]}.parquet"
                files = {
                    "bin": write_parquet(
                        target, name, plan, reader, masked=task.masked, packed=task.packed
                    )
                }
            else:
                files = kept(work, ids_receipt(stem, plan), Files) or {}
                if not (files and are_whole(target, files.values())):
                    files = write_ids(target, stem, plan.stretches, reader, task.masked)
            written.files[stem] = files
        return written

    def is_there(written: Written) -> bool:
        return all(are_whole(target, files.values()) for files in written.files.values())

    return once(work, task_name(task.kind, task), Written, write, is_there)


def ids_receipt(stem: str, plan: ShardPlan) -> str:
    """Under this name, a head start keeps the `Files` of a shard that it has finished."""
    return task_name("early", stem, plan)


def write_ids(
    target: Location, stem: str, stretches: Iterable[Stretch], reader: StretchReader, masked: bool
) -> Files:
    columns = {"bin": reader.ids, "mask": reader.mask} if masked else {"bin": reader.ids}
    files, sums = {}, []
    for (kind, read), own in zip(columns.items(), tee(stretches, len(columns)), strict=True):
        summer = Summer()
        blocks = summer.passing(read(stretch).data for stretch in own)
        files[kind] = store(target, f"{stem}.{kind}", blocks)
        sums.append(summer.sums(files[kind].sha256))
    return files | {"sums": store(target, f"{stem}.sums", sums)}


def _write_index(
    target: Location,
    stem: str,
    plan: ShardPlan,
    task: ShardTask,
    reader: StretchReader,
    tallies: Tallies,
) -> Files:
    index = megatron.index_parts(task.dtype, plan.sequences, lambda: _lengths(plan, reader))
    files = {"idx": store(target, f"{stem}.idx", index)}
    if task.packed:
        files["rows"] = store(target, f"{stem}.rows", _row_starts(plan, reader))
        if any(were_cut(reader.pieces(stretch)).any() for stretch in plan.stretches):
            records = (reader.pieces(stretch).tobytes() for stretch in plan.stretches)
            files["pieces"] = store(target, f"{stem}.pieces", records)
    lines = _origin_lines(plan, reader, tallies)
    # Documents of the first source, with no id, language or domain, need no file.
    if any(_is_labelled(reader.origins(stretch)) for stretch in plan.stretches):
        files["origins"] = store(target, f"{stem}.origins", lines)
    else:
        tallies.add_unlabelled(plan.sequences - plan.continues - plan.later_pieces, plan.tokens)
    return files


def _is_labelled(columns: list[list[Any]]) -> bool:
    blanks = zip(columns, (None, None, None, 0), strict=True)
    return any(column.count(blank) < len(column) for column, blank in blanks)


def _lengths(plan: ShardPlan, reader: StretchReader) -> Iterator[NDArray[np.int64]]:
    """Runs of the sequences' lengths, with each streamed document's stretches added up."""
    held = None
    for stretch in plan.stretches:
        lengths = reader.lengths(stretch)
        if held is not None and stretch.continues:
            lengths[0] += held[-1]
            held = held[:-1]
        if lengths[0] > megatron.MAX_SEQUENCE_TOKENS:
            raise InputError(
                f"A document has over {megatron.MAX_SEQUENCE_TOKENS:,} tokens, which the flat "
                "layout cannot index. Cut it up with split= (--split), or choose another layout."
            )
        if held is not None:
            yield held
        held = lengths
    if held is not None:
        yield held


def _row_starts(plan: ShardPlan, reader: StretchReader) -> Iterable[bytes]:
    before = 0
    for stretch in plan.stretches:
        opens = reader.opens_row(stretch)
        yield (before + np.flatnonzero(opens)).astype("<i8").tobytes()
        before += len(opens)


def _origin_lines(plan: ShardPlan, reader: StretchReader, tallies: Tallies) -> Iterator[bytes]:
    for number, stretch in enumerate(plan.stretches):
        _, langs, _, sources = columns = reader.origins(stretch)
        tallies.add(
            sources, langs, reader.lengths(stretch), stretch.continues, reader.pieces(stretch)
        )
        yield _json_rows(columns, number > 0 and stretch.continues)


def _place_lines(
    plan: ShardPlan, reader: StretchReader, public: Callable[[str], str]
) -> Iterator[bytes]:
    for number, stretch in enumerate(plan.stretches):
        yield _json_rows(reader.places(stretch, public), number > 0 and stretch.continues)


def _json_rows(columns: list[list[Any]], skipped: int) -> bytes:
    # With no list of rows, `zip` uses one tuple for them all.
    return msgspec.json.Encoder().encode_lines(islice(zip(*columns, strict=True), skipped, None))
