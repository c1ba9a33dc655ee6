"""Gives each source or language its share of the corpus, by scaling counts instead of sampling."""

import math
from collections.abc import Mapping

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.training.counting import Counted
from tokenloom.training.options import TrainingOptions

OTHERS = "*"
# Counts are whole numbers, so all are raised until the smallest factor is at least this.
_LEAST_FACTOR = 16
_MOST_BYTES = 2**56


def mixed(
    counted: Counted, options: TrainingOptions
) -> tuple[_kernel.WordCounts, _kernel.WordCounts, dict[str, dict[str, float]]]:
    """The words, the phrases, and each label's bytes and its shares of the corpus and the mix."""
    if options.label is None:
        words, phrases = (x.get("", _kernel.WordCounts()) for x in (counted.words, counted.phrases))
        return words, phrases, {}
    sizes = {name: size for name, size in counted.sizes.items() if size}
    if options.weights is None:
        power = 1 / (options.temperature or 1)
        weights = {name: (size / max(sizes.values())) ** power for name, size in sizes.items()}
    else:
        weights = spread_weights(options.weights, sizes, options.label)
    factors = {name: factor for name in weights if (factor := weights[name] / sizes[name])}
    scale = min(_LEAST_FACTOR / min(factors.values()), _MOST_BYTES / sum(weights.values()))
    words, phrases = _kernel.WordCounts(), _kernel.WordCounts()
    for total, groups in ((words, counted.words), (phrases, counted.phrases)):
        for name, own in groups.items():
            if name in factors:
                total.absorb(own, factors[name] * scale)
            else:
                counted.characters.pop(name, None)
            own.clear()
    return (
        words,
        phrases,
        {
            counted.shown(name): {
                "bytes": size,
                "corpus_share": round(size / sum(sizes.values()), 6),
                "share": round(weights[name] / sum(weights.values()), 6),
            }
            for name, size in sizes.items()
        },
    )


def spread_weights(
    weights: Mapping[str, float], sizes: Mapping[str, int], label: str, option: str = "weights"
) -> dict[str, float]:
    others = {name: size for name, size in sizes.items() if name not in weights}
    if missing := [name for name in weights if name not in sizes and name != OTHERS]:
        raise InputError(
            f"{option} names the {label} {missing[0]!r:.80}, but the corpus has no text of it. "
            f"It has {listing(sizes)}."
        )
    if others and OTHERS not in weights:
        raise InputError(
            f"{option} says nothing of the {label} {listing(others)}. Give each a weight, or give "
            f"{OTHERS!r} one for them to share. A weight of 0 leaves text out."
        )
    used = {name: weight for name, weight in weights.items() if name in sizes or others}
    # A power of two changes no ratio, and keeps the sums of any weights within a float's range.
    exponent = math.frexp(max(used.values(), default=0))[1]
    used = {name: math.ldexp(weight, -exponent) for name, weight in used.items()}
    spread = {name: used[name] for name in sizes if name in used}
    spread |= {name: used[OTHERS] * size / sum(others.values()) for name, size in others.items()}
    if not any(spread.values()):
        raise InputError(f"{option} gives 0 to every {label} in the corpus. Give one more than 0.")
    return spread


def listing(names: Mapping[str, object]) -> str:
    return ", ".join(f"{name!r:.80}" for name in list(names)[:40]) + ", ..." * (len(names) > 40)
