"""A split's shards, read as if they were one. No byte leaves here unchecked."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import accumulate, chain, islice, pairwise, repeat
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets import megatron
from tokenloom.datasets.checked import CheckedFile, stream_of
from tokenloom.datasets.fetching import Fetcher
from tokenloom.datasets.files import BLOCK_BYTES
from tokenloom.datasets.manifest import PIECE, Manifest, OriginRow, PlaceRow, damaged, were_cut
from tokenloom.datasets.sums import SUMMED_BYTES
from tokenloom.io import Location

# A field of `Shard`, or "places".
_Kind = Literal["bin", "mask", "idx", "rows", "origins", "pieces", "places"]
_RECENT_BLOCKS = 128
_RECENT_ORIGINS = 64
# A document that is kept holds on to all the ids that were read with it.
_IDS_AHEAD = 1 << 14
_STARTS_AHEAD = 1 << 12
_BOOL = np.dtype(np.bool_)
_TWO_STARTS = struct.Struct("<2q")
_NO_ORIGIN: OriginRow = None, None, None, 0
# A dataset from 0.1.0 has no places.
_NO_PLACE: PlaceRow = "", None


class Entry(NamedTuple):
    """All that is stored of a document, or of a piece of one, but its ids."""

    number: int
    start: int
    stop: int
    origin: OriginRow
    place: PlaceRow
    opens_row: bool
    # A `PIECE`.
    piece: tuple[int, int, int]


class ShardReader:
    """Places count ids from the start of the split, and documents are numbered from 0."""

    def __init__(self, folder: Location, manifest: Manifest) -> None:
        self._folder, self._shards = folder, manifest.shards
        self._dtype = megatron.stored_type(manifest.dtype)
        self.first_documents = [0, *accumulate(s.sequences - s.continues for s in self._shards)]
        self.first_tokens = [0, *accumulate(shard.tokens for shard in self._shards)]
        self._logs = {file.name for file in manifest.logs}
        # None of these refers to `self`, so files close as soon as the dataset is dropped.
        self._file = cache(partial(_file, Fetcher(folder), manifest))
        self._block = lru_cache(_RECENT_BLOCKS)(_block)
        self._line_bounds = lru_cache(_RECENT_ORIGINS)(_line_bounds)

    def ids(self, start: int, stop: int) -> NDArray[Any]:
        return self._values("bin", self._dtype, start, stop)

    def mask(self, start: int, stop: int) -> NDArray[np.bool_]:
        return self._values("mask", _BOOL, start, stop)

    def place(self, document: int) -> tuple[int, int]:
        """Where it starts and stops."""
        shards = self._shards
        number, sequence = self._locate(document)
        start, stop = self._sequence(number, sequence)
        while (
            sequence == shards[number].sequences - 1
            and number + 1 < len(shards)
            and shards[number + 1].continues
        ):
            number, sequence = number + 1, 0
            stop = self._sequence(number, 0)[1]
        return start, stop

    def documents(self) -> Iterator[NDArray[Any]]:
        """In order. Short ones are read many at a time."""
        for number, (first, end) in enumerate(pairwise(self.first_documents)):
            for document in range(first, end, _STARTS_AHEAD):
                bounds = self._bounds(document, min(document + _STARTS_AHEAD, end))
                held, at = self.ids(0, 0), bounds[0]
                for start, stop in pairwise(bounds):
                    if stop - at > len(held):
                        ahead = min(start + _IDS_AHEAD, self.first_tokens[number + 1])
                        held, at = self.ids(start, max(stop, ahead)), start
                    yield held[start - at : stop - at]

    def extent(self, number: int) -> tuple[range, range]:
        """The documents of which a shard holds anything, and the places of its ids."""
        first, end = self.first_documents[number : number + 2]
        places = range(*self.first_tokens[number : number + 2])
        return range(first - self._shards[number].continues, end), places

    def entries(self, start: int) -> Iterator[Entry]:
        """From this document on, far more quickly than by asking for each."""
        for number, (first, end) in enumerate(pairwise(self.first_documents)):
            if not (numbers := range(max(start, first), end)):
                continue
            shard = self._shards[number]
            rows = range(shard.sequences)[-len(numbers) :]
            steps = ((n, min(n + _STARTS_AHEAD, end)) for n in numbers[::_STARTS_AHEAD])
            spans = chain.from_iterable(pairwise(self._bounds(*step)) for step in steps)
            origins = self._rows(number, "origins", rows) if shard.origins else repeat(_NO_ORIGIN)
            has_places = shard.places_name in self._logs
            places = self._rows(number, "places", rows) if has_places else repeat(_NO_PLACE)
            opens: Any = repeat(True)
            if shard.rows:
                opens = np.isin(rows, np.frombuffer(self._whole(number, "rows"), "<i8")).tolist()
            pieces: Any = repeat((0, 0, 0))
            if shard.pieces:
                pieces = np.frombuffer(self._whole(number, "pieces"), PIECE)[rows.start :].tolist()
            columns = zip(numbers, spans, origins, places, opens, pieces, strict=False)
            yield from (Entry(document, *span, *rest) for document, span, *rest in columns)

    def origins(self, number: int) -> Iterator[tuple[int, OriginRow]]:
        """Of the documents that begin in a shard, each after its number, if it stores any."""
        shard = self._shards[number]
        if shard.origins:
            rows = self._rows(number, "origins", range(shard.continues, shard.sequences))
            yield from enumerate(rows, self.first_documents[number])

    def lengths(self) -> NDArray[np.int64]:
        lengths = np.zeros(self.first_documents[-1], np.int64)
        for number, shard in enumerate(self._shards):
            first = self.first_documents[number] - shard.continues
            stop = megatron.start_offset(shard.sequences, 0)
            for piece in _pieces(self._file(number, "idx"), megatron.LENGTHS_OFFSET, stop):
                run = np.frombuffer(piece, "<i4")
                lengths[first : first + len(run)] += run
                first += len(run)
        return _read_only(lengths)

    def packs(self) -> NDArray[np.int64]:
        starts = []
        for number, first in enumerate(self.first_documents[:-1]):
            file = self._file(number, "rows")
            rows = np.frombuffer(b"".join(_pieces(file, 0, file.size)), "<i8")
            if ((rows < 0) | (rows >= self.first_documents[number + 1] - first)).any():
                raise damaged(file.path, "a row lies outside its shard")
            starts.append(rows + first)
        return _read_only(np.concatenate([*starts, self.first_documents[-1:]]))

    def first_pieces(self) -> NDArray[np.int64]:
        """For each number, that of its document's first piece, which is its own if it is whole."""
        firsts = np.arange(self.first_documents[-1], dtype=np.int64)
        numbers, records = [firsts[:0]], [np.empty(0, PIECE)]
        for number, shard in enumerate(self._shards):
            if shard.pieces:
                found = np.frombuffer(self._whole(number, "pieces"), PIECE)
                cut = np.flatnonzero(were_cut(found))
                numbers.append(self.first_documents[number] + cut)
                records.append(found[cut])
        pieces = np.concatenate(records)
        order = np.argsort(pieces["label"], kind="stable")
        ordered, pieces = np.concatenate(numbers)[order], pieces[order]
        heads = np.arange(len(pieces)) - pieces["before"]
        # Each piece must be followed by the next of its document, unless it is the last.
        expected = np.where(pieces["after"], pieces["before"] + 1, 0)
        if not np.array_equal(np.pad(pieces["before"], (0, 1)), np.pad(expected, (1, 0))):
            raise damaged(self._folder, "a document lacks some of its pieces")
        firsts[ordered] = ordered[heads]
        return _read_only(firsts)

    def origin(self, document: int) -> tuple[OriginRow, PlaceRow]:
        number, sequence = self._locate(document)
        origin = _NO_ORIGIN
        if self._shards[number].origins:
            origin = self._row(self._file(number, "origins"), sequence, OriginRow)
        if self._shards[number].places_name not in self._logs:
            return origin, _NO_PLACE
        return origin, self._row(self._file(number, "places"), sequence, PlaceRow)

    def _whole(self, number: int, kind: _Kind) -> bytes:
        file = self._file(number, kind)
        return b"".join(_pieces(file, 0, file.size))

    def _rows(self, number: int, kind: _Kind, sequences: range) -> Iterator[Any]:
        """`sequences` go to the shard's end."""
        file = self._file(number, kind)
        decode = msgspec.json.Decoder(OriginRow if kind == "origins" else PlaceRow).decode
        # A missing line is then one that does not decode.
        lines = chain(stream_of(file), repeat(b""))
        try:
            yield from map(decode, islice(lines, sequences.start, sequences.stop))
        except (UnicodeError, RecursionError, msgspec.DecodeError) as error:
            raise damaged(file.path, "a line is not a sequence's origin") from error
        if next(lines):
            raise damaged(file.path, "it has more lines than the shard has sequences")

    def _row(self, file: CheckedFile, sequence: int, kind: Any) -> Any:
        bounds = self._line_bounds(file)[sequence : sequence + 2].tolist()
        line = self._read(file, *bounds) if len(bounds) == 2 else b""
        try:
            return msgspec.json.decode(line, type=kind)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise damaged(file.path, f"line {sequence + 1:,} is not a sequence's origin") from error

    def _locate(self, document: int) -> tuple[int, int]:
        """The shard in which a document begins, and its sequence there."""
        number = bisect_right(self.first_documents, document) - 1
        return number, document - self.first_documents[number] + self._shards[number].continues

    def _bounds(self, first: int, end: int) -> list[int]:
        """Where these documents of one shard start, and where the last one stops."""
        number, sequence = self._locate(first)
        shard, file = self._shards[number], self._file(number, "idx")
        at = megatron.start_offset(shard.sequences, sequence)
        starts = np.frombuffer(file.read(at, at + 8 * (end - first)), "<i8")
        places = self.first_tokens[number] + starts // self._dtype.itemsize
        bounds: list[int] = [*places.tolist(), self.place(end - 1)[1]]
        if starts[0] < 0 or bounds != sorted(bounds):
            raise damaged(self._folder / shard.idx.name, "a sequence lies outside its shard")
        return bounds

    def _sequence(self, number: int, sequence: int) -> tuple[int, int]:
        shard, width = self._shards[number], self._dtype.itemsize
        at = megatron.start_offset(shard.sequences, sequence)
        # The index goes on after the last start, so there are always two numbers to read.
        start, stop = _TWO_STARTS.unpack(self._read(self._file(number, "idx"), at, at + 16))
        if sequence == shard.sequences - 1:
            stop = shard.tokens * width
        if not 0 <= start <= stop <= shard.tokens * width:
            reason = f"sequence {sequence:,} lies outside its shard"
            raise damaged(self._folder / shard.idx.name, reason)
        first = self.first_tokens[number]
        return first + start // width, first + stop // width

    def _values(self, kind: _Kind, dtype: np.dtype[Any], start: int, stop: int) -> NDArray[Any]:
        firsts, width = self.first_tokens, dtype.itemsize
        number = bisect_right(firsts, start) - 1
        if start < stop <= firsts[number + 1] and (stop - start) * width <= BLOCK_BYTES:
            first, file = firsts[number], self._file(number, kind)
            data = self._read(file, (start - first) * width, (stop - first) * width)
            return np.frombuffer(data, dtype)
        values = np.empty(stop - start, dtype)
        unfilled = values.view(np.uint8).data
        while start < stop:
            first, end = firsts[number], min(stop, firsts[number + 1])
            file = self._file(number, kind)
            for piece in _pieces(file, (start - first) * width, (end - first) * width):
                unfilled[: len(piece)] = piece
                unfilled = unfilled[len(piece) :]
            start, number = end, number + 1
        return _read_only(values)

    def _read(self, file: CheckedFile, start: int, stop: int) -> bytes:
        """Short neighbours share a block, which is read and checked once for them all."""
        number, within = divmod(start, SUMMED_BYTES)
        if (end := within + stop - start) > SUMMED_BYTES:
            return file.read(start, stop)
        return self._block(file, number)[within:end]


