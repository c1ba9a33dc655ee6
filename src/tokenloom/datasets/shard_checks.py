"""What `verify` checks in one shard. Files are read where they lie, and never from the cache."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets import megatron
from tokenloom.datasets.fetching import WRONG_CHECKSUM, check_size
from tokenloom.datasets.files import blocks_of, measured
from tokenloom.datasets.manifest import (
    PIECE,
    DamagedError,
    Manifest,
    OriginRow,
    PlaceRow,
    Shard,
    StoredFile,
    damaged,
    sizes_add_up,
)
from tokenloom.datasets.packing import position_ids
from tokenloom.datasets.sharding import Tallies
from tokenloom.datasets.sums import Summer
from tokenloom.io import Location

_AT_ONCE = 1 << 16


class Checker:
    """Collects faults, and goes on with whatever can still be checked."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.faults: list[str] = []

    def fault(self, name: str, reason: str) -> None:
        self.faults.append(damaged(self.folder / name, reason).fault)

    @contextmanager
    def noting(self, file: StoredFile) -> Iterator[None]:
        try:
            yield
        except DamagedError as error:
            self.faults.append(error.fault)
        except OSError as error:
            self.fault(file.name, f"it cannot be read ({error.strerror})")

    def check_file(self, file: StoredFile) -> bool:
        """Whether it is there at its full size, so that its content can be looked into."""
        with self.noting(file):
            check_size(self.folder, file)
            if measured(self.folder, file.name) != file:
                self.fault(file.name, WRONG_CHECKSUM)
            return True
        return False


