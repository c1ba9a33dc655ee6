"""However a run changes its mix and shares its shards, no row comes twice in an epoch."""

import pickle
import random
from collections import Counter

import pytest

import tokenloom as tl


def rows(batches):
    """Without padding."""
    return [
        tuple(ids[: (labels != -100).nonzero()[0][-1] + 1].tolist())
        for batch in batches
        for ids, labels in zip(batch["input_ids"], batch["labels"], strict=True)
        if labels.max() >= 0
    ]


@pytest.fixture(scope="module")
def three(build, texts):
    """Of uneven sizes and shards. No row is in two."""
    parts = texts[:90], texts[90:190], texts[190:]
    return [
        build(part, shard_tokens=size) for part, size in zip(parts, (300, 2000, 70), strict=True)
    ]


@pytest.mark.parametrize("seed", range(16))
def test_each_dataset_goes_on_where_it_stopped(three, listed, seed):
    pick = random.Random(seed).choice
    size, ranks = pick([1, 3]), pick([1, 2, 5])
    options = {"shuffle": seed, "bucket": pick([False, True]), "world_size": ranks}
    options |= {"shuffle_shards": pick([1, 3]) if seed % 2 else None}
    phases = [
        (pick([1, 9, 20]), {data: pick([0.1, 1, 3]) for data in mix})
        for mix in (three[2:], three[1:], three[:1], three)
    ]
    each = [tl.batches(phases, size, rank=rank, **options) for rank in range(ranks)]
    steps = list(zip(*each, strict=True))
    end = 0
    for number, (length, _) in enumerate(phases, 1):
        end += length
        counts = Counter(rows(batch for step in steps[:end] for batch in step))
        assert counts.total() == end * size * ranks
        shorter = tl.batches(phases[:number], size, rank=ranks - 1, **options)
        assert listed(shorter) == listed(step[-1] for step in steps[:end])
        for data in three:
            times = [counts[tuple(ids.tolist())] for ids in data]
            assert max(times) - min(times) <= 1
            assert sum(times) / len(data) == shorter.passes.get(data, 0)
    start = pick(range(end))
    resumed = pickle.loads(pickle.dumps(tl.batches(phases, size, start=start, **options)))
    assert listed([resumed[0], resumed[-1]]) == listed([steps[start][0], steps[-1][0]])


def test_phases_of_one_mix_are_that_mix(three, listed):
    # A step is too short to round the last dataset's share up to a row.
    mix = dict(zip(three, [10, 9, 1], strict=True))
    whole = tl.batches(mix, 2, shuffle=0, steps=40)
    assert listed(tl.batches([(1, mix)] * 40, 2, shuffle=0)) == listed(whole)


def test_a_far_phase_needs_none_before_it(three, listed):
    data, steps = three[0], len(three[0]) * 10**12
    far = tl.batches([(steps, data), (10**15, three[1]), (1, data)], 1, shuffle=0)
    assert listed([far[-1]]) == listed([tl.batches(data, 1, shuffle=0, epoch=10**12)[0]])


@pytest.mark.parametrize("seed", range(16))
def test_shares_hold_every_row_once(build, texts, three, seed):
    pick = random.Random(seed).choice
    data, shape = pick(three), pick([{}, {"bucket": True}, {"window": 23}, {"window": 170}])
    if seed % 8 == 0:
        data, shape = build(texts[:30], pack=50, shard_tokens=200), {}
    size, ranks = pick([1, 4]), pick([1, 3, 40])
    options = shape | {"shuffle_shards": pick([1, 2, 99]), "epoch": seed, "world_size": ranks}
    each = [tl.batches(data, size, rank=rank, **options) for rank in range(ranks)]
    assert {len(batches) for batches in each} == {len(tl.batches(data, size * ranks, **shape))}
    found, expected = [row for one in each for row in rows(one)], rows(tl.batches(data, 9, **shape))
    assert sorted(found) == sorted(expected)
    # A rank with one row has nothing to shuffle.
    assert found != expected or len(found) <= max(3, ranks)
    own = rows(each[0])
    assert own != sorted(own, key=expected.index) or len(own) <= 3


def test_a_rank_stays_within_a_few_shards_of_its_own(build, texts):
    data = build(texts, shard_tokens=300)
    shards = [n for n, shard in enumerate(data.manifest.shards) for _ in range(shard.sequences)]
    shard_of = {tuple(ids.tolist()): shard for ids, shard in zip(data, shards, strict=True)}
    options = {"shuffle_shards": 3, "world_size": 4}
    read = [
        [shard_of[row] for row in rows(tl.batches(data, 2, rank=r, **options))] for r in range(4)
    ]
    assert sum(len(set(own)) for own in read) <= len(data.manifest.shards) + 3
    for own in read:
        assert max(len({*own[:n]} & {*own[n:]}) for n in range(len(own))) == 3
    assert read[0] != [shard_of[row] for row in rows(tl.batches(data, 2, epoch=1, **options))]


def test_ranks_with_shards_of_their_own_share_out_a_rare_dataset(three):
    mix, rare = {three[0]: 7, three[2]: 1}, set(rows(tl.batches(three[2], 1)))
    options = {"shuffle_shards": 1, "steps": 16, "world_size": 8}
    each = [tl.batches(mix, 1, rank=rank, **options) for rank in range(8)]
    assert [sum(row in rare for row in rows(step)) for step in zip(*each, strict=True)] == [1] * 16


def test_what_does_not_apply_is_refused(data, build, corpus, tok):
    foreign = build(["a"], tl.train(corpus, vocab_size=270))
    for source, options, message in [
        ([(1, data), (1, foreign)], {}, "different tokenizers"),
        ([(1, data), (0.5, data)], {}, "length of phase 2 is 0.5"),
        ([(1, data)], {"steps": 1}, "Leave out steps"),
        ([(data, 1)], {}, r"list of \(steps, mix\)"),
        ({(1, data)}, {}, "no order"),
        (data, {"shuffle_shards": True}, "shuffle_shards is True"),
        (corpus, {"shuffle_shards": 2, "tokenizer": tok}, "has no shards"),
    ]:
        with pytest.raises(tl.TokenloomError, match=message):
            tl.batches(source, 1, **options)
