"""Sampled encodings, against the distributions of tokenizers and sentencepiece."""

import base64
import io
import json
import math
import random
from collections import Counter

import numpy as np
import published
import pytest
import sentencepiece
import tokenizers
from tokenizers import models, pre_tokenizers

from tokenloom.errors import InputError, UnsupportedError

DRAWS = 6000
LINE = "The unhappiness of internationalization, said the naïve café. "
# Several merges spell abc and abab, and only one of each ever runs without dropout.
MERGES = [("a", "b"), ("b", "c"), ("ab", "c"), ("a", "bc"), ("b", "a"), ("ab", "ab"), ("a", "ba")]
MERGES += [("aba", "b"), ("c", "a"), ("ca", "b"), ("Ã", "©"), ("Ã©", "a")]


def distance(ours, theirs):
    """The chi-squared of two equal samples of encodings, in standard deviations above its mean.

    tokenizers takes no seed, so the bound of 6 is one that chance all but never reaches.
    """
    a, b = (Counter(map(tuple, side)) for side in (ours, theirs))
    cells = [(a[k], b[k]) for k in a | b if a[k] + b[k] >= 20]
    cells.append((len(ours) - sum(x for x, _ in cells), len(theirs) - sum(y for _, y in cells)))
    chi = sum((x - y) ** 2 / (x + y) for x, y in cells if x + y)
    free = len(cells) - 1
    # Wilson and Hilferty's cube root is close to normal, even far out.
    return ((chi / free) ** (1 / 3) - 1 + 2 / (9 * free)) / math.sqrt(2 / (9 * free))


def assert_agrees(tok, text, theirs, dropout=0.3, wrong=(0.22, 0.4)):
    def ours(rate):
        batch = tok.encode_batch([text] * DRAWS, add_special_tokens=False, dropout=rate, seed=1)
        return [row.tolist() for row in batch]

    assert distance(ours(dropout), theirs) < 6
    assert all(distance(ours(rate), theirs) > 6 for rate in wrong)


def small_bpe(byte_level, **options):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = dict.fromkeys([*alphabet, *map("".join, MERGES)])
    model = models.BPE({token: i for i, token in enumerate(tokens)}, MERGES, **options)
    oracle = tokenizers.Tokenizer(model)
    if byte_level:
        oracle.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return oracle


def small_model_file(algorithm):
    rng, file = random.Random(0), io.BytesIO()
    lines = [" ".join(rng.choices(LINE.split(), k=6)) + rng.choice("abcde") for _ in range(200)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=file,
        model_type=algorithm,
        vocab_size=70,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
    )
    return file.getvalue()


def sampled_by(model, text, alpha):
    sentencepiece.set_random_generator_seed(1)
    oracle = sentencepiece.SentencePieceProcessor(model_proto=model)
    options = {"enable_sampling": True, "alpha": alpha, "nbest_size": -1}
    return [oracle.encode(text, **options) for _ in range(DRAWS)]


@pytest.mark.parametrize(
    ("byte_level", "text"), [(True, "ababc éa"), (True, "abab"), (False, "cababc.abc")]
)
def test_bpe_dropout_is_that_of_tokenizers(byte_level, text, load_written, caplog):
    oracle = small_bpe(byte_level, dropout=0.3, ignore_merges=text == "abab")
    tok = load_written(oracle.to_str().encode())
    assert_agrees(tok, text, [row.ids for row in oracle.encode_batch([text] * DRAWS)])
    assert ("does not split text into words" in caplog.text) != byte_level


def test_ranks_sample_as_the_tokenizer_json_that_they_are_saved_as(load_written, tmp_path):
    tokens = dict.fromkeys(
        [bytes([b]) for b in range(256)] + ["".join(m).encode() for m in MERGES[:10]]
    )
    ranks = b"".join(b"%b %d\n" % (base64.b64encode(t), i) for i, t in enumerate(tokens))
    tok = load_written(ranks, "small.tiktoken", pattern=published.LLAMA3_PATTERN)
    tok.save(tmp_path / "saved")
    oracle = tokenizers.Tokenizer.from_file(str(tmp_path / "saved" / "tokenizer.json"))
    oracle.model.dropout = 0.3
    assert_agrees(tok, "ababc", [row.ids for row in oracle.encode_batch(["ababc"] * DRAWS)])


