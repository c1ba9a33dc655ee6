"""Parquet shards, with a row for each sequence or, if packed, for each row of documents."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tokenloom.datasets.files import hashed_writing
from tokenloom.datasets.manifest import StoredFile, damaged
from tokenloom.datasets.packing import position_ids
from tokenloom.datasets.planning import ShardPlan, Stretch, StretchReader
from tokenloom.io import Location

ROW_GROUP_TOKENS = 1_000_000
_Open = Callable[[], BinaryIO]
# Tables of whole rows, each with its rows' numbers of ids.
_Rows = Iterator[tuple[pa.Table, NDArray[Any]]]


def write_parquet(
    target: Location,
    name: str,
    plan: ShardPlan,
    reader: StretchReader,
    *,
    masked: bool,
    packed: bool,
) -> StoredFile:
    groups = _row_groups(_rows(plan, reader, masked, packed))
    first = next(groups)
    with (
        hashed_writing(target, name) as file,
        pq.ParquetWriter(file, first.schema, compression="zstd") as writer,
    ):
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)
    return file.stored


def _row_groups(rows: _Rows) -> Iterator[pa.Table]:
    """A group ends with the row that reaches a round number of ids, wherever the parts end."""
    held: list[pa.Table] = []
    done = 0
    for table, sizes in rows:
        ends = done + np.cumsum(sizes)
        full = np.flatnonzero(np.diff(np.append(done, ends) // ROW_GROUP_TOKENS)) + 1
        start = 0
        for stop in full.tolist():
            yield pa.concat_tables([*held, table[start:stop]]).combine_chunks()
            held, start = [], stop
        if start < len(table):
            held.append(table[start:])
        done = int(ends[-1])
    if held:
        yield pa.concat_tables(held).combine_chunks()


def _rows(plan: ShardPlan, reader: StretchReader, masked: bool, packed: bool) -> _Rows:
    runs: list[list[Stretch]] = []
    for stretch in plan.stretches:
        if not runs or not stretch.continues:
            runs.append([])
        runs[-1].append(stretch)
    for run in runs:
        ids = np.concatenate([reader.ids(stretch) for stretch in run])
        lengths = reader.lengths(run[0]) if len(run) == 1 else np.array([len(ids)])
        rows = np.append(np.flatnonzero(reader.opens_row(run[0])), len(lengths))
        bounds = np.append(0, np.cumsum(lengths))[rows]
        columns = {"input_ids": _lists(bounds, ids.astype(np.int32))}
        if masked:
            mask = np.concatenate([reader.mask(stretch) for stretch in run])
            columns["loss_mask"] = _lists(bounds, mask.view(np.int8))
        origins = _origin_columns(reader.origins(run[0]))
        if packed:
            columns["position_ids"] = _lists(bounds, position_ids(lengths).astype(np.int32))
            columns["seq_lengths"] = _lists(rows, lengths.astype(np.int32))
            origins = {name: _lists(rows, values) for name, values in origins.items()}
        yield pa.table(columns | origins), np.diff(bounds)


def _origin_columns(origins: list[list[Any]]) -> dict[str, pa.Array]:
    types = {"id": pa.string(), "lang": pa.string(), "domain": pa.string(), "source": pa.int32()}
    columns = zip(types.items(), origins, strict=True)
    return {name: pa.array(values, kind) for (name, kind), values in columns}


def _lists(bounds: NDArray[Any], values: Any) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), pa.array(values))


def read_column(open_file: _Open, place: Location, column: str) -> Iterator[NDArray[Any]]:
    """The values of a column of lists, end to end, a row group at a time."""
    for lists in _groups(open_file, place, column):
        yield lists.flatten().to_numpy(zero_copy_only=False)


def row_lengths(open_file: _Open, place: Location, column: str) -> NDArray[Any]:
    sizes = [np.diff(lists.offsets.to_numpy()) for lists in _groups(open_file, place, column)]
    return np.concatenate([np.empty(0, np.int64), *sizes])


def _groups(open_file: _Open, place: Location, column: str) -> Iterator[pa.ListArray]:
    try:
        with open_file() as file:
            stored = pq.ParquetFile(file)
            for group in range(stored.num_row_groups):
                lists = stored.read_row_group(group, [column], use_threads=False)[column]
                if not _holds_whole_numbers(lists):
                    raise damaged(place, f"its column {column} is not lists of integers")
                yield from lists.chunks
    except (pa.ArrowException, OSError, KeyError, UnicodeDecodeError) as error:
        raise damaged(place, f"its column {column} cannot be read ({error})") from error


def _holds_whole_numbers(lists: pa.ChunkedArray) -> bool:
    return (
        pa.types.is_list(lists.type)
        and pa.types.is_integer(lists.type.value_type)
        and not any(chunk.null_count or chunk.values.null_count for chunk in lists.chunks)
    )