def _read_only(values: NDArray[Any]) -> NDArray[Any]:
    values.flags.writeable = False
    return values


def _file(fetcher: Fetcher, manifest: Manifest, number: int, kind: _Kind) -> CheckedFile:
    shard = manifest.shards[number]
    if manifest.layout == "parquet" and kind == "bin":
        return fetcher.column(shard, "input_ids", megatron.stored_type(manifest.dtype))
    if manifest.layout == "parquet" and kind == "mask":
        return fetcher.column(shard, "loss_mask", _BOOL)
    if kind == "places":
        return fetcher.file(shard, next(f for f in manifest.logs if f.name == shard.places_name))
    return fetcher.file(shard, getattr(shard, kind))


def _block(file: CheckedFile, number: int) -> bytes:
    return file.read(number * SUMMED_BYTES, (number + 1) * SUMMED_BYTES)


def _pieces(file: CheckedFile, start: int, stop: int) -> Iterator[bytes]:
    return (file.read(at, min(at + BLOCK_BYTES, stop)) for at in range(start, stop, BLOCK_BYTES))


def _line_bounds(file: CheckedFile) -> NDArray[np.intp]:
    bounds = [np.zeros(1, np.intp)]
    for number, piece in enumerate(_pieces(file, 0, file.size)):
        ends = np.flatnonzero(np.frombuffer(piece, np.uint8) == ord("\n")) + 1
        bounds.append(ends + number * BLOCK_BYTES)
    return np.concatenate(bounds)
