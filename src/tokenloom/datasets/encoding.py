"""The sink that encodes a corpus into parts."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from tokenloom.datasets import megatron
from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.manifest import Separators
from tokenloom.datasets.parts import Part, PartInfo, write_part
from tokenloom.datasets.sampling import own_ids
from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline import Batch, Log, Sink
from tokenloom.pipeline.checkpoints import SECTION_PREFIX
from tokenloom.pipeline.log import Input
from tokenloom.pipeline.readers.mixed import content_of
from tokenloom.pipeline.sink import Result, Stretch, side_by_side, stretches
from tokenloom.tokenizer import Tokenizer, engine, with_piece_cache
from tokenloom.tokenizer.engine.sampling import Sampling

# Text that is read once repays no larger piece cache. One that is soon full keeps memory level.
_CACHE_BYTES = 40_000_000
_Both = tuple[list[PartInfo], Result]


@dataclass(frozen=True)
class PartWriter(Sink[list[PartInfo]]):
    """Leaves each batch's ids in `folder`, between their separators."""

    folder: Location
    tok: Tokenizer
    separators: Separators
    pack: int | None
    # Whether documents need the keys that put them on one side of a validation split.
    needs_keys: bool
    chats: ChatOptions
    sampling: Sampling | None = None

    takes_mixed = takes_bytes = hashes_inputs = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "needs_position", bool(self.sampling))

    def empty(self) -> list[PartInfo]:
        return []

    def map(self, batch: Batch, log: Log) -> list[PartInfo]:
        batch, part = self.encode(batch, log)
        return self.written(part) if batch else []

    def encode(self, batch: Batch, log: Log) -> tuple[Batch, Part]:
        """Also gives the batch without the records that cannot be used."""
        log.inputs += _media_files(batch)
        if batch.chats or batch.mixed:
            encode = partial(chat_part, self.chats) if batch.chats else _mixed_part
            part, faults = encode(batch, self._tok, self.separators, self.pack)
            batch = log.reject(batch, faults)
        elif sampling := self._sampling_at(batch):
            part = _sampled_part(batch, self._tok, self.separators, sampling)
        else:
            part = _text_part(batch, self._tok, self.separators)
        if self.needs_keys:
            contents = [*map(content_of, batch.mixed)] or batch.texts
            encoded = (each.encode() if isinstance(each, str) else each for each in contents)
            part = replace(part, keys=_keys([hashlib.sha256(data).digest() for data in encoded]))
        return batch, part

    def map_long(
        self, batch: Batch, chunks: Iterator[str], log: Log
    ) -> Iterator[Callable[[], list[PartInfo]]]:
        digest = hashlib.sha256()

        def hashed() -> Iterator[str]:
            for chunk in chunks:
                digest.update(chunk.encode())
                yield chunk

        sampling = self._sampling_at(batch)
        text = hashed() if self.needs_keys else chunks
        for number, stretch in enumerate(stretches(batch, text, self._tok)):
            keys = _keys([digest.digest()]) if stretch.last else None
            yield partial(
                self._map_stretch, batch, stretch, keys, sampling and sampling.branch(number)
            )

    def reduce(self, total: list[PartInfo], later: list[PartInfo]) -> list[PartInfo]:
        total += later
        return total

    def shift_lines(self, result: list[PartInfo], lines: int) -> list[PartInfo]:
        return [structs.replace(part, lines_before=lines) for part in result]

    @cached_property
    def _tok(self) -> Tokenizer:
        return with_piece_cache(self.tok, _CACHE_BYTES)

    def _sampling_at(self, batch: Batch) -> Sampling | None:
        section, documents = batch.position
        return self.sampling and self.sampling.branch(section).after(documents)

    def _map_stretch(
        self,
        batch: Batch,
        stretch: Stretch,
        keys: NDArray[np.uint64] | None,
        sampling: Sampling | None,
    ) -> list[PartInfo]:
        own = own_ids(self._tok, stretch.parts, sampling, 1).ids
        pieces = self.separators.before * stretch.first, own, self.separators.after * stretch.last
        ids = np.concatenate(pieces, dtype=_id_type(self.tok), casting="unsafe")
        part = Part(ids, np.array([len(ids)]), np.array([stretch.size]), batch.origins, keys)
        return self.written(
            replace(part, streamed=True, continues=not stretch.first, unfinished=not stretch.last)
        )

    def written(self, part: Part) -> list[PartInfo]:
        return [write_part(self.folder, SECTION_PREFIX, part)]


class IdSink(Sink[Result]):
    """A sink that can go along with a build, and so need not read or encode the corpus again."""

    # For checkpoints.
    result_type: type[Result]

    @abstractmethod
    def map_ids(self, batch: Batch, ids: engine.Batch, /) -> Result:
        """As `map`, given the ids of the batch's texts or mixed records, without separators."""


