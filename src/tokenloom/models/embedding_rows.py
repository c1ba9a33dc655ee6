"""The rows of a resized embedding matrix: where each comes from, and its bytes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokenloom.errors import InputError
from tokenloom.models.checkpoints import Checkpoint, TokenTensor
from tokenloom.models.matching import matches
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.history import Edit, Extended, Pruned, steps

# A row is a copy of the old row with this number, or a mean of old rows with these weights.
Origin = int | Mapping[int, int]
# Among weights, this stands for the mean of every old token's row.
AVERAGE = -1
# A model goes on from a token's last piece, and predicts its first. A tied row must do both.
EVEN, READING, PREDICTING = Fraction(1), Fraction(2), Fraction(1, 4)

# NumPy has no bfloat16, which is the upper half of a float32.
STORED_AS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_BLOCK_BYTES = 1 << 20
_BF16_DIGITS = 8
_BF16_LEAST_EXPONENT = -125

Numbers = NDArray[np.float64]


def row_origins(
    tok: Tokenizer, own: Tokenizer, rows: int, checkpoint: Checkpoint, ratio: Fraction = EVEN
) -> list[Origin]:
    """One for each row of the new matrices. The model has the tokenizer `own`, and `rows` rows.

    In a new row, each piece counts `ratio` times as much as the one before it.
    """
    added = {token.id for token in own.spec.added_tokens}
    if not added.issuperset(range(rows, own.vocab_size)):
        raise InputError(
            f"{checkpoint.name} has {rows:,} rows, and the tokenizer beside it has "
            f"{own.vocab_size:,} ids. Put the tokenizer that it was trained with there."
        )
    # Some models, such as BART's summariser, never got a row for their last added token.
    origins: list[Origin] = [i if i < rows else {AVERAGE: 1} for i in range(own.vocab_size)]
    if (edits := edits_since(own, tok)) is None:
        return [
            origins[old] if isinstance(old, int) else _mean([origins[i] for i in old], ratio)
            for old in matches(tok, own, checkpoint.config)
        ]
    for edit in edits:
        if edit.parent_vocab_size != len(origins):
            raise _damaged("a parent's size is wrong")
        if isinstance(edit, Extended):
            origins += _extended(origins, edit.old_pieces, ratio)
        elif isinstance(edit, Pruned):
            origins = _pruned(origins, edit.new_ids)
    if len(origins) != tok.vocab_size:
        raise _damaged(f"they give {len(origins):,} ids, and it has {tok.vocab_size:,}")
    if not any(isinstance(edit, Pruned) for edit in edits):
        origins += range(len(origins), rows)  # What is left of the padding.
    return origins


def edits_since(own: Tokenizer, tok: Tokenizer) -> list[Edit] | None:
    """Oldest first. None if `tok` does not descend from `own`."""
    if tok.fingerprint == own.fingerprint:
        return []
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
    return None


def _extended(
    origins: Sequence[Origin], old_pieces: list[list[int]], ratio: Fraction
) -> list[Origin]:
    if any(piece >= len(origins) for pieces in old_pieces for piece in pieces):
        raise _damaged("an old piece is not an old id")
    return [_mean([origins[piece] for piece in pieces], ratio) for pieces in old_pieces]


def _pruned(origins: Sequence[Origin], new_ids: list[int | None]) -> list[Origin]:
    kept = [new for new in new_ids if new is not None]
    if len(new_ids) != len(origins) or kept != list(range(len(kept))):
        raise _damaged("new_ids does not number the kept tokens in order")
    return [origin for origin, new in zip(origins, new_ids, strict=True) if new is not None]


def _mean(parts: Sequence[Origin], ratio: Fraction) -> Mapping[int, int]:
    """Whole weights leave a single division to round."""
    mixes = [{part: 1} if isinstance(part, int) else part for part in parts]
    whole = math.lcm(*(sum(mix.values()) for mix in mixes))
    weights: Counter[int] = Counter()
    for place, mix in enumerate(mixes):
        share = ratio.numerator**place * ratio.denominator ** (len(mixes) - 1 - place)
        scale = share * whole // sum(mix.values())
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

    def rearranged(
        self, origins: Sequence[Origin], fitted: Mapping[int, Numbers]
    ) -> Iterator[bytes]:
        """`fitted` has rows, by their new ids, that take the place of what `origins` says."""
        for run in _runs(fitted.get(new, origin) for new, origin in enumerate(origins)):
            if isinstance(run, range):
                yield from blocks(self.file, self._start(run.start), len(run) * self._row_bytes)
            else:
                values = self._mean(run) if isinstance(run, Mapping) else run
                yield _stored(values, self.source.tensor.dtype)

    @property
    def opening(self) -> bytes:
        """Enough to tell a second copy of a tied matrix from another matrix."""
        return next(blocks(self.file, self.source.tensor.start, self.source.tensor.size))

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
        # The weights of a token of very many pieces would overflow a float.
        unit = 1 << max(0, (total := sum(weights.values())).bit_length() - 64)
        terms = (
            weight / unit * (self._average if row == AVERAGE else self._numbers(row, 1)[0])
            for row, weight in weights.items()
        )
        return np.asarray(sum(terms) / (total / unit))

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


def _runs(origins: Iterable[Origin | Numbers]) -> Iterator[range | Mapping[int, int] | Numbers]:
    """Neighbours that are copied together become one range."""
    run = range(0)
    for origin in origins:
        if isinstance(origin, int) and origin == run.stop:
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
