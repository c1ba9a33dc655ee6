"""Judges a tokenizer without a neural model: the bits that a bigram model of its ids needs for
held-out text, for each byte of that text.

The model is interpolated Kneser-Ney, down to a uniform choice among the vocabulary. Figures are
comparable only between tokenizers that lose no text, since what is lost costs no bits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokenloom.tokenizer.engine import Batch

_Floats = NDArray[np.float64]

_RESAMPLES = 1000
# Beyond this many documents, neighbours are drawn together, which bounds the work.
_MOST_DRAWS = 1000


class Estimate(NamedTuple):
    """A figure and its 95% interval. One document gives no interval, and both ends are None."""

    value: float
    low: float | None
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def held_out_bits(train: Batch, test: Batch, vocab_size: int) -> _Floats:
    """The bits of each document of `test`. Every id is below `vocab_size`."""
    pairs, counts = np.unique(_pairs(train, vocab_size), return_counts=True)
    befores, afters = np.divmod(pairs, vocab_size)
    # Sorted and distinct, the test's pairs are looked up several times faster.
    asked, places = np.unique(_pairs(test, vocab_size), return_inverse=True)
    before, after = np.divmod(asked, vocab_size)

    # A token is as likely in a new context as the number of contexts that it was seen in.
    contexts = np.bincount(afters, minlength=vocab_size)
    alone = _interpolated(
        contexts, contexts.sum(), np.count_nonzero(contexts), _discount(contexts), 1 / vocab_size
    )
    found = np.searchsorted(pairs, asked)
    chances = _interpolated(
        np.where(np.append(pairs, -1)[found] == asked, np.append(counts, 0)[found], 0),
        np.bincount(befores, counts, vocab_size + 1)[before],
        np.bincount(befores, minlength=vocab_size + 1)[before],
        _discount(counts),
        alone[after],
    )
    running = np.append(0, np.cumsum(-np.log2(chances)[places]))
    return np.diff(running[test.bounds])


def bits_per_byte(bits: ArrayLike, sizes: ArrayLike, *, seed: int = 0) -> Estimate:
    """From each document's bits and bytes, with a bootstrap interval over the documents.

    The documents must hold at least one byte between them.
    """
    columns = np.array([bits, sizes], dtype=np.float64)
    columns = columns[:, columns[1] > 0]
    value, documents = float(columns[0].sum() / columns[1].sum()), columns.shape[1]
    if documents < 2:
        return Estimate(value, None, None)
    draws = min(documents, _MOST_DRAWS)
    columns = np.add.reduceat(columns, np.arange(draws) * documents // draws, axis=1)
    drawn = np.random.default_rng(seed).integers(draws, size=(_RESAMPLES, draws))
    low, high = np.quantile(columns[0][drawn].sum(1) / columns[1][drawn].sum(1), [0.025, 0.975])
    return Estimate(value, float(low), float(high))


def difference(bits: ArrayLike, others: ArrayLike, sizes: ArrayLike, *, seed: int = 0) -> Estimate:
    """One tokenizer's bits per byte less another's, on the same documents.

    Each draw takes the same documents for both, so this is far tighter than their own intervals.
    """
    return bits_per_byte(np.subtract(bits, others, dtype=np.float64), sizes, seed=seed)


def _pairs(batch: Batch, vocab_size: int) -> NDArray[np.int64]:
    """Each id with the one before it. Before a document's first stands `vocab_size`."""
    before = np.roll(batch.ids, 1).astype(np.int64)
    starts = batch.bounds[:-1]
    before[starts[starts < len(before)]] = vocab_size
    return before * vocab_size + batch.ids


def _discount(counts: NDArray[Any]) -> float:
    """Ney's estimate, with one added to keep it between 0 and 1 on the smallest texts."""
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    return float((once + 1) / (once + 2 * twice + 2))


def _interpolated(count: Any, total: Any, kinds: Any, discount: float, lower: Any) -> _Floats:
    """Takes `discount` from each of the `kinds` of token seen, and shares it as `lower` does."""
    kept = np.maximum(count - discount, 0) + discount * kinds * lower
    return np.asarray(np.where(total > 0, kept / np.maximum(total, 1), lower), np.float64)
