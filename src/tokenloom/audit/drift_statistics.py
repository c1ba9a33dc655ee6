"""Whether two sets of documents differ by more than chance, in any of many yes-or-no traits.

Tokens come in bursts, so documents are the independent unit. If both sets have one source, then
which of them a document is in has no bearing on its traits, and the number with a trait in either
set is hypergeometric, whatever the text. Adding those tails up over all traits bounds the chance
of a false alarm, however the traits depend on each other.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

# Beyond this variance the normal curve stands in for the hypergeometric one.
_NORMAL_VARIANCE = 400
# Tails are followed for this many standard deviations, and then for this many documents.
_DEVIATIONS, _FURTHER = 8, 16
# Where there are more totals than this, those above it are rounded to steps of one percent.
_EXACT_TOTALS = 256
_ROUNDING_ERROR = 1e-6


def divergences(first: NDArray[Any], second: NDArray[Any], sizes: tuple[int, int]) -> _Floats:
    """For each trait, from how many documents of each set have it: 0 to 1.

    This is the Jensen-Shannon divergence with the sets weighted by size, over its greatest value.
    """
    total = sum(sizes)
    share = (first + second) / total
    information = np.zeros(share.shape)
    for having, size in zip((first, second), sizes, strict=True):
        for seen, expected in ((having, share * size), (size - having, (1 - share) * size)):
            ratio = np.divide(seen, expected, out=np.ones(share.shape), where=seen > 0)
            information += seen * np.log(ratio)
    return (information / _most_information(sizes)).clip(0, 1)


def threshold(totals: NDArray[Any], sizes: tuple[int, int], false_alarms: float) -> float:
    """The least divergence that chance exceeds, in any trait, no more often than `false_alarms`.

    `totals` has the number of documents with each trait, in both sets together.
    """
    everything = sum(sizes)
    # Lacking a trait tells as much as having it.
    totals = np.minimum(totals, everything - totals).astype(np.float64)
    if len(np.unique(totals)) > _EXACT_TOTALS:
        large = totals > _EXACT_TOTALS
        totals[large] = np.exp(np.log(totals[large]).round(2)).round()
    totals, traits = np.unique(totals, return_counts=True)
    variances = totals * (1 - totals / everything) * (sizes[0] * sizes[1] / everything**2)
    exact = variances < _NORMAL_VARIANCE
    reach = int(_DEVIATIONS * math.sqrt(variances[exact].max(initial=0))) + _FURTHER
    values, chances = np.concatenate(
        [
            _exact_outcomes(totals[exact], traits[exact], sizes, reach),
            _normal_outcomes(int(traits[~exact].sum()), sizes),
        ],
        axis=1,
    )
    order = np.argsort(-values)
    too_likely = np.cumsum(chances[order]) > false_alarms
    return float(values[order[too_likely.argmax()]]) * (1 + _ROUNDING_ERROR)


def _exact_outcomes(
    totals: _Floats, traits: NDArray[Any], sizes: tuple[int, int], reach: int
) -> _Floats:
    """The divergence of each way to divide each total, and how many traits should be so divided."""
    first, second = sizes
    totals = totals[:, None]
    lowest = np.maximum(totals * second // sum(sizes) - reach, np.maximum(totals - first, 0))
    having = lowest + np.arange(2 * reach + 1)
    possible = having <= np.minimum(totals, second)
    # Each outcome's chance follows from the one before, which needs no factorials.
    rises = (totals - having + 1) * (second - having + 1)
    steps = np.ones(having.shape)
    np.divide(rises, having * (first - totals + having), steps, where=possible & (having > lowest))
    logs = np.cumsum(np.log(steps), axis=1)
    chances = np.exp(logs - logs.max(axis=1, keepdims=True)) * possible
    chances *= traits[:, None] / chances.sum(axis=1, keepdims=True)
    values = divergences((totals - having)[possible], having[possible], sizes)
    return np.stack([values, chances[possible]])


def _normal_outcomes(traits: int, sizes: tuple[int, int]) -> _Floats:
    deviations = np.linspace(0, _DEVIATIONS, 2_000)
    density = np.exp(-(deviations**2) / 2)
    values = deviations**2 / 2 / _most_information(sizes)
    return np.stack([values, density * traits / density.sum()])


def _most_information(sizes: tuple[int, int]) -> float:
    return sum(size * math.log(sum(sizes) / size) for size in sizes)
