"""Shuffling, the validation split and packing move documents, and lose or repeat none."""

import hashlib
import struct
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import numpy as np
import published
import pyarrow.parquet as pq
import pytest

import tokenloom as tl
from tokenloom.datasets import packing, shuffling
from tokenloom.io import Location

NUMBERED = [str(number) for number in range(100)]


def build(texts, tok, out, **options):
    return tl.build(tl.Corpus.from_texts(texts), tok, out, **options)


def texts_of(data, tok):
    return [tok.decode(ids[:-1]) for ids in data]


def documented_order(count, seed):
    """In Python's own integers, so that it holds whatever NumPy does."""

    def key(value):
        for salt in struct.unpack("<2Q", hashlib.sha256(b"shuffle %d" % seed).digest()[:16]):
            value = (value * 0x9E3779B97F4A7C15 + salt) % 2**64
            value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
            value ^= value >> 31
        return value

    return sorted(range(count), key=key)


def is_held_out(text, share):
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little") < share * 2**64


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_a_shuffle_is_its_seeds_permutation(gpt2, tmp_path, seed):
    order = list(map(int, texts_of(build(NUMBERED, gpt2, tmp_path, shuffle=seed), gpt2)))
    assert order == documented_order(100, seed)
    assert sum(place == number for place, number in enumerate(order)) < 6


def test_every_order_is_as_likely_as_another():
    numbers = np.arange(4, dtype=np.uint64)
    seen = Counter(tuple(np.argsort(shuffling.order_keys(numbers, seed))) for seed in range(4800))
    assert len(seen) == 24
    # Chi-squared with 23 degrees of freedom passes 50 once in a thousand.
    assert sum((count - 200) ** 2 / 200 for count in seen.values()) < 50


def test_buckets_and_workers_leave_the_bytes_alone(gpt2, corpus, records, tmp_path, monkeypatch):
    options = {"shuffle": 5, "shard_tokens": 2000}
    one = tl.build(corpus, gpt2, tmp_path / "one", threads=1, **options)
    # Small enough for two rounds of dealing.
    monkeypatch.setattr(shuffling, "BUCKET_BYTES", 10_000)
    many = tl.build(corpus, gpt2, tmp_path / "many", threads=3, **options)
    assert (many.id, many.manifest.shards) == (one.id, one.manifest.shards)
    expected = [records[number] for number in documented_order(300, 5)]
    assert texts_of(many, gpt2) == [record["text"] for record in expected]
    assert [many.origin(n).id for n in range(300)] == [record["id"] for record in expected]


