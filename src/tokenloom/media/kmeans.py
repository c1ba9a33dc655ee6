"""k-means over vectors of signed bytes, in whole numbers, so that no rounding decides a code."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.media.grids import Vectors

ROUNDS = 20
_SAMPLE_BYTES = 64 << 20
_SAMPLED_PER_CODE = 64
_CANDIDATES_PER_CODE = 4
_DISTANCES_AT_ONCE = 1 << 20


class Sample:
    """A uniform sample of the vectors that were added, in a fixed amount of memory."""

    def __init__(self, width: int, codes: int, seed: int) -> None:
        room = min(max(_SAMPLED_PER_CODE * codes, 1 << 14), _SAMPLE_BYTES // width, 1 << 20)
        self._rows = np.empty((room, width), np.int8)
        # Unlike Generator's, this stream is the same in every version of NumPy.
        self._random = np.random.RandomState(seed)
        self.seen = 0

    @property
    def vectors(self) -> Vectors:
        return self._rows[: self.seen]

    def add(self, vectors: Vectors) -> None:
        numbers = np.arange(self.seen, self.seen + len(vectors))
        drawn = (self._random.random_sample(len(vectors)) * (numbers + 1)).astype(np.int64)
        places = np.where(numbers < len(self._rows), numbers, drawn)
        for row in np.flatnonzero(places < len(self._rows)):
            self._rows[places[row]] = vectors[row]
        self.seen += len(vectors)


class Centres:
    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        # Every partial sum of products is a whole number that this type holds exactly,
        # so BLAS may add them in any order.
        exact = np.float32 if vectors.shape[1] * 128 * 128 <= 2**24 else np.float64
        self._columns: NDArray[Any] = vectors.T.astype(exact)
        self._squares = _squares(vectors)

    def distances(self, vectors: Vectors) -> NDArray[np.int32]:
        """Squared, from each vector to each centre."""
        products = (vectors.astype(self._columns.dtype) @ self._columns).astype(np.int32)
        distances: NDArray[np.int32] = self._squares - 2 * products + _squares(vectors)[:, None]
        return distances

    def nearest(self, vectors: Vectors) -> NDArray[np.intp]:
        """Of centres that are equally near, the first."""
        step = _DISTANCES_AT_ONCE // max(self.vectors.shape)
        starts = range(0, len(vectors), step)
        return np.concatenate([self.distances(vectors[at : at + step]).argmin(1) for at in starts])


def first_centres(vectors: Vectors, codes: int, seed: int) -> Vectors:
    """k-means++ among some distinct vectors. Gives fewer than `codes` if there are no more."""
    random = np.random.RandomState(seed)
    distinct: dict[bytes, int] = {}
    for row in random.permutation(len(vectors)):
        distinct.setdefault(vectors[row].tobytes(), row)
        if len(distinct) == _CANDIDATES_PER_CODE * codes:
            break
    candidates = Centres(vectors[list(distinct.values())])
    if len(distinct) <= codes:
        return candidates.vectors
    chosen = [0]
    gaps = np.full(len(distinct), np.iinfo(np.int32).max)
    while len(chosen) < codes:
        gaps = np.minimum(gaps, candidates.distances(candidates.vectors[chosen[-1:]])[0])
        ends = gaps.cumsum(dtype=np.int64)
        chosen.append(int(ends.searchsorted(random.randint(ends[-1], dtype=np.int64), "right")))
    return candidates.vectors[chosen]


def refined(centres: Vectors, vectors: Vectors, on_round: Callable[[int], None]) -> Vectors:
    """Lloyd's rounds. A centre that no vector is nearest to stays where it is."""
    for done in range(ROUNDS):
        on_round(done)
        codes, moved = Centres(centres).nearest(vectors), centres.copy()
        groups = np.split(codes.argsort(), np.bincount(codes).cumsum()[:-1])
        for code, rows in enumerate(groups):
            if size := len(rows):
                moved[code] = (2 * vectors[rows].sum(0, dtype=np.int64) + size) // (2 * size)
        if np.array_equal(moved, centres):
            break
        centres = moved
    on_round(ROUNDS)
    return centres


def _squares(vectors: Vectors) -> NDArray[np.int32]:
    squares: NDArray[np.int32] = np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32)
    return squares
