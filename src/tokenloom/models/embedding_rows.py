"""The rows of a resized embedding matrix: where each comes from, and its bytes."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokenloom.errors import InputError
from tokenloom.models.checkpoints import TokenTensor
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.history import Edit, Extended, Pruned, steps

# A row is a copy of the old row with this number, or a mean of old rows with these weights.
Origin = int | Mapping[int, int]
# Among weights, this stands for the mean of every old token's row.
AVERAGE = -1

# NumPy has no bfloat16, which is the upper half of a float32.
STORED_AS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_BLOCK_BYTES = 1 << 20
_BF16_DIGITS = 8
_BF16_LEAST_EXPONENT = -125

Numbers = NDArray[np.float64]


def row_origins(tok: Tokenizer, own: Tokenizer, rows: int, model: str) -> list[Origin]:
    """One for each row of the new matrices. The model has the tokenizer `own`, and `rows` rows."""
    added = {token.id for token in own.spec.added_tokens}
    if not added.issuperset(range(rows, own.vocab_size)):
        raise InputError(
            f"{model} has {rows:,} rows, and the tokenizer beside it has {own.vocab_size:,} ids. "
            "Put the tokenizer that it was trained with there."
        )
    # Some models, such as BART's summariser, never got a row for their last added token.
    origins: list[Origin] = [i if i < rows else {AVERAGE: 1} for i in range(own.vocab_size)]
    edits = _edits_since(own, tok, model)
    for edit in edits:
        if edit.parent_vocab_size != len(origins):
            raise _damaged("a parent's size is wrong")
        if isinstance(edit, Extended):
            origins += _extended(origins, edit.old_pieces)
        elif isinstance(edit, Pruned):
            origins = _pruned(origins, edit.new_ids)
    if len(origins) != tok.vocab_size:
        raise _damaged(f"they give {len(origins):,} ids, and it has {tok.vocab_size:,}")
    if not any(isinstance(edit, Pruned) for edit in edits):
        origins += range(len(origins), rows)  # What is left of the padding.
    return origins


def _edits_since(own: Tokenizer, tok: Tokenizer, model: str) -> list[Edit]:
    """Oldest first."""
    if tok.fingerprint == own.fingerprint:
        raise InputError(
            f"This is already the tokenizer of {model}, so there is nothing to resize. "
            "Give one that extend, prune or rename made from it."
        )
    edits: list[Edit] = []
    try:
        for _, step in steps(tok.history):
            if not isinstance(step, Edit):
                break
            edits.append(step)
            if step.parent == own.fingerprint:
                return edits[::-1]
    except msgspec.ValidationError as error:
        raise _damaged(str(error)) from None
    found = f"it goes back to {edits[-1].parent:.12}" if edits else "it records no edit"
    raise InputError(
        f"The tokenizer does not descend from that of {model} ({own.fingerprint:.12}): {found}. "
        f"Run extend or prune with -t {model}, and give the whole folder that it writes."
    )


def _extended(origins: Sequence[Origin], old_pieces: list[list[int]]) -> list[Origin]:
    if any(piece >= len(origins) for pieces in old_pieces for piece in pieces):
        raise _damaged("an old piece is not an old id")
    return [_mean([origins[piece] for piece in pieces]) for pieces in old_pieces]


def _pruned(origins: Sequence[Origin], new_ids: list[int | None]) -> list[Origin]:
    kept = [new for new in new_ids if new is not None]
    if len(new_ids) != len(origins) or kept != list(range(len(kept))):
        raise _damaged("new_ids does not number the kept tokens in order")
    return [origin for origin, new in zip(origins, new_ids, strict=True) if new is not None]


def _mean(parts: Sequence[Origin]) -> Mapping[int, int]:
    """Each part counts alike. Whole weights leave a single division to round."""
    mixes = [{part: 1} if isinstance(part, int) else part for part in parts]
    whole = math.lcm(*(sum(mix.values()) for mix in mixes))
    weights: Counter[int] = Counter()
    for mix in mixes:
        scale = whole // sum(mix.values())
        weights.update({row: weight * scale for row, weight in mix.items()})
    return weights or {AVERAGE: 1}


def _damaged(reason: str) -> InputError:
    return InputError(
        f"The edits in the tokenizer's tokenloom.json do not fit it ({reason}). "
        "Restore its folder from a good copy, or make the edits again."
    )


def blocks(file: BinaryIO, start: int, size: int) -> Iterator[bytes]:
    for offset in range(0, size, _BLOCK_BYTES):
        yield _read(file, start + offset, min(_BLOCK_BYTES, size - offset))


@dataclass(frozen=True)
class OldRows:
    """The first `tokens` rows belong to tokens, and any others are padding."""

    file: BinaryIO
    source: TokenTensor
    tokens: int

    def rearranged(self, origins: Sequence[Origin]) -> Iterator[bytes]:
        for run in _runs(origins):
            if isinstance(run, range):
                yield from blocks(self.file, self._start(run.start), len(run) * self._row_bytes)
            else:
                yield _stored(self._mean(run), self.source.tensor.dtype)

    @property
    def _row_bytes(self) -> int:
        return self.source.tensor.size // self.source.rows

    @cached_property
    def _average(self) -> Numbers:
        step = max(1, _BLOCK_BYTES // self._row_bytes)
        sums = (
            self._numbers(first, min(step, self.tokens - first)).sum(axis=0)
            for first in range(0, self.tokens, step)
        )
        return np.asarray(sum(sums) / self.tokens)

    def _mean(self, weights: Mapping[int, int]) -> Numbers:
        terms = (
            float(weight) * (self._average if row == AVERAGE else self._numbers(row, 1)[0])
            for row, weight in weights.items()
        )
        return np.asarray(sum(terms) / float(sum(weights.values())))

    def _start(self, row: int) -> int:
        return self.source.tensor.start + row * self._row_bytes

    def _numbers(self, first: int, count: int) -> Numbers:
        data = _read(self.file, self._start(first), count * self._row_bytes)
        return as_numbers(data, self.source.tensor.dtype).reshape(count, -1)


def as_numbers(data: bytes, dtype: str) -> Numbers:
    values = np.frombuffer(data, STORED_AS[dtype])
    if dtype == "BF16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float64)


def _runs(origins: Sequence[Origin]) -> Iterator[range | Mapping[int, int]]:
    """Neighbours that are copied together become one range."""
    run = range(0)
    for origin in origins:
        if origin == run.stop:
            run = range(run.start, run.stop + 1)
            continue
        yield run
        if isinstance(origin, int):
            run = range(origin, origin + 1)
        else:
            run = range(0)
            yield origin
    yield run


def _stored(values: Numbers, dtype: str) -> bytes:
    """Rounded to the nearest, and ties to even."""
    if dtype != "BF16":
        return values.astype(STORED_AS[dtype]).tobytes()
    last_digit = np.maximum(np.frexp(values)[1], _BF16_LEAST_EXPONENT) - _BF16_DIGITS
    rounded: Numbers = np.ldexp(np.rint(np.ldexp(values, -last_digit)), last_digit)
    return (rounded.astype(np.float32).view(np.uint32) >> 16).astype(STORED_AS[dtype]).tobytes()


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    if len(data := file.read(size)) != size:
        raise InputError(f"{file.name} got shorter while it was read. Try again once it is whole.")
    return data