class ShardChecker(Checker):
    def __init__(
        self, folder: Location, manifest: Manifest, shard: Shard, places: StoredFile | None
    ) -> None:
        super().__init__(folder)
        self._manifest, self._shard, self._places = manifest, shard, places
        # How many ids of its first document lie in earlier shards, and of its last in later ones.
        # None if a damaged neighbour hides that.
        self.earlier: int | None = 0
        self.later: int | None = 0
        self.tallies: Tallies | None = None
        self._sums: list[bytes] = []

    def edge_lengths(self) -> tuple[int, int] | None:
        """Of its first and last sequences, unless its index is too damaged to tell."""
        shard = self._shard
        try:
            check_size(self.folder, shard.idx)
            if not sizes_add_up(self._manifest, shard):
                return None
            lengths = megatron.read_lengths(self._whole(shard.idx), shard.sequences)
        except (DamagedError, OSError):
            return None
        first, last = int(lengths[0]), int(lengths[-1])
        return (first, last) if 0 < first <= shard.tokens and 0 < last <= shard.tokens else None

    def run(self) -> ShardChecker:
        shard = self._shard
        present = {file for file in shard.files if self.check_file(file)}
        if self._places and self.check_file(self._places):
            self._check_places(self._places)
        if not sizes_add_up(self._manifest, shard) or shard.pieces not in {None, *present}:
            return self
        if np.count_nonzero(self._pieces()["before"]) != shard.later_pieces:
            self.fault(shard.bin.name, "its number of pieces is not the manifest's")
        lengths = self._check_index() if shard.idx in present else None
        rows = None
        if shard.rows in present and lengths is not None:
            rows = self._check_rows(lengths)
        if shard.bin in present:
            with self.noting(shard.bin):
                self._check_ids(lengths)
                if self._manifest.layout == "parquet" and lengths is not None:
                    self._check_parquet(lengths, rows)
        if shard.mask in present:
            self._check_mask(shard.mask, self._bare(shard.mask, np.dtype(np.uint8)))
        if lengths is not None and (shard.origins is None or shard.origins in present):
            self._check_origins(lengths)
        # The sums of a damaged file differ too, which would tell nothing new.
        if shard.sums and self.check_file(shard.sums) and not self.faults:
            expected = hashlib.sha256(b"".join(self._sums)).hexdigest()
            if expected != shard.sums.sha256:
                self.fault(shard.sums.name, f"it does not describe {shard.bin.name}")
        self._sums.clear()
        return self

    def _whole(self, file: StoredFile) -> NDArray[np.uint8]:
        if self.folder.local_path and file.size:
            return np.asarray(np.memmap(self.folder.local_path / file.name, np.uint8, mode="r"))
        return np.frombuffer((self.folder / file.name).read(), np.uint8)

    def _pieces(self) -> NDArray[Any]:
        if file := self._shard.pieces:
            return self._whole(file).view(PIECE)
        return np.broadcast_to(np.zeros((), PIECE), self._shard.sequences)

    def _bare(self, file: StoredFile, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        summer = Summer()
        for block in summer.passing(blocks_of(self.folder, file.name)):
            yield np.frombuffer(block, dtype)
        self._sums.append(summer.sums(file.sha256))

    def _column(self, column: str) -> Iterator[NDArray[Any]]:
        from tokenloom.datasets.parquet import read_column

        path = self.folder / self._shard.bin.name
        return read_column(path.open, path, column)

    def _check_index(self) -> NDArray[np.int32] | None:
        shard, dtype = self._shard, self._manifest.dtype
        data = self._whole(shard.idx)
        lengths = megatron.read_lengths(data, shard.sequences)
        if (total := lengths.sum(dtype=np.int64)) != shard.tokens:
            self.fault(shard.idx.name, f"its lengths add up to {total:,}, not {shard.tokens:,} ids")
            return None
        if lengths.min() < 1:
            self.fault(shard.idx.name, f"sequence {lengths.argmin():,} has no ids")
            return None
        expected = hashlib.sha256()
        for part in megatron.index_parts(dtype, len(lengths), lambda: _runs(lengths)):
            expected.update(part)
        if expected.digest() != hashlib.sha256(data.data).digest():
            self.fault(shard.idx.name, "its header or its offsets do not match its lengths")
        return lengths

    def _check_rows(self, lengths: NDArray[np.int32]) -> NDArray[np.int64] | None:
        file, pack = self._shard.rows, self._manifest.pack
        assert file and pack
        bounds = np.append(self._whole(file).view("<i8"), len(lengths))
        if self._shard.continues or bounds[0] != 0 or (bounds[1:] <= bounds[:-1]).any():
            self.fault(file.name, "its rows do not hold each document once, whole")
            return None
        sizes = np.add.reduceat(lengths, bounds[:-1], dtype=np.int64)
        if sizes.max() > pack:
            self.fault(file.name, f"row {sizes.argmax():,} has {sizes.max():,} ids, over {pack:,}")
        return np.asarray(sizes)

    def _check_ids(self, lengths: NDArray[np.int32] | None) -> None:
        manifest, file = self._manifest, self._shard.bin
        if manifest.layout == "parquet":
            blocks = self._column("input_ids")
        else:
            blocks = self._bare(file, megatron.stored_type(manifest.dtype))
        size = manifest.tokenizer.vocab_size
        outside, unframed = _Places(), _Places()
        marks = [] if lengths is None else list(self._separator_places(lengths))
        start = 0
        for ids in blocks:
            if len(ids) and (int(ids.max()) >= size or ids.min() < 0):
                outside.add(start + np.flatnonzero((ids >= size) | (ids < 0)))
            for anchors, offset, id_ in marks:
                first, last = np.searchsorted(anchors, [start - offset, start + len(ids) - offset])
                places = anchors[first:last] + offset
                unframed.add(places[ids[places - start] != id_])
            start += len(ids)
        if start != self._shard.tokens:
            self.fault(file.name, f"it holds {start:,} ids, not {self._shard.tokens:,}")
        if outside.count:
            self.fault(file.name, f"an id is outside the vocabulary of {size:,} {outside}")
        if unframed.count:
            self.fault(file.name, f"a separator is missing {unframed}")

    def _separator_places(self, lengths: NDArray[Any]) -> Iterator[tuple[NDArray[Any], int, int]]:
        """Each id of the frame, with where documents begin or end, and how far from there it is."""
        ends = np.cumsum(lengths, dtype=np.int64)
        starts = ends - lengths
        starts[0] -= self.earlier or 0
        ends[-1] += self.later or 0
        starts, ends = starts[self.earlier is None :], ends[: len(ends) - (self.later is None)]
        separators = self._manifest.separators
        # A cut may fall inside a frame of several ids.
        pieces = self._pieces() if self._shard.pieces else None
        for offset, id_ in enumerate(separators.before):
            yield _framed(starts, pieces, "before", lengths, offset + 1), offset, id_
        for offset, id_ in enumerate(separators.after, -len(separators.after)):
            yield _framed(ends, pieces, "after", lengths, -offset), offset, id_

    def _check_mask(self, file: StoredFile, blocks: Iterable[NDArray[Any]]) -> None:
        wrong, start = _Places(), 0
        for values in blocks:
            wrong.add(start + np.flatnonzero((values != 0) & (values != 1)))
            start += len(values)
        if wrong.count:
            self.fault(file.name, f"the loss mask is neither 0 nor 1 {wrong}")

    def _check_parquet(self, lengths: NDArray[Any], rows: NDArray[Any] | None) -> None:
        from tokenloom.datasets.parquet import row_lengths

        manifest, name = self._manifest, self._shard.bin.name
        expected = rows if manifest.pack else lengths
        if expected is None:
            return
        columns = ["input_ids"] + ["loss_mask"] * manifest.masked
        for column in columns + ["position_ids"] * bool(manifest.pack):
            found = row_lengths((self.folder / name).open, self.folder / name, column)
            if not np.array_equal(found, expected):
                self.fault(name, f"the rows of {column} do not have the lengths in the index")
                return
        if manifest.masked:
            self._check_mask(self._shard.bin, self._column("loss_mask"))
        if manifest.pack:
            ends, start = np.cumsum(lengths, dtype=np.int64), 0
            for positions in self._column("position_ids"):
                first, last = np.searchsorted(ends, [start, start + len(positions)], side="right")
                if not np.array_equal(positions, position_ids(lengths[first:last])):
                    self.fault(name, "its position ids do not restart with each document")
                    return
                start += len(positions)

    def _check_origins(self, lengths: NDArray[np.int32]) -> None:
        shard, tallies = self._shard, Tallies()
        if shard.origins is None:
            tallies.add_unlabelled(shard.documents, shard.tokens)
            self.tallies = tallies
            return
        decode: Callable[[bytes], OriginRow] = msgspec.json.Decoder(OriginRow).decode
        try:
            with (self.folder / shard.origins.name).open() as lines:
                runs = zip(_runs(lengths), _runs(self._pieces()), strict=True)
                for number, (run, pieces) in enumerate(runs):
                    rows = list(map(decode, islice(lines, len(run))))
                    if len(rows) < len(run):
                        raise ValueError("it has fewer lines than the shard has sequences")
                    langs, sources = [row[1] for row in rows], [row[3] for row in rows]
                    tallies.add(sources, langs, run, shard.continues and not number, pieces)
                if lines.read(1):
                    raise ValueError("it has more lines than the shard has sequences")
        except (ValueError, msgspec.DecodeError) as error:
            self.fault(shard.origins.name, str(error))
        else:
            self.tallies = tallies

    def _check_places(self, file: StoredFile) -> None:
        decode = msgspec.json.Decoder(PlaceRow).decode
        try:
            with (self.folder / file.name).open() as lines:
                if sum(1 for _ in map(decode, lines)) != self._shard.sequences:
                    raise ValueError("it does not have a line for each sequence")
        except (ValueError, msgspec.DecodeError) as error:
            self.fault(file.name, str(error))


class _Places:
    def __init__(self) -> None:
        self.count = 0
        self._first = 0

    def add(self, places: NDArray[Any]) -> None:
        if len(places):
            self._first = min(self._first, int(places[0])) if self.count else int(places[0])
            self.count += len(places)

    def __str__(self) -> str:
        more = f", and in {self.count - 1:,} more" if self.count > 1 else ""
        return f"in place {self._first:,}{more}"


def _framed(
    edges: NDArray[Any], pieces: NDArray[Any] | None, side: str, lengths: NDArray[Any], least: int
) -> NDArray[Any]:
    """The edges that are a document's own, of the pieces that have at least `least` ids."""
    if pieces is None or len(edges) != len(pieces):
        return edges
    return np.asarray(edges[(pieces[side] == 0) & (lengths >= least)])


def _runs(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))
