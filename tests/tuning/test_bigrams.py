"""The bigram figure, against a plain twin and against the laws that it must keep."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest

from tokenloom.audit.bigrams import bits_per_byte, difference, held_out_bits
from tokenloom.tokenizer.engine import Batch

SIZE = 40


def batch(documents):
    ids = np.array([token for document in documents for token in document], dtype=np.int32)
    return Batch(ids, np.cumsum([0, *map(len, documents)]))


def drawn(seed, count):
    rng = np.random.default_rng(seed)
    return [(rng.zipf(1.5, rng.integers(30)) % SIZE).tolist() for _ in range(count)] + [[]]


def plain_bits(train, test):
    following = defaultdict(Counter)
    for document in train:
        for before, token in zip([None, *document], document, strict=False):
            following[before][token] += 1
    contexts = Counter(token for seen in following.values() for token in seen)

    def smoothed(seen, token, all_counts, lower):
        if not seen:
            return lower
        once, twice = all_counts.count(1), all_counts.count(2)
        discount = (once + 1) / (once + 2 * twice + 2)
        return (max(seen[token] - discount, 0) + discount * len(seen) * lower) / seen.total()

    pair_counts = [count for seen in following.values() for count in seen.values()]

    def bits(before, token):
        alone = smoothed(contexts, token, list(contexts.values()), 1 / SIZE)
        return -math.log2(smoothed(following[before], token, pair_counts, alone))

    return [sum(map(bits, [None, *document], document)) for document in test]


@pytest.mark.parametrize("documents", [0, 1, 5, 200])
def test_bits_are_those_of_a_plain_twin(documents):
    train, test = drawn(1, documents), drawn(2, 30)
    assert held_out_bits(batch(train), batch(test), SIZE) == pytest.approx(plain_bits(train, test))


@pytest.mark.parametrize("documents", [0, 3, 200])
def test_the_chances_of_all_texts_of_one_length_sum_to_one(documents):
    train = batch(drawn(3, documents))
    singles = [[token] for token in range(SIZE)]
    first = held_out_bits(train, batch(singles), SIZE)
    both = held_out_bits(train, batch([a + b for a in singles for b in singles]), SIZE)
    assert np.exp2(-first).sum() == pytest.approx(1)
    assert np.exp2(first[:, None] - both.reshape(SIZE, SIZE)).sum(1) == pytest.approx(1)


def test_large_ids_do_not_overflow():
    small, test = drawn(4, 50), drawn(5, 5)
    high = [[[299_999 - token for token in text] for text in side] for side in (small, test)]
    expected = held_out_bits(batch(small), batch(test), 300_000)
    assert held_out_bits(*map(batch, high), 300_000) == pytest.approx(expected)


@pytest.mark.parametrize("documents", [300, 5000])
def test_the_interval_is_as_wide_as_the_standard_error_says(documents):
    sizes = np.full(documents, 100)
    bits = np.random.default_rng(0).normal(200, 30, documents)
    found = bits_per_byte(bits, sizes)
    assert found.value == pytest.approx(bits.sum() / sizes.sum())
    assert found.high - found.low == pytest.approx(2 * 1.96 * 0.3 / documents**0.5, rel=0.15)
    assert found == bits_per_byte(bits, sizes) != bits_per_byte(bits, sizes, seed=1)


def test_pairing_finds_a_difference_that_separate_intervals_hide():
    rng = np.random.default_rng(0)
    sizes = rng.integers(50, 500, 200)
    bits, noise = sizes * rng.normal(2, 0.5, 200), rng.normal(0, 1, 200)
    worse = bits * 1.005 + noise
    assert bits_per_byte(worse, sizes).low < bits_per_byte(bits, sizes).value
    assert difference(worse, bits, sizes).low > 0
    assert difference(bits, worse, sizes).excludes_zero
    assert not difference(bits + noise - noise.mean(), bits, sizes).excludes_zero


def test_one_document_gives_no_interval():
    assert bits_per_byte([30, 0], [10, 0]) == (3, None, None)
