"""Parts: runs of encoded documents, kept on disk between encoding and the shards.

A part's file is five columns end to end. Each has its own checksum, so it can be read alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from tokenloom.datasets import megatron
from tokenloom.datasets.manifest import PIECE, DType
from tokenloom.errors import TokenloomError
from tokenloom.io import Location
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import Origins

TABLE = np.dtype(
    [("length", "<i8"), ("text_bytes", "<i8"), ("key", "<u8"), ("opens_row", "?"), ("piece", PIECE)]
)
_TABLE, _LABELS, _LINES, _IDS, _MASK = range(5)
# Up to this mean length, an index for every id is quicker than a slice for every document.
_SHORT_DOCUMENT = 48


class DamagedPartError(TokenloomError):
    pass


@dataclass(frozen=True)
class Part:
    """Whole documents or, if `streamed`, one stretch of a long document and nothing else."""

    # With their separators, in the dataset's type.
    ids: NDArray[Any]
    lengths: NDArray[Any]
    text_bytes: NDArray[Any]
    origins: Origins
    # A hash of each text, for a validation split. A streamed document's is that of its last part.
    keys: NDArray[np.uint64] | None = None
    mask: NDArray[Any] | None = None
    streamed: bool = False
    # Whether a streamed document began in the previous part, and whether it goes on in the next.
    continues: bool = False
    unfinished: bool = False
    # Which documents are the first of a packed row.
    opens_row: NDArray[np.bool_] | None = None
    # Once packing has cut documents, each piece stands for one, and has its `PIECE` here.
    pieces: NDArray[Any] | None = None

    def select(self, rows: NDArray[Any]) -> Part:
        """These documents, in this order."""
        ranges = (np.cumsum(self.lengths) - self.lengths)[rows], self.lengths[rows]
        return replace(
            self,
            ids=gathered(self.ids, *ranges),
            mask=None if self.mask is None else gathered(self.mask, *ranges),
            lengths=self.lengths[rows],
            text_bytes=self.text_bytes[rows],
            origins=self.origins.select(rows.tolist()),
            keys=None if self.keys is None else self.keys[rows],
            opens_row=None if self.opens_row is None else self.opens_row[rows],
            pieces=None if self.pieces is None else self.pieces[rows],
        )


class PartInfo(msgspec.Struct, frozen=True, array_like=True, gc=False):
    name: str
    # Counting a stretch of a streamed document as one.
    documents: int
    tokens: int
    dtype: DType
    masked: bool
    streamed: bool
    continues: bool
    unfinished: bool
    # The corpus arguments that its documents came from.
    sources: tuple[str, ...]
    # Where each column ends in the file, and its XXH3.
    ends: tuple[int, ...]
    checksums: tuple[int, ...]
    # What the line numbers in the file lack, where its section began inside an input.
    lines_before: int = 0

    @property
    def size(self) -> int:
        return self.ends[-1]


def write_part(folder: Location, prefix: str, part: Part) -> PartInfo:
    """Its name ends in a hash of its content, so a task that runs again leaves the same file."""
    table = np.zeros(len(part.lengths), TABLE)
    table["length"], table["text_bytes"] = part.lengths, part.text_bytes
    table["key"] = 0 if part.keys is None else part.keys
    table["opens_row"] = True if part.opens_row is None else part.opens_row
    if part.pieces is not None:
        table["piece"] = part.pieces
    # Most columns repeat one value, which is then kept once.
    origins = {
        column: values[:1] if is_uniform(values) else values
        for column, values in vars(part.origins).items()
        if column != "lines"
    }
    try:
        encoded = msgspec.msgpack.encode(origins)
    except UnicodeEncodeError:
        # JSON can spell an id that is not valid Unicode.
        origins = {
            column: [without_surrogates(v) if isinstance(v, str) else v for v in values]
            for column, values in origins.items()
        }
        encoded = msgspec.msgpack.encode(origins)
    mask = np.empty(0, np.bool_) if part.mask is None else np.asarray(part.mask, np.bool_)
    ids = np.ascontiguousarray(part.ids).data
    lines = _packed_lines(part.origins.lines)
    columns: list[bytes | memoryview] = [table.tobytes(), encoded, lines, ids, mask.tobytes()]
    checksums = tuple(map(xxh3_64_intdigest, columns))
    name = prefix + xxh3_128_hexdigest(repr(checksums).encode())
    with (folder / name).writing() as file:
        ends = np.cumsum([file.write(column) for column in columns])
    return PartInfo(
        name=name,
        documents=len(table),
        tokens=len(part.ids),
        dtype="uint16" if part.ids.itemsize == 2 else "int32",
        masked=part.mask is not None,
        streamed=part.streamed or part.continues or part.unfinished,
        continues=part.continues,
        unfinished=part.unfinished,
        sources=tuple(dict.fromkeys(origins["sources"])),
        ends=tuple(ends.tolist()),
        checksums=checksums,
    )


def _packed_lines(lines: list[Any]) -> bytes:
    """With 0 for a whole file."""
    return np.array(lines if all(lines) else [line or 0 for line in lines], "<i8").tobytes()


def read_part(folder: Location, info: PartInfo) -> Part:
    table = read_table(folder, info)
    return Part(
        ids=read_ids(folder, info),
        lengths=table["length"],
        text_bytes=table["text_bytes"],
        origins=read_origins(folder, info),
        keys=table["key"],
        mask=read_mask(folder, info) if info.masked else None,
        streamed=info.streamed,
        continues=info.continues,
        unfinished=info.unfinished,
        opens_row=table["opens_row"],
        pieces=table["piece"],
    )


def read_table(folder: Location, info: PartInfo) -> NDArray[Any]:
    return np.frombuffer(_column(folder, info, _TABLE), TABLE)


def read_origins(folder: Location, info: PartInfo) -> Origins:
    return Origins(**read_labels(folder, info), lines=read_lines(folder, info))


def read_labels(folder: Location, info: PartInfo) -> dict[str, list[Any]]:
    """The columns of its `Origins`, but for the lines."""
    columns = msgspec.msgpack.decode(_column(folder, info, _LABELS))
    return {name: v * info.documents if len(v) == 1 else v for name, v in columns.items()}


def read_lines(folder: Location, info: PartInfo) -> list[Any]:
    stored = np.frombuffer(_column(folder, info, _LINES), "<i8")
    lines = stored + info.lines_before
    found: list[Any] = (lines if stored.all() else np.where(stored, lines, np.array(None))).tolist()
    return found


def is_uniform(values: Sequence[object]) -> bool:
    return bool(values) and values[0] == values[-1] and values.count(values[0]) == len(values)


def read_ids(folder: Location, info: PartInfo) -> NDArray[Any]:
    return np.frombuffer(_column(folder, info, _IDS), megatron.stored_type(info.dtype))


def read_mask(folder: Location, info: PartInfo) -> NDArray[np.bool_]:
    return np.frombuffer(_column(folder, info, _MASK), np.bool_)


def are_intact(folder: Location, parts: Iterable[PartInfo]) -> bool:
    try:
        for info in parts:
            for column in range(len(info.ends)):
                _column(folder, info, column)
    except DamagedPartError:
        return False
    return True


def _column(folder: Location, info: PartInfo, column: int) -> bytes:
    start, end = (0, *info.ends)[column : column + 2]
    try:
        data = (folder / info.name).read(start, end)
    except FileNotFoundError:
        data = b""
    if len(data) != end - start or xxh3_64_intdigest(data) != info.checksums[column]:
        raise DamagedPartError(
            f"The work file {folder}/{info.name} is missing or damaged. "
            "Start afresh with overwrite=True (--overwrite)."
        )
    return data


def joined(parts: Sequence[Part]) -> Part:
    """Parts of whole documents, as `read_part` gives them, end to end."""

    def column(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays)

    origins = Origins.joined(part.origins for part in parts)
    names = ("ids", "lengths", "text_bytes", "keys", "mask", "opens_row", "pieces")
    return Part(origins=origins, **{name: column(name) for name in names})


def gathered(values: NDArray[Any], starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
    """These ranges of `values`, end to end."""
    if not len(starts):
        return values[:0]
    stops = starts + lengths
    breaks = np.flatnonzero(starts[1:] != stops[:-1]) + 1
    starts, stops = starts[np.r_[0, breaks]], stops[np.r_[breaks - 1, -1]]
    lengths = stops - starts
    total = int(lengths.sum())
    if len(starts) > 1 and total < _SHORT_DOCUMENT * len(starts):
        places = np.repeat(stops - np.cumsum(lengths), lengths)
        places += np.arange(total)
        return np.asarray(values[places])
    ranges = [values[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
    return ranges[0] if len(ranges) == 1 else np.concatenate(ranges)
