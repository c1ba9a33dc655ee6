import pickle
import random
import re
import shutil
from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest

import tokenloom as tl
from tokenloom.datasets.loading.mixing import Mix
from tokenloom.datasets.loading.shuffling import Order


def rows(batches):
    """Without padding, and so without rows that only fill a rank's last step."""
    every = (tuple(row[row != -100].tolist()) for batch in batches for row in batch["labels"])
    return [row for row in every if row]


def documents(data):
    return [tuple(ids.tolist()) for ids in data]


@pytest.mark.parametrize("length", [1, 7, 1500, 10**6])
def test_windows_are_the_ids_end_to_end(data, length):
    ids, windows = np.concatenate(list(data)).tolist(), data.windows(length)
    assert (len(windows), windows.leftover) == divmod(len(ids), length)
    cut = [ids[n * length : (n + 1) * length] for n in range(len(windows))]
    assert [window.tolist() for window in pickle.loads(pickle.dumps(windows))] == cut
    with pytest.raises(IndexError):
        windows[len(windows)]


def test_eos_stays_a_label_when_it_is_also_the_padding(data):
    (batch,) = tl.batches(data, len(data))
    eos, width = data[0][-1], max(map(len, data))
    for number, ids in enumerate(documents(data)):
        rest = width - len(ids)
        assert batch["input_ids"][number].tolist() == [*ids, *[eos] * rest]
        assert batch["labels"][number].tolist() == [*ids, *[-100] * rest]
        assert batch["attention_mask"][number].tolist() == [1] * len(ids) + [0] * rest
    assert {array.dtype for array in batch.values()} == {np.dtype("int64")}
    other = tl.batches(data, len(data), pad_id=7)[0]
    assert set(other["input_ids"][other["attention_mask"] == 0]) == {7}