@pytest.mark.parametrize("layout", ["megatron", "parquet"])
def test_a_streamed_document_is_shuffled_and_split_whole(gpt2, tmp_path, layout):
    texts = [*NUMBERED[:5], "A rather long line of it. " * 400_000, *NUMBERED[5:10]]
    paths = [tmp_path / f"{number}.txt" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    options = {"shuffle": 3, "validation": 0.5, "shard_tokens": 1_500_000, "layout": layout}
    data = tl.build(paths, gpt2, tmp_path / "out", **options)
    for split, held in ((data, False), (data.validation, True)):
        side = [text for text in texts if is_held_out(text, 0.5) == held]
        expected = [side[number] for number in documented_order(len(side), 3)]
        assert list(map(hash, texts_of(split, gpt2))) == list(map(hash, expected))
    assert tl.verify(tmp_path / "out").faults == ()


def test_equal_texts_land_on_one_side(gpt2, tmp_path):
    data = build(NUMBERED * 3, gpt2, tmp_path, validation=0.2)
    held = [text for text in NUMBERED if is_held_out(text, 0.2)]
    assert 10 < len(held) < 30
    assert texts_of(data.validation, gpt2) == held * 3
    assert texts_of(data, gpt2) == [text for text in NUMBERED if text not in held] * 3
    assert data.text_bytes + data.validation.text_bytes == 3 * len("".join(NUMBERED))
    assert data.id != data.validation.id


@pytest.mark.parametrize("layout", ["megatron", "flat", "parquet"])
@pytest.mark.parametrize(("share", "sizes"), [(1e-9, (3, 0)), (0.999999, (0, 3))])
def test_an_empty_split_is_reported(gpt2, tmp_path, caplog, layout, share, sizes):
    data = build(["", "a", "b"], gpt2, tmp_path, validation=share, layout=layout, shuffle=1, pack=9)
    splits = data, data.validation
    assert tuple(len(list(split)) for split in splits) == sizes
    assert tuple(split.packs[-1] for split in splits) == sizes
    assert sum(split.manifest.counts.empty_documents for split in splits) == 1
    assert "No document fell into" in caplog.text
    assert tl.verify(tmp_path)


@pytest.mark.parametrize("layout", ["megatron", "flat", "parquet"])
def test_chats_are_packed_whole_with_their_masks(chatml, chats, chat_file, tmp_path, layout):
    options = {"pack": 512, "shuffle": 1, "layout": layout, "shard_tokens": 5000}
    data = tl.build(tl.Corpus(chat_file, chat=True), chatml, tmp_path, **options)
    numbers = [int(data.origin(n).id) for n in range(len(data))]
    assert sorted(numbers) == list(range(len(chats)))
    for n, number in enumerate(numbers):
        chat = tl.encode_chat(chatml, chats[number])
        assert data[n].tolist() == list(chat.ids)
        assert data.loss_mask(n).tolist() == list(map(bool, chat.assistant_mask))
    rows = [data.lengths[start:stop].tolist() for start, stop in pairwise(data.packs)]
    assert max(map(sum, rows)) <= 512
    assert len(rows) <= -(-data.tokens // 512) + 1
    assert tl.verify(tmp_path).faults == ()
    if layout == "parquet":
        table = pq.read_table(sorted(tmp_path.glob("*.parquet")))
        assert table["seq_lengths"].to_pylist() == rows
        assert table["position_ids"].to_pylist() == [
            [place for length in row for place in range(length)] for row in rows
        ]


def test_packing_in_many_windows_ignores_the_buckets(gpt2, corpus, records, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "WINDOW_TOKENS", 1)
    monkeypatch.setattr(packing, "_LEAST_ROWS_IN_A_WINDOW", 8)
    first = tl.build(corpus, gpt2, tmp_path / "a", pack=200, shuffle=1)
    monkeypatch.setattr(shuffling, "BUCKET_BYTES", 50_000)
    assert tl.build(corpus, gpt2, tmp_path / "b", pack=200, shuffle=1).id == first.id
    assert sorted(texts_of(first, gpt2)) == sorted(record["text"] for record in records)


def whole_documents(data):
    """Each one's ids and origin, put together from its pieces."""
    found = {}
    for n, (first, ids) in enumerate(zip(data.first_pieces.tolist(), data, strict=True)):
        found.setdefault((first, data.origin(n)), []).append(ids.tolist())
    assert all(len(ids) == data.manifest.pack for each in found.values() for ids in each[:-1])
    return Counter((origin, sum(map(tuple, each), ())) for (_, origin), each in found.items())


@pytest.mark.parametrize(
    ("layout", "pack"), [("megatron", 2), ("megatron", 31), ("flat", 50), ("parquet", 50)]
)
def test_long_documents_are_cut_into_full_rows_and_a_rest(
    gpt2, corpus, tmp_path, monkeypatch, layout, pack
):
    monkeypatch.setattr(packing, "WINDOW_TOKENS", 1)
    options = {"shuffle": 1, "validation": 0.3, "layout": layout, "shard_tokens": 1000}
    plain = tl.build(corpus[1], gpt2, tmp_path / "plain", **options)
    data = tl.build(corpus[1], gpt2, tmp_path / "packed", pack=pack, **options)
    for cut, whole in ((data, plain), (data.validation, plain.validation)):
        assert whole_documents(cut) == whole_documents(whole)
        rows = np.add.reduceat(cut.lengths, cut.packs[:-1])
        assert rows.max() == pack < 1.05 * rows.mean()
        for name in ("counts", "sources", "languages", "profile"):
            assert getattr(cut.manifest, name) == getattr(whole.manifest, name)
    assert (data.manifest.version, tl.verify(data).faults) == (3, ())


def test_a_cut_may_fall_inside_the_frame(tmp_path):
    tok, texts = tl.load(published.path("roberta")), tl.Corpus.from_texts(["", "a", "a b"])
    for pack in (1, 2, 3):
        data = tl.build(texts, tok, tmp_path / str(pack), separator="<pad>", pack=pack)
        assert (data.tokens, data.manifest.counts.empty_documents) == (12, 1)
        assert tl.verify(data).faults == ()


def test_a_streamed_document_is_cut_as_any_other(gpt2, tmp_path):
    text = "A rather long line of it. " * 400_000
    (tmp_path / "long.txt").write_text(text)
    data = tl.build(tmp_path / "long.txt", gpt2, tmp_path / "a", pack=5000, shard_tokens=10**6)
    assert data.lengths.tolist() == [5000] * 560 + [2]
    assert np.array_equal(data.span(0, data.tokens - 1), gpt2.encode_batch([text])[0])
    assert (data.first_pieces.max(), data.text_bytes) == (0, len(text))
    assert tl.verify(data).faults == ()


def test_a_repeated_streamed_document_is_dropped_whole(gpt2, tmp_path):
    long, short = tmp_path / "long.txt", tmp_path / "short.txt"
    long.write_text("A rather long line of it. " * 400_000)
    short.write_text("short")
    again = tmp_path / "again.txt"
    again.write_bytes(long.read_bytes())
    data = tl.build(tl.Corpus([long, again, short], dedup="exact"), gpt2, tmp_path / "out")
    assert data.lengths.tolist() == [7 * 400_000 + 2, 2]
    assert [tally.documents for tally in data.manifest.sources] == [1, 0, 1]
    assert tl.verify(tmp_path / "out").faults == ()


def test_an_interrupted_assembly_keeps_what_it_wrote(gpt2, corpus, tmp_path, monkeypatch):
    options = {"shuffle": 1, "validation": 0.2, "pack": 200, "shard_tokens": 1500, "threads": 1}
    expected = tl.build(corpus, gpt2, tmp_path / "whole", **options)
    monkeypatch.setattr(shuffling, "BUCKET_BYTES", 50_000)
    writing, budget = Location.writing, [0]

    def failing(file):
        if file.name.startswith(("bucket-", "packed-", "held-")) or file.name.endswith(".bin"):
            budget[0] -= 1
            if budget[0] < 0:
                raise KeyboardInterrupt
        return writing(file)

    monkeypatch.setattr(Location, "writing", failing)
    # No attempt may write all the files, so only keeping earlier ones can finish the build.
    attempts, data = 0, None
    while data is None and attempts < 20:
        attempts, budget[0] = attempts + 1, 25
        with suppress(KeyboardInterrupt):
            data = tl.build(corpus, gpt2, tmp_path / "out", **options)
    assert attempts > 2
    assert data.id == expected.id
    assert tl.verify(tmp_path / "out").faults == ()