@dataclass(frozen=True)
class Alongside(Sink[_Both[Result]]):
    writer: PartWriter
    other: IdSink[Result]

    takes_mixed = hashes_inputs = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "takes_bytes", self.other.takes_bytes)
        object.__setattr__(self, "needs_position", self.writer.needs_position)

    def empty(self) -> _Both[Result]:
        return [], self.other.empty()

    def map(self, batch: Batch, log: Log) -> _Both[Result]:
        batch, part = self.writer.encode(batch, log)
        if not batch:
            return self.empty()
        # A chat's ids are its template's too, and a sample's say little of the tokenizer.
        if batch.chats or self.writer.sampling:
            return self.writer.written(part), self.other.map(batch, log)
        own = _without_separators(part, self.writer.separators)
        return self.writer.written(part), self.other.map_ids(batch, own)

    def map_long(
        self, batch: Batch, chunks: Iterator[str], log: Log
    ) -> Iterator[Callable[[], _Both[Result]]]:
        def writing(own: Iterator[str]) -> Iterator[Callable[[], _Both[Result]]]:
            for task in self.writer.map_long(batch, own, log):
                yield partial(_both, task, self.other.empty)

        def other(own: Iterator[str]) -> Iterator[Callable[[], _Both[Result]]]:
            for task in self.other.map_long(batch, own, log):
                yield partial(_both, self.writer.empty, task)

        return side_by_side(chunks, [writing, other])

    def reduce(self, total: _Both[Result], later: _Both[Result]) -> _Both[Result]:
        return self.writer.reduce(total[0], later[0]), self.other.reduce(total[1], later[1])

    def shift_lines(self, result: _Both[Result], lines: int) -> _Both[Result]:
        return self.writer.shift_lines(result[0], lines), self.other.shift_lines(result[1], lines)


def _both(parts: Callable[[], list[PartInfo]], other: Callable[[], Result]) -> _Both[Result]:
    return parts(), other()


def _without_separators(part: Part, separators: Separators) -> engine.Batch:
    before, after = len(separators.before), len(separators.after)
    ends, own = np.cumsum(part.lengths), np.ones(len(part.ids), np.bool_)
    own[(ends - part.lengths)[:, None] + np.arange(before)] = False
    own[ends[:, None] - np.arange(1, after + 1)] = False
    return engine.Batch(part.ids[own], np.append(0, np.cumsum(part.lengths - before - after)))


def _media_files(batch: Batch) -> list[Input]:
    files = (
        Input(without_surrogates(part.path), 0, part.size, part.sha256)
        for record in batch.mixed
        for part in record.media
        if part.path is not None
    )
    return list(dict.fromkeys(files))


def _keys(digests: list[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(digest[:8] for digest in digests), "<u8")


def _text_part(batch: Batch, tok: Tokenizer, separators: Separators) -> Part:
    before, after = separators.before, separators.after
    ids, ends = tok.engine.encode_between(batch.texts, before, after, _id_type(tok))
    return Part(ids, np.diff(ends, prepend=0), np.array(batch.sizes, np.int64), batch.origins)


def _sampled_part(batch: Batch, tok: Tokenizer, separators: Separators, sampling: Sampling) -> Part:
    own = own_ids(tok, batch.texts, sampling, 1)
    before, after = separators.before, separators.after
    lengths = np.diff(own.bounds) + len(before) + len(after)
    places = np.repeat(np.c_[own.bounds[:-1], own.bounds[1:]], [len(before), len(after)], axis=1)
    frames = np.tile(before + after, len(own))
    ids = np.insert(own.ids, places.ravel(), frames).astype(_id_type(tok))
    return Part(ids, lengths, np.array(batch.sizes, np.int64), batch.origins)


def chat_part(
    options: ChatOptions, batch: Batch, tok: Tokenizer, separators: Separators, longest: int | None
) -> tuple[Part, dict[int, str]]:
    """The chats that can be used, and what is wrong with each of the others, by its row."""
    ids: list[NDArray[Any]] = []
    masks: list[NDArray[np.bool_]] = []
    faults: dict[int, str] = {}
    for row, record in enumerate(batch.chats):
        try:
            chat = options.encode(tok, record)
            mask = chat.assistant_mask
        except InputError as error:
            faults[row] = str(error).removesuffix(".")
            continue
        length = len(chat.ids) + len(separators.after)
        if longest and length > longest:
            faults[row] = f"the chat has {length:,} tokens, and pack (--pack) is {longest:,}"
            continue
        ids.append(np.fromiter(chain(chat.ids, separators.after), _id_type(tok), length))
        masks.append(np.array(mask + [0] * len(separators.after), np.bool_))
    kept = batch.without(faults)
    part = Part(
        np.concatenate([np.empty(0, _id_type(tok)), *ids]),
        np.array(list(map(len, ids)), np.int64),
        np.array(kept.sizes, np.int64),
        kept.origins,
        mask=np.concatenate([np.empty(0, np.bool_), *masks]),
    )
    return part, faults


def _mixed_part(
    batch: Batch, tok: Tokenizer, separators: Separators, longest: int | None
) -> tuple[Part, dict[int, str]]:
    """As `chat_part`. Packing may cut a record of text alone, as it cuts any document."""
    from tokenloom.datasets.mixed import encode_records

    own, faults = encode_records(batch, tok)
    framed = {}
    for row, ids in own.items():
        pieces = separators.before, ids, separators.after
        length = sum(map(len, pieces))
        if longest and length > longest and batch.mixed[row].media:
            faults[row] = f"the record has {length:,} tokens, and pack (--pack) is {longest:,}"
        else:
            framed[row] = np.concatenate(pieces, dtype=_id_type(tok), casting="unsafe")
    kept = batch.select(list(framed))
    part = Part(
        np.concatenate([np.empty(0, _id_type(tok)), *framed.values()]),
        np.array(list(map(len, framed.values())), np.int64),
        np.array(kept.sizes, np.int64),
        kept.origins,
    )
    return part, dict(sorted(faults.items()))


def _id_type(tok: Tokenizer) -> np.dtype[Any]:
    return megatron.stored_type(megatron.dtype_for(tok.vocab_size))