@pytest.mark.parametrize("seed", range(30))
def test_ranks_take_equal_steps_and_every_row_once(data, listed, seed):
    pick = random.Random(seed).choice
    size, ranks = pick([1, 2, 5, 300]), pick([1, 2, 3, 8])
    shape = pick([{}, {"window": 50}, {"bucket": True}, {"bucket": True, "max_length": 30}])
    options = shape | {"shuffle": pick([None, seed])}
    each = [tl.batches(data, size, rank=r, world_size=ranks, **options) for r in range(ranks)]
    expected = [ids[: shape.get("max_length")] for ids in documents(data)]
    if "window" in shape:
        flat = sum(expected, ())
        expected = [flat[start : start + 50] for start in range(0, len(flat), 50)]
        assert {batch["input_ids"].shape[1] for batches in each for batch in batches} == {50}
    assert {len(batches) for batches in each} == {-(-len(expected) // (size * ranks))}
    together = rows(batch for step in zip(*each, strict=True) for batch in step)
    assert sorted(together) == sorted(expected)
    # So a run can resume on another number of ranks.
    assert together == rows(tl.batches(data, size * ranks, **options))
    start = pick(range(len(each[0]) + 1))
    resumed = tl.batches(data, size, world_size=ranks, start=start, **options)
    assert listed(pickle.loads(pickle.dumps(resumed))) == listed(each[0])[start:]


def test_drop_last_keeps_whole_steps_and_counts_the_rest(data):
    batches = tl.batches(data, 4, world_size=2, drop_last=True)
    assert (len(batches), batches.dropped) == divmod(len(data), 8)
    assert {len(batch["labels"]) for batch in batches} == {4}


def test_seed_and_epoch_set_the_order_and_steps_run_through_epochs(data):
    def order(**options):
        return tuple(rows(tl.batches(data, 1, **options)))

    assert list(order()) == documents(data)
    assert order(shuffle=1) == order(shuffle=np.int64(1))
    assert len({order(), order(shuffle=0), order(shuffle=1), order(shuffle=0, epoch=1)}) == 4
    assert order(shuffle=0, steps=2 * len(data)) == order(shuffle=0) + order(shuffle=0, epoch=1)


def test_a_far_step_needs_none_before_it(data, listed):
    far = tl.batches(data, 1, shuffle=0, steps=10**15, start=len(data) * 10**12)
    assert listed([far[0]]) == listed([tl.batches(data, 1, shuffle=0, epoch=10**12)[0]])


def test_the_order_that_checkpoints_rely_on():
    found = [[Order(size, 7, "rows")[place] for place in range(3)] for size in (5, 4016, 10**10)]
    assert found == [[4, 3, 0], [2861, 854, 2081], [5678523597, 1209841829, 2006843342]]


def test_the_order_is_even_at_any_size():
    pairs = Counter((order[0], order[1]) for order in (Order(5, seed) for seed in range(2000)))
    # Chi-squared, with 19 degrees of freedom, at one in a thousand.
    assert len(pairs) == 20 and sum((n - 100) ** 2 / 100 for n in pairs.values()) < 44
    order = Order(10**12, 0)
    tenths = [order[place] // 10**11 for place in range(5001)]
    steps = Counter(pairwise(tenths))
    assert len(steps) == 100 and sum((n - 50) ** 2 / 50 for n in steps.values()) < 149


def test_buckets_save_padding_and_come_in_no_order(data):
    def widths(**options):
        return [batch["labels"].shape[1] for batch in tl.batches(data, 7, shuffle=0, **options)]

    bucketed = widths(bucket=True)
    assert 7 * sum(bucketed) < 1.1 * data.tokens and 7 * sum(widths()) > 1.5 * data.tokens
    assert bucketed != sorted(bucketed)


def test_a_mix_keeps_its_shares_and_says_what_it_repeats(data, build, caplog):
    small, unused = build(["a", "b b", "c c c"]), build(["d"])
    batches = tl.batches({data: 0.75, small: 0.25, unused: 0}, 4, shuffle=0, steps=30)
    mine = documents(small)
    assert [sum(row in mine for row in rows([batch])) for batch in batches] == [1] * 30
    counts = Counter(rows(batches))
    assert [counts.pop(ids) for ids in mine] == [10] * 3
    assert len(counts) == 90 and set(counts) < set(documents(data))
    assert batches.passes == {data: 90 / len(data), small: 10, unused: 0}
    assert caplog.messages == [f"This mix repeats {small}: it goes through it 10.00 times."]


@pytest.mark.parametrize("shuffle", [None, 0])
def test_equal_mixes_give_equal_batches(build, listed, tmp_path, shuffle):
    def batches(mix):
        return tl.batches(mix, 3, shuffle=shuffle, steps=40, start=10)

    # The first two are of one size, and the last pads with another id.
    parts = [build(["x", "y y"]), build(["y", "x x"]), build(["z"], separator="<|im_start|>")]
    expected = listed(batches(dict(zip(parts, [1, 3, 6], strict=True))))
    for number, order in enumerate(permutations(range(3))):
        places = [tmp_path / f"{number}-{order.index(n)}" for n in range(3)]
        copies = list(map(tl.open_dataset, map(shutil.copytree, (p.path for p in parts), places)))
        for weights in ([1, 3, 6], [0.1, 0.3, 0.6], [1 / 7, 3 / 7, 6 / 7], [1e-9, 3e-9, 6e-9]):
            assert listed(batches({copies[n]: weights[n] for n in order})) == expected
    twice = batches({parts[2]: 2, parts[0]: 1, build(["unused"]): 0, parts[1]: 3, copies[2]: 4})
    assert listed(twice) == expected
    assert twice.passes[parts[2]] == twice.passes[copies[2]] == 72


def test_a_mix_is_the_same_in_any_layout(build, texts, listed):
    def batches(**options):
        mix = {build(texts[:9], **options): 1, build(texts[9:30]): 1, build(texts[30:33]): 1}
        return listed(tl.batches(mix, 4, window=16, shuffle=0, steps=5))

    assert batches() == batches(layout="flat") == batches(shard_tokens=70)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_any_weights_hold_at_every_place(count):
    generator = random.Random(count)
    weights = [generator.random() ** 3 for _ in range(count)]
    mix, taken = Mix(weights), [0] * count
    for place in range(1000):
        source, before = mix.at(place)
        assert before == taken[source] == mix.taken(source, place)
        taken[source] += 1
        assert abs(taken[source] - (place + 1) * weights[source] / sum(weights)) <= 1.5


def test_chats_are_labelled_by_their_loss_masks(build, chat_corpus, chats, tok):
    batches = tl.batches(build(chat_corpus), 1)
    for batch, messages in zip(batches, chats, strict=True):
        chat = tl.encode_chat(tok, messages)
        assert batch["input_ids"].tolist() == [chat.ids]
        assert (batch["labels"][0] == np.where(chat.assistant_mask, chat.ids, -100)).all()


def test_positions_restart_in_packed_rows(build, chat_corpus, chats, tok):
    packed = build(chat_corpus, pack=256)
    found = []
    for batch in tl.batches(packed, 3, shuffle=0, bucket=True):
        assert set(batch) == {"input_ids", "position_ids", "labels"}
        for row in np.stack([batch["position_ids"], batch["input_ids"], batch["labels"]], axis=1):
            for positions, ids, labels in np.split(row, np.flatnonzero(row[0] == 0)[1:], axis=1):
                assert positions.tolist() == list(range(len(ids)))
                found += [(ids.tolist(), labels.tolist())] if labels.max() >= 0 else []
    encoded = [tl.encode_chat(tok, messages) for messages in chats]
    expected = [(c.ids, np.where(c.assistant_mask, c.ids, -100).tolist()) for c in encoded]
    assert sorted(found) == sorted(expected)
    assert len(tl.batches(packed, 1)) < len(chats)
    with pytest.raises(tl.TokenloomError, match="is packed"):
        tl.batches(packed, 1, max_length=9)


@pytest.mark.parametrize("window", [1, 37, 1500])
def test_positions_restart_in_windows(build, texts, tok, listed, window):
    # Documents run on across these shards, and their text holds the separator.
    data = build(texts[:20], shard_tokens=40, separator="1")
    batches = tl.batches(data, 4, window=window, boundaries=True)
    assert set(batches[0]) == {"input_ids", "position_ids", "labels"}
    ids, positions, labels = (
        np.concatenate([batch[name] for batch in batches]).ravel()[: data.tokens]
        for name in ("input_ids", "position_ids", "labels")
    )
    own = np.concatenate([np.arange(length) for length in data.lengths])
    assert np.array_equal(ids, data.span(0, data.tokens))
    assert np.array_equal(positions, np.minimum(own, np.arange(data.tokens) % window))
    assert np.array_equal(labels, np.where(positions, ids, -100))
    options = {"window": window, "boundaries": True, "tokenizer": tok, "separator": "1"}
    assert listed(tl.batches(tl.Corpus.from_texts(texts[:20]), 4, **options)) == listed(batches)


def test_windows_do_not_cut_chats(build, chat_corpus, tok):
    for source, options in ((build(chat_corpus), {}), (chat_corpus, {"tokenizer": tok})):
        with pytest.raises(tl.TokenloomError, match="holds chats"):
            tl.batches(source, 1, window=8, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size is 0"),
        ({"shuffle": True}, "shuffle is a seed"),
        ({"rank": 2, "world_size": 2}, "rank is 2. Give a whole number from 0 to 1"),
        ({"window": 8, "bucket": True}, "Choose one"),
        ({"start": 999}, "only 51 steps"),
        ({"batch_size": 999, "drop_last": True}, "drop_last leaves nothing"),
        ({"separator": "x"}, "encoded already"),
        ({"source": "data/tokens"}, "open it with open_dataset"),
        ({"source": {"data/tokens": 1}}, "is not a dataset"),
        ({"source": {}}, "mix is empty"),
    ],
)
def test_a_wrong_option_is_named(data, options, message):
    with pytest.raises(tl.TokenloomError, match=re.escape(message)):
        tl.batches(**{"source": data, "batch_size": 4} | options)


def test_a_wrong_mix_is_refused(data, build, corpus):
    foreign = build(["a"], tl.train(corpus, vocab_size=270))
    with pytest.raises(tl.TokenloomError, match="different tokenizers"):
        tl.batches({data: 1, foreign: 1}, 1, steps=1)
    with pytest.raises(tl.TokenloomError, match="steps="):
        tl.batches({data: 1, build(["a"]): 1}, 1)
    with pytest.raises(tl.TokenloomError, match="maps datasets to weights"):
        tl.batches([data, data], 1, steps=1)
    for weight in (-1, float("nan"), float("inf"), "1"):
        with pytest.raises(tl.TokenloomError, match="The weight of"):
            tl.batches({data: weight}, 1)
