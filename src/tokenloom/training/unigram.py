"""Unigram: start from many frequent substrings, then alternate EM and pruning."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from tokenloom import _kernel

LONGEST_PIECE = 32
SEEDS_PER_TOKEN = 8
_KEPT_EACH_ROUND = 0.75
# Scores are rounded so that every JSON parser reads the same number.
DECIMALS = 6
_LEAST_COUNT = 0.01

Floats = NDArray[np.float64]


def seeds_for(words: _kernel.WordCounts, size: int, longest: int) -> Counter[bytes]:
    """Candidates and counts: all bytes, then substrings and the starts of long characters."""
    seeds = Counter({bytes([byte]): 0 for byte in range(256)})
    for code, _, _, count in words.characters():
        data = chr(code).encode()
        for piece in [
            *(bytes([byte]) for byte in data),
            *(data[:n] for n in range(2, len(data) + 1)),
        ]:
            if len(piece) <= longest:
                seeds[piece] += count
    for piece, count in _kernel.find_seeds(words, SEEDS_PER_TOKEN * size, longest):
        seeds.setdefault(piece, count)
    # A small corpus has few repeats, so its words may have to fill the vocabulary.
    if len(seeds) < size:
        for piece, count in words.commonest(2 * size):
            if len(piece) <= longest:
                seeds.setdefault(piece, count)
    return seeds


def prune_to(
    sizes: Sequence[int],
    words: _kernel.WordCounts,
    seeds: Counter[bytes],
    threads: int,
    report: Callable[[int], None],
) -> Iterator[list[tuple[bytes, float]]]:
    """The pieces and scores at each of the falling `sizes`. The bytes stay, and come first."""
    pieces = list(seeds)
    counts = np.array(list(seeds.values()), np.float64)
    for size in sizes:
        while True:
            for _ in range(2):
                counts = expected_counts(words, pieces, scores_of(counts), threads)
            if len(pieces) == size:
                break
            worth = worth_of(pieces, scores_of(counts), counts)
            pieces, counts = worthiest(pieces, counts, worth, least=size)
            report(len(pieces))
        rows = list(zip(pieces, scores_of(counts).round(DECIMALS).tolist(), strict=True))
        yield rows[:256] + sorted(rows[256:], key=lambda row: (-row[1], row[0]))


def worthiest(
    pieces: list[bytes], counts: Floats, worth: Floats, *, least: int, settled: int = 0
) -> tuple[list[bytes], Floats]:
    """One round of pruning. The first `settled` pieces stay, and at least `least` of the others."""
    worth = np.concatenate([np.full(settled, np.inf), worth[settled:]])
    staying = settled + max(least, int((len(pieces) - settled) * _KEPT_EACH_ROUND))
    kept = np.zeros(len(pieces), np.bool_)
    kept[np.argsort(-worth, kind="stable")[:staying]] = True
    return list(compress(pieces, kept)), counts[kept]


def expected_counts(
    words: _kernel.WordCounts, pieces: Sequence[bytes], scores: Floats, threads: int
) -> Floats:
    return np.frombuffer(_kernel.expected_counts(words, pieces, scores, threads), np.float64)


def scores_of(counts: Floats) -> Floats:
    counts = np.maximum(counts, _LEAST_COUNT)
    return np.log(counts / float(counts.sum()))


def worth_of(pieces: Sequence[bytes], scores: Floats, counts: Floats) -> Floats:
    """The tokens that the corpus would gain without each piece. Infinite where it is needed."""
    detours = np.frombuffer(_kernel.find_detours(pieces, scores), np.float64).reshape(-1, 2)
    return np.where(np.isfinite(detours[:, 0]), counts * (detours[:, 1] - 1), np.inf)
