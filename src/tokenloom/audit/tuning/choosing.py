"""Which candidate to recommend, and how to say why."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tokenloom.audit import bigrams
from tokenloom.audit.tuning.measuring import Trial
from tokenloom.audit.tuning.results import Candidate

# Closer than this share, the bigram figure may misorder models (benchmarks/predicting.py).
MARGIN = 0.01
# A usual shape for a transformer, each of whose layers has 12 x width² parameters.
_WIDTH_FOR_A_LAYER = 128


def leader_of(trials: Iterable[Trial]) -> Trial:
    """A later trial takes the lead only by a gain that is worth following up."""
    leader, *later = trials
    for trial in later:
        if trial.bits.sum() < leader.bits.sum() * (1 - MARGIN / 4):
            leader = trial
    return leader


def ranked(trials: Sequence[Trial], sizes: NDArray[np.int64], width: int) -> list[Candidate]:
    """`sizes` has the bytes of each held-out document."""
    trials = sorted(trials, key=lambda trial: trial.bits.sum())
    fewest, size, candidates = trials[0].bits, int(sizes.sum()), []
    for trial in trials:
        behind, tokens = bigrams.difference(trial.bits, fewest, sizes), trial.tokens
        # Without an interval, nothing says that a gap is chance.
        by_chance = behind.low is not None and not behind.excludes_zero
        costs = trial.costs if len(trial.costs) > 1 else {}
        candidate = Candidate(
            name=str(trial.setting),
            options=trial.setting.options(),
            tokens=tokens,
            bytes_per_token=size / tokens,
            bits_per_byte=bigrams.bits_per_byte(trial.bits, sizes),
            behind=behind,
            tied=bool(by_chance or behind.value <= MARGIN * fewest.sum() / size),
            languages={name: cost / min(costs.values()) for name, cost in costs.items()},
            embedding_parameters=trial.tokenizer.vocab_size * width,
            tokenizer=trial.tokenizer,
            training=trial.options,
        )
        candidates.append(candidate)
    return candidates


def recommend(candidates: Sequence[Candidate], width: int) -> tuple[Candidate, str]:
    """Of those that tie for the fewest bits, the plainest, and then the cheapest to compute."""
    first, *others = candidates
    tied = [each for each in candidates if each.tied]
    if not others:
        return first, "It is the only candidate that was measured."
    if len(tied) == 1:
        lead = others[0].behind.value / others[0].bits_per_byte.value
        return first, (
            f"It needs the fewest bits per byte, {lead:.1%} fewer than the next ({others[0].name})."
        )

    def compute(each: Candidate) -> float:
        return each.tokens * (12 * width**3 / _WIDTH_FOR_A_LAYER + each.embedding_parameters)

    plainest = [each for each in tied if _unusual(each) == min(map(_unusual, tied))]
    chosen, *dearer = sorted(plainest, key=compute)
    whys = ["changes the fewest defaults"] * (len(plainest) < len(tied))
    if dearer:
        saved = 1 - compute(chosen) / compute(dearer[0])
        whys.append(
            f"costs a model of width {width:,} the least compute, {saved:.1%} less than "
            f"{dearer[0].name}"
        )
    return chosen, (
        f"{len(tied)} candidates cannot be told apart: their bits per byte are within {MARGIN:.0%} "
        f"of the fewest, or within chance. Of them, this one {' and then '.join(whys)}."
    )


def trade_offs(chosen: Candidate, candidates: Sequence[Candidate]) -> list[str]:
    """What the bits per byte do not count: the embedding, the tokens and the languages."""

    def compared(other: Candidate) -> str:
        bits = other.bits_per_byte.value / chosen.bits_per_byte.value - 1
        return f"{bits:+.1%} bits per byte and {other.tokens / chosen.tokens - 1:+.1%} tokens"

    notes = []
    smaller = (c for c in candidates if c.embedding_parameters < chosen.embedding_parameters)
    if other := next(smaller, None):
        saved = 1 - other.embedding_parameters / chosen.embedding_parameters
        notes.append(f"For a {saved:.0%} smaller embedding, take {other.name}: {compared(other)}.")
    if other and chosen.embedding_parameters == max(c.embedding_parameters for c in candidates):
        notes.append("No larger size was measured, and one may do better still.")
    no_larger = [c for c in candidates if c.embedding_parameters <= chosen.embedding_parameters]
    if (other := min(no_larger, key=lambda each: each.tokens)).tokens < 0.95 * chosen.tokens:
        notes.append(f"For shorter sequences, take {other.name}: {compared(other)}.")
    other = min(no_larger, key=lambda each: each.disparity or 0)
    if other.disparity and chosen.disparity and other.disparity < 0.9 * chosen.disparity:
        notes.append(f"For more even languages, take {other.name}: {compared(other)}.")
    return notes


def _unusual(candidate: Candidate) -> int:
    return len(candidate.options) + (candidate.training.model != "bpe")