def test_bpe_dropout_of_a_model_file_is_that_of_sentencepiece(load_written):
    model = small_model_file("bpe")
    tok = load_written(model, "tokenizer.model")
    assert_agrees(tok, "said the", sampled_by(model, "said the", 0.3))


@pytest.mark.parametrize("name", ["t5", "t5-spm"])
def test_unigram_sampling_is_that_of_sentencepiece(name):
    theirs = sampled_by(published.path("t5-spm").read_bytes(), "said the", -math.log(0.3) / 10)
    assert_agrees(published.load(name), "said the", theirs)


@pytest.mark.parametrize("name", ["gpt2", "t5", "t5-spm", "mistral-spm"])
def test_the_laws_of_a_sample(name):
    tok = published.load(name)
    text = (LINE + "<|endoftext|> </s> <s> 日本語 🙂 ") * 20
    plain = tok.encode(text)
    assert tok.encode(text, dropout=0) == tok.encode(text, dropout=0.0, seed=3) == plain
    samples = [tok.encode(text, dropout=rate, seed=1) for rate in (0.05, 0.3, 0.7, 1)]
    lengths = [len(ids) for ids in (plain, *samples)]
    assert lengths == sorted(set(lengths))
    for ids in samples:
        assert tok.decode(ids) == tok.decode(plain)
        assert tok.decode(ids, skip_special_tokens=True) == tok.decode(
            plain, skip_special_tokens=True
        )
    first, second = tok.encode_batch([text, text], dropout=0.3, seed=1)
    assert samples[1] == first.tolist() != second.tolist()
    assert samples[1] == tok.encode(text.encode(), dropout=0.3, seed=np.int64(1))
    assert tok.encode(text, dropout=0.3) != tok.encode(text, dropout=0.3)
    assert tok.encode(text) == plain


def test_threads_change_no_sample(gpt2):
    texts = [LINE * 10_000, *[LINE * 10] * 200, ""]
    one, four = (gpt2.encode_batch(texts, dropout=0.1, seed=5, threads=n) for n in (1, 4))
    assert np.array_equal(one.ids, four.ids)
    assert np.array_equal(one.bounds, four.bounds)
    assert gpt2.encode(texts[0], dropout=0.1, seed=5) == one[0].tolist()
    assert gpt2.decode_batch(one) == texts


def test_a_character_that_only_a_longer_piece_holds_is_not_lost(load_written):
    oracle = tokenizers.Tokenizer(models.Unigram([("<unk>", 0), ("a", -1), ("ab", -9)], 0))
    tok = load_written(oracle.to_str().encode())
    assert set(tok.encode_batch(["ab"] * 50, dropout=1, seed=0).ids.tolist()) == {2}


def test_a_stated_dropout_is_kept_and_not_applied(load_written, tmp_path):
    tok = load_written(small_bpe(True, dropout=0.5).to_str().encode())
    plain = load_written(small_bpe(True).to_str().encode())
    assert tok.encode("ababc " * 50) == plain.encode("ababc " * 50)
    assert tok.fingerprint == plain.fingerprint
    tok.save(tmp_path / "saved")
    document = json.loads((tmp_path / "saved" / "tokenizer.json").read_bytes())
    assert document["model"]["dropout"] == 0.5
    document["model"]["dropout"] = 1.5
    with pytest.raises(InputError, match=r"model\.dropout"):
        load_written(document)


def test_models_that_cannot_sample_are_named(load_written):
    characters = load_written(small_model_file("char"), "tokenizer.model")
    for tok, name in ((published.load("bert"), "WordPiece"), (characters, "SentencePiece char")):
        with pytest.raises(UnsupportedError, match=name):
            tok.encode("text", dropout=0.1)


@pytest.mark.parametrize(
    "options",
    [
        *({"dropout": bad} for bad in (-0.1, 1.5, math.nan, "0.1", True)),
        *({"dropout": 0.1, "seed": bad} for bad in (-1, 2**64, 1.5)),
        {"seed": 1},
    ],
)
def test_bad_options_are_refused(options, gpt2):
    with pytest.raises(InputError, match=list(options)[-1]):
        gpt2.encode("text", **options)
