"""Divergences and thresholds, against entropies and binomial coefficients."""

import math
import random

import numpy as np
import pytest

from tokenloom.audit.drift_statistics import divergences, threshold


def entropy(share):
    return -sum(part * math.log2(part) for part in (share, 1 - share) if part)


def divergence(first, second, sizes):
    weight = sizes[0] / sum(sizes)
    within = weight * entropy(first / sizes[0]) + (1 - weight) * entropy(second / sizes[1])
    return (entropy((first + second) / sum(sizes)) - within) / entropy(weight)


def log_choices(among, chosen):
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)


def chance_above(limit, totals, sizes):
    """Summed over the traits, and over every way to divide each between the two sides."""
    return sum(
        math.exp(
            log_choices(sizes[0], first)
            + log_choices(sizes[1], total - first)
            - log_choices(sum(sizes), total)
        )
        for total in totals
        for first in range(max(0, total - sizes[1]), min(total, sizes[0]) + 1)
        if divergence(first, total - first, sizes) > limit
    )


def test_divergences_of_small_cases():
    found = divergences(np.array([4, 2, 4, 3]), np.array([0, 2, 2, 1]), (4, 4))
    # H(3/4) - 1/2, and 1 - H(3/4), where H(3/4) is 0.811278 bits.
    assert found.tolist() == pytest.approx([1, 0, 0.311278, 0.188722], abs=1e-6)


def test_divergences_of_unequal_sides():
    cases = [(first, second) for first in range(31) for second in range(8)]
    expected = [divergence(*case, (30, 7)) for case in cases]
    assert divergences(*np.array(cases).T, (30, 7)).tolist() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("traits", "allowed", "expected"), [(1, 0.03, 0.188722), (1, 0.02, 1), (2, 0.03, 1)]
)
def test_the_threshold_of_a_small_case(traits, allowed, expected):
    # Of the 70 ways to put 4 documents among 4 and 4, two put all on one side: 0.0286.
    assert threshold(np.array([4] * traits), (4, 4), allowed) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sizes", [(20, 20), (300, 40), (15, 200)])
def test_the_threshold_is_the_least_that_chance_seldom_passes(sizes):
    totals = random.Random(0).choices(range(1, sum(sizes) + 1), k=60)
    limit = threshold(np.array(totals), sizes, 0.01)
    assert chance_above(limit, totals, sizes) <= 0.01 < chance_above(limit * 0.999, totals, sizes)


def test_the_normal_curve_stands_in_for_large_samples():
    sizes, totals = (3600, 3200), [3000] * 10
    limit = threshold(np.array(totals), sizes, 0.01)
    assert chance_above(limit, totals, sizes) == pytest.approx(0.01, rel=0.15)
